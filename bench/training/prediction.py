"""Using a finished run: its model, its detections on a dataset, and predictions on any images."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.data import coco, images
from bench.data.cache import cached, resized
from bench.data.dataset import Dataset, Detections, Image
from bench.data.loading import load_dataset
from bench.errors import InputError, unknown
from bench.files import atomic, digest
from bench.models.blocks import fuse
from bench.models.blueprint import Blueprint
from bench.models.detector import Detector
from bench.progress import note
from bench.training import runs, weights
from bench.training.inference import Loader, detect
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.training.runs import Run, find_run
from bench.training.speedups import Speedups, choose_device
from bench.workspace import Location, Workspace


@dataclass(frozen=True)
class Predictions:
    images: tuple[Image, ...]
    classes: tuple[str, ...]
    detections: Detections
    default_path: Path  # named after the run, the images and the settings, so that it replaces no other result

    def save(self, path: Location | None = None) -> Path:
        """As a COCO list of results."""
        path = Path(path or self.default_path)
        coco.write_predictions(path, self.detections, self.images, self.classes)
        return path


def load_model(run: Run | Location, workspace: Location = ".") -> Detector:
    """A finished run's model, on the CPU and ready to predict."""
    run = run if isinstance(run, Run) else find_run(run, workspace)
    scale = Recipe.from_json(run.record["recipe"]).model
    blueprint = Blueprint.named(run.record["model"], scale.width, scale.depth)
    model = _loaded(blueprint, run)
    if blueprint.training_code != run.record["identity"]["code"]:
        note(f"The code of {blueprint.name} has changed since the run {run.folder.name} was trained.")
    return model


def predict(
    run: Run | Location,
    source: Location,
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workspace: Location = ".",
) -> Predictions:
    """Detect objects in an image, in a folder of images or, given a `split`, in that part of a dataset."""
    run = run if isinstance(run, Run) else find_run(run, workspace)
    recipe = Recipe.from_json(run.record["recipe"])
    changeable = [*asdict(recipe.prediction), "size", "precision"]
    for key in (settings or {}).keys() - changeable:
        raise unknown("prediction setting", key, changeable)
    recipe = recipe.with_values(settings or {})
    found = load_dataset(source, workspace).split(split).images if split else _images_at(Path(source))

    def load(indices: np.ndarray) -> list[np.ndarray]:
        return list(resized([found[index] for index in indices], recipe.plan.size, smooth=True))

    sizes = np.array([(image.width, image.height) for image in found])
    detections = _detect(load_model(run), load, sizes, recipe, choose_device(device))
    key = digest([[(image.path.name, image.checksum) for image in found], recipe.values()])[:8]
    path = Workspace(workspace).predictions / f"{run.folder.resolve().name}-{key}.json"
    return Predictions(found, tuple(run.record["classes"]), detections, path)


def stored_detections(job: Job, run: Run, truth: Dataset, device: torch.device) -> Detections:
    """The run's detections on some images, made once and kept in its folder."""
    key = digest([truth.images_fingerprint, asdict(job.recipe.prediction), job.blueprint.prediction_code])
    path = run.folder / f"detections-{key}.npz"
    if not path.exists():
        cache = cached(truth, job.recipe.plan.size, smooth=True, folder=job.workspace.cache)
        found = _detect(_loaded(job.blueprint, run), cache.pictures, truth.image_sizes, job.recipe, device)
        with atomic(path) as partial:
            np.savez_compressed(
                partial,
                names=np.array([image.name for image in truth.images]),
                image=found.image.astype(np.int32),
                label=found.label.astype(np.int16),
                xywh=found.xywh.astype(np.float32),
                score=found.score.astype(np.float32),
            )
    with np.load(path) as table:
        return Detections(
            *(table[name].astype(int) for name in ("image", "label")),
            *(table[name].astype(float) for name in ("xywh", "score")),
        )


def _loaded(blueprint: Blueprint, run: Run) -> Detector:
    model = blueprint.build(len(run.record["classes"]))
    weights.read_into(run.folder / runs.WEIGHTS, model.state_dict())
    return model.eval()


def _detect(model: Detector, load: Loader, sizes: np.ndarray, recipe: Recipe, device: torch.device) -> Detections:
    speedups = Speedups.tuned(device, recipe)
    fuse(model)
    speedups.place(model)
    return detect(model, load, sizes, recipe.plan.size, recipe.prediction, speedups)


def _images_at(path: Path) -> tuple[Image, ...]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. For a dataset, also give the split.")
    paths = [each for each in images.files_below(path) if images.is_image(each)] if path.is_dir() else [path]
    if not paths:
        raise InputError(f"{path}: there are no images here ({', '.join(sorted(images.SUFFIXES))}).")
    seen: dict[str, Path] = {}
    for each in paths:
        if seen.setdefault(each.name, each) != each:
            raise InputError(f"{seen[each.name]} and {each} have the same name, so their predictions would mix.")
    return tuple(images.describe(each) for each in paths)
