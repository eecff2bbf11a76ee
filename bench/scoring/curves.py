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
    """The `Curves` of one class's detections, in order of confidence.

    Each row of `weights` says how often each image counts. `hit` and `ignored` have a bit for each IoU threshold.
    """
    shape = (len(weights), thresholds)
    samples = np.zeros((*shape, len(levels)))
    area = np.zeros(shape)
    recall = np.zeros(shape)
    precision = np.zeros(shape)
    # Only a true positive raises the envelope, so a curve has a point at each: the hits and the detections so far.
    room = (thresholds, np.count_nonzero(hit) + 1)
    hits = np.zeros(room, np.int64)
    ranks = np.zeros(room, np.int64)
    for row, weight in enumerate(weights):
        seen = 0
        skipped = np.zeros(thresholds, np.int64)
        points = np.zeros(thresholds, np.int64)
        for d in range(len(image)):
            times = weight[image[d]]
            seen += times
            if (times != 0) & ((hit[d] | ignored[d]) != 0):
                for t in range(thresholds):
                    if (hit[d] >> t) & 1:
                        points[t] += 1
                        hits[t, points[t]] = hits[t, points[t] - 1] + times
                        ranks[t, points[t]] = seen - skipped[t]
                    skipped[t] += times * ((ignored[d] >> t) & 1)

        for t in range(thresholds):
            if not points[t]:
                continue
            true_positives = hits[t, points[t]]
            recall[row, t] = true_positives / truths[row]
            precision[row, t] = true_positives / (seen - skipped[t])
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
