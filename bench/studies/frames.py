"""A study's results as a pandas frame, with one row a measurement."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from bench.papers.metrics import METRICS
from bench.studies.results_format import Result, RowResults

if TYPE_CHECKING:
    import pandas as pd

    from bench.studies.results import Study

_AS_IN_TABLES = {"AP50": "mAP50", "AP": "mAP"}


class Measurement(NamedTuple):
    row: str
    seed: int | None  # None for a count or a time
    protocol: str | None
    metric: str
    value: float | None
    stale: bool


def frame_of(study: "Study") -> "pd.DataFrame":
    import pandas as pd  # slow to import, and no command needs it

    measurements = []
    for label, row in study.rows.items():
        is_stale = study.is_stale(label)
        for run in row.runs:
            measurements += [Measurement(label, run.seed, *each, is_stale) for each in _scores(run)]
        measurements += [Measurement(label, None, None, *each, is_stale) for each in _costs(row)]
    known = [each for each in measurements if each.value is not None]
    return pd.DataFrame(known, columns=Measurement._fields).astype({"seed": "Int64", "value": float})


def _scores(run: Result) -> Iterator[tuple[str, str, float | None]]:
    for protocol, metrics in run.scores.items():
        for name, value in metrics.items():
            yield protocol, _AS_IN_TABLES.get(name, name), value
        for name, value in run.class_ap50[protocol].items():
            yield protocol, f"class:{name}", value


def _costs(row: RowResults) -> Iterator[tuple[str, float | None]]:
    """Those of the model that was scored."""
    for name, metric in METRICS.items():
        if metric.source == "cost" and row.trained_cost:
            yield name, getattr(row.trained_cost, metric.key)
        elif metric.source == "latency" and row.latency:
            yield name, getattr(row.latency, metric.key)
