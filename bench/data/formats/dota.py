"""DOTA labels: one text file a scene, with lines of four corners, a class and a mark of difficulty."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.boxes import hull
from bench.data import images
from bench.data.dataset import Boxes, Dataset
from bench.data.formats.checks import check
from bench.data.formats.layout import Folder, Sample, missing
from bench.data.formats.lines import Lines
from bench.errors import InputError

HEADERS = ("imagesource", "gsd", "acquisition", "date")
CORNERS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")


def read(folder: Folder) -> Dataset:
    samples = _samples(folder)
    pictures, lines = [sample.image for sample in samples], Lines([sample.labels for sample in samples], HEADERS)
    cells = [text.split() for text in lines.texts]
    lines.refuse(
        np.array([len(row) not in (9, 10) or row[9:] not in ([], ["0"], ["1"], ["2"]) for row in cells], dtype=bool),
        "expected eight coordinates, a class, and optionally 0, 1 or 2 for difficult",
    )
    polygon = lines.numbers(CORNERS, {}, [" ".join(row[:8]) for row in cells])
    names = [row[8] for row in cells]
    listed = folder.class_list()
    position = {name: label for label, name in enumerate(listed or sorted(set(names)))}
    label = np.array([position.get(name, -1) for name in names], dtype=int)
    lines.refuse(label < 0, "the class is not in the folder's list of classes")

    difficult = [int(row[9]) if len(row) == 10 else 0 for row in cells]
    boxes = Boxes.of(lines.image, label, hull(polygon), difficult=difficult, polygon=polygon)
    folder.notices += check(boxes, pictures, lines.place)
    dataset = folder.dataset(list(position), pictures, boxes, position.values() if listed else None)
    # The innermost folder that names a version decides.
    place = str(folder.root.resolve().joinpath(*folder.folders(samples[0].labels or folder.root))).lower()
    versions = re.findall(r"(?:v|dota.?)1[._]([05])", place.replace("dotav1.5_annotations", ""))
    is_v15 = "container-crane" in position or versions[-1:] == ["5"]
    return replace(dataset, protocol="dota-v1.5" if is_v15 else "dota")


def _is_v15(labels: Path, folder: Folder) -> bool:
    """One mirror keeps the labels of both versions in an archive that is named for the later."""
    return "1.5" in "/".join(folder.folders(labels)).lower().replace("dotav1.5_annotations", "")


def _samples(folder: Folder) -> list[Sample]:
    """The publisher ships images and several versions of the labels apart, so they pair by name alone."""

    def preference(path: Path) -> tuple[bool, bool]:
        return _is_v15(path, folder), "hbb" not in "/".join(folder.folders(path)).lower()

    chosen: dict[Path | tuple[str, str], tuple[Path, Path | None]] = {}
    passed_over = []
    for labels in sorted(folder.label_files(".txt"), key=preference, reverse=True):
        picture = folder.find(labels.stem, str(labels), folder.split_of(labels))
        first, _ = chosen.setdefault(picture or (folder.split_of(labels), labels.stem), (labels, picture))
        if first != labels and preference(first) == preference(labels):
            raise InputError(f"{first} and {labels} label the same image. Keep one.")
        passed_over += [labels] * (first != labels)
    folder.notice("unused", "Where a scene has several label files, v1.5's oriented one is read, and not", passed_over)
    folder.notice("unused", "Images without a label file are left out", (p for p in folder.images if p not in chosen))

    listed = {path: split for split, paths in folder.split_lists().items() for path in paths}
    samples = []
    for labels, picture in chosen.values():
        own = (folder.split_of(path) for path in (labels, picture) if path)
        split = listed.get(picture or labels) or next((split for split in own if split != "all"), "all")
        image = images.describe(picture, split) if picture else missing(labels.with_suffix(".png"), labels, split)
        samples.append(Sample(image, labels))
    return sorted(
        samples, key=lambda sample: (sample.image.split != "train", sample.image.split != "val", sample.image.name)
    )
