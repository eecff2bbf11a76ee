"""Whether two sets of predictions differ by more than the choice of images could explain."""

import math
import os
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bench.data.dataset import Dataset
from bench.errors import InputError
from bench.progress import note, track
from bench.scoring.evaluation import Evaluation
from bench.scoring.inputs import read_submission, read_truth
from bench.scoring.metrics import ap_metrics
from bench.scoring.protocols import protocol_for
from bench.scoring.scenes import effective_count, scenes_of
from bench.scoring.score import note_protocol_effects
from bench.workspace import Location

RESAMPLES = range(100, 100_001)
AT_ONCE = 50
FEW_SCENES = 10


class Difference(NamedTuple):
    first: float
    second: float
    difference: float  # second − first
    low: float | None  # of the 95% interval; None where fewer than two scenes have such truths
    high: float | None


@dataclass(frozen=True)
class Comparison:
    protocol: str
    scenes: int
    resamples: int
    figures: dict[str, Difference]  # those with truths to measure on
    class_ap50: dict[str, Difference]

    def to_json(self) -> dict[str, Any]:
        figures, classes = (
            {name: row._asdict() for name, row in each.items()} for each in (self.figures, self.class_ap50)
        )
        return vars(self) | {"figures": figures, "class_ap50": classes}


def compare(
    truth: Location,
    first: Location,
    second: Location,
    protocol: str | None = None,
    split: str | None = None,
    workspace: Location = ".",
    *,
    resamples: int = 1000,
    seed: int = 0,
    first_class: int | None = None,
    as_written: bool = False,
) -> Comparison:
    """The second file's gain over the first, with a 95% interval from a paired bootstrap over scenes."""
    if resamples not in RESAMPLES or seed < 0:
        raise InputError(f"Give from {RESAMPLES[0]} to {RESAMPLES[-1]:,} resamples, and a seed of 0 or more.")
    part = read_truth(truth, split, workspace, first, second)
    chosen, pair = protocol_for(part, protocol), []
    for location in (first, second):
        submission = read_submission(location, part, first_class, as_written)
        pair.append(Evaluation(submission.under(chosen), part, submission.detections))
        note_protocol_effects(pair[-1].protocol, part, submission, pair[-1].over_cap)
    comparison = bootstrap(part, pair[0], pair[1], resamples, seed)
    if comparison.scenes < FEW_SCENES:
        note(f"These images show only {comparison.scenes} scenes or sequences, so the intervals are wide and rough.")
    return comparison


def bootstrap(truth: Dataset, first: Evaluation, second: Evaluation, resamples: int, seed: int) -> Comparison:
    """Both are matched once. A resample then only changes how often each scene counts, for both alike."""
    scene = scenes_of(truth.images)
    scenes = int(scene.max()) + 1

    def differences(start: int) -> np.ndarray:
        draws = np.random.default_rng([seed, start]).integers(scenes, size=(min(AT_ONCE, resamples - start), scenes))
        weights = np.array([np.bincount(draw, minlength=scenes)[scene] for draw in draws], dtype=np.int32)
        before, after = (np.array(list(_values(each, weights).values())) for each in (first, second))
        return after - before

    starts = range(0, resamples, AT_ONCE)
    before, after = _values(first), _values(second)
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        drawn = np.hstack(list(track(threads.map(differences, starts), "Resampling", len(starts))))

    figures, classes = {}, {}
    for (key, (one,)), (two,), sample in zip(before.items(), after.values(), drawn, strict=True):
        if np.isnan(one):
            continue
        # Resamples leave out a lone scene 37% of the time or, if there is no other, never. Either way it cannot vary.
        is_lone = scenes == 1 or np.isnan(sample).mean() > 0.22
        widening = _widening(effective_count(scene[_images_of_objects(first, key)]))
        low, high = (None, None) if is_lone else _interval(two - one, sample, widening)
        difference = Difference(float(one), float(two), float(two - one), low, high)
        if isinstance(key, int):
            classes[truth.classes[key]] = difference
        else:
            figures[key] = difference
    return Comparison(first.protocol.name, scenes, resamples, figures, classes)


def _images_of_objects(evaluation: Evaluation, key: str | int) -> np.ndarray:
    """For each object that a metric or a class covers, its image. Scenes without any tell little about it."""
    classes, size = evaluation.classes, 0
    if isinstance(key, int):
        classes = [classes[bisect_left(evaluation.labels, key)]]
    else:
        sizes = enumerate(evaluation.protocol.sizes, start=1)
        size = next((index for index, (name, *_) in sizes if key in (f"AP{name}", f"AP50{name}")), 0)
    return np.concatenate([each.truth.image[each.counted[size]] for each in classes])


def _widening(scenes: float) -> float:
    """A bootstrap of few scenes is too narrow, by about the ratio of Student's interval to the normal one."""
    from scipy.special import ndtri, stdtrit  # slow to import

    scenes = max(2, scenes)
    return float(stdtrit(scenes - 1, 0.975) / ndtri(0.975)) * math.sqrt(scenes / (scenes - 1))


def _interval(difference: float, resampled: np.ndarray, widening: float) -> tuple[float, float]:
    middle_95 = np.nanquantile(resampled, [0.025, 0.975], method="weibull")
    low, high = (difference + widening * (middle_95 - difference)).clip(-1, 1).tolist()
    return low, high


def _values(evaluation: Evaluation, weights: np.ndarray | None = None) -> dict[str | int, np.ndarray]:
    """For each weighting, the protocol's APs by name and each class's AP50 by its label. NaN without truths."""
    protocol, measured = evaluation.protocol, evaluation.measure(weights)
    mean = measured.mean(measured.ap)
    named = ap_metrics(protocol, mean[:, 0])
    stem = next(iter(named))  # AP, or AP50 where the protocol has no other threshold
    named |= {f"{stem}{name}": mean[:, size].mean(axis=1) for size, (name, *_) in enumerate(protocol.sizes, start=1)}
    by_class = np.where(measured.has_ground_truth[:, 0], measured.ap[:, 0, :, 0], np.nan).T
    return dict([*named.items(), *zip(evaluation.labels, by_class, strict=True)])
