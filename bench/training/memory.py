"""What fits on a GPU."""

import gc
from bisect import bisect_left
from collections.abc import Callable

import torch

from bench.errors import TrainingError

USABLE = 0.7  # of what the last epoch left free at its peak. A later batch may have more boxes.
MARGIN = 0.1  # of the card, which a batch that is advised leaves free for graphs and validation
GIB = 2**30


def release(device: torch.device) -> None:
    """Free an earlier run's memory. Compiled models and their graphs lie in cycles, which Python is slow to collect."""
    if device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()


def reset_peak(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)


def fits_beside_peak(nbytes: int, device: torch.device) -> bool:
    """Whether `nbytes` more would have fitted beside the peak memory since `reset_peak`."""
    free, _ = torch.cuda.mem_get_info(device)
    returned = torch.cuda.max_memory_reserved(device) - torch.cuda.memory_reserved(device)
    return nbytes < USABLE * (free - returned)


def out_of_memory(device: torch.device, batch: int, size: int, step: Callable[[int], object]) -> TrainingError:
    """The error that names the largest batch that fits. `step` trains on one batch of a given size."""
    if device.type != "cuda":
        return TrainingError(f"{device} ran out of memory. Try --set batch={max(1, batch // 2)}.")
    release(device)
    free, total = torch.cuda.mem_get_info(device)

    def fails(smaller: int) -> bool:
        release(device)
        try:
            margin = torch.empty(int(MARGIN * free), dtype=torch.uint8, device=device)
            step(smaller)
            del margin
        except torch.OutOfMemoryError:
            return True
        return False

    fitting = bisect_left(range(1, batch), True, key=fails)  # how many sizes fit, which is also the largest
    release(device)
    room = f"the {free / GIB:.1f} GiB that are free on {device}, of {total / GIB:.1f}"
    remedy = f"--set batch={fitting} fits." if fitting else "No smaller batch does either. Give a smaller --set size."
    others = " Other processes may hold the rest; in a study, try --jobs 1." if free < 0.8 * total else ""
    return TrainingError(f"A batch of {batch} at size {size} does not fit into {room}. {remedy}{others}")
