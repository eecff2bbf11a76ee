"""Pascal VOC labels: one XML file an image. Coordinates are taken as written, with no shift by one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

import numpy as np

from bench.boxes import xywh_to_xyxy, xyxy_to_xywh
from bench.data.dataset import Boxes, Dataset, Image
from bench.data.formats.checks import check, number
from bench.data.formats.layout import Folder
from bench.errors import InputError

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(folder: Folder) -> Dataset:
    samples = folder.samples(".xml")
    images, unsized = [], []
    names: list[str] = []
    rows: list[tuple[float, ...]] = []  # image, object, corners, difficult, hidden
    for index, (image, path) in enumerate(samples):
        if path:
            annotation = _parse(path)
            size = _stated_size(annotation, path, image)
            unsized += [path] * (size is None)
            image = replace(image, width=size[0], height=size[1]) if size and image.fault else image
            for name, cells in _objects(annotation, path):
                names.append(name)
                rows.append((index, *cells))
        images.append(image)
    folder.notice("no size", "Files that give no image size take it from the image", unsized)

    def place(row: int) -> str:
        return f"{samples[int(rows[row][0])].labels}, object {rows[row][1]}"

    listed = folder.class_list()
    classes = listed or sorted(set(names))
    position = {name: label for label, name in enumerate(classes)}
    for row, name in enumerate(names):
        if name not in position:
            raise InputError(f"{place(row)}: the class {name!r} is not in the folder's list of classes.")
    table, labels = np.array(rows).reshape(-1, 8), [position[name] for name in names]
    boxes = Boxes.of(table[:, 0], labels, xyxy_to_xywh(table[:, 2:6]), difficult=table[:, 6], hidden=table[:, 7])
    folder.notices += check(boxes, images, place)
    return folder.dataset(classes, images, boxes, range(len(classes)) if listed or len(classes) == 1 else None)


def write(path: Path, image: Image, boxes: Boxes, classes: Sequence[str]) -> None:
    lines = [
        f"<annotation>\n  <filename>{escape(image.file_name)}</filename>",
        f"  <size><width>{image.width}</width><height>{image.height}</height><depth>3</depth></size>",
    ]
    for label, corners, difficult, hidden in zip(
        boxes.label, xywh_to_xyxy(boxes.xywh).tolist(), boxes.crowd | (boxes.difficult > 0), boxes.hidden, strict=True
    ):
        share = "" if np.isnan(hidden) else f"<hidden>{hidden:.2f}</hidden>"
        box = "".join(f"<{tag}>{value:.10g}</{tag}>" for tag, value in zip(CORNERS, corners, strict=True))
        lines.append(f"  <object><name>{escape(classes[label])}</name><difficult>{int(difficult)}</difficult>{share}")
        lines.append(f"    <bndbox>{box}</bndbox></object>")
    path.write_text("\n".join([*lines, "</annotation>\n"]), encoding="utf-8")


def write_lists(folder: Path, images: Sequence[Image], classes: Sequence[str]) -> None:
    (folder / "ImageSets" / "Main").mkdir(parents=True)
    for split in {image.split for image in images} - {"all"}:
        names = "".join(f"{image.name}\n" for image in images if image.split == split)
        (folder / "ImageSets" / "Main" / f"{split}.txt").write_text(names, encoding="utf-8")
    (folder / "classes.txt").write_text("".join(f"{name}\n" for name in classes), encoding="utf-8")


def _parse(path: Path) -> Element:
    try:
        annotation = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not valid XML ({error}).") from None
    if annotation.tag != "annotation":
        raise InputError(f"{path}: not a VOC file: it starts with <{annotation.tag}>, not <annotation>.")
    return annotation


def _stated_size(annotation: Element, path: Path, image: Image) -> tuple[int, int] | None:
    width, height = (number(annotation.findtext(f"size/{tag}") or "0", str(path), tag) for tag in ("width", "height"))
    if not (width and height):
        return None
    if not image.fault and (width, height) != (image.width, image.height):
        raise InputError(
            f"{path}: the labels are for {width:g}×{height:g} px, but {image.path} is {image.width}×{image.height} "
            "when upright. It was resized or turned after labelling."
        )
    return int(width), int(height)


def _objects(annotation: Element, path: Path) -> Iterator[tuple[str, tuple[float, ...]]]:
    file = str(path)
    for count, element in enumerate(annotation.iter("object"), start=1):
        place = f"{file}, object {count}"
        name, box, hidden = element.findtext("name", "").strip(), element.find("bndbox"), element.findtext("hidden")
        if not name or box is None:
            raise InputError(f"{place}: it has no {'<bndbox>' if name else '<name>'}.")
        corners = [number(box.findtext(tag), place, tag) for tag in CORNERS]
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        yield name, (count, *corners, difficult, np.nan if hidden is None else number(hidden, place, "hidden"))
