"""Which images a folder holds, in which splits, and where their label files are."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from bench.data import images
from bench.data.dataset import Boxes, Dataset, Image, Notice
from bench.errors import InputError
from bench.files import files_below, read_lines

IMAGE_FOLDERS = frozenset({"images", "jpegimages", "img", "imgs"})
LABEL_FOLDERS = frozenset({"labels", "annotations", "xml", "xmls", "labeltxt"})
CLASS_LISTS = ("classes.txt", "classes.names", "obj.names")
SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

Splits = dict[str, list[Path]]


class Sample(NamedTuple):
    image: Image
    labels: Path | None


def words(name: str) -> list[str]:
    return re.findall("[a-z]+", name.lower())


@cache
def split_in(folders: tuple[str, ...]) -> str:
    """The split that the innermost folder such as `train2017` or `VisDrone2019-DET-test-dev` names, or else `all`."""
    endings = (words(folder.lower().removesuffix("-dev").removesuffix("_hbb"))[-1:] for folder in reversed(folders))
    return next((SPLIT_WORDS[word] for ending in endings for word in ending if word in SPLIT_WORDS), "all")


@cache
def _has_role(folders: tuple[str, ...], roles: frozenset[str]) -> bool:
    return any(folder.lower() in roles for folder in folders)


@cache
def _without_roles(folders: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(folder for folder in folders if folder.lower() not in IMAGE_FOLDERS | LABEL_FOLDERS)


def missing(path: Path, labels: Path, split: str) -> Image:
    return Image(
        path.stem, path, 0, 0, split, fault=f"{labels}: there is no image named {path.stem!r} for these labels."
    )


class Folder:
    def __init__(self, root: Path) -> None:
        self.root, self.files, self.depth = root, files_below(root), len(root.parts)
        self.notices: list[Notice] = []
        self.all_images = [path for path in self.files if images.is_image(path)]
        # Where images have a folder of their own, the others are masks, previews and the like.
        own = [path for path in self.all_images if _has_role(self.folders(path), IMAGE_FOLDERS)]
        self.images = own or self.all_images

    def folders(self, path: Path) -> tuple[str, ...]:
        return path.parts[self.depth : -1]

    def split_of(self, path: Path) -> str:
        return split_in(self.folders(path))

    def notice(self, kind: str, message: str, places: Iterable[object]) -> None:
        if listed := [str(place) for place in places]:
            self.notices.append(Notice(kind, message, listed))

    def class_list(self) -> list[str] | None:
        path = next((path for path in self.files if path.name in CLASS_LISTS), None)
        return [line for _, line in read_lines(path)] if path else None

    def label_files(self, suffix: str) -> list[Path]:
        """The files of this kind that have an image's name or lie in a folder of labels."""
        return [
            path
            for path in self.files
            if path.name.lower().endswith(suffix)
            and path.name not in CLASS_LISTS
            and (path.stem in self.by_name or (self._is_among_labels(path) and not self._is_a_list(path)))
        ]

    @cached_property
    def by_name(self) -> dict[str, list[Path]]:
        """The images, under their names with and without the suffix."""
        by_name = defaultdict(list)
        for path in self.images:
            by_name[path.stem].append(path)
            by_name[path.name].append(path)
        return dict(by_name)

    def find(self, entry: str, place: str, split: str | None = None) -> Path | None:
        """The image that a list or a record names. Such names outlive moves, so the longest ending that fits counts."""
        parts = PureWindowsPath(entry).parts  # splits at either kind of slash
        matches = self.by_name.get(parts[-1], []) if parts else []
        for depth in range(2, len(parts) + 1):
            matches = [path for path in matches if path.parts[-depth:-1] == parts[-depth:-1]] or matches
        if len(matches) > 1:
            matches = [path for path in matches if self.split_of(path) == split] or matches
        if len(matches) > 1:
            raise InputError(f"{place}: {entry!r} could be {matches[0]} or {matches[1]}.")
        return matches[0] if matches else None

    def listed(self, list_file: Path, split: str) -> list[Path]:
        found = []
        for number, line in read_lines(list_file):
            if not (path := self.find(line, f"{list_file}, line {number}", split)):
                raise InputError(f"{list_file}, line {number}: {line!r} is not an image below {self.root}.")
            found.append(path)
        return found

    def split_lists(self) -> Splits:
        """From files such as `ImageSets/Main/train.txt`, if there are any."""
        beside = (path.parent for path in self.files if path.parts[-3:-1] == ("ImageSets", "Main"))
        for folder in (*dict.fromkeys(beside), self.root):
            lists = {SPLIT_WORDS[word]: path for word in SPLIT_WORDS if (path := folder / f"{word}.txt").is_file()}
            if "train" not in lists and (folder / "trainval.txt").is_file():
                lists = {"train": folder / "trainval.txt"} | lists
            if lists:
                return {split: self.listed(path, split) for split, path in lists.items()}
        return {}

    def samples(self, suffix: str, splits: Splits | None = None) -> list[Sample]:
        """Each image with its label file, by split. An image without one is background."""
        labels = self._by_key(self.label_files(suffix), "label the same image")
        pictures = self._by_key(self.images, "would share one label file")
        orphans = [path for key, path in labels.items() if key not in pictures]
        if splits := splits or self.split_lists():
            self.notice("unused", "Label files without an image are in no split, and are left out", orphans)
        else:
            splits = self.by_folder([*self.images, *orphans])
        used, lost = {path for paths in splits.values() for path in paths}, set(orphans)
        self.notice("unused", "Images that are in no split are left out", (p for p in self.images if p not in used))

        samples = []
        for split, paths in splits.items():
            pairs = {path: labels.get(self._key(path)) for path in sorted(paths, key=lambda path: path.parts)}
            if not any(pairs.values()):
                self.notices.append(Notice("unused", f"The split {split!r} has no label files and is left out"))
                continue
            self.notice("background", "Images without a label file are background", (p for p in pairs if not pairs[p]))
            for path, own in pairs.items():
                image = missing(path.with_suffix(".jpg"), path, split) if path in lost else images.describe(path, split)
                samples.append(Sample(image, own))
        if not samples:
            raise InputError(f"{self.root}: found no image with a {suffix} label file of the same name.")
        return samples

    def by_folder(self, paths: Iterable[Path]) -> Splits:
        found = defaultdict(list)
        for path in paths:
            found[self.split_of(path)].append(path)
        return {split: found[split] for split in SPLITS if split in found} or dict(found)

    def dataset(
        self, classes: Sequence[str], images: Sequence[Image], boxes: Boxes, ids: Iterable[int] | None
    ) -> Dataset:
        if len(set(classes)) < len(classes):
            raise InputError(f"{self.root}: two classes have the same name: {', '.join(classes)}.")
        name, numbers = self.root.resolve().name, None if ids is None else tuple(ids)
        return Dataset(name, tuple(classes), tuple(images), boxes, numbers, notices=tuple(self.notices))

    def _is_among_labels(self, path: Path) -> bool:
        return path.suffix.lower() == ".xml" or _has_role((self.root.name, *self.folders(path)), LABEL_FOLDERS)

    def _is_a_list(self, path: Path) -> bool:
        return path.stem.lower() in (*SPLIT_WORDS, "trainval", "readme")

    def _key(self, path: Path) -> tuple[str, ...]:
        """What an image and its label file have in common."""
        return (*_without_roles(self.folders(path)), path.stem)

    def _by_key(self, paths: Iterable[Path], clash: str) -> dict[tuple[str, ...], Path]:
        found: dict[tuple[str, ...], Path] = {}
        for path in paths:
            if (first := found.setdefault(self._key(path), path)) is not path:
                raise InputError(f"{first} and {path} {clash}. Keep one.")
        return found
