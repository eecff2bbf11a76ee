"""Runs a step as one CUDA graph, so that the host launches it once and not kernel by kernel."""

import pickle
import random
import warnings
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bench.progress import note

Step = Callable[[Tensor, Tensor], dict[str, Tensor]]

REHEARSALS = 2  # the first compiles and tunes, and the second shows what an ordinary step does


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: dict[str, Tensor]


class Replay:
    """A step, with a graph for each shape of its inputs. Every call takes effect exactly once, as a plain one does."""

    def __init__(self, step: Step) -> None:
        self.step, self.stream = step, torch.cuda.Stream()
        self.calls: Counter[tuple[torch.Size, ...]] = Counter()
        self.recordings: dict[tuple[torch.Size, ...], Recording] = {}
        self.needs_host = False

    def __call__(self, *inputs: Tensor) -> dict[str, Tensor]:
        if self.needs_host:
            return self.step(*inputs)
        shapes = tuple(each.shape for each in inputs)
        self.calls[shapes] += 1
        if self.calls[shapes] <= REHEARSALS:
            return self._rehearse(inputs, self.step if self.calls[shapes] < REHEARSALS else self._watched)
        if shapes not in self.recordings:
            self.recordings[shapes] = self._record(inputs)
        graph, held, outputs = self.recordings[shapes]
        for place, each in zip(held, inputs, strict=True):
            place.copy_(each)
        graph.replay()
        return {name: output.clone() for name, output in outputs.items()}

    def _rehearse(self, inputs: tuple[Tensor, ...], step: Callable[..., dict[str, Tensor]]) -> dict[str, Tensor]:
        self.recordings.clear()  # or the device would need room for the activations twice
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            outputs = step(*inputs)
        torch.cuda.current_stream().wait_stream(self.stream)
        return outputs

    def _watched(self, *inputs: Tensor) -> dict[str, Tensor]:
        """A graph cannot wait for a value, and would repeat the host's first random draw for ever."""
        draws, mode = _host_random_state(), torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                outputs = self.step(*inputs)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        waits = any("called a synchronizing" in str(each.message) for each in caught or ())
        if waits or draws != _host_random_state():
            self.needs_host = True
            note("This model reads values or draws random numbers on the host, so it trains without CUDA graphs.")
        return outputs

    def _record(self, inputs: tuple[Tensor, ...]) -> Recording:
        graph, held = torch.cuda.CUDAGraph(), [each.clone() for each in inputs]
        pool = next((each.graph.pool() for each in self.recordings.values()), None)
        # Another thread pins the next batch meanwhile, which the default mode would take for a fault.
        with torch.cuda.graph(graph, pool, self.stream, capture_error_mode="thread_local"):
            outputs = self.step(*held)
        return Recording(graph, held, outputs)


def _host_random_state() -> bytes:
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()])
