"""YOLO labels: one text file an image, with lines `class cx cy w h` as shares of the image's sides."""

from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from bench.data.dataset import Boxes, Dataset
from bench.data.formats.checks import check
from bench.data.formats.layout import SPLIT_WORDS, Folder, Splits
from bench.data.formats.lines import Lines
from bench.errors import InputError
from bench.files import read_yaml

COLUMNS = ("class", "cx", "cy", "w", "h")
HINTS = {6: "Is it a prediction file?", 9: "Is it an oriented box, or are the decimal marks commas?"}
MAX_CLASSES = 10_000


def read(folder: Folder, config_file: Path | None = None) -> Dataset:
    config = read_yaml(config_file) if config_file else {}
    names = (_names(config, config_file) if config_file else None) or folder.class_list()
    samples = folder.samples(".txt", _splits(config, config_file, folder) if config_file else None)
    images, lines = [sample.image for sample in samples], Lines([sample.labels for sample in samples])

    table, count = lines.numbers(COLUMNS, HINTS), len(names) if names else MAX_CLASSES
    lines.refuse(~np.isin(table[:, 0], range(count)), f"classes are whole numbers from 0 to {count - 1}")
    scale = np.array([(image.width, image.height) for image in images])[lines.image]
    boxes = Boxes.of(lines.image, table[:, 0], in_pixels(table[:, 1:], scale, lines))

    folder.notices += check(boxes, images, lines.place)
    classes = names or [str(label) for label in range(boxes.label.max(initial=0) + 1)]
    # Without its image, such a label has no size in pixels.
    return folder.dataset(classes, images, boxes, range(len(classes))).require_images()


def in_pixels(shares: np.ndarray, scale: np.ndarray, lines: Lines) -> np.ndarray:
    """Corner and size in pixels, from centre and size as shares of each line's image, whose size is `scale`."""
    lines.refuse(shares.max(axis=1) > 1.5, "coordinates should be shares of the image, from 0 to 1, not pixels")
    centre, size = shares[:, :2], shares[:, 2:]
    return np.hstack([(centre - size / 2) * scale, size * scale])


def root_of(config_file: Path) -> Path:
    """The folder that a `data.yaml` describes: its `path` if that exists here, or else its own."""
    stated = config_file.parent / str(read_yaml(config_file).get("path") or ".")
    return stated if stated.is_dir() else config_file.parent


def find_config(root: Path) -> Path | None:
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
                folder.notice("unused", f"The test split {entry!r} does not exist and is left out", [path])
                continue
            if place is None:
                raise InputError(f"{path}: '{word}' is {entry!r}, which is not below {folder.root}.")
            images = (
                folder.listed(place, split)
                if place.is_file()
                else [p for p in folder.images if p.is_relative_to(place)]
            )
            splits.setdefault(split, []).extend(images)
    return splits
