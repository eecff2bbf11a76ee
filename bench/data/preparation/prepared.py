"""A prepared dataset on disk: its two tables, which point at the image files where they lie."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.dataset import Boxes, Dataset, Image, Notice, Window
from bench.data.pixels.conversion import Conversion
from bench.errors import InputError, NewerFormat
from bench.files import digest, read_versioned, write_json
from bench.stored import read_arrays
from bench.workspace import Workspace

FORMAT = 2  # format 1 has no conversions, and is checked against its source before it is trusted
RECORD, BOXES = "dataset.json", "boxes.npz"
DRAWN = ("JPEGImages", "Annotations", "ImageSets", "classes.txt")  # what a synthetic set has in place of the tables


def named_at(path: Path) -> tuple[str, Workspace] | None:
    """The name and the workspace of a prepared dataset that is given by its folder."""
    folder = path.resolve()
    if (folder / BOXES).is_file() and folder.parent.name == "prepared":
        return folder.name, Workspace(folder.parents[2])
    return None


def strangers_in(folder: Path) -> list[Path]:
    """What we did not write, and so must not delete. Frames are ours only beside a record."""
    ours = [RECORD, BOXES]
    if (folder / RECORD).exists() and not (folder / BOXES).exists():
        ours += DRAWN
    return [path for path in sorted(folder.glob("[!.]*")) if path.name not in ours]


def open_record(folder: Path) -> dict[str, Any] | None:
    """None if it is absent or damaged."""
    try:
        record = read_versioned(folder / RECORD, FORMAT)
    except NewerFormat:
        raise
    except InputError:
        return None
    return record if "made_from" in record else None


def write_record(folder: Path, made_from: dict[str, Any], **content: Any) -> None:
    write_json(folder / RECORD, {"format": FORMAT, "made_from": made_from, **content})


def write(folder: Path, dataset: Dataset, made_from: dict[str, Any], root: Path) -> None:
    """Paths are kept from the workspace's `root`, so that the same data gives the same bytes in any workspace."""

    def portable(text: str) -> str:
        return text.replace(f"{root / 'data'}{os.sep}", f"data{os.sep}")

    folder.mkdir()
    np.savez_compressed(folder / BOXES, allow_pickle=False, **_columns(dataset))
    faults = [{"fault": portable(image.fault)} if image.fault else {} for image in dataset.images]
    write_record(
        folder,
        made_from,
        classes=dataset.classes,
        category_ids=dataset.category_ids,
        protocol=dataset.protocol,
        notices=[(kind, message, [portable(place) for place in places]) for kind, message, places in dataset.notices],
        images=[row | fault for row, fault in zip(_rows(dataset, root), faults, strict=True)],
    )


def digest_of(dataset: Dataset, root: Path) -> str:
    """Of all that is stored, but for the wording of messages, which any release may change.

    Records hold it for their source. If its definition changed, every derived set would be made anew.
    """
    boxes = hashlib.sha256()
    for column in _columns(dataset).values():
        boxes.update(column.tobytes())
    faults = [image.fault is not None for image in dataset.images]
    facts = [dataset.classes, dataset.category_ids, dataset.protocol]
    return digest([facts, _rows(dataset, root), faults, boxes.hexdigest()])


def _columns(dataset: Dataset) -> dict[str, np.ndarray]:
    tables = {"boxes": dataset.boxes, "ignored": dataset.ignored}
    return {f"{name}.{key}": column for name, table in tables.items() for key, column in vars(table).items()}


def _rows(dataset: Dataset, root: Path) -> list[dict[str, Any]]:
    real_root = root.resolve()  # from which ".." leads, if the workspace is a link

    def row(image: Image) -> dict[str, Any]:
        start = root if image.path.is_relative_to(root) else real_root
        path = os.path.relpath(image.path, start).replace(os.sep, "/")
        cells = {"name": image.name, "path": path, "width": image.width, "height": image.height, "split": image.split}
        conversion = image.conversion
        if image.window:
            scene, *place = image.window
            cells["window"] = [scene.name, scene.width, scene.height, *place]
            conversion = image.window.scene.conversion
        extras = {"id": image.id, "conversion": conversion and conversion.to_json()}
        return cells | {key: value for key, value in extras.items() if value is not None}

    return [row(image) for image in dataset.images]


def read_if_whole(folder: Path, root: Path) -> Dataset | None:
    try:
        return read(folder, root)
    except (InputError, KeyError, TypeError):
        return None


def read(folder: Path, root: Path) -> Dataset:
    record = read_versioned(folder / RECORD, FORMAT)
    scenes: dict[Path, Image] = {}

    def image(path: str, window: list[Any] | None = None, conversion: Any = None, **cells: Any) -> Image:
        file = root / path
        conversion = Conversion.from_json(conversion)
        if window is None:
            return Image(path=file, conversion=conversion, **cells)
        name, width, height, *place = window
        scene = scenes.setdefault(file, Image(name, file, width, height, conversion=conversion))
        return Image(path=file, window=Window(scene, *place), **cells)

    stored = read_arrays(folder / BOXES)

    def table(name: str) -> Boxes:
        return Boxes(**{key.split(".")[1]: column for key, column in stored.items() if key.startswith(name)})

    ids = record["category_ids"]
    return Dataset(
        name=folder.name,
        classes=tuple(record["classes"]),
        images=tuple(image(**row) for row in record["images"]),
        boxes=table("boxes"),
        category_ids=ids and tuple(ids),
        ignored=table("ignored"),
        notices=tuple(Notice(*notice) for notice in record["notices"]),
        protocol=record.get("protocol"),
    )
