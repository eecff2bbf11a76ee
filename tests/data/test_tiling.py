from collections import Counter
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import shapely.affinity
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError, load_dataset
from bench.boxes import hull, xywh_to_xyxy
from bench.data import merging
from bench.data.dataset import Boxes, Dataset, Detections, Image
from bench.data.pixels import images
from bench.data.tiling import Tiling, tile_dataset


def scene(width, height, xywh=(), **columns):
    boxes = Boxes.of([0] * len(xywh), [0] * len(xywh), xywh, **columns)
    return Dataset("d", ("a",), (Image("P1", Path("P1.png"), width, height),), boxes)


def merged(tiled, merge=merging.across_tiles, seed=0):
    """Perfect detections on the tiles, with random scores, back in the scene."""
    boxes = tiled.boxes
    found = Detections(boxes.image, boxes.label, boxes.xywh, np.random.default_rng(seed).random(len(boxes)))
    return merge(found, tiled.images)


def multiset(xywh):
    return Counter(map(tuple, np.round(xywh, 6).tolist()))


@pytest.mark.parametrize(
    ("length", "starts"),
    [
        (824, [0]),
        (1024, [0]),
        (1111, [0, 87]),
        (1848, [0, 824]),
        (1849, [0, 824, 825]),
        (4000, [0, 824, 1648, 2472, 2976]),
    ],
)
def test_the_devkits_windows(length, starts):
    assert Tiling().starts(scene(length, 10).images[0]) == [starts, [0]]


def test_a_sliver_is_marked_or_dropped_and_whole_next_door():
    dataset = scene(1848, 1024, [(1022, 50, 20, 20)])
    tiled = tile_dataset(dataset, Tiling())
    assert (tiled.boxes.xywh.tolist(), tiled.boxes.difficult.tolist()) == (
        [[1022, 50, 2, 20], [198, 50, 20, 20]],
        [2, 0],
    )
    assert "1 whole, 1 cut with 70% or less left and marked" in str(tiled.notices[0])
    assert tile_dataset(dataset, Tiling(drop_cut=True)).boxes.image.tolist() == [1]


def test_a_tile_is_a_window_with_black_beyond_the_scene(tmp_path):
    picture = np.random.default_rng(0).integers(1, 256, (40, 100, 3), dtype=np.uint8)
    PIL.Image.fromarray(picture).save(tmp_path / "P1.png")
    tiles = Tiling(64, 16).tiles(images.describe(tmp_path / "P1.png"))
    assert [tile.name for tile in tiles] == ["P1__1__0___0", "P1__1__36___0"]
    last = list(images.map_pictures(tiles, lambda _, pixels: pixels))[1]
    assert (last[:40] == picture[:, 36:]).all() and not last[40:].any()


def test_too_many_tiles_are_refused():
    with pytest.raises(InputError, match="more than 2,000,000 tiles"):
        tile_dataset(scene(30_000, 30_000), Tiling(32, 31))


def by_shapely(dataset, tile):
    """The devkit's rule for one tile, worked out with the geometry library that the devkit uses."""
    _, left, top, _ = tile.window
    width, height = dataset.image_sizes[0]
    frame = shapely.box(left, top, min(left + tile.width, width - 1), min(top + tile.height, height - 1))
    for corners, difficult in zip(np.trunc(dataset.boxes.polygon), dataset.boxes.difficult, strict=True):
        polygon = shapely.Polygon(corners.reshape(4, 2))
        part = polygon.intersection(frame)
        if part.area == 0:
            continue
        if frame.covers(polygon):
            yield (*hull((corners - [left, top] * 4)[None])[0], difficult)
            continue
        points = list(np.array(part.exterior.coords[:-1]))
        if len(points) == 5:
            sides = sorted(np.hypot(*(points[n] - points[n - 1])) for n in range(5))
            if sides[1] - sides[0] < 1e-6:
                yield None  # the rule does not say which of two equal sides shrinks
                continue
            n = min(range(5), key=lambda n: np.hypot(*(points[n] - points[n - 1])))
            points[n - 1] = (points[n] + points[n - 1]) / 2
            del points[n]
        if len(points) == 4:
            quad = np.trunc(np.round(np.array(points) - [left, top], 9)).clip(1, tile.width).reshape(1, 8)
            yield (*hull(quad)[0], difficult if part.area / polygon.area > 0.7 else 2)


