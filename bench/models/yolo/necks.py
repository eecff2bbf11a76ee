"""Necks. Each takes the backbone's maps by level, and returns one map for each head, finest first.

It is made from the design and the backbone's channels and strides, and has `channels` and `strides` of its own.
"""

from itertools import pairwise
from typing import TYPE_CHECKING

from torch import Tensor, nn

from bench.errors import InputError
from bench.models.blocks import Conv
from bench.models.yolo.joins import WeightedSum

if TYPE_CHECKING:
    from bench.models.yolo_design import YoloDesign

type ByLevel = dict[int, int]


def top_level(design: "YoloDesign", channels: ByLevel) -> int:
    """The backbone's last level, from which the way down starts."""
    if missing := sorted(set(design.levels) - set(channels)):
        raise InputError(f"A head is to sit on level {missing[0]}, and this backbone has only {sorted(channels)}.")
    return max(channels)


class TopDown(nn.Module):
    """From level + 1 to `level`: narrow the coarse map, enlarge it, and merge it with the backbone's."""

    def __init__(self, design: "YoloDesign", channels: ByLevel, strides: ByLevel, level: int) -> None:
        super().__init__()
        width = channels[level]
        block = design.head_block if level == design.levels[0] else design.neck_block
        self.reduce = Conv(channels[level + 1], width)
        self.upsample = design.upsample(width, strides[level + 1] // strides[level])
        self.lateral = design.lateral(width)
        self.join = design.join([width, width])
        self.block = block(self.join.channels, width, design.scaled_repeats(1 if level == 2 else 3))

    def forward(self, coarse: Tensor, fine: Tensor) -> tuple[Tensor, Tensor]:
        reduced = self.reduce(coarse)
        joined = self.join(self.upsample(reduced), self.lateral(fine))
        return self.block(joined), reduced


class BottomUp(nn.Module):
    """From level − 1 to `level`: shrink the fine map, and merge it with the one narrowed on the way down."""

    def __init__(self, design: "YoloDesign", channels: ByLevel, strides: ByLevel, level: int) -> None:
        super().__init__()
        width = channels[level - 1]
        self.downsample = Conv(width, width, 3, strides[level] // strides[level - 1])
        self.refine = design.after_downsample(width)
        self.join = design.join([width, width])
        self.block = design.head_block(self.join.channels, channels[level], design.scaled_repeats(3))

    def forward(self, fine: Tensor, reduced: Tensor) -> Tensor:
        return self.block(self.join(self.refine(self.downsample(fine)), reduced))


class Pan(nn.Module):
    """YOLOv5's: down from the top to the finest head's level, then up again through the other heads' levels."""

    def __init__(self, design: "YoloDesign", channels: ByLevel, strides: ByLevel) -> None:
        super().__init__()
        self.channels = [channels[level] for level in design.levels]
        self.strides = [strides[level] for level in design.levels]
        self.top = top_level(design, channels)
        self.down_levels = tuple(range(self.top - 1, design.levels[0] - 1, -1))
        self.up_levels = design.levels[1:]
        self.lateral = design.top_lateral(channels[self.top])
        self.top_down = nn.ModuleList(TopDown(design, channels, strides, level) for level in self.down_levels)
        self.bottom_up = nn.ModuleList(BottomUp(design, channels, strides, level) for level in self.up_levels)

    def forward(self, maps: dict[int, Tensor]) -> list[Tensor]:
        reduced = {}
        x = self.lateral(maps[self.top])
        for level, step in zip(self.down_levels, self.top_down, strict=True):
            x, reduced[level + 1] = step(x, maps[level])
        outputs = [x]
        for level, step in zip(self.up_levels, self.bottom_up, strict=True):
            outputs.append(step(outputs[-1], reduced[level]))
        return outputs


class Node(nn.Module):
    """Of a BiFPN: a neighbouring level's map is resized, summed with this level's, and goes through a block."""

    def __init__(self, resize: nn.Module, inputs: int, width: int, block: nn.Module) -> None:
        super().__init__()
        self.resize = resize
        self.join = WeightedSum([width] * inputs)
        self.block = block

    def forward(self, neighbour: Tensor, *own: Tensor) -> Tensor:
        return self.block(self.join(self.resize(neighbour), *own))


class BiFpn(nn.Module):
    """One layer of Tan et al., 2020, with the design's blocks in place of its separable convolutions.

    All levels have one width. On the way up, each level between the ends also takes its own input again.
    """

    def __init__(self, design: "YoloDesign", channels: ByLevel, strides: ByLevel, width: int = 256) -> None:
        super().__init__()
        width, repeats = design.scaled_width(width), design.scaled_repeats(3)
        self.top = top_level(design, channels)
        self.levels = range(design.levels[0], self.top + 1)
        self.channels = [width] * len(design.levels)
        self.strides = [strides[level] for level in design.levels]

        self.inputs = nn.ModuleList()
        for level in self.levels:
            lateral = design.top_lateral if level == self.top else design.lateral
            self.inputs.append(nn.Sequential(lateral(channels[level]), Conv(channels[level], width)))
        self.top_down = nn.ModuleList()
        for coarse, fine in pairwise(reversed(self.levels)):
            upsample = design.upsample(width, strides[coarse] // strides[fine])
            block = design.head_block if fine == design.levels[0] else design.neck_block
            self.top_down.append(Node(upsample, 2, width, block(width, width, repeats)))
        self.bottom_up = nn.ModuleList()
        for fine, coarse in pairwise(design.levels):
            shrink = Conv(width, width, 3, strides[coarse] // strides[fine])
            downsample = nn.Sequential(shrink, design.after_downsample(width))
            inputs = 2 if coarse == self.top else 3
            self.bottom_up.append(Node(downsample, inputs, width, design.head_block(width, width, repeats)))

    def forward(self, maps: dict[int, Tensor]) -> list[Tensor]:
        inputs = {level: layer(maps[level]) for level, layer in zip(self.levels, self.inputs, strict=True)}
        between = {self.top: inputs[self.top]}
        for level, node in zip(reversed(self.levels[:-1]), self.top_down, strict=True):
            between[level] = node(between[level + 1], inputs[level])
        outputs = [between[self.levels[0]]]
        for level, node in enumerate(self.bottom_up, start=self.levels[1]):
            own = [inputs[level]] if level == self.top else [inputs[level], between[level]]
            outputs.append(node(outputs[-1], *own))
        return outputs
