"""Parameters and operations of a model."""

import copy
from dataclasses import dataclass

import torch
from torch import nn

from bench.errors import InputError
from bench.models.blocks import fuse
from bench.models.macs import count

CONVENTION = "FLOPs = 2 × multiply-accumulates (MACs) on one image, with BatchNorm fused"


@dataclass(frozen=True)
class Cost:
    size: int
    params: int
    params_fused: int
    macs: int
    flops: int
    gflops: float
    megabytes: float  # of its tensors in half precision, as YOLOv5 saves them
    uncounted: dict[str, int]  # operations that the count leaves out, with how often each is called


def measure(model: nn.Module, size: int) -> Cost:
    """The cost of any module that takes one RGB image of `size` × `size`."""
    fused = copy.deepcopy(model)
    fuse(fused)
    image = torch.zeros(1, 3, size, size, device=next(fused.parameters()).device)
    macs, uncounted = count(fused, image)
    megabytes = 2 * sum(tensor.numel() for tensor in model.state_dict().values()) / 1e6
    return Cost(size, _parameters(model), _parameters(fused), macs, 2 * macs, 2 * macs / 1e9, megabytes, uncounted)


def check_scale(classes: int, size: int) -> None:
    if not (32 <= size <= 4096 and size % 32 == 0):
        raise InputError(f"The size must be a multiple of 32 from 32 to 4096, not {size}.")
    if not 1 <= classes <= 10_000:
        raise InputError(f"The number of classes must be from 1 to 10,000, not {classes}.")


def _parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
