"""Replayed runs, with a stand-in for CUDA graphs that computes real values. Each must equal the plain run exactly."""

import itertools
import os
import random

import numpy as np
import pytest
import torch
from torch import nn

from bench.training import loop
from bench.training.speedups.replay import Replay

STEPS = 0


class Stochastic(nn.Identity):
    def forward(self, x):
        return -x if self.training and random.random() < 0.3 else x


class Counting(nn.Identity):
    def __init__(self, channels):
        super().__init__()
        self.steps = 0

    def forward(self, x):
        self.steps += self.training
        return -x if self.steps > 7 else x


class CountingGlobally(nn.Identity):
    def forward(self, x):
        global STEPS
        STEPS += self.training
        return x * (1 + STEPS / 10)


class Reading(nn.Identity):
    def forward(self, x):
        return x / max(1, x.max().item())


class Running(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.register_buffer("mean", torch.zeros(()))

    def forward(self, x):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * x.detach().mean()
        return x - self.mean


class InitialisedFromData(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.shift, self.is_ready = nn.Parameter(torch.zeros(())), False

    def forward(self, x):
        if self.training and not self.is_ready:
            self.shift.data.fill_(x.detach().mean())
            self.is_ready = True
        return x - self.shift


class Hidden(nn.Identity):
    """Its state lies where no inspection finds it."""

    def forward(self, x):
        return x * float(os.environ["GAIN"])


@pytest.fixture
def beside_plain(train, graphs, tuned_as):
    def compare(**values):
        global STEPS
        STEPS = 0
        used, weights, log = train(**values)
        tuned_as()
        STEPS = 0
        assert weights == train("plain", **values)[1]
        return used, log

    return compare


@pytest.mark.parametrize("block", [nn.Identity, lambda _: nn.Dropout(0.3), InitialisedFromData])
def test_a_sound_step_is_replayed_and_takes_effect_once(beside_plain, with_block, graphs, block):
    with_block(block)
    used, _ = beside_plain(epochs=3)
    assert used["replayed"] and not used["given_up"] and graphs.replays >= 2 * 13


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        (Stochastic, "draws random numbers"),
        (Counting, "changes backbone.top.extra.steps in Python"),
        (CountingGlobally, "STEPS in Python"),
        (Running, "mean in Python"),
        (Reading, "not permitted when stream is capturing"),
    ],
)
def test_a_block_that_needs_python_trains_as_in_eager_pytorch(beside_plain, with_block, block, reason):
    with_block(block)
    used, log = beside_plain()
    assert not used["replayed"] and reason in used["given_up"]["replayed"]
    assert log.count("Row: going on without CUDA graphs") == 1


@pytest.mark.parametrize("seconds_between_checkpoints", [0, 3600])
def test_a_graph_that_goes_stale_is_caught_and_its_steps_are_taken_again(
    beside_plain, with_block, monkeypatch, seconds_between_checkpoints
):
    step = loop.Trainer.step
    monkeypatch.setenv("GAIN", "1")
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", seconds_between_checkpoints)
    monkeypatch.setattr(loop, "SHARE_FOR_VERIFYING", np.inf)

    def changing_late(self, batch, number):
        os.environ["GAIN"] = "-1" if number >= 12 else "1"
        return step(self, batch, number)

    monkeypatch.setattr(loop.Trainer, "step", changing_late)
    with_block(Hidden)
    used, log = beside_plain(epochs=3)
    assert "off the plain step's" in used["given_up"]["replayed"]
    assert f"going on after epoch {1 if seconds_between_checkpoints else 2}" in log


def test_a_graph_with_a_wrong_gradient_is_caught(beside_plain, graphs, monkeypatch):
    replay = graphs.replay

    def losing_a_kernel(self):
        backward = [each for each in self.kernels if each[0] is torch.ops.aten.silu_backward.default]
        self.kernels = [each for each in self.kernels if not any(each is lost for lost in backward[-1:])]
        for _, _, _, result in backward[-1:]:
            result.data.zero_()
        replay(self)

    monkeypatch.setattr(graphs, "replay", losing_a_kernel)
    assert "the gradient of backbone.stem" in beside_plain()[0]["given_up"]["replayed"]


def test_state_that_validation_changes_is_recorded_anew(beside_plain, with_block):
    class AfterValidation(nn.Identity):
        def forward(self, x):
            global STEPS
            STEPS += not self.training
            return x * (1 + STEPS)

    with_block(AfterValidation)
    assert beside_plain(epochs=3)[0]["replayed"]


def test_graphs_are_dropped_before_a_plain_step_and_recorded_largest_first(graphs):
    held_while_plain = []

    def step(x):
        if not isinstance(torch.utils._python_dispatch._get_current_dispatch_mode(), graphs):
            held_while_plain.append(len(replay.recordings))
        return {"sum": x.sum()}

    replay = Replay(step, nn.Module())
    for value, length in zip(itertools.count(), (4, 4, 2, 4, 2, 4)):
        assert replay(torch.full((length,), float(value)))["sum"] == value * length
    assert set(held_while_plain) == {0} and [shapes[0][0] for shapes in replay.recordings] == [4, 2]
