"""Training and validation speed in the steady state, beside the peers.

    python benchmarks/speed.py DATASET [--models yolov5s yolov5m] [--size 640] [--batch 16] [--only bench ...]

All contenders start together and warm up. Then each has the machine to itself for its timed epochs.
"""

import argparse
import contextlib
import multiprocessing
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import torch
from contenders import Task, train_bench, train_ultralytics, train_yolov5

import bench

CONTENDERS = {
    "bench-plain": partial(train_bench, plain=True),
    "bench": train_bench,
    "bench-compiled": partial(train_bench, compile_="on"),
    "yolov5": train_yolov5,
    "ultralytics": train_ultralytics,
    "ultralytics-compiled": partial(train_ultralytics, compile_=True),
}


class Timed(Exception):
    pass


def contend(name, task, warm_up, everyone_ready, turn, results):
    times, images = (
        {"train": [], "trained": [], "validate": [], "validated": []},
        len(task.job().dataset.split("train").images),
    )
    begun = time.perf_counter()

    def report(event):
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        if event == "train" and len(times["train"]) == warm_up:
            times["ready"] = time.perf_counter() - begun
            everyone_ready.wait()
            turn.acquire()
        times[event].append(time.perf_counter())
        if len(times["validated"]) == task.epochs:
            raise Timed

    def timed(start, end):
        return [last - first for first, last in zip(times[start], times[end], strict=True)][warm_up:]

    try:
        with contextlib.suppress(Timed), contextlib.redirect_stdout(sys.stderr):
            CONTENDERS[name](task, report)
        speeds = [images / seconds for seconds in timed("train", "trained")]
        memory = f"{torch.cuda.max_memory_reserved() / 2**30:5.1f} GiB on the GPU, " * torch.cuda.is_available()
        results.put(
            f"{task.model} {name:21} {median(speeds):7.1f} images/s ({min(speeds):.1f} to {max(speeds):.1f}), "
            f"validation {median(timed('validate', 'validated')):5.2f} s, {memory}warm after {times['ready']:.0f} s"
        )
    finally:
        if "ready" in times:
            turn.release()
        else:
            everyone_ready.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--models", nargs="+", default=["yolov5s", "yolov5m"])
    parser.add_argument("--only", nargs="+", default=list(CONTENDERS), choices=list(CONTENDERS))
    for option, default in {"size": 640, "batch": 16, "warm-up": 3, "epochs": 3}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    given = parser.parse_args()

    entries = [(model, name) for model in given.models for name in given.only]
    context = multiprocessing.get_context("fork")
    shared = context.Barrier(len(entries)), context.Lock(), (results := context.SimpleQueue())
    with tempfile.TemporaryDirectory() as scratch:
        data = bench.export_data(given.data, Path(scratch, "data"), "yolo", workspace=scratch)
        processes = []
        for model, name in entries:
            task = Task(data, model, given.size, given.batch, given.warm_up + given.epochs, Path(scratch, model + name))
            processes.append(context.Process(target=contend, args=(name, task, given.warm_up, *shared)))
            processes[-1].start()
        for process in processes:
            process.join()
    hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"{hardware}, {os.cpu_count()} cores, torch {torch.__version__}, size {given.size}, batch {given.batch}")
    print(*sorted(iter(lambda: None if results.empty() else results.get(), None)), sep="\n")
    sys.exit(any(process.exitcode for process in processes))
