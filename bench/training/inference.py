"""A model's detections on whole images, batched and padded as YOLOv5 validates."""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from bench.boxes import xyxy_to_xywh
from bench.data.cache import GREY, resized_sizes
from bench.data.dataset import Detections
from bench.models.detector import Detector
from bench.models.settings import PredictionSettings
from bench.progress import track
from bench.training.speedups import Speedups

BATCH = 32
CPU_PIXELS = 2**20  # a CPU gains nothing from more at once, and its memory grows

Loader = Callable[[np.ndarray], Iterable[np.ndarray]]  # from indices to pictures, resized to the model's size


@torch.no_grad()
def detect(
    model: Detector,
    load: Loader,
    image_sizes: np.ndarray,
    size: int,
    settings: PredictionSettings,
    speedups: Speedups,
) -> Detections:
    """Boxes in the pixels of the original images, whose widths and heights are `image_sizes`."""
    sizes = resized_sizes(image_sizes, size)
    order = np.argsort(image_sizes[:, 1] / image_sizes[:, 0], kind="stable")
    batches = np.split(order, range(BATCH, len(order), BATCH))
    found = []
    for batch in track(batches, "Predicting", len(batches)):
        frame = _frame(model, sizes[batch])
        at_once = max(1, CPU_PIXELS // frame.prod()) if speedups.device.type == "cpu" else BATCH
        for indices in np.split(batch, range(at_once, len(batch), at_once)):
            margins = (frame - sizes[indices]) // 2
            pixels = torch.from_numpy(_framed(load(indices), margins, frame)).to(speedups.device)
            with speedups.autocast():
                rows = model.predict(speedups.arrange(pixels.permute(0, 3, 1, 2) / 255), settings).cpu().numpy()
            sample, place = np.nonzero(rows[..., 4])
            rows, image = rows[sample, place], indices[sample]
            limit = np.tile(image_sizes[image], 2)
            corners = ((rows[:, :4] - np.tile(margins[sample], 2)) * limit / np.tile(sizes[image], 2)).clip(0, limit)
            found.append((image, rows[:, 5].astype(int), xyxy_to_xywh(corners).astype(np.float32), rows[:, 4]))
    image, label, xywh, score = (np.concatenate(column) for column in zip(*found, strict=True))
    return Detections(image, label, xywh.astype(float), score.astype(float))[np.argsort(image, kind="stable")]


def framed_alone(model: Detector, picture: np.ndarray) -> torch.Tensor:
    """One resized picture as a model's input, in the middle of its frame."""
    size = np.array([picture.shape[1::-1]])
    frame = _frame(model, size)
    return torch.from_numpy(_framed([picture], (frame - size) // 2, frame)).permute(0, 3, 1, 2) / 255


def _frame(model: Detector, sizes: np.ndarray) -> np.ndarray:
    if model.needs_its_square:
        return np.full(2, sizes.max())
    return 32 * np.ceil(sizes.max(axis=0) / 32 + 0.5).astype(int)


def _framed(pictures: Iterable[np.ndarray], margins: np.ndarray, frame: np.ndarray) -> np.ndarray:
    framed = np.full((len(margins), frame[1], frame[0], 3), GREY, dtype=np.uint8)
    for canvas, picture, (left, top) in zip(framed, pictures, margins, strict=True):
        canvas[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return framed
