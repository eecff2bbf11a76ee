"""What went wrong: errors by class and size, the confusions, and how the score depends on two thresholds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.boxes.pairs import IouRule, nms_masks
from bench.data.dataset import Boxes, Dataset, Detections
from bench.errors import InputError
from bench.phrases import MOST_CLASSES_IN_FULL
from bench.scoring.confusion import Confusion
from bench.scoring.curves import HUNDREDTHS
from bench.scoring.evaluation import Evaluation
from bench.scoring.inputs import read_submission, read_truth
from bench.scoring.matcher import ANY_SIZE, Matching, match
from bench.scoring.metrics import CONFIDENCE_GRID, ap_metrics, best_f1_index, precision_recall_by_confidence
from bench.scoring.protocols import Protocol, protocol_for
from bench.scoring.score import note_protocol_effects
from bench.workspace import Location

KINDS = ("found", "missed", "mislocated", "confused", "duplicate", "background")
FOUND, MISSED, MISLOCATED, CONFUSED, DUPLICATE, BACKGROUND = range(len(KINDS))
NEAR = 0.1  # the least IoU at which a false alarm is put down to an object
MATCHING_SWEEP = tuple(np.arange(2, 20) / 20)
NMS_SWEEP = np.arange(1, 11) / 10
NMS_PARTS = 16  # taken in turn, so that few pairs of overlapping boxes exist at once


@dataclass(frozen=True)
class Diagnosis:
    name: str  # of the predictions
    caption: str
    protocol: str
    confidence: float  # from which detections enter `counts` and `confusions`
    classes: tuple[str, ...]
    sizes: tuple[str, ...]
    counts: np.ndarray  # (classes, sizes, KINDS)
    confusions: Confusion
    precision: dict[str, np.ndarray]  # as from `precision_curves`
    class_ap50: dict[str, float]
    matching_sweep: dict[float, dict[str, float | None]]  # AP by the IoU that a hit needs, overall and by size
    nms_sweep: dict[float, dict[str, float]]  # the metrics after NMS at each IoU, and the detections left

    @property
    def confusion(self) -> np.ndarray:
        """(true, predicted). The last row and column are the background."""
        return self.confusions.matrix(range(len(self.classes)))

    @property
    def listed_labels(self) -> list[int]:
        """Every class or, of a long list, those that have an object or a false alarm."""
        if len(self.classes) <= MOST_CLASSES_IN_FULL:
            return list(range(len(self.classes)))
        return np.flatnonzero(self.counts.any(axis=(1, 2))).tolist()

    def to_json(self) -> dict[str, Any]:
        def by_size(label: int) -> dict[str, dict[str, int]]:
            rows = zip(self.sizes, self.counts[label].tolist(), strict=True)
            return {size: dict(zip(KINDS, row, strict=True)) for size, row in rows}

        return vars(self) | {
            "counts": {self.classes[label]: by_size(label) for label in self.listed_labels},
            "confusion": self.confusion.tolist() if len(self.classes) <= MOST_CLASSES_IN_FULL else None,
            "confusions": self.confusions.cells.tolist(),
            "precision": {name: curve.tolist() for name, curve in self.precision.items()},
        }


class Outcomes(NamedTuple):
    """The boxes of all classes that count at one confidence."""

    truth: Boxes
    is_found: np.ndarray
    found: Detections  # in order of confidence
    is_hit: np.ndarray


def diagnose(
    truth: Location,
    predictions: Location,
    protocol: str | None = None,
    split: str | None = None,
    workspace: Location = ".",
    *,
    confidence: float | None = None,
    first_class: int | None = None,
    as_written: bool = False,
) -> Diagnosis:
    """Errors are counted at IoU 0.5 and from `confidence`, which by default is where the classes' mean F1 peaks."""
    if confidence is not None and not np.isfinite(confidence):
        raise InputError(f"The confidence must be a number, not {confidence}.")
    part = read_truth(truth, split, workspace, predictions)
    submission = read_submission(predictions, part, first_class, as_written)
    chosen = submission.under(protocol_for(part, protocol))
    detections = submission.detections
    evaluation = Evaluation(chosen.at_50(), part, detections)
    note_protocol_effects(chosen, part, submission, evaluation.over_cap)
    measured = evaluation.measure()
    present = np.flatnonzero(measured.has_ground_truth[0, 0]).tolist()
    if not present:
        raise InputError(f"{truth}: there are no objects to find.")
    if confidence is None:
        low, high = detections.score.min(initial=0), detections.score.max(initial=1)
        confidences = low + (high - low) * CONFIDENCE_GRID
        precision, recall = precision_recall_by_confidence(evaluation, confidences)
        best = confidences[best_f1_index(precision[present], recall[present])]
        confidence = float(np.floor(1000 * best) / 1000)

    outcomes = outcomes_at(evaluation, confidence)
    name = Path(submission.path).resolve().stem
    split_name = "" if part.splits == ["all"] else f", {part.splits[0]} split"
    return Diagnosis(
        name=name,
        caption=f"{name} on {part.name}{split_name} ({len(part.images):,} images), {chosen.name} protocol.",
        protocol=chosen.name,
        confidence=confidence,
        classes=part.classes,
        sizes=size_names(chosen),
        counts=_counts(chosen, outcomes, part),
        confusions=confusions_of(chosen, outcomes, len(part.classes)),
        precision={part.classes[label]: curve for label, curve in precision_curves(evaluation).items()},
        class_ap50={part.classes[evaluation.labels[index]]: float(measured.ap[0, 0, index, 0]) for index in present},
        matching_sweep=_matching_sweep(chosen, part, detections),
        nms_sweep=_nms_sweep(chosen, part, detections),
    )


