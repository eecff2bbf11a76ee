"""Reading image files. An image is always upright 8-bit RGB, however it was saved."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ExifTags, ImageOps

from bench.data.dataset import Image
from bench.data.pixels.conversion import Conversion
from bench.data.pixels.header import Header
from bench.errors import InputError

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
TIFF_STARTS = (b"II", b"MM")
MAX_SIDE = 30_000
MAX_BYTES = 16 * 10**9  # of one decoded file
PIXELS_IN_MEMORY = 10**9  # over all workers; Pillow takes four bytes for each
# By the orientation tag: whether to mirror the stored picture, then how many quarter turns to the left make it upright.
TURNS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}

# Aerial scenes pass Pillow's default limit, so ours replaces it.
PIL.Image.MAX_IMAGE_PIXELS = MAX_SIDE**2


def is_image(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def describe(path: Path, split: str = "all", conversion: Conversion | None = None) -> Image:
    """A row for the table of images, from the file's header.

    A file that cannot be used gives a row with a fault. If all that it lacks is a conversion, the row has its size.
    """
    try:
        header = read_header(path)
    except InputError as error:
        return Image(path.stem, path, 0, 0, split, fault=str(error))
    conversion = header.part_of(conversion)
    lack = header.lack(conversion)
    return Image(path.stem, path, *header.size, split, fault=lack and f"{path}: {lack}", conversion=conversion)


def converted(images: Sequence[Image], conversion: Conversion | None) -> tuple[Image, ...]:
    """The images under a conversion. What an image has been given already stays, and plain ones are unchanged."""

    @cache
    def whole(image: Image) -> Image:
        own = image.conversion.to_json() if image.conversion else {}
        described = describe(image.path, conversion=Conversion.from_json(stated | own))
        if not described.width:
            return image
        return replace(image, fault=described.fault, conversion=described.conversion)

    def with_scene(image: Image) -> Image:
        if not image.window:
            return whole(image)
        scene = whole(image.window.scene)
        return replace(image, window=image.window._replace(scene=scene), fault=scene.fault)

    if conversion is None:
        return tuple(images)
    stated = conversion.to_json()
    return tuple(map(with_scene, images))


def stated_conversion(images: Sequence[Image]) -> Conversion | None:
    """The scale and the bands that the user stated for these images, which a run records."""
    stated = {}
    for conversion in dict.fromkeys(image.whole.conversion for image in images):
        stated.update(conversion.to_json() if conversion else {})
    return Conversion.from_json(stated or None)


def is_stored_upright(path: Path) -> bool:
    return read_header(path).orientation == 1


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            if file.read(2) in TIFF_STARTS:
                from bench.data.pixels import tiff  # tifffile is slow to import, and most sets have no TIFF

                header = tiff.header(path)
            else:
                header = _header_of(PIL.Image.open(file, formats=FORMATS))
    except PIL.UnidentifiedImageError:
        raise InputError(f"{path}: not a readable image (it is no JPEG, PNG, TIFF, BMP or WebP).") from None
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a readable image ({error}).") from None
    width, height = header.size
    if max(width, height) > MAX_SIDE:
        raise InputError(f"{path}: {width}×{height} px is over the limit of {MAX_SIDE:,} a side.")
    if width * height * header.bands * header.bits // 8 > MAX_BYTES:
        raise InputError(f"{path}: its {header.bands} bands are over the limit of {MAX_BYTES // 10**9} GB a file.")
    return header


@contextmanager
def scene_of(path: Path) -> Iterator[Callable[[Image], np.ndarray]]:
    """Decode a file once, and give a function for the pixels of its image, or of any tile of it."""
    header = read_header(path)

    @cache
    def decoded(conversion: Conversion | None) -> PIL.Image.Image | np.ndarray:
        if lack := header.lack(conversion):
            raise InputError(f"{path}: {lack}")
        if header.decoder == "Pillow":
            return _picture(path, header)
        values = chosen_bands(path, header, conversion)
        if conversion and conversion.scale:
            values = conversion.scaled(values, header.no_data)
        return 255 - values if header.is_inverted else values

    def pixels(image: Image) -> np.ndarray:
        _, left, top, swap = image.window or (None, 0, 0, False)
        scene = decoded(image.whole.conversion)
        if isinstance(scene, np.ndarray):
            rgb = crop(scene, image)
        else:
            picture = scene.crop((left, top, left + image.width, top + image.height)) if image.window else scene
            rgb = np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
        return np.ascontiguousarray(rgb[..., ::-1]) if swap else rgb

    try:
        yield pixels
    finally:
        decoded.cache_clear()


def crop(scene: np.ndarray, image: Image) -> np.ndarray:
    """The RGB pixels of a tile, or of the whole image, from its scene's grey or RGB. Past the edge they are black."""
    left = top = 0
    height, width = scene.shape[:2]
    if image.window:
        left, top = image.window.left, image.window.top
        width, height = image.width, image.height
    part = scene[top : top + height, left : left + width]
    rgb = np.zeros((height, width, 3), np.uint8)
    rgb[: part.shape[0], : part.shape[1]] = part
    return rgb


