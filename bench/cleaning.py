"""Frees disk space in a workspace: the cache, and the runs that no study would use again."""

from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from bench.data.predictions import run_folder
from bench.files import delete
from bench.progress import note
from bench.studies.slurm import SUBMITTED
from bench.training import runs, watching
from bench.training.job import LAST_WEIGHTS
from bench.workspace import Location, Workspace

RUN_FILES = (
    *(runs.RECORD, runs.WEIGHTS, runs.CHECKPOINT, runs.TRAINED_ON, runs.LOCK, runs.LOG, runs.FAILED, runs.WORK),
    *(LAST_WEIGHTS, watching.HISTORY, watching.EVENTS, run_folder.FILES, SUBMITTED, ".partial-*"),
)


class Removable(NamedTuple):
    path: Path
    about: str
    bytes: int


def clean(delete_them: bool = False, workspace: Location = ".") -> list[Removable]:
    """The cache and the stale runs, which stay where they are unless `delete_them`. `reports/` is never touched."""
    place = Workspace(workspace)
    found = []
    cached = _cached_files(place)
    if cached:
        found.append(Removable(place.cache, "the cache, which is filled again as needed", sum(map(_bytes, cached))))
    if delete_them:
        for path in cached:
            delete(path)

    for run in runs.list_runs(workspace):
        if run.state != "stale":
            continue
        if strangers := _strangers_in(run.folder):
            note(f"{run.folder} is stale, but stays, since bench did not make its {strangers[0].name}.")
            continue
        removable = Removable(run.folder, f"stale: {run.facts.model} on {run.facts.data.name}", _bytes(run.folder))
        if not delete_them or _delete_run(run.folder):
            found.append(removable)
    return found


def _cached_files(workspace: Workspace) -> list[Path]:
    """Without the locks, which other commands may hold."""
    if not (workspace.root / "data" / "cache").is_dir():  # asking for `cache` would make it
        return []
    return [path for path in workspace.cache.iterdir() if path.name != ".gitignore" and path.suffix != ".lock"]


def _strangers_in(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if not any(path.match(pattern) for pattern in RUN_FILES)]


def _delete_run(folder: Path) -> bool:
    """Unless a command has just begun to train it."""
    try:
        with FileLock(folder / runs.LOCK, blocking=False):
            # The record goes last, so that a run which is only half deleted is found again.
            for path in sorted(folder.iterdir(), key=lambda path: path.name == runs.RECORD):
                if path.name != runs.LOCK:
                    delete(path)
    except Timeout:
        return False
    delete(folder)
    return True


def _bytes(path: Path) -> int:
    if path.is_dir() and not path.is_symlink():
        return sum(map(_bytes, path.iterdir()))
    return path.lstat().st_size
