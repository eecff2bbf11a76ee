"""What every reader of labels checks about its boxes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bench.data.dataset import Boxes, Image, Notice
from bench.errors import InputError

FARTHEST = 1e9  # pixels; anything past this is a slip, and would overflow later


def number(text: str | None, place: str, meaning: str) -> float:
    try:
        value = float(text or "")
    except ValueError:
        value = math.nan
    if not abs(value) < FARTHEST:
        raise InputError(f"{place}: {meaning} should be a number, but is {'missing' if text is None else repr(text)}.")
    return value


def refuse_negative_sizes(xywh: np.ndarray, place: Callable[[int], str]) -> None:
    for row in np.flatnonzero(np.minimum(xywh[:, 2], xywh[:, 3]) < 0)[:1].tolist():
        raise InputError(f"{place(row)}: the box has a negative size, {xywh[row, 2]:g}×{xywh[row, 3]:g} px.")


def check(boxes: Boxes, images: Sequence[Image], place: Callable[[int], str]) -> list[Notice]:
    """Refuse impossible boxes and report odd ones, which stay for scoring. `place` says where a row was read."""
    start, size = boxes.xywh[:, :2], boxes.xywh[:, 2:]
    refuse_negative_sizes(boxes.xywh, place)
    limit = np.array([(image.width or np.inf, image.height or np.inf) for image in images]).reshape(-1, 2)[boxes.image]
    outside = ((start < -0.5) | (start + size > limit + 0.5)).any(axis=1)
    findings = (
        ("empty box", "Boxes of zero width or height are left out of training", (size == 0).any(axis=1)),
        ("outside", "Boxes that leave their image are clipped to it for training", outside),
        ("repeated box", "Repeated boxes count once in training", _repeats(boxes)),
    )
    return [
        Notice(kind, message, [place(row) for row in np.flatnonzero(rows).tolist()])
        for kind, message, rows in findings
        if rows.any()
    ]


def _repeats(boxes: Boxes) -> np.ndarray:
    """Sorting by one mixed number brings equal rows together ten times as fast as sorting by six columns."""
    columns = [boxes.image, boxes.label, *boxes.xywh.T]
    mixed = sum(column * math.sqrt(prime) for column, prime in zip(columns, (2e9, 3, 5, 7, 11, 13), strict=True))
    order = np.argsort(mixed, kind="stable")
    repeats = np.zeros(len(boxes), dtype=bool)
    repeats[order[1:]] = np.all([np.diff(column[order]) == 0 for column in columns], axis=0)
    return repeats
