"""The random draws of a batch, and where they take its boxes. `render` then draws the same batch's pixels.

Four images meet on a canvas of 2S × 2S, which is scaled about its centre and shifted into an S × S output.
"""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from bench.boxes import xywh_to_xyxy, xyxy_to_cxcywh
from bench.data.dataset import Dataset
from bench.training.recipe import Augmentation

# The tiles' order is top left, top right, bottom left, bottom right. This is 1 where a tile ends at the meeting point.
ENDS_AT_MEETING = np.array([(1, 1), (0, 1), (1, 0), (0, 0)])
THINNEST = 2  # px. As in YOLOv5, a box must be wider and higher than this to be trained on.


class Labels(NamedTuple):
    """The boxes to train on, in the pixels of the resized images and in the images' order."""

    image: np.ndarray
    label: np.ndarray
    corners: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, sizes: np.ndarray) -> "Labels":
        """Each distinct box once, clipped to its image, unless nothing of it is left."""
        boxes = dataset.boxes[~dataset.boxes.crowd]
        limit = np.tile(sizes, 2)[boxes.image]
        corners = (xywh_to_xyxy(boxes.xywh) * limit / np.tile(dataset.image_sizes, 2)[boxes.image]).clip(0, limit)
        has_area = (corners[:, 2:] > corners[:, :2]).all(axis=1)
        rows = np.unique(np.column_stack([boxes.image, boxes.label, corners])[has_area], axis=0)
        return cls(rows[:, 0].astype(int), rows[:, 1], rows[:, 2:])

    @property
    def shorter_sides(self) -> np.ndarray:
        return (self.corners[:, 2:] - self.corners[:, :2]).min(axis=1)


class Layout(NamedTuple):
    """One row a sample, and pairs as (x, y). Arrays on the host, and tensors once on the device."""

    tiles: Any  # (B, 4): which image
    tile_size: Any  # (B, 4, 2): zero for a tile that is not used
    tile_origin: Any  # (B, 4, 2): on the canvas
    scale: Any  # (B, 1)
    centre: Any  # (B, 2): where the canvas's centre lands in the output
    flip: Any  # (B, 2)
    hsv_gain: Any  # (B, 4): factors of hue, saturation and value, then the shift of hue in turns
    angle: Any  # (B,): by which the finished image is turned, in radians


