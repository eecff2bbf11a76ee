import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.errors import InputError
from bench.papers.library import Library
from bench.training.muon import orthogonalise
from bench.training.optimiser import Optimiser
from bench.training.recipe import Recipe
from bench.training.schedule import Rates


def chosen(model, images, **values):
    return Library.installed().recipe(model, {}).with_values(values).for_data(images, classes=5).optimisation


def test_auto_takes_adamw_up_to_10000_updates_and_musgd_above():
    short, long = chosen("yolov8n", 6400), chosen("yolov8n", 6401)
    assert (short.optimiser, short.lr, short.momentum, short.warmup_bias_lr) == ("adamw", 0.001111, 0.9, 0)
    assert (long.optimiser, long.lr, long.momentum, long.warmup_bias_lr) == ("musgd", 0.01, 0.937, 0)
    assert chosen("yolo11n", 100, epochs=2).warmup_epochs == 1


def test_auto_replaces_no_given_value():
    assert chosen("yolov8n", 100, lr=0.01) == chosen("yolov8n", 100, optimiser="sgd")
    assert chosen("yolov8n", 100, momentum=0.8).momentum == 0.8


def test_a_run_records_and_is_keyed_by_what_auto_chose(make_job):
    auto = make_job("yolov8n", optimiser="auto", epochs=5)
    named = make_job("yolov8n", epochs=5, **vars(auto.recipe.optimisation))
    assert auto.recipe.to_json()["optimiser"] == {"value": "adamw", "source": "user", "reason": "auto, for 5 updates"}
    assert auto.key == named.key != make_job("yolov8n", optimiser="auto", epochs=5, widen_tiny_boxes=False).key


def test_a_backbone_from_scratch_is_not_held_back_by_default():
    assert chosen("rt-detr", 100).backbone_lr_factor == 0.1
    assert chosen("rt-detr", 100, weights="none").backbone_lr_factor == 1
    assert chosen("rt-detr", 100, weights="none", backbone_lr_factor=0.5).backbone_lr_factor == 0.5


def test_a_gain_of_another_loss_is_named(make_job):
    run = make_job("yolov8n", width=0.125, epochs=1, box_gain=7.5).run(torch.device("cpu"), "Row")
    assert "box_gain has no effect on this model, whose loss takes v8_box_gain" in (run.folder / "log.txt").read_text()


@given(seed=st.integers(0, 2**31), rows=st.integers(1, 12), columns=st.integers(1, 12))
def test_orthogonalising_applies_the_polynomial_to_the_singular_values(seed, rows, columns):
    matrix = torch.randn(rows, columns, generator=torch.Generator().manual_seed(seed))
    u, s, v = torch.linalg.svd(matrix.double() / matrix.norm(), full_matrices=False)
    for _ in range(5):
        s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
    torch.testing.assert_close(orthogonalise(matrix), (u * s @ v).float(), atol=2e-3, rtol=0)


def first_moves(model, **values):
    """Of each parameter, after one update at a rate of 1 with a gradient of 0.001 everywhere."""
    recipe = Recipe().with_values({"weight_decay": 0, **values})
    optimiser = Optimiser(model, recipe, fused=False, scale_loss=False)
    before = {name: each.detach().clone() for name, each in model.named_parameters() if each.requires_grad}
    for name in before:
        model.get_parameter(name).grad.fill_(0.001)
    optimiser.step(Rates(lr=1, bias_lr=1, momentum=0.5, accumulate=1))
    return {name: float((old - model.get_parameter(name).detach()).mean()) for name, old in before.items()}


def test_the_backbone_and_musgds_class_branches_have_rates_of_their_own():
    moves = first_moves(bench.build_model("yolov8n", 2, width=0.125), optimiser="musgd", backbone_lr_factor=0.1)
    biases = ("backbone.stem.norm.bias", "head.box.0.0.norm.bias", "head.classes.0.0.norm.bias")
    assert [moves[name] for name in biases] == pytest.approx([0.00015, 0.0015, 0.0045], rel=1e-3)


def test_a_model_without_a_backbone_refuses_its_rate():
    with pytest.raises(InputError, match="part named `backbone`"):
        first_moves(torch.nn.Linear(2, 2), backbone_lr_factor=0.1)
