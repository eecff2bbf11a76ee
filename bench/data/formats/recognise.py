"""Finds the layout of a file or folder, and reads it in the format that it has."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from bench.data.dataset import Dataset, Notice
from bench.data.formats import (
    coco,
    collected,
    cvat,
    description,
    detection,
    dota,
    labelme,
    pairing,
    splits,
    visdrone,
    voc,
    yolo,
)
from bench.data.formats.comparing import difference
from bench.data.formats.description import Description, StatedSplits
from bench.data.formats.findings import FAULT, Faults, Findings
from bench.data.formats.folder import Folder
from bench.data.formats.layout import IMAGE_FOLDERS, LABEL_FOLDERS, SPLIT_WORDS, Sample, words
from bench.data.formats.plausibility import doubts_about_classes
from bench.data.formats.reading import Reading
from bench.data.images import is_image
from bench.errors import InputError
from bench.files import read_lines

VERSION = 2  # of the rules by which a folder is read; raise it when the same files may give other data

IMAGE_READERS = {"voc": voc.read, "yolo": yolo.read, "visdrone": visdrone.read, "labelme": labelme.read}
FILE_READERS = {"coco": coco.read_file, "aitod": coco.read_file, "cvat": cvat.read_file}
FILE_FORMATS = {".json": "coco", ".xml": "cvat"}
HOW_TO_STATE_FORMAT = "Say which to read with --format, or with the key 'format' in a data.yaml"


class NoLabels(InputError):
    """The folder is no dataset at all."""


def read(path: Path, format: str | None = None, splits: StatedSplits | None = None, published: bool = False) -> Dataset:
    """As `examine`, but a fault is an error."""
    dataset = examine(path, format, splits, published)
    faults = list(notice.places) if (notice := dataset.notice(FAULT)) else []
    if dataset.layout and dataset.layout.format == "yolo":  # its boxes are shares of the image's size
        faults += [image.fault for image in dataset.images if image.fault and not image.width]
    if faults:
        raise Faults(faults)
    return dataset


def examine(
    path: Path, format: str | None = None, splits: StatedSplits | None = None, published: bool = False
) -> Dataset:
    """Read all that can be read, and keep every fault in a notice.

    The `data.yaml` of a `published` set is not followed, since it describes its authors' last experiment.
    """
    suffix = path.suffix.lower() if path.is_file() else None
    if suffix in FILE_FORMATS and not splits and format in (None, FILE_FORMATS[suffix]):
        dataset = _lone_file(path, FILE_FORMATS[suffix])
    elif suffix in (".yaml", ".yml"):
        dataset = _described(path, format, splits)
    elif suffix in FILE_FORMATS:
        raise InputError(f"{path}: to state a format or splits, name the folder that holds this file.")
    elif path.is_dir():
        dataset = _folder(path, format, splits, published)
    else:
        raise InputError(
            f"{path}: a dataset is a folder, a data.yaml, a COCO file or CVAT's XML. "
            "For an archive, see 'bench data import'."
        )
    return dataset.with_notices(*_in_two_splits(dataset), *doubts_about_classes(dataset))


def _lone_file(path: Path, format: str) -> Dataset:
    """The labels alone, which is enough to score against."""
    findings = Findings()
    dataset = FILE_READERS[format](path, findings)
    return replace(dataset, notices=findings.notices)


def _described(path: Path, format: str | None, stated_splits: StatedSplits | None) -> Dataset:
    root = description.root_of(path)
    options = description.from_options(root, format, stated_splits)
    stated = description.read(path, is_named=True, with_splits=not options.splits).overridden(options)
    places = [place for places in stated.splits.values() for place in places]
    is_used = not places or any(place.is_relative_to(root.resolve()) or place.is_file() for place in places)
    folder = Folder(root, is_used)
    stated = _within(folder, stated)
    found = _label_files(folder, stated)
    if not found and stated.findings.faults:
        raise Faults(stated.findings.faults)
    if not stated.format and "yolo" in found:
        stated = replace(stated, format="yolo")  # that is what such a file describes, unless it says otherwise
    dataset = _best_reading(folder, found, dict.fromkeys(found, stated), stated)
    return replace(dataset, name=root.resolve().name if is_used else path.stem)


def _folder(path: Path, format: str | None, stated_splits: StatedSplits | None, published: bool) -> Dataset:
    root, saved = _unwrapped(path), description.saved(path)
    if not stated_splits:
        stated_splits = {
            split: [path.resolve() / each for each in own] for split, own in saved.get("splits", {}).items()
        }
    options = description.from_options(root, format or saved.get("format"), stated_splits, path)
    folder = Folder(root)
    options = _within(folder, options)
    found_files = [] if published else [each for each in folder.files if description.is_description(each)]
    own = _own_description([each for each in found_files if each.parent == root], folder, options)

    found = _label_files(folder, own if own.format else options)
    if not found and own.findings.faults:
        raise Faults(own.findings.faults)
    # A data.yaml that names no format describes YOLO's labels. For others it may be left over from a conversion.
    described_format = own.format or "yolo"
    by_format = {each: own if each == described_format else options for each in found}
    dataset = _best_reading(folder, found, by_format, own if own.format else options)
    assert dataset.layout
    if unfollowed := [str(each) for each in found_files if each != dataset.layout.description]:
        message = "Descriptions that are not followed; to follow one, name it in place of the folder"
        dataset = dataset.with_notices(Notice("layout", message, unfollowed))
    return replace(dataset, name=path.resolve().name)


def _own_description(paths: list[Path], folder: Folder, options: Description) -> Description:
    """That of the folder, with the options in force. Its faults count only if it turns out to apply."""
    try:
        first, *others = [description.read(path, False, not options.splits) for path in paths] or [options]
        for other in others:
            if replace(other, path=first.path) != first:
                raise InputError(
                    f"{first.path} and {other.path} both describe a dataset. Name the file in place of the folder."
                )
    except InputError as error:
        findings = Findings()
        findings.faults.append(str(error))
        return replace(options, findings=findings)
    return _within(folder, first).overridden(options)


def _within(folder: Folder, stated: Description) -> Description:
    """With its paths spelled as the folder's are. Those that lie beyond the root are added to the folder."""

    def spelled(place: Path) -> Path:
        if folder.is_used and (inside := folder.inside(place)):
            return inside
        if place.is_dir():
            folder.reach(place)
        elif place.suffix.lower() in collected.SUFFIXES:
            folder.reach(place.parent.parent if place.parent.name.lower() in LABEL_FOLDERS else place.parent)
        return place

    located = {split: [spelled(place) for place in places] for split, places in stated.splits.items()}
    for place in (place for places in located.values() for place in places):
        if place.is_file() and place.suffix.lower() not in collected.SUFFIXES:
            _reach_listed(folder, place)
    return replace(stated, splits=located, labels=stated.labels and spelled(stated.labels))


