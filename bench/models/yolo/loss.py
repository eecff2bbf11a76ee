"""YOLOv5's loss, with static shapes: every candidate is computed, and its weight says whether it counts."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from bench.errors import InputError
from bench.models.box_losses import EPS, BoxLoss, BoxPair
from bench.models.detector import Loss
from bench.models.settings import LossSettings
from bench.models.yolo.assigners import Assigner, Candidates, Level, by_anchor_ratio
from bench.models.yolo.heads import decode_box

BALANCE_OF_THREE, BALANCE = (4.0, 1.0, 0.4), (4.0, 1.0, 0.25, 0.06, 0.02)  # of objectness, by level


def objectness_target(index: Tensor, positive: Tensor, quality: Tensor, priors: int) -> Tensor:
    """Each positive's quality at its prior, and 0 elsewhere. Where positives share a prior, the last one wins."""
    index = index.flatten()
    turn = torch.arange(1, len(index) + 1, device=index.device)
    last = turn.new_zeros(priors).scatter_reduce(0, index, turn * positive.flatten(), "amax")
    return quality.new_zeros(priors).index_add(0, index, quality.flatten() * (last[index] == turn))


class YoloLoss(nn.Module):
    progress: Tensor  # the share of the run's epochs that are done

    def __init__(
        self,
        strides: Sequence[int],
        classes: int,
        box_loss: BoxLoss,
        settings: LossSettings,
        assigner: Assigner = by_anchor_ratio,
        decode: Callable[[Tensor, Tensor], Tensor] = decode_box,
        objectness_quality: BoxLoss | None = None,
    ) -> None:
        super().__init__()
        if len(strides) > len(BALANCE):
            raise InputError(f"A YOLO has at most {len(BALANCE)} heads, and this neck gives {len(strides)} maps.")
        self.strides, self.classes, self.settings = tuple(strides), classes, settings
        self.box_loss, self.assigner, self.decode = box_loss, assigner, decode
        self.objectness_quality = objectness_quality
        self.balance = (BALANCE_OF_THREE if len(strides) == 3 else BALANCE)[: len(strides)]
        self.register_buffer("progress", torch.zeros(()), persistent=False)

    def forward(self, outputs: Sequence[Tensor], targets: Tensor, anchors: Tensor) -> Loss:
        outputs = [output.float() for output in outputs]
        heads = zip(self.strides, anchors, outputs, strict=True)
        levels = [Level(stride, own, output.detach(), self.decode) for stride, own, output in heads]
        assigned = self.assigner(levels, targets, self.settings)
        parts = zip(levels, outputs, assigned, self.balance, strict=True)
        sums = torch.stack([self._level(*part, targets) for part in parts]).sum(dim=0)
        box, objectness, classes, iou_sum, positives = sums

        batch, height, width = outputs[0].shape[:3]
        image_size = max(height, width) * self.strides[0]
        per_level = 3 / len(outputs)
        box = box * self.settings.box_gain * per_level
        objectness = objectness * self.settings.objectness_gain * (image_size / 640) ** 2 * per_level
        classes = classes * self.settings.class_gain * self.classes / 80 * per_level

        # 1 − IoU is not trained on. It is the one yardstick on which different box losses can be compared.
        terms = {"box": box, "objectness": objectness, "class": classes, "1-iou": iou_sum / positives.clamp(min=1)}
        return Loss((box + objectness + classes) * batch, {name: term.detach() for name, term in terms.items()})

    def _level(self, level: Level, output: Tensor, candidates: Candidates, balance: float, targets: Tensor) -> Tensor:
        targets = candidates.answer_for(targets)
        candidates = candidates.within(level, targets)
        index, weight = torch.broadcast_tensors(level.flat_index(targets[:, 0].long(), candidates), candidates.weight)
        positive = weight > 0
        total = weight.sum().clamp(min=EPS)

        priors = output.flatten(0, 3)
        logits = priors.index_select(0, index.flatten()).unflatten(0, index.shape)
        # Logits that nothing trains can drift far enough to decode to an empty box, whose gradient is NaN.
        logits = torch.where(positive.unsqueeze(-1), logits, 0.0)

        # Both boxes are in cells, with their centres measured from the corner of the candidate's.
        predicted = self.decode(logits[..., :4], (level.anchors / level.stride)[candidates.anchor])
        wanted = candidates.boxes_in_cells(level, targets)
        pair = BoxPair(predicted, wanted, (level.width, level.height), level.stride, self.progress)
        similarity = self.box_loss(pair)
        box = ((1 - similarity) * weight).sum() / total

        quality = self.objectness_quality(pair) if self.objectness_quality else similarity
        quality = objectness_target(index, positive, quality.detach().clamp(min=0), len(priors))
        objectness = cross_entropy(priors[:, 4], quality) * balance

        classes = torch.zeros_like(box)
        if self.classes > 1:
            one_hot = (targets[:, 1:2] == torch.arange(self.classes, device=targets.device)).float()
            errors = cross_entropy(logits[..., 5:], one_hot.expand_as(logits[..., 5:]), reduction="none")
            classes = (errors.mean(dim=-1) * weight).sum() / total

        return torch.stack([box, objectness, classes, ((1 - pair.iou.detach()) * positive).sum(), positive.sum()])
