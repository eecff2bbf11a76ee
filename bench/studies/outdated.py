"""Finds the rows of a stored study whose code or engine has changed since it was written."""

from pathlib import Path

from bench.errors import InputError
from bench.models.model_files.source import is_model_file
from bench.models.registry import parts_of
from bench.papers.library import Library
from bench.studies.results_format import Result, RowResults
from bench.training.record import Code
from bench.training.runs import Run, engine_for, is_current


def outdated_rows(rows: dict[str, RowResults], runs_folder: Path, library: Library) -> set[str]:
    verdicts: dict[str, bool] = {}  # a row's seeds share their code
    outdated = set()
    for label, row in rows.items():
        for result in row.runs:
            origin = _origin_of(result, runs_folder, library)
            if origin is None:
                continue
            origin = (_with_file_of(row, origin[0]), *origin[1:])
            if repr(origin) not in verdicts:
                verdicts[repr(origin)] = _may_be_current(*origin, library)
            if not verdicts[repr(origin)]:
                outdated.add(label)
    return outdated


def _origin_of(result: Result, runs_folder: Path, library: Library) -> tuple[str, int, Code | None] | None:
    """Its model, engine and code. None for a competitor, and for a result that keeps none and whose run is gone."""
    if result.key is None:
        return None
    if result.model and result.identity:
        return result.model, result.identity.engine, result.code
    try:
        facts = Run.open(runs_folder / result.key, library).facts
    except InputError:
        return None
    return facts.model, facts.identity.engine, facts.code


def _with_file_of(row: RowResults, model: str) -> str:
    """Two model files of one content share their runs. It is the row's own that must not have changed."""
    base = parts_of(row.model or model)[0]
    return "+".join([base, *parts_of(model)[1:]]) if is_model_file(base) else model


def _may_be_current(model: str, engine: int, code: Code | None, library: Library) -> bool:
    """Code that is absent from this workspace has not been seen to change."""
    if code and code.external:
        needed = {code.external.paper}
    else:
        needed = {part.partition(".")[0] for part in parts_of(model) if "." in part and not is_model_file(part)}
    if needed <= library.papers.keys():
        return is_current(model, engine, code, library)
    return engine == engine_for(code)
