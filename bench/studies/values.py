"""Where the value of each metric lies in a study's results."""

from statistics import fmean

from bench.papers.metrics import Metric
from bench.studies.results_format import Result, RowResults

MEAN_OVER_ALL_CLASSES = ("dota", "dota-v1.5", "voc")
STAND_INS = {"P": "yolov5", "R": "yolov5", "AP": "aitod"}  # whose metric is shown where a protocol has no such one


def protocol_of(metric: Metric, protocol: str, runs: list[Result]) -> str:
    """The protocol that gives the metric in a table under `protocol`."""
    if metric.protocol:
        return metric.protocol
    has_stand_in = metric.source == "scores" and metric.key in STAND_INS
    if has_stand_in and runs and not any(metric.key in run.scores.get(protocol, ()) for run in runs):
        return STAND_INS[metric.key]
    return protocol


def values_of(row: RowResults, metric: Metric, protocol: str) -> list[float]:
    """One for each seed, or just one for a count or a time. It is empty where there is nothing to show."""
    if metric.source in ("cost", "latency"):
        measured = row.cost if metric.source == "cost" else row.latency
        values = [getattr(measured, metric.key) if measured else None]
    else:
        values = [_of_run(run, metric, protocol_of(metric, protocol, [run])) for run in row.runs]
    known = [value for value in values if value is not None]
    return known if len(known) == len(values) else []


def _of_run(run: Result, metric: Metric, protocol: str) -> float | None:
    if protocol not in run.scores:  # a stale result, from labels for which the protocol was not scored
        return None
    match metric.source:
        case "lead":
            return _lead(metric.key.split(","), run.class_ap50[protocol])
        case "class":
            return run.class_ap50[protocol].get(metric.key)
        case "history":
            return run.history[-1].get(metric.key) if run.history else None
        case "extras":
            return run.extras.get(metric.key)
    return run.scores[protocol].get(metric.key)


def _lead(classes: list[str], ap50: dict[str, float]) -> float | None:
    others = [value for name, value in ap50.items() if name not in classes]
    if not others or any(name not in ap50 for name in classes):
        return None
    return fmean(ap50[name] for name in classes) - fmean(others)
