"""How alike images look, as the correlation of their grey thumbnails.

Both steps are cached under the checksums of the images and of the code that decodes them, so neither can be stale.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import PIL.Image

from bench.data.dataset import Image
from bench.data.pixels.images import map_pictures
from bench.errors import InputError
from bench.files import atomic, checksum, digest
from bench.progress import track
from bench.stored import read_arrays
from bench.workspace import Workspace

THUMBNAIL = (40, 32)
ROWS_AT_ONCE = 256
ROUNDING = 1e-3  # more than float32 can lose in a correlation
CODE = ("likeness", "images", "header", "tiff", "conversion")  # the modules on which a thumbnail depends

type Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Thumbnails:
    images: Sequence[Image]
    workspace: Workspace

    @property
    def damaged(self) -> list[str]:
        """For each file that cannot be decoded, its path and the cause."""
        causes = self._stored["causes"][self._rows(self.images)].tolist()
        pairs = zip(self.images, causes, strict=True)
        return list(dict.fromkeys(f"{image.path}{cause}" for image, cause in pairs if cause))

    def compared(
        self, images: Sequence[Image], others: Sequence[Image], least: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Blocks of positions in `images`, positions in `others`, and their correlations.

        Every pair above `least` is in a block, and no image is in two. Most pairs are ruled out at a 16th of the cost.
        """
        vectors = self._vectors(others)
        outlines = _outlines(vectors)
        for start in range(0, len(images), ROWS_AT_ONCE):
            block = self._vectors(images[start : start + ROWS_AT_ONCE])
            is_possible = _outlines(block) @ outlines.T > least - ROUNDING
            rows, columns = (np.flatnonzero(is_possible.any(axis=axis)) for axis in (1, 0))
            if len(rows):
                yield start + rows, columns, block[rows] @ vectors[columns].T

    def nearest(self, images: Sequence[Image], others: Sequence[Image], least: float) -> tuple[np.ndarray, np.ndarray]:
        """For each image, its highest correlation with one of the others if above `least`, and that one's position."""

        def compare() -> Arrays:
            correlation, position = np.zeros(len(images), np.float32), np.zeros(len(images), int)
            for rows, columns, products in self.compared(images, others, least):
                correlation[rows] = products.max(axis=1)
                position[rows] = columns[products.argmax(axis=1)]
            return {"correlation": correlation, "position": position}

        checksums = [[image.checksum for image in side] for side in (images, others)]
        found = self._remembered("nearest", [checksums, least], compare)
        return found["correlation"], found["position"]

    def _vectors(self, images: Sequence[Image]) -> np.ndarray:
        """Rows whose products are correlations. A flat or damaged image is all zeros, and so is like nothing."""
        vectors = self._stored["pixels"][self._rows(images)].astype(np.float32)
        vectors -= vectors.mean(axis=1, keepdims=True)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)
        return vectors

    def _rows(self, images: Sequence[Image]) -> np.ndarray:
        return np.array([self._row_of[image.checksum] for image in images], dtype=int)

    @cached_property
    def _row_of(self) -> dict[str, int]:
        """In the order of the checksums, so that another split of the same images finds the same file."""
        parts = [self.images[start : start + ROWS_AT_ONCE] for start in range(0, len(self.images), ROWS_AT_ONCE)]
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:  # hashing is most of a cached check
            hashed = pool.map(lambda part: [image.checksum for image in part], parts)
            checksums = sorted({each for part in hashed for each in part})
        return {each: row for row, each in enumerate(checksums)}

    @cached_property
    def _stored(self) -> Arrays:
        return self._remembered("thumbnails", list(self._row_of), self._decode)

    def _decode(self) -> Arrays:
        images = sorted(self.images, key=lambda image: str(image.path))  # the tiles of a scene, together
        pixels = np.zeros((len(self._row_of), np.prod(THUMBNAIL)), np.uint8)
        causes = [""] * len(pixels)
        results = map_pictures(images, _thumbnail, if_damaged=_cause)
        for row, result in zip(self._rows(images), track(results, "Comparing images", len(images)), strict=True):
            if isinstance(result, str):
                causes[row] = result
            else:
                pixels[row] = result
        return {"pixels": pixels, "causes": np.array(causes, dtype=str)}

    def _remembered(self, name: str, inputs: object, make: Callable[[], Arrays]) -> Arrays:
        code = [checksum(Path(__file__).with_name(f"{name}.py")) for name in CODE]
        file_name = f"{name}-{digest([inputs, code])}.npz"
        with suppress(OSError, InputError):  # absent or damaged
            return read_arrays(self.workspace.cache / file_name)
        arrays = make()
        # On a full or read-only disk, the next check only takes longer.
        with suppress(OSError), atomic(self.workspace.cache / file_name) as partial:
            np.savez(partial, allow_pickle=False, **arrays)
        return arrays


def _outlines(vectors: np.ndarray) -> np.ndarray:
    """Short rows whose products are at least the correlations: sums over 4×4 pixels, and the length of what is left."""
    width, height = THUMBNAIL
    coarse = vectors.reshape(-1, height // 4, 4, width // 4, 4).sum(axis=(2, 4)).reshape(-1, width * height // 16) / 4
    left = np.einsum("ij,ij->i", vectors, vectors) - np.einsum("ij,ij->i", coarse, coarse)
    return np.column_stack([coarse, np.sqrt(left.clip(min=0))])


def _thumbnail(image: Image, picture: np.ndarray) -> np.ndarray | str:
    if image.window:  # without the black past the scene's edge, which would make any two short scenes alike
        scene, left, top, _ = image.window
        picture = picture[: max(scene.height - top, 1), : max(scene.width - left, 1)]
    grey = PIL.Image.fromarray(picture).convert("L")
    return np.asarray(grey.resize(THUMBNAIL, PIL.Image.Resampling.BILINEAR)).ravel()


def _cause(image: Image, error: InputError) -> np.ndarray | str:
    """Without the path, since the same bytes may lie elsewhere next time."""
    return str(error).removeprefix(str(image.path)).rstrip(".")
