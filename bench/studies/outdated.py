"""Finds the rows of a stored study whose code or engine has changed since it was written."""

from contextlib import suppress
from typing import Any

from bench import papers
from bench.errors import InputError
from bench.files import digest
from bench.training.runs import ENGINE_VERSION, Run
from bench.workspace import Workspace

OF_THE_CODE = ("model", "identity", "code")  # the parts of a run's record that tell, and that a result keeps


def outdated_rows(rows: dict[str, Any], workspace: Workspace) -> set[str]:
    try:
        papers.look_in(workspace.root)
    except InputError:  # a slip in some paper.yaml must not hide the stored results
        return set()
    is_current: dict[str, bool] = {}  # a row's seeds share their code
    outdated = set()
    for label, row in rows.items():
        for run in filter(None, (_run_of(result, workspace) for result in row["runs"])):
            code = digest([run.record["model"], run.record["identity"]["engine"], run.record.get("code")])
            if code not in is_current:
                is_current[code] = _may_be_current(run)
            if not is_current[code]:
                outdated.add(label)
    return outdated


def _run_of(result: dict[str, Any], workspace: Workspace) -> Run | None:
    """None for a competitor, and for a result that keeps no code and whose run is gone."""
    if not result["key"]:
        return None
    folder = workspace.runs / result["key"]
    if "identity" in result:
        return Run(folder, result)
    with suppress(InputError):
        return Run.open(folder)
    return None


def _may_be_current(run: Run) -> bool:
    """Code that is absent from this workspace has not been seen to change."""
    needed = {part.partition(".")[0] for part in run.record["model"].split("+") if "." in part}
    if needed <= papers.installed().keys():
        return run.is_current
    return run.record["identity"]["engine"] == ENGINE_VERSION
