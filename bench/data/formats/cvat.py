"""CVAT's own XML, for images or for one video. A shape with an area gives its hull."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from bench.boxes import xyxy_to_xywh
from bench.data.dataset import Boxes, Dataset, Image
from bench.data.formats import classes, shapes
from bench.data.formats.checks import checked, number
from bench.data.formats.findings import Findings
from bench.data.formats.layout import split_named
from bench.data.formats.reading import unlocated
from bench.errors import InputError
from bench.files import read_xml

WITH_AREA = ("box", "polygon", "ellipse", "mask")
LABEL_TYPES = ("any", "rectangle", "bbox", "polygon", "ellipse", "mask")
MAX_FRAMES = 1_000_000

type Frame = tuple[Image, list[tuple[str, Element]]]  # with its shapes, and the class of each


def fits(root_tag: str) -> bool:
    return root_tag == "annotations"


def read_file(path: Path, findings: Findings) -> Dataset:
    """The labels alone. An image's split is that of its subset."""
    root = read_xml(path)
    if not fits(root.tag):
        raise InputError(f"{path}: not CVAT's XML: it starts with <{root.tag}>, not <annotations>.")
    frames = _video_frames(root, path) if root.find("track") is not None else list(_still_frames(root, path))
    if not frames:
        raise InputError(f"{path}: it has no <image> and no <track>.")

    names, places, rows = [], [], []
    for index, (image, elements) in enumerate(frames):
        for count, (name, element) in enumerate(elements, start=1):
            place = f"{path}, image {image.path.as_posix()!r}, shape {count}"
            if element.tag not in WITH_AREA:
                findings.notice("no box", "Tags, points, lines, skeletons and cuboids are left out", [place])
                continue
            with findings.collecting():
                if not name:
                    raise InputError(f"{place}: it has no label.")
                rows.append((index, *_corners(element, place)))
                names.append(name)
                places.append(place)

    declared = [
        name
        for label in root.iterfind("meta//labels/label")
        if label.findtext("type", "any") in LABEL_TYPES and (name := label.findtext("name", "").strip())
    ]
    used = sorted(set(names))
    class_names, labels = classes.united([list(dict.fromkeys(declared)), *([name] for name in used)], findings)
    position = {name: own[0] for name, own in zip(used, labels[1:], strict=True)}
    table = np.array(rows).reshape(-1, 5)
    images = tuple(image for image, _ in frames)
    boxes = Boxes.of(table[:, 0], [position[name] for name in names], xyxy_to_xywh(table[:, 1:]))
    boxes = checked(boxes, images, places.__getitem__, findings, np.zeros(len(boxes), dtype=bool))
    return Dataset(path.stem, class_names, images, boxes)


def _still_frames(root: Element, path: Path) -> Iterator[Frame]:
    for count, element in enumerate(root.iterfind("image"), start=1):
        place = f"{path}, image {count}"
        if not (name := element.get("name")):
            raise InputError(f"{place}: it has no name.")
        width, height = (number(element.get(key, "0"), place, key) for key in ("width", "height"))
        split = _split(element.get("subset"), root)
        own = [(shape.get("label", "").strip(), shape) for shape in element]
        yield unlocated(name, width, height, path, split), own


def _video_frames(root: Element, path: Path) -> list[Frame]:
    """CVAT writes a track's shape for every frame, and exports the frames as `frame_000000` and so on."""
    if root.find("meta/project") is not None or root.find("image") is not None:
        raise InputError(f"{path}: it has tracks of several videos, or beside images. Export it as 'CVAT for images'.")

    def stated(key: str) -> int:
        return int(number(root.findtext(f"meta//{key}") or "0", str(path), key))

    step = re.search(r"step=([1-9]\d{0,8})", root.findtext("meta//frame_filter") or "")
    numbers = range(stated("start_frame"), stated("stop_frame") + 1, int(step[1]) if step else 1)
    if len(numbers) > MAX_FRAMES:
        raise InputError(f"{path}: {len(numbers):,} frames are over the limit of {MAX_FRAMES:,}.")
    has_range = root.find("meta//stop_frame") is not None
    by_frame: dict[int, list[tuple[str, Element]]] = {frame: [] for frame in numbers if has_range}
    for count, track in enumerate(root.iterfind("track"), start=1):
        for shape in track:
            if shape.tag != "attribute" and shape.get("outside") != "1":
                frame = int(number(shape.get("frame"), f"{path}, track {count}", "frame"))
                by_frame.setdefault(frame, []).append((track.get("label", "").strip(), shape))
    width, height = stated("original_size/width"), stated("original_size/height")
    split = _split(None, root)
    return [
        (unlocated(f"frame_{frame:06d}", width, height, path, split), by_frame[frame]) for frame in sorted(by_frame)
    ]


def _split(subset: str | None, root: Element) -> str:
    return split_named(subset or root.findtext("meta/*/subset") or "") or "all"


def _corners(shape: Element, place: str) -> shapes.Corners:
    def values(*keys: str) -> list[float]:
        return [number(shape.get(key), place, key) for key in keys]

    turn = math.radians(number(shape.get("rotation", "0"), place, "rotation"))
    if shape.tag == "box":
        left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
        if not turn:
            return left, top, right, bottom
        return shapes.turned_box((left + right) / 2, (top + bottom) / 2, right - left, bottom - top, turn)
    if shape.tag == "ellipse":
        x, y, x_radius, y_radius = values("cx", "cy", "rx", "ry")
        return shapes.turned_ellipse(x, y, x_radius, y_radius, turn)
    if shape.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        return left, top, left + width, top + height
    points = [point.split(",") for point in shape.get("points", "").strip("; ").split(";")]
    if any(len(point) != 2 for point in points):
        raise InputError(f"{place}: points should be written as x,y;x,y and so on.")
    xs, ys = ([number(point[axis], place, "each value of points") for point in points] for axis in (0, 1))
    return shapes.around(xs, ys)
