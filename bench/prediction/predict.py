"""Using a finished run: its model, its detections on a dataset, and predictions on any images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.data import predictions
from bench.data.dataset import Dataset, Detections, Image
from bench.data.loading import load_dataset, with_val_split
from bench.data.merging import MERGES
from bench.data.pixels import images, video
from bench.data.pixels.cache import cached, resize, resized
from bench.data.pixels.conversion import Conversion
from bench.data.predictions import run_folder
from bench.data.tiling import Tiling
from bench.errors import InputError, unknown
from bench.files import atomic, checksum, digest, files_below, require_new_or_empty
from bench.models.blueprint import Blueprint
from bench.models.detector import Detector
from bench.papers.building import blueprint_under
from bench.prediction.drawing import draw_on_images, draw_on_video
from bench.progress import note, track
from bench.stored import DamagedFile
from bench.training import runs, weights
from bench.training.devices import choose_device
from bench.training.inference import Loader, detect
from bench.training.job import Job
from bench.training.recipe import Recipe
from bench.training.runs import Run, run_with_weights
from bench.training.speedups.predictor import Predictor
from bench.workspace import Location, Workspace, keep_out_of_git

Finder = Callable[[Loader, Sequence[Image]], Detections]

DRAWN_FROM = 0.25  # the confidence
FRAMES_AT_ONCE = 16


@dataclass(frozen=True)
class Predictions:
    images: tuple[Image, ...]
    classes: tuple[str, ...]
    detections: Detections
    default_path: Path  # named after the run, the images and the settings, so that it replaces no other result
    video: Path | None = None  # whose frames the images are

    def draw(self, folder: Location, confidence: float = DRAWN_FROM) -> Path:
        """Write the images, or the video, with the detections of at least this confidence, into a new folder."""
        folder = Path(folder).expanduser()
        require_new_or_empty(folder)
        shown = self.detections[self.detections.score >= confidence]
        with atomic(folder.resolve()) as unfinished:
            keep_out_of_git(unfinished)
            if self.video:
                draw_on_video(unfinished, self.video, self.images, shown, self.classes)
            else:
                draw_on_images(unfinished, self.images, shown, self.classes)
        left_out = f" The others have a confidence below {confidence:g}." if len(shown) < len(self.detections) else ""
        note(f"{len(shown):,} detections are drawn in {folder}.{left_out}")
        return folder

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
    """Detect objects in an image, a folder of images or a video or, given a `split`, in that part of a dataset.

    With `tile`, each image is cut into tiles of that side, and their detections are merged.
    """
    run = run_with_weights(run, workspace)
    recipe = recipe_for_prediction(run, settings)
    size = recipe.plan.size
    if merge not in MERGES:
        raise unknown("merge", merge, MERGES)
    tiling = None if tile is None else Tiling(tile, gap)
    path = Path(source).expanduser()
    dataset = _split_of(source, split, run, workspace) if split else None
    is_video = not dataset and video.is_video(path)
    found: tuple[Image, ...] = ()
    if dataset:
        found = dataset.images
    elif not is_video:
        found = _images_at(path, run)
    model = load_model(run)
    chosen = choose_device(device)

    if dataset and not tiling:
        detections = detections_on(dataset, model, run, recipe, chosen, Workspace(workspace))
    else:
        find = _finder(model, run, recipe, chosen)
        if is_video:
            found, detections = _on_video(find, path, tiling, merge, size)
        elif tiling:
            detections = _on_scenes(find, found, tiling, merge, size)
        else:
            detections = find(lambda rows: resized([found[row] for row in rows], size, smooth=True), found)

    inputs = [(path.name, checksum(path))] if is_video else [(image.file_name, image.checksum) for image in found]
    key = digest([inputs, recipe.values(), tiling and [tile, gap, merge]])[:8]
    default_path = Workspace(workspace).predictions / f"{run.folder.resolve().name}-{key}.json"
    return Predictions(found, tuple(run.facts.classes), detections, default_path, path if is_video else None)


def recipe_for_prediction(run: Run, settings: Mapping[str, Any] | None) -> Recipe:
    """The run's recipe, with settings that need no new training."""
    changeable = [*asdict(run.recipe.prediction), "size", "precision"]
    for key in settings or {}:
        if key not in changeable:
            raise unknown("prediction setting", key, changeable)
    return run.recipe.with_values(settings or {})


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
    predictor = Predictor(model, device, recipe, run.given_up)
    size = recipe.plan.size

    def find(load: Loader, found: Sequence[Image]) -> Detections:
        sizes = np.array([(image.width, image.height) for image in found])
        try:
            return predictor.run(partial(detect, model, load, sizes, size, recipe.prediction))
        except torch.OutOfMemoryError:
            raise InputError(f"One image of size {size} does not fit on {device}. Try --device cpu.") from None

    return find


def _on_scenes(find: Finder, scenes: Sequence[Image], tiling: Tiling, merge: str, size: int) -> Detections:
    parts = []
    for index, scene in enumerate(track(scenes, "Scenes", len(scenes))):
        tiles = tiling.tiles(scene)
        with images.scene_of(scene.path) as pixels:
            found = MERGES[merge](_on_pictures(find, tiles, pixels, size), tiles)
        parts.append(replace(found, image=found.image + index))
    return Detections.joined(parts)


def _on_video(
    find: Finder, path: Path, tiling: Tiling | None, merge: str, size: int
) -> tuple[tuple[Image, ...], Detections]:
    """The frames and their detections. Frames are named `VIDEO_000001` and so on, and few are in memory at once."""
    stated = video.stated_length(path)
    frames: list[Image] = []
    parts = []
    for batch in batched(track(video.read_frames(path), "Frames", stated), 1 if tiling else FRAMES_AT_ONCE):
        first = len(frames)
        pictures = {}
        for picture in batch:
            name = f"{path.stem}_{len(frames) + 1:06}"
            height, width = picture.shape[:2]
            frames.append(Image(name, path.with_name(f"{name}.jpg"), width, height))
            pictures[frames[-1]] = picture
        if tiling:
            tiles = tiling.tiles(frames[-1])
            found = MERGES[merge](_on_pictures(find, tiles, partial(images.crop, batch[0]), size), tiles)
        else:
            found = _on_pictures(find, frames[first:], pictures.__getitem__, size)
        parts.append(replace(found, image=found.image + first))
    if not frames:
        raise InputError(f"{path}: no frame of the video can be decoded.")
    if stated and len(frames) < stated:
        note(f"{path}: only {len(frames):,} frames were decoded, and its header says {stated:,}. Is it cut short?")
    return tuple(frames), Detections.joined(parts)


def _on_pictures(find: Finder, found: Sequence[Image], pixels: Callable[[Image], np.ndarray], size: int) -> Detections:
    return find(lambda rows: [resize(pixels(found[row]), size, smooth=True) for row in rows], found)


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
