"""Predictions as text: YOLO's and VisDrone's files for each image, and DOTA's for each class."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from urllib.parse import unquote

import numpy as np

from bench.boxes import hull, xywh_to_xyxy, xyxy_to_cxcywh, xyxy_to_xywh
from bench.boxes.layouts import LAYOUTS
from bench.data.dataset import UNSCORED, Dataset, Detections, Image
from bench.data.formats import dota, visdrone, yolo
from bench.data.formats.checks import refuse_negative_sizes
from bench.data.formats.layout import CLASS_LISTS
from bench.data.formats.lines import Lines
from bench.data.predictions import naming
from bench.data.predictions.reading import Alternative, Reading
from bench.errors import InputError
from bench.files import TextFile, read_lines
from bench.progress import note

DOTA_FILE = re.compile(r"Task([12])_(.+)", re.IGNORECASE)
CORNERS = ("xmin", "ymin", "xmax", "ymax")

Files = dict[str, list[str]]


def read(paths: Sequence[TextFile], truth: Dataset, first_class: int | None) -> Reading:
    listed = next(([line for _, line in read_lines(path)] for path in paths if path.name in CLASS_LISTS), None)
    paths = [path for path in paths if path.name not in CLASS_LISTS]
    if paths and all(DOTA_FILE.fullmatch(path.stem) for path in paths):
        return Reading(_read_dota(paths, truth), "dota")

    by_name = naming.image_names(truth).positions([path.stem for path in paths], lambda row: str(paths[row]))
    _refuse_repeats(paths, by_name.tolist(), "image")
    lines = Lines(paths)
    # By a vote, so that a bad first line is reported as a bad line of the right format.
    widths = Counter(len(line.split()) for line in lines.texts[:50])
    is_visdrone = widths[len(visdrone.COLUMNS)] > widths[len(yolo.COLUMNS) + 1]
    image = by_name[lines.image]
    numbers, xywh, score = _visdrone_columns(lines) if is_visdrone else _yolo_columns(lines, image, truth)
    refuse_negative_sizes(xywh, lines.place)
    lines.refuse(numbers % 1 != 0, "the class should be a whole number")
    label = _labels(numbers.astype(int), lines, truth, listed, first_class, is_visdrone)
    found = Detections(image, label, xywh, score)
    if is_visdrone:
        return Reading(found, "visdrone")
    return Reading(found, "yolo", (_score_second(found, truth),))


def _score_second(found: Detections, truth: Dataset) -> Alternative:
    """Darknet's tools and many scripts write the score before the box. All five numbers are shares either way."""
    scale = np.tile(truth.image_sizes, 2)[found.image]
    numbers = np.column_stack([LAYOUTS["cxcywh"].from_xywh(found.xywh) / scale, found.score])
    xywh = LAYOUTS["cxcywh"].to_xywh(numbers[:, 1:] * scale)
    score = numbers[:, 0].round(12)  # so that equal scores stay equal
    return Alternative("its columns are class, score, cx, cy, w, h", replace(found, xywh=xywh, score=score))


def any_is_for(paths: Sequence[TextFile], truth: Dataset) -> bool:
    """Whether one of them is named after an image of the ground truth's, or as DOTA names its files."""
    stems = [path.stem for path in paths]
    return any(map(DOTA_FILE.fullmatch, stems)) or bool((naming.image_names(truth).find(stems) >= 0).any())


def _refuse_repeats(paths: Sequence[TextFile], keys: Sequence[object], kind: str) -> None:
    seen: dict[object, TextFile] = {}
    for path, key in zip(paths, keys, strict=True):
        if seen.setdefault(key, path) is not path:
            raise InputError(f"{seen[key]} and {path} are for the same {kind}. Name a folder that holds one of them.")


def _visdrone_columns(lines: Lines) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = lines.numbers(visdrone.COLUMNS, {})
    return table[:, 5], table[:, :4], table[:, 4]