def chosen_bands(path: Path, header: Header, conversion: Conversion | None) -> np.ndarray:
    """The upright (height, width, 1 or 3) values of a TIFF or a 16-bit PNG, before any scaling."""
    from bench.data.pixels import tiff

    stored = tiff.samples(path) if header.decoder == "tifffile" else _png_samples(path)
    is_mirrored, turns = TURNS.get(header.orientation, (False, 0))
    upright = np.rot90(stored[:, ::-1] if is_mirrored else stored, turns)
    stated = conversion.bands if conversion else None
    bands = [band - 1 for band in stated or header.colours or ()]
    return upright if bands == list(range(upright.shape[2])) else upright[..., bands]


def decode(image: Image) -> np.ndarray:
    with scene_of(image.path) as pixels:
        return pixels(image)


def save_picture(picture: np.ndarray, path: Path) -> None:
    """RGB pixels, in the format of the path's suffix."""
    import cv2  # reading and scoring do without it

    _, encoded = cv2.imencode(path.suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
    path.write_bytes(encoded.tobytes())  # `cv2.imwrite` hides errors, and fails on some names under Windows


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

    scenes = (image.whole for image in images)
    largest = max((scene.width * scene.height * (8 if scene.conversion else 1) for scene in scenes), default=1)
    workers = max(1, min(16, os.cpu_count() or 1, PIXELS_IN_MEMORY // max(largest, 1)))
    with ThreadPoolExecutor(workers) as pool:
        ahead: deque[Future[list[Result]]] = deque()
        for _, tiles in groupby(images, lambda image: image.path):
            ahead.append(pool.submit(one_scene, list(tiles)))
            if len(ahead) > 2 * workers:  # so that memory does not grow with the dataset
                yield from ahead.popleft().result()
        for future in ahead:
            yield from future.result()


def _header_of(picture: PIL.Image.Image) -> Header:
    # Asking a PNG for EXIF that it does not have decodes it.
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in picture.info else 1
    if picture.format != "PNG" or ";16" not in str(getattr(picture, "tile", "")):
        return Header(*picture.size, orientation, "Pillow")
    # Pillow would keep only the top byte of deep colour, which leaves 12-bit imagery nearly black.
    colours = (1, 2, 3) if "RGB" in str(getattr(picture, "tile", "")) else (1,)
    return Header(*picture.size, orientation, "imagecodecs", len(colours), colours, bits=16, is_deep=True)


def _picture(path: Path, header: Header) -> PIL.Image.Image:
    try:
        with PIL.Image.open(path, formats=FORMATS) as picture:
            picture.load()
            if header.orientation != 1:  # or Pillow would also heed tags that the header does not
                ImageOps.exif_transpose(picture, in_place=True)
            return picture
    except (OSError, SyntaxError, ValueError, TypeError) as error:
        raise InputError(f"{path}: the image is damaged ({error}).") from None


def _png_samples(path: Path) -> np.ndarray:
    import imagecodecs

    try:
        return np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
    except (imagecodecs.PngError, ValueError) as error:
        raise InputError(f"{path}: the image is damaged ({error}).") from None
