"""Tells from their names which images show the same ground: tiles of one scene, and frames of one sequence."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from bench.data.dataset import Image
from bench.data.formats.layout import split_in
from bench.errors import InputError

# Names that hold the name of the picture that they were made from.
MADE_FROM = (
    re.compile(r"(.+)_[a-zA-Z]+\.rf\.[0-9a-zA-Z]+"),  # Roboflow's augmented copies
    re.compile(r"(.+?)(?:__[\d.]+)?__\d+_{1,3}\d+"),  # tiles of DOTA's devkit, AI-TOD and ultralytics
    re.compile(r"(.+?)[_-](?:x\d+[_-]?y\d+|y\d+[_-]?x\d+|r(?:ow)?\d+[_-]?c(?:ol)?\d+)"),
    re.compile(r"(.+?)[_-](?:tile|patch|crop|slice)(?:[_-]?\d+)+"),
)
CORNERS = re.compile(r"(.+)_(\d+)_(\d+)_(\d+)_(\d+)")
FRAMES = (
    re.compile(r"(\d{7})_\d{5}_d_\d{7}"),  # VisDrone
    re.compile(r"(.*?)[ _.(#-]*\d+(?:\.\d+)?\D*"),  # the last number counts the frames
)
# What cameras and tools put before any frame's number. Only the folder tells such sequences apart.
COMMON_PREFIX = re.compile(r"|[a-z]|img|image|frame|pic|photo|dji|dsc|scene", re.IGNORECASE)
LARGEST_SHARE = 0.9  # a sequence with more of the images leaves too few for another split


class Grouping(NamedTuple):
    groups: list[str]  # a name for each image
    # A sequence that is nearly the whole set, and whose scenes are therefore groups of their own. Its neighbouring
    # frames may be alike, so split it in order and not at random.
    divided: str | None = None


def group_images(images: Sequence[Image], pattern: str | None = None) -> Grouping:
    """Images with the same group belong in one split.

    `pattern` replaces the rules: the group is what it matches in the scene's name, or its first parentheses do.
    """
    if pattern is not None:
        return Grouping(_matched(images, pattern))
    choices = [_wide_to_narrow(image) for image in images]
    groups = [choice[0] for choice in choices]
    divided = None
    for level in (1, 2):
        if not groups:
            break
        largest, count = Counter(groups).most_common(1)[0]
        if count <= LARGEST_SHARE * len(groups):
            break
        groups = [choice[level] if group == largest else group for group, choice in zip(groups, choices, strict=True)]
        if level == 2:
            divided = largest
    return Grouping(groups, divided)


def _wide_to_narrow(image: Image) -> tuple[str, str, str]:
    """The image's sequence, the part of that in the image's folder, and its scene."""
    whole = image.whole
    scene = _scene_name(whole)
    is_piece = scene != whole.name
    own = scene if is_piece else str(whole.path.parent / scene)
    frame = next(filter(None, (pattern.fullmatch(scene) for pattern in FRAMES)), None)
    if not frame:
        return own, own, own
    is_numbered_scene = is_piece and len(frame[1]) < 2  # as P0706, whose tiles may lie in several folders
    folders = () if is_numbered_scene else whole.path.parts[:-1]
    in_folder = "/".join([*(name for name in folders if split_in((name,)) == "all"), f"{frame[1]}*"])
    if COMMON_PREFIX.fullmatch(frame[1]):
        return in_folder, in_folder, own
    return f"{frame[1]}*", in_folder, own


def _scene_name(image: Image) -> str:
    name = image.name
    for pattern in MADE_FROM:
        if match := pattern.fullmatch(name):
            name = match[1]
    if tile := tile_with_corners(name, image):
        return tile[0]
    return name


def tile_with_corners(name: str, image: Image) -> tuple[str, list[int]] | None:
    """The scene and the corners in a name such as sahi gives its tiles, if they fit the image's size."""
    match = CORNERS.fullmatch(name)
    if not match:
        return None
    left, top, right, bottom = corners = [int(number) for number in match.groups()[1:]]
    return (match[1], corners) if (right - left, bottom - top) == (image.width, image.height) else None


def _matched(images: Sequence[Image], pattern: str) -> list[str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"The group {pattern!r} is not a regular expression: {error}.") from None
    groups = []
    for image in images:
        whole = image.whole
        match = compiled.search(whole.name) or compiled.search(whole.path.as_posix())
        if not match:
            raise InputError(f"The group {pattern!r} matches neither the name nor the path of {whole.path}.")
        groups.append((match[1] if compiled.groups else match[0]) or "")
    return groups
