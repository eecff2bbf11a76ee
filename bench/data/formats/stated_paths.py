"""Where the paths of a `data.yaml` lead. Such files outlive moves and copies, so a path may need mending."""

import filecmp
import os
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from bench.data.formats.findings import Findings
from bench.data.pixels.images import is_image
from bench.files import files_below

type Entries = list[tuple[str, str]]  # a split, and a path as it is written


class Moved(NamedTuple):
    path: Path
    dropped: tuple[str, ...]  # the named folders at the start of the written path that had to go


def as_path(entry: str) -> Path:
    path = Path(entry.replace("\\", "/"))
    return path.expanduser() if path.parts[:1] == ("~",) else path


def absolute(base: Path, entry: str | Path) -> Path:
    """Links below `base` are kept, since labels lie beside a linked folder of images and not beside its target."""
    return Path(os.path.normpath(base.resolve() / as_path(str(entry))))


def located(
    entries: Entries, root: Path, description: Path, is_roboflows: bool, findings: Findings
) -> dict[str, list[Path]]:
    """A path that exists is taken as written. One that does not is looked for below the root, by its ending."""
    written = {entry: absolute(root, entry) for _, entry in entries}
    moved = {entry: _moved(entry, root) for _, entry in entries}
    # If the set was moved, all of its paths lost the same start. A path that alone did leads to another set.
    origins = {found.dropped for entry, found in moved.items() if found and not written[entry].exists()}
    origins -= {(), (root.resolve().name,)}
    in_place = {split for split, entry in entries if written[entry].exists()}
    # Users who point train and val at a machine's own folder often leave test as it was.
    lost_both = {"train", "val"} <= {split for split, _ in entries} - in_place
    was_moved = len(origins) < 2 and (lost_both or not in_place)

    splits: dict[str, list[Path]] = {}
    for split, entry in entries:
        place = written[entry]
        here = moved[entry]
        said = f"{description}: {split} is {entry!r}, which"
        if place.exists() and here and not here.dropped and not here.path.samefile(place):
            if not is_roboflows:
                findings.faults.append(
                    f"{said} is {place}, but Roboflow would mean {here.path}. Give the whole path, or drop the '../'."
                )
            place = here.path
        elif not place.exists() and here:
            if here.dropped[-1:] not in ((), (root.resolve().name,)) and not was_moved:
                findings.faults.append(f"{said} does not exist. If {here.path} is meant, write that.")
            place = here.path
        if place.exists():
            splits.setdefault(split, []).append(place)
        elif split == "test" or (is_roboflows and entry == "../valid/images"):  # Roboflow writes it in any case
            findings.notice("unused", f"The {split} split {entry!r} does not exist and is left out", [description])
        else:
            findings.faults.append(f"{said} does not exist, as written or below {root}.")
    return splits


def in_a_copy(entries: Entries, root: Path, description: Path, findings: Findings) -> Entries | None:
    """The paths from the description's own folder, if all of them lead to another that this one is a copy of."""
    folder = description.parent.resolve()
    own = []
    originals = set()
    for split, entry in entries:
        place = absolute(root, entry)
        here = _moved(entry, folder)
        if not place.exists():
            own.append((split, entry))
            continue
        if not here or place.resolve().is_relative_to(folder) or here.path.samefile(place):
            return None
        ending = here.path.relative_to(folder)
        own.append((split, ending.as_posix()))
        originals.add(Path(*place.parts[: -len(ending.parts)]))
    if len(originals) != 1:
        return None
    (original,) = originals
    if folder.is_relative_to(original) and ".." in "".join(entry for _, entry in entries):
        return None  # Roboflow's spelling, which `located` deals with
    is_imported = any(above.parts[-2:] == ("data", "raw") for above in folder.parents)
    if not is_imported and (changed := _first_difference(folder, original)):
        findings.faults.append(
            f"{description} describes {original}, which differs from {folder} in {changed}. "
            "To read that one, name the file in place of its folder. To read this one, correct its paths."
        )
    return own


def _first_difference(copy: Path, original: Path) -> Path | None:
    for path in files_below(copy):
        twin = original / path.relative_to(copy)
        if is_image(path):
            is_same = twin.is_file() and path.is_file() and twin.stat().st_size == path.stat().st_size
        else:
            is_label = path.suffix.lower() in (".txt", ".xml", ".json")
            is_same = not is_label or (twin.is_file() and filecmp.cmp(path, twin, shallow=False))
        if not is_same:
            return path.relative_to(copy)
    return None


def _moved(entry: str, root: Path) -> Moved | None:
    """The longest ending of the path that exists below the root. Roboflow's paths start with a stray "../"."""
    written = PureWindowsPath(entry)  # splits at either kind of slash
    parts = [part for part in written.parts if part != ".."]
    first = 1 if written.anchor else 0
    for start in range(first, len(parts)):
        if root.joinpath(*parts[start:]).exists():
            return Moved(absolute(root, Path(*parts[start:])), tuple(parts[:start]))
    return None
