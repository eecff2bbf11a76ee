"""The cells of a study's tables: what we measured, what the paper claims, the verdict and our finding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from bench.errors import unknown
from bench.papers.metrics import OF_DATA, Metric, metric_named
from bench.papers.paper import DIRECTIONS, THE_REST
from bench.phrases import MOST_CLASSES_IN_FULL, listed
from bench.studies import comparability
from bench.studies.contrasts import Contrast, Sample, contrasts, lacks_scenes
from bench.studies.findings import Finding, Findings, contrasts_over, has_enough_seeds
from bench.studies.intervals import ENOUGH_SEEDS, Estimate, estimate
from bench.studies.results import Study
from bench.studies.results_format import StudyTable, Timing
from bench.studies.sentences import seeds_needed
from bench.studies.values import values_of
from bench.studies.verdicts import Range, Verdict, allowing_for_guesses, judge_count, judge_score, judge_speed, sign_of

NO_CLAIM = Verdict(None, "the paper's text gives no number")
FITTED = Verdict("not comparable", "we chose our reading to fit it")


@dataclass(frozen=True)
class Cell:
    row: str
    metric: str
    over: str | None  # the row over which it is a gain; None for a value
    claim: str | None  # as printed, or a direction
    measured: Estimate | None = None
    verdict: Verdict = NO_CLAIM
    finding: Finding | None = None  # on the same two rows, and always in the primary metric
    missing: Sequence[str] = ()  # of the rest, the rows that have no result

    @property
    def kind(self) -> str:
        return "value" if self.over is None else "gain"

    @property
    def reported(self) -> float | None:
        if self.claim is None or self.claim in DIRECTIONS:
            return None
        return round(float(self.claim) * metric_named(self.metric).unit, 9)


def metrics_of(study: Study, table: StudyTable, protocol: str) -> list[str]:
    """The table's columns, with one for each class in place of `classes`."""
    scored = {name: None for run in study.all_runs for name in run.scores}
    if scored and protocol not in scored:
        raise unknown("protocol", protocol, scored)
    return [each for name in table.metrics for each in (_classes(study) if name == "classes" else [name])]


def _classes(study: Study) -> list[str]:
    """Of a long list, only those that have objects to find."""
    names = study.stored.data.classes if study.stored.data else []
    if len(names) > MOST_CLASSES_IN_FULL:
        scored = {name for run in study.all_runs for name in run.class_ap50["coco"]}
        names = [name for name in names if name in scored]
    return [f"class:{name}" for name in names]


def cells(findings: Findings, table: StudyTable, protocol: str) -> list[Cell]:
    """Every value of a table and its gain over the first row, and then any other claim that it makes."""
    study = findings.study
    if table.kind == "data":
        return _of_data(study, table)
    if table.kind == "strides":
        return []
    first = table.rows[0]
    metrics = metrics_of(study, table, protocol)
    claims: dict[tuple[str, str, str | None], str | None] = dict.fromkeys(
        (row, metric, over) for row in table.rows for metric in metrics for over in (None, first) if over != row
    )
    for stated in [] if comparability.is_for_other_data(study, table) else table.claims():
        for name, claim in stated.gains.items():
            # The paper made no claim on the classes of other data.
            classes = _classes(study) if name == "every class" and table.has_its_data else []
            for metric in classes or [name]:
                claims[stated.row, metric, stated.over or None] = claim
    judge = _Judge(findings, table, protocol)
    return [judge.judged(Cell(*key, claim)) for key, claim in claims.items()]


