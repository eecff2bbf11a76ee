"""A prepared dataset on disk: its two tables, which point at the image files where they lie."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.dataset import Boxes, Dataset, Image, Notice, Window
from bench.data.formats import yolo
from bench.data.images import is_image
from bench.files import files_below, read_versioned, write_json

FORMAT = 1
RECORD, BOXES = "dataset.json", "boxes.npz"


def stamp(source: Path) -> str:
    """Changes with any byte of a label. Images count by name and length here; fingerprints read them whole."""
    folder = source if source.is_dir() else yolo.root_of(source)
    summary, depth = hashlib.sha256(), len(folder.parts)
    for path in files_below(folder):
        content = str(path.stat().st_size).encode() if is_image(path) else path.read_bytes()
        summary.update(os.fsencode("/".join(path.parts[depth:])) + hashlib.sha256(content).digest())
    return summary.hexdigest()


def open_record(folder: Path) -> dict[str, Any] | None:
    return read_versioned(folder / RECORD, FORMAT) if (folder / RECORD).is_file() else None


def write_record(folder: Path, made_from: dict[str, Any], **content: Any) -> None:
    write_json(folder / RECORD, {"format": FORMAT, "made_from": made_from, **content})


def write(folder: Path, dataset: Dataset, made_from: dict[str, Any], root: Path) -> None:
    """Paths are kept from the workspace's `root`, so that the same data gives the same bytes in any workspace."""

    def row(image: Image) -> dict[str, Any]:
        path = Path(os.path.relpath(image.path, root)).as_posix()
        cells = {"name": image.name, "path": path, "width": image.width, "height": image.height, "split": image.split}
        if image.window:
            scene, *place = image.window
            cells["window"] = [scene.name, scene.width, scene.height, *place]
        extras = {"id": image.id, "fault": image.fault and portable(image.fault)}
        return cells | {key: value for key, value in extras.items() if value is not None}

    def portable(text: str) -> str:
        return text.replace(f"{root / 'data'}{os.sep}", f"data{os.sep}")

    folder.mkdir()
    tables = {"boxes": dataset.boxes, "ignored": dataset.ignored}
    columns = {f"{name}.{key}": column for name, table in tables.items() for key, column in vars(table).items()}
    np.savez_compressed(folder / BOXES, **columns)
    write_record(
        folder,
        made_from,
        classes=dataset.classes,
        category_ids=dataset.category_ids,
        protocol=dataset.protocol,
        notices=[(kind, message, [portable(place) for place in places]) for kind, message, places in dataset.notices],
        images=[row(image) for image in dataset.images],
    )


def read(folder: Path, record: dict[str, Any], root: Path) -> Dataset:
    scenes: dict[Path, Image] = {}

    def image(path: str, window: list[Any] | None = None, **cells: Any) -> Image:
        file = root / path
        if window is None:
            return Image(path=file, **cells)
        name, width, height, *place = window
        return Image(
            path=file, window=Window(scenes.setdefault(file, Image(name, file, width, height)), *place), **cells
        )

    with np.load(folder / BOXES) as stored:
        boxes, ignored = (
            Boxes(**{key.split(".")[1]: stored[key] for key in stored if key.startswith(name)})
            for name in ("boxes", "ignored")
        )
    images, ids = tuple(image(**row) for row in record["images"]), record["category_ids"]
    notices = tuple(Notice(*notice) for notice in record["notices"])
    classes, protocol = tuple(record["classes"]), record.get("protocol")
    return Dataset(folder.name, classes, images, boxes, ids and tuple(ids), ignored, notices, protocol)
