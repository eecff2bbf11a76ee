"""DOTA labels: one text file a scene, with lines of four corners, a class and a mark of difficulty."""

import re
from pathlib import Path

import numpy as np

from bench.boxes import hull
from bench.data.dataset import Boxes, Dataset
from bench.data.formats import classes, pairing
from bench.data.formats.checks import checked
from bench.data.formats.folder import Folder
from bench.data.formats.layout import Sample
from bench.data.formats.lines import Lines
from bench.data.formats.reading import Reading, image_of

HEADERS = ("imagesource", "gsd", "acquisition", "date")
CORNERS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")


def read(reading: Reading) -> tuple[Dataset, list[Sample]]:
    samples = pairing.find_samples(reading, _preference, backgrounds=False)
    order = list(dict.fromkeys(sample.split for sample in samples))
    samples.sort(key=lambda sample: (order.index(sample.split), (sample.image or sample.labels or Path()).stem))
    images = tuple(image_of(sample, ".png") for sample in samples)
    lines = Lines([sample.labels for sample in samples], HEADERS, faults=reading.faults)
    cells = [text.split() for text in lines.texts]
    lines.refuse(
        np.array([len(row) not in (9, 10) or row[9:] not in ([], ["0"], ["1"], ["2"]) for row in cells], dtype=bool),
        "expected eight coordinates, a class, and optionally 0, 1 or 2 for difficult",
    )
    polygon = lines.numbers(CORNERS, {}, [" ".join(row[:8]) for row in cells])
    sound = np.flatnonzero(~lines.bad).tolist()

    def place(row: int) -> str:
        return lines.place(sound[row])

    found = classes.by_name(reading, [cells[row][8] for row in sound], place)
    difficult = [int(cells[row][9]) if len(cells[row]) == 10 else 0 for row in sound]
    boxes = Boxes.of(lines.image[sound], found.label, hull(polygon[sound]), difficult=difficult, polygon=polygon[sound])
    boxes = checked(boxes, images, place, reading, found.label < 0)
    is_v15 = "container-crane" in found.names or _version(samples, reading.folder) == "5"
    return Dataset("", found.names, images, boxes, found.ids, protocol="dota-v1.5" if is_v15 else "dota"), samples


def _version(samples: list[Sample], folder: Folder) -> str | None:
    """The innermost folder that names a version decides."""
    folders = folder.place(samples[0].labels).folders if samples and samples[0].labels else ()
    versions = re.findall(r"(?:v|dota.?)1[._]([05])", _telling(folder.root.resolve().joinpath(*folders)))
    return versions[-1] if versions else None


def _preference(labels: Path, folder: Folder) -> tuple[bool, bool]:
    """The publisher ships several versions of the labels. The oriented ones of v1.5 are read."""
    folders = _telling(Path(*folder.place(labels).folders))
    return "1.5" in folders, "hbb" not in folders


def _telling(folders: Path) -> str:
    """One mirror keeps the labels of both versions in an archive that is named for the later."""
    return str(folders).lower().replace("dotav1.5_annotations", "")
