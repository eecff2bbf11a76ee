"""Means over seeds, with 95% t intervals."""

import math
from statistics import fmean, variance
from typing import NamedTuple

ENOUGH_SEEDS, MOST_SEEDS = 3, 100


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # half of the interval, where there are enough seeds

    @property
    def excludes_zero(self) -> bool | None:
        return None if self.margin is None else abs(self.mean) > self.margin


def estimate(values: list[float], baseline: list[float] | None = None) -> Estimate:
    """The mean of the values or, given a baseline, their gain over it, with Welch's interval."""
    samples = [values] if baseline is None else [values, baseline]
    mean = fmean(values) - (fmean(baseline) if baseline else 0)
    if min(map(len, samples)) < ENOUGH_SEEDS:
        return Estimate(mean, None)
    from scipy.special import stdtrit  # slow to import, and a table of single runs has no need of it

    errors = [variance(sample) / len(sample) for sample in samples]
    if not any(errors):
        return Estimate(mean, 0.0)
    freedom = sum(errors) ** 2 / sum(error**2 / (len(each) - 1) for error, each in zip(errors, samples, strict=True))
    return Estimate(mean, float(stdtrit(freedom, 0.975)) * math.sqrt(sum(errors)))
