"""From a dataset's name or path to the dataset."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from bench.data import catalogue, manifest, prepared
from bench.data.dataset import Dataset, Notice
from bench.data.deriving import as_catalogued, derive
from bench.data.formats import recognise
from bench.data.preset import Preset
from bench.data.tiling import Tiling
from bench.errors import InputError
from bench.files import atomic
from bench.progress import note
from bench.workspace import Location, Workspace

HELD_OUT = "held out"
DESCRIPTIVE = (
    *("about", "source", "licence", "citation", "counts", "protocol"),
    *("downloads", "base_url", "manual", "train_images"),
)


def is_name(source: Location, workspace: Workspace) -> bool:
    """A dataset's name wins over a folder of the same name, unless only the folder exists."""
    if not isinstance(source, str) or source not in catalogue.known(workspace):
        return False
    return not (Path(source).is_dir() and catalogue.how_to_get(source, workspace))


def read_dataset(source: Location, workspace: Workspace) -> Dataset:
    """As `load_dataset`, but silent."""
    if is_name(source, workspace):
        return manifest.with_verdict(_named(str(source), workspace))
    path = Path(source).expanduser()
    if not path.exists():
        names = ", ".join(catalogue.known(workspace))
        raise InputError(f"{path}: no such file or folder, and no dataset of that name ({names}).")
    if (path / prepared.BOXES).is_file() and path.resolve().parent.name == "prepared":
        return read_dataset(path.resolve().name, Workspace(path.resolve().parents[2]))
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


def ensure_prepared(name: str, workspace: Workspace) -> dict[str, Any]:
    """Make `data/prepared/NAME` if it is absent, or its source or definition has changed. Returns its record."""
    if instructions := catalogue.how_to_get(name, workspace):
        raise InputError(instructions)
    everything, folder = catalogue.known(workspace), workspace.prepared / name
    made_from: dict[str, Any] = {key: value for key, value in everything[name].items() if key not in DESCRIPTIVE}
    if made_from.get("from") in everything:
        made_from["parent"] = ensure_prepared(made_from["from"], workspace)["made_from"]
    elif source := catalogue.source_of(name, workspace):
        made_from["stamp"] = prepared.stamp(source)

    with FileLock(workspace.cache / f"{name}.lock"):
        record = prepared.open_record(folder)
        if record is None and folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} holds files that bench did not make. Move them away: this folder is rebuilt.")
        if record is None or record["made_from"] != made_from:
            with atomic(folder) as partial:
                _check_definition(name, made_from, workspace)
                _make(name, made_from, partial, workspace)
                shutil.rmtree(folder, ignore_errors=True)
            record = prepared.open_record(folder)
    assert record is not None
    return record


def _check_definition(name: str, entry: dict[str, Any], workspace: Workspace) -> None:
    try:
        Tiling(**entry.get("tile", {})), Preset(**entry.get("scenes", {}))
    except (TypeError, IndexError) as error:
        raise InputError(f"{workspace.definitions}: {name!r} has an unknown key or a bad value ({error}).") from None


def _make(name: str, entry: dict[str, Any], folder: Path, workspace: Workspace) -> None:
    if "scenes" in entry:
        from bench.data import synthetic  # brings OpenCV, which reading and scoring do without

        synthetic.write(Preset(**entry["scenes"]), folder)
        prepared.write_record(folder, entry)
        return
    if "from" in entry:
        parent = entry["from"] if "parent" in entry else workspace.root / entry["from"]
        dataset = derive(read_dataset(parent, workspace), entry)
    else:
        dataset = recognise.read(workspace.raw / name, entry.get("format"))
        dataset = as_catalogued(dataset, entry["classes"]) if "classes" in entry else dataset
    prepared.write(folder, dataset, entry, workspace.root)


def _named(name: str, workspace: Workspace) -> Dataset:
    record, folder = ensure_prepared(name, workspace), workspace.prepared / name
    if "scenes" in record["made_from"]:
        return recognise.read(folder, "voc")
    dataset = prepared.read(folder, record, workspace.root)
    return replace(dataset, protocol=catalogue.known(workspace)[name].get("protocol", dataset.protocol))
