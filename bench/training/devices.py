"""Which device to use, and whether torch, the driver and the card fit together."""

import re
import shutil
import warnings
from importlib.metadata import version

import torch

from bench.errors import InputError

# torch's builds for CUDA 12.6 run under any driver from 525, on cards from Maxwell (sm_50) to Hopper (sm_90).
OLDER_BUILD, OLDER_BUILDS_DRIVER, OLDER_BUILDS_CARDS = "cu126", 12000, range(50, 100)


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
        if driver < OLDER_BUILDS_DRIVER:
            command = _pip("cu118", "2.7.1", "0.22.1")
            return f"{problem} Update the driver, or install the last build for CUDA 11.8:\n{command}"
        return f"{problem} Update the driver, or install the build for CUDA 12.6:\n{_same_release(OLDER_BUILD)}"

    major, minor = torch.cuda.get_device_capability(index)
    card, kernels = 10 * major + minor, torch.cuda.get_arch_list()
    if torch.version.hip or not kernels or any(_runs_on(card, each) for each in kernels):
        return None
    problem = f"{build} has no kernels for {torch.cuda.get_device_name(index)} (sm_{card})."
    if card in OLDER_BUILDS_CARDS:
        return f"{problem} Install the build for CUDA 12.6:\n{_same_release(OLDER_BUILD)}"
    if card < OLDER_BUILDS_CARDS.start:
        return f"{problem} The card is too old for any torch that bench can use."
    return f"{problem} {_install('a newer build')}"


def _runs_on(card: int, architecture: str) -> bool:
    """Machine code, as in `sm_86`, runs on later cards of its generation, and PTX, as in `compute_90`, on any later."""
    kind, _, number = architecture.partition("_")
    built_for = int(re.sub(r"\D", "", number))
    return built_for <= card and (kind == "compute" or built_for // 10 == card // 10)


def _install(what: str) -> str:
    return f"Install {what}, as https://pytorch.org/get-started/locally/ describes."


def _same_release(build: str) -> str:
    return _pip(build, *(version(package).partition("+")[0] for package in ("torch", "torchvision")))


def _pip(build: str, of_torch: str, of_torchvision: str) -> str:
    packages = f"torch=={of_torch}+{build} torchvision=={of_torchvision}+{build}"
    command = f"pip install {packages} --index-url https://download.pytorch.org/whl/{build}"
    return f"  {command}\nIn a clone, put 'python3 run.py' before that."
