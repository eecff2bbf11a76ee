"""Precision-recall curves, and the toolkits' ways of turning one into an AP."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

HUNDREDTHS = np.linspace(0, 1, 101)
JUST_PAST = np.nextafter(HUNDREDTHS, 2)  # where a curve drops at a sample, YOLO's interpolation reads the lower side


class Curves(NamedTuple):
    """Of shape (weightings, thresholds), and for `samples` also levels of recall."""

    samples: np.ndarray  # the envelope where recall first reaches each level, and 0 where it never does
    area: np.ndarray  # under the envelope
    recall: np.ndarray  # after the last detection
    precision: np.ndarray


class Interpolation(NamedTuple):
    about: str
    levels: tuple[float, ...]
    integrate: Callable[[Curves], np.ndarray]

    def __str__(self) -> str:
        return self.about


def _mean(curves: Curves) -> np.ndarray:
    return curves.samples.mean(axis=-1)


def _trapezoids(curves: Curves) -> np.ndarray:
    return np.trapezoid(curves.samples, HUNDREDTHS)


def _on_to_full_recall(curves: Curves) -> np.ndarray:
    recall, precision = curves.recall[..., None], curves.precision[..., None]
    line = precision * (1 - HUNDREDTHS) / np.maximum(1 - recall, 1e-300)
    return np.trapezoid(np.where(recall > HUNDREDTHS, curves.samples, line), HUNDREDTHS)


STEPS_101 = Interpolation("101 steps", tuple(HUNDREDTHS), _mean)
STEPS_11 = Interpolation("11 steps", tuple(np.arange(11) * 0.1), _mean)
EXACT_AREA = Interpolation("the exact area", (), lambda curves: curves.area)
TRAPEZOIDS = Interpolation("trapezoids", tuple(JUST_PAST), _trapezoids)
TO_FULL_RECALL = Interpolation("trapezoids, and a line on to a recall of 1", tuple(JUST_PAST), _on_to_full_recall)


@njit(cache=True, nogil=True)
def trace(
    hit: np.ndarray,
    ignored: np.ndarray,
    image: np.ndarray,
    weights: np.ndarray,
    truths: np.ndarray,
    thresholds: int,
    levels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The `Curves` of one class's detections, best first. Each row of `weights` says how often each image counts."""
    shape = (len(weights), thresholds)
    samples, area, recall, precision = (
        np.zeros((*shape, len(levels))),
        np.zeros(shape),
        np.zeros(shape),
        np.zeros(shape),
    )
    # Only hits raise the envelope, so a curve is kept as the count of hits and of detections at each of them.
    room = (thresholds, np.count_nonzero(hit) + 1)
    hits, ranks = np.zeros(room, np.int64), np.zeros(room, np.int64)
    for row, weight in enumerate(weights):
        seen, skipped, points = 0, np.zeros(thresholds, np.int64), np.zeros(thresholds, np.int64)
        for d in range(len(image)):
            times = weight[image[d]]
            seen += times
            if times * (hit[d] | ignored[d]):
                for t in range(thresholds):
                    if hit[d] >> t & 1:
                        points[t] += 1
                        hits[t, points[t]], ranks[t, points[t]] = hits[t, points[t] - 1] + times, seen - skipped[t]
                    skipped[t] += times * (ignored[d] >> t & 1)

        for t in range(thresholds):
            if not points[t]:
                continue
            found = hits[t, points[t]]
            recall[row, t], precision[row, t] = found / truths[row], found / (seen - skipped[t])
            level = np.searchsorted(levels, recall[row, t], side="right") - 1
            envelope, total = 0.0, 0.0
            for point in range(points[t], 0, -1):
                envelope = max(envelope, hits[t, point] / ranks[t, point])
                total += envelope * (hits[t, point] - hits[t, point - 1])
                while level >= 0 and (point == 1 or levels[level] > hits[t, point - 1] / truths[row]):
                    samples[row, t, level] = envelope
                    level -= 1
            area[row, t] = total / truths[row]
    return samples, area, recall, precision
