"""Which images a folder holds, in which splits, and where their label files are. VOC and YOLO share this."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from bench.data import images
from bench.data.dataset import Boxes, Dataset, Image
from bench.errors import InputError
from bench.files import read_lines

IMAGE_FOLDERS = {"images", "jpegimages", "img", "imgs"}
LABEL_FOLDERS = {"labels", "annotations", "xml", "xmls"}
CLASS_LISTS = ("classes.txt", "classes.names", "obj.names")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

Splits = dict[str, list[Path]]


class Sample(NamedTuple):
    image: Image
    labels: Path | None


class Folder:
    def __init__(self, root: Path, files: Sequence[Path]) -> None:
        self.root, self.files = root, files
        self.notices: list[str] = []
        everywhere = [path for path in files if images.is_image(path)]
        # Where images have a folder of their own, the others are masks, previews and the like.
        self.images = [path for path in everywhere if self._lies_in(path, IMAGE_FOLDERS)] or everywhere

    def notice(self, what: str, examples: Sequence[object]) -> None:
        if examples:
            more = f", and {len(examples) - 3:,} more" if len(examples) > 3 else ""
            self.notices.append(f"{what}: {'; '.join(map(str, examples[:3]))}{more}.")

    def class_list(self) -> list[str] | None:
        path = next((path for path in self.files if path.name in CLASS_LISTS), None)
        return [line for _, line in read_lines(path)] if path else None

    def splits(self) -> Splits:
        """From lists such as `train.txt` if there are any, else from folders such as `train2017`."""
        for folder in (
            *dict.fromkeys(p.parent for p in self.files if p.parts[-3:-1] == ("ImageSets", "Main")),
            self.root,
        ):
            lists = {SPLIT_WORDS[word]: path for word in SPLIT_WORDS if (path := folder / f"{word}.txt").is_file()}
            if "train" not in lists and (folder / "trainval.txt").is_file():
                lists = {"train": folder / "trainval.txt"} | lists
            if lists:
                return {split: self.listed(path) for split, path in lists.items()}
        by_folder: Splits = defaultdict(list)
        for path in self.images:
            words = (part.lower().rstrip("0123456789_-") for part in path.relative_to(self.root).parts[:-1])
            by_folder[next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), "all")].append(path)
        return {split: by_folder[split] for split in ("train", "val", "test") if split in by_folder} or by_folder

    def listed(self, list_file: Path) -> list[Path]:
        """The images that a list names. Lists outlive moves, so an entry counts by the longest ending that fits."""
        by_name = defaultdict(list)
        for path in self.images:
            by_name[path.stem].append(path)
            by_name[path.name].append(path)
        found = []
        for number, line in read_lines(list_file):
            entry = PureWindowsPath(line).parts  # splits at either kind of slash
            matches = by_name[entry[-1]] if entry else []
            for depth in range(2, len(entry) + 1):
                matches = [path for path in matches if path.parts[-depth:-1] == entry[-depth:-1]] or matches
            if len(matches) != 1:
                cause = f"could be {matches[0]} or {matches[1]}" if matches else f"is not an image below {self.root}"
                raise InputError(f"{list_file}, line {number}: {line!r} {cause}.")
            found.append(matches[0])
        return found

    def samples(self, splits: Splits, suffix: str) -> list[Sample]:
        """Each image of the splits with its label file. An image without one is background."""
        label_files = self._label_files(suffix)
        self._refuse_labels_without_images(label_files)
        used = {path for paths in splits.values() for path in paths}
        self.notice("Images that are in no split are left out", [path for path in self.images if path not in used])
        samples = []
        for split, paths in splits.items():
            pairs = {path: label_files.get(self._key(path)) for path in sorted(paths)}
            if not any(pairs.values()):
                self.notices.append(f"The split {split!r} has no label files and is left out.")
                continue
            self._refuse_shared_labels(pairs)
            self.notice("Images without a label file count as background", [p for p in pairs if not pairs[p]])
            samples += [Sample(images.describe(path, split), labels) for path, labels in pairs.items()]
        if not samples:
            raise InputError(f"{self.root}: found no image with a {suffix} label file of the same name.")
        return samples

    def dataset(self, classes: Sequence[str], images: Sequence[Image], boxes: Boxes, are_numbered: bool) -> Dataset:
        if len(set(classes)) < len(classes):
            raise InputError(f"{self.root}: two classes have the same name: {', '.join(classes)}.")
        ids = tuple(range(len(classes))) if are_numbered else None
        return Dataset(self.root.resolve().name, tuple(classes), tuple(images), boxes, ids, notices=tuple(self.notices))

    def _lies_in(self, path: Path, folders: set[str]) -> bool:
        return any(part.lower() in folders for part in path.parts[len(self.root.parts) : -1])

    def _key(self, path: Path) -> tuple[str, ...]:
        """What an image and its label file have in common."""
        folders = path.parts[len(self.root.parts) : -1]
        return (*(part for part in folders if part.lower() not in IMAGE_FOLDERS | LABEL_FOLDERS), path.stem)

    def _label_files(self, suffix: str) -> dict[tuple[str, ...], Path]:
        found: dict[tuple[str, ...], Path] = {}
        for path in self.files:
            is_label = path.suffix.lower() == suffix and path.name not in CLASS_LISTS
            if is_label and found.setdefault(self._key(path), path) != path:
                raise InputError(f"{found[self._key(path)]} and {path} label the same image. Keep one.")
        return found

    def _refuse_labels_without_images(self, label_files: dict[tuple[str, ...], Path]) -> None:
        keys = {self._key(path) for path in self.images}
        in_use = {path.parent for key, path in label_files.items() if key in keys}
        for key, path in label_files.items():
            is_surely_a_label = path.suffix.lower() == ".xml" or self._lies_in(path, LABEL_FOLDERS)
            if key not in keys and path.parent in in_use and is_surely_a_label:
                raise InputError(f"{path}: there is no image named {path.stem!r} for these labels.")

    def _refuse_shared_labels(self, paths: Iterable[Path]) -> None:
        seen: dict[tuple[str, ...], Path] = {}
        for path in paths:
            if seen.setdefault(self._key(path), path) != path:
                raise InputError(f"{seen[self._key(path)]} and {path} would share one label file. Keep one.")
