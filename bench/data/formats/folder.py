"""The files of a dataset, and the search for an image by the name that a list or a label gives it."""

import filecmp
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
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
        self.root = root
        self.is_used = is_used
        self.files: list[Path] = []
        self.outside: dict[Path, None] = {}  # in the order in which they were reached
        self.images: list[Path] = []
        self.has_image_folders = False
        self.duplicates: dict[Path, Path] = {}  # each with the file in `files` that it repeats
        self._originals: dict[tuple[Folders, bool, bool, str], Path] = {}
        self._places: dict[Path, Place] = {}
        self._by_name: dict[str, dict[Folders, list[Path]]] = defaultdict(dict)
        # Every sequence may have a frame of one name, so the folders of images are indexed too.
        self._by_ending: dict[Folders, set[Folders]] = defaultdict(set)
        self._by_start: dict[Folders, set[Folders]] = defaultdict(set)
        self._by_part: dict[str, set[Folders]] = defaultdict(set)
        self._indexed: set[Folders] = set()
        self._among_many = cache(self._search_among_many)
        self._searched: set[Path] = set()  # for class lists, beyond the root
        if is_used:
            self._add(_without_workspace(root, files_below(root)), len(root.parts))

    def _add(self, files: Iterable[Path], depth: int) -> None:
        self._among_many.cache_clear()
        for path in files:
            if path in self._places or path in self.duplicates:
                continue
            place = _place(path.parts[depth:-1])
            # `images` is often a link to `JPEGImages`, or a copy of it.
            key = (place.shared, place.is_for_images, place.is_for_labels, path.name)
            original = self._originals.setdefault(key, path)
            if original is not path and _have_same_content(original, path):
                self.duplicates[path] = original
                continue
            self._places[path] = place
            self.files.append(path)
            if is_image(path):
                self.has_image_folders |= place.is_for_images and depth > 0
                self._add_image(path, place.shared)

    def _add_image(self, path: Path, shared: Folders) -> None:
        self.images.append(path)
        for name in (path.stem, path.name):
            self._by_name[folded(name)].setdefault(shared, []).append(path)
        directory = path.parts[:-1]
        if directory in self._indexed:
            return
        self._indexed.add(directory)
        for cut in range(len(shared) + 1):
            self._by_ending[shared[cut:]].add(shared)
            self._by_start[shared[:cut]].add(shared)
        for part in directory:
            self._by_part[part].add(shared)

    def reach(self, directory: Path) -> None:
        """Add a folder of images that lies beyond the root, with its parallel folders of labels and its class lists."""
        if any(each in self.outside for each in (directory, *directory.parents)):
            return
        found = [directory]
        parts = directory.parts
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

    def original(self, path: Path) -> Path:
        return self.duplicates.get(path, path)

    def files_in(self, directories: Iterable[Path]) -> set[Path]:
        """The files below any of the directories. A duplicate there stands for its original."""
        wanted = {directory.parts for directory in directories}
        depths = {len(parts) for parts in wanted}
        return {
            self.original(path)
            for depth in depths
            for path in (*self.files, *self.duplicates)
            if path.parts[:depth] in wanted
        }

    def is_photograph(self, image: Path) -> bool:
        """Where images have a folder of their own, the others are masks, previews and the like."""
        place = self.place(image)
        return not place.is_for_masks and (place.is_for_images or not self.has_image_folders)

    def has_image(self, name: str) -> bool:
        return folded(name) in self._by_name

    def named(self, name: str, shared: Folders | None = None) -> list[Path]:
        """The images with this name, with or without the suffix. Case counts only where it tells two apart."""
        by_folder = self._by_name.get(folded(name), {})
        if shared is None:
            matches = [path for paths in by_folder.values() for path in paths]
        else:
            matches = by_folder.get(shared, [])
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
        path = self.original(Path(os.path.normpath(source.parent / entry.replace("\\", "/"))))
        if path in self:
            return path
        is_own_list = source in self
        leads_away = entry.startswith(("..", "/")) or entry[1:2] == ":" or not is_own_list
        if not leads_away or not path.is_file():
            return None
        path = Path(os.path.normpath(path.absolute()))
        if self.is_used and (inside := self.inside(path)):
            return self.original(inside)
        ending = self._known_ending(_place(path.parts[:-1]))
        namesakes = self._named_in(path.name, self._by_ending[ending]) if ending else []
        if not namesakes and len(self._holders(path.name)) <= FEW:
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
        if matches:
            matches = self._best(matches, said, source, split)
        elif len(self._holders(name)) <= FEW:
            matches = self._best(self.named(name), said, source, split)
        else:
            matches = self._among_many(name, self._without_unknown(said), self._nearest_with(name, source), split)
        if len(matches) > 1:
            raise InputError(f"{entry!r} could be {matches[0]} or {matches[1]}.")
        return matches[0] if matches else None

    def _best(self, images: list[Path], said: Place, source: Path, split: str) -> list[Path]:
        """Of images with one name, those that fit best the folders that `source` has `said`."""
        images = [path for path in images if not self._contradicts(said, self.place(path))]
        if len(images) < 2:
            return images
        if self.outside:
            is_inside = source.is_relative_to(self.root)
            images = narrowed(images, lambda path: path.is_relative_to(self.root) == is_inside)
        images = narrowed(images, lambda path: _common_start(path.parts[-2::-1], said.folders[::-1]))
        images = narrowed(images, self.is_photograph)
        images = narrowed(images, lambda path: self.place(path).split == split)
        return narrowed(images, lambda path: _common_start(path.parts, source.parts))

    def _search_among_many(self, name: str, said: Place, source: Path, split: str) -> list[Path]:
        """As `_best`, but only among the images that the entry's folders and the source's point to.

        It is cached, and its arguments are the same for all absent sequences, so each does not cost a search.
        """
        ending = self._known_ending(said)
        same_ending = self._by_ending[ending]
        near_source = self._by_start.get(self.place(source).shared, ())
        images = self._named_in(name, same_ending, near_source) or self._named_in(name, same_ending)
        if not images:  # the entry's folder is here, and lacks this frame
            shorter_endings = {ending[cut:] for cut in range(len(ending) + 1)}
            images = self._named_in(name, self._by_part[ending[0]]) or self._named_in(name, shorter_endings)
        return self._best(images, said, source, split)[:2]

    def _holders(self, name: str) -> Collection[Folders]:
        """The folders that have an image of this name."""
        return self._by_name.get(folded(name), {})

    def _named_in(self, name: str, *groups: Collection[Folders]) -> list[Path]:
        """The images of this name in the folders that are in every group."""
        smallest, *others = sorted([self._holders(name), *groups], key=len)
        common = [shared for shared in smallest if all(shared in group for group in others)]
        return [path for shared in sorted(common) for path in self.named(name, shared)]

    def _known_ending(self, said: Place) -> Folders:
        """The longest ending of these folders that a folder of images has too."""
        endings = (said.shared[cut:] for cut in range(len(said.shared)))
        return next((ending for ending in endings if ending in self._by_ending), ())

    def _without_unknown(self, said: Place) -> Place:
        """With a blank for each folder that is above no image."""

        def known(folders: Folders) -> Folders:
            return tuple(folder if folder in self._by_part else "" for folder in folders)

        return said._replace(folders=known(said.folders), shared=known(said.shared))

    def _nearest_with(self, name: str, source: Path) -> Path:
        """`source`, moved up to the nearest folder that has an image of this name below it."""
        if not source.is_relative_to(self.root):
            return source
        holders = self._holders(name)
        shared = self.place(source).shared
        start = shared
        while start and not any(folder in holders for folder in self._by_start.get(start, ())):
            start = start[:-1]
        return source if start == shared else self.root.joinpath(*start, "file")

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


def _have_same_content(first: Path, second: Path) -> bool:
    """Two empty files may be labels in different formats, so they are not alike."""
    try:
        return first.samefile(second) or (first.stat().st_size > 0 and filecmp.cmp(first, second, shallow=False))
    except OSError:  # its reader reports it
        return False


def _common_start(first: Sequence[str], second: Sequence[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second))))


def _without_workspace(root: Path, files: list[Path]) -> list[Path]:
    """Commands that are run inside a dataset's folder write their own files there."""
    if not any(any(root.glob(sign)) for sign in WORKSPACE_SIGNS):
        return files
    own = tuple(f"{root / name}{os.sep}" for name in WORKSPACE_FOLDERS)
    return [path for path in files if not str(path).startswith(own)]
