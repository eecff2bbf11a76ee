"""Predictions, as a COCO list of results."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.data.dataset import Dataset, Detections, Image
from bench.data.formats.records import Ids, bbox_of, finite, records
from bench.errors import InputError
from bench.files import read_json, write_text


def read(path: Path, truth: Dataset) -> Detections:
    """Records that carry a `file_name` or a `category_name`, as ours do, are matched by it where the truth has it."""
    content = read_json(path)
    if not isinstance(content, list):
        raise InputError(f"{path}: predictions should be a list of records with image_id, category_id, bbox and score.")
    image_ids = Ids("image id", [image.name if image.id is None else image.id for image in truth.images])
    file_names = Ids("file name", [image.file_name for image in truth.images])
    category_ids, class_names = Ids("category id", truth.category_ids or ()), Ids("class", truth.classes)
    has_names = truth.category_ids is None or not all(name.isdecimal() for name in truth.classes)
    rows = []
    for place, record in records(content, f"{path}, record", "image_id", "category_id", "bbox", "score"):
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
        rows.append((image, label, *bbox_of(record, place), finite(record["score"], place, "score")))
    table = np.array(rows, dtype=np.float64).reshape(-1, 7)
    return Detections(table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:6], table[:, 6])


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
