"""What went wrong: errors by class and size, the confusions, and how the score depends on two thresholds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.boxes.pairs import Measure, survivors
from bench.data.dataset import Boxes, Dataset, Detections
from bench.errors import InputError
from bench.scoring.curves import HUNDREDTHS
from bench.scoring.evaluation import Evaluation
from bench.scoring.figures import CUTS, ap_figures, best_cut, by_confidence
from bench.scoring.inputs import read_submission, read_truth
from bench.scoring.matcher import ANY_SIZE, Matching, match
from bench.scoring.protocols import Protocol, protocol_for
from bench.scoring.score import announce
from bench.workspace import Location

KINDS = ("found", "missed", "mislocated", "confused", "duplicate", "background")
FOUND, MISSED, MISLOCATED, CONFUSED, DUPLICATE, BACKGROUND = range(len(KINDS))
NEAR = 0.1  # the least IoU at which a false alarm is put down to an object
MATCHING_SWEEP = tuple(np.arange(2, 20) / 20)
NMS_SWEEP = np.arange(1, 11) / 10


@dataclass(frozen=True)
class Diagnosis:
    name: str  # of the predictions
    caption: str
    protocol: str
    confidence: float  # from which detections enter `counts` and `confusion`
    classes: tuple[str, ...]
    sizes: tuple[str, ...]
    counts: np.ndarray  # (classes, sizes, KINDS)
    confusion: np.ndarray  # (true, predicted); the last row and column are the background
    precision: dict[str, np.ndarray]  # as from `precision_curves`
    class_ap50: dict[str, float]
    matching_sweep: dict[float, dict[str, float | None]]  # AP by the IoU that a hit needs, overall and by size
    nms_sweep: dict[float, dict[str, float]]  # the figures after NMS at each IoU, and the detections left

    def to_json(self) -> dict[str, Any]:
        errors = {
            name: {size: dict(zip(KINDS, row, strict=True)) for size, row in zip(self.sizes, rows, strict=True)}
            for name, rows in zip(self.classes, self.counts.tolist(), strict=True)
        }
        precision = {name: curve.tolist() for name, curve in self.precision.items()}
        return vars(self) | {"counts": errors, "confusion": self.confusion.tolist(), "precision": precision}


class Outcomes(NamedTuple):
    """The boxes of all classes that count at one confidence."""

    truth: Boxes
    is_found: np.ndarray
    found: Detections  # best first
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
) -> Diagnosis:
    """Errors are counted at IoU 0.5 and from `confidence`, which by default is where the classes' mean F1 peaks."""
    if confidence is not None and not np.isfinite(confidence):
        raise InputError(f"The confidence must be a number, not {confidence}.")
    part = read_truth(truth, split, workspace)
    submission = read_submission(predictions, part, first_class)
    chosen, detections = submission.under(protocol_for(part, protocol)), submission.detections
    evaluation = Evaluation(chosen.at_50(), part, detections)
    announce(chosen, part, submission, evaluation.over_cap)
    measured = evaluation.measure()
    if not (present := np.flatnonzero(measured.has_truths[0, 0]).tolist()):
        raise InputError(f"{truth}: there are no objects to find.")
    if confidence is None:
        low, high = detections.score.min(initial=0), detections.score.max(initial=1)
        cuts = low + (high - low) * CUTS
        precision, recall = by_confidence(evaluation, cuts)
        confidence = float(np.floor(1000 * cuts[best_cut(precision[present], recall[present])]) / 1000)

    outcomes = outcomes_at(evaluation, confidence)
    name, split_name = Path(submission.path).resolve().stem, f", {part.splits[0]} split" * (part.splits != ["all"])
    return Diagnosis(
        name,
        f"{name} on {part.name}{split_name} ({len(part.images):,} images), {chosen.name} protocol.",
        chosen.name,
        confidence,
        part.classes,
        size_names(chosen),
        _counts(chosen, outcomes, part),
        confusion_matrix(chosen, outcomes, len(part.classes)),
        {part.classes[label]: curve for label, curve in precision_curves(evaluation).items()},
        {part.classes[label]: float(measured.ap[0, 0, label, 0]) for label in present},
        _matching_sweep(chosen, part, detections),
        _nms_sweep(chosen, part, detections),
    )


def size_names(protocol: Protocol) -> tuple[str, ...]:
    *bounded, (_, last, _) = protocol.sizes
    return (*(f"{low:g}-{high:g} px" for _, low, high in bounded), f"over {last:g} px")


