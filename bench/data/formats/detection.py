"""Tells which files hold labels, and in which format, from their names, their folders and how they begin."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from bench.data.formats.folder import Folder, is_class_list
from bench.data.formats.layout import LABEL_FOLDERS, SPLIT_WORDS, split_named, words
from bench.data.formats.lists import lists_images
from bench.data.formats.registry import FORMATS, FilePerImage, FilePerSplit, with_suffix
from bench.files import read_head

NOT_LABELS = ("readme", "license", "licence", "labelmap", "labels", "default")
VOTERS = 50  # lines of a folder, so that a bad first line is reported as a bad line of the right format
JSON_START = 2**16  # bytes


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
    text_formats = with_suffix(".txt")
    fitting = [format for format in text_formats if format in found]
    if stated in text_formats:
        if stated not in found:
            unclear += [path for format in fitting for path in found.pop(format)]
        found[stated] += unclear
    elif fitting:
        found[fitting[0]] += unclear
    elif not found:
        found[text_formats[0]] += unclear
    return {format: found[format] for format in FORMATS if found.get(format)}


def format_of_split_file(path: Path) -> str | None:
    """For a file that the user names. If its suffix has a format, it gets one, whose reader reports any fault."""
    suffix = path.suffix.lower()
    candidates = with_suffix(suffix, FilePerSplit)
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    format = _by_root_tag(_root_tag(path)) if suffix == ".xml" else _by_json_content(path)
    return format if format in candidates else candidates[0]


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
    return next((name for name in with_suffix(".txt") if FORMATS[name].fits(line)), None)


def _xml_format(path: Path, folder: Folder) -> str | None:
    if path.name.lower().endswith(".aux.xml"):  # GDAL's statistics of an image
        return None
    is_for_an_image = folder.has_image(path.stem)
    is_for_labels = folder.place(path).is_for_labels
    per_image = with_suffix(".xml", FilePerImage)
    if is_for_an_image and is_for_labels and len(per_image) == 1:  # which spares opening every file
        return per_image[0]
    if tag := _root_tag(path):
        return _by_root_tag(tag)
    # So that a damaged label file is reported, and its image does not become background.
    if is_for_an_image or is_for_labels:
        return per_image[0]
    return with_suffix(".xml", FilePerSplit)[0] if path.stem == "annotations" else None


def _root_tag(path: Path) -> str:
    without_comments = re.sub(r"(?s)<!--.*?(?:-->|$)", "", read_head(path))
    match = re.search(r"<([A-Za-z_][\w:.-]*)", without_comments)
    return match[1] if match else ""


def _by_root_tag(tag: str) -> str | None:
    return next((name for name in with_suffix(".xml") if FORMATS[name].fits(tag)), None)


def _json_format(path: Path, folder: Folder) -> str | None:
    if format := _by_json_content(path):
        return format
    start = read_head(path, JSON_START).lstrip()
    if start.startswith("[") or (start.startswith("{") and read_head(path, None).rstrip().endswith("}")):
        return None
    # So that a damaged file is reported, and its split or its boxes are not lost.
    if folder.has_image(path.stem):
        return with_suffix(".json", FilePerImage)[0]
    if split_named(path.stem) or {"annotations", "instances", "coco"}.intersection(words(path.stem)):
        return with_suffix(".json", FilePerSplit)[0]
    return None


def _by_json_content(path: Path) -> str | None:
    start = read_head(path, JSON_START).lstrip()
    if start.startswith("["):
        return None  # predictions, most likely
    names = [*with_suffix(".json", FilePerImage), *with_suffix(".json", FilePerSplit)]
    for name in names:
        if FORMATS[name].fits(start):
            return name
    text = read_head(path, None)
    for name in names:
        fits_whole = FORMATS[name].fits_whole
        if fits_whole and fits_whole(text):
            return name
    return None