def draw(samples: np.ndarray, sizes: np.ndarray, size: int, settings: Augmentation, rng: np.random.Generator) -> Layout:
    count = len(samples)
    tiles = rng.permuted(np.column_stack([samples, rng.integers(len(sizes), size=(count, 3))]), axis=1)
    meeting = rng.integers(size // 2, 3 * size // 2, (count, 2))

    # Without mosaic the sample is the last tile alone, in the middle of the canvas.
    alone = rng.random(count) >= settings.mosaic
    tiles[alone] = samples[alone, None]
    tile_size = sizes[tiles]
    tile_size[alone, :3] = 0
    meeting[alone] = size - (tile_size[alone, 3] + 1) // 2

    return Layout(
        tiles,
        tile_size,
        tile_origin=meeting[:, None] - tile_size * ENDS_AT_MEETING,
        scale=rng.uniform(1 - settings.scale, 1 + settings.scale, (count, 1)).astype(np.float32),
        centre=(size * rng.uniform(0.5 - settings.translate, 0.5 + settings.translate, (count, 2))).astype(np.float32),
        flip=rng.random((count, 2)) < (settings.flip, settings.flip_vertical),
        hsv_gain=_hsv_gains(count, settings, rng),
        angle=np.radians(turns(count, settings.rotate, rng)).astype(np.float32),
    )


def _hsv_gains(count: int, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    hue, saturation, value = (rng.uniform(-1, 1, (count, 3)) * (settings.hue, settings.saturation, settings.value)).T
    none = np.zeros(count)
    stretch, shift = (none, hue) if settings.hue_mode == "shift" else (hue, none)
    return np.column_stack([1 + stretch, 1 + saturation, 1 + value, shift]).astype(np.float32)


def cropped(layout: Layout, size: int) -> tuple[Layout, np.ndarray]:
    """With each tile cut to the rows that the output shows, and how many rows each has lost at its top."""
    # The canvas's columns and rows from `low` up to `high` are sampled. The margin is for blending and rounding.
    low = np.floor(size - layout.centre / layout.scale).astype(int)[:, None] - 1
    high = np.floor(size + (size - 1 - layout.centre) / layout.scale).astype(int)[:, None] + 3
    first = (low - layout.tile_origin).clip(0, layout.tile_size)
    last = (high - layout.tile_origin).clip(0, layout.tile_size)

    tile_size, tile_origin = layout.tile_size.copy(), layout.tile_origin.copy()
    tile_size[..., 1] = np.where(last[..., 0] > first[..., 0], last[..., 1] - first[..., 1], 0)
    tile_origin[..., 1] += first[..., 1]
    return layout._replace(tile_size=tile_size, tile_origin=tile_origin), first[..., 1]


def packed(starts: np.ndarray, layout: Layout) -> np.ndarray:
    """Where each tile's pixels begin, and the layout, as one table to upload. float64 holds them all exactly."""
    return np.hstack([each.reshape(len(starts), -1) for each in (starts, *layout)], dtype=np.float64)


def unpacked(draws: Tensor) -> tuple[Tensor, Layout]:
    starts, tiles, size, origin, scale, centre, flip, hsv_gain, angle = draws.split([4, 4, 8, 8, 1, 2, 2, 4, 1], dim=1)
    return starts.long(), Layout(
        tiles.long(),
        size.long().view(-1, 4, 2),
        origin.long().view(-1, 4, 2),
        scale.float(),
        centre.float(),
        flip.bool(),
        hsv_gain.float(),
        angle.float().flatten(),
    )


def turns(count: int, step: float, rng: np.random.Generator) -> np.ndarray:
    return step * rng.integers(np.ceil(360 / step), size=count) if step else np.zeros(count)


def place_boxes(layout: Layout, labels: Labels, size: int) -> np.ndarray:
    """The batch's targets, (T, 6): sample, class, centre x, centre y, width, height."""
    first, last = (np.searchsorted(labels.image, layout.tiles.ravel(), side) for side in ("left", "right"))
    counts = (last - first) * layout.tile_size.all(axis=2).ravel()
    tile = np.repeat(np.arange(len(counts)), counts)
    rows = np.arange(len(tile)) + (first - (counts.cumsum() - counts))[tile]
    sample = tile // 4

    on_canvas = (labels.corners[rows] + np.tile(layout.tile_origin.reshape(-1, 2)[tile], 2)).clip(0, 2 * size)
    warped = (on_canvas - size) * layout.scale[sample] + np.tile(layout.centre[sample], 2)
    boxes = xyxy_to_cxcywh(warped.clip(0, size))

    shorter, longer = np.sort(boxes[:, 2:], axis=1).T
    whole_area = (warped[:, 2:] - warped[:, :2]).prod(axis=1)
    stays = (shorter > THINNEST) & (shorter * longer > 0.1 * whole_area) & (longer < 100 * shorter)

    boxes[:, :2] = np.where(layout.flip[sample], size - boxes[:, :2], boxes[:, :2])
    if layout.angle.any():
        boxes, is_visible = _turned(boxes, layout.angle[sample], size)
        stays &= is_visible
    return np.column_stack([sample, labels.label[rows], boxes])[stays].astype(np.float32)


def _turned(boxes: np.ndarray, angle: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The hull of each box's turned corners, clipped to the image, and whether enough of it is left."""
    cos, sin = np.cos(angle), np.sin(angle)
    x, y, width, height = (boxes - [size / 2, size / 2, 0, 0]).T
    centre = np.column_stack([x * cos - y * sin, x * sin + y * cos]) + size / 2
    sides = np.column_stack([width * abs(cos) + height * abs(sin), width * abs(sin) + height * abs(cos)])
    turned = xyxy_to_cxcywh(np.hstack([centre - sides / 2, centre + sides / 2]).clip(0, size))
    return turned, (turned[:, 2:].min(axis=1) > THINNEST) & (turned[:, 2:].prod(axis=1) > 0.1 * sides.prod(axis=1))
