"""COCO labels: one JSON file a split."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from bench.data import images
from bench.data.dataset import Boxes, Dataset, Image, Window
from bench.data.formats.checks import check
from bench.data.formats.layout import SPLIT_WORDS, SPLITS, Folder, missing, words
from bench.data.formats.records import Ids, bbox_of, finite, records
from bench.errors import InputError
from bench.files import read_json


def read_file(path: Path) -> Dataset:
    """The labels alone, which is enough to score against."""
    content = read_json(path)
    # The official scorer goes through images and classes by rising id, which decides ties.
    pictures, categories = (
        sorted(_section(content, name, path, "id"), key=lambda each: _order(each[1]["id"]))
        for name in ("images", "categories")
    )
    if not pictures:
        raise InputError(f"{path}: the list 'images' is empty.")
    image_ids = Ids("image id", [record["id"] for _, record in pictures])
    category_ids = Ids("category id", [record["id"] for _, record in categories])
    section = "annotation" if "annotation" in content else "annotations"  # HIT-UAV's spelling
    rows = [
        (
            image_ids.position(record["image_id"], place),
            category_ids.position(record["category_id"], place),
            *bbox_of(record, place),
            finite(record["area"], place, "area") if record.get("area") is not None else math.nan,
            _flag(record, "iscrowd", place),
            _flag(record, "difficult", place),
        )
        for place, record in _section(content, section, path, "image_id", "category_id", "bbox")
    ]
    table = np.array(rows, dtype=float).reshape(-1, 9)
    boxes = Boxes.of(
        table[:, 0], table[:, 1], table[:, 2:6], area=table[:, 6], crowd=table[:, 7], difficult=table[:, 8]
    )

    found = tuple(_image(record, place, path) for place, record in pictures)
    names = [str(record.get("name") or record["id"]).strip() for _, record in categories]
    classes = (
        f"{name} ({n})" if names.count(name) > 1 else name for name, n in zip(names, category_ids.ids, strict=True)
    )
    notices = check(boxes, found, lambda row: f"{path}, {section} record {row + 1}")
    return Dataset(path.stem, tuple(classes), found, boxes, tuple(category_ids.ids), notices=tuple(notices))


def label_files(folder: Folder) -> dict[str, Path]:
    """The file of each split, by a word of its name or by its folder. A lone file is the whole dataset."""
    found = [path for path in folder.files if path.suffix.lower() == ".json"]
    found = [path for path in found if path.name.startswith("instances")] or found
    by_split: dict[str, Path] = {}
    for path in found:
        split = next((SPLIT_WORDS[word] for word in words(path.stem) if word in SPLIT_WORDS), folder.split_of(path))
        if split != "all" and by_split.setdefault(split, path) != path:
            raise InputError(f"{by_split[split]} and {path} both hold the {split} split. Keep one.")
    if not by_split and len(found) == 1:
        return {"all": found[0]}
    return {split: by_split[split] for split in SPLITS if split in by_split}


def read(folder: Folder, xview_crops: bool = False) -> Dataset:
    """`xview_crops`: an absent image named `SCENE__LEFT_TOP.png` is that window of `SCENE.tif`, as in AI-TOD."""
    files = label_files(folder)
    if not files:
        raise InputError(f"{folder.root}: found no COCO file with train, val or test in its name.")
    folder.images = folder.all_images  # the labels name their images, so nothing needs to be told from a mask
    scenes: dict[Path, Image] | None = {} if xview_crops else None
    parts = {split: read_file(path) for split, path in files.items()}
    classes = list(dict.fromkeys(name for part in parts.values() for name in part.classes))
    found: list[Image] = []
    tables = []
    for split, part in parts.items():
        label = np.array([classes.index(name) for name in part.classes], dtype=int)
        tables.append(replace(part.boxes, image=part.boxes.image + len(found), label=label[part.boxes.label]))
        found += [_located(replace(image, split=split), files[split], folder, scenes) for image in part.images]
        folder.notices += part.notices
    named = {image.file_name for image in found}
    unnamed = (path for path in folder.images if path.name not in named and not (xview_crops and path.suffix == ".tif"))
    folder.notice("unused", "Images that the labels do not name are left out", unnamed)
    numberings = {(part.classes, part.category_ids) for part in parts.values()}
    return folder.dataset(classes, found, Boxes.joined(tables), numberings.pop()[1] if len(numberings) == 1 else None)


def _located(image: Image, labels: Path, folder: Folder, scenes: dict[Path, Image] | None) -> Image:
    if path := folder.find(str(image.path), str(labels), image.split):
        actual = images.describe(path, image.split)
        if image.width and not actual.fault and (actual.width, actual.height) != (image.width, image.height):
            raise InputError(
                f"{labels}: the labels of {path} are for {image.width}×{image.height} px, but it is "
                f"{actual.width}×{actual.height} when upright. It was resized or turned after labelling."
            )
        return replace(actual, id=image.id)
    crop = re.fullmatch(r"(.+)__(\d+)_(\d+)", image.name)
    if scenes is None or not crop:
        return replace(image, fault=missing(image.path, labels, image.split).fault)
    if not (path := folder.find(f"{crop[1]}.tif", str(labels))):
        return replace(
            image, fault=f"{labels}: {image.file_name} is cut from xView's {crop[1]}.tif, which is not here."
        )
    scene = scenes[path] = scenes.get(path) or images.describe(path)
    # The publisher's script reads the scenes as RGB and writes the crops as BGR, and results rest on those crops.
    return replace(image, path=path, window=Window(scene, int(crop[2]), int(crop[3]), True), fault=scene.fault)


def _image(record: dict[str, Any], place: str, labels: Path) -> Image:
    path = Path(PureWindowsPath(str(record.get("file_name") or record.get("filename") or record["id"])).as_posix())
    width, height = (int(finite(record.get(side) or 0, place, side)) for side in ("width", "height"))
    fault = f"{labels}: to use its images, name the folder that holds both them and this file."
    return Image(path.stem, path, width, height, id=record["id"], fault=fault)


def _flag(record: dict[str, Any], key: str, place: str) -> int:
    if (value := record.get(key) or 0) not in (0, 1, 2):
        raise InputError(f"{place}: {key} should be 0 or 1, but is {value!r}.")
    return value


def _order(identifier: Any) -> tuple[bool, Any]:
    return (False, identifier) if isinstance(identifier, int | float) else (True, str(identifier))


def _section(content: Any, name: str, path: Path, *keys: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(content, dict) or not isinstance(content.get(name), list):
        hint = " Is it a prediction file?" if isinstance(content, list) else ""
        raise InputError(f"{path}: COCO truth needs a list named {name!r}.{hint}")
    return records(content[name], f"{path}, {name} record", *keys)
