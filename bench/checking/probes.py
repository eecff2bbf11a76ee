"""What the gate measures. Nothing here is cached, and every input comes from a formula or from NumPy's generator."""

from pathlib import Path

import numpy as np
import PIL.Image
import torch
from torch import nn

from bench.data.dataset import Dataset, Detections
from bench.data.loading import load_for_training
from bench.models.cost import measure
from bench.papers.building import blueprint_of
from bench.papers.library import Library
from bench.prediction.evaluate import scored
from bench.scoring.score import score_detections
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.training.speedups import Speedups
from bench.workspace import Workspace

type Values = dict[str, float]

CPU = torch.device("cpu")
SIDE = 64
COLOURS = ((230, 60, 40), (40, 90, 230))
NARROW = {"width": 0.125, "depth": 0.33, "size": SIDE, "weights": "none", "max_detections": 50}
SHORT = NARROW | {
    "epochs": 8,
    "batch": 8,
    "nominal_batch": 8,
    "optimiser": "adamw",
    "lr": 0.005,
    "schedule": "steps",
    "decay_every": 0.375,
    "momentum": 0.9,
    "warmup_epochs": 0,
    "warmup_batches": 10,
    "warmup_bias_lr": 0.01,
    "scale": 0.2,
}


def rectangles(folder: Path) -> Dataset:
    """Red and blue rectangles on noise, one in each quarter of an image, as a YOLO folder."""
    rng = np.random.default_rng(0)
    for split, count in (("train", 320), ("val", 48)):
        (folder / split).mkdir(parents=True)
        for index in range(count):
            picture = rng.integers(90, 140, (SIDE, SIDE, 3), dtype=np.uint8)
            lines = []
            for quarter in np.ndindex(2, 2):
                label = rng.integers(2)
                size = rng.integers(10, 20, 2)
                corner = np.multiply(quarter, 32) + rng.integers(32 - size)
                left, top = corner
                right, bottom = corner + size
                picture[top:bottom, left:right] = COLOURS[label]
                cxcywh = np.concatenate([corner + size / 2, size]) / SIDE
                lines.append(" ".join(map(str, [label, *cxcywh])))
            PIL.Image.fromarray(picture).save(folder / split / f"{index:03}.png")
            (folder / split / f"{index:03}.txt").write_text("\n".join(lines))
    return load_for_training(folder)


def counts(model: str, library: Library) -> Values:
    """At its full width, on a small input."""
    cost = measure(blueprint_of(model, library).build(len(COLOURS), SIDE), SIDE)
    return {"params": cost.params, "macs": cost.macs}


def _pattern(tensor: torch.Tensor, seed: int) -> torch.Tensor:
    return torch.tensor(np.random.default_rng(seed).uniform(-1, 1, tensor.shape), dtype=tensor.dtype)


def fixed_batch(model: str, data: Dataset, workspace: Workspace, library: Library) -> Values:
    """A narrow model with fixed weights, on the first batch of training: its loss, its gradient and its predictions."""
    job = Job(model, data, Recipe().with_values(NARROW | {"batch": 8, "auto_anchor": False}), 0, workspace, library)
    trainer, _ = job.trainer(CPU, Speedups(CPU))
    network = job.blueprint.build(len(COLOURS), SIDE)
    batch = next(trainer.batches.epoch(0))
    with torch.no_grad():
        for seed, (name, parameter) in enumerate(network.named_parameters()):
            if not parameter.requires_grad:  # a constant, such as the bins of DFL
                continue
            is_gain = name.endswith("weight") and parameter.dim() == 1
            mean = 1 if is_gain else 0
            spread = (3 / parameter[0].numel()) ** 0.5 if parameter.dim() > 1 else 0.1
            parameter.copy_(mean + spread * _pattern(parameter, seed))
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1  # so that it predicts with this batch's statistics
    torch.manual_seed(0)
    loss = network.loss(*batch)
    loss.total.backward()
    gradient = torch.cat([each.grad.flatten() for each in network.parameters() if each.grad is not None]).double()
    with torch.no_grad():
        best = network.eval().predict(batch.images, job.recipe.prediction)[:, :10, 4]
    values = {name if name == "1-iou" else f"{name} loss": term.item() for name, term in loss.terms.items()}
    return values | {"gradient norm": gradient.norm().item(), "mean of the best scores": best.mean().item()}


def scores(data: Dataset) -> Values:
    """Of fixed detections: each object seen twice, a little off and not always of its class."""
    truth = data.split("val")
    rng = np.random.default_rng(0)
    boxes = truth.boxes[np.tile(np.arange(len(truth.boxes)), 2)]
    label = np.where(rng.random(len(boxes)) < 0.1, 1 - boxes.label, boxes.label)
    xywh = boxes.xywh + rng.uniform(-2.5, 2.5, boxes.xywh.shape)
    found = Detections(boxes.image, label, xywh, score=rng.random(len(boxes)))
    by_protocol = score_detections(truth, found[found.by_confidence])
    return {
        f"{name} {key}": each.figures[key] or 0.0
        for name, each in by_protocol.items()
        for key in ("AP50", "AP")
        if key in each.figures
    }


def short_training(data: Dataset, seed: int, workspace: Workspace) -> Values:
    """The whole path on a CPU, from labels to scores. Its AP50 lies too near 1 to be normal over seeds."""
    job = Job("yolov5n", data, Recipe().with_values(SHORT), seed, workspace)
    trained = scored(job, job.run(CPU, f"Seed {seed}"), CPU)
    metrics = trained.scores["coco"].figures
    last_epoch = trained.run.outcome.history[-1]
    return {"AP": metrics["AP"] or 0.0, "box loss": last_epoch["box"]}
