"""COCO labels: one JSON file a split."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bench.data import images
from bench.data.dataset import Boxes, Dataset, Image, Window
from bench.data.formats.checks import check
from bench.data.formats.layout import SPLIT_WORDS, SPLITS, Folder, missing, words
from bench.data.formats.records import Id, Ids, Located, Place, boxes_of, decode, finite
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
    area: float | None = None
    iscrowd: Any = 0
    difficult: Any = 0


class Content(msgspec.Struct):
    images: list[Picture]
    categories: list[Category]
    annotations: list[Annotation] | None = None
    annotation: list[Annotation] | None = None  # HIT-UAV's spelling


def read_file(path: Path) -> Dataset:
    """The labels alone, which is enough to score against."""
    content: Content = decode(path, Content, _misfit)
    section = "annotations" if content.annotation is None else "annotation"
    if (records := getattr(content, section)) is None:
        raise InputError(f"{path}: COCO truth needs a list named 'annotations'.")
    for name in ("images", "categories"):
        if not getattr(content, name):
            raise InputError(f"{path}: the list {name!r} is empty.")

    def place(row: int, section: str = section) -> str:
        return f"{path}, {section} record {row + 1}"

    sizes = np.array([(each.width or 0, each.height or 0) for each in content.images])
    finite(sizes, lambda row: place(row, "images"), "its size")
    # The official scorer goes through images and classes by rising id, which decides ties.
    found = tuple(_image(each, path) for each in sorted(content.images, key=_order))
    categories = sorted(content.categories, key=lambda each: _order(each, digits_as_numbers=True))
    ids = [each.id for each in categories]
    area = np.array([record.area for record in records], dtype=float)
    finite(np.where([record.area is None for record in records], 0, area), place, "area")
    for row in np.flatnonzero(area < 0)[:1].tolist():
        raise InputError(f"{place(row)}: area should not be negative, but is {area[row]:g}.")
    boxes = Boxes.of(
        Ids("image id", [image.id for image in found]).positions([record.image_id for record in records], place),
        Ids("category id", ids).positions([record.category_id for record in records], place),
        finite(boxes_of(records), place, "each value of bbox"),
        area=area,
        crowd=_flags([record.iscrowd for record in records], place, "iscrowd"),
        difficult=_flags([record.difficult for record in records], place, "difficult"),
    )

    names = [str(each.name or each.id).strip() for each in categories]
    classes = (f"{name} ({n})" if names.count(name) > 1 else name for name, n in zip(names, ids, strict=True))
    return Dataset(path.stem, tuple(classes), found, boxes, tuple(ids), notices=tuple(check(boxes, found, place)))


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


def _image(record: Picture, labels: Path) -> Image:
    path = Path(str(record.file_name or record.filename or record.id).replace("\\", "/"))
    fault = f"{labels}: to use its images, name the folder that holds both them and this file."
    return Image(path.stem, path, int(record.width or 0), int(record.height or 0), id=record.id, fault=fault)


def _flags(values: list[Any], place: Place, key: str) -> list[int]:
    for row in (row for row, value in enumerate(values) if value and value not in (1, 2)):
        raise InputError(f"{place(row)}: {key} should be 0 or 1, but is {values[row]!r}.")
    return [value or 0 for value in values]


def _order(record: Picture | Category, digits_as_numbers: bool = False) -> tuple[bool, Id]:
    key = int(record.id) if digits_as_numbers and str(record.id).isdecimal() else record.id
    return isinstance(key, str), key


def _misfit(content: Any) -> str:
    sections = ("images", "categories", "annotations")
    name = next(
        (each for each in sections if not isinstance(content, dict) or not isinstance(content.get(each), list)),
        "annotation",
    )
    return f"COCO truth needs a list named {name!r}." + " Is it a prediction file?" * isinstance(content, list)
