"""Holds each cell of a table against what the paper reports for it."""

from dataclasses import dataclass, replace
from statistics import fmean

from bench.errors import unknown
from bench.papers.metrics import OF_DATA, metric_named
from bench.papers.paper import DIRECTIONS, THE_REST
from bench.phrases import MOST_CLASSES_IN_FULL
from bench.studies.intervals import ENOUGH_SEEDS, MOST_SEEDS, Estimate, estimate, seeds_to_settle
from bench.studies.results import Study
from bench.studies.results_format import StudyTable
from bench.studies.values import values_of

TOLERANCE = 0.01  # a reported score differs if it lies more than a point outside the interval
NARROW = 0.02  # and matches if it does not, and the interval reaches at most two points either way


@dataclass(frozen=True)
class Cell:
    row: str
    metric: str
    over: str | None  # the row over which it is a gain; None for a value
    claim: str | None  # as printed, or a direction
    measured: Estimate | None = None
    verdict: str | None = None
    reason: str = "the paper's text gives no number"

    @property
    def kind(self) -> str:
        return "value" if self.over is None else "gain"

    @property
    def reported(self) -> float | None:
        if self.claim is None or self.claim in DIRECTIONS:
            return None
        return round(float(self.claim) * metric_named(self.metric).unit, 9)


def judge_count(measured: float, claim: str, unit: float) -> tuple[str, str]:
    if claim in DIRECTIONS:
        return ("matches", f"it is {claim}") if measured * DIRECTIONS[claim] > 0 else ("differs", f"it is not {claim}")
    digits = len(claim.partition(".")[2])
    if round(measured / unit, digits) == float(claim):
        return "matches", "the printed digits agree"
    return "differs", "the printed digits are off"


def judge_score(measured: Estimate, claim: str, kind: str) -> tuple[str, str]:
    mean, margin = measured
    if margin is None:
        return "inconclusive", f"fewer than {ENOUGH_SEEDS} seeds"
    reported = DIRECTIONS.get(claim) or float(claim) / 100
    if claim not in DIRECTIONS and abs(mean - reported) > margin + TOLERANCE:
        return "differs", "the reported number is more than a point outside the interval"
    if kind == "value" or not reported:
        return ("matches", "the interval fits") if margin <= NARROW else ("inconclusive", "the interval is too wide")
    if abs(mean) <= margin:
        return "inconclusive", "the interval holds zero"
    if mean * reported > 0:
        return "matches", "the interval lies on the claimed side of zero"
    return "differs", "the interval lies on the other side of zero"


def departures(study: Study, table: StudyTable, protocol: str) -> list[str]:
    own = study.stored.protocol
    if protocol == own:
        return list(table.departures)
    return [*table.departures, f"the protocol is {protocol}, not {own}"]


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


def cells(study: Study, table: StudyTable, protocol: str) -> list[Cell]:
    """Every value of a table and its gain over the first row, and then any other claim that it makes."""
    if table.kind == "data":
        return [_of_data(study, table, name) for name in OF_DATA]
    if table.kind == "strides":
        return []
    first = table.rows[0]
    metrics = metrics_of(study, table, protocol)
    claims: dict[tuple[str, str, str | None], str | None] = dict.fromkeys(
        (row, metric, over) for row in table.rows for metric in metrics for over in (None, first) if over != row
    )
    for stated in table.claims():
        for name, claim in stated.gains.items():
            classes = _classes(study) if name == "every class" else []
            for metric in classes or [name]:
                claims[stated.row, metric, stated.over or None] = claim
    return [_judged(study, table, protocol, Cell(*key, claim)) for key, claim in claims.items()]


def _judged(study: Study, table: StudyTable, protocol: str, cell: Cell) -> Cell:
    metric = metric_named(cell.metric)
    guesses = study.stored.guesses
    rivals = [row for row in table.rows if row != cell.row] if cell.over == THE_REST else filter(None, [cell.over])
    rows = [cell.row, *rivals]
    own, *others = samples = [values_of(study.rows[row], metric, protocol) for row in rows]
    if lacking := [row for row, sample in zip(rows, samples, strict=True) if not sample]:
        is_run = not metric.is_count and metric.source != "latency" and all(map(study.runs, lacking))
        reason = "the data has no such objects" if is_run else f"no result yet for {', '.join(lacking)}"
        if metric.source in ("cost", "latency") and any(not study.rows[row].model for row in lacking):
            reason = "a competitor's predictions do not tell its cost"
        return replace(cell, verdict="not run", reason=reason)
    best = min if metric.is_lower_better else max
    rival = best(others, key=fmean) if others else None
    measured = estimate(own, rival)

    reasons = []
    if metric.source == "latency":
        reasons = ["the paper's speed is from other hardware"]
    elif not metric.is_count:
        reasons = departures(study, table, protocol)
        reasons += [f"the result of {row} is stale" for row in rows if study.is_stale(row)]
    if reasons:
        return replace(cell, measured=measured, verdict="not comparable", reason="; ".join(reasons))
    if cell.claim is None:
        return replace(cell, measured=measured)
    if metric.is_count:
        verdict, reason = judge_count(measured.mean, cell.claim, metric.unit)
        is_guessed = any(change in guesses for row in rows for change in study.rows[row].changes)
    else:
        verdict, reason = judge_score(measured, cell.claim, cell.kind)
        is_guessed = bool(guesses)
        if verdict == "inconclusive" and rival and measured.margin is not None and cell.reported != 0:
            seeds = seeds_to_settle(own, rival, cell.reported or measured.mean)
            reason += f"; about {seeds} seeds would settle it" if seeds else f"; {MOST_SEEDS} seeds would not settle it"
    return replace(cell, measured=measured, verdict=verdict, reason=_qualified(verdict, reason, is_guessed))


def _qualified(verdict: str, reason: str, is_guessed: bool) -> str:
    return reason + (", under our reading" if is_guessed and verdict == "differs" else "")


def _of_data(study: Study, table: StudyTable, name: str) -> Cell:
    data = study.stored.data
    claim = table.values.get(name)
    cell = Cell(table.data, name, None, claim if isinstance(claim, str) else None)
    if data is None or name not in data.statistics:
        return replace(cell, verdict="not run", reason="the data is missing")
    value = data.statistics[name]
    cell = replace(cell, measured=Estimate(value, None))
    if not table.has_its_data:
        return replace(cell, verdict="not comparable", reason=f"the data is {data.name}, not {table.data}")
    if name in table.fitted:
        return replace(cell, verdict="not comparable", reason="we fitted it")
    if cell.claim is None:
        return cell
    verdict, reason = judge_count(value, cell.claim, OF_DATA[name].unit)
    return replace(cell, verdict=verdict, reason=_qualified(verdict, reason, "data" in study.stored.guesses))
