"""CPU training on idle cores and with a busy loop on each, under our OpenMP setting and under the library's own.

python benchmarks/busy.py DATASET [SPIN COUNTS]
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import islice
from statistics import median

from timing import show

import bench  # noqa: F401 - it sets the default

LIBRARYS_OWN, ROUNDS, STEPS = "300000", 3, 12


def seconds_a_step(data, workspace):
    import torch

    from bench.data.loading import load_for_training
    from bench.training.job import Job
    from bench.training.recipe import Recipe
    from bench.workspace import Workspace

    recipe = Recipe().with_values({"size": 320, "auto_anchor": False})
    trainer, _ = Job("yolov5n", load_for_training(data), recipe, 0, Workspace(workspace)).trainer(torch.device("cpu"))
    for step, batch in enumerate(islice(trainer.batches.epoch(0), 2 + STEPS)):
        trainer.step(batch, step)
        if step == 1:
            start = time.perf_counter()
    return (time.perf_counter() - start) / STEPS


@contextmanager
def busy_loops(cores):
    loop = "import os, sys\nos.sched_setaffinity(0, [int(sys.argv[1])])\nwhile True: pass"
    processes = [subprocess.Popen([sys.executable, "-c", loop, str(core)]) for core in cores]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def timed(data, workspace, spins, cores):
    with busy_loops(cores):
        command = [sys.executable, __file__, "--child", data, workspace]
        done = subprocess.run(command, env=os.environ | {"GOMP_SPINCOUNT": spins}, capture_output=True, check=True)
    return 1000 * float(done.stdout)


if __name__ == "__main__":
    if sys.argv[1] == "--child":
        print(seconds_a_step(*sys.argv[2:]))
        sys.exit()
    counts = sys.argv[2:] or [os.environ["GOMP_SPINCOUNT"], LIBRARYS_OWN]
    cases = [(spins, cores) for spins in counts for cores in ((), os.sched_getaffinity(0))]
    with tempfile.TemporaryDirectory() as scratch:
        rounds = [[timed(sys.argv[1], scratch, *case) for case in cases] for _ in range(ROUNDS)]
    times = [median(each) for each in zip(*rounds, strict=True)]
    rows = [
        [spins, f"{idle:.0f}", f"{busy:.0f}", f"{busy / idle:.1f}"]
        for spins, idle, busy in zip(counts, times[::2], times[1::2], strict=True)
    ]
    show("yolov5n at size 320 and batch 16", ["GOMP_SPINCOUNT", "Idle, ms a step", "Busy", "Ratio"], rows)
