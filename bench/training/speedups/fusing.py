"""Puts a device's own BatchNorm with SiLU into a model. `Conv` is the reference."""

from typing import Any

from torch import nn

from bench.models.blocks import Conv


class FusedConv(Conv):
    """Each device has a subclass, with a `forward` of its own."""

    norm: Any


def fuse_activations(model: nn.Module, kind: type[Conv]) -> None:
    """`Conv` as the kind undoes it. The model keeps its tensors and their names."""
    for block in model.modules():
        is_ours = type(block) is Conv or isinstance(block, FusedConv)
        if is_ours and type(norm := block.norm) is nn.BatchNorm2d:
            is_usual = norm.affine and norm.track_running_stats and norm.momentum is not None
            block.__class__ = kind if is_usual and block.activation is nn.functional.silu else Conv
