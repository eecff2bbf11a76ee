"""Compares the boxes that ONNX Runtime gives for an exported model with those of `bench predict`.

    python benchmarks/onnx_runtime.py PYTHON_WITH_ONNXRUNTIME [MODEL ...]

Each model is trained briefly at a small size, and both then detect in two different images. ONNX Runtime runs in the
interpreter that is named, since it has no build for Python 3.15. Exits 1 if any box differs.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import PIL.Image
import torch

import bench
from bench.boxes import xywh_to_xyxy
from bench.checking import probes
from bench.papers.library import Library
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.workspace import Workspace

MODELS = ("yolov3", "yolov5n", "yolov8n", "yolo11n", "fmcm-yolo", "yolov5-rs", "uav-sce")
RECIPE = probes.SHORT | {"epochs": 2, "precision": "full", "compile": "off", "max_detections": 20}
MARGIN = 16  # around an image of 64 px
MOST_PIXELS, MOST_CONFIDENCE = 0.01, 1e-4
RUN_IT = """
import sys, numpy, onnxruntime
model, images, detections = sys.argv[1:]
numpy.save(detections, onnxruntime.InferenceSession(model).run(None, {"images": numpy.load(images)})[0])
"""


def by_onnx_runtime(python, model, image, folder):
    """Rows of corners, confidence and class, in the image's pixels."""
    frame = np.pad(PIL.Image.open(image), [(MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)], constant_values=114)
    np.save(folder / "in.npy", frame.transpose(2, 0, 1)[None].astype(np.float32) / 255)
    subprocess.run([python, "-c", RUN_IT, model, folder / "in.npy", folder / "out.npy"], check=True)
    rows = np.load(folder / "out.npy")
    rows[:, :4] = (rows[:, :4] - MARGIN).clip(0, probes.SIDE)
    return rows


def main(python, *models):
    agrees = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        data = probes.rectangles(folder / "data")
        print("| Model | Image | Boxes | Largest difference, px | in confidence | Export, CPU s |")
        print("|---|---|---|---|---|---|")
        for model in models or MODELS:
            job = Job(model, data, Recipe().with_values(RECIPE), 0, Workspace(folder), Library.knowing(model))
            run = job.run(torch.device("cpu"), model)
            start = time.process_time()
            exported = bench.export_model(run, folder / f"{model}.onnx")
            seconds = time.process_time() - start
            for image in data.split("val").images[:2]:
                found = bench.predict(run, image.path, device="cpu").detections
                expected = np.column_stack([xywh_to_xyxy(found.xywh), found.score, found.label])
                rows = by_onnx_runtime(python, exported, image.path, folder)
                differences = np.abs(rows - expected) if rows.shape == expected.shape else np.full((1, 6), np.inf)
                pixels = differences[:, :4].max()
                confidence = differences[:, 4].max()
                agrees &= pixels < MOST_PIXELS and confidence < MOST_CONFIDENCE and not differences[:, 5].any()
                print(f"| {model} | {image.name} | {len(rows)} | {pixels:.1e} | {confidence:.1e} | {seconds:.0f} |")
    sys.exit(0 if agrees else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
