"""YOLOv5 as a set of slots. A paper's model is a baseline with some slots filled differently."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from torch import nn

from bench.errors import InputError, unknown
from bench.models import box_losses
from bench.models.blocks import C3, SPPF, Bottleneck, Conv
from bench.models.nms import Overlap, pairwise_iou

Resize = Callable[[int, int, int], nn.Module]  # (inputs, outputs, stride)
Block = Callable[[int, int, int], nn.Module]  # (inputs, outputs, repeats)
Refine = Callable[[int], nn.Module]  # (channels), which it keeps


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


@dataclass(frozen=True)
class YoloDesign:
    depth: float
    width: float
    stem: Resize = conv_stem
    stage2: Stage = Stage(128, 3)
    stage3: Stage = Stage(256, 6)
    stage4: Stage = Stage(512, 9)
    stage5: Stage = Stage(1024, 3)
    pyramid_top: Refine = SPPF
    top_lateral: Refine = nn.Identity  # on the pyramid's top, as it enters the neck
    lateral: Refine = nn.Identity  # on every other backbone output that enters the neck
    upsample: Callable[[int, int], nn.Module] = nearest  # (channels, factor)
    neck_block: Block = neck_c3  # where no head follows
    head_block: Block = neck_c3  # before each head
    after_downsample: Refine = nn.Identity
    levels: tuple[int, ...] = (3, 4, 5)
    box_loss: box_losses.BoxLoss = box_losses.ciou
    nms_overlap: Overlap = pairwise_iou

    def __post_init__(self) -> None:
        if self.levels not in ((3, 4, 5), (2, 3, 4), (2, 3, 4, 5)):
            raise InputError(f"Heads sit on three or four levels in a row, from 2 to 5, not on {self.levels}.")

    def with_changes(self, changes: Mapping[str, "Change"]) -> "YoloDesign":
        """This design with the named changes, no two of which may fill the same slot."""
        owners: dict[str, str] = {}
        for name, change in changes.items():
            for slot in change.slots:
                if owners.setdefault(slot, name) != name:
                    raise InputError(f"The changes {owners[slot]!r} and {name!r} both fill the slot {slot!r}.")
        return replace(self, **{slot: changes[name].slots[slot] for slot, name in owners.items()})


class Change:
    """New contents for some slots of a `YoloDesign`, such as `Change(levels=(2, 3, 4, 5))`."""

    def __init__(self, **slots: Any) -> None:
        known = [field.name for field in fields(YoloDesign)]
        for slot in slots.keys() - known:
            raise unknown("slot", slot, known)
        self.slots = slots


YOLOV5N = YoloDesign(depth=0.33, width=0.25)
YOLOV5S = YoloDesign(depth=0.33, width=0.50)
YOLOV5M = YoloDesign(depth=0.67, width=0.75)

P2 = Change(levels=(2, 3, 4, 5))
IOU = Change(box_loss=box_losses.iou)
GIOU = Change(box_loss=box_losses.giou)
DIOU = Change(box_loss=box_losses.diou)
CIOU = Change(box_loss=box_losses.ciou)
EIOU = Change(box_loss=box_losses.eiou)
SIOU = Change(box_loss=box_losses.siou)
MPDIOU = Change(box_loss=box_losses.mpdiou)
