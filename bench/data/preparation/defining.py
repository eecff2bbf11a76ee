"""Adds a derived, tiled or synthetic dataset to `data/datasets.yaml`, prepares it, and has DVC record it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.data import catalogue
from bench.data.catalogue import Entry
from bench.data.dataset import Dataset
from bench.data.formats.description import StatedSplits, root_of
from bench.data.formats.layout import SPLITS
from bench.data.loading import is_name, read_dataset
from bench.data.obtaining.manage import prepare_data
from bench.data.pixels.conversion import Conversion
from bench.data.preparation.preparing import ensure_prepared
from bench.data.splits.leakage import check_leaks
from bench.data.tiling import Tiling
from bench.errors import InputError
from bench.files import atomic
from bench.phrases import listed
from bench.progress import note
from bench.workspace import Location, Workspace

DEFAULT_SPLIT = "7:1:2"

type Names = str | Sequence[str]


def derive_data(
    source: Location,
    name: str,
    split: str | Sequence[float] | None = None,
    group: str | None = None,
    drop: Names = (),
    merge: Names | Mapping[str, str] = (),
    ignore: Names = (),
    workspace: Location = ".",
    *,
    scale: str | None = None,
    bands: str | Sequence[int] | None = None,
    format: str | None = None,
    splits: StatedSplits | None = None,
) -> Dataset:
    """Define and prepare a dataset with the images of `source`, and other splits, classes or scaling.

    Values are written as on the command line. `merge` may also map old names to new ones.
    """
    place = Workspace(workspace)
    changes: Entry = Conversion.parse(scale, bands).to_json()
    if split is not None or group is not None:
        changes["split"] = {"shares": _shares(DEFAULT_SPLIT if split is None else split)}
        if group is not None:
            changes["split"]["group"] = group
    classes = read_dataset(source, place, format=format, splits=splits).classes
    for key, value in (("drop", _classes(drop, classes)), ("ignore", _classes(ignore, classes))):
        if value:
            changes[key] = value
    if merge:
        changes["merge"] = _merges(merge, classes)
    if not (changes or format or splits):
        raise InputError("Say what to change, with --split, --drop, --merge, --ignore, --scale or --bands.")

    dataset = _defined(name, _origin(source, place, format, splits) | changes, place)
    if "split" in changes:
        note(check_leaks(dataset, place).sentence)
    for split_name in dataset.splits:
        present = set(dataset.split(split_name).boxes.label.tolist())
        if absent := [each for label, each in enumerate(dataset.classes) if label not in present]:
            note(f"The split {split_name!r} has no box of {listed(absent)}.")
    return dataset


def _shares(split: str | Sequence[float]) -> dict[str, float]:
    try:
        shares = [float(share) for share in (split.split(":") if isinstance(split, str) else split)]
    except ValueError:
        shares = []
    if len(shares) not in (2, 3) or not all(0 <= share < 1e12 for share in shares) or min(shares[:2]) == 0:
        raise InputError(f"A split gives the shares of train and val, and perhaps test, as in 7:1:2, not {split!r}.")
    return {name: int(share) if share.is_integer() else share for name, share in zip(SPLITS, shares, strict=False)}


def _classes(given: Names, classes: Sequence[str]) -> list[str]:
    """Commas separate names, unless the whole text is a class's name."""
    names = []
    for text in _texts(given):
        names += [text] if text in classes else [name.strip() for name in text.split(",")]
    return names


def _merges(given: Names | Mapping[str, str], classes: Sequence[str]) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {str(old): str(new) for old, new in given.items()}
    new_names: dict[str, str] = {}
    for text in _texts(given):
        olds, _, new = (part.strip() for part in text.rpartition("="))
        if not olds or not new:
            raise InputError(f"--merge takes classes and their new name, as in car,van=vehicle, not {text!r}.")
        for old in _classes(olds, classes):
            if new_names.setdefault(old, new) != new:
                raise InputError(f"The class {old!r} is merged into both {new_names[old]!r} and {new!r}.")
    return new_names


def tile_data(
    source: Location,
    size: int = 1024,
    gap: int = 200,
    drop_cut: bool = False,
    name: str | None = None,
    workspace: Location = ".",
    *,
    format: str | None = None,
    splits: StatedSplits | None = None,
) -> Dataset:
    """Define and prepare a tiled copy of a dataset, by default named `SOURCE-tiles-SIZE-GAP`."""
    place = Workspace(workspace)
    tiling = Tiling(size, gap, drop_cut)
    dataset = read_dataset(source, place, format=format, splits=splits)
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", dataset.name).strip("-_")[:50] or "data"
    entry = _origin(source, place, format, splits) | {"tile": vars(tiling)}
    return _defined(name or f"{stem}-tiles-{size}-{gap}", entry, place)


def synth_data(name: str | None = None, workspace: Location = ".", **preset: Any) -> Dataset:
    """Draw the catalogue's `synthetic` set or, given any of `Preset`'s values, one of your own."""
    if not preset and name in (None, "synthetic", "synthetic-easy"):
        return prepare_data(name or "synthetic", workspace=workspace)[0]
    name = name or "-".join(["synthetic", *(f"{key}{value}".replace(".", "_") for key, value in preset.items())])
    return _defined(name, {"scenes": preset}, Workspace(workspace))


def _origin(source: Location, workspace: Workspace, format: str | None, splits: StatedSplits | None) -> Entry:
    """The keys of a definition that say where its source is and how to read it, whatever the current folder."""
    if is_name(source, workspace):
        return {"from": source}
    path = Path(source).expanduser().absolute()
    root = workspace.root.resolve()
    if path.resolve().parent == workspace.prepared.resolve():
        return {"from": path.resolve().name}
    if root.is_relative_to(path.resolve()):
        raise InputError(f"The workspace lies within the dataset {path.resolve()}. Choose another with --workspace.")
    entry: Entry = {"from": f"./{_relative(path, root)}"}
    if format:
        entry["format"] = format
    if splits:
        folder = (path if path.is_dir() else root_of(path)).resolve()
        entry["splits"] = {
            split: [_relative(Path(each), folder) if Path(each).exists() else each for each in _texts(paths)]
            for split, paths in splits.items()
        }
    return entry


def _relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


def _texts(given: Location | Sequence[Location]) -> list[str]:
    return [str(each) for each in ([given] if isinstance(given, str | Path) else given)]


def _defined(name: str, entry: Entry, workspace: Workspace) -> Dataset:
    """A definition stays only if the dataset can be made."""
    catalogue.check_name(name)
    if Path(name).exists() and name not in catalogue.known(workspace):
        raise InputError(f"{name!r} names a file or folder here, so commands could mean either. Choose another name.")
    before = workspace.definitions.read_bytes() if workspace.definitions.exists() else None
    catalogue.define(name, entry, workspace)
    try:
        ensure_prepared(name, workspace)
    except BaseException:
        if before is None:
            workspace.definitions.unlink(missing_ok=True)
        else:
            with atomic(workspace.definitions) as partial:
                partial.write_bytes(before)
        raise
    return prepare_data(name, workspace=workspace.root)[0]
