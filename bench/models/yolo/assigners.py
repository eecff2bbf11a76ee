"""Which predictions answer for which target. Shapes are static, so a weight says which candidates count."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from bench.models.settings import LossSettings


class Level(NamedTuple):
    """One head's priors and predictions. As an assigner gets it, nothing here has a gradient."""

    stride: int
    anchors: Tensor  # (A, 2), in pixels
    logits: Tensor  # (B, H, W, A, 5 + classes)
    decode: Callable[[Tensor, Tensor], Tensor]

    @property
    def height(self) -> int:
        return self.logits.shape[1]

    @property
    def width(self) -> int:
        return self.logits.shape[2]

    def detach(self) -> "Level":
        return type(self)(self.stride, self.anchors, self.logits.detach(), self.decode)

    def cells(self) -> Tensor:
        """(H, W, 1, 2): each cell's column and row."""
        rows, columns = (torch.arange(length, device=self.logits.device) for length in (self.height, self.width))
        return torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1).unsqueeze(2)

    def points(self) -> Tensor:
        """(H, W, A, 2): the priors' centres, in pixels."""
        return ((self.cells() + 0.5) * self.stride).expand(-1, -1, len(self.anchors), -1)

    def box_logits(self) -> Tensor:
        return self.logits[..., :4]

    def boxes(self) -> Tensor:
        """(B, H, W, A, 4): the centres and sizes that are predicted, in pixels."""
        box = self.decode(self.box_logits(), self.anchors / self.stride)
        return torch.cat([box[..., :2] + self.cells(), box[..., 2:]], dim=-1) * self.stride

    def scores(self) -> Tensor:
        """(B, H, W, A, classes)."""
        return self.logits[..., 4:5].sigmoid() * self.logits[..., 5:].sigmoid()

    def flat_index(self, image: Tensor, candidates: "Candidates") -> Tensor:
        """Into the flattened (B, H, W, A)."""
        cell = (image * self.height + candidates.row) * self.width + candidates.column
        return cell * len(self.anchors) + candidates.anchor


class Candidates(NamedTuple):
    """Of one level. The four broadcast to (..., targets). One of weight 0, or outside the map, does not count."""

    row: Tensor
    column: Tensor
    anchor: Tensor
    weight: Tensor
    target: Tensor | None = None  # which target each place on the last axis stands for, if not simply each in turn

    def answer_for(self, targets: Tensor) -> Tensor:
        """The targets along the last axis."""
        return targets if self.target is None else targets[self.target]

    def within(self, level: Level, targets: Tensor) -> "Candidates":
        """All on the map. Those that were not, and those of the padding, have no weight."""
        row = self.row.clamp(0, level.height - 1)
        column = self.column.clamp(0, level.width - 1)
        counts = is_real(targets) & (row == self.row) & (column == self.column)
        return Candidates(row, column, self.anchor, torch.where(counts, self.weight.detach().float(), 0.0))

    def boxes_in_cells(self, level: Level, targets: Tensor) -> Tensor:
        """(..., targets, 4): the targets' boxes, with centres measured from the corner of the candidate's cell."""
        x, y = targets[:, 2] / level.stride, targets[:, 3] / level.stride
        width, height = torch.where(is_real(targets).unsqueeze(1), targets[:, 4:] / level.stride, 1.0).unbind(1)
        return torch.stack(torch.broadcast_tensors(x - self.column, y - self.row, width, height), dim=-1)


def is_real(targets: Tensor) -> Tensor:
    """The others are padding."""
    return (targets[:, 4:] > 0).all(dim=1)


# From the levels and the targets (T, 6): image, class, centre x, centre y, width, height, in pixels.
type Assigner = Callable[[Sequence[Level], Tensor, LossSettings], Sequence[Candidates]]


def by_anchor_ratio(levels: Sequence[Level], targets: Tensor, settings: LossSettings) -> list[Candidates]:
    """YOLOv5's: a target takes every anchor of a like size, in its centre's cell and in the two nearer neighbours."""
    return [_by_anchor_ratio(level, targets, settings.anchor_ratio) for level in levels]


