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
from torchvision.ops import box_convert

from bench.models.design import Design
from bench.models.detector import Detector, Loss, require_numbers
from bench.models.imagenet import Standardise, scaled
from bench.models.settings import LossSettings, PredictionSettings

TORCHVISION_SIZE = 800  # of the input, at which its anchors are 32 to 512 px


@dataclass(frozen=True)
class FasterRcnnDesign(Design):
    @property
    def detector(self) -> str:
        return "bench.models.faster_rcnn:FasterRcnn"


def resnet50(design: Design) -> nn.Sequential:
    """With torchvision's names, at any width and depth."""
    inputs = scaled(64, design.width)
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(3, inputs, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(inputs),
        relu=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    for stage, repeats in enumerate((3, 4, 6, 3)):
        inner = scaled(64 * 2**stage, design.width)
        stride = 2 if stage else 1
        shortcut = nn.Sequential(nn.Conv2d(inputs, 4 * inner, 1, stride, bias=False), nn.BatchNorm2d(4 * inner))
        first = Bottleneck(inputs, inner, stride, shortcut)
        rest = [Bottleneck(4 * inner, inner) for _ in range(round(repeats * design.depth) - 1)]
        layers[f"layer{stage + 1}"] = nn.Sequential(first, *rest)
        inputs = 4 * inner
    return nn.Sequential(layers)


class FasterRcnn(Detector):
    loss_is_mean = True

    def __init__(self, design: FasterRcnnDesign, classes: int, loss: LossSettings, size: int) -> None:
        super().__init__()
        width = scaled(256, design.width)
        hidden = scaled(1024, design.width)
        stages = [4 * scaled(64 * 2**stage, design.width) for stage in range(4)]
        sides = tuple((32 * 2**level * size / TORCHVISION_SIZE,) for level in range(5))
        self.proposals = max(100, round(1000 * design.width))
        whole = FasterRCNN(
            BackboneWithFPN(resnet50(design), {f"layer{n + 1}": str(n) for n in range(4)}, stages, width),
            rpn_anchor_generator=AnchorGenerator(sides, ((0.5, 1.0, 2.0),) * 5),
            box_head=TwoMLPHead(width * 7**2, hidden),
            box_predictor=FastRCNNPredictor(hidden, 1 + classes),
            box_batch_size_per_image=max(32, round(512 * design.width)),
            rpn_pre_nms_top_n_train=2 * self.proposals,
            rpn_post_nms_top_n_train=2 * self.proposals,
            rpn_pre_nms_top_n_test=self.proposals,
            rpn_post_nms_top_n_test=self.proposals,
        )
        self.standardise = Standardise()  # torchvision's own transform would resize the images again
        self.backbone = whole.backbone
        self.rpn = whole.rpn
        self.heads = whole.roi_heads

    def forward(self, images: Tensor) -> list[Tensor]:
        """For counting and timing: every layer but RoIAlign, on as many proposals as inference takes."""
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
        truths = []
        for index in range(len(images)):
            rows = targets[targets[:, 0] == index]
            boxes = box_convert(rows[:, 2:], "cxcywh", "xyxy")
            truths.append({"boxes": boxes, "labels": rows[:, 1].long() + 1})  # 0 is the background
        _, losses = self._run(images, truths)
        box = losses["loss_box_reg"] + losses["loss_rpn_box_reg"]
        terms = {"box": box, "objectness": losses["loss_objectness"], "class": losses["loss_classifier"]}
        return Loss(torch.stack(list(terms.values())).sum(), {name: term.detach() for name, term in terms.items()})

    def predict(self, images: Tensor, settings: PredictionSettings | None = None) -> Tensor:
        settings = settings or PredictionSettings()
        self.heads.score_thresh = settings.confidence
        self.heads.nms_thresh = settings.nms_iou
        self.heads.detections_per_img = settings.max_detections
        found, _ = self._run(images, None)
        rows = [torch.column_stack([each["boxes"], each["scores"], each["labels"] - 1]) for each in found]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True)

    def rename_backbone_weights(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return dict(tensors) | {f"backbone.body.{name}": tensor for name, tensor in tensors.items()}


FASTER_RCNN = FasterRcnnDesign(depth=1.0, width=1.0)
