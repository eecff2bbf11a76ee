"""The building blocks of YOLOv5."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval


class Conv(nn.Module):
    """Convolution without bias, BatchNorm, SiLU. By default, at stride 1 the map keeps its size."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        padding: int | tuple[int, int] | None = None,
        activation: Callable[[Tensor], Tensor] | None = nn.functional.silu,
    ) -> None:
        super().__init__()
        if padding is None:
            height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
            padding = dilation * (height - 1) // 2, dilation * (width - 1) // 2
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs, eps=0.001, momentum=0.03)
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        return x if self.activation is None else self.activation(x)


class Focus(nn.Module):
    """The image's 2×2 sub-grids as channels, then a 3×3 convolution."""

    def __init__(self, inputs: int, outputs: int, stride: int, kernel: int = 3) -> None:
        super().__init__()
        self.conv = Conv(4 * inputs, outputs, kernel, stride // 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(torch.cat([x[:, :, row::2, column::2] for column in (0, 1) for row in (0, 1)], dim=1))


class Bottleneck(nn.Module):
    def __init__(
        self, channels: int, shortcut: bool = True, expansion: float = 1.0, groups: int = 1, inputs: int | None = None
    ) -> None:
        super().__init__()
        hidden = int(channels * expansion)
        self.pointwise = Conv(inputs or channels, hidden)
        self.spatial = Conv(hidden, channels, 3, groups=groups)
        self.shortcut = shortcut and inputs in (None, channels)

    def forward(self, x: Tensor) -> Tensor:
        y = self.spatial(self.pointwise(x))
        return x + y if self.shortcut else y


class C3(nn.Module):
    """Half of the channels pass through a chain of units, and half go around it."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        repeats: int,
        unit: Callable[[int], nn.Module] = Bottleneck,
        expansion: float = 0.5,
    ) -> None:
        super().__init__()
        hidden = int(outputs * expansion)
        self.enter = Conv(inputs, hidden)
        self.units = nn.Sequential(*(unit(hidden) for _ in range(repeats)))
        self.bypass = Conv(inputs, hidden)
        self.merge = Conv(2 * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.units(self.enter(x)), self.bypass(x)], dim=1))


class SPPF(nn.Module):
    """Max-pools over 5, 9 and 13 cells, as three 5×5 pools in series."""

    def __init__(self, channels: int, outputs: int | None = None, pool: int = 5) -> None:
        super().__init__()
        self.reduce = Conv(channels, channels // 2)
        self.pool = nn.MaxPool2d(pool, stride=1, padding=pool // 2)
        self.merge = Conv(4 * (channels // 2), outputs or channels)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.reduce(x)]
        for _ in range(3):
            maps.append(self.pool(maps[-1]))
        return self.merge(torch.cat(maps, dim=1))


def fuse(model: nn.Module) -> None:
    """Fold each BatchNorm into its convolution, in place. The model can then only predict."""
    for block in list(model.eval().modules()):
        # A subclass may do anything between the two, or use the convolution's weight in a way of its own.
        if not isinstance(block, Conv) or type(block).forward is not Conv.forward:
            continue
        if type(block.conv) is nn.Conv2d and type(block.norm) is nn.BatchNorm2d and block.norm.track_running_stats:
            block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()
