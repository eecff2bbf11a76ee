"""A dataset is a table of images and a table of boxes, plus the image files."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from bench.errors import unknown
from bench.files import digest


@dataclass(frozen=True)
class Image:
    name: str
    path: Path
    width: int
    height: int
    split: str = "all"

    @cached_property
    def checksum(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class BoxTable:
    """Columns of equal length. Indexing picks rows."""

    image: np.ndarray  # position in the table of images
    label: np.ndarray  # position in the list of classes
    xywh: np.ndarray  # left, top, width, height, in pixels of the upright image

    def __post_init__(self) -> None:
        if len({len(column) for column in vars(self).values()}) > 1:
            raise ValueError("The columns of a table of boxes must have the same length.")

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(**{column.name: getattr(self, column.name)[rows] for column in fields(self)})


class Box(NamedTuple):
    """One row of `Boxes`, as a reader finds it."""

    image: int
    label: int
    left: float
    top: float
    width: float
    height: float
    difficult: bool = False
    crowd: bool = False
    area: float = np.nan  # where the labels state one; otherwise width × height


@dataclass(frozen=True)
class Boxes(BoxTable):
    difficult: np.ndarray
    crowd: np.ndarray
    area: np.ndarray

    @classmethod
    def from_rows(cls, rows: Iterable[Box]) -> "Boxes":
        table = np.array(list(rows), dtype=np.float64).reshape(-1, len(Box._fields))
        image, label, _, _, width, height, difficult, crowd, area = table.T
        area = np.where(np.isnan(area), width * height, area)
        return cls(image.astype(int), label.astype(int), table[:, 2:6], difficult > 0, crowd > 0, area)


@dataclass(frozen=True)
class Detections(BoxTable):
    score: np.ndarray


@dataclass(frozen=True)
class Dataset:
    name: str
    classes: tuple[str, ...]
    images: tuple[Image, ...]
    boxes: Boxes
    category_ids: tuple[int, ...] | None = None  # the classes' numbers, where the labels give them any
    val_is_ours: bool = False  # it had no val split, and we held one out
    notices: tuple[str, ...] = field(default=(), compare=False)

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(image.split for image in self.images))

    @property
    def test_split(self) -> str:
        """The split on which results are reported."""
        return next((split for split in ("test", "val") if split in self.splits), self.splits[0])

    @property
    def image_sizes(self) -> np.ndarray:
        return np.array([(image.width, image.height) for image in self.images])

    def split(self, name: str) -> "Dataset":
        if name not in self.splits:
            raise unknown("split", name, self.splits)
        inside = np.array([image.split == name for image in self.images])
        boxes = self.boxes[inside[self.boxes.image]]
        boxes = replace(boxes, image=(inside.cumsum() - 1)[boxes.image])
        return replace(self, images=tuple(image for image in self.images if image.split == name), boxes=boxes)

    @cached_property
    def images_fingerprint(self) -> str:
        return digest([image.checksum for image in self.images])

    @cached_property
    def fingerprint(self) -> str:
        """Of the content of the images and labels, and not of their names, places or timestamps."""
        table = np.column_stack([self.boxes.image, self.boxes.label, self.boxes.xywh, self.boxes.crowd])
        labels = hashlib.sha256(table.astype("<f8").tobytes()).hexdigest()
        return digest([self.classes, self.images_fingerprint, labels])
