"""Cuts scenes into tiles by the rule of DOTA's devkit. A tile is a window, and no pixel is copied."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from bench.boxes import areas, hull, intersections, xywh_to_xyxy, xyxy_to_xywh
from bench.data.dataset import Boxes, Dataset, Image, Notice, Window
from bench.errors import InputError

ENOUGH_LEFT = 0.7  # a cut object with this share of its area or less is marked
CUT_SHORT = 2  # in `difficult`
MAX_TILES = 2_000_000

Point = tuple[float, float]


@dataclass(frozen=True)
class Tiling:
    size: int | list[int] = 1024  # or width and height
    gap: int = 200  # by which neighbours overlap
    drop_cut: bool = False  # leave out the objects that would be marked as cut short

    def __post_init__(self) -> None:
        if not (all(32 <= side <= 8192 for side in self.sides) and 0 <= self.gap < min(self.sides)):
            raise InputError(f"A tile needs a size from 32 to 8192 and a smaller gap, not {self.size} and {self.gap}.")

    @property
    def sides(self) -> tuple[int, int]:
        return (self.size, self.size) if isinstance(self.size, int) else (self.size[0], self.size[1])

    def starts(self, scene: Image) -> list[list[int]]:
        """Along x, then y. The last window moves back to end at the border."""
        return [
            [*range(0, length - side, side - self.gap), max(length - side, 0)]
            for length, side in zip((scene.width, scene.height), self.sides, strict=True)
        ]

    def tiles(self, scene: Image) -> list[Image]:
        if scene.window:
            raise InputError(f"{scene.name} is already a tile. Tile its scene, or export the tiles first.")
        lefts, tops = self.starts(scene)
        if len(lefts) * len(tops) > MAX_TILES:
            raise InputError(f"{scene.path} would give more than {MAX_TILES:,} tiles. Choose a smaller gap.")
        return [
            Image(f"{scene.name}__1__{left}___{top}", scene.path, *self.sides, scene.split, Window(scene, left, top))
            for left in lefts
            for top in tops
        ]


def bounds(tile: Image) -> np.ndarray:
    """The part of its scene that a tile shows, as corners."""
    assert tile.window
    scene, left, top, _ = tile.window
    return np.array([left, top, min(left + tile.width, scene.width), min(top + tile.height, scene.height)], dtype=float)


def tile_dataset(dataset: Dataset, tiling: Tiling) -> Dataset:
    scenes = dataset.require_images().images
    if sum(np.prod([len(starts) for starts in tiling.starts(scene)]) for scene in scenes) > MAX_TILES:
        raise InputError(f"That would give more than {MAX_TILES:,} tiles. Choose a larger size or a smaller gap.")
    tiles: list[Image] = []
    boxes, ignored = [], []
    fates = Counter[str]()
    for scene, objects, regions in zip(
        scenes, dataset.boxes.by_image(len(scenes)), dataset.ignored.by_image(len(scenes)), strict=True
    ):
        own = tiling.tiles(scene)
        boxes.append(_cut(objects, own, len(tiles), tiling.drop_cut, fates))
        ignored.append(_cut(regions, own, len(tiles), False, Counter()))
        tiles += own
    outcome = ", ".join(f"{count:,} {fate}" for fate, count in fates.items() if count)
    notice = Notice("tiling", f"{len(scenes):,} scenes gave {len(tiles):,} tiles. Their objects: {outcome or 'none'}")
    tiled = replace(dataset, images=tuple(tiles), boxes=Boxes.joined(boxes), ignored=Boxes.joined(ignored))
    return tiled.with_notices(notice)


def _cut(objects: Boxes, tiles: list[Image], first: int, drop_cut: bool, fates: Counter[str]) -> Boxes:
    """One scene's objects on its tiles, which are numbered from `first`."""
    if not len(objects):
        return objects
    assert tiles[0].window
    scene = tiles[0].window.scene
    frames = np.array([bounds(tile) for tile in tiles])
    is_oriented = not np.isnan(objects.polygon).any()
    if is_oriented:
        # The devkit works in whole pixels, and stops one short of the scene's far edges.
        objects = replace(objects, polygon=np.trunc(objects.polygon), xywh=hull(np.trunc(objects.polygon)))
        frames = np.minimum(frames, [np.inf, np.inf, scene.width - 1, scene.height - 1])
    corners = xywh_to_xyxy(objects.xywh)
    met = [np.flatnonzero(areas(intersections(corners, frame))) for frame in frames]
    # From here on, the arrays have an entry for each pair of a tile and an object that meets it.
    tile = np.repeat(np.arange(len(tiles)), [len(rows) for rows in met])
    row = np.concatenate(met)

    origin = np.tile(frames[tile, :2], 2)
    inside = intersections(corners[row], frames[tile])
    share = areas(inside) / areas(corners[row])
    placed = inside - origin
    polygon = objects.polygon[row] - np.tile(origin, 2)
    is_lost = np.zeros(len(row), dtype=bool)
    if is_oriented:
        share[_area(polygon.reshape(-1, 4, 2)) == 0] = 0
        for n in np.flatnonzero((share > 0) & (share < 1)):
            share[n], quad = _clipped_quad(polygon[n].reshape(4, 2), frames[tile[n]] - origin[n])
            is_lost[n] = quad is None
            if quad is not None:
                polygon[n] = np.trunc(quad).clip(1, (tiles[0].width, tiles[0].height)).ravel()
        placed = xywh_to_xyxy(hull(polygon))

    is_short = (share > 0) & (share <= ENOUGH_LEFT) & ~is_lost
    stays = (share > 0) & ~is_lost
    if drop_cut:
        stays &= ~is_short
    fates["whole"] += int((share == 1).sum())
    fates["cut with more than 70% left"] += int((stays & (share < 1) & ~is_short).sum())
    fates[f"cut with 70% or less left and {'dropped' if drop_cut else 'marked'}"] += int(is_short.sum())
    fates["cut to 3 or more than 5 corners and dropped"] += int((is_lost & (share > 0)).sum())
    fates["on no tile"] += len(objects) - len(np.unique(row[stays]))
    difficult = np.where(is_short, CUT_SHORT, objects.difficult[row])
    columns = {"difficult": difficult, "polygon": polygon, "crowd": objects.crowd[row], "hidden": objects.hidden[row]}
    return Boxes.of(tile + first, objects.label[row], xyxy_to_xywh(placed), **columns)[stays]


