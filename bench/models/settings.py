"""The recipe's values that a model reads. They stand apart so that reading a recipe needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LossSettings:
    """Gains for three levels, 80 classes and 640 px; the loss scales them to the model at hand."""

    box_gain: float = 0.05
    objectness_gain: float = 1.0
    class_gain: float = 0.5
    anchor_ratio: float = 4.0


@dataclass(frozen=True)
class PredictionSettings:
    confidence: float = 0.001
    nms_iou: float = 0.6
    max_detections: int = 1500
