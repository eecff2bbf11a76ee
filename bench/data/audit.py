"""Counts what a dataset holds, and lists what is wrong with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.data import catalogue
from bench.data.checksums import recall_checksums
from bench.data.dataset import IGNORED_CLASS, Dataset, Notice
from bench.data.formats.description import StatedSplits
from bench.data.formats.findings import faults_of
from bench.data.formats.layout import Layout
from bench.data.formats.plausibility import doubts_about_splits
from bench.data.formats.visdrone import IGNORED
from bench.data.loading import examine_dataset, obstacles_to_training
from bench.data.preparation.definition import DERIVED
from bench.data.splits.holdout import held_out
from bench.data.splits.leakage import check_leaks
from bench.workspace import Location, Workspace

# By the root of a box's area, in pixels, as AI-TOD divides them.
SIZE_BINS = {"under 8": 8, "8 to 16": 16, "16 to 32": 32, "32 and over": np.inf}
IGNORED_KINDS = IGNORED | {IGNORED_CLASS: "ignored class"}


@dataclass(frozen=True)
class Audit:
    dataset: Dataset  # in the splits that training uses, and without the labels that are faults
    problems: list[Notice]

    @property
    def layout(self) -> Layout | None:
        """None for a lone file of labels, and for a set that was made from another."""
        return self.dataset.layout

    def to_json(self) -> dict[str, Any]:
        dataset = self.dataset
        splits = {name: dataset.split(name) for name in dataset.splits}
        return {
            "name": dataset.name,
            **counts(dataset),
            "published": catalogue.entries().get(dataset.name.lower(), {}).get("counts"),
            "splits": {name: counts(part) | {"fingerprint": part.fingerprint} for name, part in splits.items()},
            "layout": self.layout and self.layout.to_json(),
            "problems": [problem._asdict() for problem in self.problems],
        }


def counts(dataset: Dataset) -> dict[str, Any]:
    boxes = dataset.boxes
    per_image = np.bincount(boxes.image, minlength=len(dataset.images))
    side = np.sqrt(boxes.xywh[:, 2] * boxes.xywh[:, 3])
    by_size = np.zeros((len(dataset.classes), len(SIZE_BINS)), dtype=int)
    size_bin = np.searchsorted(list(SIZE_BINS.values()), side, "right")
    np.add.at(by_size, (boxes.label, size_bin), 1)
    ignored = {name: int((dataset.ignored.label == label).sum()) for label, name in IGNORED_KINDS.items()}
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
        "most_boxes_in_an_image": int(per_image.max(initial=0)),
        "difficult": int((boxes.difficult > 0).sum()),
        "ignored": {name: count for name, count in ignored.items() if count},
    }


def audit_data(
    source: Location, workspace: Location = ".", *, format: str | None = None, splits: StatedSplits | None = None
) -> Audit:
    """Go through every split, label and image of a dataset. `format` and `splits` are as for `load_dataset`."""
    place = Workspace(workspace)
    dataset = examine_dataset(source, place, format=format, splits=splits)
    faults = [image.fault.rstrip(".") for image in dataset.images if image.fault]
    if len(faults) < len(dataset.images):  # labels alone are for scoring, which holds nothing out
        dataset = held_out(dataset)
    recall_checksums(dataset.images, place)
    problems = [notice for notice in dataset.notices if notice.kind not in ("tiling", DERIVED)]
    if faults:
        message = f"{len(faults):,} images are missing or cannot be used"
        problems.append(Notice("missing image", message, list(dict.fromkeys(faults))))
    elif not faults_of(dataset) and (obstacles := obstacles_to_training(dataset)):
        places = [obstacle.rstrip(".") for obstacle in obstacles]
        problems.append(Notice("no training", "It can be scored on, but not trained on", places))
    return Audit(dataset, [*problems, *doubts_about_splits(dataset), *check_leaks(dataset, place).notices])
