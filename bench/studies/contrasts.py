"""Simultaneous 95% intervals for weighted sums of rows' means, over seeds and scenes.

SciPy is imported where it is used: it is slow to load, and a table of single runs has no need of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bench.studies.intervals import MOST_SEEDS

ALPHA = 0.05
POWER = 0.8


class Sample(NamedTuple):
    """One row's scores."""

    values: Sequence[float]  # one for each seed
    jackknife: np.ndarray | None = None  # (seeds, scenes): the score without each scene


@dataclass(frozen=True)
class Contrast:
    mean: float
    margin: float  # half of its interval
    seed_margin: float  # the same, on the scored images alone
    one_run_margin: float  # half of the range in which it would fall if each row were trained once more
    one_run_variance: float
    scene_variance: float
    scene_freedom: float  # infinite where the scenes are not resampled
    alpha: float  # its part of the 5% that its family shares
    rows: int
    seeds: int  # of the row that has fewest


def pooled_variance(samples: Sequence[Sample]) -> tuple[float, int]:
    """Between seeds, with its degrees of freedom."""
    freedom = sum(len(sample.values) - 1 for sample in samples)
    squares = sum(float(np.var(sample.values)) * len(sample.values) for sample in samples)
    return squares / freedom, freedom


def gains_over(control: int, rows: int) -> np.ndarray:
    """The weights of each other row's gain over one row."""
    weights = np.eye(rows)
    weights[:, control] -= 1
    return np.delete(weights, control, axis=0)


def contrasts(samples: Sequence[Sample], weights: np.ndarray, scenes: float = 0) -> list[Contrast]:
    """One for each row of `weights`. With those of `gains_over`, this is Dunnett's method.

    `scenes` is their effective number. Without a jackknife in every sample, the intervals cover the seeds alone.
    """
    from scipy import stats

    seeds = np.array([len(sample.values) for sample in samples])
    means = np.array([np.mean(sample.values) for sample in samples])
    pooled, freedom = pooled_variance(samples)
    # Three seeds may agree by luck, and one row may truly be noisier than the rest.
    variances = np.maximum(pooled, [np.var(sample.values, ddof=1) for sample in samples])
    seed_variance = weights**2 @ (variances / seeds)
    one_run_variance = weights**2 @ variances

    jackknives = [sample.jackknife for sample in samples if sample.jackknife is not None]
    if len(jackknives) == len(samples):
        scene_variance, scene_freedom = _scene_variance(jackknives, weights), max(1.0, scenes - 1)
    else:
        scene_variance, scene_freedom = np.zeros(len(weights)), math.inf

    alpha = _alpha_of_each(_correlations(weights, seeds), freedom)
    # The lesser degrees of freedom. Satterthwaite's cover too seldom when there are few scenes.
    over_seeds, over_both = stats.t.isf(alpha / 2, [freedom, min(freedom, scene_freedom)])
    return [
        Contrast(
            mean=float(weights[index] @ means),
            margin=float(over_both * math.sqrt(seed_variance[index] + scene_variance[index])),
            seed_margin=float(over_seeds * math.sqrt(seed_variance[index])),
            one_run_margin=float(over_seeds * math.sqrt(seed_variance[index] + one_run_variance[index])),
            one_run_variance=float(one_run_variance[index]),
            scene_variance=float(scene_variance[index]),
            scene_freedom=scene_freedom,
            alpha=alpha,
            rows=len(samples),
            seeds=int(seeds.min()),
        )
        for index in range(len(weights))
    ]


def _scene_variance(jackknives: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """How much each contrast would vary with other scenes, beyond what the spread of the seeds already shows."""

    def variance(replicates: np.ndarray) -> np.ndarray:
        return (replicates.shape[-1] - 1) * replicates.var(axis=-1)

    whole = variance(weights @ np.array([each.mean(axis=0) for each in jackknives]))
    # Each seed also has good and bad scenes of its own. That noise must not be counted twice.
    of_seeds = [variance(each - each.mean(axis=0)).mean() / (len(each) - 1) for each in jackknives]
    return np.maximum(0, whole - weights**2 @ of_seeds)


def _correlations(weights: np.ndarray, seeds: np.ndarray) -> tuple[tuple[float, ...], ...]:
    """Between the contrasts, if all rows are equally noisy."""
    covariance = weights / seeds @ weights.T
    deviations = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(deviations, deviations)
    return tuple(map(tuple, correlations.round(12).tolist()))


@lru_cache(maxsize=256)
def _alpha_of_each(correlations: tuple[tuple[float, ...], ...], freedom: int) -> float:
    """The error rate of each interval at which all of them hold together 95% of the time."""
    from scipy import optimize, stats

    count = len(correlations)
    if count == 1:
        return ALPHA
    joint = stats.multivariate_t(shape=correlations, df=freedom, allow_singular=True)

    def excess(limit: float) -> float:
        limits = np.full(count, limit)
        return ALPHA - 1 + joint.cdf(limits, lower_limit=-limits, maxpts=5000, random_state=0)

    # The answer lies between no correction and Bonferroni's. The bracket is wider, as the integral is approximate.
    least, most = stats.t.isf([ALPHA, ALPHA / 4 / count], freedom)
    return float(2 * stats.t.sf(optimize.brentq(excess, least, most, xtol=1e-3), freedom))


def seeds_to_settle(contrast: Contrast, gain: float) -> tuple[int | None, int | None]:
    """With how many seeds a row a new study would show a gain of this size four times in five. None if over the most.

    The noise is itself an estimate, so the answer is a range: for the ends of its 80% interval.
    """
    from scipy import stats

    freedom = contrast.rows * (contrast.seeds - 1)
    least, most = contrast.one_run_variance * freedom / stats.chi2.isf([0.1, 0.9], freedom)
    seeds = np.arange(contrast.seeds + 1, MOST_SEEDS + 1)

    def needed(variance: float) -> int | None:
        enough = seeds[_least_gain_shown(contrast, variance, seeds) <= abs(gain)]
        return int(enough[0]) if len(enough) else None

    return needed(least), needed(most)


def lacks_scenes(contrast: Contrast, gain: float) -> bool:
    """Whether the scenes would hide a gain of this size even if the seeds all agreed."""
    return bool(_least_gain_shown(contrast, 0, np.array([MOST_SEEDS]))[0] > abs(gain))


def _least_gain_shown(contrast: Contrast, one_run_variance: float, seeds: np.ndarray) -> np.ndarray:
    from scipy import stats

    freedom = np.minimum(contrast.rows * (seeds - 1), contrast.scene_freedom)
    errors = stats.t.isf(contrast.alpha / 2, freedom) + stats.t.ppf(POWER, freedom)
    return errors * np.sqrt(one_run_variance / seeds + contrast.scene_variance)
