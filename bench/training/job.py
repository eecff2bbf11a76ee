"""A run to be: what decides its weights, and how they are made."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from bench.data.cache import cached
from bench.data.dataset import Dataset
from bench.errors import InputError, TrainingError
from bench.files import digest, partial_files, write_json
from bench.models.blueprint import Blueprint
from bench.progress import logged, note
from bench.training import runs, start, weights
from bench.training.batches import ANCHOR_STREAM, Batches
from bench.training.latency import hardware
from bench.training.loop import Trainer, best_epoch
from bench.training.recipe import Recipe
from bench.training.runs import Run
from bench.training.speedups import Speedups, release
from bench.workspace import Workspace


@dataclass(frozen=True)
class Job:
    model: str
    dataset: Dataset
    recipe: Recipe
    seed: int
    workspace: Workspace

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {self.seed}.")

    @cached_property
    def blueprint(self) -> Blueprint:
        return Blueprint.named(self.model, self.recipe.model.width, self.recipe.model.depth)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the weights. Names do not, so two tables that need the same run share it."""
        return {
            "engine": runs.ENGINE_VERSION,
            "code": self.blueprint.training_code,
            "recipe": digest(self.recipe.deciding_weights()),
            "train": self.dataset.split("train").fingerprint,
            "val": self.dataset.split("val").fingerprint,
            "seed": self.seed,
            "start": start.identify(self.recipe.start.weights, self.workspace),
        }

    @property
    def key(self) -> str:
        return digest(self.identity)

    @property
    def folder(self) -> Path:
        return self.workspace.runs / self.key

    def finished(self) -> Run | None:
        run = Run.open(self.folder) if (self.folder / runs.RECORD).exists() else None
        return run if run and run.is_finished else None

    def trainer(self, device: torch.device, speedups: Speedups | None = None) -> tuple[Trainer, dict[str, Any]]:
        """A trainer at its first step, and what became of the anchors and of the starting weights."""
        recipe, train = self.recipe, self.dataset.split("train")
        cache = cached(train, recipe.plan.size, smooth=False, folder=self.workspace.cache)
        batches = Batches(train, cache, recipe, self.seed, device)
        if not len(batches.labels.image):
            raise InputError(f"{train.name}: no training box lies inside its image.")
        torch.manual_seed(self.seed)
        model = self.blueprint.for_training().build(len(train.classes), recipe.plan.size, recipe.loss)
        anchors, loaded = None, start.Loaded(0.0, [])
        if recipe.start.weights != start.SCRATCH:
            loaded = start.load_weights(model, recipe.start.weights, self.workspace.root)
        if recipe.plan.auto_anchor:
            image, _, corners = batches.labels
            rng = np.random.default_rng([self.seed, ANCHOR_STREAM])
            anchors = model.fit_anchors(corners[:, 2:] - corners[:, :2], image, rng)
        speedups = speedups or Speedups.tuned(device, recipe, recipe.plan.epochs * len(batches))
        return Trainer(model, batches, recipe, speedups, loaded.names), {
            "anchors": anchors,
            "share_loaded": loaded.share,
        }

    def run(self, device: torch.device, title: str) -> Run:
        """The finished run, trained now unless it already is."""
        if run := self.finished():
            return run
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / runs.LOCK)
        try:
            lock.acquire(timeout=0.5)  # a listing holds it for a moment
        except Timeout:
            note(f"{title}: another command is training this run. Waiting for it.")
            lock.acquire()
        try:
            if run := self.finished():
                return run
            for left_over in (self.folder / runs.FAILED, *partial_files(self.folder)):
                left_over.unlink(missing_ok=True)
            with runs.failure_kept(self.folder), logged(self.folder / runs.LOG), self._memory_explained(device):
                return self._train(device, title)
        finally:
            lock.release()

    @contextmanager
    def _memory_explained(self, device: torch.device) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            smaller = max(1, self.recipe.plan.batch // 2)
            raise TrainingError(f"{device} ran out of memory. Try --jobs 1, or --set batch={smaller}.") from None

    def _train(self, device: torch.device, title: str) -> Run:
        folder, val = self.folder, self.dataset.split("val")
        record = {
            "format": runs.FORMAT,
            "model": self.blueprint.name,
            "classes": self.dataset.classes,
            "data": {
                "name": self.dataset.name,
                "fingerprints": self.dataset.fingerprints,
                "notices": [str(notice) for notice in self.dataset.notices],
            },
            "seed": self.seed,
            "identity": self.identity,
            "recipe": self.recipe.to_json(),
            "sources": self.blueprint.training_sources,
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        write_json(folder / runs.RECORD, record)  # first, so that a run which fails to start is listed too
        release(device)
        trainer, outset = self.trainer(device)
        record |= outset | {"environment": _environment(trainer.speedups)}
        share = (
            outset["share_loaded"]
            and f"{outset['share_loaded']:.1%} of its parameters from {self.recipe.start.weights}"
        )
        note(", with ".join(filter(None, [f"{title}: run {self.key} on {device}", share, outset["anchors"]])))
        val_cache = cached(val, self.recipe.plan.size, smooth=True, folder=self.workspace.cache)
        trainer.fit(val, val_cache, folder / runs.CHECKPOINT, title)

        # The history marks the run as finished, so it is written after the weights.
        weights.write(folder / runs.WEIGHTS, trainer.best)
        write_json(
            folder / runs.RECORD, record | {"best_epoch": best_epoch(trainer.history), "history": trainer.history}
        )
        (folder / runs.CHECKPOINT).unlink()
        return Run.open(folder)


def _environment(speedups: Speedups) -> dict[str, Any]:
    return {
        "python": platform.python_version(),
        "system": platform.platform(),
        "hardware": hardware(speedups.device),
        "packages": {name: version(name) for name in ("bench", "torch", "numpy", "pillow", "scipy")},
        "speedups": {name: value if isinstance(value, bool) else str(value) for name, value in vars(speedups).items()},
    }
