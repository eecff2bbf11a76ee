"""The anchor-free heads of YOLOv8 and YOLO11. A cell predicts its distances to a box's sides, as distributions."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bench.models.blocks import Conv
from bench.models.yolo.assigners import Level
from bench.models.yolo.heads import boxes_and_scores

BINS = 16
BOX_LOGITS = 4 * BINS
PRIOR_SIDE = 4  # in cells. Only an assigner that asks for a prior's size uses it.


def by_side(logits: Tensor) -> Tensor:
    """From (..., 4 × BINS) to (4, BINS, all the rest). A CPU is slow to reduce a short last axis."""
    return logits.flatten(0, -2).T.unflatten(0, (4, BINS))


def box_from_bins(logits: Tensor, bins: Tensor) -> Tensor:
    """Centre and size from (..., 4 × BINS) logits, in cells, with the centre measured from the cell's corner."""
    probabilities = by_side(logits).softmax(dim=1)
    left, top, right, bottom = (probabilities * bins.unsqueeze(1)).sum(dim=1)
    box = torch.stack([0.5 + (right - left) / 2, 0.5 + (bottom - top) / 2, left + right, top + bottom], dim=-1)
    return box.view(*logits.shape[:-1], 4)


class PointLevel(Level):
    """A level with one prior in each cell. Its logits are the box's bins, then the classes."""

    def scores(self) -> Tensor:
        return self.logits[..., BOX_LOGITS:].sigmoid()

    def box_logits(self) -> Tensor:
        return self.logits[..., :BOX_LOGITS]


def output_layer(inputs: int, outputs: int, bias: float) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, 1)
    assert conv.bias is not None
    nn.init.constant_(conv.bias, bias)
    return conv


class DflHead(nn.Module):
    """YOLOv8's. Another head overrides `box_branch` or `class_branch`."""

    def __init__(self, channels: Sequence[int], strides: Sequence[int], classes: int) -> None:
        super().__init__()
        self.strides = tuple(strides)
        box_width = max(BOX_LOGITS, channels[0] // 4)
        class_width = max(channels[0], min(classes, 100))
        self.box = nn.ModuleList()
        self.classes = nn.ModuleList()
        for inputs, stride in zip(channels, strides, strict=True):
            prior = math.log(5 / classes / (640 / stride) ** 2)  # about 5 objects in a 640 px image
            self.box.append(self.box_branch(inputs, box_width).append(output_layer(box_width, BOX_LOGITS, 2.0)))
            self.classes.append(
                self.class_branch(inputs, class_width).append(output_layer(class_width, classes, prior))
            )
        # A fixed parameter, because the published counts include it.
        self.bins = nn.Parameter(torch.arange(BINS, dtype=torch.float32), requires_grad=False)

    def box_branch(self, inputs: int, width: int) -> nn.Sequential:
        """The layers before the last 1×1 convolution."""
        return nn.Sequential(Conv(inputs, width, 3), Conv(width, width, 3))

    def class_branch(self, inputs: int, width: int) -> nn.Sequential:
        return nn.Sequential(Conv(inputs, width, 3), Conv(width, width, 3))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Per level, logits of shape (B, H, W, 1, 4 × BINS + classes): left, top, right, bottom, classes."""
        branches = zip(self.box, self.classes, maps, strict=True)
        outputs = (torch.cat([box(x), classes(x)], dim=1) for box, classes, x in branches)
        return [output.permute(0, 2, 3, 1).unsqueeze(3) for output in outputs]

    def decode(self, logits: Tensor, prior: Tensor) -> Tensor:
        return box_from_bins(logits, self.bins.float())

    def levels(self, outputs: Sequence[Tensor]) -> list[Level]:
        levels: list[Level] = []
        for stride, output in zip(self.strides, outputs, strict=True):
            prior = output.new_full((1, 2), PRIOR_SIDE * stride, dtype=torch.float32)
            levels.append(PointLevel(stride, prior, output.float(), self.decode))
        return levels

    def predict(self, outputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        return boxes_and_scores(self.levels(outputs))


def separable(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(Conv(inputs, inputs, 3, groups=inputs), Conv(inputs, outputs))


class SeparableDflHead(DflHead):
    """YOLO11's, whose class branch has depthwise convolutions."""

    def class_branch(self, inputs: int, width: int) -> nn.Sequential:
        return nn.Sequential(separable(inputs, width), separable(width, width))
