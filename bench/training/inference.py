"""A model's detections on whole images. Each is letterboxed by its own shape, whatever else is in its batch."""

import sys
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from bench.boxes import xyxy_to_xywh
from bench.data.dataset import Detections
from bench.data.pixels.cache import GREY, resized_sizes
from bench.models.detector import Detector
from bench.models.settings import PredictionSettings
from bench.progress import track
from bench.training.prefetch import pixel_buffer, prefetched
from bench.training.speedups import Speedups
from bench.training.speedups.choice import cudnn_untuned

CPU_PIXELS = 2**20  # a CPU gains nothing from more at once, and its memory grows
GPU_PIXELS = 2**24
MOST_AT_ONCE = 64  # NMS needs memory for each image, whatever its size

type Frame = tuple[int, int]  # width, height

type Loader = Callable[[np.ndarray], Iterable[np.ndarray]]  # from indices to pictures, resized to the model's size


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
    device = speedups.device
    batches = _batches(model, sizes, device)

    def letterboxed(indices: np.ndarray, pixels: Tensor) -> tuple[np.ndarray, Tensor, np.ndarray]:
        margins = _letterbox(load(indices), pixels.numpy())
        return indices, pixels, margins

    empty = ((indices, pixel_buffer((len(indices), height, width, 3), device)) for indices, (width, height) in batches)

    def predict(pixels: Tensor) -> np.ndarray:
        images = speedups.arrange(pixels.to(device, non_blocking=True).permute(0, 3, 1, 2) / 255)
        with speedups.autocast(), cudnn_untuned():
            return model.predict(images, settings).cpu().numpy()

    parts = []
    ready = track(prefetched(letterboxed, empty), "Predicting", len(batches))
    for indices, padded, margins in _as_memory_allows(predict, ready):
        sample, place = np.nonzero(padded[..., 4])  # rows of zeros are padding
        rows = padded[sample, place]
        image = indices[sample]
        original_size = np.tile(image_sizes[image], 2)
        corners = rows[:, :4] - np.tile(margins[sample], 2)
        corners = corners * original_size / np.tile(sizes[image], 2)
        xywh = xyxy_to_xywh(corners.clip(0, original_size)).astype(np.float32)
        parts.append(Detections(image, rows[:, 5].astype(int), xywh.astype(float), rows[:, 4].astype(float)))
    found = Detections.joined(parts)
    return found[np.argsort(found.image, kind="stable")]


def _as_memory_allows(
    predict: Callable[[Tensor], np.ndarray], batches: Iterable[tuple[np.ndarray, Tensor, np.ndarray]]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Indices, detections and margins. Where memory runs out, the batches are halved from then on."""
    at_once = sys.maxsize
    for indices, pixels, margins in batches:
        start = 0
        while start < len(indices):
            part = slice(start, min(start + at_once, len(indices)))
            try:
                rows = predict(pixels[part])
            except torch.OutOfMemoryError:
                at_once = (part.stop - start) // 2
                if not at_once:
                    raise
                continue
            yield indices[part], rows, margins[part]
            start = part.stop


def letterboxed_input(model: Detector, picture: np.ndarray) -> Tensor:
    """One resized picture as a model's input, in the middle of its frame."""
    width, height = input_sizes(model, np.array([picture.shape[1::-1]]))[0]
    pixels = np.empty((1, height, width, 3), np.uint8)
    _letterbox([picture], pixels)
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255


def _batches(model: Detector, sizes: np.ndarray, device: torch.device) -> list[tuple[np.ndarray, Frame]]:
    """Only images with equal frames run together, so that none is padded for another's sake."""
    frames = input_sizes(model, sizes)
    batches = []
    for width, height in np.unique(frames, axis=0).tolist():
        indices = np.flatnonzero((frames == (width, height)).all(axis=1))
        pixels = width * height
        at_once = CPU_PIXELS // pixels if device.type == "cpu" else min(GPU_PIXELS // pixels, MOST_AT_ONCE)
        at_once = max(1, at_once)
        for start in range(0, len(indices), at_once):
            batches.append((indices[start : start + at_once], (width, height)))
    return batches


def input_sizes(model: Detector, sizes: np.ndarray) -> np.ndarray:
    """The width and height of each picture's frame. YOLOv5 leaves this margin when it validates."""
    if model.needs_its_square:
        return sizes.max(axis=1, keepdims=True).repeat(2, axis=1)
    return 32 * np.ceil(sizes / 32 + 0.5).astype(int)


def _letterbox(pictures: Iterable[np.ndarray], frames: np.ndarray) -> np.ndarray:
    """Put each picture in the middle of its frame, on grey, and return the margins on the left and at the top."""
    frames.fill(GREY)
    margins = []
    for frame, picture in zip(frames, pictures, strict=True):
        top, left = np.subtract(frame.shape[:2], picture.shape[:2]) // 2
        frame[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
        margins.append((left, top))
    return np.array(margins)
