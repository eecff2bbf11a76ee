"""What a reader must be told beside a study's scores."""

from collections.abc import Iterable

from bench.phrases import listed, lowered_mean
from bench.studies.results import Study
from bench.studies.values import MEAN_OVER_ALL_CLASSES


def leak_check(study: Study) -> list[str]:
    """Its outcome, good or bad. A study from before there was a check has none."""
    data = study.stored.data
    return [data.leak_check.sentence] if data and data.leak_check else []


def of_rows(study: Study, rows: Iterable[str], protocol: str) -> list[str]:
    rows = [row for row in rows if study.runs(row)]
    return [*_stale(study, rows), *_left_out(study, rows), *classes_at_zero(study, rows, protocol)]


def _stale(study: Study, rows: list[str]) -> list[str]:
    if not (stale := [row for row in rows if study.is_stale(row)]):
        return []
    return [
        f"Stale: {listed(stale)}. Their code, the engine or the labels may have changed since these were scored. "
        "Train or attach them again."
    ]


def _left_out(study: Study, rows: list[str]) -> list[str]:
    counts = {row: len(study.rows[row].left_out) for row in rows}
    stale = [f"{count} of {row}" for row, count in counts.items() if count]
    if not stale:
        return []
    return [f"Stale seeds are left out of the means: {listed(stale)}. They are from older code. Train them again."]


def classes_at_zero(study: Study, rows: list[str], protocol: str) -> list[str]:
    if not rows or protocol not in MEAN_OVER_ALL_CLASSES:
        return []
    scored = study.runs(rows[0])[0].class_ap50.get(protocol, {})
    absent = [name for name in study.data.classes if name not in scored]
    return [lowered_mean([protocol], absent)] if absent else []
