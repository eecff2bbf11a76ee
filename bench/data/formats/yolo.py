"""YOLO labels: one text file an image, with lines `class cx cy w h` as shares of the image's sides.

A line with three or more points in place of the box is a polygon or an oriented box, and gives its hull.
"""

import re

import numpy as np

from bench.boxes import hull, xywh_to_xyxy, xyxy_to_cxcywh
from bench.data.dataset import Boxes, Dataset
from bench.data.formats import classes
from bench.data.formats.checks import checked
from bench.data.formats.layout import Sample
from bench.data.formats.lines import Lines, numbers_of
from bench.data.formats.reading import Reading, image_of

COLUMNS = ("class", "cx", "cy", "w", "h")
HINTS = {6: "Is it a prediction file?"}
MAX_CLASSES = 10_000
LARGEST_SHARE = 1.5  # of the image's side; a larger coordinate is in pixels
DECIMAL_COMMAS = re.compile(r'\d\s+-?\d+,\d|"-?\d+,\d+"')  # beside spaces that part the columns, or in quotes


def fits(line: str) -> bool:
    numbers = numbers_of(line)
    is_class_and_pairs = len(numbers) >= len(COLUMNS) and len(numbers) % 2 == 1 and numbers[0].is_integer()
    return is_class_and_pairs and max(numbers[1:5]) <= LARGEST_SHARE


def read(reading: Reading, samples: list[Sample]) -> Dataset:
    images = [image_of(sample) for sample in samples]
    lines = Lines([sample.labels for sample in samples], faults=reading.faults)
    table = _table(lines, reading.description.has_keypoints)
    names, label = _classes(table[:, 0], lines, reading)
    scale = np.array([(image.width, image.height) for image in images])[lines.image]
    boxes = Boxes.of(lines.image, label, in_pixels(table[:, 1:], scale, lines))
    # Without its image, such a label has no size in pixels.
    boxes = checked(boxes, images, lines.place, reading, lines.bad | (scale[:, 0] == 0))
    return Dataset("", names, tuple(images), boxes, tuple(range(len(names))))


def in_pixels(shares: np.ndarray, scale: np.ndarray, lines: Lines) -> np.ndarray:
    """Corner and size in pixels, from centre and size as shares of each line's image, whose size is `scale`."""
    is_in_pixels = shares.max(axis=1) > LARGEST_SHARE
    lines.refuse(is_in_pixels, "coordinates should be shares of the image, from 0 to 1, not pixels")
    centre, size = shares[:, :2], shares[:, 2:]
    return np.hstack([(centre - size / 2) * scale, size * scale])


def _table(lines: Lines, has_keypoints: bool) -> np.ndarray:
    """Class, centre and size of every line."""
    widths = np.fromiter(map(len, map(str.split, lines.texts)), int, len(lines.texts))
    is_long = widths > len(COLUMNS) + 1
    has_decimal_commas = np.zeros(len(widths), dtype=bool)
    for row in np.flatnonzero(widths > len(COLUMNS)).tolist():
        if "." not in lines.texts[row]:
            has_decimal_commas[row] = bool(DECIMAL_COMMAS.search(lines.original(row)[1]))
    lines.refuse(has_decimal_commas, "the decimal marks should be points, not commas")
    if has_keypoints:
        return lines.numbers(COLUMNS, HINTS, [" ".join(text.split()[: len(COLUMNS)]) for text in lines.texts])

    is_polygon = is_long & (widths % 2 == 1) & ~lines.bad
    table = np.zeros((len(widths), len(COLUMNS)))
    table[~is_polygon] = lines.numbers(COLUMNS, HINTS, rows=np.flatnonzero(~is_polygon))
    looks_like_keypoints = np.zeros(len(widths), dtype=bool)
    for width in np.unique(widths[is_polygon]).tolist():
        rows = np.flatnonzero(is_polygon & (widths == width))
        columns = ["class"] + ["x", "y"] * (width // 2)
        points = lines.numbers(columns, {}, rows=rows)
        corners = xywh_to_xyxy(hull(points[:, 1:]))
        table[rows] = np.column_stack([points[:, 0], xyxy_to_cxcywh(corners)])
        looks_like_keypoints[rows] = _are_box_and_keypoints(points[:, 1:])
    if looks_like_keypoints.sum() > 0.8 * is_polygon.sum() and len(np.unique(widths[is_polygon])) == 1:
        lines.refuse(is_polygon, "this is a box with keypoints, and no polygon. State 'kpt_shape' in the data.yaml")
    return table


def _are_box_and_keypoints(values: np.ndarray) -> np.ndarray:
    """Whether the first four values are a box that holds the later points, but not its own size read as a point."""
    centre, size = values[:, None, :2], values[:, None, 2:4]

    def is_held(points: np.ndarray) -> np.ndarray:
        is_inside = (np.abs(points - centre) <= 0.6 * size).all(axis=2)
        is_absent = (points == 0).all(axis=2)
        return (is_inside | is_absent).all(axis=1)

    rest = values[:, 4:]
    visibility = rest[:, 2::3]
    has_flags = np.isin(visibility, (0, 1, 2)).all(axis=1) & (visibility == 2).any(axis=1)
    return has_flags | (is_held(rest.reshape(len(values), -1, 2)) & ~is_held(size))


def _classes(numbers: np.ndarray, lines: Lines, reading: Reading) -> tuple[tuple[str, ...], np.ndarray]:
    named = classes.numbered(reading, lines.paths)  # type: ignore[arg-type]
    counts = np.array([len(own) for own in named[1]]) if named else np.full(len(lines.paths), MAX_CLASSES)
    for count in np.unique(counts).tolist():
        is_unknown = (counts[lines.image] == count) & ((numbers % 1 != 0) | (numbers < 0) | (numbers >= count))
        lines.refuse(is_unknown, f"classes are whole numbers from 0 to {count - 1}")
    label = np.where(lines.bad, 0, numbers).astype(int)
    if not named:
        return tuple(map(str, range(label.max(initial=0) + 1))), label
    names, labels_by_file = named
    starts = np.searchsorted(lines.image, np.arange(len(lines.paths) + 1))
    for own, start, end in zip(labels_by_file, starts, starts[1:], strict=False):
        label[start:end] = own[label[start:end]]
    return names, label
