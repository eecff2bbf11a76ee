"""Which ground-truth boxes and detections a protocol scores, before any is matched."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import njit

from bench.boxes import xywh_to_xyxy, xyxy_to_xywh
from bench.data.dataset import IGNORED_CLASS, UNSCORED, Boxes, Dataset, Detections
from bench.data.formats.visdrone import REGION
from bench.scoring.protocols import Cap, Protocol


class Selection(NamedTuple):
    truth: Boxes
    rows: np.ndarray  # of the detections, in order of confidence
    place: np.ndarray  # of every detection, in the order by which the cap counts
    over_cap: int
    in_regions: int  # detections


def select(protocol: Protocol, dataset: Dataset, found: Detections) -> Selection:
    truth, stays = outside_regions(protocol, dataset, found)
    if protocol.cap:
        place = _places(protocol.cap, found, stays)
        over_cap = place >= protocol.cap.limit
    else:
        place = np.zeros(len(found), dtype=int)
        over_cap = np.zeros(len(found), dtype=bool)
    is_scored = stays & ~over_cap & (found.label != UNSCORED)
    rows = found.by_confidence[is_scored[found.by_confidence]]
    return Selection(_as_read_by(protocol, truth), rows, place, int(over_cap.sum()), int((~stays).sum()))


def outside_regions(protocol: Protocol, dataset: Dataset, found: Detections) -> tuple[Boxes, np.ndarray]:
    """The ground truth that stays, and a mask of such detections. Every protocol honours an ignored class."""
    kinds = [IGNORED_CLASS, REGION] if protocol.regions else [IGNORED_CLASS]
    regions = dataset.ignored[np.isin(dataset.ignored.label, kinds)]
    truth = dataset.boxes
    if not len(regions):
        return truth, np.ones(len(found), dtype=bool)
    return truth[~_in_regions(dataset, regions, truth)], ~_in_regions(dataset, regions, found)


def _as_read_by(protocol: Protocol, truth: Boxes) -> Boxes:
    if protocol.difficult == "counted":
        truth = replace(truth, difficult=np.zeros_like(truth.difficult))
    if protocol.crowds == "dropped":
        truth = truth[~truth.crowd]
    elif protocol.crowds == "difficult":
        truth = replace(truth, difficult=truth.difficult | truth.crowd, crowd=np.zeros(len(truth), dtype=bool))
    if protocol.whole_pixels:
        # A label that was stored as shares of the image comes back as 9.9997, and means 10.
        corners = xywh_to_xyxy(truth.xywh)
        corners = np.where(np.isnan(truth.polygon[:, :1]), corners.round(2), corners.round(8))
        truth = replace(truth, xywh=xyxy_to_xywh(np.trunc(corners)))
    return truth


def _places(cap: Cap, found: Detections, stays: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(stays) if cap.in_file_order else found.by_confidence[stays[found.by_confidence]]
    group = found.image
    if cap.per_class:
        images = found.image.max(initial=0) + 1
        group = group + (found.label - UNSCORED) * images
    return _count_off(rows, group, np.zeros(group.max(initial=0) + 1, dtype=np.int32))


@njit(cache=True, nogil=True)
def _count_off(rows: np.ndarray, group: np.ndarray, counts: np.ndarray) -> np.ndarray:
    place = np.zeros(len(group), np.int32)
    for row in rows:
        place[row] = counts[group[row]]
        counts[group[row]] += 1
    return place


def _in_regions(dataset: Dataset, regions: Boxes, table: Boxes | Detections) -> np.ndarray:
    """VisDrone's test of whether half of a box lies in the ignored regions, on whole pixels counted from 1."""
    inside = np.zeros(len(table), dtype=bool)
    rows_by_image = table.rows_by_image(len(dataset.images))
    for index, own in enumerate(regions.by_image(len(dataset.images))):
        if not len(own):
            continue
        rows = rows_by_image[index]
        picture = dataset.images[index]
        limit = np.tile([picture.width or np.inf, picture.height or np.inf], 2)
        boxes, painted = (np.maximum(np.floor(each + 0.5), 1) for each in (table.xywh[rows], own.xywh))
        # A region paints the pixels x to x + w, and a box counts x + 1 to x + w.
        painted = np.minimum(xywh_to_xyxy(painted) - np.array([1, 1, 0, 0]), limit)
        inside[rows] = _covered(xywh_to_xyxy(boxes), painted) >= 0.5 * boxes[:, 2] * boxes[:, 3]
    return inside


def _covered(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The area of each box within the union of the regions, on the grid that the regions' sides make."""

    def spans(corners: np.ndarray, axis: int) -> np.ndarray:
        lines = np.unique(regions[:, [axis, axis + 2]])
        return (np.minimum(corners[:, [axis + 2]], lines[1:]) - np.maximum(corners[:, [axis]], lines[:-1])).clip(0)

    is_painted = (spans(regions, 0).T @ spans(regions, 1)) > 0
    painted_widths = spans(boxes, 0) @ is_painted  # of each box, in each row of the grid
    return (painted_widths * spans(boxes, 1)).sum(axis=1)
