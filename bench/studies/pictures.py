"""The arrays that a study's figures need besides its results: box sizes, the example images and their Grad-CAM."""

from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import interpolate

from bench.data.dataset import Dataset
from bench.data.pixels.cache import resized
from bench.files import atomic
from bench.models.detector import Detector
from bench.prediction.predict import model_of
from bench.progress import note
from bench.stored import DamagedFile, read_arrays
from bench.studies.measuring import Scorer
from bench.studies.results import ARRAYS, WITH_PIXELS
from bench.training.inference import letterboxed_input
from bench.training.job import Job
from bench.workspace import keep_out_of_git

LONGEST_SIDE = 1600
EXPLAINED_SCORES = 100  # the highest


def store(folder: Path, dataset: Dataset, scorer: Scorer, explained: list[Job]) -> None:
    """Add what is not there yet. A heat map is kept under its run's key, so it outlives the run's folder."""
    keep_out_of_git(folder, *WITH_PIXELS)
    before = _stored(folder / ARRAYS)
    arrays = dict(before)
    truth = scorer.truth
    if "label" not in arrays:
        arrays["label"] = dataset.boxes.label.astype(np.int16)
        arrays["size"] = dataset.boxes.xywh[:, 2:].astype(np.float32)
        arrays["image_area"] = dataset.image_sizes.prod(axis=1)[dataset.boxes.image]
    shown = {index for indices in scorer.shown.values() for index in indices}
    for index in shown:
        image = truth.images[index]
        own = truth.boxes[truth.boxes.image == index]
        arrays[f"truth.{index}"] = np.column_stack([own.xywh, own.hidden])
        if f"picture.{index}" not in arrays:
            side = min(LONGEST_SIDE, max(image.width, image.height))
            (arrays[f"picture.{index}"],) = resized([image], side, smooth=True)
    for job in explained:
        wanted = [index for index in scorer.shown["detections"] if f"heat.{job.key}.{index}" not in arrays]
        arrays |= _heat_maps(job, truth, wanted)
    if not _are_equal(arrays, before):
        with atomic(folder / ARRAYS) as partial:
            np.savez_compressed(partial, allow_pickle=False, **arrays)


def _are_equal(arrays: dict[str, np.ndarray], others: dict[str, np.ndarray]) -> bool:
    if arrays.keys() != others.keys():
        return False
    return all(np.array_equal(array, others[name], equal_nan=True) for name, array in arrays.items())


def _heat_maps(job: Job, truth: Dataset, indices: list[int]) -> dict[str, np.ndarray]:
    """Empty if the run is gone, or its family has no Grad-CAM."""
    run = job.finished()
    if not indices or run is None:
        return {}
    model = model_of(job.blueprint, run)
    if type(model).feature_maps_and_scores is Detector.feature_maps_and_scores:
        return {}
    pictures = resized([truth.images[index] for index in indices], job.recipe.plan.size, smooth=True)
    return {f"heat.{job.key}.{index}": grad_cam(model, each) for index, each in zip(indices, pictures, strict=True)}


def _stored(path: Path) -> dict[str, np.ndarray]:
    try:
        return read_arrays(path) if path.exists() else {}
    except DamagedFile as error:
        note(f"{error} It is made again.")
        return {}


def grad_cam(model: Detector, picture: np.ndarray) -> np.ndarray:
    """Selvaraju et al., 2017: ReLU(Σ α A) with α a channel's mean gradient, summed over the maps that the heads read.

    What is explained is the sum of the highest scores. The result has the picture's shape, with its peak at 255.
    """
    images = letterboxed_input(model, picture)
    maps, scores = model.feature_maps_and_scores(images)
    top_scores = scores.flatten().topk(min(EXPLAINED_SCORES, scores.numel())).values
    gradients = torch.autograd.grad(top_scores.sum(), maps)
    levels = []
    for gradient, feature_map in zip(gradients, maps, strict=True):
        channel_weights = gradient.mean(dim=(2, 3), keepdim=True)
        level = (channel_weights * feature_map).sum(dim=1, keepdim=True).relu()
        levels.append(interpolate(level, images.shape[2:], mode="bilinear"))
    heat = torch.stack(levels).sum(dim=0)[0, 0].detach()

    # Without the letterbox's padding.
    height, width = picture.shape[:2]
    top = (heat.shape[0] - height) // 2
    left = (heat.shape[1] - width) // 2
    heat = heat[top : top + height, left : left + width]
    return (255 * heat / heat.max().clamp(min=1e-30)).round().byte().numpy()
