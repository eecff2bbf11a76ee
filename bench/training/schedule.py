"""Learning rate, momentum and accumulation at each batch."""

import math
from typing import NamedTuple

from bench.training.recipe import Recipe


class Rates(NamedTuple):
    lr: float
    bias_lr: float
    momentum: float
    accumulate: int  # batches whose gradients are summed for one update


def accumulation(recipe: Recipe) -> int:
    return max(1, round(recipe.optimisation.nominal_batch / recipe.plan.batch))


def rates(recipe: Recipe, step: int, steps_per_epoch: int) -> Rates:
    settings = recipe.optimisation
    progress = step // steps_per_epoch / recipe.plan.epochs
    remaining = 1 - progress if settings.schedule == "linear" else (1 + math.cos(math.pi * progress)) / 2
    lr = settings.lr * (settings.final_lr_factor + (1 - settings.final_lr_factor) * remaining)

    warmup = max(round(settings.warmup_epochs * steps_per_epoch), settings.warmup_batches)
    if step >= warmup:
        return Rates(lr, lr, settings.momentum, accumulation(recipe))

    def ramp(start: float, end: float) -> float:
        return start + (end - start) * step / warmup

    accumulate = max(1, round(ramp(1, settings.nominal_batch / recipe.plan.batch)))
    return Rates(
        ramp(0, lr), ramp(settings.warmup_bias_lr, lr), ramp(settings.warmup_momentum, settings.momentum), accumulate
    )
