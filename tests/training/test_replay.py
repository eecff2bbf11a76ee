"""Which calls are run, recorded and replayed, with CUDA stood in for. The tests marked `gpu` use real graphs."""

import random
from contextlib import nullcontext
from unittest.mock import MagicMock

import pytest
import torch

from bench.training.speedups.replay import Replay


@pytest.fixture
def events(monkeypatch):
    events = []
    for name in ("Stream", "current_stream", "get_sync_debug_mode", "set_sync_debug_mode"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: MagicMock(replay=lambda: events.append("replay")))
    monkeypatch.setattr(torch.cuda, "graph", lambda *_, **__: nullcontext(events.append("record")))
    return events


def test_each_shape_is_rehearsed_twice_and_a_new_one_frees_the_graphs(events):
    replay = Replay(lambda x, _: {"sum": events.append("step") or x.sum()})

    def call(length):
        events.clear()
        replay(torch.ones(length), torch.ones(1))
        return " ".join(events)

    recorded = "record step replay"
    assert [call(length) for length in (4, 4, 4, 4, 2, 4)] == ["step", "step", recorded, "replay", "step", recorded]


def test_a_step_that_draws_on_the_host_is_never_recorded(events):
    replay = Replay(lambda x, _: {"draw": x * random.random()})
    assert len({replay(torch.ones(1), torch.ones(1))["draw"].item() for _ in range(5)}) == 5 and not events
