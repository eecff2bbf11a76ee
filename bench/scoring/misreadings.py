"""What a file's boxes may have meant, where they lie on no object as written."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.boxes.layouts import LAYOUTS
from bench.data.dataset import Dataset, Detections

WRITTEN_AS = {"coco": ["xywh"], "visdrone": ["xywh"], "yolo": ["cxcywh"], "dota": ["xyxy"], "csv": list(LAYOUTS)}
RATIOS = (1 / 3, 2 / 3, 1 / 8, *(twentieths / 20 for twentieths in range(1, 20)))
FACTORS = (*RATIOS, *(1 / ratio for ratio in RATIOS))
INPUT_SIDES = (*range(96, 2049, 32), 300, 600, 1000, 1333)
STRIDE = 32  # to a multiple of which YOLO pads a rectangular input


class Misreading(NamedTuple):
    meant: str  # completes "… would, if"
    corrected: Detections


def misreadings(found: Detections, truth: Dataset, format: str) -> Iterator[Misreading]:
    """The commonest slips first. Those of scale need the images' sizes."""
    for written in WRITTEN_AS.get(format, ()):
        numbers = LAYOUTS[written].from_xywh(found.xywh)
        for name, layout in LAYOUTS.items():
            if name != written:
                meant = f"its boxes were {layout.about}, and not {LAYOUTS[written].about}"
                yield Misreading(meant, replace(found, xywh=layout.to_xywh(numbers)))
                swapped = layout.to_xywh(numbers[:, [1, 0, 3, 2]])
                yield Misreading(f"{meant}, with x and y exchanged", replace(found, xywh=swapped))
    yield Misreading("x and y were exchanged", replace(found, xywh=found.xywh[:, [1, 0, 3, 2]]))
    yield Misreading("width and height were exchanged", replace(found, xywh=found.xywh[:, [0, 1, 3, 2]]))
    for step, side in ((1, "next"), (-1, "previous")):
        image = (found.image + step) % len(truth.images)
        yield Misreading(f"each image's id meant the {side} image", replace(found, image=image))

    sizes = truth.image_sizes[found.image].astype(float)
    if sizes.all():
        for meant, xywh in (*_turned(found.xywh, sizes), *_rescaled(found.xywh, sizes)):
            yield Misreading(meant, replace(found, xywh=xywh))
    for factor in FACTORS:
        yield Misreading(f"its coordinates were multiplied by {factor:.3g}", replace(found, xywh=found.xywh * factor))


def _turned(xywh: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    left, top, width, height = xywh.T
    image_width, image_height = sizes.T
    yield "y counted from the bottom", np.column_stack([left, image_height - top - height, width, height])
    yield "its images were mirrored", np.column_stack([image_width - left - width, top, width, height])
    for turn, columns in (
        ("90° clockwise", [image_width - top - height, left, height, width]),
        ("90° anticlockwise", [top, image_height - left - width, height, width]),
        ("180°", [image_width - left - width, image_height - top - height, width, height]),
    ):
        yield f"its images were turned {turn}, as EXIF orientation does", np.column_stack(columns)


def _rescaled(xywh: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Back from the ways in which an image is fitted to a network's input."""
    whole = np.tile(sizes, 2)
    yield "its coordinates were shares of the image, and not pixels", xywh * whole
    yield "its coordinates were percent of the image, and not pixels", xywh * whole / 100
    longer, shorter = sizes.max(axis=1, keepdims=True), sizes.min(axis=1, keepdims=True)
    for side in INPUT_SIDES:
        made_on = "its coordinates were those of images"
        yield f"{made_on} resized to {side}×{side} px", xywh * whole / side
        yield f"{made_on} resized to {side} px on the longer side", xywh * longer / side
        yield f"{made_on} resized to {side} px on the shorter side", xywh * shorter / side
        padding = side - sizes * side / longer
        for margin in (padding / 2, padding % STRIDE / 2):
            unpadded = np.hstack([xywh[:, :2] - margin, xywh[:, 2:]])
            yield f"{made_on} letterboxed to {side} px", unpadded * longer / side
