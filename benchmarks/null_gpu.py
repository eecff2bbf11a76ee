"""Three epochs of each paper's full model and recipe on the null GPU: memory, launches and the host's time.

NULL_GIB=24 python tests/null_gpu/run.py benchmarks/null_gpu.py DATASET
"""

import sys
import tempfile
import time
from itertools import pairwise
from statistics import median

import torch
from sitecustomize import counter
from timing import show

import bench
from bench.papers.library import Library
from bench.training import memory
from bench.training.loop import Trainer

EPOCHS = 3


def measured(paper, data, workspace):
    epochs, peaks = [], []

    def counting(trainer, epoch, advance):
        marks = []
        epochs.append(marks)
        return train_epoch(trainer, epoch, lambda: marks.append((counter("launches").value, time.perf_counter())))

    def keeping_peak(device):
        peaks.append(torch.cuda.max_memory_reserved())
        reset_peak(device)

    def by_step(epoch, column):
        return [after[column] - before[column] for before, after in pairwise(epochs[epoch])]

    Trainer.train_epoch, memory.reset_peak = counting, keeping_peak
    # Values do not matter here, so no starting weights are needed.
    record = bench.train(paper, data, settings={"epochs": EPOCHS, "weights": "none"}, workspace=workspace).run.record
    peak = max(*peaks[1:], torch.cuda.max_memory_reserved())
    return [
        paper,
        record["recipe"]["batch"]["value"],
        f"{peak / memory.GIB:.1f}",
        max(by_step(-1, 0)),
        *(f"{1000 * median(by_step(epoch, 1)):.1f}" for epoch in (0, -1)),
        ", ".join(record["environment"]["speedups"]["given_up"]) or "none",
    ]


if __name__ == "__main__":
    train_epoch, reset_peak = Trainer.train_epoch, memory.reset_peak
    with tempfile.TemporaryDirectory() as scratch:
        rows = [list(map(str, measured(paper, sys.argv[1], scratch))) for paper in Library.installed().papers]
    header = ["Model", "Batch", "Peak GiB", "Launches a step", "Host ms, streamed", "Host ms, resident", "Given up"]
    show("On the null GPU", header, rows)
