"""YOLOv5's assignment and loss, with static shapes: every candidate is computed, and a mask says which count."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from bench.models.box_losses import BoxLoss, BoxPair
from bench.models.detector import Loss
from bench.models.settings import LossSettings
from bench.models.yolo_head import decode_box


class Assignment(NamedTuple):
    """The candidates of one level, of shape (5 cells, anchors, targets)."""

    positive: Tensor
    slot: Tensor  # index into the level's flattened (B, H, W, anchor)
    box: Tensor  # the target in cells, with its centre measured from the candidate cell's corner


def assign(targets: Tensor, anchors: Tensor, stride: int, height: int, width: int, ratio: float) -> Assignment:
    """A target takes every anchor of a like size, in its centre's cell and in the two nearer neighbours."""
    x, y = targets[:, 2] / stride, targets[:, 3] / stride
    is_real = (targets[:, 4:] > 0).all(dim=1)
    size = torch.where(is_real.unsqueeze(1), targets[:, 4:] / stride, 1.0)
    stretch = size / (anchors / stride).unsqueeze(1)
    fits = is_real & (torch.maximum(stretch, 1 / stretch).amax(dim=2) < ratio)

    # The cells, in order: centre, left, above, right, below.
    from_border = torch.stack([x, y, width - x, height - y])
    is_near = torch.cat([is_real.unsqueeze(0), (from_border % 1 < 0.5) & (from_border > 1)])
    column = torch.stack([x, x - 0.5, x, x + 0.5, x]).long().clamp(0, width - 1)
    row = torch.stack([y, y, y - 0.5, y, y + 0.5]).long().clamp(0, height - 1)

    cell = (targets[:, 0].long() * height + row) * width + column
    anchor = torch.arange(len(anchors), device=targets.device).unsqueeze(1)
    box = torch.cat([torch.stack([x - column, y - row], dim=2), size.expand(5, -1, -1)], dim=2)
    return Assignment(is_near.unsqueeze(1) & fits, cell.unsqueeze(1) * len(anchors) + anchor, box.unsqueeze(1))


def objectness_target(assignment: Assignment, quality: Tensor, slots: int) -> Tensor:
    """Each positive's quality at its slot, and 0 elsewhere. Where positives share a slot, the last one wins."""
    slot = assignment.slot.flatten()
    turn = torch.arange(1, len(slot) + 1, device=slot.device)
    last = turn.new_zeros(slots).scatter_reduce(0, slot, turn * assignment.positive.flatten(), "amax")
    return quality.new_zeros(slots).index_add(0, slot, quality.flatten() * (last[slot] == turn))


class YoloLoss(nn.Module):
    def __init__(self, strides: Sequence[int], classes: int, box_loss: BoxLoss, settings: LossSettings) -> None:
        super().__init__()
        self.strides, self.classes, self.box_loss, self.settings = tuple(strides), classes, box_loss, settings
        self.balance = (4.0, 1.0, 0.4) if len(strides) == 3 else (4.0, 1.0, 0.25, 0.06)

    def forward(self, outputs: Sequence[Tensor], targets: Tensor, anchors: Tensor) -> Loss:
        levels = [self._level(level, output.float(), targets, anchors[level]) for level, output in enumerate(outputs)]
        box, objectness, classes, iou_sum, positives = torch.stack(levels).sum(dim=0)

        batch, height, width = outputs[0].shape[:3]
        image_size = max(height, width) * self.strides[0]
        per_level = 3 / len(outputs)
        box = box * self.settings.box_gain * per_level
        objectness = objectness * self.settings.objectness_gain * (image_size / 640) ** 2 * per_level
        classes = classes * self.settings.class_gain * self.classes / 80 * per_level

        # 1 − IoU is not trained on. It is the one yardstick on which different box losses can be compared.
        terms = {"box": box, "objectness": objectness, "class": classes, "1-iou": iou_sum / positives.clamp(min=1)}
        return Loss((box + objectness + classes) * batch, {name: term.detach() for name, term in terms.items()})

    def _level(self, level: int, output: Tensor, targets: Tensor, anchors: Tensor) -> Tensor:
        stride, (height, width) = self.strides[level], output.shape[1:3]
        assignment = assign(targets, anchors, stride, height, width, self.settings.anchor_ratio)
        positive = assignment.positive
        count = positive.sum().float()

        slots = output.flatten(0, 3)
        logits = slots.index_select(0, assignment.slot.flatten()).unflatten(0, positive.shape)
        # Logits that nothing trains can drift far enough to decode to an empty box, whose gradient is NaN.
        logits = torch.where(positive.unsqueeze(-1), logits, 0.0)

        pair = BoxPair(decode_box(logits[..., :4], (anchors / stride).unsqueeze(1)), assignment.box, (width, height))
        similarity = self.box_loss(pair)
        box = ((1 - similarity) * positive).sum() / count.clamp(min=1)

        wanted = objectness_target(assignment, similarity.detach().clamp(min=0), len(slots))
        objectness = cross_entropy(slots[:, 4], wanted) * self.balance[level]

        classes = torch.zeros_like(box)
        if self.classes > 1:
            one_hot = (targets[:, 1:2] == torch.arange(self.classes, device=targets.device)).float()
            errors = cross_entropy(logits[..., 5:], one_hot.expand_as(logits[..., 5:]), reduction="none")
            classes = (errors.mean(dim=-1) * positive).sum() / count.clamp(min=1)

        return torch.stack([box, objectness, classes, ((1 - pair.iou.detach()) * positive).sum(), count])