def size_names(protocol: Protocol) -> tuple[str, ...]:
    *bounded, (_, last, _) = protocol.sizes
    return (*(f"{low:g}-{high:g} px" for _, low, high in bounded), f"over {last:g} px")


def precision_curves(evaluation: Evaluation) -> dict[int, np.ndarray]:
    """For each class with ground truth, the envelope at the first threshold and a recall of 0, 0.01, … 1."""
    once = np.ones((1, evaluation.images), dtype=np.int32)
    return {
        label: evaluation.curves(0, index, once, HUNDREDTHS).samples[0, 0]
        for index, label in enumerate(evaluation.labels)
        if evaluation.classes[index].counted[0].any()
    }


def outcomes_at(evaluation: Evaluation, confidence: float) -> Outcomes:
    truths, found_truths, detections, hits = [], [], [], []
    for each in evaluation.classes:
        counts = (each.found.score >= confidence) & (each.matches.ignored[0] == 0)
        is_hit = each.matches.hit[0] > 0
        is_found = np.zeros(len(each.truth), dtype=bool)
        is_found[each.matches.truth[counts & is_hit]] = True
        truths.append(each.truth[each.counted[0]])
        found_truths.append(is_found[each.counted[0]])
        detections.append(each.found[counts])
        hits.append(is_hit[counts])
    others = evaluation.of_other_classes
    detections.append(others[others.score >= confidence])
    hits.append(np.zeros(len(detections[-1]), dtype=bool))
    found = Detections.joined(detections)
    order = found.by_confidence
    return Outcomes(Boxes.joined(truths), np.concatenate(found_truths), found[order], np.concatenate(hits)[order])


