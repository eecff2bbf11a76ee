"""What the CPU's Numba kernels share: torch's threads, and numbers that may be stored as bfloat16."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
import torch
from numba import types
from numba.extending import overload
from torch import Tensor

# These allow vector instructions. Unlike plain `fastmath`, they keep NaN, by which a diverged run is noticed.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract", "arcp", "nsz"}, "error_model": "numpy", "cache": True}


def serial[Kernel: Callable[..., Any]](kernel: Kernel) -> Kernel:
    return cast(Kernel, numba.njit(kernel, **_OPTIONS))


def inlined[Kernel: Callable[..., Any]](kernel: Kernel) -> Kernel:
    return cast(Kernel, numba.njit(kernel, inline="always", **_OPTIONS))


def parallel[Kernel: Callable[..., Any]](kernel: Kernel) -> Kernel:
    return cast(Kernel, numba.njit(kernel, parallel=True, nogil=True, **_OPTIONS))


def share_threads() -> None:
    """Run kernels on torch's OpenMP threads. A second pool would fight the first for the cores."""
    threads = torch.get_num_threads()
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    torch.set_num_threads(threads)  # starting Numba's pool resets OpenMP's count


def bits(tensor: Tensor) -> np.ndarray:
    """The tensor's own memory. NumPy has no bfloat16, so that comes as uint16, for `load` and `store`."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor.detach()).numpy()


def load(array: np.ndarray, index: int) -> np.float32:
    raise NotImplementedError("only kernels call this")


def store(array: np.ndarray, index: int, value: np.float32) -> None:
    raise NotImplementedError("only kernels call this")


@overload(load)
def _load(array, index):  # type: ignore[no-untyped-def]
    if array.dtype == types.uint16:
        return lambda array, index: np.uint32(np.uint32(array[index]) << np.uint32(16)).view(np.float32)
    return lambda array, index: array[index]


@overload(store)
def _store(array, index, value):  # type: ignore[no-untyped-def]
    def rounded(array, index, value):  # type: ignore[no-untyped-def]
        whole = np.float32(value).view(np.uint32)
        array[index] = np.uint32(whole + 0x7FFF + ((whole >> 16) & 1)) >> 16  # to the nearest, and ties to even

    def plain(array, index, value):  # type: ignore[no-untyped-def]
        array[index] = value

    return rounded if array.dtype == types.uint16 else plain
