"""Predictions as a COCO list of results."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bench.data.dataset import Dataset, Detections, Image
from bench.data.formats.checks import refuse_negative_sizes
from bench.data.formats.records import Id, Located, Place, boxes_of, decode, finite
from bench.data.predictions import naming
from bench.data.predictions.reading import Reading
from bench.errors import InputError
from bench.files import write_text
from bench.progress import note

PIECE = 2**18  # bytes
BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*\{")
# How a file that `write` made begins: it is an empty list, or has a record a line with these fields in this order.
OWN_START = re.compile(
    rb'\[\s+(\]\s*\Z|\{"image_id": .*, "file_name": .*, "category_id": .*, "category_name": .*, "bbox": .*, "score": )'
)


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


def read(path: Path, truth: Dataset, first_class: int | None) -> Reading:
    """Records that carry a `file_name` or a `category_name`, as ours do, are matched by it."""

    def place(row: int) -> str:
        return f"{path}, record {row + 1}"

    try:
        columns = Columns(map(msgspec.json.Decoder(list[Result]).decode, _pieces(path.read_bytes())))
    except (msgspec.DecodeError, UnicodeDecodeError, OSError, RecursionError):
        columns = Columns([decode(path, list[Result], _misfit)])
    refuse_negative_sizes(finite(columns.xywh, place, "each value of bbox"), place)
    image, image_if_names = naming.images(columns.image_ids, columns.file_names, truth, place)
    label = _labels(columns, truth, first_class, place, path)
    found = Detections(image, label, columns.xywh, finite(columns.score, place, "score"))
    return Reading(found, "coco", naming.ids_as_names(found, image_if_names))


def _pieces(content: bytes) -> Iterator[bytes]:
    """A list as shorter ones. A cut in the wrong place, such as within a string, always leaves invalid JSON."""
    start, opening = 0, b""
    while cut := BETWEEN_RECORDS.search(content, start + PIECE):
        yield opening + content[start : cut.start()] + b"}]"
        start, opening = cut.end(), b"[{"
    yield opening + content[start:]


def _misfit(content: Any) -> str:
    hint = (
        " This looks like the ground truth, which comes first."
        if isinstance(content, dict) and "images" in content
        else ""
    )
    return f"predictions should be a list of records with image_id, category_id, bbox and score.{hint}"


def _labels(columns: Columns, truth: Dataset, first_class: int | None, place: Place, path: Path) -> np.ndarray:
    numbers, names = columns.category_ids, columns.category_names
    is_named = names.count(None) < len(names)
    by_name = None
    if is_named and naming.has_class_names(truth):
        unnamed = np.array([name is None for name in names])
        settled = np.where(unnamed, 0, -1)  # so that a record without a name is not refused
        by_name = np.where(unnamed, -1, naming.class_names(truth).positions(names, place, settled))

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


def was_written_by_bench(path: Path) -> bool:
    with path.open("rb") as file:
        return OWN_START.match(file.read(2048)) is not None


def holds_detections(path: Path) -> bool:
    """Whether it starts as a list of boxes, or as an empty one. A trainer's folder also has logs and settings."""
    with path.open("rb") as file:
        start = file.read(2**16).removeprefix(codecs.BOM_UTF8).strip()
    return start.startswith(b"[") and (b'"bbox"' in start or start[1:].strip() == b"]")
