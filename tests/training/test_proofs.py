"""A fault is planted in each speed-up, and the run itself must catch it. Graphs have a file of their own."""

import random
from dataclasses import replace

import pytest
import torch
from torch import nn

from bench.training import loop
from bench.training.speedups import compiled, norm_silu_cpu, render_cpu

CPU = torch.device("cpu")
KERNELS = {"channels_last": True, "kernels": True}


@pytest.fixture
def given_up(train, tuned_as):
    """What a run gives up of these speed-ups. It must end exactly as one that started with those that are `left`."""

    def given_up(speedups, left):
        tuned_as(**speedups)
        used, weights, log = train()
        tuned_as(**left)
        assert weights == train("left")[1] and log.count("going on without") == len(used["given_up"])
        return used["given_up"]

    return given_up


@pytest.fixture
def compiler(monkeypatch):
    """Replaces Inductor with a function of a graph."""
    compile_ = torch.compile

    def use(backend):
        def compile_with(function, **options):
            return compile_(function, backend=lambda graph, inputs, **_: backend(graph), **options)

        monkeypatch.setattr(torch, "compile", compile_with)

    torch.compiler.reset()
    yield use
    torch.compiler.reset()


def test_a_wrong_gradient_in_a_kernel(given_up, monkeypatch):
    gradients = norm_silu_cpu._gradients
    monkeypatch.setattr(norm_silu_cpu, "_gradients", lambda *given: [1.5 * each for each in gradients(*given)])
    left = {"kernels": True, "dtype": torch.bfloat16}
    assert "the gradient of" in given_up(left | KERNELS, left)["channels_last"]


def test_a_wrong_value_in_a_kernel(given_up, monkeypatch):
    activate = norm_silu_cpu._activate
    monkeypatch.setattr(norm_silu_cpu, "_activate", lambda x, y, weight, *rest: activate(x, y, 1.1 * weight, *rest))
    assert "the value of" in given_up(KERNELS, {"kernels": True})["channels_last"]


def test_wrong_pixels_in_a_kernel(given_up, monkeypatch):
    render = render_cpu.render
    monkeypatch.setattr(render_cpu, "render", lambda *given: render(*given).roll(1, dims=3))
    assert "the images" in given_up(KERNELS, {})["kernels"]


@pytest.mark.parametrize("factor", [2, torch.nan])
def test_a_wrong_gradient_in_bfloat16(given_up, with_block, factor):
    class Faulty(nn.Identity):
        def forward(self, x):
            if x.dtype == torch.bfloat16 and x.requires_grad:
                x.register_hook(lambda gradient: factor * gradient)
            return x

    with_block(Faulty)
    assert list(given_up(KERNELS | {"dtype": torch.bfloat16}, KERNELS)) == ["precision"]


def test_a_wrong_update_in_the_fused_optimiser(given_up, monkeypatch):
    update = torch._fused_sgd_
    monkeypatch.setattr(torch, "_fused_sgd_", lambda *given, **how: update(*given, **how | {"nesterov": False}))
    assert list(given_up({"fused": True}, {})) == ["fused"]


def test_a_wrong_gradient_in_compiled_code(given_up, compiler):
    def weakened(output):
        """The same value, with four fifths of its gradient."""
        return output.detach() + 0.8 * (output - output.detach()) if output.requires_grad else output

    compiler(lambda graph: lambda *inputs: [weakened(each) for each in graph(*inputs)])
    mixed = {"dtype": torch.bfloat16}
    assert "the gradient of" in given_up(mixed | {"compiled": True}, mixed)["compiled"]


def test_a_missing_compiler_does_not_cost_the_graphs(given_up, compiler, graphs):
    def missing(graph):
        raise FileNotFoundError("Failed to find C compiler")

    compiler(missing)
    (reason,) = given_up({"compiled": True, "replayed": True}, {"replayed": True}).values()
    assert "Failed to find C compiler" in reason and "\n" not in reason


def test_a_long_run_of_a_random_block_is_not_compiled(given_up, compiler, with_block, monkeypatch):
    class Stochastic(nn.Identity):
        def forward(self, x):
            return -x if self.training and random.random() < 0.1 else x

    with_block(Stochastic)
    compiler(lambda graph: graph.forward)
    monkeypatch.setattr(compiled, "COMPILE_SECONDS", 0)
    assert "draws random numbers" in given_up({"may_compile": True}, {})["compiled"]


def test_a_nan_in_compiled_code_is_tried_again_without_it(given_up, compiler, monkeypatch):
    step = loop.Trainer.step

    def poisoned(self, batch, number):
        is_poisoned = self.speedups.compiled and number == 7
        return step(self, batch._replace(images=batch.images * torch.nan) if is_poisoned else batch, number)

    compiler(lambda graph: graph.forward)
    monkeypatch.setattr(loop.Trainer, "step", poisoned)
    assert "became nan at step 3 of epoch 2" in given_up({"compiled": True}, {})["compiled"]


@pytest.mark.parametrize(("step_seconds", "steps", "compiles"), [(0.005, 3000, False), (0.05, 30_000, True)])
def test_compiling_starts_only_where_the_rest_of_the_run_repays_it(make_job, tuned_as, step_seconds, steps, compiles):
    tuned_as(may_compile=True)
    tuning = make_job().trainer(CPU)[0].tuning
    tuning.step_seconds = step_seconds
    tuning.adapt(steps, "")
    assert tuning.speedups.compiled == compiles


@pytest.mark.parametrize("name", ["fmcm-yolo", "yolov5-rs", "uav-sce", "msfe-cnn", "faster-rcnn", "yolo11n"])
def test_sound_speedups_are_kept_for_untrained_networks(make_job, tuned_as, name):
    tuned_as(**KERNELS, fused=True, dtype=torch.bfloat16)
    job = make_job(name, width=0.125, depth=0.33, size=128, auto_anchor=False)
    assert [replace(job, seed=seed).trainer(CPU)[0].speedups.given_up for seed in range(2)] == [{}, {}]
