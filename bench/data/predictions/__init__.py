"""Predictions in the formats that frameworks write and that evaluation servers take."""

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from bench.data.dataset import Dataset, Detections, Image
from bench.data.predictions import coco, text
from bench.errors import InputError, unknown
from bench.files import atomic, files_below

FORMATS = ("coco", *text.WRITERS)
MAX_BYTES = 8 * 2**30  # AI-TOD's test split with 1,500 detections in every image takes 3.3 GB


class Reading(NamedTuple):
    detections: Detections  # in the order of their files
    format: str
    image_if_names: np.ndarray | None = None  # where the ids of images could also be the names of others


def read(path: Path, truth: Dataset, first_class: int | None = None) -> Reading:
    """`path` is a file, or a folder or zip of text files.

    `first_class` is the number that they give to the truth's first class, the others following in order.
    """
    if path.suffix.lower() == ".zip" and path.is_file():
        return _read_zip(path, truth, first_class)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    files = files_below(path) if path.is_dir() else [path]
    texts, jsons = ([each for each in files if each.suffix.lower() == suffix] for suffix in (".txt", ".json"))
    if not texts and path.is_dir() and len(jsons) != 1:
        raise InputError(f"{path}: a folder of predictions holds .txt files, or one .json file.")
    chosen = texts or jsons or files
    _check_length(path, sum(each.stat().st_size for each in chosen))
    if texts:
        return Reading(*text.read(texts, truth, first_class))
    detections, image_if_names = coco.read(chosen[0], truth, first_class)
    return Reading(detections, "coco", image_if_names)


def _read_zip(path: Path, truth: Dataset, first_class: int | None) -> Reading:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                each
                for each in archive.infolist()
                if each.filename.lower().endswith(".txt")
                and not any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(each.filename).parts)
            ]
            if not members:
                raise InputError(f"{path}: a zip of predictions holds .txt files.")
            _check_length(path, sum(each.file_size for each in members))
            names = sorted(each.filename for each in members)
            return Reading(*text.read([zipfile.Path(archive, name) for name in names], truth, first_class))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path}: the archive is damaged, cut short or locked ({error}).") from None


def _check_length(path: Path, length: int) -> None:
    if length > MAX_BYTES:
        raise InputError(f"{path}: {length / 2**30:.1f} GiB of predictions is past the limit of {MAX_BYTES >> 30} GiB.")


def check_target(path: Path | None, format: str) -> None:
    """Refuses what `write` would, so that nobody waits for predictions that cannot be saved."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if path and format == "coco" and path.is_dir():
        raise InputError(f"{path} is a folder, and COCO predictions are one file.")
    if path and format != "coco" and path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} already holds something. Name a new or empty folder.")


def write(path: Path, format: str, found: Detections, images: Sequence[Image], classes: Sequence[str]) -> None:
    """A file for `coco`, and otherwise a folder, which replaces any that is there."""
    if format == "coco":
        coco.write(path, found, images, classes)
        return
    with atomic(path.resolve()) as folder:
        folder.mkdir()
        for name, lines in text.files(format, found, images, classes).items():
            (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        shutil.rmtree(path.resolve(), ignore_errors=True)
