"""Reads TIFFs as satellites and thermal cameras write them: any depth, any number of bands, in planes or in pages."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from bench.data.pixels.header import Header
from bench.errors import InputError

MOST_BANDS_LAST = 32
# How GDAL names a band's colour where the TIFF's own tags cannot.
GDAL_COLOUR = re.compile(r'<Item name="COLORINTERP" sample="(\d+)"[^>]*>(\w+)<')

# It remarks on odd tags without naming the file. What harms the pixels is an error here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def header(path: Path) -> Header:
    with _first_series(path, "not a readable image") as series:
        page = series.keyframe
        orientation = int(page.tags.valueof("Orientation", 1))
        if min(page.imagewidth, page.imagelength) < 1:
            raise ValueError("it has no pixels")
        if not _holds_bands(page):
            return Header(page.imagewidth, page.imagelength, orientation, "Pillow")
        height, width, bands = (series.shape[axis] if axis is not None else 1 for axis in _axes(series))
        colours = _colours(page, bands)
        if colours and max(colours) > bands:
            raise ValueError(f"it is tagged as colour, but has {bands} bands")
        return Header(
            width,
            height,
            orientation,
            "tifffile",
            bands=bands,
            colours=colours,
            bits=page.bitspersample,
            is_deep=series.dtype != np.uint8 or page.bitspersample != 8,
            is_inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
            has_untagged_colours=bands > 1 and not (_is_rgb(page) and colours == (1, 2, 3)),
            no_data=_no_data(page),
        )


def samples(path: Path) -> np.ndarray:
    """The (height, width, bands) values, as they are stored."""
    with _first_series(path, "the image is damaged") as series:
        page = series.keyframe
        ends = np.add(page.dataoffsets, page.databytecounts)
        if len(ends) < math.prod(page.chunked) or ends.max() > path.stat().st_size:
            raise ValueError("the file is cut short")
        order = [axis for axis in _axes(series) if axis is not None]
        values = np.moveaxis(series.asarray(maxworkers=1), order, range(len(order)))
        return values.reshape(*values.shape[:2], -1)  # any further axis has a length of 1


@contextmanager
def _first_series(path: Path, failure: str) -> Iterator[tifffile.TiffPageSeries]:
    """The pages at full size, without overviews, masks and thumbnails."""
    try:
        with tifffile.TiffFile(path, is_ome=False) as file:
            yield next((series for series in file.series if not series.keyframe.is_reduced), None) or file.series[0]
    except MemoryError:
        raise InputError(f"{path}: there is too little memory to decode it.") from None
    except Exception as error:  # tifffile and each of its codecs have errors of their own
        raise InputError(f"{path}: {failure} ({error}).") from None


def _no_data(page: tifffile.TiffPage) -> float:
    """The tag is free text. Programs write a decimal comma there, or nothing, or `None`."""
    try:
        return float(str(page.tags.valueof("GDAL_NODATA")).replace(",", "."))
    except ValueError:
        return math.nan


def _holds_bands(page: tifffile.TiffPage) -> bool:
    """Otherwise it is left to Pillow: a palette, CMYK, a few greys, or colour planes that are each a JPEG."""
    if page.bitspersample > 8:
        return True
    if page.bitspersample in (1, 2, 4) and page.samplesperpixel == 1:
        return False
    if _is_rgb(page):
        return page.compression != COMPRESSION.JPEG or page.planarconfig == PLANARCONFIG.CONTIG
    return page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


def _is_rgb(page: tifffile.TiffPage) -> bool:
    is_colour_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    return page.photometric == PHOTOMETRIC.RGB or is_colour_jpeg


def _axes(series: tifffile.TiffPageSeries) -> tuple[int, int, int | None]:
    """The positions of the height, the width and any bands in the stored array."""
    others = [position for position, axis in enumerate(series.axes) if axis not in "YX"]
    others = [position for position in others if series.shape[position] > 1]  # as of a batch of one
    if len(others) > 1:
        raise ValueError(f"it is a stack of pictures, of shape {series.shape}; save each in a file of its own")
    if series.dtype.kind not in "uif":
        raise ValueError(f"its values are {series.dtype}; save them as real numbers")
    # tifffile and scikit-image save a (height, width, bands) array as a page for each row.
    if series.kind == "shaped" and series.axes == "QYX" and series.shape[2] <= MOST_BANDS_LAST < series.shape[0]:
        return 0, 1, 2
    return series.axes.index("Y"), series.axes.index("X"), others[0] if others else None


def _colours(page: tifffile.TiffPage, bands: int) -> tuple[int, ...] | None:
    named = {name.lower(): int(band) + 1 for band, name in GDAL_COLOUR.findall(page.tags.valueof("GDAL_METADATA", ""))}
    if named.keys() >= {"red", "green", "blue"}:
        return named["red"], named["green"], named["blue"]
    if _is_rgb(page):
        return 1, 2, 3
    if bands != page.samplesperpixel:  # pages, which may as well be moments as colours
        return None
    has_alpha = bool(page.extrasamples) and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED
    colours = bands - 1 if has_alpha else bands
    return {1: (1,), 3: (1, 2, 3)}.get(colours)
