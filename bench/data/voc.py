"""Pascal VOC labels: one XML file an image. Coordinates are taken as written, with no shift by one."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from bench.data.checks import checked, number
from bench.data.dataset import Box, Dataset, Image
from bench.data.layout import Folder
from bench.errors import InputError

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(folder: Folder) -> Dataset:
    samples = folder.samples(folder.splits(), ".xml")
    found: list[tuple[str, str, Box]] = []
    unsized = []
    for index, (image, path) in enumerate(samples):
        if path:
            annotation = _parse(path)
            if not _states_size(annotation, path, image):
                unsized.append(path)
            found += _objects(annotation, path, index)
    folder.notice("Files that give no image size take it from the image", unsized)

    listed = folder.class_list()
    classes = listed or sorted({name for _, name, _ in found})
    for place, name, _ in found:
        if name not in classes:
            raise InputError(f"{place}: the class {name!r} is not in the folder's list of classes.")
    images = [sample.image for sample in samples]
    boxes = checked(((place, box._replace(label=classes.index(name))) for place, name, box in found), images, folder)
    return folder.dataset(classes, images, boxes, are_numbered=bool(listed) or len(classes) == 1)


def write(path: Path, image: Image, objects: list[tuple[str, tuple[float, ...]]]) -> None:
    """Save an image's objects, each a class name and its corners."""
    annotation = Element("annotation")
    SubElement(annotation, "filename").text = image.path.name
    size = SubElement(annotation, "size")
    for tag, length in (("width", image.width), ("height", image.height), ("depth", 3)):
        SubElement(size, tag).text = str(length)
    for name, corners in objects:
        element = SubElement(annotation, "object")
        SubElement(element, "name").text = name
        box = SubElement(element, "bndbox")
        for tag, value in zip(CORNERS, corners, strict=True):
            SubElement(box, tag).text = f"{value:.2f}"
    ElementTree.indent(annotation)
    ElementTree.ElementTree(annotation).write(path, encoding="utf-8")


def _parse(path: Path) -> Element:
    try:
        annotation = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not valid XML ({error}).") from None
    if annotation.tag != "annotation":
        raise InputError(f"{path}: not a VOC file: it starts with <{annotation.tag}>, not <annotation>.")
    return annotation


def _states_size(annotation: Element, path: Path, image: Image) -> bool:
    width, height = (number(annotation.findtext(f"size/{tag}") or "0", str(path), tag) for tag in ("width", "height"))
    if width and height and (width, height) != (image.width, image.height):
        raise InputError(
            f"{path}: the labels are for {width:g}×{height:g} px, but {image.path} is {image.width}×{image.height} "
            "when upright. It was resized or turned after labelling."
        )
    return bool(width and height)


def _objects(annotation: Element, path: Path, image: int) -> Iterator[tuple[str, str, Box]]:
    for count, element in enumerate(annotation.iter("object"), start=1):
        place = f"{path}, object {count}"
        if not (name := element.findtext("name", "").strip()):
            raise InputError(f"{place}: it has no <name>.")
        left, top, right, bottom = (number(element.findtext(f"bndbox/{tag}"), place, f"<{tag}>") for tag in CORNERS)
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        yield place, name, Box(image, 0, left, top, right - left, bottom - top, difficult)
