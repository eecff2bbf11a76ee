"""SSD300's layers on VGG16 (Liu et al., 2016), for any input size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from bench.models import ssd_loss
from bench.models.design import Design, Refine
from bench.models.detector import Detector, Loss
from bench.models.imagenet import Standardise, scaled
from bench.models.nms import Overlap, pairwise_iou, suppress
from bench.models.settings import LossSettings, PredictionSettings

VGG16 = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
CONV4_3 = 23  # how many layers lead up to it, its ReLU included
EXTRAS = (512, 256, 256, 256)


@dataclass(frozen=True)
class SsdDesign(Design):
    backbone_top: Refine = nn.Identity  # after conv5_3
    shallow: Refine = nn.Identity  # on conv4_3 and fc7, before their heads
    deep: Refine = nn.Identity  # on the four extra maps, before their heads
    finest: Refine = nn.Identity  # on conv4_3, after `shallow`
    class_loss: ssd_loss.ClassLoss = ssd_loss.mined_cross_entropy
    object_prior: float | None = None  # the chance of an object that the heads start with
    nms_overlap: Overlap = pairwise_iou

    @property
    def detector(self) -> str:
        return "bench.models.ssd:Ssd"


def conv_relu(
    inputs: int, outputs: int, kernel: int | tuple[int, int] = 1, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Sequential:
    """At stride 1 the map keeps its size. He's initialisation lets it train without normalisation."""
    height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (dilation * (height - 1) // 2, dilation * (width - 1) // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(conv, nn.ReLU(inplace=True))


class L2Norm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((channels,), 20 * math.sqrt(channels / 512)))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x, dim=1, eps=1e-6) * self.weight.view(-1, 1, 1)


class Ssd(Detector):
    shapes: Tensor
    loss_is_mean = True
    needs_its_square = True  # its coarse feature maps have so few cells that one more would move every default box

    def __init__(self, design: SsdDesign, classes: int, loss: LossSettings, size: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels = 3
        for block in VGG16:
            if layers:
                layers.append(nn.MaxPool2d(2))
            for full_width in block:
                outputs = scaled(full_width, design.width)
                layers += conv_relu(channels, outputs, 3)
                channels = outputs
        fc = scaled(1024, design.width)
        widths = [channels, fc, *(scaled(each, design.width) for each in EXTRAS)]

        self.standardise = Standardise()
        self.features = nn.Sequential(*layers)
        self.norm = L2Norm(channels)
        self.top = design.backbone_top(channels)
        self.pool = nn.MaxPool2d(3, 1, 1)
        self.fc6 = conv_relu(channels, fc, 3, dilation=6)
        self.fc7 = conv_relu(fc, fc)
        # The last two of SSD300 shrink 5 and 3 cells by leaving out the padding. A stride does the same for any size.
        self.extras = nn.ModuleList(
            nn.Sequential(conv_relu(inputs, outputs // 2), conv_relu(outputs // 2, outputs, 3, stride=2))
            for inputs, outputs in pairwise(widths[1:])
        )
        shallow = [design.shallow(width) for width in widths[:2]]
        deep = [design.deep(width) for width in widths[2:]]
        self.refine = nn.ModuleList(shallow + deep)
        self.finest = design.finest(channels)

        shapes = [ssd_loss.box_shapes(level, size) for level in range(len(widths))]
        self.register_buffer("shapes", torch.tensor([shape for own in shapes for shape in own]))
        self.columns = 5 + classes
        self.heads = nn.ModuleList(
            self._head(c, len(own), design.object_prior) for c, own in zip(widths, shapes, strict=True)
        )
        self.criterion = ssd_loss.SsdLoss(design.class_loss)
        self.nms_overlap = design.nms_overlap

    def _head(self, channels: int, boxes: int, prior: float | None) -> nn.Conv2d:
        conv = nn.Conv2d(channels, boxes * self.columns, 3, padding=1)
        assert conv.bias is not None
        nn.init.normal_(conv.weight, std=0.01)
        nn.init.zeros_(conv.bias)
        if prior:
            classes = self.columns - 5
            bias = conv.bias.detach().view(boxes, -1)
            bias[:, 4] = math.log(classes * (1 - prior) / prior)  # the background's logit
        return conv

    def forward(self, images: Tensor) -> list[Tensor]:
        """Per level, (B, H, W, box, 4 + 1 + classes): the box's offsets, then the logits, the background's first."""
        x = self.standardise(images)
        for index, layer in enumerate(self.features, start=1):
            x = layer(x)
            if index == CONV4_3:
                maps = [self.norm(x)]
        x = self.pool(self.top(x))
        maps.append(self.fc7(self.fc6(x)))
        for extra in self.extras:
            maps.append(extra(maps[-1]))
        maps = [refine(x) for refine, x in zip(self.refine, maps, strict=True)]
        maps[0] = self.finest(maps[0])
        outputs = (head(x).permute(0, 2, 3, 1) for head, x in zip(self.heads, maps, strict=True))
        return [output.unflatten(3, (-1, self.columns)) for output in outputs]

    def _outputs_and_defaults(self, images: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self(images)
        defaults = ssd_loss.default_boxes(outputs, self.shapes, images.shape[2], images.shape[3])
        return torch.cat([output.flatten(1, 3) for output in outputs], dim=1).float(), defaults

    def loss(self, images: Tensor, targets: Tensor) -> Loss:
        return self.criterion(*self._outputs_and_defaults(images), targets)

    def predict(self, images: Tensor, settings: PredictionSettings | None = None) -> Tensor:
        outputs, defaults = self._outputs_and_defaults(images)
        boxes = ssd_loss.corners(ssd_loss.decode(outputs[..., :4], defaults))
        scores = outputs[..., 4:].softmax(dim=2)
        return suppress(boxes, scores[..., 1:], settings or PredictionSettings(), self.nms_overlap)

    def compilable(self) -> list[nn.Module]:
        return [self, self.criterion]

    def rename_backbone_weights(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """timm's VGG16 has our names for its convolutions. Its classifier is thinned out, as in the paper."""
        renamed = dict(tensors)
        if "pre_logits.fc1.weight" in tensors:
            renamed["fc6.0.weight"] = tensors["pre_logits.fc1.weight"][::4, :, ::3, ::3]
            renamed["fc6.0.bias"] = tensors["pre_logits.fc1.bias"][::4]
            renamed["fc7.0.weight"] = tensors["pre_logits.fc2.weight"][::4, ::4]
            renamed["fc7.0.bias"] = tensors["pre_logits.fc2.bias"][::4]
        return renamed


SSD = SsdDesign(depth=1.0, width=1.0)
