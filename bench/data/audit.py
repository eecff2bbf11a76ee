"""Counts what a dataset holds, and lists what is wrong with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.data import catalogue
from bench.data.dataset import IGNORED_CLASS, Dataset, Notice
from bench.data.formats.visdrone import IGNORED
from bench.data.leakage import leaks
from bench.data.loading import read_dataset
from bench.workspace import Location, Workspace

# By the root of a box's area, in pixels, as AI-TOD divides them.
SIZE_BINS = {"under 8": 8, "8 to 16": 16, "16 to 32": 32, "32 and over": np.inf}
IGNORED_KINDS = IGNORED | {IGNORED_CLASS: "ignored class"}


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    problems: list[Notice]

    def to_json(self) -> dict[str, Any]:
        dataset = self.dataset
        splits = {name: dataset.split(name) for name in dataset.splits}
        return {
            "name": dataset.name,
            **counts(dataset),
            "published": catalogue.entries().get(dataset.name.lower(), {}).get("counts"),
            "splits": {name: counts(part) | {"fingerprint": part.fingerprint} for name, part in splits.items()},
            "problems": [problem._asdict() for problem in self.problems],
        }


def counts(dataset: Dataset) -> dict[str, Any]:
    boxes, per_image = dataset.boxes, np.bincount(dataset.boxes.image, minlength=len(dataset.images))
    side = np.sqrt(boxes.xywh[:, 2] * boxes.xywh[:, 3])
    by_size = np.zeros((len(dataset.classes), len(SIZE_BINS)), dtype=int)
    np.add.at(by_size, (boxes.label, np.searchsorted(list(SIZE_BINS.values()), side, "right")), 1)
    return {
        "images": len(dataset.images),
        "boxes": len(boxes),
        "classes": dict(zip(dataset.classes, by_size.sum(axis=1).tolist(), strict=True)),
        "sizes": {
            name: dict(zip(SIZE_BINS, row, strict=True))
            for name, row in zip(dataset.classes, by_size.tolist(), strict=True)
        },
        "median_size": float(np.median(side)) if len(boxes) else None,
        "mean_size": float(side.mean()) if len(boxes) else None,
        "images_without_boxes": int((per_image == 0).sum()),
        "most_boxes_in_an_image": int(per_image.max()),
        "difficult": int((boxes.difficult > 0).sum()),
        "ignored": {
            name: n for label, name in IGNORED_KINDS.items() if (n := int((dataset.ignored.label == label).sum()))
        },
    }


def audit_data(source: Location, workspace: Location = ".") -> Audit:
    """Go through every split, label and image of a dataset."""
    dataset = read_dataset(source, Workspace(workspace))
    faults = list(dict.fromkeys(image.fault.rstrip(".") for image in dataset.images if image.fault))
    count = sum(image.fault is not None for image in dataset.images)
    unusable = [Notice("missing image", f"{count:,} images are missing or cannot be used", faults)] if faults else []
    remarks = [notice for notice in dataset.notices if notice.kind != "tiling"]
    return Audit(dataset, [*remarks, *unusable, *leaks(dataset)])