def _counts(protocol: Protocol, outcomes: Outcomes, dataset: Dataset) -> np.ndarray:
    """An object is found or missed. A false alarm gets the first kind that fits, under its own class and size."""
    truth, is_found, found, is_hit = outcomes
    alarms = found[~is_hit]
    objects = dataset.boxes[~dataset.boxes.crowd]  # those too that the protocol does not ask for
    absorbing = replace(objects, difficult=np.ones(len(objects), dtype=int))

    def touches(truth: Boxes, alarms: Detections) -> np.ndarray:
        """1 from an IoU of NEAR with some object, and 3 from 0.5."""
        return match(truth, alarms, (NEAR, 0.5), ANY_SIZE, protocol.matching, protocol.iou_rule).ignored[0]

    any_class = touches(absorbing, alarms)
    own_class = np.zeros(len(alarms), dtype=int)
    for label in np.intersect1d(alarms.label, objects.label):
        rows = alarms.label == label
        own_class[rows] = touches(absorbing[objects.label == label], alarms[rows])
    kind = np.select([own_class == 3, any_class == 3, any_class == 1], [DUPLICATE, CONFUSED, MISLOCATED], BACKGROUND)

    borders = [high**2 for _, _, high in protocol.sizes[:-1]]
    truth_size = np.searchsorted(borders, truth.area)
    alarm_size = np.searchsorted(borders, alarms.xywh[:, 2:].prod(axis=1))
    counts = np.zeros((len(dataset.classes), len(protocol.sizes), len(KINDS)), dtype=int)
    np.add.at(counts, (truth.label, truth_size, np.where(is_found, FOUND, MISSED)), 1)
    np.add.at(counts, (alarms.label, alarm_size, kind), 1)
    return counts


def confusions_of(protocol: Protocol, outcomes: Outcomes, classes: int) -> Confusion:
    """Hits are the diagonal. What is left on both sides is matched again, whatever its class."""
    truth, is_found, found, is_hit = outcomes
    missed = truth[~is_found & ~truth.crowd]
    alarms = found[~is_hit]
    matching = Matching(strict=protocol.matching.strict)
    taken = match(missed, alarms, (0.5,), ANY_SIZE, matching, protocol.iou_rule).truth
    true = np.append(missed.label, classes)[taken]  # -1, for no match, picks the background
    true[true == alarms.label] = classes  # a match that a `best_only` protocol did not allow

    hits = truth.label[is_found]
    accounted = np.bincount(np.concatenate([hits, true]), minlength=classes + 1)[:-1]
    unmatched = np.repeat(np.arange(classes), np.bincount(truth.label, minlength=classes) - accounted)
    predicted = np.concatenate([hits, alarms.label, np.full(len(unmatched), classes)])
    return Confusion.of_pairs(np.concatenate([hits, true, unmatched]), predicted, classes)


def _matching_sweep(protocol: Protocol, truth: Dataset, found: Detections) -> dict[float, dict[str, float | None]]:
    measured = Evaluation(replace(protocol, thresholds=MATCHING_SWEEP), truth, found).measure()
    names = ("all", *size_names(protocol))
    by_threshold = measured.mean(measured.ap)[0].T.tolist()
    return {
        float(threshold): {name: None if np.isnan(ap) else ap for name, ap in zip(names, row, strict=True)}
        for threshold, row in zip(MATCHING_SWEEP, by_threshold, strict=True)
    }


def _nms_sweep(protocol: Protocol, truth: Dataset, found: Detections) -> dict[float, dict[str, float]]:
    order = found.by_confidence
    keep = np.ones((len(NMS_SWEEP), len(found)), dtype=bool)
    # NMS is within an image and a class.
    _, group = np.unique(found.label[order] * len(truth.images) + found.image[order], return_inverse=True)
    for part in range(NMS_PARTS):
        own = group % NMS_PARTS == part
        keep[:, order[own]] = nms_masks(found.xywh[order[own]], group[own], NMS_SWEEP, IouRule())
    sweep = {}
    for threshold, rows in zip(NMS_SWEEP.tolist(), keep, strict=True):
        measured = Evaluation(replace(protocol, sizes=()), truth, found[rows]).measure()
        metrics = ap_metrics(protocol, measured.mean(measured.ap)[0, 0])
        metrics["AR50"] = measured.mean(measured.recall)[0, 0, 0]
        sweep[threshold] = {name: float(value) for name, value in metrics.items()} | {"detections": int(rows.sum())}
    return sweep
