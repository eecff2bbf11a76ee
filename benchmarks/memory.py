"""The host's memory in training, on a dataset that fits it and on one that does not.

    python benchmarks/memory.py [--images 3000 30000] [--size 640] [--steps 300]

The larger takes 37 GB in the temporary folder. A hundred drawn frames of 800 px are repeated under many names.
"""

import argparse
import json
import sys
import tempfile
from itertools import islice
from pathlib import Path

from timing import show, timed

import bench
from bench.data import synthetic


def repeated(frames, folder, count):
    originals = sorted((frames / "images/train").iterdir())
    for split, length in (("train", count), ("val", 1)):
        (folder / split).mkdir(parents=True)
        for index in range(length):
            image = originals[index % len(originals)]
            (folder / split / f"{index}.jpg").hardlink_to(image)
            (folder / split / f"{index}.txt").hardlink_to(frames / "labels/train" / f"{image.stem}.txt")
    return folder


def own_mebibytes():
    """Resident, less the libraries' pages, which the system takes back when it is short of memory."""
    import psutil

    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 2**20


def train(folder, size, steps):
    from bench.data.loading import load_for_training
    from bench.training.devices import choose_device
    from bench.training.job import Job
    from bench.training.recipe import Recipe
    from bench.workspace import Workspace

    recipe = Recipe().with_values({"size": size, "width": 0.03, "depth": 0.1})  # so that the data's share shows
    job, resident = Job("yolov5n", load_for_training(folder), recipe, 0, Workspace(folder.parent)), []
    trainer = job.trainer(choose_device())[0]
    batches = (batch for epoch in range(steps) for batch in trainer.batches.epoch(epoch))
    for step, batch in enumerate(islice(batches, steps)):
        trainer.step(batch, step)
        resident.append(own_mebibytes())
    return [
        len(trainer.batches.labels.image),
        trainer.batches.cache.nbytes / 1e9,
        resident[steps // 3],
        resident[-1],
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[3000, 30_000])
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--train", type=Path, help=argparse.SUPPRESS)
    given, rows = parser.parse_args(), []
    if given.train:
        print(json.dumps(train(given.train, given.size, given.steps)))
        sys.exit()
    for count in given.images:
        with tempfile.TemporaryDirectory() as scratch:
            synthetic.write(synthetic.Preset(size=800, frames=142), Path(scratch, "drawn"))
            frames = bench.export_data(Path(scratch, "drawn"), Path(scratch, "frames"), "yolo", workspace=scratch)
            folder = repeated(frames, Path(scratch, "many"), count)
            done = timed(__file__, "--train", folder, "--size", given.size, "--steps", given.steps)
        boxes, decoded, early, late = json.loads(done.output)
        rows.append(
            [
                f"{count:,}",
                f"{boxes:,}",
                f"{decoded:.1f} GB",
                *(f"{each:,.0f}" for each in (early, late, done.mebibytes)),
            ]
        )
    header = [
        "Images",
        "Boxes",
        "Decoded",
        f"After {given.steps // 3} steps",
        f"After {given.steps}",
        "Peak, with libraries",
    ]
    show(f"Memory in MiB, at size {given.size} and batch 16", header, rows)
