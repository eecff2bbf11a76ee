"""One command at a time makes a dataset or a cache, and clears away what killed commands left half made."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bench.files import delete, partial_files
from bench.workspace import keep_out_of_git


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Hold this while making `path` with `atomic` or `scratch_for`."""
    with _lock(path):
        for left_over in partial_files(path.parent, path.name):
            delete(left_over)
        yield


@contextmanager
def scratch_for(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, under its lock. What is left there is deleted, at the latest by the next command."""
    scratch = path.with_name(f".partial-scratch.{path.name}")
    try:
        yield scratch
    finally:
        delete(scratch)


def out_of_git(folder: Path) -> Path:
    """Have git ignore a dataset's folder, lock and unfinished copies, but not the user's files beside them."""
    keep_out_of_git(folder.parent, "/.partial-*", "/.*.lock", f"/{folder.name}")
    return folder


def sweep(folder: Path, pattern: str = "*") -> None:
    """Delete the unfinished copies on which no command is working."""
    for partial in partial_files(folder, pattern):
        name = partial.name.split(".", 2)[2]
        with suppress(Timeout), _lock(folder / name).acquire(blocking=False):
            delete(partial)


def _lock(path: Path) -> FileLock:
    return FileLock(path.with_name(f".{path.name}.lock"))
