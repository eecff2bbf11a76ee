"""The files of a dataset, and the search for an image by the name that a list or a label gives it."""

import filecmp
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from bench.data.formats.layout import IMAGE_FOLDERS, LABEL_FOLDERS, split_in
from bench.data.pixels.images import is_image
from bench.errors import InputError
from bench.files import files_below

type Folders = tuple[str, ...]

FEW = 8  # folders with an image of one name; more are narrowed by an index before they are compared
NOT_PHOTOGRAPHS = frozenset(
    {"mask", "segmentationclass", "segmentationobject", "preview", "previews", "thumbnails", "@eadir"}
)
WORKSPACE_FOLDERS = ("runs", "reports", "predictions", "data/cache", "data/prepared")
WORKSPACE_SIGNS = ("data/cache", "reports/data", "runs/*/run.json")


class Place(NamedTuple):
    """What a file's folders say about it."""

    folders: Folders
    shared: Folders  # without `images`, `labels` and the like: what an image and its labels have in common
    split: str
    is_for_images: bool
    is_for_labels: bool
    is_for_masks: bool


class Folder:
    def __init__(self, root: Path, is_used: bool = True) -> None:
        """Unless the root `is_used`, only what is added later counts."""
        self.root, self.is_used = root, is_used
        self.files: list[Path] = []
        self.outside: dict[Path, None] = {}  # in the order in which they were reached
        self.images: list[Path] = []
        self.has_image_folders = False
        self._places: dict[Path, Place] = {}
        self._by_name: dict[str, dict[Folders, list[Path]]] = defaultdict(dict)
        # Every sequence may have a frame of one name, so the folders of images are indexed too.
        self._by_ending: dict[Folders, set[Folders]] = defaultdict(set)
        self._by_start: dict[Folders, set[Folders]] = defaultdict(set)
        self._searched: set[Path] = set()  # for class lists, beyond the root
        if is_used:
            self._add(_without_workspace(root, files_below(root)), len(root.parts))

    def _add(self, files: Iterable[Path], depth: int) -> None:
        for path in files:
            if path in self._places:
                continue
            place = self._places[path] = _place(path.parts[depth:-1])
            self.files.append(path)
            if is_image(path):
                self.images.append(path)
                self.has_image_folders |= place.is_for_images and depth > 0
                for cut in range(len(place.shared)):
                    self._by_ending[place.shared[cut:]].add(place.shared)
                    self._by_start[place.shared[: cut + 1]].add(place.shared)
                for name in (path.stem, path.name):
                    self._by_name[folded(name)].setdefault(place.shared, []).append(path)

    def reach(self, directory: Path) -> None:
        """Add a folder of images that lies beyond the root, with its parallel folders of labels and its class lists."""
        if any(each in self.outside for each in (directory, *directory.parents)):
            return
        found, parts = [directory], directory.parts
        roles = [index for index, part in enumerate(parts) if part.lower() in IMAGE_FOLDERS]
        above = [directory.parent]
        if roles:
            top = Path(*parts[: roles[-1]])
            beside = sorted(each for each in top.iterdir() if each.name.lower() in LABEL_FOLDERS)
            found += [each.joinpath(*parts[roles[-1] + 1 :]) for each in beside]
            above = [top, *beside]
            if split_in((top.name,)) != "all":
                above.append(top.parent)
        for each in filter(Path.is_dir, found):
            self.outside[each] = None
            self._add(files_below(each), 0)
        for each in (each for each in above if each not in self._searched):
            self._searched.add(each)
            self._add(filter(is_class_list, sorted(each.glob("*"))), 0)

    def __contains__(self, path: Path) -> bool:
        return path in self._places

    def place(self, path: Path) -> Place:
        return self._places.get(path) or _place(path.parts[len(self.root.parts) : -1])

    def is_photograph(self, image: Path) -> bool:
        """Where images have a folder of their own, the others are masks, previews and the like."""
        place = self.place(image)
        return not place.is_for_masks and (place.is_for_images or not self.has_image_folders)

    def has_image(self, name: str) -> bool:
        return folded(name) in self._by_name

    def named(self, name: str, shared: Folders | None = None) -> list[Path]:
        """The images with this name, with or without the suffix. Case counts only where it tells two apart."""
        by_folder = self._by_name.get(folded(name), {})
        matches = by_folder.get(shared, []) if shared is not None else [p for own in by_folder.values() for p in own]
        return narrowed(matches, lambda path: name in (path.stem, path.name))

    def inside(self, path: Path) -> Path | None:
        """An absolute path as it is spelled below the root, if it lies there."""
        root = self.root.resolve()
        for spelling in (path, path.resolve()):
            if spelling.is_relative_to(root):
                return self.root / spelling.relative_to(root)
        return None

    def as_written(self, entry: str, source: Path) -> Path | None:
        """The file at the path that a line of `source` gives, from the folder of `source`.

        A list that was copied with its images, and still points at the originals, means the copies.
        """
        path = Path(os.path.normpath(source.parent / entry.replace("\\", "/")))
        if path in self:
            return path
        is_own_list = source in self
        leads_away = entry.startswith(("..", "/")) or entry[1:2] == ":" or not is_own_list
        if not leads_away or not path.is_file():
            return None
        path = Path(os.path.normpath(path.absolute()))
        if self.is_used and (inside := self.inside(path)):
            return inside
        namesakes = self._ending_as(path.name, _place(path.parts[:-1]))
        if not namesakes and len(self._by_name.get(folded(path.name), ())) <= FEW:
            namesakes = self.named(path.name)
        copies = (each for each in namesakes if is_own_list and each.is_relative_to(self.root))
        return None if any(each.is_file() and filecmp.cmp(each, path) for each in copies) else path

    def find(self, entry: str, source: Path, split: str) -> Path | None:
        """The image that the file `source` names. Such names outlive moves, so the longest ending that fits counts."""
        *folders, name = [part for part in entry.replace("\\", "/").split("/") if part not in ("", ".", "..")] or [""]
        if folders and (written := self.as_written(entry, source)) and written in self and is_image(written):
            return written
        said = _place(tuple(folders))
        matches: list[Path] = []
        if not self.outside:
            endings = (said.shared[start:] for start in range(len(said.shared)))
            matches = next(filter(None, (self.named(name, ending) for ending in endings)), [])
        if not matches:
            namesakes = self._likely(name, said, source)
            matches = [path for path in namesakes if not self._contradicts(said, self.place(path))]
        if len(matches) > 1:
            if self.outside:
                is_inside = source.is_relative_to(self.root)
                matches = narrowed(matches, lambda path: path.is_relative_to(self.root) == is_inside)
            matches = narrowed(matches, lambda path: _common_start(path.parts[-2::-1], folders[::-1]))
            matches = narrowed(matches, self.is_photograph)
            matches = narrowed(matches, lambda path: self.place(path).split == split)
            matches = narrowed(matches, lambda path: _common_start(path.parts, source.parts))
        if len(matches) > 1:
            raise InputError(f"{entry!r} could be {matches[0]} or {matches[1]}.")
        return matches[0] if matches else None

    def _likely(self, name: str, said: Place, source: Path) -> list[Path]:
        """The images of this name or, of many, those that the entry's folders or else the source's point to."""
        if len(self._by_name.get(folded(name), ())) <= FEW:
            return self.named(name)
        own = self.place(source).shared
        starts = (self._by_start.get(own[:depth], ()) for depth in range(len(own), 0, -1))
        return self._ending_as(name, said) or self._in_first(name, starts) or self.named(name)

    def _ending_as(self, name: str, said: Place) -> list[Path]:
        return self._in_first(name, (self._by_ending.get(said.shared[cut:], ()) for cut in range(len(said.shared))))

    def _in_first(self, name: str, groups: Iterable[Iterable[Folders]]) -> list[Path]:
        """The images of this name in the first group of folders that has any."""
        holders = self._by_name.get(folded(name), {}).keys()
        found = next(filter(None, (holders & group for group in groups)), ())
        return [path for shared in sorted(found) for path in self.named(name, shared)]

    def _contradicts(self, said: Place, found: Place) -> bool:
        """An absent `val/1.jpg` or `flight2/rgb/1.jpg` is not `train/1.jpg` or `flight1/rgb/1.jpg`."""
        common = _common_start(said.shared[::-1], found.shared[::-1])
        if common in (len(said.shared), len(found.shared)):
            return False
        if not common and "all" not in (said.split, found.split) and said.split != found.split:
            return True
        ending = said.shared[-common - 1 :]
        return ending in self._by_ending and ending[0] not in found.shared


