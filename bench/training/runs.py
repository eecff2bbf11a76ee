"""Runs as they lie on disk. Reading one needs no torch."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from bench.errors import InputError, TrainingError
from bench.files import read_text
from bench.models.model_files.source import is_model_file
from bench.models.registry import as_trained, parts_of
from bench.papers.library import Library
from bench.papers.paper import Row
from bench.papers.row_recipes import stated_for
from bench.phrases import error_message
from bench.progress import note
from bench.stored import DamagedFile, open_each, read_record
from bench.tracebacks import with_own_frames
from bench.training.recipe import Recipe, Setting
from bench.training.record import FORMAT, Code, Finished, Started, implied_options
from bench.workspace import Location, Workspace

# Part of every run's key. Raise it whenever the same recipe would give other weights; the golden tests insist.
ENGINE_VERSION = 5
EXTERNAL_VERSION = 1  # the same for another framework's run. Raise it when its function would be given other data
RECORD, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.safetensors"
LOCK, LOG, FAILED = ".lock", "log.txt", "failed.txt"
WORK = "work"  # the folder in which another framework trains
TRAINED_ON = "trained-on.txt"  # the checksum of each training image
OUTLINE = ("width", "size", "batch", "epochs")  # the recipe's values by which runs most often differ


@dataclass(frozen=True)
class Run:
    folder: Path
    facts: Started
    record: Mapping[str, Any] = field(repr=False)  # the same as plain JSON, for users' programs
    library: Library = field(repr=False, compare=False)  # in which its model is found

    @classmethod
    def open(cls, folder: Path, library: Library) -> "Run":
        facts, record = _read(folder)
        return cls(folder, facts, record, library)

    @property
    def is_finished(self) -> bool:
        return isinstance(self.facts, Finished)

    @property
    def outcome(self) -> Finished:
        assert isinstance(self.facts, Finished)
        return self.facts

    @property
    def is_current(self) -> bool:
        return is_current(self.facts.model, self.facts.identity.engine, self.facts.code, self.library)

    @property
    def state(self) -> str:
        """As that of its folder, or `stale` if its engine or its model's code is no longer today's."""
        own = state(self.folder)
        return own if own == "running" or self.is_current else "stale"

    @property
    def outline(self) -> str:
        values = {key: self.facts.recipe[key].value for key in OUTLINE}
        values |= self.recipe.options
        return " ".join(f"{key}={value}" for key, value in values.items() if value is not None)

    @property
    def recipe(self) -> Recipe:
        return Recipe().with_settings(self.facts.recipe)

    @property
    def given_up(self) -> dict[str, str]:
        """The speed-ups that failed in training, each with its reason."""
        return self.outcome.environment.speedups.get("given_up", {})

    @property
    def trained_on(self) -> set[str]:
        """Empty for a run from before engine 5."""
        path = self.folder / TRAINED_ON
        return set(read_text(path).split()) if path.exists() else set()

    def named(self, model: str, settings: Mapping[str, Setting]) -> "Run":
        """The same weights, under a model and settings that differ only in prediction."""
        facts = msgspec.structs.replace(self.facts, model=model, recipe={**self.facts.recipe, **settings})
        record = {**self.record, "model": model, "recipe": msgspec.to_builtins(facts.recipe)}
        return replace(self, facts=facts, record=record)

    def __str__(self) -> str:
        facts = self.facts
        return f"{self.folder.name} ({facts.model} on {facts.data.name}, seed {facts.seed}, {self.outline})"


def is_current(model: str, engine: int, code: Code | None, library: Library) -> bool:
    """Whether today's engine and today's code of the model trained a run."""
    return engine == engine_for(code) and code is not None and code.is_unchanged(model, library)


def engine_for(code: Code | None) -> int:
    return EXTERNAL_VERSION if code and code.external else ENGINE_VERSION


def _read(folder: Path) -> tuple[Started, dict[str, Any]]:
    def parse(record: dict[str, Any]) -> tuple[Started, dict[str, Any]]:
        facts = msgspec.convert(record, Finished if "history" in record else Started)
        if absent := [key for key in OUTLINE if key not in facts.recipe]:
            raise msgspec.ValidationError(f"its recipe has no {absent[0]}")
        if options := implied_options(facts):
            facts.recipe |= options
            record["recipe"] |= msgspec.to_builtins(options)
        return facts, record

    remedy = "Restore it, or repeat the command that trained the run, which then trains it anew."
    return read_record(folder / RECORD, FORMAT, parse, remedy)


def _intact_facts(folder: Path) -> Started | None:
    try:
        return _read(folder)[0] if (folder / RECORD).exists() else None
    except DamagedFile:
        return None


def finished_run(folder: Path, library: Library) -> Run | None:
    """A run whose record is damaged counts as unfinished, and so is trained again."""
    return Run.open(folder, library) if isinstance(_intact_facts(folder), Finished) else None


def note_damage(folder: Path) -> None:
    """Before the run is trained again."""
    if (folder / RECORD).exists() and _intact_facts(folder) is None:
        note(f"{folder / RECORD} is damaged, so the run is trained anew.")


def list_runs(workspace: Location = ".", library: Library | None = None) -> list[Run]:
    """The workspace's runs, oldest first."""
    library = library or Library.open(workspace)
    folders = sorted(path.parent for path in Workspace(workspace).runs.glob(f"*/{RECORD}"))
    runs = open_each(folders, partial(Run.open, library=library))
    return sorted(runs, key=lambda run: run.facts.started)


