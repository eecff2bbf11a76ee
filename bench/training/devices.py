"""Which device to use, and whether torch, the driver and the card fit together."""

import platform
import re
import shutil
import warnings

import torch

from bench.errors import InputError

# From 2.15, torch is built for CUDA 13 alone, which needs this driver and a card from Turing on.
OLDEST_DRIVER, OLDEST_CARD = 580, 75


def choose_device(name: str = "auto") -> torch.device:
    """`auto`, `cpu`, `cuda`, `cuda:1` or just `1`. Choosing a GPU takes none of its memory."""
    if name == "cpu":
        return torch.device("cpu")
    gpus = torch.cuda.device_count()
    if name == "auto" and not gpus:
        return torch.device("cpu")
    index = "0" if name in ("auto", "cuda") else name.removeprefix("cuda:")
    if not index.isdecimal() or int(index) >= gpus:
        known = ", ".join(["auto", "cpu", *(f"cuda:{each}" for each in range(gpus))])
        raise InputError(f"There is no device {name!r} here. Available: {known}. {unused_gpu() or ''}".rstrip())
    if problem := misfit(int(index)):
        raise InputError(f"{problem}\nTo work without the GPU, give --device cpu.")
    return torch.device("cuda", int(index))


def unused_gpu() -> str | None:
    """Where NVIDIA's driver is installed and torch cannot use it, as after a plain `pip install` on Windows."""
    if torch.backends.cuda.is_built() or not shutil.which("nvidia-smi"):
        return None
    return f"This machine has NVIDIA's driver, but this torch is for CPUs alone. {_install('a CUDA build')}"


def misfit(index: int) -> str | None:
    """Why this torch cannot use a GPU that it sees, and what to install."""
    build = f"torch {torch.__version__}"
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own, of the same things
            torch.cuda.init()
    except RuntimeError as error:
        if not (old := re.search(r"too old \(found version (\d+)\)", str(error))):
            return f"{build} cannot start CUDA: {str(error).splitlines()[0]}"
        driver = int(old[1])
        problem = f"{build} needs a newer NVIDIA driver than this one, for CUDA {driver // 1000}.{driver % 1000 // 10}."
        return f"{problem} Update the driver to {OLDEST_DRIVER} or later."

    major, minor = torch.cuda.get_device_capability(index)
    card, kernels = 10 * major + minor, torch.cuda.get_arch_list()
    if torch.version.hip or not kernels or any(_runs_on(card, each) for each in kernels):
        return None
    problem = f"{build} has no kernels for {torch.cuda.get_device_name(index)} (sm_{card})."
    if card < OLDEST_CARD:
        return f"{problem} Every torch that bench can use needs a card from Turing (sm_{OLDEST_CARD}) on."
    return f"{problem} {_install('a newer build')}"


def _runs_on(card: int, architecture: str) -> bool:
    """Machine code, as in `sm_86`, runs on later cards of its generation, and PTX, as in `compute_90`, on any later."""
    kind, _, number = architecture.partition("_")
    built_for = int(re.sub(r"\D", "", number))
    return built_for <= card and (kind == "compute" or built_for // 10 == card // 10)


def _install(what: str) -> str:
    return f"Install {what}, as https://pytorch.org/get-started/locally/ describes."


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{platform.machine()} CPU, {threads} thread{'' if threads == 1 else 's'}"
