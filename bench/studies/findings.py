"""Does a change help on this data? The answer for each change, and for each row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from bench.studies import regression
from bench.studies.changes import Term, design_of, pairs_of, terms_of
from bench.studies.contrasts import Contrast, Sample, contrasts, gains_over
from bench.studies.evidence import Evidence
from bench.studies.intervals import ENOUGH_SEEDS, Estimate
from bench.studies.results import Study

NEGLIGIBLE = 0.005
LEARNT = 0.01  # below this score, rows agree only because none of them finds anything
CARRIED = 0.25  # one class carries a gain if that of the other classes is less than this share of it
ROUNDING = 1e-9  # a smaller weight is zero

Outcome = Literal["helps", "hurts", "negligible", "unknown"]


class CostGain(NamedTuple):
    amount: float
    share: float  # of the cost without the change


@dataclass(frozen=True)
class Finding:
    subject: str  # a change, or a row
    over: str | None  # for a row, the one that it is held against
    mean: float
    contrast: Contrast | None  # None with too few seeds
    has_learnt: bool
    costs: dict[str, CostGain]  # `params` and `gflops` of the scored models, where they are known
    doubts: list[str]
    options: list[str]  # of the changes that it is about, where the study sets any
    carried_by: str | None  # the class that has nearly all of the gain or loss
    pairs: dict[tuple[str, str], float] = field(default_factory=dict)  # a change's gain from one row to another
    depends: bool = False  # on the other changes

    @property
    def gain(self) -> Estimate:
        return Estimate(self.mean, self.contrast.margin if self.contrast else None)

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.gain) if self.has_learnt else "unknown"


class Effects(NamedTuple):
    findings: list[Finding]
    rows: list[str]  # that they rest on
    left_out: list[str]  # rows with too few seeds
    untold: list[str]  # changes whose effect cannot be told from what the others do together
    p_value: float | None  # of the test that the effects add up


def outcome_of(gain: Estimate) -> Outcome:
    if gain.margin is None:
        return "unknown"
    if abs(gain.mean) + gain.margin <= NEGLIGIBLE:
        return "negligible"
    if not gain.excludes_zero:
        return "unknown"
    return "helps" if gain.mean > 0 else "hurts"


def has_enough_seeds(sample: Sample) -> bool:
    return len(sample.values) >= ENOUGH_SEEDS


def contrasts_over(samples: dict[str, Sample], control: str, scenes: float = 0) -> dict[str, Contrast]:
    """Each other row's gain over one row, by Dunnett's method. Rows with too few seeds have none."""
    rows = [row for row, sample in samples.items() if has_enough_seeds(sample)]
    if control not in rows or len(rows) < 2:
        return {}
    found = contrasts([samples[row] for row in rows], gains_over(rows.index(control), len(rows)), scenes)
    return dict(zip([row for row in rows if row != control], found, strict=True))


class Findings:
    """Those of one study, in its primary metric."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.evidence = Evidence(study)
        # A row that scores another's runs in another way is no evidence of its own.
        rows = [label for label, row in study.rows.items() if not row.of]
        self.samples = {row: sample for row in rows if (sample := self.evidence.sample(row))}

    def of_rows(self, rows: Sequence[str], over: str) -> dict[str, Finding]:
        """Each other row against one, with intervals that hold together."""
        samples = {row: self.samples[row] for row in rows if row in self.samples}
        if over not in samples:
            return {}
        found = contrasts_over(samples, over, self.evidence.scenes)
        return {
            row: self._finding(row, over, {row: 1, over: -1}, found.get(row), [(over, row)])
            for row in samples
            if row != over
        }

    def over_the_best(self, rows: Sequence[str], row: str) -> Finding | None:
        """One row against whichever other is best. That one may have been lucky, so the interval allows for all."""
        samples = {each: self.samples[each] for each in rows if each in self.samples}
        if row not in samples or len(samples) < 2:
            return None
        best = max((each for each in samples if each != row), key=lambda each: fmean(samples[each].values))
        contrast = contrasts_over(samples, row, self.evidence.scenes).get(best)
        turned = replace(contrast, mean=-contrast.mean) if contrast else None
        return self._finding(row, best, {row: 1, best: -1}, turned, [(best, row)])

    @cached_property
    def effects(self) -> Effects:
        """Of each change. Competitors and sweeps take no part."""
        stored = self.study.stored
        swept = {row for plot in stored.plots.values() if plot.sweep for row in plot.sweep.values}
        own = [row for row in self.samples if row not in {*swept, *stored.competitors}]
        repeated = [row for row in own if has_enough_seeds(self.samples[row])]
        rows = repeated if len(repeated) > 1 else own
        terms = terms_of({row: stored.rows[row] for row in rows}) if rows else []
        if not terms:
            return Effects([], rows, [], [], None)

        samples = [self.samples[row] for row in rows]
        design = design_of(terms, rows)
        if rows == repeated:
            fit = regression.fit(design, samples)
        else:
            fit = regression.Fit(regression.weights_of_effects(design, np.ones(len(rows))), None, [False] * len(terms))
        told = {term: weights for term, weights in zip(terms, fit.weights, strict=True) if weights is not None}
        found = {}
        if told and rows == repeated:
            found = dict(zip(told, contrasts(samples, np.array([*told.values()]), self.evidence.scenes), strict=True))

        findings = [
            self._effect(term, terms, dict(zip(rows, told[term], strict=True)), found.get(term), depends)
            for term, depends in zip(terms, fit.depends, strict=True)
            if term in told
        ]
        left_out = [row for row in own if row not in rows]
        return Effects(findings, rows, left_out, [term.name for term in terms if term not in told], fit.p_value)

    def _effect(
        self, term: Term, terms: list[Term], weights: dict[str, float], contrast: Contrast | None, depends: bool
    ) -> Finding:
        rows = list(weights)
        used = {row: float(weight) for row, weight in weights.items() if abs(weight) > ROUNDING}
        over = rows[0] if term.is_a_row else None
        return self._finding(term.name, over, used, contrast, pairs_of(term, terms, rows), depends)

    def _finding(
        self,
        subject: str,
        over: str | None,
        weights: dict[str, float],
        contrast: Contrast | None,
        pairs: list[tuple[str, str]],
        depends: bool = False,
    ) -> Finding:
        means = {row: fmean(sample.values) for row, sample in self.samples.items()}
        mean = sum(weight * means[row] for row, weight in weights.items())
        # Costs do not quite add up, so they are read off two rows where there are such.
        cost_weights = {pairs[0][0]: -1.0, pairs[0][1]: 1.0} if pairs else weights
        return Finding(
            subject=subject,
            over=over,
            mean=mean,
            contrast=contrast,
            has_learnt=max(means[row] for row in weights) >= LEARNT,
            costs=self._costs(cost_weights),
            doubts=self.evidence.doubts(weights),
            options=self._options(weights),
            carried_by=self._carrier(weights, mean),
            pairs={(before, after): means[after] - means[before] for before, after in pairs},
            depends=depends,
        )

    def _options(self, weights: dict[str, float]) -> list[str]:
        """Those that do not cancel out between the rows."""
        totals: dict[str, float] = defaultdict(float)
        for row, weight in weights.items():
            for option in self.study.options(row):
                totals[option] += weight
        return [option for option, total in totals.items() if abs(total) > ROUNDING]

    def _costs(self, weights: dict[str, float]) -> dict[str, CostGain]:
        costs = {}
        for key in ("params", "gflops"):
            counts = {row: getattr(self.study.rows[row].trained_cost, key, 0) for row in weights}
            if all(counts.values()):
                amount = sum(weight * counts[row] for row, weight in weights.items())
                without = counts[min(weights, key=weights.__getitem__)]
                costs[key] = CostGain(amount, amount / without)
        return costs

    def _carrier(self, weights: dict[str, float], mean: float) -> str | None:
        by_row = {row: self.evidence.by_class(row) for row in weights}
        classes = [name for name in next(iter(by_row.values())) if all(name in each for each in by_row.values())]
        if len(classes) < 2:
            return None
        gains = np.sign(mean) * np.array([sum(weights[row] * by_row[row][name] for row in weights) for name in classes])
        others = np.delete(gains, gains.argmax())
        return classes[gains.argmax()] if gains.mean() > 0 and others.mean() < CARRIED * gains.mean() else None
