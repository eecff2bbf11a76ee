"""The training loop."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from bench.data.dataset import Dataset
from bench.data.pixels.cache import PixelCache
from bench.errors import InputError, TrainingError
from bench.models.detector import Detector
from bench.models.settings import PredictionSettings
from bench.progress import bar, duration, note
from bench.scoring.metrics import scores_of
from bench.scoring.protocols import YOLOV5
from bench.training import memory, schedule, weights
from bench.training.batches import MODEL_STREAM, Batch, Batches
from bench.training.inference import detect
from bench.training.optimiser import Optimiser
from bench.training.recipe import Recipe
from bench.training.speedups import Speedups
from bench.training.speedups.python_state import PythonState, seed_everything
from bench.training.speedups.trials import SpeedupFailed
from bench.training.speedups.tuning import Tuning
from bench.training.watching import HistoryFiles

# Fixed, so that prediction settings never change which checkpoint is kept.
VALIDATION = PredictionSettings(confidence=0.001, nms_iou=0.6, max_detections=300)

# Writing a checkpoint can take as long as a short epoch on a GPU.
SECONDS_BETWEEN_CHECKPOINTS = 5.0
SHARE_FOR_VERIFYING = 0.01  # of a run's time. Recording the graphs again takes about as much.

type Epoch = dict[str, float]


def fitness(epoch: Epoch, kind: str) -> float:
    return epoch["AP"] if kind == "map" else 0.1 * epoch["AP50"] + 0.9 * epoch["AP"]


class Trainer:
    """A model in training, with all that is needed to stop after any epoch and go on later."""

    def __init__(
        self, model: Detector, batches: Batches, recipe: Recipe, speedups: Speedups, loaded: Sequence[str] = ()
    ) -> None:
        self.model, self.batches, self.recipe = model.train(), batches, recipe
        speedups.place(model)
        self.optimiser = Optimiser(model, recipe, speedups.fused, speedups.dtype == torch.float16, loaded)
        self.best = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        self.history: list[Epoch] = []
        self.tuning = Tuning(speedups, model, self.optimiser, batches)
        self._first_state = PythonState(model)

    @property
    def speedups(self) -> Speedups:
        return self.tuning.speedups

    @property
    def best_epoch(self) -> int:
        """Counted from 1. Of equals it is the last, so a model that finds nothing yet keeps training."""
        latest_first = range(len(self.history), 0, -1)
        return max(latest_first, key=lambda epoch: fitness(self.history[epoch - 1], self.recipe.plan.fitness))

    def step(self, batch: Batch, step: int) -> dict[str, Tensor]:
        """One batch. Nothing here waits for the device."""
        terms = self.tuning.learn(*batch)
        self.optimiser.step(schedule.rates(self.recipe, step, len(self.batches)))
        return terms

    def train_epoch(self, epoch: int, advance: Callable[[], None] = lambda: None) -> Epoch:
        """The mean of each loss term over the epoch's batches."""
        # A model that draws numbers as it trains must draw the same ones after a stop.
        seed_everything(int(np.random.default_rng([self.batches.seed, MODEL_STREAM, epoch]).integers(2**62)))
        self.optimiser.discard_gradients()  # as YOLOv5 does; they still count towards the next update
        self.model.start_epoch(epoch / self.recipe.plan.epochs)
        steps = len(self.batches)
        for index, batch in enumerate(self.tuning.timed(islice(self.batches.epoch(epoch), steps))):
            step = self.step(batch, epoch * steps + index)
            if index == 0:  # one table, since small tensors kept from every step would fragment the heap
                names, table = list(step), torch.empty(steps, len(step), device=self.speedups.device)
            table[index] = torch.stack(list(step.values()))
            advance()
        terms = table.cpu().numpy()
        self._require_finite(terms, names, epoch)
        return dict(zip(names, terms.mean(axis=0, dtype=np.float64).tolist(), strict=True))

    def _require_finite(self, terms: np.ndarray, names: list[str], epoch: int) -> None:
        if np.isfinite(terms).all():
            return
        index, term = np.argwhere(~np.isfinite(terms))[0]
        fault = f"{names[term]} loss became {terms[index, term]} at step {index + 1} of epoch {epoch + 1}"
        if self.speedups.compiled or self.speedups.is_reduced:
            raise SpeedupFailed("compiled" if self.speedups.compiled else "precision", f"the {fault}")
        also = ", and in float32 too, as under --set precision=full" if "precision" in self.speedups.given_up else ""
        raise TrainingError(f"The {fault}{also}. Try a lower --set lr. The last checkpoint is kept.")

    def validate(self, truth: Dataset, cache: PixelCache) -> Epoch:
        model, size = self.optimiser.average.model, self.recipe.plan.size
        assert isinstance(model, Detector)
        model.eval()  # again, since a block may then work something out from its weights
        detections = detect(model, cache.pictures, truth.image_sizes, size, VALIDATION, self.speedups)
        scores = scores_of(replace(YOLOV5, sizes=()), truth, detections)
        return {name: figure or 0.0 for name, figure in scores.figures.items()}

    def fit(self, truth: Dataset, cache: PixelCache, checkpoint: Path, title: str) -> None:
        """Train to the end, going on from the checkpoint if there is one. The weights to keep are then in `best`."""
        plan, steps = self.recipe.plan, len(self.batches)
        if checkpoint.exists():
            self._restore(checkpoint)
            note(f"{title}: going on after epoch {len(self.history)}")
        checkpoint_is_due = -math.inf
        with (
            bar(title, plan.epochs * steps, len(self.history) * steps) as advance,
            closing(HistoryFiles(checkpoint.parent)) as history_files,
        ):
            for epoch in range(len(self.history), plan.epochs):
                if self.history and epoch - self.best_epoch >= plan.patience:
                    note(f"{title}: stopping early, after {plan.patience} epochs without a gain")
                    break
                self._add_epoch(epoch, truth, cache, advance)
                if time.perf_counter() >= checkpoint_is_due:
                    checkpoint_is_due = self._save(checkpoint)
                history_files.update(self.history)
                last, epochs_left = self.history[-1], plan.epochs - epoch - 1
                note(
                    f"{title}, epoch {epoch + 1}/{plan.epochs}: box loss {last['box']:.4f}, "
                    f"val mAP50 {100 * last['AP50']:.1f} (yolov5), {duration(last['seconds'] * epochs_left)} left"
                )
                self.tuning.adapt(epochs_left * steps, title)
        self.tuning.verify()

    def reset_python_state(self) -> None:
        """For the trainer that takes over, whose model shares its classes and globals with this one's."""
        self._first_state.restore(self.model)

    def _add_epoch(self, epoch: int, truth: Dataset, cache: PixelCache, advance: Callable[[], None]) -> None:
        start = time.perf_counter()
        memory.reset_peak(self.speedups.device)
        losses = self.train_epoch(epoch, advance)
        self.optimiser.average.copy_counters()
        scores = self.validate(truth, cache)
        self.tuning.notice_changes()
        self.history.append({"epoch": epoch + 1, **losses, **scores, "seconds": time.perf_counter() - start})
        if self.best_epoch == epoch + 1:
            for name, tensor in self.optimiser.average.model.state_dict().items():
                self.best[name].copy_(tensor)

    def _tensors(self) -> dict[str, Tensor]:
        return dict(self.optimiser.tensors()) | {f"best.{name}": tensor for name, tensor in self.best.items()}

    def _save(self, path: Path) -> float:
        """Only after the graphs are verified, so that a run can always go back to here. Returns when to save next."""
        start = time.perf_counter()
        self.tuning.verify()
        verifying = time.perf_counter() - start

        optimiser = self.optimiser
        counters = PythonState(self.model).counters_since(self._first_state)
        facts = [self.history, optimiser.pending, optimiser.average.updates, optimiser.scaler.state_dict(), counters]
        weights.write(path, self._tensors(), facts)
        return time.perf_counter() + SECONDS_BETWEEN_CHECKPOINTS + verifying / SHARE_FOR_VERIFYING

    def _restore(self, path: Path) -> None:
        optimiser = self.optimiser
        try:
            facts = weights.read_into(path, self._tensors())
        except InputError as error:
            raise InputError(f"{error} Delete that file to train this run from its start.") from None
        self.history, optimiser.pending, optimiser.average.updates, scaler, counters = facts
        if scaler:
            optimiser.scaler.load_state_dict(scaler)
        PythonState(self.model).set_numbers(counters)
