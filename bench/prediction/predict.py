"""Using a finished run: its model, its detections on a dataset, and predictions on any images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.data import predictions
from bench.data.dataset import Dataset, Detections, Image
from bench.data.loading import load_dataset, with_val_split
from bench.data.merging import MERGES
from bench.data.pixels import images
from bench.data.pixels.cache import cached, resize, resized
from bench.data.pixels.conversion import Conversion
from bench.data.predictions import run_folder
from bench.data.tiling import Tiling
from bench.errors import InputError, unknown
from bench.files import digest, files_below
from bench.models.blueprint import Blueprint
from bench.models.detector import Detector
from bench.papers.building import blueprint_under
from bench.progress import note, track
from bench.stored import DamagedFile
from bench.training import runs, weights
from bench.training.devices import choose_device
from bench.training.inference import Loader, detect
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.training.runs import Run, run_with_weights
from bench.training.speedups.predictor import Predictor
from bench.workspace import Location, Workspace

Finder = Callable[[Loader, Sequence[Image]], Detections]


@dataclass(frozen=True)
class Predictions:
    images: tuple[Image, ...]
    classes: tuple[str, ...]
    detections: Detections
    default_path: Path  # named after the run, the images and the settings, so that it replaces no other result

    def save(self, path: Location | None = None, format: str = "coco") -> Path:
        """As a COCO list of results or, in a new folder, as `yolo`, `visdrone` or `dota` text files."""
        own = self.default_path
        if format != "coco":
            own = own.with_name(f"{own.stem}-{format}")
        path = Path(path).expanduser() if path else own
        is_own_folder = path is own and format != "coco"
        predictions.check_target(None if is_own_folder else path, format)
        predictions.write(path, format, self.detections, self.images, self.classes)
        return path


def load_model(run: Run | Location, workspace: Location = ".") -> Detector:
    """A finished run's model, on the CPU and ready to predict."""
    run = run_with_weights(run, workspace)
    blueprint = blueprint_under(run.recipe, run.facts.model, run.library, run.facts.model_file)
    model = model_of(blueprint, run)
    if not run.is_current:
        note(f"{blueprint.name}'s code or the engine has changed since the run {run.folder.name} was trained.")
    return model


def predict(
    run: Run | Location,
    source: Location,
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
    tile: int | None = None,
    gap: int = 200,
    merge: str = "across",
    device: str = "auto",
    workspace: Location = ".",
) -> Predictions:
    """Detect objects in an image, in a folder of images or, given a `split`, in that part of a dataset.

    With `tile`, each image is cut into tiles of that side, and their detections are merged.
    """
    run = run_with_weights(run, workspace)
    recipe = run.recipe
    changeable = [*asdict(recipe.prediction), "size", "precision"]
    for key in settings or {}:
        if key not in changeable:
            raise unknown("prediction setting", key, changeable)
    if merge not in MERGES:
        raise unknown("merge", merge, MERGES)
    recipe = recipe.with_values(settings or {})
    tiling = None if tile is None else Tiling(tile, gap)
    dataset = _split_of(source, split, run, workspace) if split else None
    found = dataset.images if dataset else _images_at(Path(source).expanduser(), run)
    model = load_model(run)
    chosen = choose_device(device)
    if tiling:
        find = _finder(model, run, recipe, chosen)
        scenes = track(enumerate(found), "Scenes", len(found))
        parts = [(index, _on_tiles(find, scene, tiling, merge, recipe.plan.size)) for index, scene in scenes]
        detections = Detections.joined([replace(part, image=part.image + index) for index, part in parts])
    elif dataset:
        detections = detections_on(dataset, model, run, recipe, chosen, Workspace(workspace))
    else:
        find = _finder(model, run, recipe, chosen)
        detections = find(lambda rows: resized([found[row] for row in rows], recipe.plan.size, smooth=True), found)
    inputs = [(image.file_name, image.checksum) for image in found]
    key = digest([inputs, recipe.values(), tiling and [tile, gap, merge]])[:8]
    path = Workspace(workspace).predictions / f"{run.folder.resolve().name}-{key}.json"
    return Predictions(found, tuple(run.facts.classes), detections, path)


