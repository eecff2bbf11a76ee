"""CPU training on idle cores and with a busy loop on each, under our OpenMP setting and under the library's own.

python benchmarks/busy.py DATASET SIZE BATCH [SPIN COUNTS]
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count, islice
from statistics import median

from timing import show

import bench  # noqa: F401 - it sets the default

LIBRARYS_OWN = "300000"
IDLE_ROUNDS, BUSY_ROUNDS, STEPS = 25, 6, 3


def serve(data, size, batch, workspace):
    """For each line of input, take a few steps, and print the time of one."""
    import torch

    from bench.data.loading import load_for_training
    from bench.training.job import Job
    from bench.training.recipe import Recipe
    from bench.workspace import Workspace

    recipe = Recipe().with_values({"size": size, "batch": batch, "auto_anchor": False})
    trainer, _ = Job("yolov5n", load_for_training(data), recipe, 0, Workspace(workspace)).trainer(torch.device("cpu"))
    steps = enumerate(batch for epoch in count() for batch in trainer.batches.epoch(epoch))
    for _ in sys.stdin:
        start = time.perf_counter()
        for step, batch in islice(steps, STEPS):
            trainer.step(batch, step)
        print(1000 * (time.perf_counter() - start) / STEPS, flush=True)


@contextmanager
def busy_loops():
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def medians(trainers, rounds):
    """The trainers take turns, so that they all meet the same state of the machine."""

    def timed(trainer):
        print(file=trainer.stdin, flush=True)
        return float(trainer.stdout.readline())

    return [median(own) for own in zip(*([timed(each) for each in trainers] for _ in range(rounds)), strict=True)]


def start(spins, *arguments):
    command, environment = [sys.executable, __file__, "--serve", *arguments], os.environ | {"GOMP_SPINCOUNT": spins}
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        sys.exit(serve(*sys.argv[2:]))
    data, size, batch, *counts = sys.argv[1:]
    counts = counts or [os.environ["GOMP_SPINCOUNT"], LIBRARYS_OWN]
    with tempfile.TemporaryDirectory() as scratch:
        trainers = [start(spins, data, size, batch, scratch) for spins in counts]
        medians(trainers, 1)
        idle = medians(trainers, IDLE_ROUNDS)
        with busy_loops():
            busy = medians(trainers, BUSY_ROUNDS)
        for trainer in trainers:
            trainer.communicate()
    rows = [[n, f"{a:.0f}", f"{b:.0f}", f"{b / a:.1f}"] for n, a, b in zip(counts, idle, busy, strict=True)]
    show(f"yolov5n at size {size} and batch {batch}", ["GOMP_SPINCOUNT", "Idle, ms a step", "Busy", "Ratio"], rows)
