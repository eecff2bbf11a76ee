"""The protocols. Each is what its official toolkit does, as a few choices."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from bench.boxes.pairs import IouRule
from bench.data.dataset import Dataset
from bench.errors import unknown
from bench.scoring import curves
from bench.scoring.matcher import Matching

Sizes = tuple[tuple[str, float, float], ...]  # a name, and the least and greatest root of a box's area

COCO_SIZES: Sizes = (("s", 0, 32), ("m", 32, 96), ("l", 96, 1e5))
AITOD_SIZES: Sizes = (("vt", 0, 8), ("t", 8, 16), ("s", 16, 32), ("m", 32, 1e5))


class Cap(NamedTuple):
    limit: int
    per_class: bool = False
    in_file_order: bool = False  # the first rows count, and not the highest scores

    def __str__(self) -> str:
        return f"{self.limit} an image and class" if self.per_class else f"{self.limit} an image"


@dataclass(frozen=True)
class Protocol:
    name: str
    metrics: tuple[str, ...]  # those that its toolkit reports
    cap: Cap | None
    interpolation: curves.Interpolation
    thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10))
    sizes: Sizes = AITOD_SIZES
    matching: Matching = Matching()  # noqa: RUF009
    iou_rule: IouRule = IouRule()  # noqa: RUF009
    whole_pixels: bool = False  # the ground truth's corners are truncated
    regions: bool = False  # boxes in ignored regions are deleted
    crowds: Literal["ignored", "dropped", "difficult", "ignored but missed"] = "ignored"
    difficult: Literal["counted", "ignored"] = "counted"
    mean: Literal["classes with ground truth", "all classes", "classes, weighted by their images"] = (
        "classes with ground truth"
    )

    @property
    def recall_caps(self) -> list[int]:
        return [int(name[2:]) for name in self.metrics if name.startswith("AR") and name[2:].isdecimal()]

    def at_50(self) -> "Protocol":
        """No more than is needed for AP50."""
        return replace(self, metrics=("AP50",), thresholds=(0.5,), sizes=())


COCO = Protocol(
    "coco",
    ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"),
    Cap(100, per_class=True),
    curves.STEPS_101,
    sizes=COCO_SIZES,
)
AITOD = Protocol(
    "aitod",
    ("AP", "AP50", "AP75", "APvt", "APt", "APs", "APm", "AR100", "AR300", "AR1500", "ARvt", "ARt", "ARs", "ARm"),
    Cap(1500, per_class=True),
    curves.STEPS_101,
)
YOLOV5 = Protocol(
    "yolov5",
    ("P", "R", "AP50", "AP"),
    Cap(300),
    curves.TO_FULL_RECALL,
    matching=Matching(best_only=True),
    iou_rule=IouRule(single=True),
    crowds="dropped",
)
ULTRALYTICS = replace(
    YOLOV5, name="ultralytics", interpolation=curves.TRAPEZOIDS, matching=Matching(first_of_equals=True)
)
VISDRONE = Protocol(
    "visdrone",
    ("AP", "AP50", "AP75", "AR1", "AR10", "AR100", "AR500"),
    Cap(500, in_file_order=True),
    curves.EXACT_AREA,
    regions=True,
    crowds="ignored but missed",
    mean="classes, weighted by their images",
)
VOC = Protocol(
    "voc",
    ("AP50",),
    None,
    curves.EXACT_AREA,
    thresholds=(0.5,),
    matching=Matching(best_only=True, strict=True, first_of_equals=True),
    iou_rule=IouRule(extra_pixel=True),
    crowds="difficult",
    difficult="ignored",
    mean="all classes",
)
DOTA = replace(VOC, name="dota", interpolation=curves.STEPS_11, whole_pixels=True)
DOTA_V15 = replace(DOTA, name="dota-v1.5", difficult="counted")

PROTOCOLS = {each.name: each for each in (COCO, AITOD, YOLOV5, ULTRALYTICS, VISDRONE, DOTA, DOTA_V15, VOC)}


def protocol_for(truth: Dataset, name: str | None = None) -> Protocol:
    """The named one, or else the dataset's own, or else one whose cap suits dense scenes."""
    if name is not None and name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name or truth.protocol or AITOD.name]


def all_protocols(truth: Dataset) -> list[Protocol]:
    """DOTA's two scripts differ only where boxes are marked difficult."""
    both = truth.boxes.difficult.any() or truth.protocol == DOTA_V15.name
    return [each for each in PROTOCOLS.values() if both or each is not DOTA_V15]
