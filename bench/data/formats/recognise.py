"""Finds the layout of a file or folder, and reads it in the format that it has."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from bench.data.dataset import Dataset, Notice
from bench.data.formats import description, detection, lists, own_description
from bench.data.formats.choosing import LabelFiles, best_reading
from bench.data.formats.description import StatedSplits
from bench.data.formats.findings import Faults, Findings, faults_of
from bench.data.formats.folder import Folder
from bench.data.formats.layout import IMAGE_FOLDERS, LABEL_FOLDERS, SPLIT_WORDS, words
from bench.data.formats.plausibility import doubts_about_classes
from bench.data.formats.reaching import reach_listed, within
from bench.data.formats.records import without_gc
from bench.data.formats.registry import FORMATS, FilePerSplit
from bench.data.formats.stated import Description
from bench.errors import InputError

VERSION = 2  # of the rules by which a folder is read; raise it when the same files may give other data


def read(path: Path, format: str | None = None, splits: StatedSplits | None = None, published: bool = False) -> Dataset:
    """As `examine`, but a fault is an error."""
    dataset = examine(path, format, splits, published)
    faults = faults_of(dataset)
    if dataset.layout and dataset.layout.format == "yolo":  # its boxes are shares of the image's size
        faults += [image.fault for image in dataset.images if image.fault and not image.width]
    if faults:
        raise Faults(faults)
    return dataset


@without_gc()
def examine(
    path: Path, format: str | None = None, splits: StatedSplits | None = None, published: bool = False
) -> Dataset:
    """Read all that can be read, and keep every fault in a notice.

    The `data.yaml` of a `published` set is not followed, since it describes its authors' last experiment.
    """
    format = format.lower() if format else None
    file_format = detection.format_of_split_file(path) if path.is_file() else None
    if file_format and not splits and format in (None, file_format):
        dataset = _lone_file(path, file_format)
    elif path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
        dataset = _described(path, format, splits)
    elif file_format:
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
    reader = FORMATS[format]
    assert isinstance(reader, FilePerSplit)
    dataset = reader.read(path, findings)
    return replace(dataset, notices=findings.notices)


def _described(path: Path, format: str | None, stated_splits: StatedSplits | None) -> Dataset:
    root = description.root_of(path)
    options = description.from_options(root, format, stated_splits)
    stated = description.read(path, is_named=True, with_splits=not options.splits).overridden(options)
    places = stated.places
    is_used = not places or any(place.is_relative_to(root.resolve()) or place.is_file() for place in places)
    folder = Folder(root, is_used)
    stated = within(folder, stated)
    found = _label_files(folder, stated)
    if not found and stated.findings.faults:
        raise Faults(stated.findings.faults)
    if not stated.format and "yolo" in found:
        stated = replace(stated, format="yolo")  # that is what such a file describes, unless it says otherwise
    dataset = best_reading(folder, found, stated, stated)
    return replace(dataset, name=root.resolve().name if is_used else path.stem)


def _folder(path: Path, format: str | None, stated_splits: StatedSplits | None, published: bool) -> Dataset:
    root = _unwrapped(path)
    saved = description.saved(path)
    if not stated_splits:
        stated_splits = {
            split: [path.resolve() / each for each in own] for split, own in saved.get("splits", {}).items()
        }
    options = description.from_options(root, format or saved.get("format"), stated_splits, path)
    folder = Folder(root)
    options = within(folder, options)
    found_files = [] if published else [each for each in folder.files if description.is_description(each)]
    own = own_description.chosen([each for each in found_files if each.parent == root], folder, options)

    stated = own.overridden(options)
    found = _label_files(folder, stated)
    if not found and own.findings.faults:
        raise Faults(own.findings.faults)
    dataset = best_reading(folder, found, stated, own_description.for_other_formats(own, options))
    if own.splits and not own.format and not folder.outside:
        dataset = own_description.held_against_the_folder(dataset, folder, found, options)
    return replace(own_description.with_unfollowed(dataset, found_files), name=path.resolve().name)


def _label_files(folder: Folder, stated: Description) -> LabelFiles:
    if not stated.splits:
        for path in lists.possible_lists(folder):
            if path.parent == folder.root and path.stem.lower() in SPLIT_WORDS:
                reach_listed(folder, path)
    return detection.label_files(folder, stated.format)


def _in_two_splits(dataset: Dataset) -> list[Notice]:
    splits_of = defaultdict(list)
    for image in dataset.images:
        if not image.fault and not image.window:
            splits_of[image.path].append(image.split)
    shared = [f"{path} ({' and '.join(own)})" for path, own in splits_of.items() if len(set(own)) > 1]
    if not shared:
        return []
    return [Notice("two splits", f"{len(shared):,} images are given for more than one split", shared)]


def _unwrapped(path: Path) -> Path:
    """Archives wrap their content in folders of no meaning."""
    inside = [each for each in path.iterdir() if not each.name.startswith((".", "__MACOSX", description.SAVED))]
    if len(inside) != 1 or not inside[0].is_dir() or inside[0].resolve() == path.resolve():
        return path
    name = inside[0].name.lower()
    last_words = words(name.removesuffix("-dev").removesuffix("_hbb"))[-1:]
    has_meaning = any(word in SPLIT_WORDS for word in last_words) or name in IMAGE_FOLDERS | LABEL_FOLDERS
    return path if has_meaning else _unwrapped(inside[0])
