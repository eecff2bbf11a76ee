"""YOLO labels: one text file an image, with lines `class cx cy w h` as shares of the image's sides."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from bench.data.checks import checked, number
from bench.data.dataset import Box, Dataset, Image
from bench.data.layout import SPLIT_WORDS, Folder, Splits
from bench.errors import InputError
from bench.files import read_lines, read_yaml

COLUMNS = ("the class", "centre x", "centre y", "the width", "the height")
MAX_CLASSES = 10_000


def read(folder: Folder, config_file: Path | None = None) -> Dataset:
    config_file = config_file or _find_config(folder.root)
    config = read_yaml(config_file) if config_file else {}
    names = (_names(config, config_file) if config_file else None) or folder.class_list()
    samples = folder.samples((_splits(config, config_file, folder) if config_file else {}) or folder.splits(), ".txt")

    images = [sample.image for sample in samples]
    count = len(names) if names else MAX_CLASSES
    found = (row for index, (image, path) in enumerate(samples) if path for row in _rows(path, image, index, count))
    boxes = checked(found, images, folder)
    classes = names or [str(label) for label in range(boxes.label.max(initial=0) + 1)]
    return folder.dataset(classes, images, boxes, are_numbered=True)


def root_of(config_file: Path) -> Path:
    """The folder that a `data.yaml` describes: its `path` if that exists here, or else its own."""
    stated = config_file.parent / str(read_yaml(config_file).get("path") or ".")
    return stated if stated.is_dir() else config_file.parent


def _find_config(root: Path) -> Path | None:
    found = [path for path in sorted(root.glob("[!.]*.y*ml")) if read_yaml(path).keys() & {"names", "train"}]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} both describe a dataset. Name the file in place of the folder.")
    return found[0] if found else None


def _names(config: dict[str, Any], path: Path) -> list[str] | None:
    names = config.get("names")
    if isinstance(names, dict):
        by_number = {str(key): name for key, name in names.items()}
        names = [by_number.get(str(label)) for label in range(len(names))]
    if names is None:
        return None
    if not isinstance(names, list) or None in names:
        raise InputError(f"{path}: 'names' should be a list of classes, or number them from 0 without a gap.")
    if str(config.get("nc", len(names))) != str(len(names)):
        raise InputError(f"{path}: 'nc' is {config['nc']}, but there are {len(names)} names.")
    return [str(name) for name in names]


def _splits(config: dict[str, Any], path: Path, folder: Folder) -> Splits:
    splits: Splits = {}
    for word, split in SPLIT_WORDS.items():
        entries = config.get(word) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            # These files outlive moves, and Roboflow's start with a stray "../": take the longest ending that exists.
            parts = [part for part in PureWindowsPath(str(entry)).parts if part not in ("..", "\\")]
            endings = [folder.root.joinpath(*parts[start:]) for start in range(len(parts) or 1)]
            place = next((ending for ending in endings if ending.exists()), None)
            if place is None and split == "test":
                folder.notices.append(f"{path}: the test split {entry!r} does not exist and is left out.")
                continue
            if place is None:
                raise InputError(f"{path}: '{word}' is {entry!r}, which is not below {folder.root}.")
            images = folder.listed(place) if place.is_file() else [p for p in folder.images if p.is_relative_to(place)]
            splits.setdefault(split, []).extend(images)
    return splits


def _rows(path: Path, image: Image, index: int, classes: int) -> Iterator[tuple[str, Box]]:
    for line_number, line in read_lines(path):
        place = f"{path}, line {line_number}"
        # In "0 0,5 0,5 0,1 0,1" the commas are decimal marks, which is then reported as such.
        cells = [cell.strip(",") for cell in line.split()] if len(line.split()) == 5 else line.replace(",", " ").split()
        if len(cells) != 5:
            hint = {6: " Is it a prediction file?", 9: " Is it an oriented box?"}.get(len(cells), "")
            raise InputError(f"{place}: {len(cells)} columns, expected 5 (class cx cy w h).{hint}")
        label, x, y, width, height = (
            number(cell, place, meaning) for cell, meaning in zip(cells, COLUMNS, strict=True)
        )
        if not (label.is_integer() and 0 <= label < classes):
            raise InputError(
                f"{place}: the class is {cells[0]}, but classes are whole numbers from 0 to {classes - 1}."
            )
        if max(x, y, width, height) > 1.5:
            raise InputError(f"{place}: coordinates should be shares of the image, from 0 to 1. Are these pixels?")
        left, top = (x - width / 2) * image.width, (y - height / 2) * image.height
        yield place, Box(index, int(label), left, top, width * image.width, height * image.height)
