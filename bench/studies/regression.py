"""The effect of each change, by least squares over all rows.

A design has a line for each row and a column for each change, with 1 where the row has the change.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bench.studies.contrasts import ALPHA, Sample, pooled_variance

NO_NOISE = 1e-20  # equal scores have a variance below this, from rounding


class Fit(NamedTuple):
    weights: list[np.ndarray | None]  # of the rows' means in each effect; None where the rows cannot give it
    p_value: float | None  # of the test that the effects add up; None where no row is left over to test it
    depends: list[bool]  # whether each effect depends on the other changes


def weights_of_effects(design: np.ndarray, seeds: np.ndarray) -> list[np.ndarray | None]:
    with_intercept = _with_intercept(design)
    root = np.sqrt(seeds)
    solution = np.linalg.pinv(root[:, None] * with_intercept) * root
    is_estimable = np.isclose((solution @ with_intercept).diagonal(), 1)
    return [weights if ok else None for weights, ok in zip(solution[1:], is_estimable[1:], strict=True)]


def fit(design: np.ndarray, samples: Sequence[Sample]) -> Fit:
    rows, changes = design.shape
    seeds = np.array([len(sample.values) for sample in samples])
    p_value = _p_value(design, np.eye(rows), samples)
    if p_value is None or p_value >= ALPHA:
        return Fit(weights_of_effects(design, seeds), p_value, [False] * changes)

    weights, depends = [], []
    for change in range(changes):
        others = [other for other in range(changes) if other != change]
        # Otherwise what two other changes do together would be credited to this one.
        adjusted = _with_products(design, list(combinations(others, 2)))
        weights.append(weights_of_effects(adjusted, seeds)[change])
        own_p_value = _p_value(design, _with_products(design, [(change, other) for other in others]), samples)
        depends.append(own_p_value is not None and own_p_value < ALPHA)
    return Fit(weights, p_value, depends)


def _with_intercept(design: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(design)), design])


def _with_products(design: np.ndarray, pairs: list[tuple[int, int]]) -> np.ndarray:
    return np.column_stack([design, *(design[:, one] * design[:, two] for one, two in pairs)])


def _p_value(smaller: np.ndarray, larger: np.ndarray, samples: Sequence[Sample]) -> float | None:
    """Of the F test that the larger design explains the rows' means no better than the smaller."""
    from scipy import stats  # slow to import

    root = np.sqrt([len(sample.values) for sample in samples])
    means = root * [np.mean(sample.values) for sample in samples]

    def misfit(design: np.ndarray) -> tuple[float, int]:
        weighted = root[:, None] * _with_intercept(design)
        effects, _, rank, _ = np.linalg.lstsq(weighted, means)
        return float(np.square(means - weighted @ effects).sum()), int(rank)

    (before, fewer), (after, more) = misfit(smaller), misfit(larger)
    noise, freedom = pooled_variance(samples)
    if more == fewer or noise < NO_NOISE:
        return None
    return float(stats.f.sf((before - after) / (more - fewer) / noise, more - fewer, freedom))
