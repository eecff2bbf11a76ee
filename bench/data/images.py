"""Finding and decoding image files. An image is always upright 8-bit RGB, however it was saved."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ExifTags, ImageOps

from bench.data.dataset import Image
from bench.errors import InputError

SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
FORMATS = ("BMP", "JPEG", "PNG", "TIFF", "WEBP")
MAX_SIDE = 30_000

# Aerial scenes pass Pillow's default limit, so ours replaces it.
PIL.Image.MAX_IMAGE_PIXELS = MAX_SIDE**2


def files_below(folder: Path) -> list[Path]:
    """Every file, through linked folders, except hidden ones and what macOS adds to archives."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = here.resolve()
        folders[:] = [
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and not above.is_relative_to((here / name).resolve())
        ]
        found += [here / name for name in names if not name.startswith(".")]
    return sorted(found)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def describe(path: Path, split: str = "all") -> Image:
    """A row for the table of images, from the file's header."""
    with _opened(path) as picture:
        width, height = picture.size
        # Asking a PNG for its EXIF decodes it, and a TIFF's size is upright already.
        if "exif" in picture.info and picture.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            width, height = height, width
    return Image(path.stem, path, width, height, split)


def decode(path: Path) -> np.ndarray:
    with _opened(path) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        return np.asarray(picture.convert("RGB"))


@contextmanager
def _opened(path: Path) -> Iterator[PIL.Image.Image]:
    try:
        with PIL.Image.open(path, formats=FORMATS) as picture:
            if max(picture.size) > MAX_SIDE:
                raise InputError(
                    f"{path}: {picture.width}×{picture.height} px is over the limit of {MAX_SIDE:,} a side."
                )
            # Pillow would keep only the top byte of deep colour, which leaves 12-bit imagery nearly black.
            if (depth := _bit_depth(picture)) > 8:
                raise InputError(
                    f"{path}: {depth} bits a channel. Convert it to 8 bits with the scaling that suits it."
                )
            yield picture
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a readable image ({error}).") from None


def _bit_depth(picture: PIL.Image.Image) -> int:
    if picture.format == "TIFF":
        return int(np.max(picture.getexif().get(ExifTags.Base.BitsPerSample, 1)))
    if picture.format == "PNG" and ";16" in str(getattr(picture, "tile", "")):
        return 16
    return 8