class Claims:
    """If one entry names an image's own folder, an entry that names another folder does not mean that image."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._first: dict[Path, str] = {}

    def add(self, entry: str, image: Path) -> None:
        first = self._first.setdefault(image, entry)
        if first == entry:
            return
        said = {_place(tuple(each.replace("\\", "/").split("/")[:-1])).shared[-1:] for each in (first, entry)}
        said -= {(), (".",), ("..",)}
        if len(said) > 1 and self.folder.place(image).shared[-1:] in said:
            raise InputError(f"{entry!r} and {first!r} both lead to {image}, so one of them is absent.")


def narrowed[T](candidates: list[T], merit: Callable[[T], int]) -> list[T]:
    """Those of the highest merit."""
    if len(candidates) < 2:
        return candidates
    merits = [merit(each) for each in candidates]
    best = max(merits)
    return [each for each, own in zip(candidates, merits, strict=True) if own == best]


def is_class_list(path: Path) -> bool:
    name = path.name.lower()
    return name in ("classes.txt", "class_names.txt", "_classes.txt") or name.endswith((".names", ".labels"))


@cache
def _place(folders: Folders) -> Place:
    lower = {folder.lower() for folder in folders}
    return Place(
        folders,
        tuple(folder for folder in folders if folder.lower() not in IMAGE_FOLDERS | LABEL_FOLDERS),
        split_in(folders),
        bool(lower & IMAGE_FOLDERS),
        bool(lower & LABEL_FOLDERS),
        any(folder in NOT_PHOTOGRAPHS or folder.endswith("masks") for folder in lower),
    )


def folded(name: str) -> str:
    """Windows ignores case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).lower()


def _common_start(first: Sequence[str], second: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second))))


def _without_workspace(root: Path, files: list[Path]) -> list[Path]:
    """Commands that are run inside a dataset's folder write their own files there."""
    if not any(any(root.glob(sign)) for sign in WORKSPACE_SIGNS):
        return files
    own = tuple(f"{root / name}{os.sep}" for name in WORKSPACE_FOLDERS)
    return [path for path in files if not str(path).startswith(own)]
