"""Detections matched under one protocol, from which its metrics can be read for any weighting of the images."""

from typing import NamedTuple

import numpy as np

from bench.data.dataset import Boxes, Dataset, Detections
from bench.scoring.curves import Curves, trace
from bench.scoring.matcher import Matches, match, outside
from bench.scoring.protocols import Protocol
from bench.scoring.selection import select


class MatchedClass(NamedTuple):
    truth: Boxes
    counted: np.ndarray  # (sizes, truths): whether it is among those to be found
    found: Detections  # in order of confidence
    place: np.ndarray  # by which the cap counted each detection
    matches: Matches


class Measured(NamedTuple):
    """Of shape (weightings, sizes, matched classes) and, for the first two, thresholds. The first size is all."""

    ap: np.ndarray
    recall: np.ndarray
    has_ground_truth: np.ndarray
    share: np.ndarray  # of the class in the mean; NaN where no class has any

    def mean(self, values: np.ndarray) -> np.ndarray:
        return (values * self.share[..., None]).sum(axis=2)


class Evaluation:
    """Only the classes that have ground truth are matched: `classes` has one for each of `labels`."""

    def __init__(self, protocol: Protocol, dataset: Dataset, detections: Detections) -> None:
        self.protocol = protocol
        self.images = len(dataset.images)
        truth, rows, place, self.over_cap, self.in_regions = select(protocol, dataset, detections)
        areas = np.array([(0, np.inf), *(size[1:] for size in protocol.sizes)]) ** 2
        self.class_count = len(dataset.classes)
        self.labels: list[int] = np.flatnonzero(np.bincount(truth.label)).tolist() or [0]
        self.classes: list[MatchedClass] = []
        truths, _ = _by_label(truth, np.arange(len(truth)), self.labels)
        founds, others = _by_label(detections, rows, self.labels)
        self.of_other_classes = detections[others]  # all false alarms
        for truth_rows, found_rows in zip(truths, founds, strict=True):
            own, found = truth[truth_rows], detections[found_rows]
            matches = match(own, found, protocol.thresholds, areas, protocol.matching, protocol.iou_rule)
            is_excused = (own.difficult > 0) | (own.crowd & (protocol.crowds != "ignored but missed"))
            counted = ~is_excused & ~outside(own.area, areas)
            self.classes.append(MatchedClass(own, counted, found, place[found_rows], matches))

    def measure(self, weights: np.ndarray | None = None) -> Measured:
        """`weights` is (weightings, images): how often each image counts. By default, once."""
        protocol = self.protocol
        weights = np.ones((1, self.images), dtype=np.int32) if weights is None else weights
        shape = (len(weights), 1 + len(protocol.sizes), len(self.classes), len(protocol.thresholds))
        ap, recall = np.zeros(shape), np.zeros(shape)
        share = np.zeros(shape[:3])
        levels = np.array(protocol.interpolation.levels)
        for size, index in np.ndindex(shape[1:3]):
            if not self.classes[index].counted[size].any():
                continue
            curves = self.curves(size, index, weights, levels)
            ap[:, size, index] = protocol.interpolation.integrate(curves)
            recall[:, size, index] = curves.recall
            share[:, size, index] = weights @ np.sign(self._truths(size, index))
        has_ground_truth = share > 0
        if protocol.mean != "classes, weighted by their images":
            share = np.sign(share)
        total = share.sum(axis=2, keepdims=True)
        if protocol.mean == "all classes":
            total[:, 0] = np.sign(total[:, 0]) * self.class_count
        with np.errstate(invalid="ignore"):
            return Measured(ap, recall, has_ground_truth, share / total)

    def curves(self, size: int, index: int, weights: np.ndarray, levels: np.ndarray) -> Curves:
        matches = self.classes[index].matches
        thresholds = len(self.protocol.thresholds)
        at_every_threshold = 2**thresholds - 1
        rows = np.flatnonzero(matches.ignored[size] != at_every_threshold)
        hit, ignored = matches.hit[size, rows], matches.ignored[size, rows]
        image = self.classes[index].found.image[rows]
        objects = weights @ self._truths(size, index)
        return Curves(*trace(hit, ignored, image, weights, objects, thresholds, levels))

    def _truths(self, size: int, index: int) -> np.ndarray:
        """How many ground-truth boxes each image has."""
        each = self.classes[index]
        return np.bincount(each.truth.image[each.counted[size]], minlength=self.images)


def _by_label(table: Boxes | Detections, rows: np.ndarray, labels: list[int]) -> tuple[list[np.ndarray], np.ndarray]:
    """The rows of each of these classes, and those of all others, in the order given."""
    label = table.label[rows]
    group_of = np.full(max(labels[-1], label.max(initial=0)) + 1, len(labels), np.min_scalar_type(len(labels)))
    group_of[labels] = range(len(labels))
    group = group_of[label]  # short integers are sorted by counting
    ends = np.bincount(group, minlength=len(labels) + 1).cumsum()
    *own, others = np.split(rows[np.argsort(group, kind="stable")], ends[:-1])
    return own, others
