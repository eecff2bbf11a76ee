"""The names of the classes: from lists, from a description or from the labels, and matched by name across them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.data.formats.findings import Findings
from bench.data.formats.folder import is_class_list, narrowed
from bench.data.formats.layout import CLASS_LISTS
from bench.data.formats.reading import Reading
from bench.data.formats.records import Place
from bench.errors import InputError
from bench.files import read_lines

type Levels = tuple[tuple[Path, ...], ...]  # lists of classes by folder, the nearest first


class Classes(NamedTuple):
    names: tuple[str, ...]
    label: np.ndarray  # of each box; -1 where its class is a fault
    ids: tuple[int, ...] | None  # the classes' numbers, if the dataset gives them any


def spelling(name: str) -> str:
    """What `small-vehicle`, `Small_Vehicle` and `SmallVehicle` have in common. The letters `a` and `A` stay apart."""
    name = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name))).strip()
    if len(name) < 2:
        return name
    joined = re.sub(r"(?<!\d)[\s_-]+|[\s_-]+(?!\d)", "", name)  # a separator between two digits stays
    return joined.casefold() or name


def united(lists: Sequence[Sequence[str]], findings: Findings) -> tuple[tuple[str, ...], list[np.ndarray]]:
    """One list for all, and where each list's names are in it. Two spellings are one class, unless a list has both."""
    apart = {key for names in lists for key, count in Counter(map(spelling, names)).items() if count > 1}
    positions: dict[str, int] = {}
    classes: list[str] = []
    labels = []
    merged = {}
    for names in lists:
        own = []
        for name in names:
            key = name if spelling(name) in apart else spelling(name)
            label = positions.setdefault(key, len(classes))
            if label == len(classes):
                classes.append(name)
            elif classes[label] != name:
                merged[name] = f"{name!r} is {classes[label]!r}"
            own.append(label)
        labels.append(np.array(own, dtype=int))
    findings.notice("classes", "Names that differ only in case or separators are one class", merged.values())
    return tuple(classes), labels


def by_name(reading: Reading, names: Sequence[str], place: Place) -> Classes:
    """For labels that name each box's class. A list gives the order, and without one it is that of the alphabet."""
    # The commonest spelling comes first, and so gives the class its name.
    found = [name for name, _ in Counter(names).most_common()]
    listed = reading.description.names or _listed_names(reading, found)
    classes, (_, *labels) = united([listed, *([name] for name in found)], reading)
    class_of = {name: classes[own[0]] for name, own in zip(found, labels, strict=True)}
    classes = classes[: len(set(listed))] if listed else tuple(sorted(classes))
    label_of = {name: label for label, name in enumerate(classes)}
    position = {name: label_of.get(own, -1) for name, own in class_of.items()}
    label = np.fromiter(map(position.__getitem__, names), int, len(names))
    for row in np.flatnonzero(label < 0).tolist():
        reading.faults.append(f"{place(row)}: the class {names[row]!r} is not in the folder's list of classes.")
    return Classes(classes, label, tuple(range(len(classes))) if listed else None)


def _listed_names(reading: Reading, found: list[str]) -> list[str]:
    """The first list. The others add those of their names that the labels use."""
    lists = _read_lists((path for path in reading.folder.files if path.name in CLASS_LISTS), reading)
    reading.class_lists += lists
    first, *others = list(lists.values()) or [[]]
    unlisted = set(map(spelling, found)) - set(map(spelling, first))
    added = {spelling(name): name for names in others for name in names if spelling(name) in unlisted}
    return [*first, *added.values()]


