"""A YOLO's backbone. Levels are numbered 2 to 5, as in P2 to P5."""

from typing import TYPE_CHECKING

from torch import Tensor, nn

if TYPE_CHECKING:
    from bench.models.yolo_design import YoloDesign

TOP = 5


class Backbone(nn.Module):
    """Any backbone has `channels` and `strides`, and returns its maps, all three by level."""

    def __init__(self, design: "YoloDesign") -> None:
        super().__init__()
        self.channels = {1: design.scaled_width(64)}
        self.strides = {1: 2}
        self.stem = design.stem(3, self.channels[1], self.strides[1])
        self.stages = nn.ModuleList()
        for level, stage in enumerate((design.stage2, design.stage3, design.stage4, design.stage5), start=2):
            width = design.scaled_width(stage.channels)
            self.channels[level] = width
            self.strides[level] = self.strides[level - 1] * stage.stride
            entry_width = design.scaled_width(stage.entry_channels or stage.channels)
            entry = stage.entry(self.channels[level - 1], entry_width, stage.stride)
            block = stage.block(entry_width, width, design.scaled_repeats(stage.repeats))
            self.stages.append(nn.Sequential(entry, block))
        self.top = design.pyramid_top(self.channels[TOP])
        if design.top_before_block:
            self.stages[-1] = nn.Sequential(entry, self.top, block)
            self.top = nn.Identity()

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        maps = {}
        x = self.stem(images)
        for level, stage in enumerate(self.stages, start=2):
            x = stage(x)
            maps[level] = x
        maps[TOP] = self.top(x)
        return maps