def detections_on(
    dataset: Dataset, model: Detector, run: Run, recipe: Recipe, device: torch.device, workspace: Workspace
) -> Detections:
    """Through the cache, or a scene would be decoded again for every batch of its tiles."""
    cache = cached(dataset, recipe.plan.size, smooth=True, folder=workspace.cache)
    return _finder(model, run, recipe, device)(cache.pictures, dataset.images)


def detections_key(job: Job, truth: Dataset) -> str:
    return digest([truth.images_fingerprint, asdict(job.recipe.prediction), job.blueprint.prediction_code])


def stored_detections(job: Job, run: Run, truth: Dataset, device: torch.device) -> Detections:
    """The run's detections on some images, made once and kept in its folder."""
    path = run_folder.path_in(run.folder, detections_key(job, truth))
    if path.exists():
        try:
            return run_folder.load(path).detections
        except DamagedFile as error:
            note(f"{error} It is made again.")
    found = detections_on(truth, model_of(job.blueprint, run), run, job.recipe, device, job.workspace)
    found = replace(found, xywh=found.xywh.astype(np.float32), score=found.score.astype(np.float32))
    run_folder.save(path, found, truth.images, asdict(job.recipe.prediction) | {"model": job.blueprint.name})
    return run_folder.load(path).detections


def model_of(blueprint: Blueprint, run: Run) -> Detector:
    model = blueprint.build(len(run.facts.classes), run.facts.recipe["size"].value)
    try:
        weights.read_into(run.folder / runs.WEIGHTS, model.state_dict())
    except InputError as error:
        raise InputError(f"{error} To train the run anew, delete {run.folder} and repeat its command.") from None
    return model.eval()


def _finder(model: Detector, run: Run, recipe: Recipe, device: torch.device) -> Finder:
    predictor, size = Predictor(model, device, recipe, run.given_up), recipe.plan.size

    def find(load: Loader, found: Sequence[Image]) -> Detections:
        sizes = np.array([(image.width, image.height) for image in found])
        try:
            return predictor.run(partial(detect, model, load, sizes, size, recipe.prediction))
        except torch.OutOfMemoryError:
            raise InputError(f"One image of size {size} does not fit on {device}. Try --device cpu.") from None

    return find


def _on_tiles(find: Finder, scene: Image, tiling: Tiling, merge: str, size: int) -> Detections:
    tiles = tiling.tiles(scene)
    with images.scene_of(scene.path) as pixels:
        found = find(lambda rows: [resize(pixels(tiles[row]), size, smooth=True) for row in rows], tiles)
    return MERGES[merge](found, tiles)


def as_in_training(found: Sequence[Image], run: Run) -> tuple[Image, ...]:
    """Images of more than 8 bits or 3 bands are converted by the run's own rule, unless they have one."""
    return images.converted(found, Conversion.from_json(run.facts.data.conversion))


def _split_of(source: Location, split: str, run: Run, workspace: Location) -> Dataset:
    dataset = load_dataset(source, workspace)
    dataset = replace(dataset, images=as_in_training(dataset.images, run))
    if split not in dataset.splits:
        dataset = with_val_split(dataset)
    return dataset.split(split).require_images()


def _images_at(path: Path, run: Run) -> tuple[Image, ...]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. For a dataset, also give the split.")
    paths = [each for each in files_below(path) if images.is_image(each)] if path.is_dir() else [path]
    if not paths:
        raise InputError(f"{path}: there are no images here ({', '.join(sorted(images.SUFFIXES))}).")
    seen: dict[str, Path] = {}
    for each in paths:
        if seen.setdefault(each.name, each) != each:
            raise InputError(f"{seen[each.name]} and {each} have the same name, so their predictions would mix.")
    found = as_in_training([images.describe(each) for each in paths], run)
    if fault := next((image.fault for image in found if image.fault), None):
        raise InputError(fault)
    return found