def find_run(name: Location, workspace: Location = ".") -> Run:
    """The finished run with this folder, model or row name, or start of a key. One that is stale comes last."""
    matches = _matching(str(name), workspace)
    finished = [run for run in matches if run.is_finished]
    if current := [run for run in finished if run.is_current]:
        finished = current
    if len(finished) == 1:
        return finished[0]
    if finished:
        heading = f"{len(finished)} runs fit {str(name)!r}. Name one by its key:"
        raise InputError("\n  ".join([heading, *map(str, finished)]))
    if matches:
        raise InputError(f"The run {matches[0]} is not finished. Repeat the command that started it.")
    raise InputError(
        f"There is no run {str(name)!r} in {Workspace(workspace).runs}. 'bench list runs' shows what there is."
    )


def run_with_weights(run: Run | Location, workspace: Location = ".") -> Run:
    """A run, or the one that `find_run` finds by this name, whose model bench can load."""
    if not isinstance(run, Run):
        run = find_run(run, workspace)
    if run.facts.code and run.facts.code.external:
        raise InputError(
            f"Another framework trained the run {run.folder.name}, so bench cannot load its model. "
            f"Its files are in {run.folder / WORK}, and 'bench score DATASET {run.folder}' scores its predictions."
        )
    return run


def _matching(name: str, workspace: Location) -> list[Run]:
    library = Library.open(workspace)
    if (Path(name) / RECORD).is_file():
        return [Run.open(Path(name), library)]
    runs = list_runs(workspace, library)
    base = parts_of(name)[0]
    if base not in library.registry.models and not is_model_file(base):
        return [run for run in runs if run.folder.name.startswith(name)]
    model = library.registry.spell_out(name)
    runs = [run.named(model, {}) for run in runs if _is_of(run, model)]
    return _within_sweeps(runs, name, library)


def _is_of(run: Run, model: str) -> bool:
    """A model file is known by the name that it had, and also by its content."""
    own_base, *own_changes = parts_of(as_trained(run.facts.model))
    base, *changes = parts_of(as_trained(model))
    digest = run.facts.code.model_file if run.facts.code else ""
    if digest and is_model_file(base) and run.library.registry.files.has_digest(base, digest):
        own_base = base
    return (own_base, own_changes) == (base, changes)


def _within_sweeps(runs: list[Run], name: str, library: Library) -> list[Run]:
    """The rows of a sweep share their model with the row that it varies, and are told apart by their values."""
    paper = library.paper_of(name)
    if paper is None:
        return runs

    def value_in(row: Row, key: str) -> Any:
        return library.recipe(name, stated_for(paper, row, library.papers, library.registry)).values().get(key)

    own = paper.row_named(name)
    unwanted = []
    for row in paper.rows.values():
        if row.swept is None or row.function:
            continue
        (key,) = library.registry.with_full_keys({row.swept: None})
        value = value_in(row, key)
        if key in asdict(Recipe().prediction):
            if row is own:
                runs = [run.named(run.facts.model, {key: row.recipe[key]}) for run in runs]
        elif row is own:
            runs = [run for run in runs if run.recipe.as_asked(key) == value]
        elif own.swept != row.swept and value != value_in(own, key):
            unwanted.append((key, value))
    others = [run for run in runs if all(run.recipe.as_asked(key) != value for key, value in unwanted)]
    return others or runs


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
    """`done`, `running`, `failed` or `unfinished`."""
    if isinstance(_intact_facts(folder), Finished):
        return "done"
    if is_running(folder):
        return "running"
    return "failed" if (folder / FAILED).exists() else "unfinished"


def mark_failed(folder: Path, cause: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / FAILED).write_text(cause, encoding="utf-8")


def failure(folder: Path) -> str:
    cause = read_text(folder / FAILED).rstrip(".") if (folder / FAILED).exists() else ""
    if not cause:
        cause = "it stopped, and could not write why. The disk may be full"
    return f"{cause}. Its log is {folder / LOG}"


@contextmanager
def failure_kept(folder: Path) -> Iterator[None]:
    """Leave the cause of an error in a run's folder, and its traceback in the log."""
    try:
        yield
    except Exception as error:
        is_explained = isinstance(error, InputError | TrainingError | OSError)
        with suppress(OSError):
            mark_failed(folder, error_message(error) if is_explained else with_own_frames(error))
            with (folder / LOG).open("a", encoding="utf-8") as log:
                traceback.print_exc(file=log)
        raise
