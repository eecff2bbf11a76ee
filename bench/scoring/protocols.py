"""The protocols. Each turns truth and detections into named figures, as fractions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.data.dataset import Dataset, Detections
from bench.scoring.matcher import HIT, IGNORED, Rules, match, ranks

THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_LEVELS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Scores:
    figures: dict[str, float | None]  # None where there is no truth to measure on
    class_ap50: dict[str, float]  # of the classes that have truths
    cap: str
    over_cap: int  # detections that the cap left unscored


def _envelope(precision: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(precision[::-1])[::-1]


def _mean(values: Iterable[np.ndarray | float]) -> float | None:
    listed = list(values)
    return float(np.mean(np.array(listed))) if listed else None


def _stepped_ap(outcome: np.ndarray, truths: int) -> float:
    """COCO's AP: the envelope where recall first reaches each level, and 0 where it never does."""
    (hit_ranks,) = np.nonzero(outcome[outcome != IGNORED] == HIT)
    hits = np.arange(1, len(hit_ranks) + 1)
    envelope = np.append(_envelope(hits / (hit_ranks + 1)), 0)
    return float(envelope[np.searchsorted(hits / truths, RECALL_LEVELS)].mean())


def coco_style(
    truth: Dataset, detections: Detections, sides: dict[str, tuple[float, float]], caps: tuple[int, ...]
) -> Scores:
    """COCO's algorithm, for some bins of box size and some caps on detections per image and class."""
    bins = {"": (0, 1e5)} | sides
    within_cap = ranks(detections.image * len(truth.classes) + detections.label, detections.score) < caps[-1]
    rules = Rules(THRESHOLDS, tuple((low**2, high**2) for low, high in bins.values()))
    matches = dict(
        zip(truth.classes, match(truth.boxes, detections[within_cap], len(truth.classes), rules), strict=True)
    )

    def ap(size: int) -> dict[str, np.ndarray]:
        counted = {name: each for name, each in matches.items() if each.truths[size]}
        return {
            name: np.array([_stepped_ap(outcome, each.truths[size]) for outcome in each.outcome[size]])
            for name, each in counted.items()
        }

    def ar(size: int, cap: int) -> float | None:
        counted = (each for each in matches.values() if each.truths[size])
        return _mean(
            ((each.outcome[size] == HIT) & (each.rank < cap)).sum(axis=1) / each.truths[size] for each in counted
        )

    overall = ap(0)
    figures = {"AP": _mean(overall.values())}
    figures |= {f"AP{50 + 5 * level}": _mean(each[level] for each in overall.values()) for level in (0, 5)}
    figures |= {f"AP{name}": _mean(ap(size).values()) for size, name in enumerate(sides, start=1)}
    figures |= {f"AR{cap}": ar(0, cap) for cap in caps}
    figures |= {f"AR{name}": ar(size, caps[-1]) for size, name in enumerate(sides, start=1)}
    class_ap50 = {name: float(each[0]) for name, each in overall.items()}
    return Scores(figures, class_ap50, f"{caps[-1]} an image and class", int((~within_cap).sum()))


def yolov5(truth: Dataset, detections: Detections) -> Scores:
    """YOLOv5 v7.0. Its curve runs on to a recall of 1, and so credits recall that was never reached."""
    within_cap = ranks(detections.image, detections.score) < 300
    rules = Rules(THRESHOLDS.astype(np.float32), best_only=True, union_eps=1e-7)
    matches = match(truth.boxes[~truth.boxes.crowd], detections[within_cap], len(truth.classes), rules)

    cuts = np.linspace(0, 1, 1000)
    ap, precision_at, recall_at = {}, [], []
    for name, each in zip(truth.classes, matches, strict=True):
        if not each.truths[0]:
            continue
        hits = (each.outcome[0] == HIT).cumsum(axis=1)
        recall, precision = hits / each.truths[0], hits / np.arange(1, hits.shape[1] + 1)
        found = len(each.score) > 0
        ap[name] = np.array([_linear_ap(r, p) if found else 0.0 for r, p in zip(recall, precision, strict=True)])
        precision_at.append(np.interp(-cuts, -each.score, precision[0], left=1) if found else 0 * cuts)
        recall_at.append(np.interp(-cuts, -each.score, recall[0], left=0) if found else 0 * cuts)

    best = _best_cut(np.array(precision_at), np.array(recall_at)) if ap else 0
    figures = {
        "P": _mean(curve[best] for curve in precision_at),
        "R": _mean(curve[best] for curve in recall_at),
        "AP50": _mean(each[0] for each in ap.values()),
        "AP": _mean(ap.values()),
    }
    return Scores(
        figures, {name: float(each[0]) for name, each in ap.items()}, "300 an image", int((~within_cap).sum())
    )


def _linear_ap(recall: np.ndarray, precision: np.ndarray) -> float:
    curve = np.interp(RECALL_LEVELS, np.r_[0, recall, 1], _envelope(np.r_[1, precision, 0]))
    return float(np.trapezoid(curve, RECALL_LEVELS))


def _best_cut(precision: np.ndarray, recall: np.ndarray) -> int:
    """Where the classes' mean F1 peaks, after a moving mean over 101 cuts."""
    f1 = (2 * precision * recall / (precision + recall + 1e-16)).mean(axis=0)
    return int(np.convolve(np.pad(f1, 50, mode="edge"), np.ones(101) / 101, mode="valid").argmax())


PROTOCOLS: dict[str, Callable[[Dataset, Detections], Scores]] = {
    "coco": partial(coco_style, sides={"s": (0, 32), "m": (32, 96), "l": (96, 1e5)}, caps=(1, 10, 100)),
    "aitod": partial(
        coco_style, sides={"vt": (0, 8), "t": (8, 16), "s": (16, 32), "m": (32, 1e5)}, caps=(100, 300, 1500)
    ),
    "yolov5": yolov5,
}
