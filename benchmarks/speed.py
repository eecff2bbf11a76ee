"""Training speed of the plain and the tuned path on this machine, in images a second, augmentation included.

    python benchmarks/speed.py DATASET [MODEL] [KEY=VALUE ...]

The paths take turns, so that a busy machine slows each alike. On a GPU the compiled path is timed as well.
"""

import itertools
import sys
import tempfile
import time
from dataclasses import replace
from statistics import median

from bench.data.loading import load_for_training
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.training.speedups import Speedups, choose_device
from bench.workspace import Workspace

ROUNDS = 5


def rounds(trainer, steps):
    """Endless timings of `steps` full batches each."""
    size = trainer.recipe.plan.batch
    full = len(trainer.batches.cache.sizes) // size
    batches = (batch for epoch in itertools.count() for batch in itertools.islice(trainer.batches.epoch(epoch), full))
    while True:
        start = time.perf_counter()
        for _ in range(steps):
            with trainer.speedups.begin_step(is_full_batch=True):
                terms = trainer.step(next(batches), step=10 * len(trainer.batches))
        terms["box"].item()  # waits for the device
        trainer.speedups.settle(trainer.batches)
        yield steps * size / (time.perf_counter() - start)


if __name__ == "__main__":
    data, model, *settings = sys.argv[1:] if len(sys.argv) > 2 else (sys.argv[1], "yolov5n")
    device, recipe = choose_device(), Recipe().with_values(dict(each.split("=") for each in settings))
    tuned = Speedups.tuned(device, recipe, steps=1)
    paths = {"plain": Speedups(device), "tuned": replace(tuned, compiled=False)}
    if device.type == "cuda" or tuned.compiled:
        paths["compiled"] = replace(tuned, compiled=True)
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(model, load_for_training(data, scratch), recipe, 0, Workspace(scratch))
        steps = 100 if device.type == "cuda" else 8
        timers = {name: rounds(job.trainer(device, path)[0], steps) for name, path in paths.items()}
        _warm_up, *timings = ([next(timer) for timer in timers.values()] for _ in range(1 + ROUNDS))
    for name, speeds in zip(paths, zip(*timings, strict=True), strict=True):
        print(f"{name:9} {median(speeds):7.1f} images/s  ({min(speeds):.1f} to {max(speeds):.1f})")
