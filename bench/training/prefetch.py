"""The host prepares one batch ahead, while the device works on the last."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any

import numpy as np
import torch
from torch import Tensor


def prefetched[Ready](prepare: Callable[..., Ready], arguments: Iterable[tuple[Any, ...]]) -> Iterator[Ready]:
    """`prepare` on each tuple of arguments, in order and in another thread, which must leave the device alone."""
    with ThreadPoolExecutor(1) as host:
        previous = None
        for each in arguments:
            current = host.submit(prepare, *each)
            if previous:
                yield previous.result()
            previous = current
        if previous:
            yield previous.result()


def pixel_buffer(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Pinned host memory, from which the device can copy without blocking."""
    return torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


class Slot:
    """Room for one batch's pixels, on the host and on the device. It is claimed, filled, sent and released, in turn."""

    def __init__(self, pixels: int, device: torch.device, stream: torch.cuda.Stream | None) -> None:
        self.on_device = torch.empty(pixels, 3, dtype=torch.uint8, device=device)
        self.on_host = self.on_device if device.type == "cpu" else pixel_buffer((pixels, 3), device)
        self._stream = stream
        self._is_free = torch.cuda.Event() if stream else None
        self.release()

    def claim(self) -> "Slot":
        """Waiting here keeps the host from running ahead, and so from pinning ever more memory."""
        if self._is_free:
            self._is_free.synchronize()
        return self

    def send(self, pixels: int) -> Tensor:
        """Copy the first `pixels` to the device, on a stream of their own so that the current step goes on."""
        if self._stream:
            with torch.cuda.stream(self._stream):
                self.on_device[:pixels].copy_(self.on_host[:pixels], non_blocking=True)
            torch.cuda.current_stream().wait_stream(self._stream)
        return self.on_device

    def release(self) -> None:
        """It is free once the device has done all that it has been given so far."""
        if self._is_free:
            self._is_free.record()


def slots(pixels: int, device: torch.device) -> Iterator[Slot]:
    """Without end: one to fill and one to use, and on a GPU one for the step that is still under way."""
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None
    return cycle([Slot(pixels, device, stream) for _ in range(3 if stream else 2)])
