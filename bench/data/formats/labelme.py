"""labelme's labels: one JSON file an image. A shape with an area gives its hull."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bench.boxes import xyxy_to_xywh
from bench.data.dataset import Boxes, Dataset
from bench.data.formats import classes, shapes
from bench.data.formats.checks import FARTHEST, check_size, checked
from bench.data.formats.layout import Sample
from bench.data.formats.reading import Reading, check_file_name, image_of
from bench.data.formats.records import decode
from bench.errors import InputError

WITHOUT_AREA = ("point", "points", "line", "linestrip")
NOT_CLASSES = ("__ignore__", "_background_")


class Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    difficult: Any = False  # X-AnyLabeling adds it


class Content(msgspec.Struct, rename="camel"):
    shapes: list[Shape]
    image_path: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def fits(start: str) -> bool:
    return bool(re.search(r'"shapes"\s*:', start))


def fits_whole(text: str) -> bool:
    return '"shapes"' in text and '"imagePath"' in text


def read(reading: Reading, samples: list[Sample]) -> Dataset:
    images = [image_of(sample) for sample in samples]
    names: list[str] = []
    rows: list[tuple[float, ...]] = []  # image, shape, difficult, corners
    for index, sample in enumerate(samples):
        if not (path := sample.labels):
            continue
        with reading.collecting():
            content = decode(path, Content, _misfit, {"shapes": Shape})
            width, height = (abs(side or 0) for side in (content.image_width, content.image_height))
            if not (width < FARTHEST and height < FARTHEST):
                raise InputError(f"{path}: imageWidth and imageHeight should be the size of the image.")
            check_size(images[index], width, height, path)
            check_file_name(content.image_path, sample, reading)
            if not images[index].width:
                images[index] = replace(images[index], width=int(width), height=int(height))
            for name, cells in _objects(content, path, reading):
                names.append(name)
                rows.append((index, *cells))

    def place(row: int) -> str:
        return f"{samples[int(rows[row][0])].labels}, shape {rows[row][1]}"

    found = classes.by_name(reading, names, place)
    table = np.array(rows).reshape(-1, 7)
    boxes = Boxes.of(table[:, 0], found.label, xyxy_to_xywh(table[:, 3:]), difficult=table[:, 2])
    boxes = checked(boxes, images, place, reading, found.label < 0)
    return Dataset("", found.names, tuple(images), boxes, found.ids)


def _objects(content: Content, path: Path, reading: Reading) -> Iterator[tuple[str, tuple[float, ...]]]:
    """Polygons with one label and one group are the visible parts of one object."""
    objects: dict[object, list[tuple[int, Shape]]] = {}
    for count, shape in enumerate(content.shapes, start=1):
        place = f"{path}, shape {count}"
        name = str(shape.label).strip()
        if shape.shape_type in WITHOUT_AREA or name in NOT_CLASSES:
            reading.notice("no box", "Points, lines and shapes marked to be ignored are left out", [place])
        elif not name:
            reading.faults.append(f"{place}: it has no label.")
        elif len(shape.points) < 2 or not all(abs(value) < FARTHEST for point in shape.points for value in point):
            reading.faults.append(f"{place}: points should be two or more pairs of numbers.")
        else:
            is_part = shape.group_id is not None and shape.shape_type in (None, "polygon")
            key = (name, shape.group_id) if is_part else count
            objects.setdefault(key, []).append((count, shape))
    for parts in objects.values():
        count, shape = parts[0]
        xs, ys = zip(*(point for _, part in parts for point in part.points), strict=True)
        corners = shapes.around(xs, ys)
        if shape.shape_type == "circle":
            radius = math.dist(*shape.points[:2])
            corners = shapes.turned_ellipse(*shape.points[0], radius, radius)
        elif shape.shape_type == "mask":  # its points are its first and last pixel
            corners = corners[0], corners[1], corners[2] + 1, corners[3] + 1
        yield str(shape.label).strip(), (count, shape.difficult in (1, "1", "true"), *corners)


def _misfit(_: Any) -> str:
    return "a labelme file needs a list named 'shapes', a name in imagePath, and numbers in imageWidth and imageHeight."
