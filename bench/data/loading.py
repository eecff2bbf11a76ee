"""From a dataset's name or path to the dataset."""

from pathlib import Path

from bench.data import catalogue, manifest, prepared
from bench.data.dataset import Dataset, Notice
from bench.data.formats import recognise
from bench.data.preparing import load_named
from bench.errors import InputError
from bench.progress import note
from bench.workspace import Location, Workspace

HELD_OUT = "held out"


def is_name(source: Location, workspace: Workspace) -> bool:
    """A dataset's name wins over a folder of the same name, unless only the folder exists."""
    if not isinstance(source, str) or source not in catalogue.known(workspace):
        return False
    return not (Path(source).is_dir() and catalogue.how_to_get(source, workspace))


def read_dataset(source: Location, workspace: Workspace) -> Dataset:
    """As `load_dataset`, but silent."""
    if is_name(source, workspace):
        return load_named(str(source), workspace)
    path = Path(source).expanduser()
    if not path.exists():
        names = ", ".join(catalogue.known(workspace))
        raise InputError(f"{path}: no such file or folder, and no dataset of that name ({names}).")
    if named := prepared.named_at(path):
        return load_named(*named)
    return manifest.with_verdict(recognise.read(path))


def load_dataset(source: Location, workspace: Location = ".") -> Dataset:
    """Read a dataset by its name, or from a folder, a `data.yaml` or a COCO file.

    A named set is prepared first if it needs to be. Anything odd about the labels is printed, and kept in `notices`.
    """
    dataset = read_dataset(source, Workspace(workspace))
    for notice in dataset.notices:
        note(str(notice))
    return dataset


def load_for_training(source: Location, workspace: Location = ".") -> Dataset:
    """As `load_dataset`, with every image at hand, and a `train` and a `val` split for certain."""
    dataset = with_val_split(load_dataset(source, workspace).require_images())
    if not {"train", "val"} <= set(dataset.splits):
        raise InputError(f"{source}: training needs at least two images in a split named 'train'.")
    for name in dataset.splits:
        if not (dataset.split(name).boxes.area > 0).any():
            raise InputError(f"{source}: the split {name!r} has no boxes.")
    return dataset


def with_val_split(dataset: Dataset) -> Dataset:
    """Where there is none, hold out the last fifth of the training scenes."""
    scenes = list(dict.fromkeys(image.path for image in dataset.images if image.split in ("train", "all")))
    if "val" in dataset.splits or len(scenes) < 2:
        return dataset
    # A block and not a random draw, because neighbouring files are often near-identical frames.
    held_out = max(1, len(scenes) // 5)
    split = dict.fromkeys(scenes[:-held_out], "train") | dict.fromkeys(scenes[-held_out:], "val")
    splits = [image.split if image.split == "test" else split[image.path] for image in dataset.images]
    message = f"There is no val split, so the last {held_out:,} of {len(scenes):,} training images, by name, are one"
    note(str(notice := Notice(HELD_OUT, message)))
    return dataset.with_splits(splits).with_notices(notice)
