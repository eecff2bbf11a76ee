"""A format of labels needs its reader and one line in the table, as docs/development.md says."""

import json

import pytest

from bench import InputError, load_dataset
from bench.data.dataset import Boxes, Dataset
from bench.data.formats.reading import image_of, unlocated
from bench.data.formats.registry import FORMATS, FilePerImage, FilePerSplit
from tests.data.writers import CAR, HEIGHT, WIDTH, content_of, picture, put

XYWH = [36, 16, 8, 8]


def test_a_format_with_a_file_for_each_image(tmp_path, monkeypatch):
    def read(reading, samples):
        rows = [sample.labels.read_text().split()[1:] for sample in samples]
        return Dataset("", ("car",), tuple(map(image_of, samples)), Boxes.of(range(len(rows)), [0] * len(rows), rows))

    monkeypatch.setitem(FORMATS, "named", FilePerImage("Named", ".txt", lambda line: line.startswith("car "), read))
    with pytest.raises(InputError, match="CVAT or Named format"):
        load_dataset(tmp_path)
    image = picture(tmp_path / "val/images/a.png")
    put(tmp_path / "val/labels/a.txt", "car 36 16 8 8")
    for stated in (None, "named"):
        assert content_of(load_dataset(tmp_path, format=stated)) == [("val", image, [CAR])]


def test_a_format_with_a_file_for_each_split(tmp_path, monkeypatch):
    def read(path, findings):
        ((name, xywh),) = json.loads(path.read_text())["cars"].items()
        return Dataset("", ("car",), (unlocated(name, WIDTH, HEIGHT, path),), Boxes.of([0], [0], xywh))

    monkeypatch.setitem(FORMATS, "cars", FilePerSplit("Cars", ".json", lambda start: '"cars"' in start, read))
    image = picture(tmp_path / "a.png")
    labels = put(tmp_path / "val.json", json.dumps({"cars": {"a.png": XYWH}}))
    assert content_of(load_dataset(tmp_path)) == [("val", image, [CAR])]
    assert load_dataset(labels).boxes.xywh.tolist() == [XYWH]
