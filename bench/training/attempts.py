"""How any run begins, whoever trains it: its lock, its log and its first record."""

import platform
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from bench.data.dataset import Dataset
from bench.data.pixels.images import stated_conversion
from bench.files import partial_files
from bench.progress import logged, note
from bench.training import runs
from bench.training.devices import hardware
from bench.training.recipe import Recipe
from bench.training.record import FORMAT, Code, Environment, Identity, Started, TrainingData


@contextmanager
def claimed(folder: Path, title: str) -> Iterator[None]:
    """Holds a run's lock, after waiting for any other command that has it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / runs.LOCK)
    try:
        lock.acquire(timeout=0.5)  # a listing holds it for a moment
    except Timeout:
        note(f"{title}: another command is training this run. Waiting for it.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def attempt(folder: Path) -> Iterator[None]:
    """One try at a run that is `claimed`. What earlier tries left is cleared, and this one is logged."""
    runs.note_damage(folder)
    for left_over in (folder / runs.FAILED, *partial_files(folder)):
        if left_over.is_dir():
            shutil.rmtree(left_over)
        left_over.unlink(missing_ok=True)
    with runs.failure_kept(folder), logged(folder / runs.LOG):
        yield


def started_now(model: str, dataset: Dataset, identity: Identity, recipe: Recipe, code: Code) -> Started:
    conversion = stated_conversion(dataset.images)
    notices = [str(notice) for notice in dataset.notices]
    return Started(
        format=FORMAT,
        model=model,
        classes=list(dataset.classes),
        data=TrainingData(dataset.name, dataset.fingerprints, notices, conversion and conversion.to_json()),
        seed=identity.seed,
        identity=identity,
        recipe=recipe.settings(),
        code=code,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def environment_of(device: torch.device, packages: Iterable[str], speedups: dict[str, Any]) -> Environment:
    return Environment(
        python=platform.python_version(),
        system=platform.platform(),
        hardware=hardware(device),
        packages={name: version(name) for name in packages},
        speedups=speedups,
    )
