"""Runs a step as one CUDA graph, so that the host launches it once and not kernel by kernel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bench.training.speedups.python_state import PythonState
from bench.training.speedups.trials import (
    Outcome,
    Shapes,
    SpeedupFailed,
    Step,
    Tensors,
    Tolerance,
    blamed_on,
    disagreement,
    require_capturable,
    shapes_of,
    trial,
)

SPEEDUP = "replayed"
# A graph launches the very same kernels. The order of atomic sums may differ, and with it how gradients are rounded.
TOLERANCE = Tolerance(outputs=1e-3, gradients=0.2)


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Tensors

    def replay(self, *inputs: Tensor) -> Tensors:
        for place, each in zip(self.inputs, inputs, strict=True):
            place.copy_(each)
        self.graph.replay()
        return {name: output.clone() for name, output in self.outputs.items()}


class Replay:
    """A step, with a graph for each shape of its inputs. Every call takes effect exactly once, as a plain one does.

    The graphs share their memory, and are dropped before any plain step, or the activations would need room twice.
    """

    def __init__(self, step: Step, model: nn.Module) -> None:
        self.step = step
        self.model = model
        self.stream = torch.cuda.Stream()
        self.recordings: dict[Shapes, Recording] = {}
        self.proven: set[Shapes] = set()
        self._held: dict[tuple[int, int, torch.Size], Tensor] = {}
        self._watched = require_capturable(step, model, SPEEDUP)
        self._state: PythonState | None = None  # as the graphs saw it

    def __call__(self, *inputs: Tensor) -> Tensors:
        shapes = shapes_of(inputs)
        if shapes not in self.proven:
            return self._first_call(inputs)
        if shapes not in self.recordings:
            # A smaller batch fits into the memory of a larger one, and not the reverse.
            recorded_batches = [len(recording.inputs[0]) for recording in self.recordings.values()]
            if any(len(inputs[0]) > batch for batch in recorded_batches):
                self.verify()
            self._record(inputs)
        return self.recordings[shapes].replay(*inputs)

    def verify(self) -> None:
        """Compare the oldest graph with a plain step, now that the weights have moved. All are then captured anew."""
        if not self.recordings:
            return
        oldest = next(iter(self.recordings.values()))
        inputs = oldest.inputs
        found = trial(oldest.replay, self.model, inputs)
        del oldest  # or its memory would outlive the drop before the plain step
        self._compare(self._plain_trial(inputs), found, inputs)

    def notice_changes(self) -> None:
        """Start over if Python state has changed since the recording, as validation may make it."""
        if self._state and PythonState(self.model).change_since(self._state):
            self._drop()
            self.proven.clear()
            self._state = None

    def _first_call(self, inputs: Sequence[Tensor]) -> Tensors:
        """A warm-up step, in which libraries tune themselves and blocks fill their caches. Then capture and check."""
        self.verify()
        with self._on_own_stream():
            outputs = self.step(*inputs)
        expected = self._plain_trial(inputs)
        self._record(inputs)
        found = trial(self.recordings[shapes_of(inputs)].replay, self.model, inputs)
        self._compare(expected, found, inputs)
        self.proven.add(shapes_of(inputs))
        self._state = PythonState(self.model)
        return outputs

    def _compare(self, expected: Outcome, found: Outcome, inputs: Sequence[Tensor]) -> None:
        if reason := disagreement(expected, found, TOLERANCE, partial(self._plain_trial, inputs)):
            raise SpeedupFailed(SPEEDUP, reason)

    def _plain_trial(self, inputs: Sequence[Tensor]) -> Outcome:
        self._drop()
        with self._on_own_stream():
            return trial(self._watched, self.model, inputs)

    def _record(self, inputs: Sequence[Tensor]) -> None:
        held = [self._place_for(inputs, position) for position in range(len(inputs))]
        graph = torch.cuda.CUDAGraph()
        pool = next((each.graph.pool() for each in self.recordings.values()), None)
        # The outer context restores the stream if the capture fails. The mode leaves other threads free to use CUDA.
        capture = torch.cuda.graph(graph, pool, self.stream, capture_error_mode="thread_local")
        with blamed_on(SPEEDUP), self._on_own_stream(), capture:
            outputs = self._watched(*held)
        self.recordings[shapes_of(inputs)] = Recording(graph, held, outputs)

    def _place_for(self, inputs: Sequence[Tensor], position: int) -> Tensor:
        """Batches of one size share their inputs' memory."""
        key = len(inputs[0]), position, inputs[position].shape
        if key not in self._held:
            self._held[key] = inputs[position].clone()
        return self._held[key]

    def _drop(self) -> None:
        if self.recordings:
            torch.cuda.synchronize()
            self.recordings.clear()
            torch.cuda.empty_cache()

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            yield
        torch.cuda.current_stream().wait_stream(self.stream)
