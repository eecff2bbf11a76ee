"""Predictions as a COCO list of results."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
import numpy as np

from bench.data.dataset import Dataset, Detections, Image
from bench.data.formats.checks import refuse_negative_sizes
from bench.data.formats.records import Id, Ids, Located, Place, UnknownImage, boxes_of, decode, finite
from bench.data.predictions import naming
from bench.errors import InputError
from bench.files import write_text
from bench.progress import note

PIECE = 2**18  # bytes
BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*\{")


class Result(Located, gc=False):
    score: float
    file_name: Id | None = None
    category_name: Id | None = None


class Columns:
    """The fields of records. They are gathered a piece at a time, so that few records exist at once."""

    def __init__(self, pieces: Iterable[list[Result]]) -> None:
        self.image_ids: list[Id] = []
        self.category_ids: list[Id] = []
        self.file_names: list[Id | None] = []
        self.category_names: list[Id | None] = []
        boxes, scores = [], []
        for records in pieces:
            self.image_ids += [record.image_id for record in records]
            self.category_ids += [record.category_id for record in records]
            self.file_names += [record.file_name for record in records]
            self.category_names += [record.category_name for record in records]
            boxes.append(boxes_of(records))
            scores.append(np.fromiter([record.score for record in records], float, len(records)))
        self.xywh, self.score = np.concatenate(boxes), np.concatenate(scores)


def read(path: Path, truth: Dataset, first_class: int | None) -> tuple[Detections, np.ndarray | None]:
    """Records that carry a `file_name` or a `category_name`, as ours do, are matched by it."""

    def place(row: int) -> str:
        return f"{path}, record {row + 1}"

    try:
        columns = Columns(map(msgspec.json.Decoder(list[Result]).decode, _pieces(path.read_bytes())))
    except (msgspec.DecodeError, UnicodeDecodeError, OSError):
        columns = Columns([decode(path, list[Result], _misfit)])
    refuse_negative_sizes(finite(columns.xywh, place, "each value of bbox"), place)
    (image, as_names), label = _images(columns, truth, place), _labels(columns, truth, first_class, place, path)
    return Detections(image, label, columns.xywh, finite(columns.score, place, "score")), as_names


def _pieces(content: bytes) -> Iterator[bytes]:
    """A list as shorter ones. A cut in the wrong place, such as within a string, always leaves invalid JSON."""
    start, opening = 0, b""
    while cut := BETWEEN_RECORDS.search(content, start + PIECE):
        yield opening + content[start : cut.start()] + b"}]"
        start, opening = cut.end(), b"[{"
    yield opening + content[start:]


def _misfit(content: Any) -> str:
    hint = " This looks like a truth, which comes first." if isinstance(content, dict) and "images" in content else ""
    return f"predictions should be a list of records with image_id, category_id, bbox and score.{hint}"


def _images(columns: Columns, truth: Dataset, place: Place) -> tuple[np.ndarray, np.ndarray | None]:
    """Each record's image and, if the ids could also be the names of other images, those."""
    values, names = columns.image_ids, naming.image_names(truth)
    ids = Ids("image id", [image.name if image.id is None else image.id for image in truth.images], error=UnknownImage)
    if any(columns.file_names) and any(image.path.suffix for image in truth.images):
        return _by_file_name(columns, truth, ids, place), None
    # YOLOv5 knows no ids, and writes each image's name in their stead.
    distinct = list(set(values))
    as_ids, as_names = ids.find(distinct), names.find(distinct)
    if (as_names < 0).any() or (as_ids == as_names).all():
        return ids.positions(values, place), None
    return (names.find(values), None) if (as_ids < 0).any() else (ids.find(values), names.find(values))


def _by_file_name(columns: Columns, truth: Dataset, ids: Ids, place: Place) -> np.ndarray:
    """By the name without its suffix. Between images of one name the id decides, unless it only repeats that name."""
    stem_of = {name: name and PureWindowsPath(str(name)).stem for name in set(columns.file_names)}
    stems, names = [stem_of[name] for name in columns.file_names], naming.image_names(truth)
    settled, by_id = names.find(stems), ids.find(columns.image_ids)
    for row in np.flatnonzero(settled < 0).tolist():
        stem, index = stems[row], by_id[row]
        if not stem:
            settled[row] = ids.positions([columns.image_ids[row]], lambda _: place(row))[0]  # noqa: B023
        elif index >= 0 and truth.images[index].name == stem != str(columns.image_ids[row]):
            settled[row] = index
    return names.positions(stems, place, settled)


def _labels(columns: Columns, truth: Dataset, first_class: int | None, place: Place, path: Path) -> np.ndarray:
    numbers, names = columns.category_ids, columns.category_names
    is_named, by_name = names.count(None) < len(names), None
    if is_named and naming.has_class_names(truth):
        unnamed = np.array([name is None for name in names])
        by_name = np.where(unnamed, -1, naming.class_names(truth).positions(names, place, unnamed - 1))

    # Ultralytics is known by its fields. It counts classes from 1, although the labels that it reads count from 0.
    count = len(truth.classes)
    is_from_ultralytics = any(columns.file_names[:1]) and not is_named
    if is_from_ultralytics and first_class is None and truth.category_ids == tuple(range(count)) and 0 not in numbers:
        if count in numbers:
            first_class = 1
            note(f"{path} is in ultralytics' format, which counts classes from 1.")
        elif 0 in truth.boxes.label:  # Roboflow's category 0 only groups the others, and has no boxes
            raise InputError(
                f"{path}: no record has the category id 0 or {count}, so it is not clear where they start. "
                "Give --first-class 1 for a file from ultralytics, or else --first-class 0."
            )
    return naming.numbered(numbers, place, truth, first_class, by_name)


def write(path: Path, detections: Detections, images: Sequence[Image], classes: Sequence[str]) -> None:
    columns = (detections.image, detections.label, detections.xywh, detections.score)
    rows = (
        {
            "image_id": images[image].name if images[image].id is None else images[image].id,
            "file_name": images[image].file_name,
            "category_id": label,
            "category_name": classes[label],
            "bbox": [round(value, 4) for value in xywh],
            "score": float(f"{score:.9g}"),
        }
        for image, label, xywh, score in zip(*(column.tolist() for column in columns), strict=True)
    )
    write_text(path, "[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]\n")
