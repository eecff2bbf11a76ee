"""A trained model under the speed-ups for inference. One that fails is turned off, as in training."""

from collections.abc import Callable, Mapping

import torch

from bench.models.blocks import fuse
from bench.models.detector import Detector
from bench.progress import NoteOnce
from bench.training import memory
from bench.training.recipe import Recipe
from bench.training.speedups.choice import Speedups


class Predictor:
    def __init__(self, model: Detector, device: torch.device, recipe: Recipe, given_up: Mapping[str, str]) -> None:
        """What the model's run has `given_up` is left out here too, and needs no second notice."""
        speedups = Speedups.tuned(device, recipe)
        for speedup, reason in given_up.items():
            speedups = speedups.without(speedup, reason)
        self.model = model
        self._note_once = NoteOnce("Predicting", already_noted=speedups.notices())
        memory.release(device)
        fuse(model)
        self._use(speedups)

    def run[Result](self, work: Callable[[Speedups], Result]) -> Result:
        """`work` is repeated without any speed-up that fails it."""
        while True:
            try:
                result = work(self.speedups)
                break
            except Exception as error:
                if (fewer := self.speedups.after(error)) is None:
                    raise
                self._use(fewer)
        self._note_once(*self.speedups.notices())
        return result

    def _use(self, speedups: Speedups) -> None:
        self.speedups = speedups
        speedups.place(self.model)
        self.model.eval()  # again, since a block may then work something out from its weights, on their device
