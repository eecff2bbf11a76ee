"""Brings the detections on a scene's tiles back into the scene."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bench.boxes import areas, intersections, xywh_to_xyxy, xyxy_to_xywh
from bench.boxes.pairs import IouRule, nms_masks
from bench.data.dataset import Detections, Image
from bench.data.tiling import bounds

SAME_OBJECT = 0.5
BORDER = 2.0  # a box this near to a side of its tile, inside the scene, may go on beyond it


def across_tiles(found: Detections, tiles: Sequence[Image]) -> Detections:
    """Join the views that different tiles have of one object. Two boxes from one tile are always two objects.

    An object gets its best whole box or, if every tile cuts it, the hull of the pieces, and its highest score.
    """
    frames, corners = _in_scene(found, tiles)
    is_inner_side = frames != _enclosing(frames)
    to_tile_sides = (corners - frames[found.image]) * [1, 1, -1, -1]
    is_cut = ((to_tile_sides < BORDER) & is_inner_side[found.image]).any(axis=1)

    group = {row: [row] for row in range(len(found))}
    tile, cut = found.image.tolist(), is_cut.tolist()
    for involves_cut, _, first, second in sorted(_likely_pairs(found, frames, corners, is_cut)):
        one, other = group[first], group[second]
        share_a_tile = {tile[row] for row in one} & {tile[row] for row in other}
        # A piece that lies within two whole boxes does not make them one.
        bridges = involves_cut and not any(all(cut[row] for row in rows) for rows in (one, other))
        if not share_a_tile and not bridges:
            one += other
            group |= dict.fromkeys(other, one)

    leaders = []
    score = found.score.copy()
    objects = [rows for row, rows in group.items() if rows[0] == row]
    for rows in objects:
        best = max(rows, key=lambda row: (not cut[row], found.score[row]))
        if len(rows) > 1:
            score[best] = found.score[rows].max()
            if cut[best]:
                corners[best] = _enclosing(corners[rows])
        leaders.append(best)
    return _result(replace(found, score=score), corners, leaders)


def devkit(found: Detections, tiles: Sequence[Image]) -> Detections:
    """DOTA's merge: NMS at 0.3 over the whole scene, which also deletes true boxes that lie close together."""
    _, corners = _in_scene(found, tiles)
    rows = np.argsort(-found.score, kind="stable")
    (stays,) = nms_masks(xyxy_to_xywh(corners[rows]), found.label[rows], np.array([0.3]), IouRule(extra_pixel=True))
    return _result(found, corners, rows[stays].tolist())


MERGES: dict[str, Callable[[Detections, Sequence[Image]], Detections]] = {"across": across_tiles, "devkit": devkit}


def _in_scene(found: Detections, tiles: Sequence[Image]) -> tuple[np.ndarray, np.ndarray]:
    frames = np.array([bounds(tile) for tile in tiles])
    own = frames[found.image]
    corners = xywh_to_xyxy(found.xywh) + np.tile(own[:, :2], 2)
    return frames, corners.clip(0, np.tile(own[:, 2:], 2))


def _enclosing(corners: np.ndarray) -> np.ndarray:
    return np.concatenate([corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)])


def _result(found: Detections, corners: np.ndarray, rows: Sequence[int]) -> Detections:
    in_scene = replace(found, image=np.zeros_like(found.image), xywh=xyxy_to_xywh(corners))
    merged = in_scene[np.array(rows, dtype=int)]
    return merged[np.argsort(-merged.score, kind="stable")]


def _likely_pairs(
    found: Detections, frames: np.ndarray, corners: np.ndarray, is_cut: np.ndarray
) -> Iterator[tuple[bool, float, int, int]]:
    """Boxes of one class from two tiles that agree where the tiles overlap.

    Sorted, pairs of whole boxes come first, and then those of the highest IoU.
    """
    on_tile = found.rows_by_image(len(frames))

    def touching(rows: np.ndarray, region: np.ndarray) -> np.ndarray:
        return rows[areas(intersections(corners[rows], region)) > 0]

    for tile, frame in enumerate(frames):
        later_neighbours = tile + 1 + np.flatnonzero(areas(intersections(frame, frames[tile + 1 :])))
        for other in later_neighbours:
            region = intersections(frame, frames[other])
            first = touching(on_tile[tile], region)
            second = touching(on_tile[other], region)
            one = intersections(corners[first], region)[:, None]
            two = intersections(corners[second], region)[None]
            shared = areas(intersections(one, two))
            iou = shared / (areas(one) + areas(two) - shared)
            # The box of a slanted object's tip is smaller than the part of its whole box that the tile shows.
            within = np.maximum(shared / areas(one) * is_cut[first, None], shared / areas(two) * is_cut[second])
            agree = (np.maximum(iou, within) > SAME_OBJECT) & (found.label[first, None] == found.label[second])
            for a, b in zip(*np.nonzero(agree), strict=True):
                yield bool(is_cut[first[a]] or is_cut[second[b]]), -float(iou[a, b]), int(first[a]), int(second[b])
