"""For formats with one file for many images: which file is for which split, and where its images are."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.data.dataset import Boxes, Dataset, Image, Window
from bench.data.formats import classes, splits
from bench.data.formats.checks import check_size
from bench.data.formats.findings import Findings
from bench.data.formats.layout import SPLITS, Sample, split_named
from bench.data.formats.lists import Splits
from bench.data.formats.reading import Reading, missing
from bench.data.formats.stated import HOW_TO_STATE_SPLITS
from bench.data.pixels import images
from bench.errors import InputError

type FileReader = Callable[[Path, Findings], Dataset]

SUFFIXES = (".json", ".xml")


class Unlabelled(InputError):
    """The file names images and has no labels for them, as a test split's often does."""


class Row(NamedTuple):
    image: Image
    labels: Path
    position: int  # among the images of all the files


def read(reading: Reading, read_file: FileReader, xview_crops: bool = False) -> tuple[Dataset, list[Sample]]:
    """`xview_crops`: an absent image named `SCENE__LEFT_TOP.png` is that window of `SCENE.tif`, as in AI-TOD."""
    parts: list[tuple[str, Path, Dataset]] = []
    for split, paths in _files(reading).items():
        for path in paths:
            with reading.collecting():
                try:
                    parts.append((split, path, read_file(path, reading)))
                except Unlabelled:
                    if split != "test":
                        raise
                    splits.leave_out(reading, split, [path])
    if not parts:
        return Dataset("", (), (), Boxes.of([], [], [])), []

    names, labels = classes.united([part.classes for _, _, part in parts], reading)
    named_in = {(split, image.path.name) for split, _, part in parts for image in part.images}
    locator = _Locator(reading, named_in, xview_crops)
    rows: list[Row] = []
    tables = []
    for (split, path, part), label in zip(parts, labels, strict=True):
        tables.append(replace(part.boxes, image=part.boxes.image + len(rows), label=label[part.boxes.label]))
        for image in part.images:
            rows.append(Row(locator.located(image, split, path), path, len(rows)))
    chosen = _in_splits(rows, reading)
    if xview_crops:
        scenes = (path for path in reading.folder.images if path.suffix == ".tif")
        reading.pass_over("xView's scenes from which no image is cut", scenes, quietly=True)
    named = {row.image.path for row in rows}
    unnamed = (path for path in reading.folder.images if path not in named and reading.folder.is_photograph(path))
    reading.pass_over("Images that the labels do not name are left out", unnamed)

    numberings = {(tuple(label), part.category_ids) for (_, _, part), label in zip(parts, labels, strict=True)}
    ids = numberings.pop()[1] if len(numberings) == 1 else None
    boxes = _boxes_of(Boxes.joined(tables), [row.position for row in chosen], len(rows))
    samples = [
        Sample(row.image.split, row.image.path if row.image.path in reading.folder else None, row.labels)
        for row in chosen
    ]
    return Dataset("", names, tuple(row.image for row in chosen), boxes, ids), samples


def _are_files_stated(reading: Reading) -> bool:
    stated = reading.description.places
    are_files = {path.suffix.lower() in SUFFIXES for path in stated}
    if len(are_files) > 1:
        raise InputError(f"{stated[0]}: give every split as a file of labels, or every split as a list or a folder.")
    return True in are_files


def _files(reading: Reading) -> Splits:
    """By a word of each file's name, or by its folder."""
    if _are_files_stated(reading):
        return reading.description.splits
    found = [path for path in reading.label_files if path.name.startswith("instances")] or reading.label_files
    by_split = defaultdict(list)
    for path in found:
        by_split[split_named(path.stem) or reading.folder.place(path).split].append(path)
    if len(by_split) > 1:
        by_split.pop("all", None)
    if "train" in by_split and "val" in by_split:
        by_split.pop("trainval", None)
    for split, paths in by_split.items():
        # Each task of a labelling tool has a folder of its own. Two files in one folder are two versions.
        if len(paths) > 1 and (split != "all" or len({path.parent for path in paths}) < len(paths)):
            held = "the whole dataset" if split == "all" else f"the {split} split"
            raise InputError(f"{paths[0]} and {paths[1]} both hold {held}. {HOW_TO_STATE_SPLITS}.")
    return {split: by_split[split] for split in ("train", "trainval", "val", "test", "all") if split in by_split}


