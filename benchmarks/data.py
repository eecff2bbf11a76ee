"""Times loading labels, auditing, tiling, drawing and preparing, with the tilers of sahi and ultralytics beside ours.

    python benchmarks/data.py FOLDER [labels|audit|tiling|synth|prepare ...]

The folder is the dataset to audit or, for tiling, DOTA's `images/` and `labelTxt/`. Tiling needs `sahi` and
`ultralytics`, in an environment of their own.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr
from pathlib import Path
from statistics import median

import numpy as np
import PIL.Image

import bench
from bench.data import synthetic
from bench.data.pixels.images import decode
from bench.data.preparation.preparing import ensure_prepared
from bench.workspace import Workspace

REPEATS = 3


def report(scratch, jobs, unit=""):
    """Each job gets a new folder. They take turns, so that a busy machine slows each alike."""
    times = {name: [] for name in jobs}
    for _ in range(REPEATS):
        for name, job in jobs.items():
            with tempfile.TemporaryDirectory(dir=scratch) as out, redirect_stderr(io.StringIO()):
                start = time.perf_counter()
                job(Path(out))
                times[name].append(time.perf_counter() - start)
    for name, seconds in times.items():
        print(f"{name:48} {median(seconds):6.2f} s ({min(seconds):.2f} to {max(seconds):.2f}) {unit}", flush=True)


def labels(_, scratch):
    rng, root = np.random.default_rng(0), scratch / "labels-as-visdrone"
    for folder in ("images", "annotations"):
        (root / folder).mkdir(parents=True)
    PIL.Image.new("RGB", (1360, 765)).save(scratch / "blank.jpg")
    for index in range(6500):
        shutil.copy(scratch / "blank.jpg", root / "images" / f"{index}.jpg")
        rows = rng.integers((0, 0, 4, 4, 1, 1, 0, 0), (1300, 700, 60, 60, 2, 11, 2, 3), (54, 8))
        np.savetxt(root / "annotations" / f"{index}.txt", rows, "%d", ",")
    folders = {"visdrone": root} | {
        name: bench.export_data(root, scratch / name, name) for name in ("yolo", "coco", "voc")
    }
    jobs = {f"load {name}": lambda _, path=path: bench.load_dataset(path) for name, path in folders.items()}
    report(scratch, jobs, "351,000 boxes, 6,500 images")


def audit(source, scratch):
    command = [sys.executable, "-m", "bench", "data", "audit", source, "--workspace", scratch]
    subprocess.run(command, check=True, capture_output=True)
    jobs = {"bench data audit, a second time": lambda _: subprocess.run(command, check=True, capture_output=True)}
    report(scratch, jobs, Path(source).name)


def tiling(source, scratch):
    """Eight scenes of 4,000 px, each pieced together from the real ones, with their labels."""
    os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false"}
    from sahi.slicing import slice_coco
    from ultralytics.data.split_dota import split_images_and_labels

    real, root = bench.load_dataset(source), scratch / "scenes"
    pictures, parts = [decode(image) for image in real.images], real.boxes.by_image(len(real.images))
    for folder in ("train/images", "train/labelTxt", "../yolo/labels/train"):
        (root / folder).mkdir(parents=True)
    for index in range(8):
        canvas, rows = np.zeros((4000, 4000, 3), np.uint8), []
        for cell, (top, left) in enumerate(np.ndindex(5, 5)):
            which, origin = (index + cell) % len(pictures), np.array([left, top]) * 800
            piece = np.tile(pictures[which], (2, 2, 1))[:800, :800]
            canvas[origin[1] : origin[1] + 800, origin[0] : origin[0] + 800] = piece
            inside = parts[which][parts[which].polygon.max(axis=1) < 800]
            rows += zip(inside.label, inside.polygon + np.tile(origin, 4), strict=True)
        PIL.Image.fromarray(canvas).save(root / f"train/images/{index}.png", compress_level=1)
        lines = (f"{' '.join(map(str, polygon))} {real.classes[label]} 0\n" for label, polygon in rows)
        (root / f"train/labelTxt/{index}.txt").write_text("".join(lines))
        np.savetxt(scratch / f"yolo/labels/train/{index}.txt", [(label, *p / 4000) for label, p in rows], "%.6g")
    shutil.copytree(root / "train/images", scratch / "yolo/images/train")
    shutil.copytree(root / "train", scratch / "as-val/val")
    coco = bench.export_data(scratch / "as-val", scratch / "coco", "coco")

    def ours(out, export):
        (out / "data").mkdir()
        (out / "data/datasets.yaml").write_text(f"tiles: {{from: {root}, tile: {{size: 1024, gap: 200}}}}")
        ensure_prepared("tiles", Workspace(out))
        if export:
            bench.export_data("tiles", out / "tiles", "yolo", jpeg=True, workspace=out)

    overlap = dict.fromkeys(("overlap_height_ratio", "overlap_width_ratio"), 200 / 1024)
    sahi_options = {"slice_height": 1024, "slice_width": 1024, "out_ext": ".jpg", **overlap}
    jobs = {
        "bench, tiles as windows": lambda out: ours(out, False),
        "bench, tiles written as JPEG": lambda out: ours(out, True),
        "ultralytics, tiles written as JPEG": lambda out: split_images_and_labels(
            scratch / "yolo", out, "train", (1024,), (200,)
        ),
        "sahi, tiles written as JPEG": lambda out: slice_coco(
            str(coco / "annotations/instances_val.json"), str(coco / "images/val"), "tiles", str(out), **sahi_options
        ),
    }
    report(scratch, jobs, "200 tiles")


def synth(_, scratch):
    report(scratch, {"draw": lambda out: synthetic.write(synthetic.Preset(frames=400), out)}, "400 frames of 608 px")


def prepare(_, scratch):
    synthetic.write(synthetic.Preset(size=96, frames=3000), scratch / "frames")
    bench.import_data("frames", scratch / "frames", scratch / "workspace")
    command = [sys.executable, "-m", "bench", "data", "prepare", "--workspace", scratch / "workspace"]
    jobs = {
        "bench data prepare, with nothing to do": lambda _: subprocess.run(command, check=True, capture_output=True)
    }
    report(scratch, jobs, "3,000 images and label files")


if __name__ == "__main__":
    for name in sys.argv[2:] or ("labels", "audit", "tiling", "synth", "prepare"):
        with tempfile.TemporaryDirectory() as folder:
            {each.__name__: each for each in (labels, audit, tiling, synth, prepare)}[name](sys.argv[1], Path(folder))
