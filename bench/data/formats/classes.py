"""The names of the classes: from lists, from a description or from the labels, and matched by name across them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.data.formats.findings import Findings
from bench.data.formats.folder import Folder, is_class_list, narrowed
from bench.data.formats.layout import CLASS_LISTS
from bench.data.formats.reading import Reading
from bench.data.formats.records import Place
from bench.errors import InputError
from bench.files import read_lines


class Classes(NamedTuple):
    names: tuple[str, ...]
    label: np.ndarray  # of each box; -1 where its class is a fault
    ids: tuple[int, ...] | None  # the classes' numbers, if the dataset gives them any


def spelling(name: str) -> str:
    """What `small-vehicle`, `Small_Vehicle` and `SmallVehicle` have in common. The letters `a` and `A` stay apart."""
    name = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name))).strip()
    return re.sub(r"(?<!\d)[\s_-]+|[\s_-]+(?!\d)", "", name).casefold() or name if len(name) > 1 else name


def united(lists: Sequence[Sequence[str]], findings: Findings) -> tuple[tuple[str, ...], list[np.ndarray]]:
    """One list for all, and where each list's names are in it. Two spellings are one class, unless a list has both."""
    apart = {key for names in lists for key, count in Counter(map(spelling, names)).items() if count > 1}
    positions: dict[str, int] = {}
    classes: list[str] = []
    labels, merged = [], {}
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
    """For labels that name each box's class. Lists give the order, and without them it is that of the alphabet."""
    if reading.description.names:
        lists = [reading.description.names]
    else:
        by_path = _read_lists((path for path in reading.folder.files if path.name in CLASS_LISTS), reading)
        reading.class_lists += by_path
        lists = list(by_path.values())
    count = Counter(names)
    # The commonest spelling comes first, and so gives the class its name.
    found = [name for name, _ in count.most_common()]
    classes, labels = united([*lists, *([name] for name in found)], reading)
    position = {name: int(own[0]) for name, own in zip(found, labels[len(lists) :], strict=True)}
    if lists:
        classes = classes[: max(own.max() for own in labels[: len(lists)]) + 1]
        position = {name: label if label < len(classes) else -1 for name, label in position.items()}
    else:
        rank = {name: label for label, name in enumerate(sorted(classes))}
        position = {name: rank[classes[label]] for name, label in position.items()}
        classes = tuple(rank)
    label = np.fromiter(map(position.__getitem__, names), int, len(names))
    for row in np.flatnonzero(label < 0).tolist():
        reading.faults.append(f"{place(row)}: the class {names[row]!r} is not in the folder's list of classes.")
    return Classes(classes, label, tuple(range(len(classes))) if lists else None)


def numbered(reading: Reading, label_files: Iterable[Path | None]) -> tuple[tuple[str, ...], list[np.ndarray]] | None:
    """For labels that number their classes: the names and, for each file, where its numbers are among them."""
    folder, description = reading.folder, reading.description
    places = [folder.place(path).shared if path else None for path in label_files]
    paths = [path for path in folder.files if is_class_list(path)]
    nearest = {place: _nearest(place, paths, folder) for place in dict.fromkeys(places) if place is not None}
    if description.names and description.path:
        _refuse_repeats(description.names, description.path)
        beside = (path for place, own in nearest.items() for path in own if _nearness(path, place, folder) >= 0)
        for path, names in _read_lists(beside, reading).items():
            _check_against(description.names, description.path, names, path, reading)
        return tuple(description.names), [np.arange(len(description.names))] * len(places)

    lists = _read_lists((path for own in nearest.values() for path in own), reading)
    if not lists:
        return None
    chosen = {
        place: _longest([path for path in own if path in lists] or list(lists), lists, reading)
        for place, own in nearest.items()
    }
    # Train's list gives the order, since its files come first.
    used = list(dict.fromkeys(chosen.values()))
    reading.class_lists += used
    classes, labels = united([lists[path] for path in used], reading)
    labels_of = dict(zip(used, labels, strict=True))
    return classes, [labels[0] if place is None else labels_of[chosen[place]] for place in places]


def _nearest(shared: tuple[str, ...], lists: list[Path], folder: Folder) -> list[Path]:
    """The nearest lists above or beside the labels of a folder, or else all."""
    return narrowed(lists, lambda path: _nearness(path, shared, folder))


def _nearness(path: Path, shared: tuple[str, ...], folder: Folder) -> int:
    own = folder.place(path).shared
    return len(own) if shared[: len(own)] == own else -1


def _longest(paths: list[Path], lists: dict[Path, list[str]], reading: Reading) -> Path:
    """A labelling tool adds to its list as the work goes on, so one list may be the start of another."""
    longest, *others = sorted(paths, key=lambda path: -len(lists[path]))
    for other in others:
        if list(map(spelling, lists[other])) != list(map(spelling, lists[longest][: len(lists[other])])):
            reading.faults.append(f"{longest} and {other} number the classes differently. Keep the right one.")
    return longest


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
