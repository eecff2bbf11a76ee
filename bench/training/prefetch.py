"""The host prepares one batch ahead, while the device works on the last."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor

Ready = TypeVar("Ready")


def ahead(prepare: Callable[..., Ready], arguments: Iterable[tuple[Any, ...]], device: torch.device) -> Iterator[Ready]:
    """`prepare` on each tuple of arguments, in order and in another thread."""

    def join_device() -> None:
        """A new thread starts on the first GPU, and pinning memory would claim some of that one's."""
        if device.type == "cuda":
            torch.cuda.set_device(device)

    with ThreadPoolExecutor(1, initializer=join_device) as host:
        started = (host.submit(prepare, *each) for each in arguments)
        for current, _ in pairwise(chain(started, [None])):
            assert current
            yield current.result()


def pixel_buffer(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Host memory from which the device can copy without waiting."""
    return torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
