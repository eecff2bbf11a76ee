"""The neck that FFCA-YOLO and TPH-YOLOv5 share. Its layers have the names of YOLOv5's, whose weights therefore load."""

from torch import Tensor, nn

from bench.models.blocks import Conv
from bench.models.yolo.necks import ByLevel, top_level
from bench.models.yolo_design import YoloDesign

REPEATS = 3  # of every block, before scaling


class TopDown(nn.Module):
    """YOLOv5's, but with a full block at stride 4 too, and it hands on the backbone's refined map."""

    def __init__(self, design: YoloDesign, channels: ByLevel, strides: ByLevel, level: int) -> None:
        super().__init__()
        width = channels[level]
        block = design.head_block if level == design.levels[0] else design.neck_block
        self.reduce = Conv(channels[level + 1], width)
        self.upsample = design.upsample(width, strides[level + 1] // strides[level])
        self.lateral = design.lateral(width)
        self.join = design.join([width, width])
        self.block = block(self.join.channels, width, design.scaled_repeats(REPEATS))

    def forward(self, coarse: Tensor, fine: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        reduced = self.reduce(coarse)
        lateral = self.lateral(fine)
        return self.block(self.join(self.upsample(reduced), lateral)), reduced, lateral


class BottomUp(nn.Module):
    """YOLOv5's. With `cross`, its join has the backbone's map as a third input."""

    def __init__(self, design: YoloDesign, channels: ByLevel, strides: ByLevel, level: int, cross: bool) -> None:
        super().__init__()
        width = channels[level - 1]
        self.cross = cross
        self.downsample = Conv(width, width, 3, strides[level] // strides[level - 1])
        self.refine = design.after_downsample(width)
        self.join = design.join([width, channels[level], width] if cross else [width, width])
        self.block = design.head_block(self.join.channels, channels[level], design.scaled_repeats(REPEATS))

    def forward(self, fine: Tensor, lateral: Tensor | None, reduced: Tensor) -> Tensor:
        shrunk = self.refine(self.downsample(fine))
        return self.block(self.join(shrunk, lateral, reduced) if self.cross else self.join(shrunk, reduced))


class CrossPan(nn.Module):
    """A PAN under a backbone of any depth. With `cross`, each level between the ends joins the backbone's map twice."""

    def __init__(self, design: YoloDesign, channels: ByLevel, strides: ByLevel, cross: bool = True) -> None:
        super().__init__()
        self.top = top_level(design, channels)
        levels = design.levels
        self.channels = [channels[level] for level in levels]
        self.strides = [strides[level] for level in levels]
        self.down_levels = tuple(range(self.top - 1, levels[0] - 1, -1))
        self.up_levels = levels[1:]
        self.lateral = design.top_lateral(channels[self.top])
        self.top_down = nn.ModuleList(TopDown(design, channels, strides, level) for level in self.down_levels)
        self.bottom_up = nn.ModuleList(
            BottomUp(design, channels, strides, level, cross and level < self.top) for level in self.up_levels
        )

    def forward(self, maps: dict[int, Tensor]) -> list[Tensor]:
        reduced, laterals = {}, {}
        x = self.lateral(maps[self.top])
        for level, step in zip(self.down_levels, self.top_down, strict=True):
            x, reduced[level + 1], laterals[level] = step(x, maps[level])
        outputs = [x]
        for level, step in zip(self.up_levels, self.bottom_up, strict=True):
            outputs.append(step(outputs[-1], laterals.get(level), reduced[level]))
        return outputs
