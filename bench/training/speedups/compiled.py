"""`torch.compile`: when it saves time, and the check of its result against the eager step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from bench.training.speedups.trials import (
    Outcome,
    Shapes,
    SpeedupFailed,
    Step,
    Tensors,
    Tolerance,
    blamed_on,
    disagreement,
    require_capturable,
    restored,
    shapes_of,
    trial,
)

SPEEDUP = "compiled"
TOLERANCE = Tolerance(outputs=0.02, gradients=0.1)
# With `fallback_random`, dropout draws what it would draw uncompiled.
OPTIONS: dict[str, Any] = {"fullgraph": True, "dynamic": False, "options": {"fallback_random": True}}
# Estimates, not measurements: what compiling takes, and the share of a replayed step that it then saves.
COMPILE_SECONDS = 120
SHARE_SAVED = 0.2
ROUNDING = 2**-7  # the spacing of bfloat16


def repays(step_seconds: float, steps_left: int) -> bool:
    return SHARE_SAVED * step_seconds * steps_left > COMPILE_SECONDS


class Compiled:
    """A step whose compiled parts are verified for each shape. What is compiled stays, for a row's later seeds.

    An epoch's last batch may be short. It runs uncompiled, so that it is neither dropped nor compiled anew.
    """

    def __init__(self, step: Step, model: nn.Module, batch: int) -> None:
        self.step = step
        self.model = model
        self.batch = batch
        self.proven: set[Shapes] = set()

    def __call__(self, *inputs: Tensor) -> Tensors:
        if len(inputs[0]) < self.batch:
            return self._plain(*inputs)
        shapes = shapes_of(inputs)
        if shapes in self.proven:
            return self._compiled(*inputs)
        outputs = self._plain(*inputs)
        self._prove(inputs)
        self.proven.add(shapes)
        return outputs

    def _plain(self, *inputs: Tensor) -> Tensors:
        with torch.compiler.set_stance("force_eager"):
            return self.step(*inputs)

    def _compiled(self, *inputs: Tensor) -> Tensors:
        with blamed_on(SPEEDUP):
            return self.step(*inputs)

    def _prove(self, inputs: Sequence[Tensor]) -> None:
        with _calmed(self.model):
            expected = trial(require_capturable(self._plain, self.model, SPEEDUP), self.model, inputs)
            found = trial(self._compiled, self.model, inputs)
            reason = disagreement(expected, found, TOLERANCE, partial(self._rounded_otherwise, inputs))
        if reason:
            raise SpeedupFailed(SPEEDUP, reason)

    def _rounded_otherwise(self, inputs: Sequence[Tensor]) -> Outcome:
        """Compiled code rounds in other places, and may lay its random draws out otherwise. So does this plain step."""

        def step(*inputs: Tensor) -> Tensors:
            for parameter in self.model.parameters():
                noise = 2 * torch.rand_like(parameter) - 1
                parameter.detach().mul_(1 + ROUNDING * noise)
            return self._plain(*inputs)

        return trial(step, self.model, inputs)


def compile_in_place(parts: Sequence[nn.Module]) -> None:
    _allow_many_graphs()
    for part in parts:
        part.compile(**OPTIONS)


def compile_function(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    _allow_many_graphs()
    return torch.compile(function, **OPTIONS)


def _allow_many_graphs() -> None:
    """Every row and shape counts against one limit."""
    limits: Any = import_module("torch._dynamo.config")
    limits.cache_size_limit = limits.accumulated_cache_size_limit = 10_000


@contextmanager
def _calmed(model: nn.Module) -> Iterator[None]:
    """Keep each BatchNorm's output where activations are nearly linear.

    As it is initialised, a deep network is so sensitive that rounding alone changes all of its gradient.
    """
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d) and layer.affine]
    with restored([tensor for norm in norms for tensor in (norm.weight, norm.bias)]):
        for norm in norms:
            nn.init.constant_(norm.weight, 0.25)
            nn.init.constant_(norm.bias, 0.5)
        yield
