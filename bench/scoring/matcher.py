"""Decides which detections are hits (true positives). Every protocol goes through here."""

from typing import NamedTuple

import numpy as np
from numba import njit

from bench.boxes.pairs import IouRule, overlapping
from bench.data.dataset import Boxes, Detections

ANY_SIZE = np.array([[0, np.inf]])


class Matching(NamedTuple):
    best_only: bool = False  # a detection may match only the ground-truth box of highest IoU, even if that is taken
    strict: bool = False  # the IoU must exceed the threshold
    first_of_equals: bool = False  # which of two ground-truth boxes with the same IoU is taken


class Matches(NamedTuple):
    """Masks of shape (sizes, detections), with a bit for each IoU threshold. A false positive has neither bit."""

    hit: np.ndarray
    ignored: np.ndarray
    truth: np.ndarray  # (detections,): the ground-truth row that it matched at the first size and threshold, or -1


def match(
    truth: Boxes,
    found: Detections,
    thresholds: tuple[float, ...],
    areas: np.ndarray,
    matching: Matching,
    iou_rule: IouRule,
) -> Matches:
    """Match detections in order of confidence, whatever their class, for each range in `areas` and each threshold.

    A ground-truth box outside the range is ignored. So is a crowd or a difficult box, which any number may match.
    """
    levels = np.array(thresholds, np.float32 if iou_rule.single else np.float64).astype(np.float64)
    if matching.strict:
        levels = np.nextafter(levels, 1)
    pairs = overlapping(found.xywh, found.image, truth.xywh, truth.image, thresholds[0], iou_rule, truth.crowd)
    absorbs = truth.crowd | (truth.difficult > 0)
    ignorable = absorbs | outside(truth.area, areas)
    hit, ignored, taken = _greedy_match(
        *pairs, levels, ignorable, absorbs, matching.best_only, matching.first_of_equals
    )

    # An unmatched detection of another size is no false positive of this range.
    is_other_size = outside(found.xywh[:, 2] * found.xywh[:, 3], areas)
    unmatched = ~hit & np.uint32(2 ** len(levels) - 1)
    ignored |= unmatched * is_other_size
    return Matches(hit, ignored, taken)


def outside(area: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """(ranges, boxes). A range includes both of its ends."""
    return (area < areas[:, :1]) | (area > areas[:, 1:])


@njit(cache=True, nogil=True)
def _greedy_match(
    starts: np.ndarray,
    truth: np.ndarray,
    iou: np.ndarray,
    thresholds: np.ndarray,
    ignorable: np.ndarray,
    absorbs: np.ndarray,
    best_only: bool,
    first_of_equals: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sizes = len(ignorable)
    count = len(starts) - 1
    tie_break = -1 if first_of_equals else 1
    hit = np.zeros((sizes, count), np.uint32)
    ignored = np.zeros((sizes, count), np.uint32)
    taken = np.zeros((len(absorbs), sizes), np.uint32)
    chosen = np.full(count, -1)
    for d in range(count):
        first, last = starts[d], starts[d + 1]
        if first == last:
            continue
        nearest = first
        for pair in range(first + 1, last):
            if (iou[pair], tie_break * truth[pair]) > (iou[nearest], tie_break * truth[nearest]):
                nearest = pair
        if best_only:
            first, last = nearest, nearest + 1

        for level in range(np.searchsorted(thresholds, iou[nearest], side="right")):
            bit = 1 << level
            for size in range(sizes):
                best, best_rank = -1, (False, 0.0, 0)
                for pair in range(first, last):
                    t = truth[pair]
                    is_free = absorbs[t] or not taken[t, size] & bit
                    rank = (not ignorable[size, t], iou[pair], tie_break * t)  # a box that counts beats an ignored one
                    if iou[pair] >= thresholds[level] and is_free and rank > best_rank:
                        best, best_rank = t, rank
                if best >= 0:
                    taken[best, size] |= bit
                    if ignorable[size, best]:
                        ignored[size, d] |= bit
                    else:
                        hit[size, d] |= bit
                    if level == size == 0:
                        chosen[d] = best
    return hit, ignored, chosen