class _Judge:
    """Of the cells of one table."""

    def __init__(self, findings: Findings, table: StudyTable, protocol: str) -> None:
        self.findings, self.study, self.table, self.protocol = findings, findings.study, table, protocol
        self.rows = table.rows
        self.departures = comparability.departures(self.study, table, protocol)
        self.is_own_protocol = protocol == self.study.stored.protocol
        self._samples: dict[str, dict[str, Sample]] = {}
        self._row_findings: dict[str, dict[str, Finding]] = {}

    def samples(self, metric: str) -> dict[str, Sample]:
        """Of the rows that have a result."""
        if metric not in self._samples:
            values = {row: values_of(self.study.rows[row], metric_named(metric), self.protocol) for row in self.rows}
            self._samples[metric] = {row: Sample(each) for row, each in values.items() if each}
        return self._samples[metric]

    def judged(self, cell: Cell) -> Cell:
        metric, samples = metric_named(cell.metric), self.samples(cell.metric)
        others = [row for row in self.rows if row != cell.row and cell.over in (row, THE_REST)]
        rivals = [row for row in others if row in samples]
        missing = [row for row in others if row not in samples]
        if metric.is_score:
            cell = replace(cell, finding=self._finding(cell))
        if cell.row not in samples or (missing and not rivals):
            lacking = missing if cell.row in samples else [cell.row]
            return replace(cell, verdict=self._without_result(metric, lacking))

        cell = replace(cell, measured=self._measured(cell, rivals))
        if metric.is_count:
            verdict = self._of_count(cell, rivals)
        elif metric.source == "latency":
            verdict = self._of_speed(cell, rivals)
        else:
            verdict = self._of_score(cell, rivals, bool(missing))
        if missing:
            verdict = verdict._replace(reason=f"{verdict.reason}; no result for {listed(missing)}")
        return replace(cell, verdict=verdict, missing=missing)

    def _without_result(self, metric: Metric, rows: list[str]) -> Verdict:
        foreign = [label for label in rows if not self.study.rows[label].model]
        if foreign and metric.source == "latency":
            return Verdict("not run", "bench cannot time another framework's model")
        if foreign and metric.source == "cost":
            if getattr(self.study.rows[foreign[0]].trained_cost, metric.key, None):
                return Verdict("not run", f"the cost of {foreign[0]} was stated at another scale than the paper's")
            return Verdict("not run", f"the cost of {foreign[0]} is not stated; give it with --cost")
        if not metric.is_score or not all(map(self.study.runs, rows)):
            return Verdict("not run", f"no result yet for {listed(rows)}")
        if not metric.key:  # every class of the paper's data
            return Verdict("not comparable", "; ".join(self.departures))
        return Verdict("not run", "the data has no such objects")

    def _finding(self, cell: Cell) -> Finding | None:
        """For a gain in the primary metric, and for any other gain that the paper claims."""
        is_wanted = cell.claim or cell.metric == self.study.stored.primary_metric
        if cell.over is None or not is_wanted or not self.is_own_protocol:
            return None
        if cell.over == THE_REST:
            return self.findings.over_the_best(self.rows, cell.row)
        if cell.over not in self._row_findings:
            self._row_findings[cell.over] = self.findings.of_rows(self.rows, cell.over)
        return self._row_findings[cell.over].get(cell.row)

    def _measured(self, cell: Cell, rivals: list[str]) -> Estimate:
        samples = self.samples(cell.metric)
        own = list(samples[cell.row].values)
        if not rivals:
            return estimate(own)
        best = min if metric_named(cell.metric).is_lower_better else max
        rival = best(rivals, key=lambda row: fmean(samples[row].values))
        plain = estimate(own, list(samples[rival].values))
        corrected = self._corrected(cell, rivals, rival)
        return Estimate(plain.mean, corrected.margin) if corrected else plain

    def _corrected(self, cell: Cell, rivals: list[str], best: str) -> Contrast | None:
        """A gain's interval allows for all rows in the primary metric, and where the best rival may have been lucky."""
        is_primary = self.is_own_protocol and cell.metric == self.study.stored.primary_metric
        if is_primary and cell.finding and not self.findings.evidence.departs_from_tables:
            return cell.finding.contrast
        if not is_primary and len(rivals) == 1:
            return None
        control, other = (cell.row, best) if cell.over == THE_REST else (best, cell.row)
        return contrasts_over(self.samples(cell.metric), control).get(other)

    def _of_count(self, cell: Cell, rivals: list[str]) -> Verdict:
        if cell.claim is None or cell.measured is None:
            return NO_CLAIM
        fitted = self.table.fitted
        if isinstance(fitted, dict) and cell.metric in fitted.get(cell.row, ()):
            return FITTED
        verdict = judge_count(cell.measured.mean, cell.claim, metric_named(cell.metric).unit, bool(rivals))
        return allowing_for_guesses(verdict, comparability.guesses_behind(self.study, [cell.row, *rivals], cell.metric))

    def _of_speed(self, cell: Cell, rivals: list[str]) -> Verdict:
        if not rivals:
            return Verdict("not comparable", "the paper's speed is from other hardware")
        rows = [cell.row, *rivals]
        if reason := comparability.why_speeds_differ(self.study, rows):
            return Verdict("not comparable", reason)
        if cell.claim is None:
            return NO_CLAIM
        timings = [timing for row in rows if (timing := self.study.rows[row].latency)]
        own, *others = (_quartiles(timing, cell.metric) for timing in timings)
        gains = [Range(own.low - other.high, own.high - other.low) for other in others]
        verdict = judge_speed(_over_the_best(gains, metric_named(cell.metric)), cell.claim)
        if verdict.name != "differs":
            return verdict
        return allowing_for_guesses(verdict, comparability.guesses_behind(self.study, rows, cell.metric))

    def _of_score(self, cell: Cell, rivals: list[str], lacks_rivals: bool) -> Verdict:
        stale = [f"the result of {row} is stale" for row in (cell.row, *rivals) if self.study.is_stale(row)]
        if reasons := [*self.departures, *stale]:
            return Verdict("not comparable", "; ".join(reasons))
        if cell.claim is None or cell.measured is None:
            return NO_CLAIM
        claim, metric = cell.claim, metric_named(cell.metric)
        if comparability.is_rebuilt(self.study, self.table):
            if not (rivals and sign_of(claim)):
                return Verdict("not comparable", "we rebuilt the data, so only directions are judged")
            claim = "higher" if sign_of(claim) > 0 else "lower"

        found = self._contrasts(cell, rivals)
        if found is None or cell.measured.margin is None:
            return Verdict("inconclusive", f"fewer than {ENOUGH_SEEDS} seeds")
        interval = Range.around(cell.measured.mean, cell.measured.margin)
        if len(rivals) > 1:
            interval = _over_the_best([Range.around(each.mean, each.margin) for each in found], metric)
        one_run = _over_the_best([Range.around(each.mean, each.one_run_margin) for each in found], metric)
        if lacks_rivals:  # one of those may be the best
            one_run = one_run._replace(high=math.inf) if metric.is_lower_better else one_run._replace(low=-math.inf)

        name, reason = judge_score(interval, one_run, claim, metric.unit, bool(rivals))
        if name == "differs" and self.study.stored.guesses:
            reason += ", under our reading"
        if name == "inconclusive" and len(rivals) == 1 and sign_of(claim) and not interval.sign:
            shown, gain = self._corrected(cell, rivals, rivals[0]) or found[0], cell.reported or cell.measured.mean
            needed = "more scored scenes" if lacks_scenes(shown, gain) else seeds_needed(shown, gain)
            reason += f"; it would take {needed}"
        return Verdict(name, reason)

    def _contrasts(self, cell: Cell, rivals: list[str]) -> list[Contrast] | None:
        """The row's gain over each rival or, without one, its score. The noise is pooled over the table's rows."""
        samples = {row: sample for row, sample in self.samples(cell.metric).items() if has_enough_seeds(sample)}
        if not {cell.row, *rivals} <= samples.keys():
            return None
        only = dict(zip(samples, np.eye(len(samples)), strict=True))
        weights = [only[cell.row] - only[rival] for rival in rivals] or [only[cell.row]]
        return contrasts(list(samples.values()), np.array(weights))


