"""A dataset is a table of images and a table of boxes, plus the image files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from bench.data.formats.layout import Layout
from bench.data.pixels.conversion import Conversion
from bench.errors import InputError, unknown
from bench.files import checksum, digest

UNSCORED = -1  # the label of a detection that takes up a place under a cap, and belongs to no class
IGNORED_CLASS = -1  # in `Dataset.ignored`: an object of a class that the user chose to ignore, under every protocol


class Window(NamedTuple):
    """Where a tile lies in its scene. Past the scene's edge it is black."""

    scene: "Image"
    left: int
    top: int
    swap_red_and_blue: bool = False


@dataclass(frozen=True)
class Image:
    name: str
    path: Path  # for a tile, its scene's
    width: int
    height: int
    split: str = "all"
    window: Window | None = None
    id: int | float | str | None = None  # where the labels give it one
    fault: str | None = None  # why its pixels cannot be had; its size may then be 0
    conversion: Conversion | None = None  # how its values become 8-bit RGB; a tile follows its scene

    @property
    def whole(self) -> "Image":
        """A tile's scene, or else the image itself."""
        return self.window.scene if self.window else self

    @property
    def file_name(self) -> str:
        return f"{self.name}.png" if self.window else self.path.name

    @cached_property
    def checksum(self) -> str:
        if self.window:
            return digest([self.window.scene.checksum, *self.window[1:], self.width, self.height])
        if self.conversion:
            return digest([checksum(self.path), self.conversion.to_json()])
        return checksum(self.path)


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
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return type(self)(**{column.name: getattr(self, column.name).take(rows, axis=0) for column in fields(self)})

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        names = [column.name for column in fields(cls)]
        return cls(**{name: np.concatenate([getattr(table, name) for table in tables]) for name in names})

    def rows_by_image(self, images: int) -> list[np.ndarray]:
        order = np.argsort(self.image, kind="stable")
        starts = np.searchsorted(self.image[order], np.arange(1, images))
        return np.split(order, starts)

    def by_image(self, images: int) -> list[Self]:
        return [self[rows] for rows in self.rows_by_image(images)]


@dataclass(frozen=True)
class Boxes(BoxTable):
    difficult: np.ndarray  # 0, 1, or 2 for an object that a tile cuts short
    crowd: np.ndarray
    area: np.ndarray
    hidden: np.ndarray  # the share that something covers; NaN where the labels do not say
    polygon: np.ndarray  # (N, 8): the four corners of an oriented label; otherwise NaN

    @classmethod
    def of(cls, image: Any, label: Any, xywh: Any, **columns: Any) -> "Boxes":
        """From the columns that a format has. An area that is not given, or NaN, is width × height."""
        xywh = np.asarray(xywh, dtype=float).reshape(-1, 4)

        def column(name: str, default: float, dtype: type, *width: int) -> np.ndarray:
            return np.broadcast_to(np.asarray(columns.get(name, default), dtype), (len(xywh), *width))

        area = column("area", np.nan, float)
        return cls(
            np.asarray(image, dtype=int),
            np.asarray(label, dtype=int),
            xywh,
            column("difficult", 0, int),
            column("crowd", 0, bool),
            np.where(np.isnan(area), xywh[:, 2] * xywh[:, 3], area),
            column("hidden", np.nan, float),
            column("polygon", np.nan, float, 8),
        )


@dataclass(frozen=True)
class Detections(BoxTable):
    score: np.ndarray

    @cached_property
    def by_confidence(self) -> np.ndarray:
        """The rows by falling score. Equal scores go by image, and then keep their order, as in pycocotools."""
        return np.lexsort((self.image, -self.score))


class Notice(NamedTuple):
    """Something odd about a dataset, and everywhere that it was found."""

    kind: str
    message: str
    places: Sequence[str] = ()

    def __str__(self) -> str:
        if not self.places:
            return f"{self.message}."
        more = f"; and {len(self.places) - 3:,} more" if len(self.places) > 3 else ""
        return f"{self.message}: {'; '.join(self.places[:3])}{more}."


@dataclass(frozen=True)
class Dataset:
    name: str
    classes: tuple[str, ...]
    images: tuple[Image, ...]
    boxes: Boxes
    category_ids: tuple[Any, ...] | None = None  # the classes' numbers, where the labels give them any
    ignored: Boxes = field(default_factory=lambda: Boxes.of([], [], []))  # labelled as the format numbers them
    notices: tuple[Notice, ...] = ()
    protocol: str | None = None  # by which its publisher scores it
    layout: Layout | None = None  # of the folder that it was read from, before any split was held out

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(image.split for image in self.images))

    @property
    def test_split(self) -> str:
        """The split on which results are reported."""
        return next((split for split in ("test", "val") if split in self.splits), self.splits[0])

    @property
    def image_sizes(self) -> np.ndarray:
        return np.array([(image.width, image.height) for image in self.images]).reshape(-1, 2)

    def split(self, name: str) -> "Dataset":
        if name not in self.splits:
            raise unknown("split", name, self.splits)
        return self.only(np.array([image.split == name for image in self.images]))

    def only(self, wanted: np.ndarray) -> "Dataset":
        """The images for which the mask is true, with their boxes."""
        if wanted.all():
            return self
        position = wanted.cumsum() - 1
        boxes, ignored = (table[wanted[table.image]] for table in (self.boxes, self.ignored))
        return replace(
            self,
            images=tuple(image for image, stays in zip(self.images, wanted, strict=True) if stays),
            boxes=replace(boxes, image=position[boxes.image]),
            ignored=replace(ignored, image=position[ignored.image]),
        )

    def with_splits(self, splits: Sequence[str]) -> "Dataset":
        images = (replace(image, split=split) for image, split in zip(self.images, splits, strict=True))
        return replace(self, images=tuple(images))

    def with_notices(self, *notices: Notice) -> "Dataset":
        return replace(self, notices=self.notices + notices)

    def notice(self, kind: str) -> Notice | None:
        return next((notice for notice in self.notices if notice.kind == kind), None)

    def require_images(self) -> "Dataset":
        if faults := [image.fault for image in self.images if image.fault]:
            more = f" So it is with {len(faults) - 1:,} more images; 'bench data audit' lists them."
            raise InputError(faults[0] + more if len(faults) > 1 else faults[0])
        return self

    @cached_property
    def images_fingerprint(self) -> str:
        return digest([None if image.fault else image.checksum for image in self.images])

    @cached_property
    def fingerprint(self) -> str:
        """Of the content of the images and labels, and not of their names, places or timestamps."""
        table = np.column_stack([self.boxes.image, self.boxes.label, self.boxes.xywh, self.boxes.crowd])
        chosen = self.ignored[self.ignored.label == IGNORED_CLASS]
        ignored = np.column_stack([chosen.image, chosen.label, chosen.xywh, chosen.crowd])
        labels = hashlib.sha256(np.vstack([table, ignored]).astype("<f8").tobytes()).hexdigest()
        return digest([self.classes, self.images_fingerprint, labels])

    @property
    def fingerprints(self) -> dict[str, str]:
        return {split: self.split(split).fingerprint for split in self.splits}
