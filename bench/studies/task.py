"""One run as plain values, so that another process or another machine can train it."""

import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from bench.data.loading import load_for_training
from bench.errors import InputError
from bench.papers.library import Library
from bench.prediction.predict import stored_detections
from bench.progress import redirected
from bench.training import runs
from bench.training.devices import choose_device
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

    @property
    def folder(self) -> Path:
        return Workspace(self.workspace).runs / self.key

    def __call__(self) -> None:
        with runs.failure_kept(self.folder):
            device = self._device()
            library = Library.open(self.workspace)
            with redirected(lambda _: None):  # the command has already shown the notices about the data
                dataset = load_for_training(self.data, self.workspace)
            job = Job(self.model, dataset, Recipe.from_json(self.recipe), self.seed, Workspace(self.workspace), library)
            if job.key != self.key:
                raise InputError("The code, the data or the starting weights changed after this run was planned.")
        run = job.run(device, self.title)
        stored_detections(job, run, dataset.split(self.split), device)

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
