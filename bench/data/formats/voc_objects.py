"""The objects of one VOC file. Building a tree is most of the time that a dataset takes, so plain files skip it."""

import math
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from bench.data.formats import shapes
from bench.data.formats.checks import FARTHEST, number
from bench.data.formats.findings import Findings
from bench.errors import InputError
from bench.files import read_text, read_xml

CORNERS = ("xmin", "ymin", "xmax", "ymax")
SIGNS_OF_A_SHAPE = frozenset({"xmin", "x", "x0", "x1", "cx", "pt", "point", "points", "polygon", "bbox", "box"})

# An object as labelling tools write it. The groups are its name, difficult and corners.
_TEXT, _GAP = r"[^<>&\x00-\x1f]*+", r"[ \t\n]*+"
_IDLE = "(?:" + "|".join(f"<{tag}>{_TEXT}</{tag}>{_GAP}" for tag in ("pose", "truncated", "occluded")) + ")*+"
PLAIN_OBJECT = re.compile(
    f"<object>{_GAP}<name>({_TEXT})</name>{_GAP}{_IDLE}(?:<difficult>([01])</difficult>{_GAP}{_IDLE})?<bndbox>{_GAP}"
    + "".join(f"<{tag}>({_TEXT})</{tag}>{_GAP}" for tag in CORNERS)
    + f"</bndbox>{_GAP}</object>"
)
OTHER_ENCODING = re.compile(r"""encoding\s*=\s*["'](?!utf-8)""", re.IGNORECASE)


class Objects(NamedTuple):
    annotation: Element  # for the rest of the file; it may lack the objects
    names: Sequence[str]
    columns: Sequence[Sequence[float]]  # each object's number in the file, its corners, difficult, hidden


def read(path: Path, findings: Findings) -> Objects:
    objects = read_plain(path) or read_any(path, findings)
    if objects.annotation.tag != "annotation":
        raise InputError(f"{path}: not a VOC file: it starts with <{objects.annotation.tag}>, not <annotation>.")
    return objects


def read_plain(path: Path) -> Objects | None:
    """What `read_any` gives, twice as fast, or None if anything in the file is out of the ordinary."""
    try:
        pieces = PLAIN_OBJECT.split(read_text(path))
        rest, names, difficult, *corners = (pieces[start::7] for start in range(7))
        between = "".join(rest[1:-1])
        # The parser checks the rest. It must find the objects' place to be directly in the root, and no other object.
        text = f"{rest[0]}<object/>{rest[-1]}"
        if not names or between.strip(" \t\n") or "<!" in text or OTHER_ENCODING.search(rest[0]):
            return None
        annotation = ElementTree.fromstring(text)
        if text.count("<object") > 1 or annotation.find("object") is None:
            return None
        values = [list(map(float, column)) for column in corners]
    except (InputError, ElementTree.ParseError, ValueError):
        return None
    names = list(map(str.strip, names))
    if not all(names) or not sum(map(abs, chain(*values))) < FARTHEST:
        return None
    flags = [flag == "1" for flag in difficult]
    return Objects(annotation, names, [range(1, len(names) + 1), *values, flags, [math.nan] * len(names)])


def read_any(path: Path, findings: Findings) -> Objects:
    annotation = read_xml(path)
    file = str(path)
    names, rows = [], []
    for count, element in enumerate(annotation.iter("object"), start=1):
        place = f"{file}, object {count}"
        name = element.findtext("name", "").strip()
        hidden = element.findtext("hidden")
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
        try:
            corners = _corners(element, place)
            if corners is None:
                findings.notice("no box", "Objects without a <bndbox> are left out", [place])
                continue
            if not name:
                raise InputError(f"{place}: it has no <name>.")
            rows.append((count, *corners, difficult, math.nan if hidden is None else number(hidden, place, "hidden")))
            names.append(name)
        except InputError as error:
            findings.faults.append(str(error))
    return Objects(annotation, names, list(zip(*rows, strict=True)))


def _corners(element: Element, place: str) -> Sequence[float] | None:
    """None for an object without any shape, as some sets give to their background images."""
    if (box := element.find("bndbox")) is not None:
        return [number(box.findtext(tag), place, tag) for tag in CORNERS]
    if (box := element.find("robndbox")) is not None:  # roLabelImg's
        return shapes.turned_box(*(number(box.findtext(tag), place, tag) for tag in ("cx", "cy", "w", "h", "angle")))
    if other := next((child.tag for child in element.iter() if child.tag.lower() in SIGNS_OF_A_SHAPE), None):
        raise InputError(f"{place}: it has <{other}>, but no <bndbox>.")
    return None
