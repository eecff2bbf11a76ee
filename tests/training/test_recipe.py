import math

import pytest
import torch
from torch import nn

from bench import InputError
from bench.training.optimiser import Optimiser
from bench.training.recipe import Recipe
from bench.training.schedule import Rates, rates


def test_no_two_groups_share_a_key():
    assert len(Recipe().values()) == sum(map(len, Recipe().groups().values()))


def test_text_is_parsed_and_its_origin_kept():
    recipe = Recipe().with_values({"epochs": "3", "lr": "1e-3", "auto_anchor": "False", "optimiser": "AdamW"})
    assert (recipe.plan.epochs, recipe.optimisation.lr, recipe.plan.auto_anchor) == (3, 0.001, False)
    stored = recipe.to_json()
    assert (stored["optimiser"], stored["size"]["source"]) == ({"value": "adamw", "source": "user"}, "baseline")
    assert Recipe.from_json(stored) == recipe


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("epoch", 3, "Did you mean 'epochs'"),
        ("size", 500, "multiple of 32"),
        ("epochs", "2.5", "whole number"),
        ("lr", "nan", "a number from"),
        ("batch", 0, "from 1 to"),
        ("width", "wide", "a number from 0.01 to 4"),
        ("epochs", None, "whole number"),
        ("schedule", "cos", "Did you mean 'cosine'"),
    ],
)
def test_bad_values(key, value, message):
    with pytest.raises(InputError, match=message):
        Recipe().with_values({key: value})


@pytest.mark.parametrize("value", ["-1", "inf", "nan", "", [1]])
def test_every_number_has_its_limits(value):
    for key, default in Recipe().values().items():
        if not isinstance(default, bool | str):
            with pytest.raises(InputError, match=f"{key} must be a .* from"):
                Recipe().with_values({key: value})


def test_schedule():
    recipe = Recipe().with_values({"epochs": 10})
    assert rates(recipe, 0, 100)[:4] == (0, 0.1, 0.8, 1)
    lr = 0.01 * (0.9 * 0.99 + 0.01)
    assert rates(recipe, 150, 100)[:4] == pytest.approx((lr / 2, (0.1 + lr) / 2, 0.8685, 2))
    assert rates(recipe, 999, 100)[:4] == pytest.approx((0.00109, 0.00109, 0.937, 4))
    assert rates(recipe, 50, 10).momentum == pytest.approx(0.8685)  # the warm-up lasts at least 100 batches
    cosine = rates(recipe.with_values({"schedule": "cosine"}), 800, 100)
    assert cosine.lr == pytest.approx(0.01 * (0.01 + 0.99 * (1 + math.cos(0.8 * math.pi)) / 2))


@pytest.mark.parametrize("fused", [False, True])
def test_one_update_worked_by_hand(fused):
    model = nn.Linear(1, 1)
    nn.init.ones_(model.weight), nn.init.ones_(model.bias)
    optimiser = Optimiser(model, Recipe().with_values({"batch": 24, "ema_ramp": 2}), fused, scale_loss=False)
    for _ in range(3):
        assert model.weight.item() == 1
        optimiser.add_gradient((3 * model.weight + 4 * model.bias).sum())
        optimiser.step(Rates(0.01, 0.1, 0.9, accumulate=3))
    # The summed gradient (9, 12) is clipped to (6, 8). Decay is 0.0005 × 24 × 3/64, and Nesterov's first step is 1.9.
    weight = 1 - 0.01 * 1.9 * (6 + 0.0005 * 72 / 64)
    assert (model.weight.item(), model.bias.item()) == pytest.approx((weight, 1 - 0.1 * 1.9 * 8), abs=5e-7)
    decay = 0.9999 * (1 - math.exp(-1 / 2))
    assert optimiser.average.model.weight.item() == pytest.approx(decay + (1 - decay) * weight)
    assert torch.count_nonzero(model.weight.grad) == 0
