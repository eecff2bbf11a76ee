"""Reading image files. An image is always upright 8-bit RGB, however it was saved."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ExifTags, ImageOps

from bench.data.dataset import Image
from bench.errors import InputError

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
MAX_SIDE = 30_000
PIXELS_IN_MEMORY = 10**9  # over all workers; Pillow takes four bytes for each

# Aerial scenes pass Pillow's default limit, so ours replaces it.
PIL.Image.MAX_IMAGE_PIXELS = MAX_SIDE**2


def is_image(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def describe(path: Path, split: str = "all") -> Image:
    """A row for the table of images, from the file's header. A file that cannot be used gives a row with a fault."""
    try:
        with _opened(path) as picture:
            width, height = picture.size
            if _orientation(picture) in (5, 6, 7, 8):
                width, height = height, width
    except InputError as error:
        return Image(path.stem, path, 0, 0, split, fault=str(error))
    return Image(path.stem, path, width, height, split)


def is_stored_upright(path: Path) -> bool:
    with _opened(path) as picture:
        return _orientation(picture) == 1


@contextmanager
def scene_of(path: Path) -> Iterator[Callable[[Image], np.ndarray]]:
    """Decode a file once, and give a function for the pixels of its image, or of any tile of it."""
    with _opened(path) as picture:
        try:
            picture.load()
            ImageOps.exif_transpose(picture, in_place=True)
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(f"{path}: the image is damaged ({error}).") from None

        def pixels(image: Image) -> np.ndarray:
            _, left, top, swap = image.window or (None, 0, 0, False)
            part = picture.crop((left, top, left + image.width, top + image.height)) if image.window else picture
            rgb = np.asarray(part if part.mode == "RGB" else part.convert("RGB"))
            return np.ascontiguousarray(rgb[..., ::-1]) if swap else rgb

        yield pixels


def decode(image: Image) -> np.ndarray:
    with scene_of(image.path) as pixels:
        return pixels(image)


def map_pictures[Result](
    images: Sequence[Image],
    work: Callable[[Image, np.ndarray], Result],
    if_damaged: Callable[[Image, InputError], Result] | None = None,
) -> Iterator[Result]:
    """`work` on each image's pixels, in order and on all cores. A worker holds one scene, however many its tiles."""

    def one_scene(tiles: list[Image]) -> list[Result]:
        try:
            with scene_of(tiles[0].path) as pixels:
                return [work(tile, pixels(tile)) for tile in tiles]
        except InputError as error:
            if if_damaged is None:
                raise
            return [if_damaged(tile, error) for tile in tiles]

    scenes = (image.window.scene if image.window else image for image in images)
    largest = max((scene.width * scene.height for scene in scenes), default=1)
    workers = max(1, min(16, os.cpu_count() or 1, PIXELS_IN_MEMORY // max(largest, 1)))
    with ThreadPoolExecutor(workers) as pool:
        ahead: deque[Future[list[Result]]] = deque()
        for _, tiles in groupby(images, lambda image: image.path):
            ahead.append(pool.submit(one_scene, list(tiles)))
            if len(ahead) > 2 * workers:  # so that memory does not grow with the dataset
                yield from ahead.popleft().result()
        for future in ahead:
            yield from future.result()


@contextmanager
def _opened(path: Path) -> Iterator[PIL.Image.Image]:
    try:
        picture = PIL.Image.open(path, formats=FORMATS)
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a readable image ({error}).") from None
    with picture:
        if max(picture.size) > MAX_SIDE:
            raise InputError(f"{path}: {picture.width}×{picture.height} px is over the limit of {MAX_SIDE:,} a side.")
        # Pillow would keep only the top byte of deep colour, which leaves 12-bit imagery nearly black.
        if (depth := _bit_depth(picture)) > 8:
            raise InputError(f"{path}: {depth} bits a channel. Convert it to 8 bits with the scaling that suits it.")
        yield picture


def _orientation(picture: PIL.Image.Image) -> int:
    # Asking a PNG for EXIF that it does not have decodes it, and a TIFF's size is upright already.
    return picture.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in picture.info else 1


def _bit_depth(picture: PIL.Image.Image) -> int:
    if picture.format == "TIFF":
        return int(np.max(picture.getexif().get(ExifTags.Base.BitsPerSample, 1)))
    if picture.format == "PNG" and ";16" in str(getattr(picture, "tile", "")):
        return 16
    return 8
