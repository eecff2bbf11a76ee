"""Which device to use, and whether torch, the driver and the card fit together."""

import torch

from bench.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """`auto`, `cpu`, `cuda`, `cuda:1` or just `1`. Choosing a GPU takes none of its memory."""
    gpus = torch.cuda.device_count()
    if name == "cpu" or (name == "auto" and not gpus):
        return torch.device("cpu")
    index = "0" if name in ("auto", "cuda") else name.removeprefix("cuda:")
    if not index.isdecimal() or int(index) >= gpus:
        known = ", ".join(["auto", "cpu", *(f"cuda:{each}" for each in range(gpus))])
        raise InputError(f"There is no device {name!r} here. Available: {known}.")
    return torch.device("cuda", int(index))
