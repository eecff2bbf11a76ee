"""YOLOv3 (Redmon and Farhadi, 2018): Darknet-53 and its top-down neck, under YOLOv5's activation, head and loss."""

import torch
from torch import Tensor, nn

from bench.models.blocks import Conv
from bench.models.yolo.necks import ByLevel
from bench.models.yolo_design import Stage, YoloDesign


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.pointwise, self.spatial = Conv(channels, channels // 2), Conv(channels // 2, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.spatial(self.pointwise(x))


def residuals(inputs: int, outputs: int, repeats: int) -> nn.Module:
    return nn.Sequential(*(Residual(outputs) for _ in range(repeats)))


def darknet_stem(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(Conv(inputs, outputs // 2, 3), Conv(outputs // 2, outputs, 3, stride), Residual(outputs))


class Branch(nn.Module):
    """Five convolutions give the map that is passed on, and a sixth gives the head's."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        half = width // 2
        pairs = (layer for _ in range(2) for layer in (Conv(half, width, 3), Conv(width, half)))
        self.trunk, self.out = nn.Sequential(Conv(inputs, half), *pairs), Conv(half, width, 3)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self.trunk(x)
        return x, self.out(x)


class DarknetNeck(nn.Module):
    def __init__(self, design: YoloDesign, channels: ByLevel, strides: ByLevel) -> None:
        super().__init__()
        self.channels = [channels[level] for level in (3, 4, 5)]
        self.strides = [strides[level] for level in (3, 4, 5)]
        self.reduce = nn.ModuleList(Conv(channels[level + 1] // 2, channels[level] // 2) for level in (4, 3))
        merged = (Branch(channels[level] + channels[level] // 2, channels[level]) for level in (4, 3))
        self.branches = nn.ModuleList([Branch(channels[5], channels[5]), *merged])

    def forward(self, maps: dict[int, Tensor]) -> list[Tensor]:
        x, output = self.branches[0](maps[5])
        outputs = [output]
        for level, reduce, branch in zip((4, 3), self.reduce, self.branches[1:], strict=True):
            x, output = branch(torch.cat([nn.functional.interpolate(reduce(x), scale_factor=2), maps[level]], dim=1))
            outputs.append(output)
        return outputs[::-1]


YOLOV3 = YoloDesign(
    depth=1.0,
    width=1.0,
    stem=darknet_stem,
    stage2=Stage(128, 2, block=residuals),
    stage3=Stage(256, 8, block=residuals),
    stage4=Stage(512, 8, block=residuals),
    stage5=Stage(1024, 4, block=residuals),
    pyramid_top=nn.Identity,
    neck=DarknetNeck,
)
