"""Trains what a study still lacks: in this process on a CPU, in worker processes, or through Slurm."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from bench.errors import InputError, TrainingError
from bench.progress import note, track
from bench.studies import counts, workers
from bench.studies.plan import StudyPlan
from bench.studies.task import Task
from bench.training import runs
from bench.training.devices import choose_device
from bench.training.external.job import ExternalJob
from bench.training.job import Job
from bench.training.weights import start

MOST_JOBS = 64
# Small runs share a GPU, so that one can validate while another trains. Their batches together stay under about the
# GFLOPs of one YOLOv5s at its usual size, and each is left ROOM beside its own copy of the images.
SHARED_GFLOPS, MOST_SHARING, ROOM = 300, 4, 6 * 2**30

type Pending = dict[str, Job | ExternalJob]  # by title


class Where(NamedTuple):
    device: str = "auto"
    jobs: int | None = None  # runs at once on each device
    slurm: Mapping[str, Any] | None = None  # options for sbatch, if the runs go there

    def checked(self) -> torch.device:
        """The device of this process."""
        if self.jobs is not None and not 1 <= self.jobs <= MOST_JOBS:
            raise InputError(f"--jobs must be from 1 to {MOST_JOBS}, not {self.jobs}.")
        if self.slurm is None or self.device == "cpu":
            return choose_device(self.device)
        if not re.fullmatch(r"auto|cuda|(cuda:)?\d+", self.device):
            raise InputError(f"There is no device {self.device!r}. A Slurm job takes auto, cpu, cuda or cuda:N.")
        try:
            return choose_device("auto")
        except InputError:  # a login node's GPU says nothing of those that the jobs will get
            return torch.device("cpu")


def train(plan: StudyPlan, where: Where) -> Exception | None:
    """A run that fails does not stop the others. The error that names their logs is returned, to be raised last."""
    distinct: dict[str, tuple[str, Job | ExternalJob]] = {}  # rows that differ only in prediction share a run
    for seed in range(plan.seeds):
        for row in plan.rows:
            job = plan.any_job(row, seed)
            distinct.setdefault(job.key, (row, job))
    waiting = [(row, job) for row, job in distinct.values() if not job.finished()]
    note(f"Study {plan.name}: {len(waiting)} of {len(distinct)} runs to train.")
    pending: Pending = {}
    for count, (row, job) in enumerate(waiting, start=1):
        title = f"[{count}/{len(waiting)}] Row {row}"
        if plan.seeds > 1:
            title += f", seed {job.seed}"
        pending[title] = job
    bad_input = _fetch_weights(pending)
    if ready := {title: job for title, job in pending.items() if title not in bad_input}:
        bad_input |= _launch(plan, ready, where)

    failed = {title: runs.failure(job.folder) for title, job in pending.items() if not job.finished()}
    if not failed:
        return None
    kind = InputError if failed.keys() <= bad_input else TrainingError
    summary = f"{len(failed)} of {len(pending)} runs failed. The same command tries them again."
    return kind("\n  ".join([summary, *(f"{title}: {cause}" for title, cause in failed.items())]))


def _fetch_weights(pending: Pending) -> set[str]:
    """Here and once, since a cluster's nodes may have no network. Returns the titles of the runs that lack theirs."""
    errors: dict[str, InputError] = {}
    sources = {job.recipe.start.weights: job.workspace for job in pending.values()}
    sources.pop(start.SCRATCH, None)
    for source, workspace in sources.items():
        try:
            start.fetch(source, workspace)
        except InputError as error:
            errors[source] = error

    lacking = set()
    for title, job in pending.items():
        if cause := errors.get(job.recipe.start.weights):
            note(f"{title} failed: {cause}")
            with suppress(InputError), runs.failure_kept(job.folder):
                raise cause
            lacking.add(title)
    return lacking


def _launch(plan: StudyPlan, pending: Pending, where: Where) -> set[str]:
    """Returns the titles of the runs that are known to have failed with an InputError."""
    if where.slurm is not None:
        from bench.studies import slurm

        slurm.run(_tasks(plan, pending, where.device), where.slurm, plan.workspace)
        return set()
    places = _places(plan, where)[: len(pending)]
    bad_input = set()
    # Never on a GPU: a device-side assert would fail every later run, and our context would hold memory.
    # Nor another framework, which may patch torch and so change what we train afterwards.
    if places == ["cpu"]:
        own = {title: job for title, job in pending.items() if isinstance(job, Job)}
        bad_input = _here(own)
        pending = {title: job for title, job in pending.items() if title not in own}
    if not pending:
        return bad_input

    if len(places) > 1:
        note(f"{len(places)} at once, on {', '.join(dict.fromkeys(places))}.")
    threads = max(1, min(torch.get_num_threads(), _cores() // len(places)))
    return bad_input | workers.run(_tasks(plan, pending, where.device), places, threads)


def _here(pending: dict[str, Job]) -> set[str]:
    bad_input = set()
    left = dict(pending)
    for _ in track(pending, "Runs", len(pending)):
        # One that another command is training comes last, so that the two share the work.
        free = (title for title, job in left.items() if not runs.is_running(job.folder))
        title = next(free, next(iter(left)))
        try:
            left.pop(title).run(torch.device("cpu"), title)
        except Exception as error:  # a user's block may raise anything
            note(f"{title} failed: {error}")
            if isinstance(error, InputError):
                bad_input.add(title)
    return bad_input


def _tasks(plan: StudyPlan, pending: Pending, device: str) -> list[Task]:
    # As text, a relative path could be taken for the name of a dataset.
    location = plan.location
    if isinstance(location, Path):
        location = location.expanduser().absolute()
    data = str(location)
    split = plan.truth.splits[0]
    root = str(plan.workspace.root)
    tasks = []
    for title, job in pending.items():
        task = Task(job.key, title, job.model, data, split, job.recipe.to_json(), job.seed, root, device)
        tasks.append(replace(task, is_external=isinstance(job, ExternalJob)))
    return tasks


def _places(plan: StudyPlan, where: Where) -> list[str]:
    """A device for each run that may train at once. Reading a GPU's properties makes no CUDA context."""
    device = where.checked()
    if device.type == "cpu":
        return ["cpu"] * (where.jobs or 1)
    gpus = range(torch.cuda.device_count()) if where.device in ("auto", "cuda") else [device.index]
    recipes = {row: plan.recipe_of(row).plan for row in plan.rows}
    load = max(_gflops(plan, row) * recipes[row].batch for row in plan.rows)
    size = max(recipe.size for recipe in recipes.values())
    image_bytes = 3 * size**2 * len(plan.dataset.images if plan.dataset else ())
    gpu_memory = min(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus)

    by_load = int(SHARED_GFLOPS / load)
    by_memory = gpu_memory // (ROOM + image_bytes)
    by_cores = _cores() // (2 * len(gpus))
    sharing = where.jobs or max(1, min(MOST_SHARING, by_load, by_memory, by_cores))
    return [f"cuda:{gpu}" for _ in range(sharing) for gpu in gpus]


def _gflops(plan: StudyPlan, row: str) -> float:
    """Infinite where they are not known, so that the row has a GPU to itself."""
    if plan.paper.rows[row].model:
        with suppress(Exception):  # a block that cannot be counted fails in its own run
            return counts.as_trained(plan, row).gflops or math.inf
    return math.inf


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
