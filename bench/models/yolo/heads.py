"""Anchor-based heads, and the decoding of their outputs."""

import math
from collections.abc import Sequence
from itertools import cycle, islice

import torch
from torch import Tensor, nn

from bench.models.blocks import Conv
from bench.models.yolo.assigners import Level

ANCHORS_PER_LEVEL = 3
COCO_ANCHORS = {
    8: ((10, 13), (16, 30), (33, 23)),
    16: ((30, 61), (62, 45), (59, 119)),
    32: ((116, 90), (156, 198), (373, 326)),
}


def decode_box(logits: Tensor, anchor: Tensor) -> Tensor:
    """Centre and size from (..., 4) logits, in cells, with the centre measured from the cell's corner."""
    doubled = 2 * logits.sigmoid()
    return torch.cat([doubled[..., :2] - 0.5, doubled[..., 2:] ** 2 * anchor], dim=-1)


def boxes_and_scores(levels: Sequence[Level]) -> tuple[Tensor, Tensor]:
    """Corner boxes (B, N, 4) in pixels and their scores (B, N, classes), in float32."""
    centre, size = torch.cat([level.boxes().flatten(1, 3) for level in levels], dim=1).chunk(2, dim=-1)
    scores = torch.cat([level.scores().flatten(1, 3) for level in levels], dim=1)
    return torch.cat([centre - size / 2, centre + size / 2], dim=-1), scores


def starting_bias(stride: int, classes: int) -> Tensor:
    """For one anchor's logits: about 8 objects in a 640 px image, of any class alike."""
    objectness = math.log(8 / (640 / stride) ** 2)
    of_class = math.log(0.6 / (classes - 0.99999))
    return torch.tensor([0, 0, 0, 0, objectness] + [of_class] * classes)


def output_layer(channels: int, bias: Tensor, anchors: int = ANCHORS_PER_LEVEL) -> nn.Conv2d:
    """Gives these logits for each anchor in turn."""
    conv = nn.Conv2d(channels, anchors * len(bias), 1)
    assert conv.bias is not None
    conv.bias.detach().add_(bias.repeat(anchors))
    return conv


class YoloHead(nn.Module):
    """YOLOv5's. Another head overrides `branch`, and perhaps `decode`."""

    anchors: Tensor  # (level, anchor, 2), in pixels
    anchors_per_level = ANCHORS_PER_LEVEL
    decode = staticmethod(decode_box)

    def __init__(self, channels: Sequence[int], strides: Sequence[int], classes: int) -> None:
        super().__init__()
        self.strides = tuple(strides)
        self.outputs = nn.ModuleList(self.branch(c, s, classes) for c, s in zip(channels, strides, strict=True))
        # Other levels have no anchors of their own. Those of stride 8, scaled, stand in until some are fitted.
        self.has_default_anchors = self.strides == tuple(COCO_ANCHORS) and self.anchors_per_level == ANCHORS_PER_LEVEL
        shapes = list(islice(cycle(COCO_ANCHORS[8]), self.anchors_per_level))
        stand_ins = [[(w * stride / 8, h * stride / 8) for w, h in shapes] for stride in strides]
        anchors = list(COCO_ANCHORS.values()) if self.has_default_anchors else stand_ins
        self.register_buffer("anchors", torch.tensor(anchors, dtype=torch.float32))

    def branch(self, channels: int, stride: int, classes: int) -> nn.Module:
        """From one level's map to (B, anchors × (5 + classes), H, W)."""
        return output_layer(channels, starting_bias(stride, classes), self.anchors_per_level)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Per level, logits of shape (B, H, W, anchor, 5 + classes): x, y, w, h, objectness, classes."""
        outputs = (conv(x) for conv, x in zip(self.outputs, maps, strict=True))
        return [output.permute(0, 2, 3, 1).unflatten(3, (self.anchors_per_level, -1)) for output in outputs]

    def predict(self, outputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        heads = zip(self.strides, self.anchors, outputs, strict=True)
        return boxes_and_scores([Level(stride, own, output.float(), self.decode) for stride, own, output in heads])


class DecoupledBranch(nn.Module):
    def __init__(self, channels: int, width: int, bias: Tensor, anchors: int = ANCHORS_PER_LEVEL) -> None:
        super().__init__()

        def tower(own_bias: Tensor) -> nn.Module:
            return nn.Sequential(Conv(width, width, 3), Conv(width, width, 3), output_layer(width, own_bias, anchors))

        self.anchors = anchors
        self.stem = Conv(channels, width)
        self.box = tower(bias[:5])
        self.classes = tower(bias[5:])

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        by_anchor = [branch(x).unflatten(1, (self.anchors, -1)) for branch in (self.box, self.classes)]
        return torch.cat(by_anchor, dim=2).flatten(1, 2)


class DecoupledHead(YoloHead):
    """Ge et al., 2021, with YOLOv5's anchors: one branch for the box and objectness, and one for the classes."""

    def __init__(self, channels: Sequence[int], strides: Sequence[int], classes: int) -> None:
        self.width = channels[0]
        super().__init__(channels, strides, classes)

    def branch(self, channels: int, stride: int, classes: int) -> nn.Module:
        return DecoupledBranch(channels, self.width, starting_bias(stride, classes), self.anchors_per_level)