def _by_anchor_ratio(level: Level, targets: Tensor, ratio: float) -> Candidates:
    stretch = targets[:, 4:] / level.anchors.unsqueeze(1)
    fits = torch.maximum(stretch, 1 / stretch).amax(dim=2) < ratio

    # The cells, in order: centre, left, above, right, below.
    x, y = targets[:, 2] / level.stride, targets[:, 3] / level.stride
    from_border = torch.stack([x, y, level.width - x, level.height - y])
    is_near = (from_border % 1 < 0.5) & (from_border > 1)
    is_near = torch.cat([torch.ones_like(is_near[:1]), is_near])
    column = torch.stack([x, x - 0.5, x, x + 0.5, x]).long().clamp(0, level.width - 1)
    row = torch.stack([y, y, y - 0.5, y, y + 0.5]).long().clamp(0, level.height - 1)

    anchor = torch.arange(len(level.anchors), device=targets.device).unsqueeze(1)
    return Candidates(row.unsqueeze(1), column.unsqueeze(1), anchor, is_near.unsqueeze(1) & fits)


def rfla(
    levels: Sequence[Level], targets: Tensor, settings: LossSettings, top: int = 3, shrink: float = 0.9
) -> list[Candidates]:
    """Xu et al., 2022: a target takes its `top` nearest priors over all levels, then the nearest shrunken one.

    The anchors stand for the receptive fields. The candidates are the four cells from which YOLO can reach the centre.
    """
    candidates = [_four_nearest_cells(level, targets) for level in levels]
    pairs = list(zip(levels, candidates, strict=True))
    near = torch.cat([_receptive_field_similarity(*pair, targets, 1.0) for pair in pairs])
    near_shrunken = torch.cat([_receptive_field_similarity(*pair, targets, shrink) for pair in pairs])
    is_first = near >= near.topk(min(top, len(near)), dim=0).values[-1]
    is_second = near_shrunken >= near_shrunken.amax(dim=0)

    # Where two targets want one prior, the first stage beats the second, and then the later target wins.
    turn = torch.arange(1, len(targets) + 1, device=targets.device)
    claims = torch.where(is_first, len(targets) + turn, is_second * turn) * (is_real(targets) & (near > 0))
    chosen = []
    for (level, own), claim in zip(pairs, claims.split([len(each.weight) for each in candidates]), strict=True):
        index = level.flat_index(targets[:, 0].long(), own).masked_fill(claim == 0, 0)
        strongest = claim.new_zeros(level.logits.shape[:4].numel())
        strongest = strongest.scatter_reduce(0, index.flatten(), claim.flatten(), "amax")
        chosen.append(own._replace(weight=(claim > 0) & (strongest[index] == claim)))
    return chosen


def _four_nearest_cells(level: Level, targets: Tensor) -> Candidates:
    """With every anchor: (4 A, targets)."""
    choice = torch.arange(4 * len(level.anchors), device=targets.device).unsqueeze(1)
    column = (targets[:, 2] / level.stride - 0.5).floor().long() + choice % 2
    row = (targets[:, 3] / level.stride - 0.5).floor().long() + choice // 2 % 2
    is_inside = (column >= 0) & (column < level.width) & (row >= 0) & (row < level.height)
    return Candidates(row, column, choice // 4, is_inside)


def _receptive_field_similarity(level: Level, candidates: Candidates, targets: Tensor, scale: float) -> Tensor:
    """1 / (1 + KL) of the two Gaussians, with KL = ½ Σ [p²/g² + 4Δ²/g² + ln(g²/p²) − 1] over both axes."""
    p = scale * level.anchors[candidates.anchor]
    g = targets[:, 4:].clamp(min=1e-3)
    delta = (torch.stack([candidates.column, candidates.row], dim=-1) + 0.5) * level.stride - targets[:, 2:4]
    kl = 0.5 * (p**2 / g**2 + 4 * delta**2 / g**2 + torch.log(g**2 / p**2) - 1).sum(dim=-1)
    return candidates.weight / (1 + kl)
