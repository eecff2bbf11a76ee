"""Pascal VOC labels: one XML file an image. Coordinates are taken as written, with no shift by one."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from bench.boxes import xywh_to_xyxy, xyxy_to_xywh
from bench.data.dataset import Boxes, Dataset, Image
from bench.data.formats import voc_objects
from bench.data.formats.checks import check_size, checked, number
from bench.data.formats.classes import by_name
from bench.data.formats.layout import Sample
from bench.data.formats.reading import Reading, check_file_name, image_of
from bench.data.formats.voc_objects import CORNERS


def fits(root_tag: str) -> bool:
    return root_tag == "annotation"


def read(reading: Reading, samples: list[Sample]) -> Dataset:
    images = [image_of(sample) for sample in samples]
    names: list[str] = []
    columns = [array("d") for _ in range(7)]  # as `voc_objects.Objects` has them
    counts = [0] * len(samples)
    for index, sample in enumerate(samples):
        if path := sample.labels:
            with reading.collecting():
                annotation, own_names, own_columns = voc_objects.read(path, reading)
                names += own_names
                counts[index] = len(own_names)
                for column, own in zip(columns, own_columns, strict=False):
                    column.extend(own)
                check_file_name(annotation.findtext("filename"), sample, reading)
                images[index] = _sized(images[index], annotation, path, reading)
    image = np.repeat(np.arange(len(samples)), counts)
    count, *corners, difficult, hidden = map(np.array, columns)

    def place(row: int) -> str:
        return f"{samples[image[row]].labels}, object {count[row]:.0f}"

    found = by_name(reading, names, place)
    boxes = Boxes.of(image, found.label, xyxy_to_xywh(np.column_stack(corners)), difficult=difficult, hidden=hidden)
    boxes = checked(boxes, images, place, reading, found.label < 0)
    return Dataset("", found.names, tuple(images), boxes, (0,) if len(found.names) == 1 else found.ids)


def write(path: Path, image: Image, boxes: Boxes, classes: Sequence[str]) -> None:
    lines = [
        f"<annotation>\n  <filename>{escape(image.file_name, False)}</filename>",
        f"  <size><width>{image.width}</width><height>{image.height}</height><depth>3</depth></size>",
    ]
    all_corners = xywh_to_xyxy(boxes.xywh).tolist()
    is_difficult = boxes.crowd | (boxes.difficult > 0)
    for label, corners, difficult, hidden in zip(boxes.label, all_corners, is_difficult, boxes.hidden, strict=True):
        share = "" if np.isnan(hidden) else f"<hidden>{hidden:.2f}</hidden>"
        box = "".join(f"<{tag}>{value:.10g}</{tag}>" for tag, value in zip(CORNERS, corners, strict=True))
        name = escape(classes[label], quote=False)
        lines.append(f"  <object><name>{name}</name><difficult>{int(difficult)}</difficult>{share}")
        lines.append(f"    <bndbox>{box}</bndbox></object>")
    path.write_text("\n".join([*lines, "</annotation>\n"]), encoding="utf-8")


def write_lists(folder: Path, images: Sequence[Image], classes: Sequence[str]) -> None:
    (folder / "ImageSets" / "Main").mkdir(parents=True)
    for split in {image.split for image in images} - {"all"}:
        names = "".join(f"{image.name}\n" for image in images if image.split == split)
        (folder / "ImageSets" / "Main" / f"{split}.txt").write_text(names, encoding="utf-8")
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in classes), encoding="utf-8")


def _sized(image: Image, annotation: Element, path: Path, reading: Reading) -> Image:
    """An image that is absent takes the stated size."""
    size = annotation.find("size")
    width = height = 0.0
    if size is not None:
        width = number(size.findtext("width") or "0", str(path), "width")
        height = number(size.findtext("height") or "0", str(path), "height")
    if not (width and height):
        reading.notice("no size", "Files that give no image size take it from the image", [path])
        return image
    check_size(image, width, height, path)
    return image if image.width else replace(image, width=int(width), height=int(height))
