"""FFCA-YOLO's baseline, a YOLOv5m that ends at stride 16, and where the paper's blocks go in it."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from msgspec import Meta
from torch import Tensor, nn

from bench.models import box_losses
from bench.models.blocks import C3
from bench.models.design import Change
from bench.models.yolo_design import YOLOV5M, Stage, YoloDesign
from reproductions.cross_pan import CrossPan
from reproductions.ffca_yolo import blocks


class ShortBackbone(nn.Module):
    """YOLOv5's without its last stage, so that SPPF sits at stride 16."""

    def __init__(self, design: YoloDesign) -> None:
        super().__init__()
        self.channels = {1: design.scaled_width(64)}
        self.strides = {1: 2}
        self.stem = design.stem(3, self.channels[1], self.strides[1])
        self.stages = nn.ModuleList()
        for level, stage in {2: design.stage2, 3: design.stage3, 4: design.stage4}.items():
            width = design.scaled_width(stage.channels)
            entry_width = design.scaled_width(stage.entry_channels or stage.channels)
            entry = stage.entry(self.channels[level - 1], entry_width, stage.stride)
            block = stage.block(entry_width, width, design.scaled_repeats(stage.repeats))
            self.stages.append(nn.Sequential(entry, block))
            self.channels[level] = width
            self.strides[level] = self.strides[level - 1] * stage.stride
        self.top = design.pyramid_top(width)

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        p2 = self.stages[0](self.stem(images))
        p3 = self.stages[1](p2)
        return {2: p2, 3: p3, 4: self.top(self.stages[2](p3))}


def ciou_and_nwd(pair: box_losses.BoxPair) -> Tensor:
    """Half of each. NWD's constant is 12.8 cells here, and so 51.2, 102.4 and 204.8 px on the three levels."""
    return box_losses.nwd(pair, constant=12.8 * pair.stride, share=0.5)


SHORT_YOLOV5M = replace(
    YOLOV5M,
    backbone=ShortBackbone,
    stage2=Stage(128, 6),
    neck=partial(CrossPan, cross=False),
    levels=(2, 3, 4),
    box_loss=ciou_and_nwd,
    objectness_quality=box_losses.ciou,
)

FEM = Change(lateral=blocks.FEM)
FFM = Change(neck=CrossPan, join=blocks.WeightedConcat)
STRIPED_FFM = Change(neck=CrossPan, join=blocks.StripedConcat)
SCAM = Change(before_head=blocks.SCAM)


def faster(expansion: Annotated[float, Meta(gt=0, le=16)] = 2.0) -> Change:
    block = partial(C3, unit=partial(blocks.FasterBlock, expansion=expansion))
    stage = {"block": block}
    return Change(stage2=stage, stage3=stage, stage4=stage, neck_block=block, head_block=block)
