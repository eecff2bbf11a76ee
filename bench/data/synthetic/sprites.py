"""Vehicles and their decoys, as coloured outlines, and how one is painted."""

from typing import NamedTuple

import cv2
import numpy as np

DETAIL = 6  # outlines are filled this much larger and then shrunk, so that a 5 px car has soft, true edges
PAINTS = np.array([(170, 50, 45), (50, 80, 160), (205, 185, 80), (228, 228, 228), (180, 184, 188), (36, 36, 42)])
GLASS = (44, 54, 66)

Colour = tuple[int, int, int] | None  # None takes the vehicle's paint


def rectangle(back: float, front: float, half_width: float) -> np.ndarray:
    return np.array([(back, -half_width), (front, -half_width), (front, half_width), (back, half_width)])


def placed(outline: np.ndarray, centre: np.ndarray, heading: float) -> np.ndarray:
    cos, sin = np.cos(heading), np.sin(heading)
    return outline @ np.array([(cos, sin), (-sin, cos)]) + centre


class Kind(NamedTuple):
    length: float  # in cars
    parts: list[tuple[np.ndarray, Colour]]  # in units of that length, nose towards +x


_WING = [(0.5, 0), (0.4, 0.07), (0.14, 0.07), (-0.1, 0.5), (-0.2, 0.5), (-0.1, 0.07), (-0.35, 0.06), (-0.5, 0.2)]
CLASSES = ("car", "truck", "plane")
KINDS = {
    "car": Kind(
        1.0,
        [
            (rectangle(-0.5, 0.5, 0.24), None),
            (rectangle(0.08, 0.26, 0.2), GLASS),
            (rectangle(-0.36, -0.26, 0.18), GLASS),
        ],
    ),
    "truck": Kind(1.6, [(rectangle(-0.5, 0.22, 0.19), (214, 160, 90)), (rectangle(0.27, 0.5, 0.17), None)]),
    "plane": Kind(1.8, [(np.array(_WING + [(x, -y) for x, y in reversed(_WING)]), (218, 224, 232))]),
    # Decoys: a shed like a car, a container like a truck, and a cross-shaped building like a plane.
    "shed": Kind(1.0, [(rectangle(-0.45, 0.45, 0.3), None)]),
    "container": Kind(1.5, [(rectangle(-0.5, 0.5, 0.2), (200, 150, 96))]),
    "cross": Kind(
        1.8, [(rectangle(-0.5, 0.5, 0.09), (206, 208, 210)), (rectangle(-0.04, 0.14, 0.45), (206, 208, 210))]
    ),
}


class Sprite(NamedTuple):
    """A thing as it falls on a frame's pixels, before anything hides it."""

    region: tuple[slice, slice]
    colour: np.ndarray  # already multiplied by `cover`
    cover: np.ndarray  # the share of each pixel


def rasterise(outlines: list[np.ndarray], colours: list[np.ndarray], size: int) -> Sprite | None:
    points = np.vstack(outlines)
    start = np.maximum(points.min(axis=0), 0).astype(int)
    end = np.minimum(points.max(axis=0) + 1, size).astype(int)
    width, height = (end - start).tolist()
    if min(width, height) <= 0:
        return None
    canvas = np.zeros((height * DETAIL, width * DETAIL, 4), np.uint8)
    for outline, colour in zip(outlines, colours, strict=True):
        # OpenCV counts from the first pixel's centre, and here in sixteenths.
        sixteenths = ((outline - start) * DETAIL - 0.5) * 16
        cv2.fillPoly(canvas, [sixteenths.astype(np.int32)], [*colour.tolist(), 255], shift=4)
    small = cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    return Sprite((slice(start[1], end[1]), slice(start[0], end[0])), small[..., :3], small[..., 3] / 255)


def paint(picture: np.ndarray, sprite: Sprite, visible: np.ndarray | float = 1.0) -> None:
    """Lay the sprite on the picture, as far as each of its pixels is visible."""
    visible = np.asarray(visible)[..., None]
    picture[sprite.region] = (
        picture[sprite.region] * (1 - sprite.cover[..., None] * visible) + sprite.colour * visible + 0.5
    )