def _area(points: np.ndarray) -> np.ndarray:
    x, y = points[..., 0], points[..., 1]
    following = [*range(1, x.shape[-1]), 0]
    return np.abs((x * y[..., following] - x[..., following] * y).sum(axis=-1)) / 2


def _clipped_quad(quad: np.ndarray, frame: np.ndarray) -> tuple[float, np.ndarray | None]:
    """The share of a quadrilateral inside a frame, and four corners for that part if the devkit keeps it."""
    points: list[Point] = [(x, y) for x, y in quad.tolist()]
    for side, limit in enumerate(frame.tolist()):
        points = _clipped(points, side % 2, limit, 1 if side < 2 else -1)
    share = float(_area(np.array(points)) / _area(quad)) if points else 0.0
    if len(points) not in (4, 5):
        return share, None
    outline = np.array(points)
    if len(outline) == 5:  # the shortest side shrinks to its midpoint
        sides = outline - np.roll(outline, -1, axis=0)
        shortest = np.hypot(*sides.T).argmin()
        outline = np.roll(outline, -shortest, axis=0)
        outline = np.vstack([outline[:2].mean(axis=0), outline[2:]])
    # The corners keep the order that is nearest to the label's.
    orders = [np.roll(outline, turn, axis=0) for turn in range(4)]
    return share, min(orders, key=lambda order: ((order - quad) ** 2).sum())


def _clipped(points: list[Point], axis: int, limit: float, direction: int) -> list[Point]:
    """The part of a polygon on one side of a line, after Sutherland and Hodgman."""
    kept = []
    for start, end in zip(points, points[1:] + points[:1], strict=True):
        before, after = direction * (start[axis] - limit), direction * (end[axis] - limit)
        if before >= 0:
            kept.append(start)
        if before * after < 0:
            other = start[1 - axis] + (end[1 - axis] - start[1 - axis]) * before / (before - after)
            kept.append((other, limit) if axis else (limit, other))
    return kept
