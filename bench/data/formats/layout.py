"""What each file of a dataset turned out to be, and the words by which datasets name their parts."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

IMAGE_FOLDERS = frozenset({"images", "jpegimages", "img", "imgs"})
LABEL_FOLDERS = frozenset({"labels", "annotations", "xml", "xmls", "labeltxt"})
CLASS_LISTS = ("classes.txt", "classes.names", "obj.names")
SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "trainval": "trainval",  # which is then divided into train and val
}
# They may follow a split's word in a folder's name, as in `test_images`, `TestSet` or `obj_Train_data`.
FILLERS = ("set", "data", "dataset", "split", "dev", "hbb", "image", "label", *sorted(IMAGE_FOLDERS | LABEL_FOLDERS))


class Sample(NamedTuple):
    split: str
    image: Path | None  # None where the labels are for an image that is absent
    labels: Path | None  # None for a background image without a label file


@dataclass(frozen=True)
class Layout:
    """Every file that was found is either in `passed_over`, or in one of the fields above it."""

    root: Path
    format: str
    samples: tuple[Sample, ...]
    description: Path | None  # the data.yaml that was followed
    class_lists: tuple[Path, ...]
    split_lists: dict[str, tuple[Path, ...]]
    passed_over: dict[str, tuple[Path, ...]]  # by the reason
    outside: tuple[Path, ...]  # the folders beyond the root that a description or a list led to

    def to_json(self) -> dict[str, Any]:
        by_split = defaultdict(list)
        for sample in self.samples:
            by_split[sample.split].append(sample)
        return {
            "root": str(self.root),
            "format": self.format,
            "description": self.description and self.short(self.description),
            "class_lists": [self.short(path) for path in self.class_lists],
            "splits": {
                split: {
                    "lists": [self.short(path) for path in self.split_lists.get(split, ())],
                    "images": self._summary(sample.image for sample in samples),
                    "labels": self._summary(sample.labels for sample in samples),
                }
                for split, samples in by_split.items()
            },
            "passed_over": {why: [self.short(path) for path in paths] for why, paths in self.passed_over.items()},
        }

    def short(self, path: Path) -> str:
        return path.as_posix().removeprefix(f"{self.root.as_posix()}/")

    def _summary(self, paths: Iterable[Path | None]) -> dict[str, int]:
        return by_folder(self.short(path) for path in dict.fromkeys(paths) if path)


def by_folder(paths: Iterable[str]) -> dict[str, int]:
    """Counts files under patterns such as `images/train/*.jpg`. A file that is alone keeps its name."""
    found = defaultdict(list)
    for path in paths:
        folder, slash, name = path.rpartition("/")
        found[f"{folder}{slash}*.{name.rpartition('.')[2]}"].append(path)
    return {pattern if len(own) > 1 else own[0]: len(own) for pattern, own in found.items()}


def words(name: str) -> list[str]:
    spaced = re.sub(r"train(?:ing)?[\W_]+val(?:id|idation)?(?![a-z])", "trainval", name.lower())
    spaced = re.sub(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)})({'|'.join(FILLERS)})(?![a-z])", r"\1 \2", spaced)
    return re.findall("[a-z]+", spaced)


def split_named(stem: str) -> str | None:
    """The split in the name of a file, such as `instances_val2017` or `Test`."""
    return next((SPLIT_WORDS[word] for word in words(stem) if word in SPLIT_WORDS), None)


@cache
def split_in(folders: tuple[str, ...]) -> str:
    """The split that the innermost folder such as `train2017` or `VisDrone2019-DET-test-dev` names, or else `all`."""
    endings = (telling[-1] for folder in reversed(folders) if (telling := _telling_words(folder)))
    return next((SPLIT_WORDS[word] for word in endings if word in SPLIT_WORDS), "all")


def plain_split_in(folders: tuple[str, ...]) -> str:
    """As `split_in`, among the folders whose names say nothing else."""
    return split_in(tuple(folder for folder in folders if len(_telling_words(folder)) == 1))


def _telling_words(folder: str) -> list[str]:
    return [word for word in words(folder) if word not in FILLERS]
