"""Finds predictions that obey their format and cannot be what was meant, by comparing them with the ground truth."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.boxes.pairs import IouRule
from bench.data.dataset import UNSCORED, Dataset, Detections
from bench.scoring.matcher import ANY_SIZE, Matching, match
from bench.scoring.misreadings import misreadings

MOST_CHECKED = 20_000  # of the highest-confidence detections
MOST_TRIED, MOST_IMAGES_TRIED = 300, 60  # of those, under each misreading
# Shares of the checked detections that lie on an object.
ALMOST_NONE, CONVINCING = 0.02, 0.3
TIMES_BETTER = 3  # that a misreading must fit
ENOUGH_BOXES, ENOUGH_CLASS_MATCHES = 10, 50  # for a refusal; with fewer, a doubt is a notice
MOSTLY = 0.7
CLOSE_IOU, CLOSE_SHARE = 0.7, 0.25  # of a detector's hits, this share is that close; of hits by chance, far fewer


class Doubt(NamedTuple):
    message: str  # follows the file's name
    is_certain: bool = False  # so the score would be wrong


class Fit(NamedTuple):
    """The highest-confidence detections, at most as many as there are objects, matched whatever their class."""

    checked: Detections
    true_label: np.ndarray  # of the object that each lies on, or -1

    @property
    def hits(self) -> int:
        return int((self.true_label >= 0).sum())

    @property
    def share(self) -> float:
        return self.hits / max(1, len(self.checked))


def fit_of(truth: Dataset, found: Detections) -> Fit:
    has_detections = _has_rows(truth, found.image)
    objects = int(has_detections[truth.boxes.image].sum()) or len(truth.boxes)
    most_confident = found.by_confidence[: min(MOST_CHECKED, objects)]
    return _matched(truth, found[most_confident])


def fits_better(other: Fit, usual: Fit) -> bool:
    """Twice as well, and by more than the few hits that a weak model gets by chance."""
    gain = other.hits - 2 * usual.hits
    return gain >= ENOUGH_BOXES or (gain > 0 and other.share >= CONVINCING)


def _has_rows(truth: Dataset, image: np.ndarray) -> np.ndarray:
    return np.bincount(image, minlength=len(truth.images)) > 0


def _matched(truth: Dataset, checked: Detections, iou: float = 0.5) -> Fit:
    objects = truth.boxes[_has_rows(truth, checked.image)[truth.boxes.image] & ~truth.boxes.crowd]
    taken = match(objects, checked, (iou,), ANY_SIZE, Matching(), IouRule()).truth
    return Fit(checked, np.append(objects.label, -1)[taken])


def doubts(truth: Dataset, found: Detections, format: str, first_class: int | None) -> Iterator[Doubt]:
    fit = fit_of(truth, found)
    misplaced = []
    if len(fit.checked) and fit.share < 1 / TIMES_BETTER:
        misplaced = list(_of_boxes(truth, found, fit, format))
    yield from misplaced
    if not misplaced:  # matches by chance say nothing of classes
        yield from _of_classes(truth, found, fit, first_class)
    yield from _of_scores(found, fit)
    yield from _of_coverage(truth, found, fit)


def _of_boxes(truth: Dataset, found: Detections, fit: Fit, format: str) -> Iterator[Doubt]:
    count = len(fit.checked)
    meant, best = _best_misreading(truth, fit.checked, format)

    few = "almost nothing lies on an object" if fit.share < ALMOST_NONE else "few boxes lie on an object"
    finding = f"{few}: {fit.hits:,} of its {count:,} highest-confidence boxes"
    is_enough = best.hits >= ENOUGH_BOXES
    if best.share > TIMES_BETTER * fit.share and (best.share >= CONVINCING or is_enough):
        is_certain = is_enough and best.share >= CONVINCING and _is_beyond_chance(truth, best)
        yield Doubt(f"{finding}. {best.share:.0%} would, if {meant}.", is_certain)
    elif len(found) >= 2 * count and (lowest := _lowest_share(truth, found, count)) >= 2 * CONVINCING:
        yield Doubt(f"{finding}. Of those with the lowest scores, {lowest:.0%} do. Is a lower score better?")
    elif fit.share < ALMOST_NONE:
        yield Doubt(f"{finding}. {_oddity(truth, fit.checked)}")


def _best_misreading(truth: Dataset, checked: Detections, format: str) -> tuple[str, Fit]:
    """There are hundreds, so they are tried on a sample."""
    images = _evenly(np.unique(checked.image), MOST_IMAGES_TRIED)
    tried = checked[_evenly(np.flatnonzero(np.isin(checked.image, images)), MOST_TRIED)]
    with_neighbours = (images[:, None] + [-1, 0, 1]) % len(truth.images)
    nearby = replace(truth, boxes=truth.boxes[np.isin(truth.boxes.image, with_neighbours)])
    fits = ((each.meant, _matched(nearby, each.corrected)) for each in misreadings(tried, truth, format))
    return max(fits, key=lambda each: each[1].hits)


def _is_beyond_chance(truth: Dataset, fit: Fit) -> bool:
    """Of hundreds of readings, one may move a weak model's boxes onto large objects, or onto ones that stay in place.

    Such boxes fit loosely, or fit other images just as well.
    """
    close = _matched(truth, fit.checked, CLOSE_IOU).hits
    by_chance = 0
    if step := len(truth.images) // 2:
        elsewhere = replace(fit.checked, image=(fit.checked.image + step) % len(truth.images))
        by_chance = _matched(truth, elsewhere, CLOSE_IOU).hits
    return close >= CLOSE_SHARE * fit.hits and close > TIMES_BETTER * by_chance


def _evenly(values: np.ndarray, most: int) -> np.ndarray:
    return values[:: math.ceil(len(values) / most)]


def _lowest_share(truth: Dataset, found: Detections, count: int) -> float:
    return _matched(truth, found[found.by_confidence[::-1][:count]]).share


def _oddity(truth: Dataset, checked: Detections) -> str:
    sizes = truth.image_sizes[checked.image]
    is_outside = ((checked.xywh[:, :2] >= sizes) & (sizes > 0)) | (checked.xywh[:, :2] + checked.xywh[:, 2:] <= 0)
    outside = is_outside.any(axis=1).mean()
    if outside > 0.1:
        return f"{outside:.0%} are outside their image. Were they made on images of another size?"
    ours, theirs = (np.median(np.sqrt(each.xywh[:, 2:].prod(axis=1))) for each in (checked, truth.boxes))
    if not theirs / 3 <= ours <= 3 * theirs:
        return f"Their median size is {ours:.3g} px, and that of the objects {theirs:.3g} px."
    return "Unless the model has learnt nothing, check the order of its columns, and that it ran on these images."


def _of_classes(truth: Dataset, found: Detections, fit: Fit, first_class: int | None) -> Iterator[Doubt]:
    rows = (fit.true_label >= 0) & (fit.checked.label != UNSCORED)
    predicted, true = fit.checked.label[rows], fit.true_label[rows]
    if not len(true):
        return
    if shift := _shift(truth, found, predicted, true):
        side = "before" if shift > 0 else "after"
        doubt = f"its boxes fit the ground truth, but most have the class {side} the right one."
        if first_class is None:
            remedy = f"With --first-class N, say which number it gives to {truth.classes[0]!r}."
            yield Doubt(f"{doubt} {remedy}", len(true) >= ENOUGH_CLASS_MATCHES)
        else:
            yield Doubt(f"{doubt} Is --first-class {first_class - shift} meant?")
    elif exchanged := _exchanged(predicted, true):
        pairs = [f"{truth.classes[said]!r} on {truth.classes[right]!r}" for said, right in exchanged]
        well_shown = [count for count in exchanged.values() if count >= ENOUGH_BOXES]
        yield Doubt(
            f"its boxes fit the ground truth, but on objects of other classes: {', '.join(pairs[:6])}. If the "
            "model orders its classes otherwise, give their names: as category_name, in a column of a CSV, or in a "
            "classes.txt.",
            len(well_shown) > 1 and sum(well_shown) >= ENOUGH_CLASS_MATCHES,
        )
    elif np.ptp(found.label) == 0 and (others := int((predicted != true).sum())) > max(ENOUGH_BOXES, len(true) / 4):
        name = truth.classes[predicted[0]]
        yield Doubt(f"every box has the class {name!r}, but {others:,} lie on objects of other classes.")


def _shift(truth: Dataset, found: Detections, predicted: np.ndarray, true: np.ndarray) -> int:
    """Classes numbered from 0 where 1 was meant give a low score and no error, if the one at the end is absent."""
    for shift, edge in ((1, len(truth.classes) - 1), (-1, 0)):
        fits = predicted + shift == true
        if (found.label == edge).any() or fits.mean() <= 0.6 or (predicted == true).mean() >= 0.2:
            continue
        if len(set(true[fits])) > 1 or predicted[fits][0] not in truth.boxes.label:
            return shift
    return 0


def _exchanged(predicted: np.ndarray, true: np.ndarray) -> dict[tuple[int, int], int]:
    """The pairs of a predicted and another true class that go mostly with each other, and how often.

    A weak model calls everything by the commonest class. That pair does not hold both ways.
    """
    said, right = Counter(predicted.tolist()), Counter(true.tolist())
    least = 1 if (predicted == true).mean() < 0.2 else ENOUGH_BOXES
    return {
        pair: count
        for pair, count in Counter(zip(predicted.tolist(), true.tolist(), strict=True)).most_common()
        if pair[0] != pair[1] and count >= max(least, MOSTLY * said[pair[0]], MOSTLY * right[pair[1]])
    }


def _of_scores(found: Detections, fit: Fit) -> Iterator[Doubt]:
    if not len(found):
        return
    low, high = found.score.min(), found.score.max()
    if low < 0 or high > 1:
        yield Doubt("it has scores outside 0 to 1. No AP minds, but YOLO's P and R are read within that range.")
    if low == high and fit.hits < len(found) and len(found) >= ENOUGH_BOXES:
        yield Doubt(f"every score is {low:g}, so the order of the file decides the AP. Is that column the confidence?")


def _of_coverage(truth: Dataset, found: Detections, fit: Fit) -> Iterator[Doubt]:
    checked = fit.checked
    distinct = len(np.unique(np.column_stack([checked.image, checked.label, checked.xywh, checked.score]), axis=0))
    repeats = len(checked) - distinct
    if repeats > 0.2 * len(checked):
        yield Doubt(
            f"{repeats:,} of its {len(checked):,} highest-confidence boxes repeat another, and count as false alarms. "
            "Was it written twice? YOLO's save_txt appends to the files of an earlier run."
        )
    if unscored := int((found.label == UNSCORED).sum()):
        yield Doubt(f"{unscored:,} detections are of VisDrone's categories 0 and 11, which are never scored.")
    has_objects = _has_rows(truth, truth.boxes.image)
    bare = int((has_objects & ~_has_rows(truth, found.image)).sum())
    if bare > 0.2 * has_objects.sum():
        yield Doubt(f"no detection in {bare:,} of the {has_objects.sum():,} images with objects. All count as missed.")