def _yolo_columns(lines: Lines, image: np.ndarray, truth: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = lines.numbers((*yolo.COLUMNS, "score"), {5: "Were they saved without scores? YOLO's option is save_conf."})
    scale = truth.image_sizes[image]
    boxes = yolo.in_pixels(table[:, 1:5], scale, lines)
    lines.refuse(
        (scale == 0).any(axis=1), "the ground truth gives no size for this image, so shares of it mean nothing"
    )
    return table[:, 0], boxes, table[:, 5]


def _labels(
    numbers: np.ndarray, lines: Lines, truth: Dataset, listed: list[str] | None, first: int | None, is_visdrone: bool
) -> np.ndarray:
    """By name where the files or the format give names that the ground truth has too, and otherwise by position."""
    usual_start = 1 if is_visdrone else 0
    start = usual_start if first is None else first
    if is_visdrone and not listed and set(visdrone.CLASSES) <= set(truth.classes):
        listed = list(visdrone.CLASSES)
    # A model that was trained on all twelve categories writes them too. One that counts from 0 never reaches 10.
    unscored = np.zeros(len(numbers), dtype=bool)
    if is_visdrone and start == 1 and len(listed or truth.classes) == len(visdrone.CLASSES):
        unscored = numbers == 11
        if numbers.max(initial=0) >= 10:
            unscored |= numbers == 0
    settled = np.where(unscored, 0, -1)

    if listed and naming.has_class_names(truth):
        own = replace(truth, classes=tuple(listed), category_ids=())
        names = np.array(listed, dtype=object)[naming.numbered(numbers.tolist(), lines.place, own, start, settled)]
        label = naming.class_names(truth).positions(names.tolist(), lines.place, settled)
    else:
        label = naming.numbered(numbers.tolist(), lines.place, truth, start, settled)
    return np.where(unscored, UNSCORED, label)


def _read_dota(paths: Sequence[TextFile], truth: Dataset) -> Detections:
    tasks, classes = zip(*(re.split("_", path.stem, maxsplit=1) for path in paths), strict=True)
    _refuse_repeats(paths, classes, "class")
    is_oriented = tasks[0].endswith("1")
    columns = ("score", *(dota.CORNERS if is_oriented else CORNERS))
    lines = Lines(paths, commas=False)
    # From the right, because an image's name may hold spaces.
    names = [line.rsplit(maxsplit=len(columns))[0].strip() for line in lines.texts]
    rests = [line.lstrip()[len(name) :] for line, name in zip(lines.texts, names, strict=True)]
    lines.refuse(np.array([len(rest.split()) < len(columns) for rest in rests]), f"expected image {' '.join(columns)}")
    table = lines.numbers(columns, {}, rests)
    xywh = hull(table[:, 1:]) if is_oriented else xyxy_to_xywh(table[:, 1:])
    refuse_negative_sizes(xywh, lines.place)
    if is_oriented:
        note("These are oriented boxes, for DOTA's task 1. Their hulls are scored, as in task 2.")
    image = naming.image_names(truth).positions(names, lines.place)
    spelled = np.array([name if name in truth.classes else unquote(name) for name in classes], dtype=object)
    label = naming.class_names(truth).positions(spelled[lines.image].tolist(), lines.place)
    return Detections(image, label, xywh, table[:, 0])


def files(format: str, found: Detections, images: Sequence[Image], classes: Sequence[str]) -> Files:
    """The lines of each file. Detections go in order of confidence, as VisDrone's cap needs."""
    for name, count in Counter(image.name for image in images).most_common():
        if count > 1:
            raise InputError(f"{count} images are named {name!r}, which only the coco format can tell apart.")
    return WRITERS[format](found[found.by_confidence], images, classes)


def _by_image(found: Detections, lines: list[str], images: Sequence[Image]) -> Files:
    own: list[list[str]] = [[] for _ in images]
    for image, line in zip(found.image.tolist(), lines, strict=True):
        own[image].append(line)
    return {f"{image.name}.txt": each for image, each in zip(images, own, strict=True)}


def _yolo_files(found: Detections, images: Sequence[Image], classes: Sequence[str]) -> Files:
    sizes = np.array([(image.width, image.height) * 2 for image in images])[found.image]
    table = np.column_stack([found.label, xyxy_to_cxcywh(xywh_to_xyxy(found.xywh)) / sizes, found.score])
    lines = ["{:.0f} {:.9f} {:.9f} {:.9f} {:.9f} {:.9g}".format(*row) for row in table.tolist()]
    return _by_image(found, lines, images) | {CLASS_LISTS[0]: list(classes)}


def _visdrone_files(found: Detections, images: Sequence[Image], classes: Sequence[str]) -> Files:
    is_official = set(classes) <= set(visdrone.CLASSES)
    order = visdrone.CLASSES if is_official else classes
    category = np.array([order.index(name) + 1 for name in classes])[found.label]
    table = np.column_stack([found.xywh, found.score, category])
    lines = ["{:.4f},{:.4f},{:.4f},{:.4f},{:.9g},{:.0f},-1,-1".format(*row) for row in table.tolist()]
    is_submission = len(classes) == len(visdrone.CLASSES) and is_official  # whose server expects no other file
    return _by_image(found, lines, images) | ({} if is_submission else {CLASS_LISTS[0]: list(order)})


def _dota_files(found: Detections, images: Sequence[Image], classes: Sequence[str]) -> Files:
    own: list[list[str]] = [[] for _ in classes]
    table = np.column_stack([found.score, xywh_to_xyxy(found.xywh)]).tolist()
    for image, label, row in zip(found.image.tolist(), found.label.tolist(), table, strict=True):
        own[label].append("{} {:.9g} {:.4f} {:.4f} {:.4f} {:.4f}".format(images[image].name, *row))
    # As in a URL, where a class's name has a character that a file's cannot.
    names = (re.sub(r'[\x00-\x1f%/\\:*?"<>|]', lambda found: f"%{ord(found[0]):02X}", name) for name in classes)
    return {f"Task2_{name}.txt": lines for name, lines in zip(names, own, strict=True)}


WRITERS: dict[str, Callable[[Detections, Sequence[Image], Sequence[str]], Files]] = {
    "yolo": _yolo_files,
    "visdrone": _visdrone_files,
    "dota": _dota_files,
}
