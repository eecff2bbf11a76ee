"""A run's two steps, augmentation and the forward and backward pass, under the speed-ups that it has now."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn

from bench.errors import InputError, TrainingError
from bench.models.detector import Detector, NanPrediction
from bench.progress import note
from bench.training import memory
from bench.training.batches import Batch, Batches
from bench.training.optimiser import Optimiser
from bench.training.speedups import compiled
from bench.training.speedups.choice import Speedups
from bench.training.speedups.compiled import Compiled
from bench.training.speedups.replay import Replay
from bench.training.speedups.trials import NotCapturable, SpeedupFailed, Step, Tensors


class Tuning:
    def __init__(self, speedups: Speedups, model: Detector, optimiser: Optimiser, batches: Batches) -> None:
        if not model.compilable():
            speedups = replace(speedups, compiled=False, replayed=False, may_compile=False)
        self.speedups = speedups
        self.model = model
        self.batches = batches
        self.step_seconds = 0.0  # the median of the last epoch
        self._plain_learn = partial(_learn, model, optimiser, speedups)
        batches.render = speedups.renderer()
        if speedups.compiled:
            self._compile()
        self._wrap_steps()

    def timed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Measures `step_seconds`. The host is only a few batches ahead of the device, so they have one pace."""
        seconds = []
        start = time.perf_counter()
        for batch in batches:
            yield batch
            seconds.append(time.perf_counter() - start)
            start += seconds[-1]
        self.step_seconds = median(seconds)

    def adapt(self, steps_left: int, title: str) -> None:
        """After an epoch has shown what a step takes, add the speed-ups that fit and pay."""
        speedups, batches = self.speedups, self.batches
        may_move = speedups.may_reside and batches.resident is None and steps_left > 0
        moves = may_move and memory.fits_beside_peak(batches.cache.nbytes, speedups.device)
        compiles = speedups.may_compile and compiled.repays(self.step_seconds, steps_left)
        if not (moves or compiles):
            return
        self.verify()
        if compiles:
            note(f"{title}: compiling, which takes a few minutes and should repay them")
            self.speedups = replace(speedups, compiled=True, may_compile=False)
            self._compile()
        if moves:
            with suppress(torch.OutOfMemoryError):  # another process may just have taken the room
                batches.keep_on_device()
        self._wrap_steps()

    def verify(self) -> None:
        for replay in self._replays():
            replay.verify()

    def notice_changes(self) -> None:
        for replay in self._replays():
            replay.notice_changes()

    def after(self, error: Exception) -> Speedups | None:
        """The speed-ups to go on with, if one of them may have caused the error."""
        speedups = self.speedups
        if isinstance(error, NotCapturable):
            speedups = replace(speedups, may_compile=False)
        if isinstance(error, SpeedupFailed):
            return speedups.without(error.speedup, str(error))
        if isinstance(error, InputError | TrainingError | OSError) and not isinstance(error, NanPrediction):
            return None
        if not isinstance(error, torch.OutOfMemoryError):
            return speedups.after(error)
        if self.batches.resident is not None:
            return speedups.without("resident", "out of memory")
        if speedups.compiled or speedups.replayed:
            return speedups.without("compiled" if speedups.compiled else "replayed", "out of memory")
        return None

    def to_json(self) -> dict[str, Any]:
        speedups = self.speedups
        switches = ("channels_last", "fused", "compiled", "replayed", "kernels")
        return {
            "device": str(speedups.device),
            "dtype": str(speedups.dtype),
            **{name: getattr(speedups, name) for name in switches},
            "resident": self.batches.resident is not None,
            "in_float32": sorted(speedups.in_float32),
            "given_up": dict(speedups.given_up),
        }

    def _compile(self) -> None:
        compiled.compile_in_place(self.model.compilable())
        if not self.speedups.kernels:
            self.batches.render = compiled.compile_function(self.batches.render)

    def _wrap_steps(self) -> None:
        self.learn = self._wrapped(self._plain_learn, self.model)
        if self.learn is not self._plain_learn:
            self.batches.tuned_augment = self._wrapped(self.batches.augment, nn.Module())

    def _wrapped(self, step: Step, model: nn.Module) -> Step:
        if self.speedups.compiled:
            step = Compiled(step, model, self.batches.recipe.plan.batch)
        return Replay(step, model) if self.speedups.replayed else step

    def _replays(self) -> list[Replay]:
        return [step for step in (self.learn, self.batches.tuned_augment) if isinstance(step, Replay)]


def _learn(model: Detector, optimiser: Optimiser, speedups: Speedups, images: Tensor, targets: Tensor) -> Tensors:
    if model.augment:
        images, targets = model.augment(images, targets)
    loss = speedups.loss(model, images, targets)
    optimiser.add_gradient(loss.total)
    return loss.terms
