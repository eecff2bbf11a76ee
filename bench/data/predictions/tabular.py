"""Predictions as CSV: a header that names the columns, and then a line for each detection."""

import csv
import gzip
import re
import sys
import zlib
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, TextIO

import numpy as np

from bench.boxes.layouts import LAYOUTS
from bench.data.dataset import Dataset, Detections
from bench.data.formats.checks import FARTHEST, number, refuse_negative_sizes
from bench.data.formats.records import Place
from bench.data.formats.yolo import LARGEST_SHARE
from bench.data.pixels.images import is_image
from bench.data.predictions import naming
from bench.data.predictions.reading import Alternative, Reading
from bench.errors import InputError
from bench.progress import note

SUFFIXES = (".csv", ".tsv", ".csv.gz")
DELIMITERS = ",;\t|"
LINES_ABOVE_HEADER = 20  # a spreadsheet may have a title
ROWS_AT_ONCE = 2**14

# Headings are compared without case, spaces, punctuation and units. Of two for one role, the earlier here is taken.
TEXTS = {
    "image": ("filename", "imagename", "imagepath", "filepath", "image", "img", "file", "path"),
    "image_id": ("imageid", "imgid"),
    "class_name": ("categoryname", "classname", "labelname", "name"),
    "category_id": ("categoryid",),
    "class_id": ("classid", "labelid", "cls"),
    "class": ("class", "label", "category", "labels"),  # a name or a number
}
SCORES = ("score", "confidence", "conf", "scores", "probability", "prob")
BOXES: dict[tuple[str, ...], str] = {
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("x0", "y0", "x1", "y1"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    **{
        (*place, *size): layout
        for layout, places in (
            ("cxcywh", (("cx", "cy"), ("xc", "yc"), ("xcenter", "ycenter"), ("centerx", "centery"))),
            ("xywh", (("left", "top"), ("xmin", "ymin"), ("x1", "y1"), ("x", "y"))),
        )
        for place in places
        for size in (("w", "h"), ("width", "height"))
    },
    ("bbox",): "xywh",  # one cell, as pandas saves a COCO list
}
EXPECTED = "a header such as image,class,score,xmin,ymin,xmax,ymax"


class Header(NamedTuple):
    line: int
    delimiter: str
    headings: list[str]  # as written
    texts: dict[str, int]  # the column of each role in TEXTS that the file has
    score: int
    box: tuple[str, ...]  # a key of BOXES
    box_columns: list[int]


@dataclass
class Rows:
    lines: array = field(default_factory=lambda: array("q"))
    texts: dict[str, list[str]] = field(default_factory=dict)
    numbers: list[np.ndarray] = field(default_factory=lambda: [np.zeros((0, 5))])  # the box, and the score


def is_csv(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def holds_detections(path: Path) -> bool:
    """A trainer's folder also has tables of losses."""
    try:
        with _opened(path) as file:
            _header(file, path)
    except (InputError, UnicodeDecodeError, csv.Error, OSError, EOFError, zlib.error):
        return False
    return True


def read(path: Path, truth: Dataset, first_class: int | None) -> Reading:
    try:
        with _opened(path) as file:
            header = _header(file, path)
            rows = _rows(file, header, path)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save the file as UTF-8, which Excel calls 'CSV UTF-8'.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{path}: the file is damaged or cut short ({error}).") from None

    def place(row: int) -> str:
        return f"{path}, line {rows.lines[row]}"

    image, image_if_names = _images(rows.texts, truth, place)
    label = _labels(rows.texts, truth, first_class, place)
    table = np.concatenate(rows.numbers)
    box = _in_pixels(table[:, :4], truth.image_sizes[image], place, path)
    xywh = LAYOUTS[BOXES[header.box]].to_xywh(box)
    refuse_negative_sizes(xywh, place)

    found = Detections(image, label, xywh, table[:, 4].copy())
    alternatives = naming.ids_as_names(found, image_if_names)
    if header.box[0] == "x":
        centred = replace(found, xywh=LAYOUTS["cxcywh"].to_xywh(box))
        alternatives += (Alternative("x and y are the centre, and not the top left corner", centred),)
    return Reading(found, "csv", alternatives)


def _opened(path: Path) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")


def _plain(heading: str) -> str:
    words = re.sub(r"\(.*\)|[\W_]", "", heading.lower()).replace("centre", "center")
    return re.sub(r"^b?box(?=.)", "", words)


def _header(file: TextIO, path: Path) -> Header:
    """The first line that names the columns of a box. The file is left at the line after it."""
    starts = iter(partial(file.readline, csv.field_size_limit()), "")
    for line, text in enumerate(islice(starts, LINES_ABOVE_HEADER), start=1):
        delimiter = max(DELIMITERS, key=text.count)
        headings = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        plain = [_plain(heading) for heading in headings]
        if box := next((box for box in BOXES if set(box) <= set(plain)), None):
            return _with_roles(headings, box, line, delimiter, f"{path}, line {line}")
    raise InputError(f"{path}, line 1: no columns are named for a box. Predictions need {EXPECTED}.")


def _with_roles(headings: list[str], box: tuple[str, ...], line: int, delimiter: str, place: str) -> Header:
    plain = [_plain(heading) for heading in headings]

    def column(names: Sequence[str]) -> int | None:
        name = next((name for name in names if name in plain), None)
        if name and plain.count(name) > 1:
            raise InputError(f"{place}: {plain.count(name)} columns are named {headings[plain.index(name)]!r}.")
        return plain.index(name) if name else None

    texts = {role: index for role, names in TEXTS.items() if (index := column(names)) is not None}
    score = column(SCORES)
    if score is None:
        raise InputError(f"{place}: no column is named for the score. Predictions need {EXPECTED}.")
    if not texts.keys() & {"image", "image_id"}:
        raise InputError(f"{place}: no column is named for the image. Predictions need {EXPECTED}.")
    if not texts.keys() & {"class_name", "category_id", "class_id", "class"}:
        raise InputError(f"{place}: no column is named for the class. Predictions need {EXPECTED}.")
    if {"x3", "y3"} <= set(plain):
        raise InputError(f"{place}: these are oriented boxes. Give their hulls, or DOTA's Task1 files.")
    box_columns = [index for name in box if (index := column([name])) is not None]
    return Header(line, delimiter, headings, texts, score, box, box_columns)


def _records(file: TextIO, header: Header, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells. Empty lines are passed over, and so is the header again, as joined files have."""
    reader = csv.reader(file, delimiter=header.delimiter, skipinitialspace=True)
    least = 1 + max(header.score, *header.box_columns, *header.texts.values())
    most = len(header.headings)
    next_line = header.line + 1
    for cells in reader:
        line = next_line
        next_line = header.line + reader.line_num + 1  # an open quote runs over many lines
        if not "".join(cells).strip() or cells[1:] == header.headings[1:]:
            continue
        if len(cells) < least or any(cells[most:]):
            raise InputError(f"{path}, line {line}: the header has {most} columns, and this line {len(cells)}.")
        yield line, cells


def _rows(file: TextIO, header: Header, path: Path) -> Rows:
    """A piece at a time, so that few cells exist at once."""
    rows = Rows(texts={role: [] for role in header.texts})
    records = _records(file, header, path)
    while piece := list(islice(records, ROWS_AT_ONCE)):
        rows.lines.extend(line for line, _ in piece)
        for role, column in header.texts.items():
            rows.texts[role] += [sys.intern(cells[column].strip()) for _, cells in piece]
        rows.numbers.append(_numbers(piece, header, path))
    return rows


def _numbers(piece: list[tuple[int, list[str]]], header: Header, path: Path) -> np.ndarray:
    columns = [*header.box_columns, header.score]
    meanings = [header.headings[column] for column in columns]
    texts = [[cells[column] for column in columns] for _, cells in piece]
    if header.box == ("bbox",):
        meanings = [*["each value of bbox"] * 4, meanings[-1]]
        texts = [[*box.strip("[]() ").replace(",", " ").split(), score] for box, score in texts]
    if header.delimiter == ";" and any("," in text for row in texts for text in row):
        texts = [_with_decimal_points(row, f"{path}, line {line}") for (line, _), row in zip(piece, texts, strict=True)]
    try:
        table = np.array(texts, dtype=float)
        if table.shape[1] == len(meanings) and (np.abs(table) < FARTHEST).all():
            return table
    except ValueError:
        pass  # its message names no line, so go through them again to find the one

    checked = []
    for (line, _), row in zip(piece, texts, strict=True):
        place = f"{path}, line {line}"
        if len(row) != len(meanings):
            raise InputError(f"{place}: bbox should be [left, top, width, height].")
        checked.append([number(text, place, meaning) for text, meaning in zip(row, meanings, strict=True)])
    return np.array(checked)


def _with_decimal_points(row: list[str], place: str) -> list[str]:
    """Spreadsheets save with semicolons where the decimal mark is a comma. A point may then part the thousands."""
    if grouped := next((text for text in row if "." in text), None):
        raise InputError(f"{place}: {grouped!r} has a point, and other numbers a decimal comma. Save them all alike.")
    return [text.replace(",", ".") for text in row]


def _images(texts: dict[str, list[str]], truth: Dataset, place: Place) -> tuple[np.ndarray, np.ndarray | None]:
    """A cell may hold an id, a name or a path. Only the suffix of an image's file is one: a name may hold dots."""
    cells = texts.get("image") or texts.get("image_id", [])
    file_name = {cell: cell if is_image(Path(cell)) else None for cell in set(cells)}
    name = {cell: PureWindowsPath(cell).stem if is_file else cell for cell, is_file in file_name.items()}
    ids = texts["image_id"] if {"image", "image_id"} <= texts.keys() else [name[cell] for cell in cells]
    return naming.images(ids, [file_name[cell] for cell in cells], truth, place)


def _labels(texts: dict[str, list[str]], truth: Dataset, first_class: int | None, place: Place) -> np.ndarray:
    """Names come first. A `category_id` is the dataset's own id, as in COCO, and any other number a place from 0."""
    places = [texts[role] for role in ("class_id", "class") if role in texts]
    names = texts.get("class_name") or next((cells for cells in places if _are_names(cells, truth)), None)
    numbers = texts.get("category_id") or next((cells for cells in places if not _are_names(cells, truth)), None)
    if names and (naming.has_class_names(truth) or not numbers):
        return naming.class_names(truth).positions(names, place)
    if first_class is None and "category_id" not in texts:
        first_class = 0
    return naming.numbered(numbers or [], place, truth, first_class)


def _are_names(cells: list[str], truth: Dataset) -> bool:
    """By the first, so that a later slip is named as one. An aircraft's class may be named 737."""
    if not cells:
        return False
    if re.fullmatch(r"-?\d+(\.0)?", cells[0]) is None:
        return True
    return cells[0] in truth.classes and float(cells[0]) > len(truth.classes)


def _in_pixels(box: np.ndarray, sizes: np.ndarray, place: Place, path: Path) -> np.ndarray:
    if not 0 < box.max(initial=0) <= LARGEST_SHARE:
        return box
    if (unknown := np.flatnonzero((sizes == 0).any(axis=1))).size:
        raise InputError(
            f"{place(unknown[0])}: the ground truth gives no size for this image, so shares of it mean nothing."
        )
    note(f"{path}: no coordinate is above {LARGEST_SHARE}, so they are read as shares of the image.")
    return box * np.tile(sizes, 2)