def precision_curves(evaluation: Evaluation) -> dict[int, np.ndarray]:
    """For each class with truths, the envelope at the first threshold and a recall of 0, 0.01, … 1."""
    once = np.ones((1, evaluation.images), dtype=np.int32)
    labels = (label for label, each in enumerate(evaluation.classes) if each.counted[0].any())
    return {label: evaluation.curves(0, label, once, HUNDREDTHS).samples[0, 0] for label in labels}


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
    found = Detections.joined(detections)
    order = found.best_first
    return Outcomes(Boxes.joined(truths), np.concatenate(found_truths), found[order], np.concatenate(hits)[order])


def _counts(protocol: Protocol, outcomes: Outcomes, dataset: Dataset) -> np.ndarray:
    """An object is found or missed. A false alarm gets the first kind that fits, under its own class and size."""
    truth, is_found, found, is_hit = outcomes
    alarms = found[~is_hit]
    objects = dataset.boxes[~dataset.boxes.crowd]  # those too that the protocol does not ask for
    absorbing = replace(objects, difficult=np.ones(len(objects), dtype=int))

    def touches(truth: Boxes, alarms: Detections) -> np.ndarray:
        """1 from an IoU of NEAR with some object, and 3 from 0.5."""
        return match(truth, alarms, (NEAR, 0.5), ANY_SIZE, protocol.matching, protocol.measure).ignored[0]

    any_class, own_class = touches(absorbing, alarms), np.zeros(len(alarms), dtype=int)
    for label in np.unique(alarms.label):
        own_class[alarms.label == label] = touches(absorbing[objects.label == label], alarms[alarms.label == label])
    kind = np.select([own_class == 3, any_class == 3, any_class == 1], [DUPLICATE, CONFUSED, MISLOCATED], BACKGROUND)

    counts = np.zeros((len(dataset.classes), len(protocol.sizes), len(KINDS)), dtype=int)
    borders = [high**2 for _, _, high in protocol.sizes[:-1]]
    np.add.at(counts, (truth.label, np.searchsorted(borders, truth.area), np.where(is_found, FOUND, MISSED)), 1)
    np.add.at(counts, (alarms.label, np.searchsorted(borders, alarms.xywh[:, 2:].prod(axis=1)), kind), 1)
    return counts


def confusion_matrix(protocol: Protocol, outcomes: Outcomes, classes: int) -> np.ndarray:
    """Hits are the diagonal. What is left on both sides is matched again, whatever its class."""
    truth, is_found, found, is_hit = outcomes
    missed, alarms = truth[~is_found & ~truth.crowd], found[~is_hit]
    taken = match(missed, alarms, (0.5,), ANY_SIZE, Matching(strict=protocol.matching.strict), protocol.measure).truth
    true = np.append(missed.label, classes)[taken]
    true[true == alarms.label] = classes  # a truth that a best-only protocol did not let it have

    matrix = np.diag(np.bincount(truth.label[is_found], minlength=classes + 1))
    np.add.at(matrix, (true, alarms.label), 1)
    matrix[:-1, -1] = np.bincount(truth.label, minlength=classes) - matrix[:-1].sum(axis=1)
    return matrix


def _matching_sweep(protocol: Protocol, truth: Dataset, found: Detections) -> dict[float, dict[str, float | None]]:
    measured = Evaluation(replace(protocol, thresholds=MATCHING_SWEEP), truth, found).measure()
    names, by_threshold = ("all", *size_names(protocol)), measured.mean(measured.ap)[0].T.tolist()
    return {
        float(threshold): {name: None if np.isnan(ap) else ap for name, ap in zip(names, row, strict=True)}
        for threshold, row in zip(MATCHING_SWEEP, by_threshold, strict=True)
    }


def _nms_sweep(protocol: Protocol, truth: Dataset, found: Detections) -> dict[float, dict[str, float]]:
    order, stays = found.best_first, np.ones((len(NMS_SWEEP), len(found)), dtype=bool)
    for label in np.unique(found.label):
        rows = order[found.label[order] == label]
        stays[:, rows] = survivors(found.xywh[rows], found.image[rows], NMS_SWEEP, Measure())
    sweep = {}
    for threshold, rows in zip(NMS_SWEEP.tolist(), stays, strict=True):
        measured = Evaluation(replace(protocol, sizes=()), truth, found[rows]).measure()
        figures = ap_figures(protocol, measured.mean(measured.ap)[0, 0]) | {
            "AR50": measured.mean(measured.recall)[0, 0, 0]
        }
        sweep[threshold] = {name: float(value) for name, value in figures.items()} | {"detections": int(rows.sum())}
    return sweep
