"""Which split each image is in: by what the user states, or else by lists, or else by folders."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from pathlib import Path

from bench.data.formats.folder import Folder, Folders, Place
from bench.data.formats.layout import SPLIT_WORDS, SPLITS, plain_split_in, split_named
from bench.data.formats.lists import Splits, chosen_lists, is_in_usual_place, listed_images, possible_lists
from bench.data.formats.reading import Reading
from bench.data.formats.stated import HOW_TO_STATE_SPLITS
from bench.files import read_head

FIRST_WORD = re.compile("[A-Za-z]+")


def assign(reading: Reading, images: list[Path], absent: list[Path], labels_of: Mapping[Path, Path]) -> Splits:
    """`absent` are paths that stand for images which have labels and are not here."""
    stated = reading.description.splits
    if stated:
        return _completed(_from_sources(reading, stated, images, absent), reading)
    by_folder = _by_folder([*images, *absent], labels_of, reading.folder)
    if lists := chosen_lists(reading, absent, has_folders="all" not in by_folder):
        listed = _completed(_from_sources(reading, lists, images, absent), reading)
        if len(by_folder) > 1:
            _check_against_folders(listed, by_folder, reading)
        return listed
    if "all" in by_folder:
        _report_signs_of_splits(images, reading)
    else:
        _check_nested_folders(images, reading)
    return without_trainval(by_folder, lambda path: path.name)


def without_trainval[T](splits: dict[str, list[T]], identity: Callable[[T], Hashable]) -> dict[str, list[T]]:
    """In the order train, val, test. What `trainval` holds beyond one of train and val is the other."""
    if "all" in splits:
        return splits
    splits = dict(splits)
    both = splits.pop("trainval", [])
    for wanted, other in (("train", "val"), ("val", "train")):
        if both and not splits.get(wanted):
            taken = set(map(identity, splits.get(other, ())))
            if rest := [each for each in both if identity(each) not in taken]:
                splits[wanted] = rest
            break
    return {split: splits[split] for split in SPLITS if split in splits}


def check_against_lists(by_file: Splits, source: Mapping[Path, Path], reading: Reading) -> None:
    """Where the files of labels give the splits, lists such as `val.txt` must not say otherwise."""
    folder = reading.folder
    for path in possible_lists(folder):
        split = SPLIT_WORDS.get(path.stem.lower())
        if split not in by_file or not is_in_usual_place(path, folder):
            continue
        own = set(by_file[split])
        listed = listed_images(path, split, folder, [], [])
        if moved := next((image for image in listed if image in source and image not in own), None):
            reading.faults.append(
                f"{path} puts {moved} into {split}, but {source[moved]} has it. {HOW_TO_STATE_SPLITS}."
            )


def leave_out(reading: Reading, split: str, paths: Sequence[Path]) -> None:
    """For a split without any labels. A test split is often published so."""
    message = f"The split {split!r} has no label files and is left out"
    if split != "test" and (stated := reading.description.splits.get(split)):
        reading.faults.append(f"{stated[0]}: the {split} split has no image with labels in {reading.format} format.")
    else:
        reading.remark("unused", message)
    reading.pass_over(message, paths, quietly=True)


def _by_folder(paths: list[Path], labels_of: Mapping[Path, Path], folder: Folder) -> Splits:
    """By the image's folder, or else by that of its labels."""

    def sorted_by(split_of: Callable[[Place], str]) -> Splits:
        found = defaultdict(list)
        for path in paths:
            split = split_of(folder.place(path))
            if split == "all" and path in labels_of:
                split = split_of(folder.place(labels_of[path]))
            found[split].append(path)
        rest = found.pop("all", [])
        return dict(found) if any(path in labels_of for own in found.values() for path in own) else {"all": rest}

    plain = sorted_by(lambda place: place.split)
    if plain.keys() & {"train", "trainval"}:
        return plain
    # A folder such as `test_site` may be just a name. Beside `train_site`, it is a split.
    loose = sorted_by(_any_split_in)
    return loose if "train" in loose and len(loose) > 1 else plain


@cache
def _any_split_in(place: Place) -> str:
    return next(filter(None, map(split_named, reversed(place.folders))), "all")


