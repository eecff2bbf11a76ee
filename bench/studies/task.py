"""One run as plain values, so that another process or another machine can train it."""

import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bench.data.dataset import Dataset
from bench.data.loading import load_for_training
from bench.errors import InputError
from bench.papers.library import Library
from bench.prediction.predict import stored_detections
from bench.progress import redirected
from bench.training import runs
from bench.training.devices import choose_device
from bench.training.external.code import FunctionCode
from bench.training.external.job import ExternalJob
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.workspace import Workspace


@dataclass(frozen=True)
class Task:
    key: str
    title: str
    model: str
    data: str
    split: str  # on which its detections are wanted
    recipe: dict[str, Any]
    seed: int
    workspace: str
    device: str = "auto"
    is_external: bool = False  # then `model` is PAPER:ROW, and that row's function trains it

    @property
    def folder(self) -> Path:
        return Workspace(self.workspace).runs / self.key

    def __call__(self) -> None:
        with runs.failure_kept(self.folder):
            device = self._device()
            with redirected(lambda _: None):  # the command has already shown the notices about the data
                dataset = load_for_training(self.data, self.workspace)
            job = self._job(dataset)
            if job.key != self.key:
                raise InputError("The code, the data or the starting weights changed after this run was planned.")
        run = job.run(device, self.title)
        if isinstance(job, Job):
            stored_detections(job, run, dataset.split(self.split), device)

    def _job(self, dataset: Dataset) -> Job | ExternalJob:
        library = Library.open(self.workspace)
        workspace = Workspace(self.workspace)
        recipe = Recipe.from_json(self.recipe)
        if not self.is_external:
            return Job(self.model, dataset, recipe, self.seed, workspace, library)

        name, _, label = self.model.partition(":")
        paper = library.paper(name)
        row = paper.rows.get(label)
        if row is None or row.function is None:
            raise InputError(f"The row {label!r} changed after this run was planned.")
        code = FunctionCode.read(paper, row.function)
        return ExternalJob(paper, label, code, dataset, self.split, recipe, self.seed, workspace, library)

    def _device(self) -> torch.device:
        try:
            return choose_device(self.device)
        except InputError as error:
            raise InputError(
                f"It asked for a GPU, and found none that it can use on {platform.node()}. {error}"
            ) from None

    def checkpoint(self) -> Any:
        """submitit requeues what this returns. The run itself goes on from its last epoch."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
