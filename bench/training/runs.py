"""Runs as they lie on disk. Reading one needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.files import read_versioned
from bench.models import registry
from bench.workspace import Location, Workspace

FORMAT = 1
RECORD, WEIGHTS, CHECKPOINT = "run.json", "weights.safetensors", "checkpoint.safetensors"


@dataclass(frozen=True)
class Run:
    folder: Path
    record: dict[str, Any]

    @classmethod
    def open(cls, folder: Path) -> "Run":
        return cls(folder, read_versioned(folder / RECORD, FORMAT))

    @property
    def is_finished(self) -> bool:
        return "history" in self.record

    @property
    def outline(self) -> str:
        """The recipe's values by which runs most often differ."""
        values = {key: self.record["recipe"][key]["value"] for key in ("width", "size", "batch", "epochs")}
        return " ".join(f"{key}={value}" for key, value in values.items() if value)

    def __str__(self) -> str:
        model, data, seed = self.record["model"], self.record["data"]["name"], self.record["seed"]
        return f"{self.folder.name} ({model} on {data}, seed {seed}, {self.outline})"


def list_runs(workspace: Location = ".") -> list[Run]:
    """The workspace's runs, oldest first."""
    runs = (Run.open(path.parent) for path in Workspace(workspace).runs.glob(f"*/{RECORD}"))
    return sorted(runs, key=lambda run: run.record["started"])


def find_run(name: Location, workspace: Location = ".") -> Run:
    """The finished run with this folder, model or row name, or start of a key."""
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
