"""Reads a folder in the stated format, or else in each that it holds, and refuses readings that disagree."""

from contextlib import suppress
from pathlib import Path

from bench.data.dataset import Boxes, Dataset
from bench.data.formats import collected
from bench.data.formats.comparing import difference
from bench.data.formats.detection import format_of_split_file
from bench.data.formats.findings import faults_of, with_fault
from bench.data.formats.folder import Folder
from bench.data.formats.reading import Reading
from bench.data.formats.registry import FORMATS, FilePerSplit
from bench.data.formats.stated import Description
from bench.errors import InputError

type LabelFiles = dict[str, list[Path]]  # by format

HOW_TO_STATE_FORMAT = "Say which to read with --format, or with the key 'format' in a data.yaml"


class NoLabels(InputError):
    """The folder is no dataset at all."""


def best_reading(folder: Folder, found: LabelFiles, for_yolo: Description, for_others: Description) -> Dataset:
    def read_as(format: str) -> Dataset:
        return _read(folder, format, found, for_yolo if format == "yolo" else for_others)

    stated_files = [place for place in for_others.places if place.is_file()]
    implied = next(filter(None, map(format_of_split_file, stated_files)), None)
    if stated := for_others.format or implied:
        format = "coco" if stated == "aitod" else stated
        if format not in found and not implied:
            others = f" It has labels in {' and '.join(found)} format." if found else ""
            raise NoLabels(f"{folder.root}: found no labels in {format} format.{others}")
        return read_as(format)
    if not found:
        *titles, last = (each.title for each in FORMATS.values())
        raise NoLabels(f"{folder.root}: found no labels in {', '.join(titles)} or {last} format.")

    formats = _rivals(folder, found, has_description=for_yolo.path is not None)
    if len(formats) == 1:
        return read_as(formats[0])
    readings = {}
    for format in formats:
        with suppress(InputError):  # the others' notices name the files of a format that gives no dataset at all
            readings[format] = read_as(format)
    if not readings:
        return read_as(formats[0])
    return _fullest(readings, found, folder)


def _rivals(folder: Folder, found: LabelFiles, has_description: bool) -> list[str]:
    """The formats that could be meant. Files that are for none of the images are no rival to those that are."""
    formats = [
        name
        for name, paths in found.items()
        if isinstance(FORMATS[name], FilePerSplit) or any(folder.has_image(path.stem) for path in paths)
    ]
    if has_description and "yolo" in formats and "voc" not in formats:
        return ["yolo"]
    return formats or list(found)


def _fullest(readings: dict[str, Dataset], found: LabelFiles, folder: Folder) -> Dataset:
    """With a fault if another reading disagrees."""
    with_images = [format for format, dataset in readings.items() if any(i.path in folder for i in dataset.images)]
    formats = with_images or list(readings)
    best = max(formats, key=lambda format: _fullness(readings[format]))
    for other in formats:
        if other != best and (cause := _disagreement(readings[best], readings[other])):
            return with_fault(
                readings[best],
                f"{folder.root} has labels in two formats that disagree: {best}, such as {found[best][0]}, and "
                f"{other}, such as {found[other][0]} ({cause.rstrip('.')}). {HOW_TO_STATE_FORMAT}.",
            )
    return readings[best]


def _fullness(dataset: Dataset) -> tuple[int, ...]:
    labelled = len(set(dataset.boxes.image.tolist()))
    return len(dataset.images), len(dataset.splits), labelled, len(dataset.ignored)


def _disagreement(best: Dataset, other: Dataset) -> str | None:
    """A fault that both have, as in a list of images, is none."""
    known = set(faults_of(best))
    return next((fault for fault in faults_of(other) if fault not in known), None) or difference(best, other)


def _read(folder: Folder, format: str, found: LabelFiles, stated: Description) -> Dataset:
    reading = Reading(folder, format, found.get(format, []), stated)
    how = "" if stated.format else f". {HOW_TO_STATE_FORMAT}"
    for other, paths in found.items():
        if other != format:
            reading.pass_over(f"The {format} labels are read, and those in {other} format are not{how}", paths)
    if stated.labels:
        inside = folder.files_in([stated.labels])
        elsewhere = [path for path in reading.label_files if path not in inside]
        reading.pass_over(f"Label files outside {stated.labels} are passed over", elsewhere)
        reading.label_files = [path for path in reading.label_files if path in inside]

    dataset = Dataset("", (), (), Boxes.of([], [], []))
    reader = FORMATS[format]
    if isinstance(reader, FilePerSplit):
        dataset, samples = collected.read(reading, reader.read, xview_crops=stated.format == "aitod")
    elif samples := reader.find_samples(reading):
        dataset = reader.read(reading, samples)
    if not samples and not reading.faults:
        raise InputError(f"{folder.root}: found no split that has both images and {format} labels for them.")
    return reading.finished(dataset, samples)
