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

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv = Conv(4 * inputs, outputs, 3, stride // 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(torch.cat([x[:, :, row::2, column::2] for column in (0, 1) for row in (0, 1)], dim=1))


class Bottleneck(nn.Module):
    def __init__(self, channels: int, shortcut: bool = True) -> None:
        super().__init__()
        self.pointwise = Conv(channels, channels)
        self.spatial = Conv(channels, channels, 3)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        y = self.spatial(self.pointwise(x))
        return x + y if self.shortcut else y


class C3(nn.Module):
    """Half of the channels pass through a chain of units, and half go around it."""

    def __init__(self, inputs: int, outputs: int, repeats: int, unit: Callable[[int], nn.Module] = Bottleneck) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = Conv(inputs, half)
        self.units = nn.Sequential(*(unit(half) for _ in range(repeats)))
        self.bypass = Conv(inputs, half)
        self.merge = Conv(2 * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.merge(torch.cat([self.units(self.enter(x)), self.bypass(x)], dim=1))


class SPPF(nn.Module):
    """Max-pools over 5, 9 and 13 cells, as three 5×5 pools in series."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = Conv(channels, channels // 2)
        self.pool = nn.MaxPool2d(5, stride=1, padding=2)
        self.merge = Conv(4 * (channels // 2), channels)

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
