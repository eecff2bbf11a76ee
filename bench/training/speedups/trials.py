"""Running a step without keeping its effects, and telling whether two ways of running it agree."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from bench.training.speedups.python_state import PythonState, host_random_state

type Tensors = dict[str, Tensor]
type Shapes = tuple[torch.Size, ...]
type Step = Callable[..., Tensors]  # from tensors; it may also add to its model's gradients and change its buffers

NOISE_FACTOR = 2


class SpeedupFailed(Exception):
    """A speed-up failed, or disagreed with the plain step. The run can go on without it."""

    def __init__(self, speedup: str, reason: str) -> None:
        super().__init__(reason)
        self.speedup = speedup


class NotCapturable(SpeedupFailed):
    """The step does more in Python than launch kernels, which rules out CUDA graphs and torch.compile alike."""


class Outcome(NamedTuple):
    outputs: Tensors
    gradients: Tensors


class Tolerance(NamedTuple):
    """Relative to a tensor's norm."""

    outputs: float
    gradients: float


def shapes_of(inputs: Sequence[Tensor]) -> Shapes:
    return tuple(each.shape for each in inputs)


def summary(error: BaseException) -> str:
    """An error in one line. A compiler's first line only announces its second."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    count = 2 if lines and lines[0].endswith(":") else 1
    first = " ".join(lines[:count])
    return f"{type(error).__name__}: {first[:200].rstrip('.')}"


@contextmanager
def blamed_on(speedup: str) -> Iterator[None]:
    """Turns an error into `SpeedupFailed`, for work that succeeds without the speed-up. Not one of memory."""
    try:
        yield
    except (SpeedupFailed, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise SpeedupFailed(speedup, summary(error)) from error


@contextmanager
def restored(tensors: Sequence[Tensor]) -> Iterator[None]:
    saved = [tensor.detach().clone() for tensor in tensors]
    yield
    for tensor, value in zip(tensors, saved, strict=True):
        tensor.detach().copy_(value)


def gradients_of(model: nn.Module) -> Tensors:
    return {name: each.grad for name, each in model.named_parameters() if each.grad is not None}


def norms_of(tensors: Sequence[Tensor]) -> Tensor:
    return torch.stack(torch._foreach_norm(list(tensors))).cpu()


def trial(step: Step, model: nn.Module, inputs: Sequence[Tensor]) -> Outcome:
    """What the step gives. The model's tensors and torch's generators are left as they were."""
    gradients = gradients_of(model)
    device = inputs[0].device
    state = [*model.parameters(), *model.buffers(), *gradients.values()]
    with restored(state), torch.random.fork_rng([device] if device.type == "cuda" else []):
        model.zero_grad(set_to_none=False)
        outputs = step(*inputs)
        return Outcome(
            {name: output.clone() for name, output in outputs.items()},
            {name: gradient.clone() for name, gradient in gradients.items()},
        )


def require_capturable(step: Step, model: nn.Module, speedup: str) -> Step:
    """The step, raising `NotCapturable` if it needs Python for more than launching the same kernels every time."""

    def watched(*inputs: Tensor) -> Tensors:
        device = inputs[0].device
        state = PythonState(model)
        draws = host_random_state(device)
        with _waits_refused(device, speedup):
            outputs = step(*inputs)
        if host_random_state(device) != draws:
            raise NotCapturable(speedup, "the model draws random numbers in Python or on the CPU")
        if path := PythonState(model).change_since(state):
            raise NotCapturable(speedup, f"the model changes {path} in Python at each step")
        return outputs

    return watched


@contextmanager
def _waits_refused(device: torch.device, speedup: str) -> Iterator[None]:
    """Not during a capture, in which torch itself waits once to set up its generator."""
    if device.type != "cuda" or torch.cuda.is_current_stream_capturing():
        yield
        return
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        reason = "the model waits for the GPU, as .item() or torch.tensor(..., device=...) do"
        raise NotCapturable(speedup, reason) from None
    finally:
        torch.cuda.set_sync_debug_mode(mode)


def disagreement(expected: Outcome, found: Outcome, tolerance: Tolerance, again: Callable[[], Outcome]) -> str | None:
    """Why `found` is wrong, if it is. `again` gives another right outcome, which shows how much is noise."""
    repeated = cache(again)
    for kind, what, floor in (("outputs", "value", 0.05), ("gradients", "gradient", 0.5)):
        references = getattr(expected, kind)
        limit = getattr(tolerance, kind)
        if missing := references.keys() - getattr(found, kind).keys():
            return f"the {what} of {min(missing)} is missing"
        gaps = _gaps(references, getattr(found, kind), floor)
        if (gaps <= limit).all():
            continue
        # By rank, since which tensor is the noisiest is itself a matter of chance.
        noise = _gaps(references, references | getattr(repeated(), kind), floor)
        if (gaps.sort().values > limit + NOISE_FACTOR * noise.sort().values).any():
            distance = f"{gaps.max():.1%}" if gaps.max() < 100 else "far"
            return f"the {what} of {list(references)[int(gaps.argmax())]} is {distance} off the plain step's"
    return None


def _gaps(expected: Tensors, found: Tensors, floor: float) -> Tensor:
    """By what share of its norm each tensor differs.

    `floor` times the median norm is added to each norm. A bias before a BatchNorm has a gradient of pure rounding.
    """
    if not expected:
        return torch.zeros(0)
    references = list(expected.values())
    differences = torch._foreach_sub(references, [found[name] for name in expected])
    norms = norms_of(references).double()
    errors = norms_of(differences).double()
    gaps = errors / (norms + floor * norms.nanmedian() + 1e-12)
    # What overflowed in the plain step says nothing of a speed-up.
    return torch.where(norms.isfinite(), gaps.nan_to_num(nan=math.inf), 0)
