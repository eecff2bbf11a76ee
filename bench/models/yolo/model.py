"""A YOLO, put together from the parts in its design."""

import numpy as np
import torch
from torch import Tensor, nn

from bench.models.detector import Detector, Loss
from bench.models.nms import suppress
from bench.models.settings import LossSettings, PredictionSettings
from bench.models.yolo import anchors
from bench.models.yolo.loss import YoloLoss
from bench.models.yolo_design import YoloDesign


class Yolo(Detector):
    def __init__(self, design: YoloDesign, classes: int, loss: LossSettings, size: int) -> None:
        super().__init__()
        self.backbone = design.backbone(design)
        self.neck = design.neck(design, self.backbone.channels, self.backbone.strides)
        self.head = design.head(self.neck.channels, self.neck.strides, classes)
        self.criterion = YoloLoss(self.head.strides, classes, design.box_loss, loss, design.assigner, self.head.decode)
        self.nms_overlap = design.nms_overlap

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.head(self.neck(self.backbone(images)))

    def loss(self, images: Tensor, targets: Tensor) -> Loss:
        return self.criterion(self(images), targets, self.head.anchors)

    def predict(self, images: Tensor, settings: PredictionSettings | None = None) -> Tensor:
        boxes, scores = self.head.predict(self(images))
        return suppress(boxes, scores, settings or PredictionSettings(), self.nms_overlap)

    def feature_maps_and_scores(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        maps = self.neck(self.backbone(images))
        return maps, self.head.predict(self.head(maps))[1]

    def fit_anchors(self, sizes: np.ndarray, image: np.ndarray, rng: np.random.Generator) -> str:
        current, ratio = self.head.anchors.reshape(-1, 2).cpu().numpy(), self.criterion.settings.anchor_ratio
        chosen, outcome = anchors.choose(current, self.head.has_default_anchors, sizes, image, ratio, rng)
        self.head.anchors.copy_(torch.tensor(chosen).view_as(self.head.anchors))
        return outcome

    def start_epoch(self, progress: float) -> None:
        self.criterion.progress.fill_(progress)

    def compilable(self) -> list[nn.Module]:
        # Apart, so that a new capacity of targets recompiles only the loss.
        return [self, self.criterion]
