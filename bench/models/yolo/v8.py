"""YOLOv8 and YOLO11, in YOLOv5's slots: other blocks, a neck without 1×1 reductions, and an anchor-free head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor, nn

from bench.models.blocks import Conv
from bench.models.yolo.assigners import Assigner
from bench.models.yolo.backbone import TOP, Backbone
from bench.models.yolo.dfl_head import DflHead, SeparableDflHead
from bench.models.yolo.necks import ByLevel, top_level
from bench.models.yolo.task_aligned import task_aligned
from bench.models.yolo.v8_blocks import C2PSA, Bottleneck3x3, C2f, C3k2
from bench.models.yolo_design import Block, Resize, Stage, YoloDesign, conv_entry


def neck_c2f(inputs: int, outputs: int, repeats: int) -> nn.Module:
    return C2f(inputs, outputs, repeats, unit=partial(Bottleneck3x3, shortcut=False))


def deep_c3k2(inputs: int, outputs: int, repeats: int) -> nn.Module:
    return C3k2(inputs, outputs, repeats, use_c3k=True)


class AttentiveBackbone(Backbone):
    """YOLO11's, with a C2PSA after the pyramid's top."""

    def __init__(self, design: YoloDesign) -> None:
        super().__init__(design)
        self.attention = C2PSA(self.channels[TOP], self.channels[TOP], design.scaled_repeats(2))

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        maps = super().forward(images)
        maps[TOP] = self.attention(maps[TOP])
        return maps


class TopDown(nn.Module):
    """Enlarge the coarse map, and merge it with the backbone's."""

    def __init__(self, design: "YoloV8Design", coarse: int, fine: int, factor: int, level: int) -> None:
        super().__init__()
        block = design.head_block if level == design.levels[0] else design.neck_block
        self.upsample = design.upsample(coarse, factor)
        self.lateral = design.lateral(fine)
        self.join = design.join([coarse, fine])
        self.block = block(self.join.channels, design.neck_width(level), design.scaled_repeats(design.neck_repeats))

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.block(self.join(self.upsample(coarse), self.lateral(fine)))


class BottomUp(nn.Module):
    """Shrink the fine map, and merge it with the one that this level had on the way down."""

    def __init__(self, design: "YoloV8Design", fine: int, coarse: int, factor: int, level: int) -> None:
        super().__init__()
        block = design.head_block
        if level == TOP and block is C3k2:
            block = deep_c3k2  # YOLO11's last block has the C3k switch at every size
        self.downsample = Conv(fine, fine, 3, factor)
        self.refine = design.after_downsample(fine)
        self.join = design.join([fine, coarse])
        self.block = block(self.join.channels, design.neck_width(level), design.scaled_repeats(design.neck_repeats))

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        return self.block(self.join(self.refine(self.downsample(fine)), coarse))


class DirectPan(nn.Module):
    """Down from the top to the finest head's level, then up again. Maps are joined at their full width."""

    def __init__(self, design: "YoloV8Design", channels: ByLevel, strides: ByLevel) -> None:
        super().__init__()
        self.channels = [design.neck_width(level) for level in design.levels]
        self.strides = [strides[level] for level in design.levels]
        self.top = top_level(design, channels)
        self.down_levels = tuple(range(self.top - 1, design.levels[0] - 1, -1))
        self.up_levels = design.levels[1:]
        self.lateral = design.top_lateral(channels[self.top])

        widths = {level: design.neck_width(level) for level in self.down_levels} | {self.top: channels[self.top]}
        self.top_down = nn.ModuleList()
        for level in self.down_levels:
            factor = strides[level + 1] // strides[level]
            self.top_down.append(TopDown(design, widths[level + 1], channels[level], factor, level))
        self.bottom_up = nn.ModuleList()
        for level in self.up_levels:
            factor = strides[level] // strides[level - 1]
            self.bottom_up.append(BottomUp(design, widths[level - 1], widths[level], factor, level))

    def forward(self, maps: dict[int, Tensor]) -> list[Tensor]:
        between = {self.top: self.lateral(maps[self.top])}
        for level, step in zip(self.down_levels, self.top_down, strict=True):
            between[level] = step(between[level + 1], maps[level])
        outputs = [between[self.down_levels[-1]]]
        for level, step in zip(self.up_levels, self.bottom_up, strict=True):
            outputs.append(step(outputs[-1], between[level]))
        return outputs


@dataclass(frozen=True)
class YoloV8Design(YoloDesign):
    stem: Resize = conv_entry
    stage2: Stage = Stage(128, 3, block=C2f)
    stage3: Stage = Stage(256, 6, block=C2f)
    stage4: Stage = Stage(512, 6, block=C2f)
    stage5: Stage = Stage(1024, 3, block=C2f)
    neck_block: Block = neck_c2f
    head_block: Block = neck_c2f
    neck: Callable[[Any, ByLevel, ByLevel], Any] = DirectPan
    head: Callable[[Sequence[int], Sequence[int], int], Any] = DflHead
    assigner: Assigner = task_aligned
    max_channels: int = 1024  # before scaling
    neck_repeats: int = 3  # likewise

    @property
    def detector(self) -> str:
        return "bench.models.yolo.model:AnchorFreeYolo"

    def scaled_width(self, channels: int) -> int:
        return super().scaled_width(min(channels, self.max_channels))

    def neck_width(self, level: int) -> int:
        return self.scaled_width(32 * 2**level)


def yolo11(width: float, max_channels: int, use_c3k: bool) -> YoloV8Design:
    block = deep_c3k2 if use_c3k else C3k2
    narrow_block = partial(C3k2, use_c3k=use_c3k, expansion=0.25)
    return YoloV8Design(
        depth=0.5,
        width=width,
        max_channels=max_channels,
        stage2=Stage(256, 2, block=narrow_block, entry_channels=128),
        stage3=Stage(512, 2, block=narrow_block, entry_channels=256),
        stage4=Stage(512, 2, block=deep_c3k2),
        stage5=Stage(1024, 2, block=deep_c3k2),
        backbone=AttentiveBackbone,
        neck_block=block,
        head_block=block,
        neck_repeats=2,
        head=SeparableDflHead,
    )


YOLOV8N = YoloV8Design(depth=0.33, width=0.25)
YOLOV8S = replace(YOLOV8N, width=0.5)
YOLOV8M = YoloV8Design(depth=0.67, width=0.75, max_channels=768)
YOLO11N = yolo11(0.25, max_channels=1024, use_c3k=False)
YOLO11S = yolo11(0.5, max_channels=1024, use_c3k=False)
YOLO11M = yolo11(1.0, max_channels=512, use_c3k=True)
