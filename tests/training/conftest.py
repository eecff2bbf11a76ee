from contextlib import contextmanager, nullcontext
from unittest.mock import MagicMock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from bench.training import runs
from bench.training.speedups import Speedups

CPU = torch.device("cpu")


def tensors_in(*things):
    return [each for each in tree_leaves(things) if isinstance(each, torch.Tensor)]


class CpuGraph(TorchDispatchMode):
    """A CUDA graph's behaviour, with real values: it repeats the recorded kernels on the recorded memory."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.kernels, self.before = [], {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        for tensor in tensors_in(args, kwargs):
            memory = tensor.untyped_storage()
            self.before.setdefault(memory.data_ptr(), (memory, memory.clone()))
        result = func(*args, **(kwargs or {}))
        if not func.is_view and torch.Tag.inplace_view not in func.tags:
            self.kernels.append((func, args, kwargs or {}, result))
        return result

    @contextmanager
    def capture(self, *arguments, **options):
        """Recording leaves all memory as it was."""
        with torch.random.fork_rng([]), self:
            yield
        for memory, content in self.before.values():
            memory.copy_(content)

    @torch.no_grad()
    def replay(self):
        CpuGraph.replays += 1
        for func, args, kwargs, result in self.kernels:
            for place, value in zip(tensors_in(result), tensors_in(func(*args, **kwargs)), strict=True):
                place.data.copy_(value)

    def pool(self):
        return None


@pytest.fixture
def tuned_as(monkeypatch):
    """Makes these speed-ups, and no others, the ones that a run starts with."""

    def choose(**speedups):
        monkeypatch.setattr(Speedups, "tuned", lambda *_, **__: Speedups(CPU, **speedups))

    return choose


@pytest.fixture
def graphs(monkeypatch, tuned_as):
    """Runs on the CPU are replayed as graphs."""
    for name in ("Stream", "current_stream", "synchronize", "empty_cache"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", CpuGraph)
    monkeypatch.setattr(torch.cuda, "graph", CpuGraph.capture)
    monkeypatch.setattr(CpuGraph, "replays", 0)
    tuned_as(replayed=True)
    return CpuGraph


@pytest.fixture
def train(make_job):
    """A short run's record of its speed-ups, its weights and its log."""

    def train(folder="work", **values):
        run = make_job(folder=folder, **{"epochs": 2, "nominal_batch": 8} | values).run(CPU, "Row")
        used = run.record["environment"]["speedups"]
        return used, (run.folder / runs.WEIGHTS).read_bytes(), (run.folder / runs.LOG).read_text()

    return train
