"""The building blocks of YOLOv8 and YOLO11."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from bench.models.attention import attend
from bench.models.blocks import C3, Conv


class Bottleneck3x3(nn.Module):
    """YOLOv8's bottleneck, in which both convolutions are 3×3."""

    def __init__(
        self, channels: int, shortcut: bool = True, expansion: float = 1.0, groups: int = 1, inputs: int | None = None
    ) -> None:
        super().__init__()
        hidden = int(channels * expansion)
        self.first = Conv(inputs or channels, hidden, 3)
        self.second = Conv(hidden, channels, 3, groups=groups)
        self.shortcut = shortcut and inputs in (None, channels)

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(self.first(x))
        return x + y if self.shortcut else y


class C2f(nn.Module):
    """One half of the channels feeds a chain of units. Both halves and every unit's output are merged."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        repeats: int,
        unit: Callable[[int], nn.Module] = Bottleneck3x3,
        expansion: float = 0.5,
    ) -> None:
        super().__init__()
        hidden = int(outputs * expansion)
        self.enter = Conv(inputs, 2 * hidden)
        self.units = nn.ModuleList(unit(hidden) for _ in range(repeats))
        self.merge = Conv((2 + repeats) * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        maps = list(self.enter(x).chunk(2, dim=1))
        for unit in self.units:
            maps.append(unit(maps[-1]))
        return self.merge(torch.cat(maps, dim=1))


def c3k(channels: int) -> nn.Module:
    return C3(channels, channels, 2, unit=Bottleneck3x3)


class C3k2(C2f):
    """YOLO11's C2f. Each unit is a narrowed bottleneck or, with `use_c3k`, a small C3."""

    def __init__(self, inputs: int, outputs: int, repeats: int, use_c3k: bool = False, expansion: float = 0.5) -> None:
        unit = c3k if use_c3k else partial(Bottleneck3x3, expansion=0.5)
        super().__init__(inputs, outputs, repeats, unit, expansion)


class Attention(nn.Module):
    """softmax(QKᵀ/√k) V over all positions, plus a depthwise convolution of V, which tells positions apart."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.heads = max(1, channels // 64)
        self.value_size = channels // self.heads
        self.key_size = self.value_size // 2
        self.qkv = Conv(channels, self.heads * (2 * self.key_size + self.value_size), activation=None)
        self.position = Conv(channels, channels, 3, groups=channels, activation=None)
        self.project = Conv(channels, channels, activation=None)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.qkv(x).flatten(2).unflatten(1, (self.heads, -1))  # (B, heads, 2k + d, H W)
        query, key, value = qkv.split([self.key_size, self.key_size, self.value_size], dim=2)
        attended = attend(query.mT, key.mT, value.mT, scale=self.key_size**-0.5).mT
        return self.project(attended.reshape(x.shape) + self.position(value.reshape(x.shape)))


class PsaUnit(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attention = Attention(channels)
        self.feed_forward = nn.Sequential(Conv(channels, 2 * channels), Conv(2 * channels, channels, activation=None))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        return x + self.feed_forward(x)


class C2PSA(nn.Module):
    """One half of the channels passes through units of self-attention, and the other goes around them."""

    def __init__(self, inputs: int, outputs: int, repeats: int, expansion: float = 0.5) -> None:
        super().__init__()
        hidden = int(inputs * expansion)
        self.enter = Conv(inputs, 2 * hidden)
        self.units = nn.Sequential(*(PsaUnit(hidden) for _ in range(repeats)))
        self.merge = Conv(2 * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        bypass, attended = self.enter(x).chunk(2, dim=1)
        return self.merge(torch.cat([bypass, self.units(attended)], dim=1))
