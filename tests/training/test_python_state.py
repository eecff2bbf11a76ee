"""Each way in which a block can keep a count in Python is seen, and a block that keeps none is left alone."""

import collections
import functools
import itertools
import logging
import random
import sys
import types

import numpy as np
import pytest
import torch
from torch import nn

import bench
from bench.training.speedups.python_state import PythonState

SETTINGS = {"steps": 0}


class Slotted:
    __slots__ = ("steps",)


def closure():
    steps = 0

    def count():
        nonlocal steps
        steps += 1

    return count


def count_in_default(seen=[]):  # noqa: B006
    seen.append(1)


@torch.no_grad()
def decorated():
    SETTINGS["steps"] += 1


def imports_its_helper():
    import my_helper

    my_helper.steps += 1


def increase(owner):
    owner.steps = getattr(owner, "steps", 0) + 1


def changed(state, act):
    class Block(nn.Module):
        def forward(self):
            act(self)

    block = Block()
    block.state = state
    model = nn.Sequential(block)
    before = PythonState(model)
    block()
    return PythonState(model).change_since(before)


WAYS = {
    "attribute": (None, increase),
    "class attribute": (None, lambda block: increase(type(block))),
    "namespace": (types.SimpleNamespace(), lambda block: increase(block.state)),
    "slot": (Slotted(), lambda block: increase(block.state)),
    "list": ([], lambda block: block.state.append(0)),
    "deque": (collections.deque([0], maxlen=1), lambda block: block.state.append(1)),
    "set": (set(), lambda block: block.state.add(0)),
    "counter": (collections.Counter(), lambda block: block.state.update("a")),
    "iterator": (itertools.count(), lambda block: next(block.state)),
    "closure": (closure(), lambda block: block.state()),
    "partial": (functools.partial(closure()), lambda block: block.state()),
    "default": (None, lambda _: count_in_default()),
    "global under a decorator": (None, lambda _: decorated()),
    "late import": (None, lambda _: imports_its_helper()),
    "tensor": (torch.zeros(()), lambda block: block.state.add_(1)),
    "array": (np.zeros(1), lambda block: block.state.fill(1)),
    "own generator": (random.Random(0), lambda block: block.state.random()),
    "numpy generator": (np.random.default_rng(0), lambda block: block.state.random()),
    "torch generator": (torch.Generator(), lambda block: torch.rand(1, generator=block.state)),
    "new data": (nn.Parameter(torch.ones(1)), lambda block: setattr(block.state, "data", block.state.data / 2)),
}
HARMLESS = {
    "the same shape again": (torch.Size([300, 300]), lambda block: setattr(block, "state", torch.Size([300, 300]))),
    "batch statistics": (nn.BatchNorm1d(2), lambda block: block.state(torch.rand(3, 2))),
    "logging": (logging.getLogger("mine"), lambda block: block.state.debug("a step")),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_change_is_seen(way, monkeypatch):
    helper = types.ModuleType("my_helper")
    helper.steps = 0
    monkeypatch.setitem(sys.modules, "my_helper", helper)
    assert changed(*WAYS[way])


@pytest.mark.parametrize("way", HARMLESS)
def test_what_changes_nothing_is_not(way):
    assert changed(*HARMLESS[way]) is None


@pytest.mark.parametrize("name", ["fmcm-yolo", "yolov5-rs", "uav-sce", "msfe-cnn", "air-to-ground", "yolov3"])
def test_the_papers_models_keep_no_state(name):
    model = bench.build_model(name, 2, 0.125, 0.33, 64)
    before = PythonState(model)
    model.loss(torch.rand(2, 3, 64, 64), torch.tensor([[0, 0, 30.0, 30, 12, 12]])).total.backward()
    assert PythonState(model).change_since(before) is None


def test_a_lazy_mapping_is_not_made_to_load():
    class Lazy(dict):
        def items(self):
            raise ImportError

    model = nn.Module()
    model.registry = Lazy(count=0)
    before = PythonState(model)
    model.registry["count"] = 1
    assert PythonState(model).change_since(before) == "registry.count"


def test_a_placeholder_that_refuses_every_attribute_is_passed_over():
    class Placeholder:
        __slots__ = ()

        def __getattr__(self, name):
            raise RuntimeError(name)

    model = nn.Module()
    model.later = Placeholder()
    assert PythonState(model).change_since(PythonState(model)) is None
