"""A run to be: what decides its weights, and how they are made."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import msgspec
import numpy as np
import torch

from bench.data.dataset import Dataset
from bench.data.pixels.cache import cached
from bench.errors import InputError
from bench.files import digest, write_json, write_text
from bench.models.blueprint import Blueprint
from bench.models.detector import Detector
from bench.papers.building import blueprint_under
from bench.papers.library import Library
from bench.progress import NoteOnce
from bench.training import memory, runs, weights
from bench.training.attempts import attempt, claimed, environment_of, started_now
from bench.training.augmentation.mosaic import THINNEST, Labels
from bench.training.batches import ANCHOR_STREAM, Batches
from bench.training.loop import Trainer
from bench.training.recipe import Recipe
from bench.training.record import Code, Finished, Identity, Outset, Started
from bench.training.runs import Run
from bench.training.speedups import Speedups
from bench.training.speedups.proofs import verify_speedups
from bench.training.speedups.python_state import seed_everything
from bench.training.weights import start
from bench.workspace import Workspace

PACKAGES = ("bench", "torch", "numpy", "pillow", "scipy")  # whose versions a run records
LAST_WEIGHTS = "last.safetensors"  # kept if they are not the best, as a finding needs weights that val did not choose


@dataclass(frozen=True)
class Job:
    model: str
    dataset: Dataset
    recipe: Recipe
    seed: int
    workspace: Workspace
    library: Library = field(default_factory=Library.installed)

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        train = self.dataset.split("train")
        object.__setattr__(self, "recipe", self.recipe.for_data(len(train.images), len(train.classes)))

    @cached_property
    def blueprint(self) -> Blueprint:
        return blueprint_under(self.recipe, self.model, self.library)

    @cached_property
    def identity(self) -> Identity:
        """No name is part of it, so two tables that need the same run share it."""
        return Identity(
            engine=runs.ENGINE_VERSION,
            code=self.blueprint.training_code,
            recipe=digest(self.recipe.departures()),
            train=self.dataset.split("train").fingerprint,
            val=self.dataset.split("val").fingerprint,
            seed=self.seed,
            start=start.identify(self.recipe.start.weights, self.workspace),
        )

    @property
    def key(self) -> str:
        return digest(msgspec.to_builtins(self.identity))

    @property
    def folder(self) -> Path:
        return self.workspace.runs / self.key

    def finished(self) -> Run | None:
        return runs.finished_run(self.folder, self.library)

    def trainer(self, device: torch.device, speedups: Speedups | None = None) -> tuple[Trainer, Outset]:
        """A trainer at its first step. Without `speedups`, it has all those that prove themselves on this model."""
        recipe, train = self.recipe, self.dataset.split("train")
        cache = cached(train, recipe.plan.size, smooth=False, folder=self.workspace.cache)
        batches = Batches(train, cache, recipe, self.seed, device)
        if not len(batches.labels.image):
            raise InputError(f"{train.name}: no training box lies inside its image.")
        too_small = _too_small(batches.labels, recipe.plan.size, train.name)
        seed_everything(self.seed)
        model = self.blueprint.for_training().build(len(train.classes), recipe.plan.size, recipe.loss)
        anchors, loaded = None, start.Loaded(0.0, [])
        if recipe.start.weights != start.SCRATCH:
            loaded = start.load_weights(model, recipe.start.weights, self.workspace.root)
        if recipe.plan.auto_anchor:
            image, _, corners = batches.labels
            rng = np.random.default_rng([self.seed, ANCHOR_STREAM])
            anchors = model.fit_anchors(corners[:, 2:] - corners[:, :2], image, rng)
        speedups = speedups or verify_speedups(Speedups.tuned(device, recipe, training=True), model, batches)
        return Trainer(model, batches, recipe, speedups, loaded.names), Outset(anchors, loaded.share, too_small)

    def run(self, device: torch.device, title: str) -> Run:
        """The finished run, trained now unless it already is."""
        if run := self.finished():
            return run
        with claimed(self.folder, title):
            if run := self.finished():
                return run
            with attempt(self.folder):
                return self._train(device, title)

    def _train(self, device: torch.device, title: str) -> Run:
        folder = self.folder
        started = self._record()
        write_json(folder / runs.RECORD, msgspec.to_builtins(started))  # so that a run which fails to start is listed
        write_text(folder / runs.TRAINED_ON, "\n".join(image.checksum for image in self.dataset.split("train").images))
        trainer, outset = self._fitted(device, title)
        finished = Finished(
            **msgspec.structs.asdict(started),
            **msgspec.structs.asdict(outset),
            environment=environment_of(trainer.speedups.device, PACKAGES, trainer.tuning.to_json()),
            best_epoch=trainer.best_epoch,
            history=trainer.history,
        )

        # The history marks the run as finished, so it is written after the weights.
        weights.write(folder / runs.WEIGHTS, trainer.best)
        if trainer.best_epoch < len(trainer.history):
            weights.write(folder / LAST_WEIGHTS, trainer.optimiser.average.model.state_dict())
        write_json(folder / runs.RECORD, msgspec.to_builtins(finished, enc_hook=float))
        (folder / runs.CHECKPOINT).unlink()
        return Run.open(folder, self.library)

    def _record(self) -> Started:
        blueprint = self.blueprint
        sources = blueprint.trained_code.sources
        code = Code.of(sources, blueprint.paper_changes, self.library, model_file=blueprint.file_digest)
        started = started_now(blueprint.name, self.dataset, self.identity, self.recipe, code)
        started.model_file = blueprint.file.source if blueprint.file else None
        return started

    def _fitted(self, device: torch.device, title: str) -> tuple[Trainer, Outset]:
        """Whenever a speed-up fails, a new trainer goes on from the last checkpoint without it."""
        val = self.dataset.split("val")
        val_cache = cached(val, self.recipe.plan.size, smooth=True, folder=self.workspace.cache)
        say = NoteOnce(title)

        def fit(trainer: Trainer, outset: Outset) -> tuple[Trainer, Outset]:
            self._require_planned_code()
            say(self._outset_in_words(outset, device), *filter(None, [outset.too_small]))
            say(*self._without_effect(trainer.model), *trainer.speedups.notices())
            trainer.fit(val, val_cache, self.folder / runs.CHECKPOINT, title)
            say(*trainer.speedups.notices())
            return trainer, outset

        return self.with_fallback(fit, device)

    def with_fallback[Result](
        self, work: Callable[[Trainer, Outset], Result], device: torch.device, speedups: Speedups | None = None
    ) -> Result:
        """`work` on a new trainer, and again on one without any speed-up that fails."""
        plan = self.recipe.plan
        while True:
            trainer = None
            memory.release(device)
            try:
                trainer, outset = self.trainer(device, speedups)
                return work(trainer, outset)
            except Exception as error:
                if trainer and (fewer := trainer.tuning.after(error)):
                    speedups = fewer
                    trainer.reset_python_state()
                    continue
                if not isinstance(error, torch.OutOfMemoryError):
                    raise
            speedups, trainer = trainer.speedups if trainer else None, None
            raise memory.out_of_memory(device, plan.batch, plan.size, partial(self._one_step, device, speedups))

    def _require_planned_code(self) -> None:
        """A data file, or a helper that a block imports as it runs, is read long after the key was made."""
        if replace(self.blueprint).training_code != self.identity.code:
            raise InputError(f"The code or the files of {self.model} changed after this run was planned.")

    def _outset_in_words(self, outset: Outset, device: torch.device) -> str:
        parts = [f"run {self.key} on {device}"]
        if self.recipe.as_asked("optimiser") == "auto":
            parts.append(f"{self.recipe.optimisation.optimiser} at lr {self.recipe.optimisation.lr:g}")
        if outset.share_loaded:
            parts.append(f"{outset.share_loaded:.1%} of its parameters from {self.recipe.start.weights}")
        if outset.anchors:
            parts.append(outset.anchors)
        return ", with ".join(parts)

    def _without_effect(self, model: Detector) -> list[str]:
        """A line for each key that the user gave and that belongs to another family's loss."""
        if model.loss_keys is None:
            return []
        given = [key for key, origin in self.recipe.origins.items() if origin.source == "user"]
        foreign = [key for key in given if key in vars(self.recipe.loss) and key not in model.loss_keys]
        return [f"{key} has no effect on this model, whose loss takes {', '.join(model.loss_keys)}" for key in foreign]

    def _one_step(self, device: torch.device, speedups: Speedups | None, batch: int) -> None:
        recipe = self.recipe.with_values({"batch": batch, "auto_anchor": False})
        eager = replace(speedups or Speedups.tuned(device, recipe), compiled=False, replayed=False)
        trainer, _ = replace(self, recipe=recipe).trainer(device, eager)
        trainer.step(next(trainer.batches.epoch(0)), 0)


def _too_small(labels: Labels, size: int, name: str) -> str | None:
    """A sentence on the boxes that resizing leaves too thin to train on. If that is all of them, it is raised."""
    sides = labels.shorter_sides
    lost = sides[sides <= THINNEST]
    if not len(lost):
        return None
    enough = 32 * math.ceil(size * 2 * THINNEST / np.median(lost) / 32)
    sentence = (
        f"at size {size}, {len(lost):,} of {len(sides):,} training boxes are at most {THINNEST} px wide or high, "
        f"and such boxes are not trained on. For most, use --set size={enough}, or tiles from 'bench data tile'."
    )
    if len(lost) == len(sides):
        raise InputError(f"{name}: {sentence}")
    return sentence
