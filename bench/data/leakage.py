"""Finds what two splits share: the same image, a near-identical one, or tiles that overlap."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import PIL.Image

from bench.boxes import areas, intersections
from bench.data.dataset import Dataset, Image, Notice
from bench.data.images import map_pictures
from bench.errors import InputError
from bench.progress import track

THUMBNAIL = (40, 32)
NEAR, SIMILAR = 0.99, 0.95  # correlations of grey thumbnails
# How DOTA's devkit and AI-TOD name a tile: scene, scale, left, top.
TILE_NAME = re.compile(r"(.+?)(?:__([\d.]+))?__(\d+)_{1,3}(\d+)")


def leaks(dataset: Dataset) -> Iterator[Notice]:
    """Each later split is held against each earlier one, and a place is an image of the later with its twin."""
    images = [image for image in dataset.images if not image.fault]
    thumbnails, damaged = _thumbnails(images)
    if damaged:
        yield Notice("damaged image", "Images that cannot be decoded", damaged)
    rows = {split: [n for n, image in enumerate(images) if image.split == split] for split in dataset.splits}
    for earlier, later in combinations([split for split in rows if rows[split]], 2):
        first, second = ([images[n] for n in rows[split]] for split in (earlier, later))
        originals = {image.checksum: image for image in first}
        same = [f"{image.name} = {originals[image.checksum].name}" for image in second if image.checksum in originals]
        likeness, twin = _nearest(thumbnails[rows[later]], thumbnails[rows[earlier]])
        alike = [
            (likeness[n], f"{second[n].name} ~ {first[twin[n]].name} ({likeness[n]:.3f})")
            for n in np.argsort(-likeness)
            if second[n].checksum not in originals
        ]
        findings = (
            ("same image", f"are also in {earlier}", same),
            ("near-identical", f"correlate above {NEAR} with one in {earlier}", [p for r, p in alike if r > NEAR]),
            (
                "similar",
                f"correlate from {SIMILAR} to {NEAR} with one in {earlier}",
                [p for r, p in alike if SIMILAR < r <= NEAR],
            ),
            ("overlapping tiles", f"overlap a tile of the same scene in {earlier}", list(_overlaps(second, first))),
        )
        yield from (
            Notice(kind, f"{len(places):,} {later} images {text}", places) for kind, text, places in findings if places
        )


def _thumbnails(images: Sequence[Image]) -> tuple[np.ndarray, list[str]]:
    """Rows whose products are correlations. A flat or damaged image is all zeros, and so is like nothing."""

    def thumbnail(_: Image, picture: np.ndarray) -> np.ndarray:
        grey = PIL.Image.fromarray(picture).convert("L")
        small = np.asarray(grey.resize(THUMBNAIL, PIL.Image.Resampling.BILINEAR)).ravel()
        centred = small - small.mean()
        return centred / (np.linalg.norm(centred) or 1)

    rows, damaged, done = np.zeros((len(images), np.prod(THUMBNAIL)), np.float32), [], 0
    while done < len(images):
        try:
            for row in track(map_pictures(images[done:], thumbnail), "Comparing images", len(images) - done):
                rows[done], done = row, done + 1
        except InputError as error:
            damaged.append(str(error).rstrip("."))
            done += 1
    return rows, list(dict.fromkeys(damaged))


def _nearest(rows: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    blocks = (rows[start : start + 1024] @ others.T for start in range(0, len(rows), 1024))
    best = [(block.max(axis=1), block.argmax(axis=1)) for block in blocks]
    return np.concatenate([likeness for likeness, _ in best]), np.concatenate([twin for _, twin in best])


def _footprint(image: Image) -> tuple[str, np.ndarray] | None:
    """A tile's scene, and its corners there."""
    if image.window:
        scene, scale, left, top = str(image.path), 1.0, image.window.left, image.window.top
    elif match := TILE_NAME.fullmatch(image.name):
        scene, scale, left, top = match[1], float(match[2] or 1) or 1, int(match[3]), int(match[4])
    else:
        return None
    return scene, np.array([left, top, left + image.width, top + image.height]) / scale


def _overlaps(tiles: Sequence[Image], others: Sequence[Image]) -> Iterator[str]:
    names, corners = defaultdict(list), defaultdict(list)
    for other in others:
        if footprint := _footprint(other):
            names[footprint[0]].append(other.name)
            corners[footprint[0]].append(footprint[1])
    by_scene = {scene: np.array(rows) for scene, rows in corners.items()}
    for tile in tiles:
        if (footprint := _footprint(tile)) and footprint[0] in by_scene:
            shared = areas(intersections(footprint[1], by_scene[footprint[0]]))
            if shared.any():
                yield f"{tile.name} and {names[footprint[0]][shared.argmax()]}"
