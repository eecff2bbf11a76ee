"""Decides which detections are hits. Every protocol goes through here."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from bench.boxes import xywh_to_xyxy
from bench.data.dataset import Boxes, Detections

FALSE_ALARM, HIT, IGNORED = 0, 1, 2


@dataclass(frozen=True)
class Rules:
    thresholds: np.ndarray  # its dtype is the one in which overlaps are computed
    areas: tuple[tuple[float, float], ...] = ((0, np.inf),)  # inclusive at both ends; each range is matched apart
    best_only: bool = False  # a detection may look only at the truth that it overlaps most, even if that is taken
    union_eps: float = 0.0


class ClassMatches(NamedTuple):
    """One class's detections by falling score."""

    score: np.ndarray
    rank: np.ndarray  # within its image and class
    outcome: np.ndarray  # (areas, thresholds, detections)
    truths: np.ndarray  # how many count, in each range of areas


def ranks(group: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Each row's place in its group by falling score. Equal scores keep their order."""
    order = np.lexsort((-score, group))
    rank = np.empty(len(group), dtype=np.int64)
    rank[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return rank


def match(truth: Boxes, detections: Detections, classes: int, rules: Rules) -> list[ClassMatches]:
    truth = truth[np.argsort(truth.image * classes + truth.label, kind="stable")]
    detections = detections[np.lexsort((-detections.score, detections.image * classes + detections.label))]
    truth_group, group = truth.image * classes + truth.label, detections.image * classes + detections.label

    low, high = np.array(rules.areas, dtype=np.float64).T[:, :, None]
    area = detections.xywh[:, 2] * detections.xywh[:, 3]
    truth_ignored = truth.crowd | (truth.area < low) | (truth.area > high)
    dtype = rules.thresholds.dtype
    outcome = _match(
        _geometry(detections.xywh, dtype),
        _geometry(truth.xywh, dtype),
        np.searchsorted(truth_group, group, "left"),
        np.searchsorted(truth_group, group, "right"),
        (area < low) | (area > high),
        truth_ignored,
        truth.crowd,
        rules.thresholds,
        rules.best_only,
        dtype.type(rules.union_eps),
    )

    rank = np.arange(len(group)) - np.searchsorted(group, group)
    order = np.lexsort((-detections.score, detections.label))
    per_class = np.split(order, np.searchsorted(detections.label[order], np.arange(1, classes)))
    truths = np.array([np.bincount(truth.label[~ignored], minlength=classes) for ignored in truth_ignored])
    return [
        ClassMatches(detections.score[rows], rank[rows], outcome.take(rows, axis=2), truths[:, label])
        for label, rows in enumerate(per_class)
    ]


def _geometry(xywh: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Corners and area."""
    return np.ascontiguousarray(np.column_stack([xywh_to_xyxy(xywh), xywh[:, 2] * xywh[:, 3]]), dtype=dtype)


@njit(cache=True)
def _match(
    found: np.ndarray,
    true: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    outside: np.ndarray,
    ignored: np.ndarray,
    crowd: np.ndarray,
    thresholds: np.ndarray,
    best_only: bool,
    eps: np.floating,
) -> np.ndarray:
    """Detection d, taken best first, may claim one of the truths from `first[d]` up to `last[d]`."""
    outcome = np.zeros((len(ignored), len(thresholds), len(found)), dtype=np.int8)
    taken = np.zeros((len(true), len(ignored), len(thresholds)), dtype=np.bool_)
    near, overlap = np.empty(len(true), dtype=np.int64), np.empty(len(true), dtype=found.dtype)
    for d in range(len(found)):
        count = 0
        for t in range(first[d], last[d]):
            width = min(found[d, 2], true[t, 2]) - max(found[d, 0], true[t, 0])
            height = min(found[d, 3], true[t, 3]) - max(found[d, 1], true[t, 1])
            if width <= 0 or height <= 0:
                continue
            shared = width * height
            iou = shared / (found[d, 4] if crowd[t] else found[d, 4] + true[t, 4] - shared + eps)
            if iou < thresholds[0] or (best_only and count and iou < overlap[0]):
                continue
            place = 0 if best_only else count
            near[place], overlap[place], count = t, iou, place + 1

        for area in range(len(ignored)):
            for level in range(len(thresholds)):
                best = -1
                for n in range(count):
                    t = near[n]
                    if overlap[n] < thresholds[level] or (taken[t, area, level] and not crowd[t]):
                        continue
                    # A truth that counts beats one that is ignored. After that the overlap decides, then the later.
                    if best < 0 or (not ignored[area, t], overlap[n]) >= (not ignored[area, near[best]], overlap[best]):
                        best = n
                if best >= 0:
                    taken[near[best], area, level] = True
                    outcome[area, level, d] = IGNORED if ignored[area, near[best]] else HIT
                elif outside[area, d]:
                    outcome[area, level, d] = IGNORED
    return outcome
