"""Parameters and operations of a model, counted by fvcore."""

import copy
import math
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from bench.errors import InputError
from bench.models.blocks import fuse
from bench.models.blueprint import Blueprint

CONVENTION = "FLOPs = 2 × multiply-accumulates (MACs), counted by fvcore on one image, with BatchNorm fused"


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
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # torch.jit, which fvcore uses, is deprecated
        from fvcore.nn import FlopCountAnalysis  # slow to import, and a study has its counts cached

        analysis = FlopCountAnalysis(fused, image).set_op_handle("aten::scaled_dot_product_attention", _attention_macs)
        analysis.set_op_handle("aten::unflatten", None)  # a view, like those that fvcore passes over itself
        analysis.set_op_handle("aten::batch_norm", None)  # outside our own blocks, it could be fused just as well
        analysis.set_op_handle("aten::einsum", _einsum_macs)
        analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
        macs = int(analysis.total())
    uncounted = {name.removeprefix("aten::"): calls for name, calls in sorted(analysis.unsupported_ops().items())}
    megabytes = 2 * sum(tensor.numel() for tensor in model.state_dict().values()) / 1e6
    return Cost(size, _parameters(model), _parameters(fused), macs, 2 * macs, 2 * macs / 1e9, megabytes, uncounted)


def cost(
    model: str, classes: int = 80, size: int = 640, width: float | None = None, depth: float | None = None
) -> Cost:
    """The cost of a named model on one square image."""
    check_scale(classes, size)
    return measure(Blueprint.named(model, width, depth).build(classes, size), size)


def check_scale(classes: int, size: int) -> None:
    if not (32 <= size <= 4096 and size % 32 == 0):
        raise InputError(f"The size must be a multiple of 32 from 32 to 4096, not {size}.")
    if not 1 <= classes <= 10_000:
        raise InputError(f"The number of classes must be from 1 to 10,000, not {classes}.")


def _parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def _einsum_macs(inputs: list[Any], outputs: list[Any]) -> int:
    """Of two tensors: the product of the lengths of all axes. fvcore's own handler rounds it to four digits."""
    operands = zip(inputs[0].toIValue().split("->")[0].split(","), inputs[1].node().inputs(), strict=True)
    return math.prod(
        {axis: n for axes, each in operands for axis, n in zip(axes, each.type().sizes(), strict=True)}.values()
    )


def _attention_macs(inputs: list[Any], outputs: list[Any]) -> int:
    """The two products of fused attention: queries with keys, and weights with values."""
    query, key, value = (tensor.type().sizes() for tensor in inputs[:3])
    return math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])
