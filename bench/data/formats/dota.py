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
from bench.data.formats.lines import NUMBER, Lines, with_spaces
from bench.data.formats.reading import Reading, image_of

HEADERS = ("imagesource", "gsd", "acquisition", "date")
CORNERS = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
VERSION_IN_PATH = re.compile(r"(?:v|(?:dota|labeltxt|labels|annotations).?|^|/)1[._]([05])(?!\d)")


def fits(line: str) -> bool:
    if line.lower().startswith(HEADERS[:2]):
        return True
    cells = with_spaces(line).split()
    words = [column for column, cell in enumerate(cells) if not NUMBER.fullmatch(cell)]
    return len(cells) in (9, 10) and words == [len(CORNERS)]


def find_samples(reading: Reading) -> list[Sample]:
    """By split, and then by name."""
    samples = pairing.find_samples(reading, _preference, backgrounds=False)
    order = list(dict.fromkeys(sample.split for sample in samples))
    samples.sort(key=lambda sample: (order.index(sample.split), (sample.image or sample.labels or Path()).stem))
    return samples


def read(reading: Reading, samples: list[Sample]) -> Dataset:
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
    label_folders = reading.folder.place(samples[0].labels).folders if samples[0].labels else ()
    is_v15 = "container-crane" in found.names or _is_v15(reading.folder.root.resolve().joinpath(*label_folders))
    return Dataset("", found.names, images, boxes, found.ids, protocol="dota-v1.5" if is_v15 else "dota")


def _preference(labels: Path, folder: Folder) -> tuple[bool, bool]:
    """The publisher ships several versions of the labels. The oriented ones of v1.5 are read."""
    folders = Path(*folder.place(labels).folders)
    return _is_v15(folders), "hbb" not in str(folders).lower()


def _is_v15(folders: Path) -> bool:
    """The innermost folder that names a version decides."""
    # One mirror keeps the labels of both versions in an archive that is named for the later.
    text = folders.as_posix().lower().replace("dotav1.5_annotations", "")
    return VERSION_IN_PATH.findall(text)[-1:] == ["5"]
