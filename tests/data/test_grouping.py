from pathlib import Path

import pytest

from bench import InputError
from bench.data.dataset import Image, Window
from bench.data.grouping import group_images


def named(*paths):
    return [Image(Path(path).name, Path(f"{path}.jpg"), 64, 64) for path in paths]


def pattern_of(groups):
    return [list(dict.fromkeys(groups)).index(group) for group in groups]


@pytest.mark.parametrize(
    "names",
    [
        ("P1__1__0___0", "P1__0.5__40___0", "P2__1__0___0"),
        ("104__600_0", "104__0_0", "105__0_0"),
        ("port_0_0_64_64", "port_32_0_96_64", "field_0_0_64_64"),
        ("port_x0_y0", "port_x32_y0", "field_x0_y0"),
        ("7_jpg.rf.0a1b", "7_jpg.rf.99ff", "8_jpg.rf.1234"),
        ("train/video1_0001", "val/video1_0002", "train/video2_0001"),
        ("0_60_40_0_01666", "0_60_40_0_01670", "0_60_50_0_01671"),
        ("0000001_02999_d_0000005", "0000001_03499_d_0000006", "0000021_00000_d_0000001"),
        ("M01/img0001", "M01/img0002", "M02/img0001"),
        ("north/cam_1", "north/cam_2", "south/cam_1"),
        ("train/P1__0_0", "val/P1__9_0", "val/P2__0_0"),
        ("lake (1)", "lake (2)", "harbour"),
    ],
)
def test_the_first_two_go_together(names):
    assert pattern_of(group_images(named(*names)).groups) == [0, 0, 1]


def test_a_set_that_is_one_sequence_is_divided_into_its_scenes():
    scenes = named("f_1", "f_2")
    tiles = [Image("tile", scene.path, 8, 8, window=Window(scene, left, 0)) for scene in scenes for left in (0, 8)]
    grouping = group_images(tiles)
    assert pattern_of(grouping.groups) == [0, 0, 1, 1] and grouping.divided


def test_a_pattern_replaces_the_rules():
    images = named("a_1_x", "b_1_y", "a_2_x")
    assert group_images(images, r"_(\d)_").groups == ["1", "1", "2"]
    for pattern, cause in (("x$", "b_1_y"), ("(", "not a regular expression")):
        with pytest.raises(InputError, match=cause):
            group_images(images, pattern)
