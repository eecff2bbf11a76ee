"""Reads a folder in the stated format, or else in each that it holds, and refuses readings that disagree."""

from contextlib import suppress
from pathlib import Path

from bench.data.dataset import Boxes, Dataset
from bench.data.formats import coco, collected, cvat, dota, labelme, pairing, visdrone, voc, yolo
from bench.data.formats.comparing import difference
from bench.data.formats.description import Description
from bench.data.formats.findings import faults_of, with_fault
from bench.data.formats.folder import Folder
from bench.data.formats.reading import Reading
from bench.errors import InputError

type LabelFiles = dict[str, list[Path]]  # by format

IMAGE_READERS = {"voc": voc.read, "yolo": yolo.read, "visdrone": visdrone.read, "labelme": labelme.read}
FILE_READERS = {"coco": coco.read_file, "cvat": cvat.read_file}
FILE_FORMATS = {".json": "coco", ".xml": "cvat"}
HOW_TO_STATE_FORMAT = "Say which to read with --format, or with the key 'format' in a data.yaml"


class NoLabels(InputError):
    """The folder is no dataset at all."""


def best_reading(folder: Folder, found: LabelFiles, for_yolo: Description, for_others: Description) -> Dataset:
    def read_as(format: str) -> Dataset:
        return _read(folder, format, found, for_yolo if format == "yolo" else for_others)

    stated_files = [place for place in for_others.places if place.is_file()]
    implied = next((FILE_FORMATS[p.suffix.lower()] for p in stated_files if p.suffix.lower() in FILE_FORMATS), None)
    if stated := for_others.format or implied:
        format = "coco" if stated == "aitod" else stated
        if format not in found and not implied:
            others = f" It has labels in {' and '.join(found)} format." if found else ""
            raise NoLabels(f"{folder.root}: found no labels in {format} format.{others}")
        return read_as(format)
    if not found:
        raise NoLabels(f"{folder.root}: found no labels in COCO, VOC, YOLO, DOTA, VisDrone, labelme or CVAT format.")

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
    formats = [each for each in found if each in FILE_READERS or any(folder.has_image(p.stem) for p in found[each])]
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
    for other in (other for other in found if other != format):
        how = "" if stated.format else f". {HOW_TO_STATE_FORMAT}"
        reading.pass_over(f"The {format} labels are read, and those in {other} format are not{how}", found[other])
    if stated.labels:
        inside = folder.files_in([stated.labels])
        elsewhere = [path for path in reading.label_files if path not in inside]
        reading.pass_over(f"Label files outside {stated.labels} are passed over", elsewhere)
        reading.label_files = [path for path in reading.label_files if path in inside]

    dataset = Dataset("", (), (), Boxes.of([], [], []))
    if format in FILE_READERS:
        dataset, samples = collected.read(reading, FILE_READERS[format], xview_crops=stated.format == "aitod")
    elif format == "dota":
        dataset, samples = dota.read(reading)
    elif samples := pairing.find_samples(reading):
        dataset = IMAGE_READERS[format](reading, samples)
    if not samples and not reading.faults:
        raise InputError(f"{folder.root}: found no split that has both images and {format} labels for them.")
    return reading.finished(dataset, samples)
