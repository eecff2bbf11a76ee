"""Images decoded and resized once, into a file that all runs share."""

import shutil
import weakref
from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from queue import SimpleQueue

import cv2
import numpy as np

from bench.data.dataset import Dataset, Image
from bench.data.locking import exclusive, sweep
from bench.data.pixels.images import map_pictures
from bench.errors import InputError
from bench.files import atomic
from bench.progress import note, track
from bench.workspace import keep_out_of_git

GREY = 114
READERS = 4  # threads that can read one cache at once


class PixelCache:
    """A file of RGB pixels: a grey one, for whatever lies outside an image, then each image row by row.

    It is read and not mapped, so that a process holds only the images at hand, however large the dataset.
    """

    def __init__(self, path: Path, starts: np.ndarray, sizes: np.ndarray) -> None:
        self.starts = starts  # (N + 1,), in pixels
        self.sizes = sizes  # (N, 2): width, height
        self._files: SimpleQueue[BufferedReader] = SimpleQueue()
        for _ in range(READERS):
            file = path.open("rb")  # now, so that deleting the cache harms no run
            weakref.finalize(self, file.close)
            self._files.put(file)

    @property
    def nbytes(self) -> int:
        return 3 * int(self.starts[-1])

    def read_into(self, pixels: np.ndarray, start: int) -> np.ndarray:
        file = self._files.get()
        try:
            file.seek(3 * int(start))
            if file.readinto(pixels.data) < pixels.nbytes:
                raise OSError(f"{file.name} was cut short while in use. Repeat the command.")
        finally:
            self._files.put(file)
        return pixels

    def __getitem__(self, index: int) -> np.ndarray:
        width, height = self.sizes[index]
        return self.read_into(np.empty((height, width, 3), np.uint8), self.starts[index])

    def pictures(self, indices: np.ndarray) -> Iterator[np.ndarray]:
        return (self[index] for index in indices)


def resized_sizes(sizes: np.ndarray, long_side: int) -> np.ndarray:
    return np.maximum(sizes * long_side // sizes.max(axis=1, keepdims=True), 1)


def resize(picture: np.ndarray, long_side: int, smooth: bool) -> np.ndarray:
    """`smooth` shrinks by area, as YOLOv5 validates; it trains on bilinear samples."""
    width, height = resized_sizes(np.array([picture.shape[1::-1]]), long_side)[0].tolist()
    method = cv2.INTER_AREA if smooth and width < picture.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(picture, (width, height), interpolation=method)


def resized(images: Sequence[Image], long_side: int, smooth: bool) -> Iterator[np.ndarray]:
    return map_pictures(images, lambda _, picture: resize(picture, long_side, smooth))


def cached(dataset: Dataset, long_side: int, smooth: bool, folder: Path) -> PixelCache:
    sizes = resized_sizes(dataset.image_sizes, long_side)
    starts = np.cumsum([1, *sizes.prod(axis=1)])
    path = folder / f"{dataset.images_fingerprint}-{long_side}-{'area' if smooth else 'linear'}.rgb"
    while True:
        try:
            sweep(keep_out_of_git(folder), "*.rgb")
            with exclusive(path):  # runs that start together wait for one to decode
                if not path.exists() or path.stat().st_size != 3 * starts[-1]:
                    _write(path, dataset, long_side, smooth, sizes)
                return PixelCache(path, starts, sizes)
        except FileNotFoundError as error:
            if not Path(error.filename or "/").absolute().is_relative_to(folder.absolute()):
                raise
            note(f"{folder} was deleted while it was being filled. Decoding again.")


def _write(path: Path, dataset: Dataset, long_side: int, smooth: bool, sizes: np.ndarray) -> None:
    needed = 3 * int(sizes.prod(axis=1).sum())
    free = shutil.disk_usage(path.parent).free
    if needed > free:
        raise InputError(
            f"The decoded images need {needed / 1e9:.2f} GB in {path.parent}, where {free / 1e9:.2f} GB is free. "
            "Free some space (that folder may be deleted), or choose another disk with --workspace."
        )
    pictures = track(resized(dataset.images, long_side, smooth), "Decoding", len(sizes))
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(bytes([GREY] * 3))
        for image, picture, (width, height) in zip(dataset.images, pictures, sizes, strict=True):
            if picture.shape[:2] != (height, width):
                raise InputError(f"{image.path} has changed its shape since its labels were read. Repeat the command.")
            file.write(picture.tobytes())
