"""Reads a folder in the stated format, or else in each that it holds, and refuses readings that disagree."""

from pathlib import Path

from bench.data.dataset import Boxes, Dataset
from bench.data.formats import coco, collected, cvat, dota, labelme, pairing, visdrone, voc, yolo
from bench.data.formats.comparing import difference
from bench.data.formats.description import Description
from bench.data.formats.findings import FAULT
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

    stated_files = [place for places in for_others.splits.values() for place in places if place.is_file()]
    implied = next((FILE_FORMATS[p.suffix.lower()] for p in stated_files if p.suffix.lower() in FILE_FORMATS), None)
    if stated := for_others.format or implied:
        format = "coco" if stated == "aitod" else stated
        if format not in found and not implied:
            others = f" It has labels in {' and '.join(found)} format." if found else ""
            raise NoLabels(f"{folder.root}: found no labels in {format} format.{others}")
        return read_as(format)
    if not found:
        raise NoLabels(f"{folder.root}: found no labels in COCO, VOC, YOLO, DOTA, VisDrone, labelme or CVAT format.")

    # Files that are for none of the images are no rival to those that are.
    formats = [each for each in found if each in FILE_READERS or any(folder.has_image(p.stem) for p in found[each])]
    formats = formats or list(found)
    if len(formats) == 1:
        return read_as(formats[0])

    def disagreement(first: str, second: str, cause: str) -> InputError:
        return InputError(
            f"{folder.root} has labels in two formats that disagree: {first}, such as {found[first][0]}, and "
            f"{second}, such as {found[second][0]} ({cause.rstrip('.')}). {HOW_TO_STATE_FORMAT}."
        )

    readings = {}
    for format in formats:
        try:
            readings[format] = read_as(format)
            if fault := readings[format].notice(FAULT):
                raise InputError(fault.places[0])
        except InputError as error:
            other = next(other for other in formats if other != format)
            raise disagreement(other, format, str(error)) from None
    best = max(formats, key=lambda format: _fullness(readings[format]))
    for other in formats:
        if other != best and (cause := difference(readings[best], readings[other])):
            raise disagreement(best, other, cause)
    return readings[best]


def _fullness(dataset: Dataset) -> tuple[int, int, int]:
    return len(dataset.images), len(dataset.splits), len(set(dataset.boxes.image.tolist()))


def _read(folder: Folder, format: str, found: LabelFiles, stated: Description) -> Dataset:
    reading = Reading(folder, format, found.get(format, []), stated)
    for other in (other for other in found if other != format):
        how = "" if stated.format else f". {HOW_TO_STATE_FORMAT}"
        reading.pass_over(f"The {format} labels are read, and those in {other} format are not{how}", found[other])
    if stated.labels:
        elsewhere = [path for path in reading.label_files if not path.is_relative_to(stated.labels)]
        reading.pass_over(f"Label files outside {stated.labels} are passed over", elsewhere)
        reading.label_files = [path for path in reading.label_files if path.is_relative_to(stated.labels)]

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
