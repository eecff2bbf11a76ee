"""Before a run starts, its kernels, memory format, precision and optimiser are compared with the plain ones.

An untrained network is so sensitive that rounding alone changes all of its gradient. So the plain network is given
the tuned one's output after every layer. Each layer is then compared on equal inputs, and no difference can grow.
"""

import copy
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bench.models.detector import Detector
from bench.training.augmentation.render import render
from bench.training.batches import Batch, Batches
from bench.training.optimiser import torch_optimiser
from bench.training.recipe import Recipe
from bench.training.speedups.choice import Speedups, cudnn_untuned
from bench.training.speedups.python_state import PythonState, seed_everything
from bench.training.speedups.trials import (
    Outcome,
    SpeedupFailed,
    Tensors,
    Tolerance,
    blamed_on,
    disagreement,
    gradients_of,
    norms_of,
)

IMAGES, SIDE = 2, 320  # of the batch that is tried, at most
SMALL_SIDE = 128  # where memory is short
SEEDS = range(4)
IN_FLOAT32 = Tolerance(outputs=0.02, gradients=0.05)
REDUCED = Tolerance(outputs=0.15, gradients=0.25)
EXACT = Tolerance(outputs=0.01, gradients=0.01)
LOSS_SCALES = (2.0**16, 2.0**12, 2.0**8, 2.0**4, 1.0)  # for float16, the first at which nothing overflows

type LayerOutputs = dict[str, list[Tensor]]  # by layer, in the order of its calls


def verify_speedups(speedups: Speedups, model: Detector, batches: Batches) -> Speedups:
    """The speed-ups that pass on this model. An error of the model's own, on the plain path, is raised as it is."""
    recipe = batches.recipe
    count = min(IMAGES, recipe.plan.batch)
    side = min(SIDE, recipe.plan.size)
    if speedups.kernels:
        speedups = _without_if_failing(speedups, partial(_prove_render, speedups, batches, count, side))
    speedups = _without_if_failing(speedups, partial(_prove_optimiser, speedups, model, recipe))

    with _leaving_no_trace(model), cudnn_untuned():
        try:
            return verify_speedups_on(batches.sample(count, side), speedups, model)
        except torch.OutOfMemoryError:
            side = min(side, SMALL_SIDE)
        except Exception:
            if side == recipe.plan.size:
                raise
            side = recipe.plan.size  # a block may need maps as large as those of its recipe
        return verify_speedups_on(batches.sample(count, side), speedups, model)


def verify_speedups_on(batch: Batch, speedups: Speedups, model: Detector) -> Speedups:
    """All at once, which usually passes. Otherwise channels-last alone, and then the precision with what is left."""
    if not (speedups.channels_last or speedups.is_reduced):
        return speedups
    try:
        _prove_network("precision", speedups, model, batch)
        return speedups
    except SpeedupFailed as error:
        without_kernels = speedups.without("kernels", str(error))
    if speedups.kernels and without_kernels.channels_last:  # as on a GPU, where the layout needs no kernels of ours
        with suppress(SpeedupFailed):
            _prove_network("precision", without_kernels, model, batch)
            return without_kernels
    plain = Speedups(speedups.device)
    _gradients(_copy_for(plain, model), plain, batch, seed=0)  # raises if the fault is the model's own
    if speedups.channels_last:
        layout_alone = replace(speedups, dtype=torch.float32)
        speedups = _without_if_failing(speedups, partial(_prove_network, "channels_last", layout_alone, model, batch))
    if speedups.is_reduced:
        try:
            _prove_network("precision", speedups, model, batch)
        except SpeedupFailed:
            speedups = replace(speedups, guarded=True)
            return _without_if_failing(speedups, partial(_prove_network, "precision", speedups, model, batch))
    return speedups


@contextmanager
def _leaving_no_trace(model: Detector) -> Iterator[None]:
    """The copies that are tried share the model's classes and globals."""
    state = PythonState(model)
    try:
        yield
    finally:
        state.restore(model)


def _without_if_failing(speedups: Speedups, prove: Callable[[], None]) -> Speedups:
    try:
        prove()
    except SpeedupFailed as error:
        return speedups.without(error.speedup, str(error))
    return speedups


def _require(speedup: str, expected: Outcome, found: Outcome, tolerance: Tolerance) -> None:
    if reason := disagreement(expected, found, tolerance, lambda: expected):
        raise SpeedupFailed(speedup, reason)


