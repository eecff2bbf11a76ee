"""A protocol's metrics, as fractions: overall, by class and by size."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bench.data.dataset import Dataset, Detections
from bench.scoring.evaluation import Evaluation
from bench.scoring.protocols import Protocol

CONFIDENCE_GRID = np.linspace(0, 1, 1000)

Metrics = dict[str, float | None]  # None where there is no ground truth to measure on


class Step(NamedTuple):
    """One rule in which two protocols differ, and what changing it does to AP50."""

    cause: str
    change: float
    about: str


@dataclass(frozen=True)
class Scores:
    figures: Metrics  # the metrics, under the name that docs/api.md promises
    by_class: dict[str, Metrics]  # of the classes that have ground truth
    by_size: dict[str, Metrics]
    cap: str
    over_cap: int  # detections that the cap left unscored
    in_regions: int  # detections that were deleted for lying in ignored regions
    classes_at_zero: list[str]  # those without ground truth, where the protocol's mean counts them as 0
    gaps: list[Step] = field(default_factory=list)  # from the dataset's default protocol to this one
    reference: Metrics | None = None  # by pycocotools

    @property
    def class_ap50(self) -> dict[str, float]:
        return {name: metrics["AP50"] or 0.0 for name, metrics in self.by_class.items()}

    @property
    def off_reference(self) -> float:
        """The largest difference from pycocotools, which gives -1 where there is no ground truth."""

        def as_number(value: float | None) -> float:
            return -1 if value is None else value

        reference = self.reference or {}
        differences = [abs(as_number(self.figures[name]) - as_number(reference[name])) for name in reference]
        return max(differences, default=0.0)

    def to_json(self) -> dict[str, Any]:
        parts = {name: value for name, value in vars(self).items() if name != "figures"}
        return self.figures | parts | {"class_ap50": self.class_ap50, "gaps": [step._asdict() for step in self.gaps]}


def ap_metrics(protocol: Protocol, ap: np.ndarray) -> dict[str, np.ndarray]:
    """Names the entries of an array whose last axis is the protocol's thresholds."""
    if len(protocol.thresholds) == 1:
        return {"AP50": ap[..., 0]}
    return {"AP": ap.mean(axis=-1), "AP50": ap[..., 0], "AP75": ap[..., 5]}


def scores_of(protocol: Protocol, truth: Dataset, detections: Detections) -> Scores:
    evaluation = Evaluation(protocol, truth, detections)
    (ap,), (recall,), (has_ground_truth,), (share,) = evaluation.measure()

    # Each metric is first a value for every class, with the size whose classes it is then averaged over.
    columns = {name: (0, values) for name, values in ap_metrics(protocol, ap[0]).items()}
    for size, (name, *_) in enumerate(protocol.sizes, start=1):
        columns |= {f"AP{name}": (size, ap[size].mean(axis=1)), f"AR{name}": (size, recall[size].mean(axis=1))}
    for limit in protocol.recall_caps:
        columns[f"AR{limit}"] = 0, _recall_within(limit, evaluation, truth, detections)
    if "P" in protocol.metrics:
        precision_at, recall_at = precision_recall_by_confidence(evaluation)
        best = best_f1_index(precision_at[has_ground_truth[0]], recall_at[has_ground_truth[0]])
        columns |= {"P": (0, precision_at[:, best]), "R": (0, recall_at[:, best])}
    official = [(name, *columns[name]) for name in protocol.metrics]

    def mean(size: int, values: np.ndarray) -> float | None:
        return float(values @ share[size]) if has_ground_truth[size].any() else None

    def of_class(index: int) -> Metrics:
        return {
            name: float(values[index]) if has_ground_truth[size, index] else None for name, size, values in official
        }

    scored = np.flatnonzero(has_ground_truth[0]).tolist()
    by_class = {truth.classes[evaluation.labels[index]]: of_class(index) for index in scored}
    by_size = {}
    for size, (name, *_) in enumerate(protocol.sizes, start=1):
        by_size[name] = {metric: mean(size, values) for metric, values in ap_metrics(protocol, ap[size]).items()}
    absent = [name for name in truth.classes if name not in by_class]
    return Scores(
        figures={name: mean(size, values) for name, size, values in official},
        by_class=by_class,
        by_size=by_size,
        cap=str(protocol.cap or "none"),
        over_cap=evaluation.over_cap,
        in_regions=evaluation.in_regions,
        classes_at_zero=absent if protocol.mean == "all classes" else [],
    )


def _recall_within(limit: int, evaluation: Evaluation, truth: Dataset, detections: Detections) -> np.ndarray:
    """Each class's recall under a lower cap, as a mean over the thresholds."""
    protocol = evaluation.protocol
    if protocol.cap and protocol.cap.in_file_order and limit < protocol.cap.limit:
        # A row past the cap may have taken a ground-truth box from one within it.
        evaluation = Evaluation(replace(protocol, cap=protocol.cap._replace(limit=limit), sizes=()), truth, detections)
    hits = [np.bitwise_count(each.matches.hit[0, each.place < limit]).sum() for each in evaluation.classes]
    truths = [max(1, each.counted[0].sum()) for each in evaluation.classes]
    return np.array(hits) / truths / len(protocol.thresholds)


def precision_recall_by_confidence(
    evaluation: Evaluation, confidences: np.ndarray = CONFIDENCE_GRID
) -> tuple[np.ndarray, np.ndarray]:
    """Both (classes, confidences), at the first IoU threshold, interpolated as YOLOv5 does."""
    precision, recall = np.zeros((2, len(evaluation.classes), len(confidences)))
    for index, each in enumerate(evaluation.classes):
        is_scored = (each.matches.ignored[0] & 1) == 0
        true_positives = (each.matches.hit[0, is_scored] & 1).cumsum()
        if not len(true_positives):
            continue
        score = each.found.score[is_scored]
        detections = np.arange(1, len(true_positives) + 1)
        objects = max(1, each.counted[0].sum())
        precision[index] = np.interp(-confidences, -score, true_positives / detections, left=1)
        recall[index] = np.interp(-confidences, -score, true_positives / objects, left=0)
    return precision, recall


def best_f1_index(precision: np.ndarray, recall: np.ndarray) -> int:
    """Where the classes' mean F1 peaks, after a moving mean over 101 confidences."""
    f1 = 2 * precision * recall / (precision + recall + 1e-16)
    mean_f1 = f1.sum(axis=0) / max(1, len(f1))
    smoothed = np.convolve(np.pad(mean_f1, 50, mode="edge"), np.ones(101) / 101, mode="valid")
    return int(smoothed.argmax())
