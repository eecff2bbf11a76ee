"""The hulls of shapes that are not upright boxes."""

import math
from collections.abc import Sequence

type Corners = tuple[float, float, float, float]  # left, top, right, bottom


def around(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    return min(xs), min(ys), max(xs), max(ys)


def turned_box(x: float, y: float, width: float, height: float, radians: float) -> Corners:
    """The hull of a box that is turned about its centre."""
    cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
    return _about(x, y, (width * cos + height * sin) / 2, (width * sin + height * cos) / 2)


def turned_ellipse(x: float, y: float, x_radius: float, y_radius: float, radians: float = 0) -> Corners:
    cos, sin = math.cos(radians), math.sin(radians)
    return _about(x, y, math.hypot(x_radius * cos, y_radius * sin), math.hypot(x_radius * sin, y_radius * cos))


def _about(x: float, y: float, half_width: float, half_height: float) -> Corners:
    return x - half_width, y - half_height, x + half_width, y + half_height
