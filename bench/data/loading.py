"""From a dataset's name or path to the dataset."""

from pathlib import Path

from bench.data import catalogue, manifest
from bench.data.dataset import Dataset
from bench.data.formats import recognise
from bench.data.formats.choosing import NoLabels
from bench.data.formats.description import StatedSplits
from bench.data.formats.plausibility import IMPLAUSIBLE, doubts_about_splits
from bench.data.preparation import prepared, stamps
from bench.data.preparation.deriving import as_catalogued
from bench.data.preparation.preparing import load_named
from bench.data.splits.holdout import HELD_OUT, held_out
from bench.errors import InputError
from bench.progress import note
from bench.workspace import Location, Workspace


def is_name(source: Location, workspace: Workspace) -> bool:
    """Whether it is a dataset's name. That of a dataset which is missing gives way to a folder."""
    if not isinstance(source, str) or source not in catalogue.known(workspace):
        return False
    return not (Path(source).is_dir() and catalogue.how_to_get(source, workspace))


def read_dataset(
    source: Location, workspace: Workspace, *, format: str | None = None, splits: StatedSplits | None = None
) -> Dataset:
    """As `load_dataset`, but silent."""
    named = _named(source, workspace)
    if named is None:
        return manifest.with_verdict(recognise.read(Path(source).expanduser(), format, splits))
    if format or splits:
        raise InputError(f"{source} is prepared already, so a format or splits cannot be stated. Name its folder.")
    return load_named(*named)


def examine_dataset(
    source: Location, workspace: Workspace, *, format: str | None = None, splits: StatedSplits | None = None
) -> Dataset:
    """As `read_dataset`, but faults are kept in a notice, and an imported set is read from its files."""
    named = _named(source, workspace)
    if named is None:
        return manifest.with_verdict(recognise.examine(Path(source).expanduser(), format, splits))
    name, home = named
    if not _is_imported(name, home) or catalogue.how_to_get(name, home):
        return read_dataset(source, workspace, format=format, splits=splits)
    dataset = _examine_import(name, home, format, splits)
    classes = catalogue.known(home)[name].get("classes")
    return manifest.with_verdict(as_catalogued(dataset, classes) if classes else dataset)


def load_dataset(
    source: Location, workspace: Location = ".", *, format: str | None = None, splits: StatedSplits | None = None
) -> Dataset:
    """Read a dataset by its name, or from a folder, a `data.yaml`, a COCO file or CVAT's XML.

    `format` says which labels to read, and `splits` gives each split's lists, folders or files of labels.
    A named set is prepared first if it needs to be. Anything odd about the labels is printed, and kept in `notices`.
    """
    dataset = read_dataset(source, Workspace(workspace), format=format, splits=splits)
    for notice in dataset.notices:
        note(str(notice))
    return dataset


def load_for_training(source: Location, workspace: Location = ".") -> Dataset:
    """As `load_dataset`, with every image at hand, and a `train` and a `val` split for certain."""
    dataset = with_val_split(load_dataset(source, workspace).require_images())
    if obstacles := obstacles_to_training(dataset):
        raise InputError(f"{source}: {obstacles[0]}")
    if implausible := dataset.notice(IMPLAUSIBLE):
        raise InputError(f"{source} is not trained on, because its labels cannot be right. {implausible}")
    for notice in doubts_about_splits(dataset):
        note(str(notice))
    return dataset


def obstacles_to_training(dataset: Dataset) -> list[str]:
    if not {"train", "val"} <= set(dataset.splits):
        return ["training needs a split named 'train' with at least two images, of different scenes."]
    empty = [name for name in dataset.splits if not (dataset.split(name).boxes.area > 0).any()]
    return [f"the split {name!r} has no boxes." for name in empty]


def with_val_split(dataset: Dataset) -> Dataset:
    """The splits that training uses. Where there is no val split, one is held out, and that is printed."""
    split = held_out(dataset)
    if split is not dataset:
        note(str(split.notice(HELD_OUT)))
    return split


def _named(source: Location, workspace: Workspace) -> tuple[str, Workspace] | None:
    """The name and the workspace of a named set, or None for a path that exists."""
    if is_name(source, workspace):
        _refuse_namesake(str(source), workspace)
        return str(source), workspace
    path = Path(source).expanduser()
    if path.name in catalogue.known(workspace) and path.resolve().parent == workspace.prepared.resolve():
        return path.name, workspace
    if not path.exists():
        names = ", ".join(catalogue.known(workspace))
        raise InputError(f"{path}: no such file or folder, and no dataset of that name ({names}).")
    return prepared.named_at(path)


def _refuse_namesake(name: str, workspace: Workspace) -> None:
    """A folder of that name may be what was imported, or hold no labels at all. Otherwise either could be meant."""
    folder = Path(name)
    if not folder.is_dir() or workspace.root.resolve().is_relative_to(folder.resolve()):
        return
    if folder.resolve() in ((workspace.raw / name).resolve(), (workspace.prepared / name).resolve()):
        return
    copy = workspace.raw / name / name
    if list(copy.parent.glob("*/")) == [copy] and stamps.stamp(copy) == stamps.stamp(folder):
        return
    try:
        theirs = recognise.examine(folder).fingerprints
    except NoLabels:
        return
    except InputError:
        theirs = None
    if _is_imported(name, workspace):
        is_same = theirs == _examine_import(name, workspace).fingerprints
    else:
        is_same = (workspace.prepared / name).exists() and theirs == load_named(name, workspace).fingerprints
    if not is_same:
        raise InputError(
            f"{name!r} is both the folder {folder.resolve()} and a dataset of the workspace, and they differ. "
            f"Write ./{name} for the folder, or {workspace.prepared / name} for the dataset."
        )


def _is_imported(name: str, workspace: Workspace) -> bool:
    return not catalogue.known(workspace)[name].keys() & {"from", "scenes"}


def _examine_import(
    name: str, workspace: Workspace, format: str | None = None, splits: StatedSplits | None = None
) -> Dataset:
    published = catalogue.known(workspace)[name].get("format")
    return recognise.examine(workspace.raw / name, format or published, splits, bool(published))
