"""Learning rate, momentum and accumulation at each batch."""

import math
from typing import NamedTuple

from bench.training.recipe import Optimisation, Recipe


class Rates(NamedTuple):
    lr: float
    bias_lr: float
    momentum: float
    accumulate: int  # batches whose gradients are summed for one update
    is_frozen: bool = False  # the starting weights stay as they are


def accumulation(recipe: Recipe) -> int:
    return max(1, round(recipe.optimisation.nominal_batch / recipe.plan.batch))


def rates(recipe: Recipe, step: int, steps_per_epoch: int) -> Rates:
    settings = recipe.optimisation
    progress = step // steps_per_epoch / recipe.plan.epochs
    is_frozen = progress < settings.frozen
    lr = _frozen_rate(settings, progress) if is_frozen else _rate(settings, progress - settings.frozen)

    warmup = max(round(settings.warmup_epochs * steps_per_epoch), settings.warmup_batches)
    if step >= warmup:
        return Rates(lr, lr, settings.momentum, accumulation(recipe), is_frozen)

    def ramp(start: float, end: float) -> float:
        return start + (end - start) * step / warmup

    accumulate = max(1, round(ramp(1, settings.nominal_batch / recipe.plan.batch)))
    momentum = ramp(settings.warmup_momentum, settings.momentum)
    return Rates(ramp(0, lr), ramp(settings.warmup_bias_lr, lr), momentum, accumulate, is_frozen)


def _frozen_rate(settings: Optimisation, progress: float) -> float:
    return settings.frozen_lr * _decay(progress, settings.frozen_decay_every)


def _rate(settings: Optimisation, since_thaw: float) -> float:
    if settings.schedule == "steps":
        return settings.lr * _decay(since_thaw, settings.decay_every)
    progress = since_thaw / (1 - settings.frozen)
    remaining = 1 - progress if settings.schedule == "linear" else (1 + math.cos(math.pi * progress)) / 2
    return settings.lr * (settings.final_lr_factor + (1 - settings.final_lr_factor) * remaining)


def _decay(progress: float, every: float) -> float:
    return 0.1 ** math.floor(progress / every + 1e-9)  # or 0.6 / 0.3 might fall just short of 2