def numbered(reading: Reading, label_files: Iterable[Path | None]) -> tuple[tuple[str, ...], list[np.ndarray]] | None:
    """For labels that number their classes: the names and, for each file, where its numbers are among them."""
    folder, description = reading.folder, reading.description
    places = [folder.place(path).shared if path else None for path in label_files]
    lists_in = defaultdict(list)
    for path in filter(is_class_list, folder.files):
        lists_in[folder.place(path).shared].append(path)
    above = {place: _from_nearest(place, lists_in) for place in dict.fromkeys(places) if place is not None}
    if description.names and description.path:
        _refuse_repeats(description.names, description.path)
        nearest = (path for levels in above.values() if levels for path in levels[0])
        for path, names in _read_lists(nearest, reading).items():
            _check_against(description.names, description.path, names, path, reading)
        return tuple(description.names), [np.arange(len(description.names))] * len(places)

    distinct = list(dict.fromkeys(above.values()))
    wanted = [path for levels in distinct for paths in levels for path in paths]
    if not all(distinct):  # with no list above the labels, any will do, but for the one that comes with weights
        wanted += [path for paths in lists_in.values() for path in paths if path.name != "coco.names"]
    lists = _read_lists(wanted, reading)
    if not lists:
        return None
    if not all(name.isdecimal() for names in lists.values() for name in names):  # then `0`, `1`, `2` name nothing
        lists = {path: names for path, names in lists.items() if names != list(map(str, range(len(names))))}
    chosen = {levels: _chosen(levels, lists, reading) for levels in distinct}
    # Train's list gives the order, since its files come first.
    used = list(dict.fromkeys(chosen.values()))
    reading.class_lists += used
    classes, labels = united([lists[path] for path in used], reading)
    if len(classes) > max(map(len, labels)):
        reading.notice("classes", "Lists that name different classes are joined by name", used)
    labels_of = dict(zip(used, labels, strict=True))
    by_place = {place: labels_of[chosen[levels]] for place, levels in above.items()}
    return classes, [labels[0] if place is None else by_place[place] for place in places]


def _from_nearest(shared: tuple[str, ...], lists_in: dict[tuple[str, ...], list[Path]]) -> Levels:
    """The lists beside the labels of a folder, and then those of each folder above."""
    folders = (shared[:depth] for depth in range(len(shared), -1, -1))
    return tuple(tuple(lists_in[folder]) for folder in folders if folder in lists_in)


def _chosen(levels: Levels, lists: dict[Path, list[str]], reading: Reading) -> Path:
    """The nearest list. A labelling tool adds to its list as the work goes on, so a longer one may continue it."""
    readable = [[path for path in paths if path in lists] for paths in levels]
    readable = [paths for paths in readable if paths] or [list(lists)]
    nearest = narrowed(readable[0], lambda path: path.name in CLASS_LISTS)  # darknet's folder also has coco.names
    longest = max(nearest, key=lambda path: len(lists[path]))
    for other in readable[0]:
        if _starts_with(lists[longest], lists[other]):
            continue
        if other in nearest:
            reading.faults.append(f"{longest} and {other} number the classes differently. Keep the right one.")
        else:
            reading.pass_over(f"The names in {longest} are used, and not those in", [other])
    continuing = [path for paths in readable[1:] for path in paths if _starts_with(lists[path], lists[longest])]
    return max([longest, *continuing], key=lambda path: len(lists[path]))


def _starts_with(names: list[str], start: list[str]) -> bool:
    return list(map(spelling, names[: len(start)])) == list(map(spelling, start))


def _check_against(stated: list[str], description: Path, names: list[str], path: Path, reading: Reading) -> None:
    """A description may rename the classes. If it gives a name another number, one of the two is wrong."""
    numbers = {spelling(name): number for number, name in enumerate(stated)}
    for number, name in enumerate(names):
        if stated[number : number + 1] != [name] and numbers.get(spelling(name), number) != number:
            reading.faults.append(
                f"{description} gives {name!r} the number {numbers[spelling(name)]}, but {path} gives it {number}. "
                "Keep the right one."
            )
            return
    if names != stated[: len(names)]:
        reading.pass_over(f"The names in {description} are used, and not those in", [path])


def _read_lists(paths: Iterable[Path], reading: Reading) -> dict[Path, list[str]]:
    lists = {}
    for path in dict.fromkeys(paths):
        with reading.collecting():
            if names := [line for _, line in read_lines(path)]:
                _refuse_repeats(names, path)
                lists[path] = names
            else:
                reading.pass_over("Empty lists of classes are passed over", [path])
    return lists


def _refuse_repeats(names: Sequence[str], path: Path) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: two classes have the same name, {name!r}.")