def _reach_listed(folder: Folder, list_file: Path) -> None:
    """A list may name images anywhere. If it cannot be read, that is reported where it is used."""
    with Findings().collecting():
        for _, line in read_lines(list_file):
            if (image := folder.as_written(line, list_file)) and image not in folder and is_image(image):
                folder.reach(image.parent)


def _label_files(folder: Folder, stated: Description) -> dict[str, list[Path]]:
    if not stated.splits:
        for path in splits.possible_lists(folder):
            if path.parent == folder.root and path.stem.lower() in SPLIT_WORDS:
                _reach_listed(folder, path)
    return detection.label_files(folder, stated.format)


def _best_reading(
    folder: Folder, found: dict[str, list[Path]], by_format: dict[str, Description], stated: Description
) -> Dataset:
    """Read the stated format, or else every one that is there. Then the fullest counts, if the others agree with it."""
    suffixes = {place.suffix.lower() for places in stated.splits.values() for place in places if place.is_file()}
    format = stated.format or next((FILE_FORMATS[suffix] for suffix in FILE_FORMATS if suffix in suffixes), None)
    if format:
        own = "coco" if format == "aitod" else format
        if own not in found and not suffixes & FILE_FORMATS.keys():
            others = f" It has labels in {' and '.join(found)} format." if found else ""
            raise NoLabels(f"{folder.root}: found no labels in {own} format.{others}")
        return _reading(folder, format, found, by_format.get(own, stated))
    if not found:
        raise NoLabels(f"{folder.root}: found no labels in COCO, VOC, YOLO, DOTA, VisDrone, labelme or CVAT format.")

    # Files that are for none of the images are no rival to those that are.
    formats = [each for each in found if each in FILE_READERS or any(folder.has_image(p.stem) for p in found[each])]
    formats = formats or list(found)
    if len(formats) == 1:
        return _reading(folder, formats[0], found, by_format[formats[0]])

    def disagreement(first: str, second: str, cause: str) -> InputError:
        return InputError(
            f"{folder.root} has labels in two formats that disagree: {first}, such as {found[first][0]}, and "
            f"{second}, such as {found[second][0]} ({cause.rstrip('.')}). {HOW_TO_STATE_FORMAT}."
        )

    readings = {}
    for each in formats:
        try:
            readings[each] = _reading(folder, each, found, by_format[each])
            if fault := readings[each].notice(FAULT):
                raise InputError(fault.places[0])
        except InputError as error:
            other = next(other for other in formats if other != each)
            raise disagreement(other, each, str(error)) from None
    best = max(
        formats, key=lambda each: (len(readings[each].images), len(readings[each].splits), _labelled(readings[each]))
    )
    for other in formats:
        if other != best and (cause := difference(readings[best], readings[other], lambda image: image.path)):
            raise disagreement(best, other, cause)
    return readings[best]


