"""Keeps a CPU's convolution in float32 where its map is smaller than its kernel.

In bfloat16, oneDNN can leave stray values in the gradient of the taps that meet only padding.
"""

import torch
from torch import Tensor, nn


class GuardedConv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        axes = zip(x.shape[-2:], self.kernel_size, self.dilation, strict=True)
        if not torch.is_grad_enabled() or all(side > dilation * (kernel - 1) for side, kernel, dilation in axes):
            return super().forward(x)
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.float()).to(x.dtype)


def guard(model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Conv2d:
            layer.__class__ = GuardedConv2d
