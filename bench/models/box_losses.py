"""Box losses. Each function returns a similarity that is 1 for equal boxes; its loss is 1 minus that."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

EPS = 1e-7


class BoxPair:
    """The geometry that the losses share. Boxes are (..., 4): centre x, centre y, width, height.

    `map_size` is the width and height of the map that they lie on, in the boxes' own unit, which is `stride` pixels.
    `progress` is the share of the run's epochs that are done.
    """

    def __init__(
        self,
        predicted: Tensor,
        target: Tensor,
        map_size: tuple[int, int],
        stride: int = 1,
        progress: Tensor | float = 0.0,
    ) -> None:
        self.map_size, self.stride, self.progress = map_size, stride, progress
        # A side that has shrunk to nothing would give the ratio of the sides a gradient of NaN.
        self.size, self.target_size = predicted[..., 2:].clamp(min=EPS), target[..., 2:]
        self.centre_offset = predicted[..., :2] - target[..., :2]
        start, end = predicted[..., :2] - self.size / 2, predicted[..., :2] + self.size / 2
        target_start, target_end = target[..., :2] - self.target_size / 2, target[..., :2] + self.target_size / 2
        self.start_offset, self.end_offset = start - target_start, end - target_end
        self.enclosing = torch.maximum(end, target_end) - torch.minimum(start, target_start)
        intersection = area((torch.minimum(end, target_end) - torch.maximum(start, target_start)).clamp(min=0))
        self.union = area(self.size) + area(self.target_size) - intersection + EPS
        self.iou = intersection / self.union


BoxLoss = Callable[[BoxPair], Tensor]


def area(size: Tensor) -> Tensor:
    return size[..., 0] * size[..., 1]


def squared_length(vector: Tensor) -> Tensor:
    return vector[..., 0] ** 2 + vector[..., 1] ** 2


def iou(pair: BoxPair) -> Tensor:
    return pair.iou


def giou(pair: BoxPair) -> Tensor:
    """Rezatofighi et al., 2019: IoU − |C ∖ (A ∪ B)| / |C|, with C the enclosing box."""
    enclosing = area(pair.enclosing) + EPS
    return pair.iou - (enclosing - pair.union) / enclosing


def diou(pair: BoxPair) -> Tensor:
    """Zheng et al., 2020: IoU − d²/c², with d between the centres and c the enclosing box's diagonal."""
    return pair.iou - squared_length(pair.centre_offset) / (squared_length(pair.enclosing) + EPS)


def ciou(pair: BoxPair) -> Tensor:
    """Zheng et al., 2020: DIoU − αv, with v the disagreement of the aspect ratios."""
    angle = torch.atan(pair.size[..., 0] / pair.size[..., 1])
    target_angle = torch.atan(pair.target_size[..., 0] / pair.target_size[..., 1])
    v = 4 / math.pi**2 * (target_angle - angle) ** 2
    alpha = (v / (v - pair.iou + (1 + EPS))).detach()
    return diou(pair) - alpha * v


def eiou(pair: BoxPair) -> Tensor:
    """Zhang et al., 2022: DIoU − Δw²/cw² − Δh²/ch², with cw × ch the enclosing box."""
    return diou(pair) - ((pair.size - pair.target_size) ** 2 / (pair.enclosing**2 + EPS)).sum(-1)


def siou(pair: BoxPair) -> Tensor:
    """Gevorgyan, 2022: IoU − (Δ + Ω)/2, a distance cost that depends on the angle, and a shape cost with θ = 4."""
    # Λ = 1 − 2 sin²(α − π/4) = sin 2α, which needs no arcsine and so has a gradient everywhere.
    angle_cost = 2 * area(pair.centre_offset.abs()) / (squared_length(pair.centre_offset) + EPS)
    gamma = (2 - angle_cost).unsqueeze(-1)
    rho = (pair.centre_offset / (pair.enclosing + EPS)) ** 2
    distance_cost = (1 - torch.exp(-gamma * rho)).sum(-1)
    omega = (pair.size - pair.target_size).abs() / torch.maximum(pair.size, pair.target_size)
    shape_cost = ((1 - torch.exp(-omega)) ** 4).sum(-1)
    return pair.iou - (distance_cost + shape_cost) / 2


def mpdiou(pair: BoxPair) -> Tensor:
    """Ma and Xu, 2023: IoU − (d1² + d2²)/(w² + h²), with d1, d2 between like corners and w × h the map."""
    width, height = pair.map_size
    return pair.iou - (squared_length(pair.start_offset) + squared_length(pair.end_offset)) / (width**2 + height**2)


def nwd(pair: BoxPair, constant: float = 12.8, share: float = 1.0) -> Tensor:
    """Wang et al., 2021: exp(−W/C), with W² = Δx² + Δy² + (Δw² + Δh²)/4 in pixels. The rest of the `share` is CIoU."""
    squared = squared_length(pair.centre_offset) + squared_length(pair.size - pair.target_size) / 4
    distance = pair.stride * torch.sqrt(squared + EPS)
    return share * torch.exp(-distance / constant) + (1 - share) * ciou(pair)
