"""Train a model from scratch with bench, and with its own package if asked, and compare their scores.

    python benchmarks/fidelity.py HIT_UAV_FOLDER [--model yolov5n] [--seeds 0 1 2] [--peer-seeds 0 1 2] [--epochs 20]

docs/measurements.md says which images the folder holds. Exits 1 if our mean over seeds for yolov5n is below the floor.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from statistics import mean

import torch
from contenders import Task, train_bench, train_ultralytics, train_yolov5
from peers import copy_layers

import bench
from bench.data.pixels.cache import resized
from bench.papers.library import Library
from bench.scoring.metrics import scores_of
from bench.scoring.protocols import COCO
from bench.training.devices import choose_device
from bench.training.inference import detect
from bench.training.speedups import Speedups

JUDGED = ("Person", "Car", "Bicycle")  # the other two classes have too few boxes
FLOOR = 35.0  # set from the package's runs at size 320 and 20 epochs


def with_peer_weights(path, classes):
    """Our model, so that both sides predict and are scored by the same code. The file is one that we just wrote."""
    peer, model = torch.load(path, "cpu", weights_only=False)["model"].float(), bench.build_model("yolov5n", classes)
    copy_layers(peer, model)
    model.head.anchors.copy_(peer.model[-1].anchors * peer.stride.view(-1, 1, 1))
    return model


def trained(trainer, task, classes):
    if trainer == "bench":
        return bench.load_model(train_bench(task))
    if trainer == "yolov5":
        return with_peer_weights(train_yolov5(task), classes)
    model = bench.build_model(task.model, classes)
    bench.load_weights(model, train_ultralytics(task), task.scratch)
    return model.eval()


def train_and_score(trainer, task):
    val = bench.load_dataset(task.data).split("val")
    start = time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr):
        model = trained(trainer, task, len(val.classes))
    minutes = (time.perf_counter() - start) / 60
    return {"trainer": trainer, "seed": task.seed, **scored(model, task, val), "minutes": minutes}


def scored(model, task, val):
    speedups = Speedups(choose_device())
    speedups.place(model)
    settings = Library.installed().recipe(task.model, {}).prediction

    def load(rows):
        return resized([val.images[row] for row in rows], task.size, smooth=True)

    found = detect(model, load, val.image_sizes, task.size, settings, speedups)
    ap50 = {name: 100 * scores_of(COCO, val, found).class_ap50[name] for name in JUDGED}
    return {**ap50, "mean": mean(ap50.values())}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--model", default="yolov5n", choices=["yolov5n", "yolov8n", "yolo11n"])
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--peer-seeds", type=int, nargs="*", default=[])
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--at-once", type=int, default=1, help="how many runs share the machine")
    given = parser.parse_args()

    peer = "yolov5" if given.model == "yolov5n" else "ultralytics"
    entries = [(peer, seed) for seed in given.peer_seeds] + [("bench", seed) for seed in given.seeds]
    workers, runs = max(1, os.cpu_count() // given.at_once), []
    pool = ProcessPoolExecutor(given.at_once, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, pool:
        data = bench.export_data(given.data, Path(scratch, "data"), "yolo", workspace=scratch)
        started = []
        for trainer, seed in entries:
            task = Task(
                str(data), given.model, given.size, 16, given.epochs, f"{scratch}/{trainer}{seed}", seed, workers
            )
            started.append(pool.submit(train_and_score, trainer, task))
        for finished in as_completed(started):
            runs.append(finished.result())
            print(json.dumps(runs[-1]), flush=True)

    means = {name: mean(run["mean"] for run in runs if run["trainer"] == name) for name, _ in entries}
    print(*(f"{name}: mean {value:.1f}" for name, value in means.items()), sep="; ")
    if given.model == "yolov5n" and means.get("bench", FLOOR) < FLOOR:
        sys.exit(f"That is below the floor of {FLOOR}.")
