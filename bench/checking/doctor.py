"""Is this machine ready to train, and do the speed-ups agree with the plain path here?"""

import math
import os
import platform
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from importlib.metadata import version
from importlib.util import find_spec
from itertools import count, islice
from pathlib import Path

import torch

from bench.data import synthetic
from bench.data.loading import load_for_training
from bench.errors import InputError
from bench.progress import note
from bench.training import memory
from bench.training.devices import choose_device, hardware, unused_gpu
from bench.training.job import Job
from bench.training.loop import Trainer
from bench.training.recipe import Recipe
from bench.training.speedups import Speedups
from bench.training.speedups.choice import NAMES
from bench.training.speedups.trials import summary
from bench.workspace import Workspace

MODEL = "yolov5n"
SETTINGS = {"cpu": {"size": 256, "batch": 8}, "cuda": {"size": 512, "batch": 16}}
FRAMES = 91  # of which 64 are for training, so that every batch is full
ROUNDS, STEPS = 3, 12  # every round has the same batches
LOSS_TOLERANCE = 0.05  # of the mean over those steps, from the same weights and batches


@dataclass(frozen=True)
class Trial:
    """A few steps of training on one path."""

    path: str
    speedups: list[str]
    loss: float
    step_ms: float
    notices: list[str]  # of speed-ups that were given up


@dataclass(frozen=True)
class Checkup:
    machine: dict[str, str]
    work: str  # what was trained
    trials: list[Trial]
    problems: list[str]

    @property
    def passed(self) -> bool:
        return not self.problems


def doctor(device: str = "auto") -> Checkup:
    """Check torch against the driver and the card, then train a few steps on the plain path and on the tuned ones."""
    problems = []
    if device != "cpu" and (problem := unused_gpu()):
        problems.append(problem)
    try:
        chosen = choose_device(device)
    except InputError as error:
        chosen = torch.device("cpu")
        problems = [str(error)]
    settings = SETTINGS[chosen.type]
    work = f"{ROUNDS * STEPS} steps of {MODEL} at size {settings['size']} and batch {settings['batch']}, on {chosen}"

    trials: list[Trial] = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        frames = Path(scratch, "frames")
        synthetic.write(synthetic.Preset(settings["size"], FRAMES, car_length=(9, 12), density=10, clutter=0), frames)
        dataset = load_for_training(frames)
        job = Job(MODEL, dataset, Recipe().with_values(settings | {"auto_anchor": False}), 0, Workspace(scratch))
        paths = ["plain", "tuned"]
        if Speedups.tuned(chosen, job.recipe).may_compile:
            paths.append("compiled")
        for path in paths:
            note(f"Trying the {path} path.")
            try:
                trials.append(_trial(path, job, chosen))
            except Exception as error:  # whatever it is, it belongs in the summary
                problems.append(f"Training on the {path} path failed. {summary(error)}.")
                break

    for trial in trials:
        if not math.isclose(trial.loss, trials[0].loss, rel_tol=LOSS_TOLERANCE):
            problems.append(f"The {trial.path} path's loss is {trial.loss:.4f}, against {trials[0].loss:.4f}.")
    return Checkup(_machine(chosen), work, trials, problems)


def _trial(path: str, job: Job, device: torch.device) -> Trial:
    if path == "compiled":
        job = replace(job, recipe=job.recipe.with_values({"compile": "on"}))

    def train(trainer: Trainer, _: object) -> Trial:
        loss, step_ms = _trained(trainer)
        used = trainer.speedups
        names = [used.precision, *(name for switch, name in NAMES.items() if getattr(used, switch, False) is True)]
        return Trial(path, names, loss, step_ms, used.notices())

    return job.with_fallback(train, device, Speedups(device) if path == "plain" else None)


def _trained(trainer: Trainer) -> tuple[float, float]:
    """The mean loss, and the time of a step. Only the last round is timed, when every shape is proven and recorded."""
    losses: list[float] = []
    for _ in range(ROUNDS):
        batches = (batch for epoch in count() for batch in trainer.batches.epoch(epoch))
        start = time.perf_counter()
        terms = [trainer.step(batch, len(losses) + index) for index, batch in enumerate(islice(batches, STEPS))]
        losses += [float(each["box"] + each["objectness"] + each["class"]) for each in terms]  # waits for the device
        seconds = time.perf_counter() - start
    trainer.tuning.verify()
    return sum(losses) / len(losses), 1000 * seconds / STEPS


def _machine(device: torch.device) -> dict[str, str]:
    """Nothing here names the user or a folder, since it is meant for a bug report."""
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
    facts = {
        "bench": version("bench"),
        "Python": f"{platform.python_version()} on {platform.platform()}",
        "torch": f"{torch.__version__} {build}, with torchvision {version('torchvision')}",
        "Numba": version("numba"),
        "CPU": hardware(torch.device("cpu")),
        "Driver": _first_line("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader") or "none found",
    }
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        facts["GPU"] = f"{card.name}, sm_{card.major}{card.minor}, {card.total_memory / memory.GIB:.1f} GiB"
    else:
        facts["GPU"] = _first_line("nvidia-smi", "--query-gpu=name", "--format=csv,noheader") or "none in use"
    # Triton builds its launchers with $CC, gcc or clang.
    compiler = os.environ.get("CC") or shutil.which("gcc") or "clang"
    facts["C compiler"] = _first_line(compiler, "--version") or "none found"
    facts["Triton"] = "installed" if find_spec("triton") else "not installed"
    return facts


def _first_line(*command: str) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.partition("\n")[0].strip()
