"""Task-aligned assignment (Feng et al., 2021), as YOLOv8 has it: a box takes the priors that already predict it best.

Every target meets every prior of its image, a few targets at a time, so that memory stays bounded. On a GPU all shapes
are static. A CPU leaves out the pairs that cannot count.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from bench.models.box_losses import BoxPair, ciou
from bench.models.settings import LossSettings
from bench.models.yolo.assigners import Candidates, Level, is_real

TOP = 10
PAIRS_AT_ONCE_ON_CPU = 2**19  # what fits its cache
PAIRS_AT_ONCE_ON_GPU = 2**23
INDEX_RANGE = 2**32


class Priors(NamedTuple):
    """Those of all levels in a row, in pixels."""

    points: Tensor  # (2, N)
    boxes: Tensor  # (B, N, 4), as predicted
    scores: Tensor  # (B, N, classes)

    @classmethod
    def of(cls, levels: Sequence[Level]) -> "Priors":
        points = torch.cat([level.points().flatten(0, 2).T for level in levels], dim=1)
        boxes = torch.cat([level.boxes().flatten(1, 3) for level in levels], dim=1)
        scores = torch.cat([level.scores().flatten(1, 3) for level in levels], dim=1)
        return cls(points, boxes, scores)


def task_aligned(levels: Sequence[Level], targets: Tensor, settings: LossSettings) -> list[Candidates]:
    """A positive's weight is its alignment m = score^0.5 × CIoU⁶, scaled so that a box's best has its best CIoU."""
    priors = Priors.of(levels)
    # A box narrower than a cell may hold no point at all.
    least_side = levels[min(1, len(levels) - 1)].stride if settings.widen_tiny_boxes else 0
    owner, is_positive = _owners(priors, targets, least_side)

    own = targets[owner]  # (B, N, 6)
    score = priors.scores.gather(2, own[..., 1:2].long()).squeeze(2)
    overlap = _overlap(priors.boxes, own[..., 2:], _holds(own[..., 2:], priors.points, least_side) & is_positive)
    alignment = _alignment(score, overlap)

    def highest_of_its_box(values: Tensor) -> Tensor:
        return values.new_zeros(len(targets)).scatter_reduce(0, owner.flatten(), values.flatten(), "amax")[owner]

    weight = alignment * highest_of_its_box(overlap) / (highest_of_its_box(alignment) + 1e-9)
    counts = [level.logits.shape[1:4].numel() for level in levels]
    by_level = zip(levels, weight.split(counts, dim=1), owner.split(counts, dim=1), strict=True)
    return [_heaviest(*each, TOP * len(targets)) for each in by_level]


def _owners(priors: Priors, targets: Tensor, least_side: int) -> tuple[Tensor, Tensor]:
    """(B, N) each: the target that a prior answers for, and whether any target picked it."""
    batch, count, _ = priors.boxes.shape
    times_picked = targets.new_zeros(batch * count, dtype=torch.long)
    picker = torch.zeros_like(times_picked)
    best_rank = torch.zeros_like(times_picked)

    at_once = max(1, (PAIRS_AT_ONCE_ON_CPU if targets.is_cpu else PAIRS_AT_ONCE_ON_GPU) // count)
    (indices,) = _at_least_where(is_real(targets))
    for index in indices.split(at_once):
        image, label, box = targets[index, 0].long(), targets[index, 1].long(), targets[index, 2:]
        is_inside = _holds(box.unsqueeze(1), priors.points, least_side)
        t, n = _at_least_where(is_inside)
        overlap = _overlap(priors.boxes[image[t], n], box[t], is_inside[t, n])
        alignment = box.new_zeros(is_inside.shape)
        alignment[t, n] = _alignment(priors.scores[image[t], n, label[t]], overlap)

        picks = alignment.topk(min(TOP, count), dim=1).indices
        is_picked = is_inside.gather(1, picks).long()
        places = (image.unsqueeze(1) * count + picks).flatten()
        times_picked.index_add_(0, places, is_picked.flatten())
        picker.index_add_(0, places, (is_picked * index.unsqueeze(1)).flatten())

        # A positive float sorts as its bits do, so one maximum finds the highest overlap, and of equals the first box.
        rank = overlap.view(torch.int32).long() * INDEX_RANGE + (INDEX_RANGE - 1 - index[t])
        best_rank.scatter_reduce_(0, (image[t] * count + n).flatten(), rank.flatten(), "amax")

    # A prior that several boxes picked goes to the box that it overlaps most, even to one that did not pick it.
    most_overlapped = INDEX_RANGE - 1 - best_rank % INDEX_RANGE
    owner = torch.where(times_picked > 1, most_overlapped, picker)
    return owner.view(batch, count), times_picked.view(batch, count) > 0


def _at_least_where(mask: Tensor) -> tuple[Tensor, ...]:
    """The indices of its true entries. Where a step is recorded or compiled, those of all entries."""
    if mask.is_cpu and not (torch.compiler.is_compiling() or is_in_torch_dispatch_mode()):
        return mask.nonzero(as_tuple=True)
    return torch.meshgrid([torch.arange(length, device=mask.device) for length in mask.shape], indexing="ij")


def _holds(box: Tensor, points: Tensor, least_side: int) -> Tensor:
    """Whether each point is strictly inside the box. Padding holds none."""
    x, y, width, height = box.unbind(-1)
    reach_x = torch.where(width > 0, width.clamp(min=least_side) / 2, 0)
    reach_y = height.clamp(min=least_side) / 2
    return ((points[0] - x).abs() < reach_x) & ((points[1] - y).abs() < reach_y)


def _overlap(predicted: Tensor, box: Tensor, counts: Tensor) -> Tensor:
    overlap = ciou(BoxPair(predicted, box, map_size=(0, 0)))
    return torch.where(counts & (overlap > 0), overlap, 0.0)


def _alignment(score: Tensor, overlap: Tensor) -> Tensor:
    return score.sqrt() * overlap.square().pow(3)


def _heaviest(level: Level, weight: Tensor, owner: Tensor, most_positives: int) -> Candidates:
    """From all priors (B, N) to a list that is just long enough for every positive."""
    weight, index = weight.flatten().topk(min(most_positives, weight.numel()), sorted=False)
    cell, anchor = index // len(level.anchors), index % len(level.anchors)
    row, column = cell // level.width % level.height, cell % level.width
    return Candidates(row, column, anchor, weight, target=owner.flatten()[index])
