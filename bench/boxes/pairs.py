"""Finds the boxes that overlap, without trying every pair: an aerial scene can hold tens of thousands."""

from typing import NamedTuple

import numpy as np
from numba import njit


class IouRule(NamedTuple):
    """How a toolkit computes IoU. The last bit matters, because boxes of whole pixels often land on a threshold."""

    extra_pixel: bool = False  # a box from 0 to 5 is 6 wide
    single: bool = False  # in float32, with 1e-7 added to the union

    def geometry(self, xywh: np.ndarray) -> np.ndarray:
        """Corners and area."""
        table = np.empty((len(xywh), 5), np.float32 if self.single else np.float64)
        for axis in (0, 1):
            table[:, axis] = xywh[:, axis]
            table[:, axis + 2] = xywh[:, axis] + xywh[:, axis + 2] + self.extra_pixel
        sides = table[:, 2:4] - table[:, :2] if self.single or self.extra_pixel else xywh[:, 2:]
        table[:, 4] = sides[:, 0] * sides[:, 1]
        return table


class Pairs(NamedTuple):
    """Box b overlaps the boxes `other[starts[b] : starts[b + 1]]`."""

    starts: np.ndarray
    other: np.ndarray
    iou: np.ndarray


def overlapping(
    xywh: np.ndarray,
    group: np.ndarray,
    other_xywh: np.ndarray,
    other_group: np.ndarray,
    min_iou: float,
    iou_rule: IouRule,
    is_crowd: np.ndarray | None = None,
) -> Pairs:
    """The pairs within a group whose IoU is at least `min_iou`. With a crowd, it is the box's share within it."""
    order = np.lexsort((other_xywh[:, 0], other_group))
    bounds = np.searchsorted(other_group[order], np.arange(group.max(initial=0) + 2))
    boxes = iou_rule.geometry(xywh)
    others = iou_rule.geometry(other_xywh[order])
    crowd = np.zeros(len(order), dtype=bool) if is_crowd is None else is_crowd[order]
    number = boxes.dtype.type
    eps = 1e-7 if iou_rule.single else 0
    starts, other, iou = _sweep(boxes, group, others, bounds, crowd, number(min_iou), number(eps))
    return Pairs(starts, order[other], iou)


@njit(cache=True, nogil=True)
def _sweep(
    boxes: np.ndarray,
    group: np.ndarray,
    others: np.ndarray,
    bounds: np.ndarray,
    crowd: np.ndarray,
    min_iou: np.floating,
    eps: np.floating,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group of `others` lies between two `bounds`, from left to right."""
    reach = others[:, 2].copy()  # the rightmost side so far in the group
    for g in range(len(bounds) - 1):
        for o in range(bounds[g] + 1, bounds[g + 1]):
            reach[o] = max(reach[o], reach[o - 1])

    starts = np.zeros(len(boxes) + 1, np.int64)
    other, overlap = [], []
    for b in range(len(boxes)):
        left, top, right, bottom, area = boxes[b]
        first, last = bounds[group[b]], bounds[group[b] + 1]
        for o in range(first + np.searchsorted(reach[first:last], left), last):
            if others[o, 0] >= right:
                break
            height = min(bottom, others[o, 3]) - max(top, others[o, 1])
            width = min(right, others[o, 2]) - max(left, others[o, 0])
            if height > 0 and width > 0:
                intersection = width * height
                union = area if crowd[o] else area + others[o, 4] - intersection + eps
                iou = intersection / union
                if iou >= min_iou:
                    other.append(o)
                    overlap.append(np.float64(iou))
        starts[b + 1] = len(other)
    return starts, np.array(other), np.array(overlap)


def nms_masks(xywh: np.ndarray, group: np.ndarray, thresholds: np.ndarray, iou_rule: IouRule) -> np.ndarray:
    """Greedy NMS of boxes in order of confidence: for each IoU threshold, a mask of those that are kept."""
    pairs = overlapping(xywh, group, xywh, group, thresholds.min(), iou_rule)
    return _greedy_nms(*pairs, thresholds)


@njit(cache=True, nogil=True)
def _greedy_nms(starts: np.ndarray, other: np.ndarray, iou: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    keep = np.ones((len(thresholds), len(starts) - 1), np.bool_)
    for level, threshold in enumerate(thresholds):
        for b in range(len(starts) - 1):
            for pair in range(starts[b], starts[b + 1]):
                if other[pair] < b and keep[level, other[pair]] and iou[pair] > threshold:
                    keep[level, b] = False
                    break
    return keep
