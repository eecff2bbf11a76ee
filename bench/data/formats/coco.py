"""COCO labels: one JSON file a split."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bench.data.dataset import Boxes, Dataset, Image
from bench.data.formats.checks import checked
from bench.data.formats.collected import Unlabelled
from bench.data.formats.findings import Findings
from bench.data.formats.reading import unlocated
from bench.data.formats.records import LARGEST, Id, Ids, Located, Place, boxes_of, decode, finite, without_gc
from bench.errors import InputError


class Picture(msgspec.Struct):
    id: Id
    file_name: Id | None = None
    filename: Any = None  # HIT-UAV's spelling
    width: float | None = None
    height: float | None = None


class Category(msgspec.Struct):
    id: Id
    name: Any = None


class Annotation(Located, gc=False):
    id: Any = None
    area: float | None = None
    iscrowd: Any = 0
    difficult: Any = 0


class Content(msgspec.Struct):
    images: list[Picture]
    categories: list[Category]
    annotations: list[Annotation] | None = None
    annotation: list[Annotation] | None = None  # HIT-UAV's spelling


SECTIONS = {"images": Picture, "categories": Category, "annotations": Annotation, "annotation": Annotation}
START_OF_A_LIST = re.compile(r'"(?:images|annotations)"\s*:\s*\[')


def fits(start: str) -> bool:
    return bool(START_OF_A_LIST.search(start) and re.search('"(?:file_name|image_id)"', start))


def fits_whole(text: str) -> bool:
    return bool(START_OF_A_LIST.search(text) and re.search('"(?:annotations?|categories)"', text))


@without_gc()
def read_file(path: Path, findings: Findings) -> Dataset:
    """The labels alone, which is enough to score against."""
    content: Content = decode(path, Content, _misfit, SECTIONS)
    section = "annotations" if content.annotation is None else "annotation"
    if (records := getattr(content, section)) is None:
        raise Unlabelled(f"{path}: COCO ground truth needs a list named 'annotations'.")
    for name in ("images", "categories"):
        if not getattr(content, name):
            raise InputError(f"{path}: the list {name!r} is empty.")

    def place(row: int, section: str = section) -> str:
        return f"{path}, {section} record {row + 1}"

    sizes = np.array([(each.width or 0, each.height or 0) for each in content.images])
    finite(sizes, lambda row: place(row, "images"), "its size")
    # The official scorer goes through images and classes by rising id, which decides ties.
    images = tuple(_image(each, path) for each in sorted(content.images, key=_order))
    categories = sorted(content.categories, key=lambda each: _order(each, digits_as_numbers=True))
    ids = [each.id for each in categories]
    image_ids = Ids("image id", [image.id for image in images])
    boxes = _boxes(records, image_ids, Ids("category id", ids), place, findings)
    boxes = checked(boxes, images, place, findings, (boxes.image < 0) | (boxes.label < 0))
    _check_ids(records, place, findings)

    names = [str(each.name or each.id).strip() for each in categories]
    counts = Counter(names)
    classes = (f"{name} ({n})" if counts[name] > 1 else name for name, n in zip(names, ids, strict=True))
    repeated = (f"{path}: {name!r}" for name, count in counts.items() if count > 1)
    findings.notice("classes", "Categories with the same name stay apart, each with its id", repeated)
    return Dataset(path.stem, tuple(classes), images, boxes, tuple(ids))


def _boxes(records: list[Annotation], images: Ids, categories: Ids, place: Place, findings: Findings) -> Boxes:
    """A record with a fault gets the label -1."""
    image = images.positions([record.image_id for record in records], place, faults=findings.faults)
    label = categories.positions([record.category_id for record in records], place, faults=findings.faults)
    xywh = boxes_of(records)
    area = np.array([record.area for record in records], dtype=float)
    crowd = _flags([record.iscrowd for record in records])
    difficult = _flags([record.difficult for record in records])
    unusual_areas = np.flatnonzero(~((area >= 0) & (area < LARGEST))).tolist()
    for key, wanted, rows in (
        ("bbox", "be four numbers", np.flatnonzero(~(np.abs(xywh) < LARGEST).all(axis=1)).tolist()),
        ("area", "be a number, and not negative", [row for row in unusual_areas if records[row].area is not None]),
        ("iscrowd", "be 0 or 1", np.flatnonzero(crowd < 0).tolist()),
        ("difficult", "be 0 or 1", np.flatnonzero(difficult < 0).tolist()),
    ):
        findings.faults += [
            f"{place(row)}: {key} should {wanted}, but is {getattr(records[row], key)!r:.200}." for row in rows
        ]
        label[rows] = -1
        xywh[rows] = 0
    return Boxes.of(image, label, xywh, area=area, crowd=crowd, difficult=difficult)


def _flags(values: list[Any]) -> np.ndarray:
    """With -1 for a value that is no flag."""
    if not any(values):
        return np.zeros(len(values), dtype=int)
    flags = [value or 0 for value in values]
    return np.array([flag if flag in (0, 1, 2) else -1 for flag in flags], dtype=int)


def _check_ids(records: list[Annotation], place: Place, findings: Findings) -> None:
    """Files that were merged by hand often repeat them."""
    ids = [record.id for record in records]
    with suppress(TypeError):  # an id may be any JSON value, and nothing here depends on it
        distinct = set(ids)
        if len(distinct) < len(ids) and distinct != {None}:
            first: dict[object, int] = {}
            rows = [row for row, id in enumerate(ids) if id is not None and first.setdefault(id, row) != row]
            message = "Annotations that repeat an earlier one's id all count here, but pycocotools would mistake them"
            findings.notice("repeated id", message, map(place, rows))


def _image(record: Picture, labels: Path) -> Image:
    name = str(record.file_name or record.filename or record.id)
    return unlocated(name, record.width or 0, record.height or 0, labels, id=record.id)


def _order(record: Picture | Category, digits_as_numbers: bool = False) -> tuple[bool, Id]:
    key = int(record.id) if digits_as_numbers and str(record.id).isdecimal() else record.id
    return isinstance(key, str), key


def _misfit(content: Any) -> str:
    sections = content if isinstance(content, dict) else {}
    absent = [name for name in ("images", "categories", "annotations") if not isinstance(sections.get(name), list)]
    name = absent[0] if absent else "annotation"
    hint = " Is it a prediction file?" if isinstance(content, list) else ""
    return f"COCO ground truth needs a list named {name!r}.{hint}"
