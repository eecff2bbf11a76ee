"""The recipe's values that a model reads. They stand apart so that reading a recipe needs no torch."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

MOST = 1_000_000
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=MOST)]
Count = Annotated[int, Meta(ge=0, le=MOST)]


@dataclass(frozen=True)
class LossSettings:
    # YOLOv5's gains are for three levels, 80 classes and 640 px. Its loss scales them to the model at hand.
    box_gain: Amount = 0.05
    objectness_gain: Amount = 1.0
    class_gain: Amount = 0.5
    anchor_ratio: Annotated[float, Meta(ge=1.1, le=100)] = 4.0
    # The anchor-free loss has keys of its own, so that no recipe can give it the gains of another loss.
    v8_box_gain: Amount = 7.5
    v8_class_gain: Amount = 0.5
    v8_dfl_gain: Amount = 1.5
    widen_tiny_boxes: bool = True


@dataclass(frozen=True)
class PredictionSettings:
    confidence: Share = 0.001
    nms_iou: Share = 0.6
    max_detections: Annotated[int, Meta(ge=1, le=30_000)] = 1500
