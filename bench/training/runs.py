"""Runs as they lie on disk. Reading one needs no torch."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from bench import papers
from bench.errors import InputError, TrainingError
from bench.files import read_text
from bench.models import registry
from bench.models.fingerprint import Sources
from bench.phrases import explained
from bench.progress import note
from bench.stored import DamagedFile, open_each, read_record
from bench.training.recipe import Recipe
from bench.workspace import Location, Workspace

FORMAT = 1
# Part of every run's key. Raise it whenever the same recipe would give other weights; the golden tests insist.
ENGINE_VERSION = 5
RECORD, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.safetensors"
LOCK, LOG, FAILED = ".lock", "log.txt", "failed.txt"
TRAINED_ON = "trained-on.txt"  # the checksum of each training image
OUTLINE = ("width", "size", "batch", "epochs")  # the recipe's values by which runs most often differ


class _Setting(TypedDict):
    value: Any
    source: str


class _Data(TypedDict):
    name: str
    fingerprints: dict[str, str]


class _Identity(TypedDict):
    engine: int
    code: str
    train: str
    val: str


class _Code(TypedDict):
    roots: list[str]
    without_methods: list[str]
    digest: str
    changes: list[str]


class _Started(TypedDict):
    model: str
    classes: list[str]
    data: _Data
    seed: int
    identity: _Identity
    recipe: dict[str, _Setting]
    started: str
    code: NotRequired[_Code]  # since engine 5


class _Environment(TypedDict):
    hardware: str
    packages: dict[str, str]
    speedups: dict[str, Any]


class _Finished(_Started):
    environment: _Environment
    best_epoch: int
    history: list[dict[str, Any]]


def _check(record: dict[str, Any]) -> None:
    import msgspec  # most short commands open no run

    msgspec.convert(record, _Finished if "history" in record else _Started)
    if absent := [key for key in OUTLINE if key not in record["recipe"]]:
        raise msgspec.ValidationError(f"its recipe has no {absent[0]}")


@dataclass(frozen=True)
class Run:
    folder: Path
    record: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "Run":
        remedy = "Restore it, or repeat the command that trained the run, which then trains it anew."
        return cls(folder, read_record(folder / RECORD, FORMAT, _check, remedy))

    @property
    def is_finished(self) -> bool:
        return "history" in self.record

    @property
    def is_current(self) -> bool:
        """Whether today's engine and today's code of its model trained it."""
        code = self.record.get("code")
        if self.record["identity"]["engine"] != ENGINE_VERSION or not code:
            return False
        has_its_changes = registry.paper_changes(self.record["model"]) == code["changes"]
        return has_its_changes and Sources(code["roots"], code["without_methods"], code["digest"]).are_unchanged()

    @property
    def outline(self) -> str:
        values = {key: self.record["recipe"][key]["value"] for key in OUTLINE}
        return " ".join(f"{key}={value}" for key, value in values.items() if value)

    @property
    def recipe(self) -> Recipe:
        return Recipe.from_json(self.record["recipe"])

    @property
    def given_up(self) -> dict[str, str]:
        """The speed-ups that failed in training, each with its reason."""
        return self.record["environment"]["speedups"].get("given_up", {})

    @property
    def trained_on(self) -> set[str]:
        """Empty for a run from before engine 5."""
        path = self.folder / TRAINED_ON
        return set(read_text(path).split()) if path.exists() else set()

    def __str__(self) -> str:
        model, data, seed = self.record["model"], self.record["data"]["name"], self.record["seed"]
        return f"{self.folder.name} ({model} on {data}, seed {seed}, {self.outline})"


def finished_run(folder: Path) -> Run | None:
    """A run whose record is damaged counts as unfinished, and so is trained again."""
    run = _intact_run(folder)
    return run if run and run.is_finished else None


def note_damage(folder: Path) -> None:
    """Before the run is trained again."""
    if (folder / RECORD).exists() and not _intact_run(folder):
        note(f"{folder / RECORD} is damaged, so the run is trained anew.")


def _intact_run(folder: Path) -> Run | None:
    try:
        return Run.open(folder) if (folder / RECORD).exists() else None
    except DamagedFile:
        return None


def list_runs(workspace: Location = ".") -> list[Run]:
    """The workspace's runs, oldest first."""
    runs = open_each(sorted(path.parent for path in Workspace(workspace).runs.glob(f"*/{RECORD}")), Run.open)
    return sorted(runs, key=lambda run: run.record["started"])


def find_run(name: Location, workspace: Location = ".") -> Run:
    """The finished run with this folder, model or row name, or start of a key. One that is stale comes last."""
    papers.look_in(workspace)
    if (Path(name) / RECORD).is_file():
        matches = [Run.open(Path(name))]
    else:
        runs, text = list_runs(workspace), str(name)
        model = registry.spell_out(text) if text.split("+")[0] in registry.models() else None
        matches = [run for run in runs if run.folder.name.startswith(text)]
        if model:  # models that differ only in their NMS share a run
            same = (run for run in runs if registry.as_trained(run.record["model"]) == registry.as_trained(model))
            matches = [Run(run.folder, run.record | {"model": model}) for run in same]
    finished = [run for run in matches if run.is_finished]
    finished = [run for run in finished if state(run.folder) == "done"] or finished
    if len(finished) == 1:
        return finished[0]
    if finished:
        raise InputError(
            "\n  ".join([f"{len(finished)} runs fit {str(name)!r}. Name one by its key:", *map(str, finished)])
        )
    if matches:
        raise InputError(f"The run {matches[0]} is not finished. Repeat the command that started it.")
    raise InputError(
        f"There is no run {str(name)!r} in {Workspace(workspace).runs}. 'bench list runs' shows what there is."
    )


def is_running(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    from filelock import FileLock, Timeout  # slow to import, and finished runs have no need of it

    try:
        with FileLock(folder / LOCK, blocking=False):
            return False
    except Timeout:
        return True
    except OSError:  # a workspace that we may only read
        return False


def state(folder: Path) -> str:
    """`done`, `running`, `failed`, `unfinished`, or `stale` if its engine or its model's code is no longer today's."""
    run = _intact_run(folder)
    if not (run and run.is_finished) and is_running(folder):
        return "running"
    if run and not run.is_current:
        return "stale"
    if run and run.is_finished:
        return "done"
    return "failed" if (folder / FAILED).exists() else "unfinished"


def mark_failed(folder: Path, cause: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / FAILED).write_text(cause, encoding="utf-8")


def failure(folder: Path) -> str:
    cause = read_text(folder / FAILED).rstrip(".") if (folder / FAILED).exists() else ""
    return f"{cause or 'it stopped, and could not write why. The disk may be full'}. Its log is {folder / LOG}"


@contextmanager
def failure_kept(folder: Path) -> Iterator[None]:
    """Leave the cause of an error in a run's folder, and its traceback in the log."""
    try:
        yield
    except Exception as error:
        is_explained = isinstance(error, InputError | TrainingError | OSError)
        with suppress(OSError):
            mark_failed(folder, explained(error) if is_explained else f"{type(error).__name__}: {error}")
            with (folder / LOG).open("a", encoding="utf-8") as log:
                traceback.print_exc(file=log)
        raise
