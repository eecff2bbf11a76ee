"""What every reader of labels checks about its boxes."""

import math
from collections.abc import Sequence

import numpy as np

from bench.data.dataset import Boxes, Image
from bench.data.formats import plausibility
from bench.data.formats.findings import Findings
from bench.data.formats.records import Place
from bench.errors import InputError

FARTHEST = 1e9  # pixels; anything past this is a slip, and would overflow later


def number(text: str | None, place: str, meaning: str) -> float:
    try:
        value = float(text or "")
    except ValueError:
        value = math.nan
    if not abs(value) < FARTHEST:
        found = "missing" if text is None else f"{text!r:.200}"
        raise InputError(f"{place}: {meaning} should be a number, but is {found}.")
    return value


def refuse_negative_sizes(xywh: np.ndarray, place: Place) -> None:
    rows = _negative_rows(xywh)
    if len(rows):
        raise InputError(_negative_size(xywh, int(rows[0]), place))


def check_size(image: Image, width: float, height: float, labels: object) -> None:
    """The size that labels state must be the image's."""
    if width and height and image.width and (width, height) != (image.width, image.height):
        raise InputError(
            f"{labels}: the labels are for {width:g}×{height:g} px, but {image.path} is {image.width}×{image.height} "
            "when upright. It was resized or turned after labelling."
        )


def checked(boxes: Boxes, images: Sequence[Image], place: Place, findings: Findings, bad: np.ndarray) -> Boxes:
    """The boxes without the `bad` rows and other impossible ones. Odd ones are reported, and stay for scoring.

    `place` says where a row was read.
    """
    negative = _negative_rows(np.where(bad[:, None], 0, boxes.xywh) if bad.any() else boxes.xywh)
    findings.faults += [_negative_size(boxes.xywh, row, place) for row in negative.tolist()]
    is_sound = ~bad
    is_sound[negative] = False
    rows = np.flatnonzero(is_sound)
    if len(rows) < len(boxes):
        boxes = boxes[rows]

    def places(mask: np.ndarray) -> list[str]:
        return [place(row) for row in rows[mask].tolist()]

    left, top, width, height = boxes.xywh.T
    sizes = np.array([(image.width or np.inf, image.height or np.inf) for image in images]).reshape(-1, 2)
    limit = sizes.T.take(boxes.image, axis=1)
    is_outside = (np.minimum(left, top) < -0.5) | (left + width > limit[0] + 0.5) | (top + height > limit[1] + 0.5)
    is_repeated, has_two_classes = _repeats(boxes)
    for kind, message, mask in (
        ("empty box", "Boxes of zero width or height are left out of training", (width == 0) | (height == 0)),
        ("outside", "Boxes that leave their image are clipped to it for training", is_outside),
        ("repeated box", "Repeated boxes count once in training", is_repeated),
        ("two classes", "Boxes that repeat another with a different class count as both", has_two_classes),
        *plausibility.doubts_about_boxes(boxes, limit),
    ):
        findings.notice(kind, message, places(mask))
    return boxes


def _negative_rows(xywh: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.minimum(xywh[:, 2], xywh[:, 3]) < 0)


def _negative_size(xywh: np.ndarray, row: int, place: Place) -> str:
    return f"{place(row)}: the box has a negative size, {xywh[row, 2]:g}×{xywh[row, 3]:g} px."


def _repeats(boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """Which rows repeat an earlier one, and which do so but for their class."""
    # Sorting by one mixed number brings equal rows together ten times as fast as sorting by five columns.
    columns = [boxes.image, *boxes.xywh.T]
    mixed = sum(column * math.sqrt(prime) for column, prime in zip(columns, (2e9, 5, 7, 11, 13), strict=True))
    order = np.argsort(mixed)
    tied = np.flatnonzero(np.diff(np.take(mixed, order)) == 0)
    suspects = np.union1d(order[tied], order[tied + 1])
    order = suspects[np.lexsort([column[suspects] for column in (boxes.label, *columns)])]
    same_place = np.all([np.diff(column[order]) == 0 for column in columns], axis=0)
    same_class = np.diff(boxes.label[order]) == 0
    is_repeated, has_two_classes = np.zeros((2, len(boxes)), dtype=bool)
    is_repeated[order[1:]] = same_place & same_class
    has_two_classes[order[1:]] = same_place & ~same_class
    return is_repeated, has_two_classes