def _labelled(dataset: Dataset) -> int:
    return len(set(dataset.boxes.image.tolist()))


def _reading(folder: Folder, format: str, found: dict[str, list[Path]], stated: Description) -> Dataset:
    own = "coco" if format == "aitod" else format
    reading = Reading(folder, own, found.get(own, []), stated)
    for other in (other for other in found if other != own):
        how = "" if stated.format else f". {HOW_TO_STATE_FORMAT}"
        reading.pass_over(f"The {own} labels are read, and those in {other} format are passed over{how}", found[other])
    if stated.labels:
        elsewhere = [path for path in reading.label_files if not path.is_relative_to(stated.labels)]
        reading.pass_over(f"Label files outside {stated.labels} are passed over", elsewhere)
        reading.label_files = [path for path in reading.label_files if path.is_relative_to(stated.labels)]

    samples: list[Sample]
    if format in FILE_READERS:
        dataset, samples = collected.read(reading, FILE_READERS[format], xview_crops=format == "aitod")
    elif format == "dota":
        dataset, samples = dota.read(reading)
    elif samples := pairing.find_samples(reading):
        dataset = IMAGE_READERS[format](reading, samples)
    if not samples:
        raise Faults(
            reading.faults or [f"{folder.root}: found no split that has both images and {own} labels for them."]
        )
    return reading.finished(dataset, samples)


def _in_two_splits(dataset: Dataset) -> list[Notice]:
    splits_of = defaultdict(list)
    for image in dataset.images:
        if not image.fault and not image.window:
            splits_of[image.path].append(image.split)
    shared = [f"{path} ({' and '.join(own)})" for path, own in splits_of.items() if len(set(own)) > 1]
    return [Notice("two splits", f"{len(shared):,} images are given for more than one split", shared)] if shared else []


def _unwrapped(path: Path) -> Path:
    """Archives wrap their content in folders of no meaning."""
    inside = [each for each in path.iterdir() if not each.name.startswith((".", "__MACOSX", description.SAVED))]
    if len(inside) != 1 or not inside[0].is_dir() or inside[0].resolve() == path.resolve():
        return path
    name = inside[0].name.lower()
    last_words = words(name.removesuffix("-dev").removesuffix("_hbb"))[-1:]
    has_meaning = any(word in SPLIT_WORDS for word in last_words) or name in IMAGE_FOLDERS | LABEL_FOLDERS
    return path if has_meaning else _unwrapped(inside[0])
