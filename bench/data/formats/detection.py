"""Tells which files hold labels, and in which format, from their names, their folders and how they begin."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from bench.data.formats import dota, visdrone
from bench.data.formats.folder import Folder, is_class_list
from bench.data.formats.layout import FORMATS, LABEL_FOLDERS, SPLIT_WORDS, split_named, words
from bench.data.formats.lines import with_spaces
from bench.data.formats.lists import lists_images
from bench.files import read_head

TEXT_FORMATS = ("yolo", "visdrone", "dota")
NOT_LABELS = ("readme", "license", "licence", "labelmap", "labels", "default")
VOTERS = 50  # lines of a folder, so that a bad first line is reported as a bad line of the right format
COCO_LIST = re.compile(r'"(?:images|annotations)"\s*:\s*\[')
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def label_files(folder: Folder, stated: str | None = None) -> dict[str, list[Path]]:
    """By format. Text that fits no format goes with the `stated` one, or the one found, to be reported line by line."""
    found: dict[str | None, list[Path]] = defaultdict(list)
    texts = defaultdict(list)
    for path in folder.files:
        suffix = path.suffix.lower()
        if suffix == ".txt" and not is_class_list(path):
            texts[folder.place(path)].append(path)
        elif suffix == ".xml":
            found[_xml_format(path, folder)].append(path)
        elif suffix == ".json":
            found[_json_format(path, folder)].append(path)
    found.pop(None, None)

    image_places = {folder.place(path) for path in folder.images}
    for place, paths in texts.items():
        is_for_labels = place.is_for_labels or folder.root.name.lower() in LABEL_FOLDERS
        certain = {path: None for path in paths if _is_named_as_labels(path, is_for_labels, folder)}
        format = _vote(certain)
        if certain:
            found[format] += certain
        # Where label files could be, those of absent images are known by their lines.
        if certain or place in image_places or place.split != "all" or not image_places:
            for path in (path for path in paths if path not in certain):
                if own := _stray_format(path, format):
                    found[own].append(path)

    unclear = found.pop(None, [])
    fitting = [format for format in TEXT_FORMATS if format in found]
    if stated in TEXT_FORMATS:
        if stated not in found:
            unclear += [path for format in fitting for path in found.pop(format)]
        found[stated] += unclear
    elif fitting or not found:
        found[fitting[0] if fitting else "yolo"] += unclear
    return {format: found[format] for format in FORMATS if found.get(format)}


def _is_named_as_labels(path: Path, is_for_labels: bool, folder: Folder) -> bool:
    stem = path.stem.lower()
    if stem in SPLIT_WORDS or stem in NOT_LABELS:  # as `test.txt`, unless it is for `test.jpg`
        return folder.has_image(stem) and not lists_images(path, folder)
    return folder.has_image(path.stem) or (is_for_labels and not lists_images(path, folder))


def _stray_format(path: Path, beside: str | None) -> str | None:
    """`beside` is the format of the folder's other label files, if it has any."""
    if not read_head(path).strip():
        return None if split_named(path.stem) else beside
    own = _vote([path])
    return own if beside in (None, own) else None


def _vote(paths: Iterable[Path]) -> str | None:
    lines = (line for path in paths for line in read_head(path).splitlines()[:10] if line.strip())
    votes = Counter(filter(None, map(_format_of_line, islice(lines, VOTERS))))
    return votes.most_common(1)[0][0] if votes else None


def _format_of_line(line: str) -> str | None:
    cells = with_spaces(line).split()
    numbers = [float(cell) for cell in cells if NUMBER.fullmatch(cell)]
    if line.lower().startswith(dota.HEADERS[:2]):
        return "dota"
    if len(numbers) < len(cells):
        is_dota = len(cells) in (9, 10) and len(numbers) == len(cells) - 1 and not NUMBER.fullmatch(cells[8])
        return "dota" if is_dota else None
    if len(cells) >= 5 and len(cells) % 2 and numbers[0].is_integer() and max(numbers[1:5]) <= 1.5:
        return "yolo"
    return "visdrone" if len(cells) == len(visdrone.COLUMNS) and max(numbers[1:5]) > 1.5 else None


def _xml_format(path: Path, folder: Folder) -> str | None:
    if path.name.lower().endswith(".aux.xml"):  # GDAL's statistics of an image
        return None
    is_for_an_image, is_for_labels = folder.has_image(path.stem), folder.place(path).is_for_labels
    if is_for_an_image and is_for_labels:
        return "voc"
    start = re.search(r"<([A-Za-z_][\w:.-]*)", re.sub(r"(?s)<!--.*?(?:-->|$)", "", read_head(path)))
    if start:
        return {"annotation": "voc", "annotations": "cvat"}.get(start[1])
    # So that a damaged label file is reported, and its image does not become background.
    if is_for_an_image or is_for_labels:
        return "voc"
    return "cvat" if path.stem == "annotations" else None


def _json_format(path: Path, folder: Folder) -> str | None:
    head = read_head(path, 1 << 16).lstrip()
    if head.startswith("["):
        return None  # predictions, most likely
    if re.search(r'"shapes"\s*:', head):
        return "labelme"
    if COCO_LIST.search(head) and re.search('"(?:file_name|image_id)"', head):
        return "coco"
    text = read_head(path, None)
    if '"shapes"' in text and '"imagePath"' in text:
        return "labelme"
    if COCO_LIST.search(text) and re.search('"(?:annotations?|categories)"', text):
        return "coco"
    # So that a damaged file is reported, and its split or its boxes are not lost.
    if not (head.startswith("{") and text.rstrip().endswith("}")):
        if folder.has_image(path.stem):
            return "labelme"
        if split_named(path.stem) or {"annotations", "instances", "coco"}.intersection(words(path.stem)):
            return "coco"
    return None
