"""Finds what two splits share: the same image, a near-identical one, or tiles that overlap."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bench.boxes import areas, intersections
from bench.data.dataset import Dataset, Image, Notice
from bench.data.grouping import tile_with_corners
from bench.data.pixels.likeness import Thumbnails
from bench.workspace import Workspace

NEAR, SIMILAR = 0.99, 0.95  # correlations of grey thumbnails
# How DOTA's devkit and AI-TOD name a tile: scene, scale, left, top. Dates and padded frame numbers are no offsets.
OFFSET = r"(0|[1-9]\d{0,4})"
TILE_NAME = re.compile(rf"(.+?)(?:__(\d+\.?\d*))?__{OFFSET}_{{1,3}}{OFFSET}")


@dataclass(frozen=True)
class Leak:
    """How many images of `split` are in the split `earlier` too: the same, near-identical or as an overlapping tile."""

    split: str
    earlier: str
    leaked: int
    images: int  # in all of `split`

    def __str__(self) -> str:
        return (
            f"{self.leaked:,} of {self.images:,} {self.split} images repeat, nearly repeat or overlap "
            f"a {self.earlier} image"
        )


@dataclass(frozen=True)
class LeakCheck:
    leaks: tuple[Leak, ...]  # empty if the splits are clean
    notices: tuple[Notice, ...]  # the images by name, with those that are only similar or cannot be decoded
    unchecked: int = 0  # images that are missing or cannot be used

    @property
    def sentence(self) -> str:
        if not self.leaks and self.unchecked:
            return (
                f"No leak was found, but {self.unchecked:,} images are missing or cannot be used, and went unchecked."
            )
        if not self.leaks:
            return "No image of one split repeats, nearly repeats or overlaps an image of another."
        return (
            f"The splits leak, so scores are likely too high: {'; '.join(map(str, self.leaks))}. "
            "'bench data audit' names them, and 'bench data derive --split' makes splits that keep them together."
        )


def check_leaks(dataset: Dataset, workspace: Workspace) -> LeakCheck:
    """Compare val with train, and test with both. Images are decoded only the first time that they are seen."""
    images = [image for image in dataset.images if not image.fault]
    thumbnails = Thumbnails(images, workspace)
    leaks, notices = [], []
    if damaged := thumbnails.damaged:
        notices.append(Notice("damaged image", "Images that cannot be decoded", damaged))

    by_split: dict[str, list[Image]] = {"train": [], "val": [], "test": []}
    for image in images:
        by_split.setdefault(image.split, []).append(image)
    for earlier, later in combinations([split for split in by_split if by_split[split]], 2):
        first, second = by_split[earlier], by_split[later]
        same = _copies(second, first)
        near, similar = _look_alikes(second, first, thumbnails)
        overlapping = _overlaps(second, first)
        if leaked := same.keys() | near.keys() | overlapping.keys():
            leaks.append(Leak(later, earlier, len(leaked), len(second)))
        for kind, text, places in (
            ("same image", f"are also in {earlier}", same),
            ("near-identical", f"correlate above {NEAR} with one in {earlier}", near),
            ("similar", f"correlate from {SIMILAR} to {NEAR} with one in {earlier}", similar),
            ("overlapping tiles", f"overlap a tile of the same scene in {earlier}", overlapping),
        ):
            if places:
                notices.append(Notice(kind, f"{len(places):,} {later} images {text}", list(places.values())))
    return LeakCheck(tuple(leaks), tuple(notices), len(dataset.images) - len(images) + len(damaged))


type Twins = dict[int, str]  # by an image's position: its name, and that of its twin among the others


def _copies(images: Sequence[Image], others: Sequence[Image]) -> Twins:
    originals = {other.checksum: other for other in others}
    return {
        position: f"{image.name} = {originals[image.checksum].name}"
        for position, image in enumerate(images)
        if image.checksum in originals
    }


def _look_alikes(images: Sequence[Image], others: Sequence[Image], thumbnails: Thumbnails) -> tuple[Twins, Twins]:
    """The near-identical images and the similar ones, the most alike first. Exact copies are neither."""
    correlation, twin = thumbnails.nearest(images, others, SIMILAR)
    copied = {other.checksum for other in others}
    near: Twins = {}
    similar: Twins = {}
    for position in np.argsort(-correlation).tolist():
        image = images[position]
        if correlation[position] > SIMILAR and image.checksum not in copied:
            twins = near if correlation[position] > NEAR else similar
            twins[position] = f"{image.name} ~ {others[twin[position]].name} ({correlation[position]:.3f})"
    return near, similar


def _footprint(image: Image) -> tuple[str, np.ndarray] | None:
    """A tile's scene, and its corners there."""
    if not image.window:
        return _named_footprint(image)
    whole, left, top, _ = image.window
    corners = np.array([left, top, left + image.width, top + image.height])
    if not (named := _named_footprint(whole)):
        return str(image.path), corners
    # Its file is itself a tile, and past that one's edge it is black.
    scene, outer = named
    shares = (corners / np.tile([whole.width, whole.height], 2)).clip(max=1)
    return scene, np.tile(outer[:2], 2) + shares * np.tile(outer[2:] - outer[:2], 2)


def _named_footprint(image: Image) -> tuple[str, np.ndarray] | None:
    if match := TILE_NAME.fullmatch(image.name):
        scale = float(match[2] or 1) or 1
        left, top = int(match[3]), int(match[4])
        return match[1], np.array([left, top, left + image.width, top + image.height]) / scale
    if tile := tile_with_corners(image.name, image):
        scene, corners = tile
        return scene, np.array(corners)
    return None


def _overlaps(tiles: Sequence[Image], others: Sequence[Image]) -> Twins:
    names, corners = defaultdict(list), defaultdict(list)
    for other in others:
        if footprint := _footprint(other):
            names[footprint[0]].append(other.name)
            corners[footprint[0]].append(footprint[1])
    by_scene = {scene: np.array(rows) for scene, rows in corners.items()}
    twins = {}
    for position, tile in enumerate(tiles):
        if (footprint := _footprint(tile)) and footprint[0] in by_scene:
            shared = areas(intersections(footprint[1], by_scene[footprint[0]]))
            if shared.any():
                twins[position] = f"{tile.name} and {names[footprint[0]][shared.argmax()]}"
    return twins
