"""torchvision's Faster R-CNN on ResNet-50 with a feature pyramid, behind the methods of any detector."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.resnet import Bottleneck

from bench.models.design import Design
from bench.models.detector import Detector, Loss, require_numbers
from bench.models.imagenet import Standardise, scaled
from bench.models.settings import LossSettings, PredictionSettings
from bench.models.ssd_loss import corners

ITS_OWN_SIZE = 800  # at which torchvision's anchors are 32 to 512 px


@dataclass(frozen=True)
class FasterRcnnDesign(Design):
    @property
    def detector(self) -> str:
        return "bench.models.faster_rcnn:FasterRcnn"


def resnet50(design: Design) -> nn.Sequential:
    """With torchvision's names, at any width and depth."""
    inputs = scaled(64, design.width)
    stem = nn.Conv2d(3, inputs, 7, 2, 3, bias=False), nn.BatchNorm2d(inputs), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    layers = OrderedDict(zip(("conv1", "bn1", "relu", "maxpool"), stem, strict=True))
    for stage, repeats in enumerate((3, 4, 6, 3)):
        inner, stride = scaled(64 * 2**stage, design.width), 2 if stage else 1
        shortcut = nn.Sequential(nn.Conv2d(inputs, 4 * inner, 1, stride, bias=False), nn.BatchNorm2d(4 * inner))
        rest = (Bottleneck(4 * inner, inner) for _ in range(round(repeats * design.depth) - 1))
        layers[f"layer{stage + 1}"] = nn.Sequential(Bottleneck(inputs, inner, stride, shortcut), *rest)
        inputs = 4 * inner
    return nn.Sequential(layers)


class FasterRcnn(Detector):
    loss_is_mean = True

    def __init__(self, design: FasterRcnnDesign, classes: int, loss: LossSettings, size: int) -> None:
        super().__init__()
        width, hidden = scaled(256, design.width), scaled(1024, design.width)
        stages = [4 * scaled(64 * 2**stage, design.width) for stage in range(4)]
        sides = tuple((32 * 2**level * size / ITS_OWN_SIZE,) for level in range(5))
        self.proposals = max(100, round(1000 * design.width))
        whole = FasterRCNN(
            BackboneWithFPN(resnet50(design), {f"layer{n + 1}": str(n) for n in range(4)}, stages, width),
            rpn_anchor_generator=AnchorGenerator(sides, ((0.5, 1.0, 2.0),) * 5),
            box_head=TwoMLPHead(width * 7**2, hidden),
            box_predictor=FastRCNNPredictor(hidden, 1 + classes),
            box_batch_size_per_image=max(32, round(512 * design.width)),
            **{f"rpn_{when}_nms_top_n_train": 2 * self.proposals for when in ("pre", "post")},
            **{f"rpn_{when}_nms_top_n_test": self.proposals for when in ("pre", "post")},
        )
        # Its own transform would resize the images again.
        self.standardise, self.backbone, self.rpn, self.heads = (
            Standardise(),
            whole.backbone,
            whole.rpn,
            whole.roi_heads,
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        """Every layer, on as many regions as prediction takes. Cutting the regions out is not among them."""
        maps = list(self.backbone(self.standardise(images)).values())
        regions = maps[0].new_zeros(self.proposals * len(images), maps[0].shape[1], 7, 7)
        objectness, offsets = self.rpn.head(maps)
        return [*objectness, *offsets, *self.heads.box_predictor(self.heads.box_head(regions))]

    def _run(self, images: Tensor, truths: list[dict[str, Tensor]] | None) -> tuple[list[dict], dict[str, Tensor]]:
        maps = OrderedDict((name, x.float()) for name, x in self.backbone(self.standardise(images)).items())
        if truths is None:
            require_numbers(*maps.values())
        sizes = [(images.shape[2], images.shape[3])] * len(images)
        with torch.autocast(images.device.type, enabled=False):  # its boxes would take the type of the maps
            regions, losses = self.rpn(ImageList(images, sizes), maps, truths)
            found, more = self.heads(maps, regions, sizes, truths)
        return found, losses | more

    def loss(self, images: Tensor, targets: Tensor) -> Loss:
        targets = targets[(targets[:, 4:] > 0).all(dim=1)]
        own = (targets[targets[:, 0] == index] for index in range(len(images)))
        losses = self._run(images, [{"boxes": corners(rows[:, 2:]), "labels": rows[:, 1].long() + 1} for rows in own])[
            1
        ]
        box = losses["loss_box_reg"] + losses["loss_rpn_box_reg"]
        terms = {"box": box, "objectness": losses["loss_objectness"], "class": losses["loss_classifier"]}
        return Loss(torch.stack(list(terms.values())).sum(), {name: term.detach() for name, term in terms.items()})

    def predict(self, images: Tensor, settings: PredictionSettings | None = None) -> Tensor:
        settings, heads = settings or PredictionSettings(), self.heads
        heads.score_thresh, heads.nms_thresh = settings.confidence, settings.nms_iou
        heads.detections_per_img = settings.max_detections
        found = self._run(images, None)[0]
        rows = [torch.column_stack([each["boxes"], each["scores"], each["labels"] - 1]) for each in found]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True)

    def rename_backbone_weights(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return dict(tensors) | {f"backbone.body.{name}": tensor for name, tensor in tensors.items()}


FASTER_RCNN = FasterRcnnDesign(depth=1.0, width=1.0)
