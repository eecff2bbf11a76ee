"""The loss of YOLOv8 and YOLO11, with static shapes: a candidate's weight says how much it counts."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from bench.models.box_losses import BoxLoss, BoxPair
from bench.models.detector import Loss
from bench.models.settings import LossSettings
from bench.models.yolo.assigners import Assigner, Candidates, Level
from bench.models.yolo.dfl_head import BINS, BOX_LOGITS, by_side


def distribution_focal_loss(logits: Tensor, box: Tensor) -> Tensor:
    """Li et al., 2020: the cross-entropy of each side's bins against the two bins around its true distance.

    For logits (K, 4 × BINS), and boxes (K, 4) in cells, with their centres measured from the cell's corner.
    """
    offset, half = box[:, :2].T - 0.5, box[:, 2:].T / 2
    distance = torch.cat([half - offset, half + offset]).clamp(0, BINS - 1.01)
    bins = torch.arange(BINS, device=logits.device).unsqueeze(1)
    share = (1 - (distance.unsqueeze(1) - bins).abs()).clamp(min=0)
    return -(share * by_side(logits).log_softmax(dim=1)).sum(dim=1).mean(dim=0)


class DflLoss(nn.Module):
    progress: Tensor  # the share of the run's epochs that are done

    def __init__(self, box_loss: BoxLoss, settings: LossSettings, assigner: Assigner) -> None:
        super().__init__()
        self.box_loss, self.settings, self.assigner = box_loss, settings, assigner
        self.register_buffer("progress", torch.zeros(()), persistent=False)

    def forward(self, levels: Sequence[Level], targets: Tensor) -> Loss:
        if not len(targets):
            targets = targets.new_zeros(1, 6)  # a prior that answers for nothing points at padding
        assigned = self.assigner([level.detach() for level in levels], targets, self.settings)
        parts = [self._level(level, candidates, targets) for level, candidates in zip(levels, assigned, strict=True)]
        box, classes, dfl, total_weight, iou_sum, positives = torch.stack(parts).sum(dim=0)

        total_weight = total_weight.clamp(min=1)
        box = box / total_weight * self.settings.v8_box_gain
        classes = classes / total_weight * self.settings.v8_class_gain
        dfl = dfl / total_weight * self.settings.v8_dfl_gain

        terms = {"box": box, "class": classes, "dfl": dfl, "1-iou": iou_sum / positives.clamp(min=1)}
        batch = len(levels[0].logits)
        return Loss((box + classes + dfl) * batch, {name: term.detach() for name, term in terms.items()})

    def _level(self, level: Level, candidates: Candidates, targets: Tensor) -> Tensor:
        targets = candidates.answer_for(targets)
        candidates = candidates.within(level, targets)
        index = level.flat_index(targets[:, 0].long(), candidates)
        index, weight, label = torch.broadcast_tensors(index, candidates.weight, targets[:, 1].long())
        wanted = candidates.boxes_in_cells(level, targets).expand(*index.shape, 4).flatten(0, -2)
        index, weight, label = index.flatten(), weight.flatten(), label.flatten()

        box_logits, class_logits = level.logits.flatten(0, 3).tensor_split([BOX_LOGITS], dim=1)
        logits = box_logits.index_select(0, index)
        predicted = level.decode(logits, level.anchors / level.stride)
        pair = BoxPair(predicted, wanted, (level.width, level.height), level.stride, self.progress)
        box = ((1 - self.box_loss(pair)) * weight).sum()
        dfl = (distribution_focal_loss(logits, wanted) * weight).sum()

        places = index * class_logits.shape[1] + label
        quality = weight.new_zeros(class_logits.numel()).scatter_reduce(0, places, weight, "amax")
        classes = cross_entropy(class_logits, quality.view(class_logits.shape), reduction="sum")

        positive = weight > 0
        return torch.stack(
            [box, classes, dfl, weight.sum(), ((1 - pair.iou.detach()) * positive).sum(), positive.sum()]
        )