def _in_splits(rows: list[Row], reading: Reading) -> list[Row]:
    """The files give the splits. If they give none, lists and folders do, as for the other formats."""
    by_split = defaultdict(list)
    for row in rows:
        by_split[row.image.split].append(row)
    is_stated_otherwise = reading.description.splits and not _are_files_stated(reading)
    if is_stated_otherwise or by_split.keys() == {"all"}:
        chosen = _by_lists_or_folders(rows, reading)
    else:
        unsplit = (f"{row.labels}: {row.image.file_name}" for row in by_split.pop("all", ()))
        reading.notice("unused", "Labelled images that are in no split are left out", unsplit)
        chosen = splits.without_trainval(by_split, lambda row: row.image.file_name)
        if not reading.description.splits:
            paths = {split: [row.image.path for row in own] for split, own in chosen.items()}
            splits.check_against_lists(paths, {row.image.path: row.labels for row in rows}, reading)

    for own in chosen.values():
        first: dict[object, Row] = {}
        for row in own:
            earlier = first.setdefault((row.image.path, row.image.name), row)
            if earlier is not row and not row.image.fault:
                reading.faults.append(
                    f"{row.labels}: {row.image.path} has a second record, after one in {earlier.labels}."
                )
    return [
        row if row.image.split == split else row._replace(image=replace(row.image, split=split))
        for split, own in chosen.items()
        for row in own
    ]


def _by_lists_or_folders(rows: list[Row], reading: Reading) -> dict[str, list[Row]]:
    folder = reading.folder
    by_path = defaultdict(list)
    for row in rows:
        by_path[row.image.path if row.image.path in folder else folder.root / row.image.path].append(row)
    present = [path for path in by_path if path in folder]
    absent = [path for path in by_path if path not in folder]
    labels_of = {path: own[0].labels for path, own in by_path.items()}
    chosen = {}
    for split, paths in splits.assign(reading, present, absent, labels_of).items():
        own = sorted((row for path in paths for row in by_path.get(path, ())), key=lambda row: row.position)
        if own:
            chosen[split] = own
        else:
            splits.leave_out(reading, split, paths)
    used = {row.position for own in chosen.values() for row in own}
    lost = (f"{row.labels}: {row.image.file_name}" for row in rows if row.position not in used and row.image.fault)
    reading.notice("unused", "Labelled images that are in no split are left out", lost)
    return chosen


def _boxes_of(boxes: Boxes, positions: list[int], count: int) -> Boxes:
    """The boxes of the images at these positions, which may repeat, in their old order."""
    if positions == list(range(count)):
        return boxes
    by_image = boxes.rows_by_image(count)
    rows = np.concatenate([np.zeros(0, dtype=int), *(by_image[position] for position in positions)])
    image = np.repeat(np.arange(len(positions)), [len(by_image[position]) for position in positions])
    return replace(boxes[rows], image=image)[np.argsort(rows, kind="stable")]


class _Locator:
    def __init__(self, reading: Reading, named_in: set[tuple[str, str]], xview_crops: bool) -> None:
        """`named_in` has each split with each file name that its labels give."""
        self.reading = reading
        self.folder = reading.folder
        self.named_in = named_in
        self.xview_crops = xview_crops
        self.splits_with_folders = {self.folder.place(path).split for path in self.folder.images} - {"all"}
        self.scenes: dict[Path, Image] = {}

    def located(self, image: Image, split: str, labels: Path) -> Image:
        """The image as its file shows it or, if that is absent, as its record does."""
        split = image.split if split == "all" else split
        try:
            path = self.folder.find(image.path.as_posix(), labels, split)
            if path:
                self.reading.claims.add(image.path.as_posix(), path)
        except InputError as error:
            return replace(image, split=split, fault=f"{labels}: {error}")
        if path and not self._is_anothers(path, image.path, split):
            actual = images.describe(path, split)
            with self.reading.collecting():
                check_size(actual, image.width, image.height, labels)
            return replace(actual, id=image.id)
        image = replace(image, split=split)
        crop = re.fullmatch(r"(.+)__(\d+)_(\d+)", image.name)
        if self.xview_crops and crop:
            return self._cut_from_xview(image, crop, labels)
        fault = missing(image.path, labels, split).fault
        return replace(image, fault=f"{fault} {path} is in the folder of another split." if path else fault)

    def _is_anothers(self, path: Path, name: Path, split: str) -> bool:
        """Splits often number their images alike, so an absent `1.jpg` of val is not the `1.jpg` that train names."""
        own = self.folder.place(path).split
        if own == split or not {own, split} <= set(SPLITS):
            return False
        if split not in self.splits_with_folders or len(name.parts) > 1:
            return False
        if (own, name.name) in self.named_in:
            return True
        self.reading.notice("layout", f"Images in a {own} folder are in {split}, as their labels say", [path])
        return False

    def _cut_from_xview(self, image: Image, crop: re.Match[str], labels: Path) -> Image:
        if not (path := self.folder.find(f"{crop[1]}.tif", labels, "all")):
            fault = f"{labels}: {image.file_name} is cut from xView's {crop[1]}.tif, which is not here."
            return replace(image, fault=fault)
        if path not in self.scenes:
            self.scenes[path] = images.describe(path)
        scene = self.scenes[path]
        # The publisher's script reads the scenes as RGB and writes the crops as BGR, and results rest on those crops.
        return replace(image, path=path, window=Window(scene, int(crop[2]), int(crop[3]), True), fault=scene.fault)
