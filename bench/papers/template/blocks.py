"""An example block, and where it goes. Replace both with your own."""

import torch
from torch import Tensor, nn

from bench.models.blocks import Conv
from bench.models.design import Change


class Gate(nn.Module):
    """x + x · σ(1×1(3×3(x))): each cell is strengthened by what lies around it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.context = Conv(channels, channels // 4, 3)
        self.weight = nn.Conv2d(channels // 4, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + x * torch.sigmoid(self.weight(self.context(x)))


# `lateral` is each backbone output on its way into the neck. docs/models.md lists the other slots.
GATE = Change(lateral=Gate)
