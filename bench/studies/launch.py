"""Trains what a study still lacks: in this process, in one for each place on the local devices, or through Slurm."""

import math
import os
import signal
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from queue import SimpleQueue
from subprocess import PIPE
from typing import Any, NamedTuple

import torch

from bench.errors import InputError, TrainingError
from bench.progress import note, track
from bench.studies import counts
from bench.studies.plan import StudyPlan
from bench.studies.task import DONE, WORKER, Task
from bench.training import runs
from bench.training.devices import choose_device
from bench.training.job import Job

MOST_JOBS = 64
# Small runs share a GPU, so that one can validate while another trains. Their batches together stay under about the
# GFLOPs of one YOLOv5s at its usual size, and each is left ROOM beside its own copy of the images.
SHARED_GFLOPS, MOST_SHARING, ROOM = 300, 4, 6 * 2**30


class Where(NamedTuple):
    device: str = "auto"
    jobs: int | None = None  # runs at once on each device
    slurm: Mapping[str, Any] | None = None  # options for sbatch, if the runs go there

    def checked(self) -> torch.device:
        """The device of this process."""
        if self.jobs is not None and not 1 <= self.jobs <= MOST_JOBS:
            raise InputError(f"--jobs must be from 1 to {MOST_JOBS}, not {self.jobs}.")
        return choose_device("auto" if self.slurm is not None and self.device != "cpu" else self.device)


def train(plan: StudyPlan, where: Where) -> Exception | None:
    """A run that fails does not stop the others. The error that names their logs is returned, to be raised last."""
    jobs = [(row, plan.job(row, seed)) for seed in range(plan.seeds) for row in plan.rows]
    distinct = {job.key: (row, job) for row, job in jobs}  # rows that differ only in their NMS share a run
    waiting = [(row, job) for row, job in distinct.values() if not job.finished()]
    note(f"Study {plan.name}: {len(waiting)} of {len(distinct)} runs to train.")
    pending = {
        f"[{count}/{len(waiting)}] Row {row}" + f", seed {job.seed}" * (plan.seeds > 1): job
        for count, (row, job) in enumerate(waiting, start=1)
    }
    errors: list[type[Exception]] = []
    if pending and where.slurm is not None:
        from bench.studies import slurm

        slurm.run([replace(task, device=where.device) for task in _tasks(plan, pending)], where.slurm, plan.workspace)
    elif len(pending) > 1 and len(places := _places(plan, where)) > 1:
        _in_processes(_tasks(plan, pending), places, plan)
    else:
        errors = _here(pending, where.checked())

    failed = [f"{title}: {runs.failure(job.folder)}" for title, job in pending.items() if not job.finished()]
    if not failed:
        return None
    kind = InputError if errors and all(issubclass(each, InputError) for each in errors) else TrainingError
    return kind(
        "\n  ".join([f"{len(failed)} of {len(pending)} runs failed. The same command tries them again.", *failed])
    )


def _here(pending: dict[str, Job], device: torch.device) -> list[type[Exception]]:
    errors, left = [], dict(pending)
    for _ in track(pending, "Runs", len(pending)):
        # One that another command is training comes last, so that the two share the work.
        title = next((title for title, job in left.items() if not runs.is_running(job.folder)), next(iter(left)))
        try:
            left.pop(title).run(device, title)
        except Exception as error:  # a user's block may raise anything
            note(f"{title} failed: {error}")
            errors.append(type(error))  # the error itself would keep its run's tensors alive
    return errors


def _tasks(plan: StudyPlan, pending: dict[str, Job]) -> list[Task]:
    data, split, root = str(plan.location), plan.truth.splits[0], str(plan.workspace.root)
    return [
        Task(job.key, title, job.model, data, split, job.recipe.to_json(), job.seed, root)
        for title, job in pending.items()
    ]


def _places(plan: StudyPlan, where: Where) -> list[str]:
    """A device for each run that may train at once."""
    device = where.checked()
    if device.type == "cpu":
        return ["cpu"] * (where.jobs or 1)
    gpus = range(torch.cuda.device_count()) if where.device in ("auto", "cuda") else [device.index]
    load = math.inf
    with suppress(Exception):  # a block that cannot be counted fails in its own run
        load = max(counts.as_trained(plan, row)["gflops"] for row in plan.rows) * plan.recipe.plan.batch
    images = 3 * plan.recipe.plan.size**2 * len(plan.dataset.images if plan.dataset else ())
    room = min(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus) // (ROOM + images)
    sharing = where.jobs or max(1, min(MOST_SHARING, int(SHARED_GFLOPS / load), room, _cores() // (2 * len(gpus))))
    return [f"cuda:{gpu}" for _ in range(sharing) for gpu in gpus]


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    """A process that trains one task after another on a device. One that fails is replaced."""

    def __init__(self, device: str, threads: int) -> None:
        self.device, self.environment = device, os.environ | {"OMP_NUM_THREADS": str(threads)}
        self.process: subprocess.Popen[str] | None = None

    def train(self, task: Task) -> int:
        """0, or the status with which the process ended."""
        if self.process is None or self.process.poll() is not None:
            self.close()
            self.process = subprocess.Popen(WORKER, stdin=PIPE, stderr=PIPE, text=True, env=self.environment)
        with suppress(BrokenPipeError):
            print(replace(task, device=self.device).line(), file=self.process.stdin, flush=True)
        for line in self.process.stderr or ():
            if line.rstrip() == DONE:
                return 0
            if line.startswith(task.title):  # the rest is about the data, and has been said
                note(line.rstrip())
        return self.process.wait()

    def interrupt(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGINT)  # does nothing to one that has ended

    def close(self) -> None:
        if self.process:
            self.process.communicate()


def _in_processes(tasks: list[Task], places: list[str], plan: StudyPlan) -> None:
    workers = [_Worker(place, max(1, _cores() // len(places))) for place in places]
    free: SimpleQueue[_Worker] = SimpleQueue()
    for worker in workers:
        free.put(worker)

    def run(task: Task) -> None:
        worker = free.get()
        try:
            if (status := worker.train(task)) < 0:
                with suppress(OSError):
                    runs.mark_failed(plan.workspace.runs / task.key, f"it was ended by signal {-status}")
        finally:
            free.put(worker)

    note(f"{len(places)} at once, on {', '.join(dict.fromkeys(places))}.")
    threads = ThreadPoolExecutor(len(places))
    try:
        list(track(threads.map(run, tasks), "Runs", len(tasks)))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.interrupt()
        threads.shutdown()
        for worker in workers:
            worker.close()
