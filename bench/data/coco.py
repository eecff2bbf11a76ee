"""COCO JSON: truth to score against, and lists of predictions."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.dataset import Box, Boxes, Dataset, Detections, Image
from bench.errors import InputError
from bench.files import read_json, write_text


class Ids:
    """Finds the position of an id. "000123" and 123 are the same id, unless that could mean two."""

    def __init__(self, kind: str, ids: Sequence[Any]) -> None:
        self.kind, self.ids = kind, ids
        self.exact, self.numeric = defaultdict(list), defaultdict(list)
        for position, value in enumerate(ids):
            self.exact[str(value)].append(position)
            self.numeric[self._number(value)].append(position)

    @staticmethod
    def _number(value: Any) -> str:
        text = str(value).removesuffix(".0")
        return text.lstrip("0") if text.isdecimal() else text

    def position(self, value: Any, place: str) -> int:
        matches = self.exact.get(str(value)) or self.numeric.get(self._number(value), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{place}: the {self.kind} {value!r} fits {len(matches)} in the truth.")
        known = ", ".join(map(str, self.ids[:20])) + (", …" if len(self.ids) > 20 else "")
        raise InputError(f"{place}: unknown {self.kind} {value!r}. The truth has: {known}.")


def read_truth(path: Path) -> Dataset:
    content = read_json(path)
    # The official scorer goes through images and classes by rising id, which decides ties.
    images, categories = (
        sorted((record for _, record in _section(content, name, path, "id")), key=lambda record: _order(record["id"]))
        for name in ("images", "categories")
    )
    if not images:
        raise InputError(f"{path}: the list 'images' is empty.")
    image_ids = Ids("image id", [image["id"] for image in images])
    category_ids = Ids("category id", [category["id"] for category in categories])
    boxes = Boxes.from_rows(
        Box(
            image_ids.position(record["image_id"], place),
            category_ids.position(record["category_id"], place),
            *_bbox(record, place),
            crowd=record.get("iscrowd") in (1, "1"),
            area=_finite(record["area"], place, "area") if "area" in record else math.nan,
        )
        for place, record in _section(content, "annotations", path, "image_id", "category_id", "bbox")
    )
    rows = (
        Image(
            str(each["id"]), path.parent / str(each.get("file_name", "")), each.get("width", 0), each.get("height", 0)
        )
        for each in images
    )
    names = [str(category.get("name", category["id"])) for category in categories]
    classes = (
        f"{name} ({each})" if names.count(name) > 1 else name
        for name, each in zip(names, category_ids.ids, strict=True)
    )
    return Dataset(path.stem, tuple(classes), tuple(rows), boxes, tuple(category_ids.ids))


def read_predictions(path: Path, truth: Dataset) -> Detections:
    """Records that carry a `file_name` or a `category_name`, as ours do, are matched by it where the truth has it."""
    content = read_json(path)
    if not isinstance(content, list):
        raise InputError(f"{path}: predictions should be a list of records with image_id, category_id, bbox and score.")
    image_ids = Ids("image id", [image.name for image in truth.images])
    file_names = Ids("file name", [image.path.name for image in truth.images])
    category_ids = Ids("category id", truth.category_ids or ())
    class_names = Ids("class", truth.classes)
    has_names = truth.category_ids is None or not all(name.isdecimal() for name in truth.classes)
    rows = []
    for place, record in _records(content, f"{path}, record", "image_id", "category_id", "bbox", "score"):
        if len(file_names.exact.get(str(record.get("file_name")), [])) == 1:
            image = file_names.position(record["file_name"], place)
        else:
            image = image_ids.position(record["image_id"], place)
        if has_names and "category_name" in record:
            label = class_names.position(record["category_name"], place)
        elif truth.category_ids is None:
            raise InputError(
                f"{place}: the truth names its classes and does not number them, so category_id could mean any. "
                "List them in order in a classes.txt in the dataset's folder, or give each record a category_name."
            )
        else:
            label = category_ids.position(record["category_id"], place)
        rows.append((image, label, *_bbox(record, place), _finite(record["score"], place, "score")))
    table = np.array(rows, dtype=np.float64).reshape(-1, 7)
    return Detections(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:6], table[:, 6])


def write_predictions(path: Path, detections: Detections, images: Sequence[Image], classes: Sequence[str]) -> None:
    columns = (detections.image, detections.label, detections.xywh, detections.score)
    records = (
        {
            "image_id": images[image].name,
            "file_name": images[image].path.name,
            "category_id": label,
            "category_name": classes[label],
            "bbox": [round(value, 4) for value in xywh],
            "score": float(f"{score:.9g}"),
        }
        for image, label, xywh, score in zip(*(column.tolist() for column in columns), strict=True)
    )
    write_text(path, "[\n" + ",\n".join(json.dumps(record) for record in records) + "\n]\n")


def _order(identifier: Any) -> tuple[bool, Any]:
    return (False, identifier) if isinstance(identifier, int | float) else (True, str(identifier))


def _section(content: Any, name: str, path: Path, *keys: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(content, dict) or not isinstance(content.get(name), list):
        hint = " Is it a prediction file?" if isinstance(content, list) else ""
        raise InputError(f"{path}: COCO truth needs a list named {name!r}.{hint}")
    return _records(content[name], f"{path}, {name} record", *keys)


def _records(records: list[Any], where: str, *keys: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for count, record in enumerate(records, start=1):
        for key in keys:
            if not isinstance(record, dict) or key not in record:
                raise InputError(f"{where} {count}: it has no {key!r}.")
        yield f"{where} {count}", record


def _finite(value: Any, place: str, meaning: str) -> float:
    if type(value) not in (int, float) or not abs(value) < 1e30:
        raise InputError(f"{place}: {meaning} should be a number, but is {value!r}.")
    return value


def _bbox(record: dict[str, Any], place: str) -> tuple[float, float, float, float]:
    bbox = record["bbox"]
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise InputError(f"{place}: bbox should be [left, top, width, height], but is {bbox!r}.")
    left, top, width, height = (_finite(value, place, "each value of bbox") for value in bbox)
    if width < 0 or height < 0:
        raise InputError(f"{place}: the box has a negative size, {width:g}×{height:g} px.")
    return left, top, width, height
