"""Each paper's full model and each baseline learns eight real images by heart, at reduced width and size.

    python benchmarks/overfit.py HIT_UAV_FOLDER [MODEL ...]

The images are spread evenly over those with 3 to 12 objects, all of which are 24 px or more. Exits 1 if a model stays
under an AP50 of 90.
"""

import sys
import tempfile
import time

import numpy as np

import bench
from bench.data.pixels.cache import cached
from bench.models import registry
from bench.papers.library import Library
from bench.scoring.metrics import scores_of
from bench.scoring.protocols import COCO
from bench.training.devices import choose_device
from bench.training.inference import detect
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.workspace import Workspace

MOST_STEPS, WANTED = 600, 0.9
RECIPE = {
    **{"width": 0.125, "depth": 0.33, "size": 192, "batch": 8, "nominal_batch": 8, "epochs": MOST_STEPS},
    **{"optimiser": "adamw", "lr": 0.005, "warmup_batches": 20, "warmup_bias_lr": 0, "ema_decay": 0},
    **dict.fromkeys(("mosaic", "scale", "translate", "hue", "saturation", "value", "flip"), 0),
    "max_detections": 100,
}
FOR_DETR = {"lr": 0.002, "clip_norm": 0.1, "momentum": 0.9}


def eight_of(dataset):
    boxes, count = dataset.boxes, len(dataset.images)
    objects, small = (np.bincount(each.image, minlength=count) for each in (boxes, boxes[boxes.area < 24**2]))
    suitable = np.flatnonzero((objects >= 3) & (objects <= 12) & (small == 0))
    return dataset.only(np.isin(np.arange(count), suitable[np.linspace(0, len(suitable) - 1, 8).astype(int)]))


def steps_and_ap50(name, eight, workspace):
    recipe = Recipe().with_values(RECIPE | (FOR_DETR if name == "rt-detr" else {}))
    trainer, _ = Job(name, eight, recipe, 0, workspace).trainer(choose_device())
    pictures = cached(eight, recipe.plan.size, smooth=False, folder=workspace.cache).pictures
    for step in range(1, MOST_STEPS + 1):
        trainer.train_epoch(step - 1)
        if step % 25 == 0:
            model = trainer.optimiser.average.model
            model.needs_its_square = True  # so that it sees the very inputs that it trained on
            found = detect(model, pictures, eight.image_sizes, recipe.plan.size, recipe.prediction, trainer.speedups)
            if (ap50 := scores_of(COCO, eight, found).figures["AP50"]) >= WANTED:
                break
    return step, ap50


if __name__ == "__main__":
    eight, scores = eight_of(bench.load_dataset(sys.argv[1]).split("train")), []
    print(f"{len(eight.boxes)} objects of {len(set(eight.boxes.label))} classes")
    with tempfile.TemporaryDirectory() as scratch:
        # At one width and depth, these are nearly the same models as their size s.
        other_sizes = ("yolov5n", "yolov5m", "yolov5l", "yolov8n", "yolov8m", "yolo11n")
        baselines = [each for each in registry.BASELINES if each not in other_sizes]
        for name in sys.argv[2:] or [*Library.installed().papers, "l-ffca-yolo", "tph-yolov5", *baselines]:
            start = time.perf_counter()
            steps, ap50 = steps_and_ap50(name, eight, Workspace(scratch))
            scores.append(ap50)
            print(
                f"{name:14} coco AP50 {100 * ap50:5.1f} after {steps} steps, {time.perf_counter() - start:.0f} s",
                flush=True,
            )
    sys.exit(min(scores) < WANTED)
