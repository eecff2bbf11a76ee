"""YOLOv5's slots, its sizes, and the changes that are common property."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from torch import nn

from bench.errors import InputError
from bench.models import attention, box_losses
from bench.models.blocks import C3, SPPF, Bottleneck, Conv, Focus
from bench.models.design import Change, Design, Refine
from bench.models.nms import Overlap, pairwise_diou, pairwise_iou
from bench.models.yolo import assigners
from bench.models.yolo.backbone import Backbone
from bench.models.yolo.heads import DecoupledHead, YoloHead
from bench.models.yolo.joins import Concat
from bench.models.yolo.necks import BiFpn, ByLevel, Pan

Resize = Callable[[int, int, int], nn.Module]  # (inputs, outputs, stride)
Block = Callable[[int, int, int], nn.Module]  # (inputs, outputs, repeats)


def conv_stem(inputs: int, outputs: int, stride: int) -> nn.Module:
    return Conv(inputs, outputs, 6, stride)


def conv_entry(inputs: int, outputs: int, stride: int) -> nn.Module:
    return Conv(inputs, outputs, 3, stride)


def nearest(channels: int, factor: int) -> nn.Module:
    return nn.Upsample(scale_factor=factor, mode="nearest")


def neck_c3(inputs: int, outputs: int, repeats: int) -> nn.Module:
    return C3(inputs, outputs, repeats, unit=partial(Bottleneck, shortcut=False))


@dataclass(frozen=True)
class Stage:
    """One level of the backbone, before scaling: `entry` changes width and stride, then `block` follows."""

    channels: int
    repeats: int
    stride: int = 2
    entry: Resize = conv_entry
    block: Block = C3
    entry_channels: int | None = None  # where `entry` gives fewer than `channels`, and the block adds the rest


@dataclass(frozen=True)
class YoloDesign(Design):
    stem: Resize = conv_stem
    stage2: Stage = Stage(128, 3)
    stage3: Stage = Stage(256, 6)
    stage4: Stage = Stage(512, 9)
    stage5: Stage = Stage(1024, 3)
    pyramid_top: Refine = SPPF
    top_before_block: bool = False  # the pyramid's top comes before the last stage's block, and not after it
    top_lateral: Refine = nn.Identity  # on the pyramid's top, as it enters the neck
    lateral: Refine = nn.Identity  # on every other backbone output that enters the neck
    upsample: Callable[[int, int], nn.Module] = nearest  # (channels, factor)
    neck_block: Block = neck_c3  # where no head follows
    head_block: Block = neck_c3  # before each head
    after_downsample: Refine = nn.Identity
    before_head: Refine = nn.Identity  # on each map that the neck gives to a head
    levels: tuple[int, ...] = (3, 4, 5)
    box_loss: box_losses.BoxLoss = box_losses.ciou
    objectness_quality: box_losses.BoxLoss | None = None  # the objectness target, if not what `box_loss` gives
    nms_overlap: Overlap = pairwise_iou
    # The whole parts. Their modules say what else each must have.
    backbone: Callable[["YoloDesign"], Any] = Backbone
    neck: Callable[["YoloDesign", ByLevel, ByLevel], Any] = Pan
    join: Callable[[Sequence[int]], Any] = Concat
    head: Callable[[Sequence[int], Sequence[int], int], Any] = YoloHead
    assigner: assigners.Assigner = assigners.by_anchor_ratio

    def __post_init__(self) -> None:
        if self.levels not in ((3, 4, 5), (2, 3, 4), (2, 3, 4, 5)):
            raise InputError(f"Heads sit on three or four levels in a row, from 2 to 5, not on {self.levels}.")

    @property
    def detector(self) -> str:
        return "bench.models.yolo.model:Yolo"

    def scaled_width(self, channels: int) -> int:
        return 8 * math.ceil(channels * self.width / 8)

    def scaled_repeats(self, repeats: int) -> int:
        return max(1, round(repeats * self.depth))


YOLOV5N = YoloDesign(depth=0.33, width=0.25)
YOLOV5S = YoloDesign(depth=0.33, width=0.50)
YOLOV5M = YoloDesign(depth=0.67, width=0.75)
YOLOV5L = YoloDesign(depth=1.0, width=1.0)
YOLOV5M_V5 = replace(
    YOLOV5M, stem=Focus, stage3=Stage(256, 9), stage5=Stage(1024, 3, block=neck_c3), top_before_block=True
)

P2 = Change(levels=(2, 3, 4, 5))
CBAM = Change(lateral=attention.CBAM)
DIOU_NMS = Change(nms_overlap=pairwise_diou)
IOU = Change(box_loss=box_losses.iou)
GIOU = Change(box_loss=box_losses.giou)
DIOU = Change(box_loss=box_losses.diou)
CIOU = Change(box_loss=box_losses.ciou)
EIOU = Change(box_loss=box_losses.eiou)
SIOU = Change(box_loss=box_losses.siou)
MPDIOU = Change(box_loss=box_losses.mpdiou)
DECOUPLED_HEAD = Change(head=DecoupledHead)


def bifpn(width: Annotated[int, Meta(ge=8, le=4096)] = 256) -> Change:
    return Change(neck=partial(BiFpn, width=width))


def nwd(constant: Annotated[float, Meta(gt=0)] = 12.8, share: Annotated[float, Meta(ge=0, le=1)] = 1.0) -> Change:
    return Change(box_loss=partial(box_losses.nwd, constant=constant, share=share))


def rfla(top: Annotated[int, Meta(ge=1)] = 3, shrink: Annotated[float, Meta(gt=0, le=1)] = 0.9) -> Change:
    return Change(assigner=partial(assigners.rfla, top=top, shrink=shrink))
