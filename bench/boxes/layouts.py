"""The ways in which files write a box as four numbers, each with its conversions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bench.boxes import xywh_to_xyxy, xyxy_to_xywh


class Layout(NamedTuple):
    about: str
    to_xywh: Callable[[np.ndarray], np.ndarray]
    from_xywh: Callable[[np.ndarray], np.ndarray]


def _centre_to_corner(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]])


def _corner_to_centre(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]])


LAYOUTS = {
    "xywh": Layout("left, top, width, height", np.copy, np.copy),
    "xyxy": Layout("left, top, right, bottom", xyxy_to_xywh, xywh_to_xyxy),
    "cxcywh": Layout("centre x, centre y, width, height", _centre_to_corner, _corner_to_centre),
}
