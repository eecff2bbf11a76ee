"""Which truths and detections a protocol scores, before any is matched."""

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
    rows: np.ndarray  # of the detections, best first
    place: np.ndarray  # of every detection, in the order by which the cap counts
    over_cap: int
    in_regions: int  # detections


def select(protocol: Protocol, dataset: Dataset, found: Detections) -> Selection:
    truth, stays = outside_regions(protocol, dataset, found)
    place = _places(protocol.cap, found, stays) if protocol.cap else np.zeros(len(found), dtype=int)
    over_cap = place >= (protocol.cap.limit if protocol.cap else 1)
    rows = found.by_confidence[(stays & ~over_cap & (found.label != UNSCORED))[found.by_confidence]]
    return Selection(_as_read_by(protocol, truth), rows, place, int(over_cap.sum()), int((~stays).sum()))


def outside_regions(protocol: Protocol, dataset: Dataset, found: Detections) -> tuple[Boxes, np.ndarray]:
    """The truths that stay, and a mask of such detections. Every protocol honours a class that the user ignores."""
    kinds = [IGNORED_CLASS, REGION] if protocol.regions else [IGNORED_CLASS]
    regions, truth = dataset.ignored[np.isin(dataset.ignored.label, kinds)], dataset.boxes
    if not len(regions):
        return truth, np.ones(len(found), dtype=bool)
    return truth[~_in_regions(dataset, regions, truth)], ~_in_regions(dataset, regions, found)


def _as_read_by(protocol: Protocol, truth: Boxes) -> Boxes:
    truth = replace(truth, difficult=truth.difficult * (protocol.difficult == "ignored"))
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
    group = found.image + (found.label - UNSCORED) * cap.per_class * (found.image.max(initial=0) + 1)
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
    image, xywh = table.image, table.xywh
    inside = np.zeros(len(image), dtype=bool)
    order = np.argsort(image, kind="stable")
    bounds = np.searchsorted(image[order], np.arange(len(dataset.images) + 1))
    for index, own in enumerate(regions.by_image(len(dataset.images))):
        if not len(own):
            continue
        rows, picture = order[bounds[index] : bounds[index + 1]], dataset.images[index]
        limit = np.tile([picture.width or np.inf, picture.height or np.inf], 2)
        boxes, painted = (np.maximum(np.floor(each + 0.5), 1) for each in (xywh[rows], own.xywh))
        # A region paints the pixels x to x + w, and a box counts x + 1 to x + w.
        painted = np.minimum(xywh_to_xyxy(painted) - np.array([1, 1, 0, 0]), limit)
        inside[rows] = _covered(xywh_to_xyxy(boxes), painted) >= 0.5 * boxes[:, 2] * boxes[:, 3]
    return inside


def _covered(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The area of each box within the union of the regions, on the grid that the regions' sides make."""

    def spans(corners: np.ndarray, axis: int) -> np.ndarray:
        lines = np.unique(regions[:, [axis, axis + 2]])
        return (np.minimum(corners[:, [axis + 2]], lines[1:]) - np.maximum(corners[:, [axis]], lines[:-1])).clip(0)

    is_painted = spans(regions, 0).T @ spans(regions, 1) > 0
    return (spans(boxes, 0) @ is_painted * spans(boxes, 1)).sum(axis=1)
