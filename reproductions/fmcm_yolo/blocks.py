"""MFFM and CASA. Numbers in brackets are the paper's equations; `paper.yaml` lists what we had to guess."""

from functools import partial

import torch
from torch import Tensor, nn

from bench.models.blocks import C3, Conv


class MFFM(nn.Module):
    """Three branches of dilated convolutions, concatenated and added to a fourth that keeps the fine detail."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        third = channels // 3
        self.y1 = self._branch(channels, channels - 2 * third, dilations=(3,))  # (1)
        self.y2 = self._branch(channels, third, dilations=(2, 5))  # (2)
        self.y3 = self._branch(channels, third, dilations=(3, 4))  # (3)
        self.y4 = self._branch(channels, channels, dilations=())  # (4)

    @staticmethod
    def _branch(inputs: int, width: int, dilations: tuple[int, ...]) -> nn.Module:
        return nn.Sequential(Conv(inputs, width), *(Conv(width, width, 3, dilation=rate) for rate in dilations))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.y1(x), self.y2(x), self.y3(x)], dim=1) + self.y4(x)  # (5)


class ChannelAttention(nn.Module):
    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        hidden = max(channels // reduction, 4)
        self.mlp = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))

    def forward(self, f: Tensor) -> Tensor:
        f1, f2 = self.mlp(f.amax(dim=(2, 3))), self.mlp(f.mean(dim=(2, 3)))  # (6)
        weight = f1.relu() + f2.relu()  # (7)
        return torch.sigmoid(f * weight[:, :, None, None])  # (8)


class SpatialAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, f: Tensor) -> Tensor:
        pooled = torch.cat([f.amax(dim=1, keepdim=True), f.mean(dim=1, keepdim=True)], dim=1)  # (9)
        weight = torch.sigmoid(self.conv(pooled))  # (10)
        return torch.sigmoid(f * weight)  # (11)


class CASABlock(nn.Module):
    def __init__(self, channels: int, reduction: int = 32) -> None:
        super().__init__()
        half = channels // 2
        self.reduce = Conv(channels, half)
        self.channel_attention = ChannelAttention(half, reduction)
        self.spatial_attention = SpatialAttention()
        self.restore = Conv(2 * half, channels)

    def forward(self, x: Tensor) -> Tensor:
        f = self.reduce(x)
        return self.restore(torch.cat([self.spatial_attention(self.channel_attention(f)), f], dim=1))  # (12)


def wide_casa(inputs: int, outputs: int, repeats: int) -> nn.Module:
    """Each of the C3's two branches is as wide as its output. Row D then adds the 0.07 M that the paper reports."""
    return C3(inputs, outputs, repeats, unit=CASABlock, expansion=1)


def narrow_casa(inputs: int, outputs: int, repeats: int) -> nn.Module:
    """With a C3's usual half-width branches."""
    return C3(inputs, outputs, repeats, unit=partial(CASABlock, reduction=16))
