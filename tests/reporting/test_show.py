from itertools import combinations
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import bench
from bench.cli import app
from bench.data.pixels.images import decode
from bench.reporting import show
from bench.reporting.label_plots import choose_insets, labels_figure


@pytest.fixture
def source(tmp_path, monkeypatch):
    """Black images with a white object of 6 px in two corners. Only `c` and `e` have a van."""
    monkeypatch.chdir(tmp_path)
    picture = np.zeros((200, 400), np.uint8)
    picture[10:16, 20:26] = picture[190:196, 390:396] = 255
    for name in ("train/a", "train/b", "train/c", "val/d", "val/e"):
        path = Path(f"set/{name}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(picture).save(path)
        path.with_suffix(".txt").write_text(f"0 .0575 .065 .015 .03\n{int(name[-1] in 'ce')} .9825 .965 .015 .03")
    Path("set/classes.txt").write_text("car\n$van$\n")
    return "set"


def test_boxes_lie_around_their_objects_and_no_inset_covers_the_image(source):
    dataset = bench.load_dataset(source).only(np.arange(5) == 2)
    figure = labels_figure(dataset, decode(dataset.images[0]))
    figure.savefig("page.png")
    page = np.asarray(PIL.Image.open("page.png").convert("RGB"))[::-1]
    main, *insets = figure.axes
    assert len(insets) == 2
    assert not any(one.bbox.overlaps(other.bbox) for one, other in combinations(figure.axes, 2))
    for (left, top), colour in (((20, 10), (255, 225, 25)), ((390, 190), (0, 229, 255))):
        (inset,) = [axes for axes in insets if axes.viewLim.contains(left + 3, top + 3)]
        for axes in (main, inset):
            (start, row), (end, _) = (
                axes.transData.transform([(left, top + 3), (left + 6, top + 3)]).round().astype(int)
            )
            assert (page[row, start + 1 : end - 1] == 255).all()
            for edge in (page[row, start - 4 : start + 1], page[row, end - 1 : end + 4]):
                assert (np.abs(edge.astype(int) - colour).max(axis=1) < 8).any()


@given(
    st.integers(1, 20_000),
    st.integers(1, 20_000),
    st.lists(st.tuples(st.floats(-0.2, 1.2), st.floats(-0.2, 1.2), st.floats(0, 0.3), st.floats(0, 0.3)), max_size=9),
)
def test_an_inset_lies_within_its_image(width, height, shares):
    xywh = np.reshape(shares, (-1, 4)) * [width, height, width, height]
    for left, top, side in choose_insets(xywh, width, height, min(1560 / width, 1240 / height)):
        assert side > 0 and 0 <= left <= width - side and 0 <= top <= height - side


def test_images_are_chosen_by_name_path_split_and_class(source, monkeypatch):
    monkeypatch.setattr(show, "save", lambda draw, folder, stem, *_: [stem.removesuffix(".labels")])
    assert bench.show_data(source, ["e", "a.png", Path("set/train/b.png").resolve()]) == ["val-e", "train-a", "train-b"]
    assert [stem[:-2] for stem in bench.show_data(source, count=2)] == ["train", "val"]
    assert bench.show_data(source, split="val") == ["val-d", "val-e"]
    assert bench.show_data(source, with_class="$van$") == ["train-c", "val-e"]
    assert len({bench.show_data(source, count=1, seed=seed)[0] for seed in range(8)}) > 1
    with pytest.raises(bench.InputError, match="no image 'aa'"):
        bench.show_data(source, "aa")


def test_only_its_own_pictures_are_replaced(source):
    for _ in range(2):
        result = CliRunner().invoke(app, "data show set a --out pictures")
        assert result.stdout == "pictures/train-a.labels.png\n"
    PIL.Image.new("L", (8, 8)).save("pictures/train-a.labels.png")
    for out, message in (("pictures", "not a picture that this command made"), ("set/val", "could pass for data")):
        with pytest.raises(bench.InputError, match=message):
            bench.show_data(source, "a", out=out)
    assert PIL.Image.open("pictures/train-a.labels.png").size == (8, 8)


def test_a_scale_is_tried_as_derive_would_apply_it(source, capsys):
    with pytest.raises(bench.InputError, match="no image of more than 8 bits"):
        bench.show_data(source, "a", scale="0:4095")
    PIL.Image.fromarray(np.linspace(7000, 8000, 80_000).reshape(200, 400).astype(np.uint16)).save("set/train/a.png")
    assert bench.show_data(source, "a", scale="7000:7500")
    assert "clips 49.9%" in capsys.readouterr().err