def _prove_render(speedups: Speedups, batches: Batches, count: int, side: int) -> None:
    expected = batches.sample(count, side, render).images
    with blamed_on("kernels"):
        found = batches.sample(count, side, speedups.renderer()).images
    _require("kernels", Outcome({"the images": expected}, {}), Outcome({"the images": found}, {}), EXACT)


def _prove_optimiser(speedups: Speedups, model: Detector, recipe: Recipe) -> None:
    """Two updates from zero, of one parameter of each shape."""
    distinct = {(each.shape, each.dtype): each for each in model.parameters() if each.requires_grad}
    copies = nn.ParameterList(each.detach().clone() for each in distinct.values())
    speedups.place(copies)

    def updated(fused: bool) -> Outcome:
        parameters = [torch.zeros_like(each, requires_grad=True) for each in copies]
        optimiser = torch_optimiser([{"params": parameters, "lr": 0.01, "weight_decay": 0.1}], recipe, fused)
        for step in range(2):
            for parameter, values in zip(parameters, copies, strict=True):
                parameter.grad = values.detach() + step
            optimiser.step()
        return Outcome({f"an updated {tuple(each.shape)} weight": each.detach() for each in parameters}, {})

    if speedups.fused:
        expected = updated(fused=False)
        with blamed_on("fused"):
            found = updated(fused=True)
        _require("fused", expected, found, EXACT)


def _prove_network(speedup: str, tuned: Speedups, model: Detector, batch: Batch) -> None:
    """A model's random draws may depend on layout and precision. A fault, unlike that, shows with every seed."""
    tolerance = REDUCED if tuned.is_reduced else IN_FLOAT32
    for seed in SEEDS:
        with blamed_on(speedup):
            layer_outputs, gradients = _tuned_step(tuned, model, batch, seed)
            found = Outcome({name: calls[0] for name, calls in layer_outputs.items()}, gradients)
            plain_step = partial(_pinned_step, Speedups(tuned.device), model, batch, layer_outputs)
            reason = disagreement(plain_step(seed), found, tolerance, partial(plain_step, seed + len(SEEDS)))
        if reason is None:
            return
    raise SpeedupFailed(speedup, str(reason))


def _tuned_step(speedups: Speedups, model: Detector, batch: Batch, seed: int) -> tuple[LayerOutputs, Tensors]:
    outputs: LayerOutputs = defaultdict(list)

    def keep(name: str, output: Tensor) -> None:
        outputs[name].append(output.detach().clone())

    for scale in LOSS_SCALES if speedups.dtype == torch.float16 else (1.0,):
        outputs.clear()
        gradients = _gradients(_copy_for(speedups, model, keep), speedups, batch, seed, scale)
        if norms_of(list(gradients.values())).isfinite().all():
            break
    return outputs, gradients


def _pinned_step(plain: Speedups, model: Detector, batch: Batch, pins: LayerOutputs, seed: int) -> Outcome:
    """The plain step, in which each layer's output is replaced by the tuned step's."""
    left = {name: deque(calls) for name, calls in pins.items()}
    outputs: Tensors = {}

    def pin(name: str, output: Tensor) -> Tensor:
        if not left.get(name):
            return output
        is_first_call = len(left[name]) == len(pins[name])
        tuned = left[name].popleft()
        if tuned.shape != output.shape:
            return output
        if is_first_call:
            outputs[name] = output.detach().clone()
        return _Pinned.apply(output, tuned)

    return Outcome(outputs, _gradients(_copy_for(plain, model, pin), plain, batch, seed))


class _Pinned(torch.autograd.Function):
    """The tuned value with the plain gradient. It saves no tensor, which gradient checkpointing would count."""

    @staticmethod
    def forward(ctx: Any, plain: Tensor, tuned: Tensor) -> Tensor:
        return torch.empty_like(plain).copy_(tuned)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


def _copy_for(speedups: Speedups, model: Detector, hook: Callable[[str, Tensor], Any] | None = None) -> Detector:
    """`hook` is given each layer's name and output, and may return another output."""
    model = copy.deepcopy(model).train()
    speedups.place(model)

    def after_layer(name: str, layer: nn.Module, inputs: Any, output: Any) -> Any:
        if hook and isinstance(output, Tensor) and output.is_floating_point():
            return hook(name, output)
        return None

    for name, layer in model.named_modules():
        layer.register_forward_hook(partial(after_layer, name))
    return model


def _gradients(model: Detector, speedups: Speedups, batch: Batch, seed: int, scale: float = 1.0) -> Tensors:
    seed_everything(seed)
    loss = speedups.loss(model, *batch).total
    (scale * loss).backward()
    return {name: gradient.div_(scale) for name, gradient in gradients_of(model).items()}
