"""A YOLO, put together from the parts in its design."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from bench.errors import InputError
from bench.models.detector import Detector, Loss
from bench.models.nms import suppress
from bench.models.settings import LossSettings, PredictionSettings
from bench.models.yolo import anchors
from bench.models.yolo.dfl_head import DflHead
from bench.models.yolo.dfl_loss import DflLoss
from bench.models.yolo.heads import YoloHead
from bench.models.yolo.loss import YoloLoss
from bench.models.yolo_design import YoloDesign


class YoloNetwork(Detector):
    """What every YOLO has. A subclass adds the loss that fits its kind of head."""

    head_kind: type[nn.Module]
    criterion: YoloLoss | DflLoss

    def __init__(self, design: YoloDesign, classes: int) -> None:
        super().__init__()
        self.backbone = design.backbone(design)
        self.neck = design.neck(design, self.backbone.channels, self.backbone.strides)
        self.before_head = nn.ModuleList(design.before_head(channels) for channels in self.neck.channels)
        self.head = design.head(self.neck.channels, self.neck.strides, classes)
        self.nms_overlap = design.nms_overlap
        if isinstance(self.head, YoloHead | DflHead) and not isinstance(self.head, self.head_kind):
            raise InputError(
                f"{type(self.head).__name__} does not fit this model, which needs a {self.head_kind.__name__}. "
                "YOLOv5's heads have anchors. Those of YOLOv8 and YOLO11 have none, and are decoupled already."
            )

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.head(self.feature_maps(images))

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        maps = self.neck(self.backbone(images))
        return [refine(x) for refine, x in zip(self.before_head, maps, strict=True)]

    def predict(self, images: Tensor, settings: PredictionSettings | None = None) -> Tensor:
        boxes, scores = self.head.predict(self(images))
        return suppress(boxes, scores, settings or PredictionSettings(), self.nms_overlap)

    def feature_maps_and_scores(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        maps = self.feature_maps(images)
        return maps, self.head.predict(self.head(maps))[1]

    def rename_backbone_weights(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """A paper's backbone may hold a public network, such as one of timm's, as its `body`."""
        return dict(tensors) | {f"backbone.body.{name}": tensor for name, tensor in tensors.items()}

    def start_epoch(self, progress: float) -> None:
        self.criterion.progress.fill_(progress)

    def compilable(self) -> list[nn.Module]:
        # Apart, so that a new capacity of targets recompiles only the loss.
        return [self, self.criterion]


class Yolo(YoloNetwork):
    """With anchors and objectness, as YOLOv3 and YOLOv5 have."""

    head_kind = YoloHead
    loss_keys = ("box_gain", "objectness_gain", "class_gain", "anchor_ratio")

    def __init__(self, design: YoloDesign, classes: int, loss: LossSettings, size: int) -> None:
        super().__init__(design, classes)
        self.criterion = YoloLoss(
            self.head.strides,
            classes,
            design.box_loss,
            loss,
            design.assigner,
            self.head.decode,
            design.objectness_quality,
        )

    def loss(self, images: Tensor, targets: Tensor) -> Loss:
        return self.criterion(self(images), targets, self.head.anchors)

    def fit_anchors(self, sizes: np.ndarray, image: np.ndarray, rng: np.random.Generator) -> str:
        current = self.head.anchors.reshape(-1, 2).cpu().numpy()
        ratio = self.criterion.settings.anchor_ratio
        chosen, outcome = anchors.choose(current, self.head.has_default_anchors, sizes, image, ratio, rng)
        self.head.anchors.copy_(torch.tensor(chosen).view_as(self.head.anchors))
        return outcome


class AnchorFreeYolo(YoloNetwork):
    """With neither anchors nor objectness, as YOLOv8 and YOLO11 are."""

    head_kind = DflHead
    loss_keys = ("v8_box_gain", "v8_class_gain", "v8_dfl_gain", "widen_tiny_boxes")

    def __init__(self, design: YoloDesign, classes: int, loss: LossSettings, size: int) -> None:
        super().__init__(design, classes)
        self.criterion = DflLoss(design.box_loss, loss, design.assigner)

    def loss(self, images: Tensor, targets: Tensor) -> Loss:
        return self.criterion(self.head.levels(self(images)), targets)