def _check_nested_folders(images: list[Path], reading: Reading) -> None:
    """Beside `val`, the folder `train/flight_test_2` may be a flight of train, or a test split."""
    examples = {reading.folder.place(path): path for path in images}
    outer = {place: plain_split_in(place.folders) for place in examples}
    plain = set(outer.values()).intersection(SPLITS)
    if len(plain) < 2:
        return
    for place, split in outer.items():
        divides_train = (split, place.split) == ("train", "val") and "val" not in plain
        if split in plain and split != place.split and not divides_train:
            reading.faults.append(
                f"The folders of {examples[place]} name both {split} and {place.split}. {HOW_TO_STATE_SPLITS}."
            )


def _report_signs_of_splits(images: list[Path], reading: Reading) -> None:
    """The set is read as one split, though it may have several in a form that is not read."""
    folder = reading.folder
    tables = [
        path
        for path in folder.files
        if path.name.lower().endswith((".txt", ".csv", ".tsv"))
        and not folder.has_image(path.stem)
        and (split_named(path.stem) or "split" in path.stem.lower())
        and any(map(folder.has_image, re.split(r"""[\s,;/\\"']+""", read_head(path))))
    ]
    reading.pass_over(
        f"Tables that name images are passed over, since a list has one a line. {HOW_TO_STATE_SPLITS}", tables
    )
    examples = {SPLIT_WORDS.get(start[0].lower()): path for path in images if (start := FIRST_WORD.match(path.name))}
    examples.pop(None, None)
    if len(examples) > 1:
        message = f"The names of the images suggest splits, but no list or folder gives any. {HOW_TO_STATE_SPLITS}"
        reading.notice("layout", message, examples.values())


def _from_sources(reading: Reading, sources: Splits, images: list[Path], absent: list[Path]) -> Splits:
    folder = reading.folder
    splits: Splits = defaultdict(list)
    directories = {place.parts for places in sources.values() for place in places if place.is_dir()}
    photographs = _below(directories, images, folder)
    any_images = _below(directories, folder.images, folder)
    for split, places in sources.items():
        for place in places:
            if place.parts in directories:
                splits[split] += photographs[place.parts] or any_images[place.parts]
                continue
            reading.split_lists.setdefault(split, []).append(place)
            with reading.collecting():
                splits[split] += listed_images(place, split, folder, absent, reading.faults, reading.claims)
    return splits


def _below(directories: set[Folders], images: list[Path], folder: Folder) -> dict[Folders, list[Path]]:
    """The images below each directory. A duplicate there stands for its original."""
    wanted = set(images)
    duplicates = [path for path, original in folder.duplicates.items() if original in wanted]
    found: dict[Folders, dict[Path, None]] = defaultdict(dict)
    for depth in {len(parts) for parts in directories}:
        for path in (*images, *duplicates):
            found[path.parts[:depth]][folder.original(path)] = None
    return {parts: list(found[parts]) for parts in directories}


def _completed(splits: Splits, reading: Reading) -> Splits:
    """With each image once a split, and without trainval."""
    once = {}
    for split, paths in splits.items():
        seen = Counter(paths)
        repeated = (path for path, count in seen.items() if count > 1)
        reading.notice("repeated image", f"Images that are given twice for {split} count once", repeated)
        once[split] = list(seen)
    complete = without_trainval(once, lambda path: path)
    if both := reading.split_lists.pop("trainval", None):
        derived = "val" if once.get("train") else "train"
        reading.split_lists.setdefault(derived, []).extend(both)
    return complete


def _check_against_folders(listed: Splits, by_folder: Splits, reading: Reading) -> None:
    """Lists may divide a folder `train` into train and val. Where they contradict the folders, one is out of date."""
    members = {split: set(paths) for split, paths in listed.items()}
    for split, paths in listed.items():
        for path in paths:
            own = reading.folder.place(path).split
            if own in (split, "all", "trainval") or path in members.get(own, ()):
                continue
            if split in by_folder or (split, own) == ("train", "test"):
                reading.faults.append(
                    f"{reading.split_lists[split][0]} puts {path} into {split}, but its folder puts it into {own}. "
                    f"{HOW_TO_STATE_SPLITS}."
                )
                break
