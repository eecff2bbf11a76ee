"""Pascal VOC labels: one XML file an image. Coordinates are taken as written, with no shift by one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from itertools import chain
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from bench.boxes import xywh_to_xyxy, xyxy_to_xywh
from bench.data.dataset import Boxes, Dataset, Image
from bench.data.formats import shapes
from bench.data.formats.checks import FARTHEST, check_size, checked, number
from bench.data.formats.classes import by_name
from bench.data.formats.layout import Sample
from bench.data.formats.reading import Reading, check_file_name, image_of
from bench.errors import InputError
from bench.files import read_xml

CORNERS = ("xmin", "ymin", "xmax", "ymax")
SIGNS_OF_A_SHAPE = frozenset({"xmin", "x", "x0", "x1", "cx", "pt", "point", "points", "polygon", "bbox", "box"})

type Row = tuple[int, int, float, float, float, float, bool, float]  # image, object, corners, difficult, hidden


def read(reading: Reading, samples: list[Sample]) -> Dataset:
    images = [image_of(sample) for sample in samples]
    names: list[str] = []
    rows: list[Row] = []
    for index, sample in enumerate(samples):
        if path := sample.labels:
            with reading.collecting():
                annotation = _parse(path)
                _add_objects(annotation, path, index, names, rows, reading)
                check_file_name(annotation.findtext("filename"), sample, reading)
                images[index] = _sized(images[index], annotation, path, reading)

    def place(row: int) -> str:
        return f"{samples[rows[row][0]].labels}, object {rows[row][1]}"

    found = by_name(reading, names, place)
    table = np.fromiter(chain.from_iterable(rows), float, 8 * len(rows)).reshape(-1, 8)
    xywh = xyxy_to_xywh(table[:, 2:6])
    boxes = Boxes.of(table[:, 0], found.label, xywh, difficult=table[:, 6], hidden=table[:, 7])
    boxes = checked(boxes, images, place, reading, found.label < 0)
    return Dataset("", found.names, tuple(images), boxes, (0,) if len(found.names) == 1 else found.ids)


def write(path: Path, image: Image, boxes: Boxes, classes: Sequence[str]) -> None:
    lines = [
        f"<annotation>\n  <filename>{escape(image.file_name, False)}</filename>",
        f"  <size><width>{image.width}</width><height>{image.height}</height><depth>3</depth></size>",
    ]
    for label, corners, difficult, hidden in zip(
        boxes.label, xywh_to_xyxy(boxes.xywh).tolist(), boxes.crowd | (boxes.difficult > 0), boxes.hidden, strict=True
    ):
        share = "" if np.isnan(hidden) else f"<hidden>{hidden:.2f}</hidden>"
        box = "".join(f"<{tag}>{value:.10g}</{tag}>" for tag, value in zip(CORNERS, corners, strict=True))
        lines.append(
            f"  <object><name>{escape(classes[label], False)}</name><difficult>{int(difficult)}</difficult>{share}"
        )
        lines.append(f"    <bndbox>{box}</bndbox></object>")
    path.write_text("\n".join([*lines, "</annotation>\n"]), encoding="utf-8")


def write_lists(folder: Path, images: Sequence[Image], classes: Sequence[str]) -> None:
    (folder / "ImageSets" / "Main").mkdir(parents=True)
    for split in {image.split for image in images} - {"all"}:
        names = "".join(f"{image.name}\n" for image in images if image.split == split)
        (folder / "ImageSets" / "Main" / f"{split}.txt").write_text(names, encoding="utf-8")
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in classes), encoding="utf-8")


def _parse(path: Path) -> Element:
    annotation = read_xml(path)
    if annotation.tag != "annotation":
        raise InputError(f"{path}: not a VOC file: it starts with <{annotation.tag}>, not <annotation>.")
    return annotation


def _sized(image: Image, annotation: Element, path: Path, reading: Reading) -> Image:
    """An image that is absent takes the stated size."""
    size = annotation.find("size")
    stated = (None, None) if size is None else (size.findtext("width"), size.findtext("height"))
    width, height = (number(text or "0", str(path), tag) for text, tag in zip(stated, ("width", "height"), strict=True))
    if not (width and height):
        reading.notice("no size", "Files that give no image size take it from the image", [path])
        return image
    check_size(image, width, height, path)
    return image if image.width else replace(image, width=int(width), height=int(height))


def _add_objects(
    annotation: Element, path: Path, image: int, names: list[str], rows: list[Row], reading: Reading
) -> None:
    for count, element in enumerate(annotation.iter("object"), start=1):
        name, hidden = element.findtext("name", "").strip(), element.findtext("hidden")
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        try:
            corners = _corners(element)
            if corners is None:
                reading.notice("no box", "Objects without a <bndbox> are left out", [f"{path}, object {count}"])
                continue
            if not name:
                raise InputError(": it has no <name>.")
            rows.append(
                (image, count, *corners, difficult, math.nan if hidden is None else number(hidden, "", "hidden"))
            )
            names.append(name)
        except InputError as error:  # the place is put together only for a fault, which saves much time
            reading.faults.append(f"{path}, object {count}{error}")


def _corners(element: Element) -> shapes.Corners | None:
    """None for an object without any shape, as some sets give to their background images."""
    box = element.find("bndbox")
    if box is not None:
        text = box.findtext
        try:
            left, top = float(text("xmin", "")), float(text("ymin", ""))
            right, bottom = float(text("xmax", "")), float(text("ymax", ""))
            if abs(left) + abs(top) + abs(right) + abs(bottom) < FARTHEST:
                return left, top, right, bottom
        except ValueError:
            pass  # the slower way below says which value is wrong
        left, top, right, bottom = (number(text(tag), "", tag) for tag in CORNERS)
        return left, top, right, bottom
    if (turned := element.find("robndbox")) is not None:  # roLabelImg's
        return shapes.turned_box(*(number(turned.findtext(tag), "", tag) for tag in ("cx", "cy", "w", "h", "angle")))
    if other := next((child.tag for child in element.iter() if child.tag.lower() in SIGNS_OF_A_SHAPE), None):
        raise InputError(f": it has <{other}>, but no <bndbox>.")
    return None