def _over_the_best(gains: list[Range], metric: Metric) -> Range:
    """From ranges that hold together, one for each rival, that of the gain over whichever is best."""
    worst = max if metric.is_lower_better else min
    return Range(worst(each.low for each in gains), worst(each.high for each in gains))


def _quartiles(timing: Timing, metric: str) -> Range:
    fast, slow = timing.quartiles_ms
    return Range(fast, slow) if metric == "ms" else Range(1000 * timing.batch / slow, 1000 * timing.batch / fast)


def _of_data(study: Study, table: StudyTable) -> list[Cell]:
    data = study.stored.data
    found = []
    for name, metric in OF_DATA.items():
        claim = table.values.get(name)
        cell = Cell(table.data, name, None, claim if isinstance(claim, str) else None)
        if data is None:
            found.append(replace(cell, verdict=Verdict("not run", "the data is missing")))
        elif name in data.statistics:
            value = data.statistics[name]
            verdict = _of_statistic(study, table, cell, value, metric.unit)
            found.append(replace(cell, measured=Estimate(value, None), verdict=verdict))
    return found


def _of_statistic(study: Study, table: StudyTable, cell: Cell, value: float, unit: float) -> Verdict:
    if not table.has_its_data:
        return Verdict("not comparable", f"the data is {study.data.name}, not {table.data}")
    if cell.metric in table.fitted:
        return FITTED
    if cell.claim is None:
        return NO_CLAIM
    guesses = ["the data"] if comparability.is_rebuilt(study, table) else []
    return allowing_for_guesses(judge_count(value, cell.claim, unit), guesses)
