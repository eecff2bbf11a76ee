"""Box layouts on plain arrays of shape (N, 4), in continuous pixels.

Tables hold `xywh`: left, top, width, height. `xyxy` is left, top, right, bottom. `cxcywh` starts from the centre.
"""

import numpy as np


def xywh_to_xyxy(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def xyxy_to_xywh(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def xyxy_to_cxcywh(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


def hull(polygons: np.ndarray) -> np.ndarray:
    """The xywh box around each row of x1, y1, x2, y2 and so on."""
    x, y = polygons[:, 0::2], polygons[:, 1::2]
    return xyxy_to_xywh(np.column_stack([x.min(axis=1), y.min(axis=1), x.max(axis=1), y.max(axis=1)]))


def areas(corners: np.ndarray) -> np.ndarray:
    return (corners[..., 2] - corners[..., 0]).clip(0) * (corners[..., 3] - corners[..., 1]).clip(0)


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The xyxy box that two xyxy boxes share, which has no area if they do not meet. Broadcasts."""
    return np.concatenate(
        [np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])], -1
    )
