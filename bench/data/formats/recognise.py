"""Finds the layout of a file or folder, and reads it in the format that it has."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bench.data.dataset import Dataset, Notice
from bench.data.formats import collected, description, detection, splits
from bench.data.formats.choosing import FILE_FORMATS, FILE_READERS, LabelFiles, best_reading
from bench.data.formats.description import Description, StatedSplits
from bench.data.formats.findings import Faults, Findings, faults_of, with_fault
from bench.data.formats.folder import Folder
from bench.data.formats.layout import IMAGE_FOLDERS, LABEL_FOLDERS, SPLIT_WORDS, words
from bench.data.formats.plausibility import doubts_about_classes
from bench.data.images import is_image
from bench.errors import InputError
from bench.files import read_lines

VERSION = 2  # of the rules by which a folder is read; raise it when the same files may give other data
HOW_TO_FOLLOW = "To follow the file, name it in place of the folder"


def read(path: Path, format: str | None = None, splits: StatedSplits | None = None, published: bool = False) -> Dataset:
    """As `examine`, but a fault is an error."""
    dataset = examine(path, format, splits, published)
    faults = faults_of(dataset)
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
    format = format.lower() if format else None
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
    places = stated.places
    is_used = not places or any(place.is_relative_to(root.resolve()) or place.is_file() for place in places)
    folder = Folder(root, is_used)
    stated = _within(folder, stated)
    found = _label_files(folder, stated)
    if not found and stated.findings.faults:
        raise Faults(stated.findings.faults)
    if not stated.format and "yolo" in found:
        stated = replace(stated, format="yolo")  # that is what such a file describes, unless it says otherwise
    dataset = best_reading(folder, found, stated, stated)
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

    stated = own.overridden(options)
    found = _label_files(folder, stated)
    if not found and own.findings.faults:
        raise Faults(own.findings.faults)
    dataset = best_reading(folder, found, stated, _for_other_formats(own, options))
    if own.splits and not own.format and not folder.outside:
        dataset = _held_against_the_folder(dataset, folder, found, options)
    return replace(_with_unfollowed(dataset, found_files), name=path.resolve().name)


def _own_description(paths: list[Path], folder: Folder, options: Description) -> Description:
    """That of the folder. Its faults count only if it turns out to apply."""
    findings = Findings()
    with findings.collecting():
        candidates = [description.read(path, is_named=False, with_splits=not options.splits) for path in paths]
        telling = [each for each in candidates if each.names or each.splits]
        first, *others = telling or candidates or [Description()]
        for other in others:
            if replace(other, path=first.path) != first:
                raise InputError(
                    f"{first.path} and {other.path} both describe a dataset. Name the file in place of the folder."
                )
        return _within(folder, first)
    return Description(findings=findings)


def _held_against_the_folder(described: Dataset, folder: Folder, found: LabelFiles, options: Description) -> Dataset:
    """Beside labels that are not YOLO's, a data.yaml may be a leftover, so it must not change the folder's splits."""
    layout = described.layout
    if not layout or not layout.description or layout.format == "yolo" or faults_of(described):
        return described
    options = replace(options, format=options.format or layout.format)
    try:
        plain = best_reading(folder, found, options, options)
    except InputError:
        return described
    if faults_of(plain) or len(plain.splits) < 2 or "train" not in plain.splits:
        return described
    for split in described.splits:
        one, other = ({image.path for image in each.images if image.split == split} for each in (described, plain))
        if one != other:
            return with_fault(
                described,
                f"{layout.description} and the lists or folders of {folder.root} give different {split} splits. "
                f"{HOW_TO_FOLLOW}, or give it 'format: {layout.format}'. Otherwise move it away.",
            )
    return described if plain.splits == described.splits else plain


def _with_unfollowed(dataset: Dataset, descriptions: list[Path]) -> Dataset:
    """One that lies deeper in the folder must not be the only thing that tells val from train."""
    assert dataset.layout
    root = dataset.layout.root.resolve()
    unfollowed = [path for path in descriptions if path != dataset.layout.description]
    for path in unfollowed if dataset.splits == ["all"] else ():
        with suppress(InputError):
            stated = description.read(path, is_named=False)
            if len(stated.splits) > 1 and all(place.is_relative_to(root) for place in stated.places):
                return with_fault(dataset, f"{path} gives splits, and the folder by itself has none. {HOW_TO_FOLLOW}.")
    if not unfollowed:
        return dataset
    message = "Descriptions that are not followed; to follow one, name it in place of the folder"
    return dataset.with_notices(Notice("layout", message, list(map(str, unfollowed))))


def _for_other_formats(own: Description, options: Description) -> Description:
    """A data.yaml numbers YOLO's classes. Beside other labels it may be a leftover, so only sound splits count."""
    if own.format and options.format in (None, own.format):
        return own.overridden(options)
    return replace(own, names=None).overridden(options) if own.splits and not own.findings.faults else options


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
    stated = replace(stated, splits=located, labels=stated.labels and spelled(stated.labels))
    for place in stated.places:
        if place.is_file() and place.suffix.lower() not in collected.SUFFIXES:
            _reach_listed(folder, place)
    return stated


def _reach_listed(folder: Folder, list_file: Path) -> None:
    """A list may name images anywhere. If it cannot be read, that is reported where it is used."""
    with Findings().collecting():
        for _, line in read_lines(list_file):
            if (image := folder.as_written(line, list_file)) and image not in folder and is_image(image):
                folder.reach(image.parent)


def _label_files(folder: Folder, stated: Description) -> LabelFiles:
    if not stated.splits:
        for path in splits.possible_lists(folder):
            if path.parent == folder.root and path.stem.lower() in SPLIT_WORDS:
                _reach_listed(folder, path)
    return detection.label_files(folder, stated.format)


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
