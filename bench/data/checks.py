"""What every reader of labels checks about a box."""

import math
from collections.abc import Iterable

from bench.data.dataset import Box, Boxes, Image
from bench.data.layout import Folder
from bench.errors import InputError


def number(text: str | None, place: str, meaning: str) -> float:
    try:
        value = float(text or "")
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{place}: {meaning} should be a number, but is {'missing' if text is None else repr(text)}.")
    return value


def checked(found: Iterable[tuple[str, Box]], images: list[Image], folder: Folder) -> Boxes:
    """The table of the boxes, each given with its place. Odd ones stay, for scoring, and are reported."""
    rows: list[Box] = []
    empty, outside, repeated, seen = [], [], [], set()
    for place, box in found:
        image = images[box.image]
        if box.width < 0 or box.height < 0:
            raise InputError(f"{place}: the box has a negative size, {box.width:g}×{box.height:g} px.")
        if box.width == 0 or box.height == 0:
            empty.append(place)
        elif min(box.left, box.top, image.width - box.left - box.width, image.height - box.top - box.height) < -1:
            outside.append(place)
        if box[:6] in seen:
            repeated.append(place)
        seen.add(box[:6])
        rows.append(box)
    folder.notice("Boxes of zero width or height are left out of training", empty)
    folder.notice("Boxes that leave their image are clipped to it for training", outside)
    folder.notice("Repeated boxes count once in training", repeated)
    return Boxes.from_rows(rows)
