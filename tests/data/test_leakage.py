import os
import shutil

import numpy as np
import PIL.Image
import pytest

import bench
from bench.data.pixels import likeness
from bench.data.splits.leakage import Leak, check_leaks
from bench.data.tiling import Tiling, tile_dataset
from bench.workspace import Workspace


@pytest.fixture
def folder(tmp_path):
    """Three train and two val images of noise, as BMP files, which all have one length."""
    rng = np.random.default_rng(0)
    for name in ("train/a", "train/b", "train/c", "val/d", "val/e"):
        path = tmp_path / "set" / f"{name}.bmp"
        path.parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(rng.integers(256, size=(32, 40), dtype=np.uint8)).save(path)
        path.with_suffix(".txt").write_text("0 0.5 0.5 0.25 0.25")
    return tmp_path / "set"


def checked(folder):
    return check_leaks(bench.load_dataset(folder), Workspace(folder.parent / "work"))


def test_an_image_that_changes_under_the_same_length_and_time_is_compared_anew(folder):
    assert checked(folder).leaks == ()
    before = (folder / "val/e.bmp").stat()
    PIL.Image.open(folder / "train/b.bmp").point(lambda value: value * 0.9).save(folder / "val/e.bmp")
    os.utime(folder / "val/e.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (folder / "val/e.bmp").stat().st_size == before.st_size
    check = checked(folder)
    assert check.leaks == (Leak("val", "train", 1, 2),)
    assert "1 of 2 val images" in check.sentence
    assert [notice.places for notice in check.notices] == [["e ~ b (1.000)"]]


def test_a_second_check_decodes_nothing_even_after_a_move_to_another_split(folder, monkeypatch):
    shutil.copy(folder / "train/a.bmp", folder / "train/c.bmp")
    (folder / "val/d.bmp").write_bytes((folder / "val/d.bmp").read_bytes()[:-200])
    first = checked(folder)
    assert [notice.kind for notice in first.notices] == ["damaged image"]
    assert "1 images are missing or cannot be used, and went unchecked" in first.sentence
    monkeypatch.delattr(likeness, "map_pictures")
    assert checked(folder) == first
    for suffix in ("bmp", "txt"):
        (folder / f"train/c.{suffix}").rename(folder / f"val/c.{suffix}")
    assert checked(folder).leaks == (Leak("val", "train", 1, 3),)


@pytest.mark.parametrize("length", [0, 20, 300])
def test_a_truncated_cache_is_rebuilt(folder, length):
    shutil.copy(folder / "train/a.bmp", folder / "val/d.bmp")
    first = checked(folder)
    files = list((folder.parent / "work/data/cache").glob("*.npz"))
    for path in files:
        path.write_bytes(path.read_bytes()[:length])
    assert len(files) == 2 and checked(folder) == first


def test_the_sizes_are_drawn_again_only_when_the_boxes_or_the_files_change(folder, tmp_path, monkeypatch):
    drawn = []

    def save(draw, target, name):
        drawn.append(name)
        target.mkdir(parents=True, exist_ok=True)
        paths = [target / f"{name}.png", target / f"{name}.pdf"]
        for path in paths:
            path.write_text(str(len(drawn)))
        return paths

    def times_drawn():
        bench.plot_sizes(bench.load_dataset(folder), tmp_path)
        return len(drawn)

    monkeypatch.setattr("bench.reporting.figures.save", save)
    assert [times_drawn(), times_drawn()] == [1, 1]
    (folder / "val/d.txt").write_text("0 0.5 0.5 0.25 0.5")
    assert times_drawn() == 2
    (tmp_path / "reports/data/set/sizes.png").write_text("")
    assert times_drawn() == 3


def rename(folder, train, val):
    for old, new in (("train/a", train), ("val/d", val)):
        for suffix in ("bmp", "txt"):
            path = folder / f"{old}.{suffix}"
            path.rename(path.with_name(f"{new}.{suffix}"))


@pytest.mark.parametrize(
    ("train", "val", "overlap"),
    [
        ("farm_0_0_40_32", "farm_30_0_70_32", True),
        ("farm_0_0_40_32", "farm_40_0_80_32", False),
        ("1_60_30_0_100", "1_60_30_0_101", False),
        ("P1__0.5__0___0", "P1__1__70___0", True),
        ("cam__20240501_120000", "cam__20240502_120010", False),
        ("video__03_0001", "video__04_0001", False),
        ("v__1.2.3__0_0", "w__1.2.3__0_0", False),
    ],
)
def test_names_tell_which_tiles_overlap(folder, train, val, overlap):
    rename(folder, train, val)
    assert bool(checked(folder).leaks) == overlap


def test_tiles_of_tiles_still_overlap(folder):
    rename(folder, "P1__1__0___0", "P1__1__30___0")
    tiles = tile_dataset(bench.load_dataset(folder), Tiling(32, 24))
    # The val file's two tiles start at x = 30 and 38 of the scene, and the train file ends at 40.
    assert check_leaks(tiles, Workspace(folder.parent / "work")).leaks == (Leak("val", "train", 2, 4),)