def assert_follows_the_rule(dataset, tiling):
    tiled = tile_dataset(dataset, tiling)
    for tile, boxes in zip(tiled.images, tiled.boxes.by_image(len(tiled.images)), strict=True):
        ours = [(*box, difficult) for box, difficult in zip(boxes.xywh, boxes.difficult, strict=True)]
        expected = list(by_shapely(dataset, tile))
        assert ours == [theirs or own for theirs, own in zip(expected, ours, strict=True)]
    return tiled


@given(st.integers(0, 9999))
def test_random_oriented_boxes_follow_the_rule(seed):
    rng = np.random.default_rng(seed)
    shapes = [
        shapely.affinity.rotate(shapely.box(x, y, x + w, y + h), turn)
        for x, y, w, h, turn in rng.uniform((0, 0, 5, 5, 0), (140, 140, 40, 40, 90), (20, 5))
    ]
    polygon = np.array([shape.exterior.coords[:4] for shape in shapes]).reshape(-1, 8)
    assert_follows_the_rule(scene(150, 150, hull(polygon), polygon=polygon), Tiling(64, 20))


@pytest.mark.parametrize(
    ("name", "origins"),
    [("P0706", [(0, 0), (0, 158), (87, 0), (87, 158)]), ("P0004", [(0, 0), (0, 440)]), ("P1888", [(0, 0)])],
)
def test_real_scenes_follow_the_rule_and_merge_back(real_data, name, origins):
    dataset = load_dataset(real_data / "dota")
    dataset = dataset.only(np.array([image.name == name for image in dataset.images]))
    tiled = assert_follows_the_rule(dataset, Tiling())
    assert [tile.name for tile in tiled.images] == [f"{name}__1__{left}___{top}" for left, top in origins]

    corners, limit = xywh_to_xyxy(dataset.boxes.xywh), dataset.image_sizes[0] - 1
    inside = [
        (corners[:, :2] >= at).all(1) & (corners[:, 2:] <= np.minimum(np.add(at, 1024), limit)).all(1) for at in origins
    ]
    whole = multiset(dataset.boxes.xywh[np.any(inside, axis=0)])
    for seed in range(3):
        found = merged(tiled, seed=seed)
        assert {box: multiset(found.xywh)[box] for box in whole} == whole
        assert len(found) <= len(dataset.boxes)


def test_the_devkits_merge_deletes_true_boxes(real_data):
    dataset = load_dataset(real_data / "dota")
    dataset = dataset.only(np.array([image.name == "P0706" for image in dataset.images]))
    boxes, tiles = dataset.boxes, Tiling(2048).tiles(dataset.images[0])
    found = Detections(boxes.image, boxes.label, boxes.xywh, np.ones(len(boxes)))
    assert (len(merging.across_tiles(found, tiles)), len(merging.devkit(found, tiles))) == (536, 536 - 228)


@given(st.integers(0, 9999))
def test_crowded_boxes_merge_back_once_each(seed):
    xywh = np.random.default_rng(seed).uniform((0, 0, 4, 4), (130, 130, 19, 19), (80, 4))
    assert multiset(merged(tile_dataset(scene(150, 150, xywh), Tiling(64, 24)), seed=seed).xywh) == multiset(xywh)


def test_an_object_that_every_tile_cuts_is_pieced_together():
    assert merged(tile_dataset(scene(150, 64, [(10, 20, 120, 9)]), Tiling(64, 20))).xywh.tolist() == [[10, 20, 120, 9]]
