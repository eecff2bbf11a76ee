"""The `data.yaml` that a folder holds. Nobody named it, so it may be a leftover."""

from dataclasses import replace
from pathlib import Path

from bench.data.dataset import Dataset, Notice
from bench.data.formats import description
from bench.data.formats.choosing import LabelFiles, best_reading
from bench.data.formats.findings import Findings, faults_of, with_fault
from bench.data.formats.folder import Folder
from bench.data.formats.reaching import within
from bench.data.formats.stated import Description
from bench.errors import InputError

HOW_TO_FOLLOW = "To follow the file, name it in place of the folder"


def chosen(paths: list[Path], folder: Folder, options: Description) -> Description:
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
        return within(folder, first)
    return Description(findings=findings)


def for_other_formats(own: Description, options: Description) -> Description:
    """A data.yaml numbers YOLO's classes. Beside other labels it may be a leftover, so only sound splits count."""
    if own.format and options.format in (None, own.format):
        return own.overridden(options)
    if own.splits and not own.findings.faults:
        return replace(own, names=None).overridden(options)
    return options


def held_against_the_folder(described: Dataset, folder: Folder, found: LabelFiles, options: Description) -> Dataset:
    """Beside labels that are not YOLO's, a data.yaml may be a leftover, so it must not change the folder's splits."""
    layout = described.layout
    if not layout or not layout.description or layout.format == "yolo" or faults_of(described):
        return described
    options = replace(options, format=options.format or layout.format)
    try:
        plain = best_reading(folder, found, options, options)
    except InputError:
        return described
    if faults_of(plain) or "train" not in plain.splits or len(plain.splits) < 2:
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


def with_unfollowed(dataset: Dataset, descriptions: list[Path]) -> Dataset:
    """One that lies deeper in the folder must not be the only thing that tells val from train."""
    assert dataset.layout
    root = dataset.layout.root.resolve()
    unfollowed = [path for path in descriptions if path != dataset.layout.description]
    if dataset.splits == ["all"]:
        for path in unfollowed:
            if _gives_splits(path, root):
                return with_fault(dataset, f"{path} gives splits, and the folder by itself has none. {HOW_TO_FOLLOW}.")
    if not unfollowed:
        return dataset
    message = "Descriptions that are not followed; to follow one, name it in place of the folder"
    return dataset.with_notices(Notice("layout", message, list(map(str, unfollowed))))


def _gives_splits(path: Path, root: Path) -> bool:
    try:
        stated = description.read(path, is_named=False)
    except InputError:
        return False
    divides = len(stated.splits) > 1 and len(set(stated.places)) > 1
    return divides and all(place.is_relative_to(root) for place in stated.places)
