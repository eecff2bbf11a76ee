"""Holds each cell of a table against what the paper reports for it."""

import math
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Any, NamedTuple

from bench.errors import unknown
from bench.studies.results import Study

ENOUGH_SEEDS = 3
TOLERANCE = 0.01  # a reported score differs if it lies more than a point outside the interval
NARROW = 0.02  # and matches if it does not, and the interval reaches at most two points either way


class Metric(NamedTuple):
    heading: str
    key: str  # in a protocol's figures, or in a cost
    unit: float  # what 1 in print stands for
    is_count: bool = False


METRICS = {
    "P": Metric("P", "P", 0.01),
    "R": Metric("R", "R", 0.01),
    "mAP50": Metric("mAP50", "AP50", 0.01),
    "mAP": Metric("mAP", "AP", 0.01),
    "params": Metric("Params (M)", "params", 1e6, is_count=True),
    "gflops": Metric("GFLOPs", "gflops", 1, is_count=True),
}


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # half of the 95% t interval over seeds, where there are enough


@dataclass(frozen=True)
class Cell:
    row: str
    metric: str
    kind: str  # "value", or "gain" over the table's first row
    measured: Estimate | None
    claim: str | None  # as printed, or "higher"
    verdict: str | None
    reason: str

    @property
    def reported(self) -> float | None:
        return None if self.claim in (None, "higher") else round(float(self.claim) * METRICS[self.metric].unit, 9)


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


def judge_count(measured: float, claim: str, unit: float) -> tuple[str, str]:
    if claim == "higher":
        return ("matches", "it is higher") if measured > 0 else ("differs", "it is not higher")
    digits = len(claim.partition(".")[2])
    if round(measured / unit, digits) == float(claim):
        return "matches", "the printed digits agree"
    return "differs", "the printed digits are off"


def judge_score(measured: Estimate, claim: str, kind: str) -> tuple[str, str]:
    mean, margin = measured
    if margin is None:
        return "inconclusive", f"fewer than {ENOUGH_SEEDS} seeds"
    reported = None if claim == "higher" else float(claim) / 100
    if reported is not None and abs(mean - reported) > margin + TOLERANCE:
        return "differs", "the reported number is more than a point outside the interval"
    if kind == "value":
        return ("matches", "the interval fits") if margin <= NARROW else ("inconclusive", "the interval is too wide")
    if abs(mean) <= margin:
        return "inconclusive", "the interval holds zero"
    if (mean > 0) == (reported is None or reported > 0):
        return "matches", "the interval lies on the claimed side of zero"
    return "differs", "the interval lies on the other side of zero"


def departures(study: Study, protocol: str) -> list[str]:
    own = study.results["protocol"]
    return study.results["departures"] + ([f"the protocol is {protocol}, not {own}"] if protocol != own else [])


def cells(study: Study, table: dict[str, Any], protocol: str) -> list[Cell]:
    """Every value and gain of a table. A metric that the protocol does not have is left out."""
    scored = [run["scores"] for row in study.results["rows"] for run in study.runs(row)]
    if lacking := next((each for each in scored if protocol not in each), None):
        raise unknown("protocol", protocol, lacking)
    scores = scored[0] if scored else None
    metrics = [
        name
        for name in table["metrics"]
        if METRICS[name].is_count or not scores or METRICS[name].key in scores[protocol]
    ]
    return [
        _cell(study, table, protocol, row, metric, kind)
        for row in table["rows"]
        for metric in metrics
        for kind in (("value",) if row == table["rows"][0] else ("value", "gain"))
    ]


def _cell(study: Study, table: dict[str, Any], protocol: str, row: str, name: str, kind: str) -> Cell:
    metric, results = METRICS[name], study.results

    def values(row: str) -> list[float]:
        if metric.is_count:
            return [results["rows"][row]["cost"][metric.key]]
        return [run["scores"][protocol][metric.key] for run in study.runs(row)]

    claim = table.get(f"{kind}s", {}).get(row, {}).get(name)
    samples = [values(row)] if kind == "value" else [values(row), values(table["rows"][0])]
    if not all(samples):
        return Cell(row, name, kind, None, claim, "not run", "no result yet")
    measured = estimate(*samples)
    if not metric.is_count and (reasons := departures(study, protocol)):
        return Cell(row, name, kind, measured, claim, "not comparable", "; ".join(reasons))
    if claim is None:
        return Cell(row, name, kind, measured, None, None, "the paper's text gives no number")

    if metric.is_count:
        verdict, reason = judge_count(measured.mean, claim, metric.unit)
        is_guessed = any(change in results["guesses"] for change in results["rows"][row]["changes"])
    else:
        verdict, reason = judge_score(measured, claim, kind)
        is_guessed = bool(results["guesses"])
    caveat = ", under our reading" if is_guessed and verdict == "differs" else ""
    return Cell(row, name, kind, measured, claim, verdict, reason + caveat)
