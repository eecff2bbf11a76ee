"""A training step of each paper's full model beside its baseline's, with a profile of any that is slow.

python benchmarks/steps.py DATASET SIZE BATCH STEPS
"""

import sys
import tempfile
import time
from statistics import median

import torch
from timing import show, spread

import bench
from bench.data.loading import load_for_training
from bench.papers.library import Library
from bench.training.devices import choose_device
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.workspace import Workspace

SLOW = 1.5  # times the baseline's time for each GFLOP


def stepper(model, dataset, recipe, workspace):
    trainer = Job(model, dataset, recipe, 0, workspace).trainer(device := choose_device())[0]
    batch = next(trainer.batches.epoch(0))

    def step():
        start = time.perf_counter()
        trainer.step(batch, 0)
        if device.type == "cuda":
            torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start)

    for _ in range(2):
        step()
    return step


def profile(step):
    with torch.profiler.profile() as profiler:
        step()
    kind = "self_device_time_total" if torch.cuda.is_available() else "self_cpu_time_total"
    times = sorted(((getattr(each, kind), each.key) for each in profiler.key_averages()), reverse=True)
    return ", ".join(f"{name[:50]} {own / sum(each for each, _ in times):.0%}" for own, name in times[:6])


if __name__ == "__main__":
    dataset, (size, batch, steps), rows = load_for_training(sys.argv[1]), map(int, sys.argv[2:]), []
    recipe = Recipe().with_values({"size": size, "batch": batch, "epochs": 1, "lr": 0, "warmup_bias_lr": 0})
    with tempfile.TemporaryDirectory() as scratch:
        for name, paper in Library.installed().papers.items():
            pair = [paper.base, name]
            steppers = [stepper(each, dataset, recipe, Workspace(scratch)) for each in pair]
            times = list(zip(*([step() for step in steppers] for _ in range(steps)), strict=True))
            gflops = [bench.cost(each, len(dataset.classes), size).gflops for each in pair]
            ratio = (median(times[1]) / gflops[1]) / (median(times[0]) / gflops[0])
            sides = [f"{spread(own, 0)} ms, {cost:.1f} GFLOPs" for own, cost in zip(times, gflops, strict=True)]
            rows.append(
                [name, sides[1], pair[0], sides[0], f"{ratio:.2f}", profile(steppers[1]) if ratio > SLOW else ""]
            )
    header = ["Model", "A step", "Baseline", "A step", "Time per GFLOP, as a ratio", "Profile"]
    show(f"The papers' models, at size {size} and batch {batch}", header, rows)
