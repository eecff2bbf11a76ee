"""Predictions as users bring them."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.data import predictions
from bench.data.dataset import Detections
from bench.data.formats import visdrone

BOX = [20, 10, 40, 30]
TEXT = {
    "yolo": ("p1.txt", "1 0.2 0.25 0.2 0.3 0.9"),
    "visdrone": ("p1.txt", "20,10,40,30,0.9,2,-1,-1"),
    "dota": ("Task2_c1.txt", "p1 0.9 20 10 60 40"),
    "oriented": ("Task1_c1.txt", "p1 0.9 20 25 40 10 60 25 40 40"),
}


def ap(*paths, **options):
    return bench.score(*paths, **options)["aitod"].figures["AP"]


@pytest.fixture
def truth(write):
    return write([(1, 1, BOX)], [], categories=(0, 1))[0]


def put(folder, name, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode())
    return folder


def test_padded_ids_match_only_where_that_is_unique(write):
    truths, found = [("000123", 0, BOX)], [(123, 0, BOX, 0.9)]
    assert ap(*write(truths, found, ["000123"], [0, 1])) == 1
    with pytest.raises(bench.InputError, match=r"found\.json, record 1: the image id 123 fits 2"):
        ap(*write(truths, found, ["000123", "0123"], [0, 1]))


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ((1, 2, BOX, 0.9), "unknown category id 2. The ground truth has: 0, 1. .*--first-class"),
        ((9, 0, BOX, 0.9), "unknown image id 9"),
        ((None, 0, BOX, 0.9), "image_id should be a number or a name, but is None"),
        ((1, 0, [0, 0, 9], 0.9), r"bbox should be \[left, top, width, height\], but is \[0, 0, 9\]"),
        ((1, 0, [0, 0, 9, 9, 0.5], 0.9), "bbox should be"),
        ((1, 0, [0, 0, -9, 9], 0.9), "the box has a negative size"),
        ((1, 0, [0, float("inf"), 9, 9], 0.9), "each value of bbox should be a number"),
        ((1, 0, BOX, float("nan")), "score should be a number"),
        ((1, 0, BOX, "high"), "score should be a number, but is 'high'"),
    ],
)
def test_a_bad_record_is_named(write, record, cause):
    with pytest.raises(bench.InputError, match=rf"found\.json, record 2: {cause}"):
        ap(*write([(1, 0, BOX)], [(1, 0, BOX, 0.5), record], categories=(0, 1)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"image_id": 1, "category_id": 0, "bbox": [0, 0, 1, 1]}]', "record 1: it has no 'score'"),
        ("[[1, 0]]", "record 1: it is not a record"),
        ('[\n{"image_id": 1,', "line 2: not valid JSON"),
        ('{"images": [], "annotations": []}', "looks like the ground truth"),
    ],
)
def test_a_bad_json_file_is_named(truth, tmp_path, text, cause):
    with pytest.raises(bench.InputError, match=rf"found\.json.*{cause}"):
        ap(truth, put(tmp_path, "found.json", text) / "found.json")


def test_json_as_other_frameworks_write_it(write):
    truths = [(1, 0, BOX), (2, 1, BOX)]
    by_name = [(f"p{image}", label, box, 0.9) for image, label, box in truths]
    assert ap(*write(truths, by_name, categories=(0, 1))) == 1  # YOLOv5
    paths = write(truths, [(*row, 0.9) for row in truths], categories=(0, 1), segmentation={"counts": "x"})
    paths[1].write_bytes(b"\xef\xbb\xbf" + paths[1].read_bytes())
    assert ap(*paths) == 1  # mmdetection, saved again by Notepad


def test_ultralytics_counts_classes_from_one(write):
    def paths(*labels):
        found = [("p1", label, BOX, 0.9) for label in labels]
        return write([(1, 0, BOX), (1, 1, BOX)], found, categories=(0, 1), file_name="p1.jpg")

    assert ap(*paths(1, 2)) == ap(*paths(0, 1)) == 1
    with pytest.raises(bench.InputError, match="not clear where they start"):
        ap(*paths(1))
    assert bench.score(*paths(1), first_class=1)["aitod"].class_ap50 == {"c0": 1, "c1": 0}


def test_classes_that_are_off_by_one_are_refused_even_if_every_id_is_known(write):
    truths = [(1, 1 + n % 2, [20 * n, 0, 10, 10]) for n in range(60)]
    paths = write(truths, [(1, label - 1, box, 0.9) for _, label, box in truths], categories=(0, 1, 2))
    with pytest.raises(bench.InputError, match="most have the class before the right one"):
        ap(*paths)
    assert (ap(*paths, first_class=-1), ap(*paths, first_class=0)) == (1, 0)


def test_numbers_are_not_guessed_for_classes_that_only_have_names(scenes, write, tmp_path):
    shutil.copytree(scenes, tmp_path / "voc", ignore=shutil.ignore_patterns("classes.txt"))
    name = bench.load_dataset(scenes).split("val").images[0].name
    for path in (write([], [(name, 0, BOX, 0.9)])[1], put(tmp_path / "yolo", f"{name}.txt", TEXT["yolo"][1])):
        with pytest.raises(bench.InputError, match=r"(record|line) 1: .*classes\.txt"):
            bench.score(tmp_path / "voc", path)


def test_predictions_for_another_split_say_so(scenes, write):
    name = bench.load_dataset(scenes).split("train").images[0].name
    with pytest.raises(bench.InputError, match="That is its val split; --split chooses another"):
        bench.score(scenes, write([], [(name, 0, BOX, 0.9)])[1])


@pytest.mark.parametrize("format", TEXT)
@pytest.mark.parametrize("saved", ["{}", "\ufeff{}\r\n\r\n", "  {} \n"])
def test_text_as_a_folder_a_file_or_a_zip(truth, tmp_path, format, saved):
    name, line = TEXT[format]
    folder = put(tmp_path / "out" / "labels", name, saved.format(line)).parent
    (put(folder / "__MACOSX", f"._{name}", "") / f"._{name}").write_bytes(b"\xff")
    packed = shutil.make_archive(tmp_path / "packed", "zip", folder)
    assert [ap(truth, path) for path in (folder, folder / "labels" / name, packed)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("format", "line", "cause"),
    [
        ("yolo", "1 0.2 0.25 0.2 0.3", "5 columns, expected 6.*save_conf"),
        ("yolo", "1 40 25 40 30 0.9", "coordinates should be shares"),
        ("yolo", "2 0.2 0.25 0.2 0.3 0.9", "unknown category id 2"),
        ("yolo", "0.5 0.2 0.25 0.2 0.3 0.9", "the class should be a whole number"),
        ("visdrone", "20,10,40,30,0.9,0,-1,-1", "unknown category id 0"),
        ("visdrone", "20,10,40,30,nan,1,-1,-1", "score should be a number"),
        ("dota", "p1 0.9 20 10 60", "expected image score xmin"),
        ("dota", "p1 0.9 60 10 20 40", "the box has a negative size"),
        ("dota", "p1__1__0___0 0.9 20 10 60 40", "unknown image 'p1__1__0___0'"),
    ],
)
def test_a_bad_line_is_named(truth, tmp_path, format, line, cause):
    name, good = TEXT[format]
    with pytest.raises(bench.InputError, match=rf"{name}, line 4: {cause}"):
        ap(truth, put(tmp_path / "out", name, f"{good}\n{good}\n\n{line}"))


def test_files_that_cannot_be_placed_are_named(truth, tmp_path):
    with pytest.raises(bench.InputError, match=r"p9\.txt: unknown image 'p9'"):
        ap(truth, put(tmp_path / "unknown", "p9.txt", TEXT["yolo"][1]))
    with pytest.raises(bench.InputError, match=r"Task2_boat\.txt, line 1: unknown class 'boat'"):
        ap(truth, put(tmp_path / "boats", "Task2_boat.txt", TEXT["dota"][1]))
    for run in ("exp", "exp2"):
        put(tmp_path / "runs" / run, *TEXT["yolo"])
    with pytest.raises(bench.InputError, match="are for the same image"):
        ap(truth, tmp_path / "runs")
    with pytest.raises(bench.InputError, match="damaged"):
        ap(truth, put(tmp_path, "cut.zip", "PK") / "cut.zip")


def test_too_much_is_refused_before_it_is_read(truth, tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(predictions.limits.MAX_BYTES + 1)
    with pytest.raises(bench.InputError, match="past the limit of 8 GiB"):
        ap(truth, tmp_path / "huge.json")


def test_images_without_detections_are_announced(write, capsys):
    assert ap(*write([(1, 1, BOX), (2, 1, BOX)], [(1, 1, BOX, 0.9)])) == pytest.approx(51 / 101)
    assert "no detection in 1 of the 2 images" in capsys.readouterr().err


@pytest.mark.parametrize("format", predictions.FORMATS)
@pytest.mark.parametrize("classes", [("a/b %41", "<b>&_=1", "车"), visdrone.CLASSES, ("van", "car")])
def test_what_is_written_reads_back_under_a_truth_that_orders_its_classes_otherwise(tables, tmp_path, format, classes):
    rng, truth = np.random.default_rng(0), tables([], [])[0]
    images = [
        replace(image, name=name, path=Path(f"{name}.png"))
        for image, name in zip(truth.images, ("a b,c", "007", "x.jpg"), strict=True)
    ]
    truth = replace(truth, images=tuple(images), classes=classes[::-1], category_ids=tuple(range(len(classes))))
    columns = rng.integers(3, size=50), rng.integers(len(classes), size=50), rng.uniform(0, 15, (50, 4)), rng.random(50)
    written = Detections(*columns)
    predictions.write(tmp_path / "out", format, written, images, classes)
    found, recognised, _ = predictions.read(tmp_path / "out", truth)
    found, written = found[found.by_confidence], written[written.by_confidence]
    assert (recognised, found.image.tolist()) == (format, written.image.tolist())
    assert [truth.classes[label] for label in found.label] == [classes[label] for label in written.label]
    np.testing.assert_allclose(np.c_[found.xywh, found.score], np.c_[written.xywh, written.score], atol=1e-4)


def test_submission_files_are_what_the_servers_ask_for(tables, tmp_path):
    truth, found = tables([], [(0, 3, (1, 2, 3, 4), 0.25), (0, 0, (5, 6, 7, 8), 0.5)], images=2)
    for format in ("visdrone", "dota"):
        predictions.write(tmp_path / format, format, found, truth.images, visdrone.CLASSES)
    rows = {path.name: path.read_text().splitlines() for path in (tmp_path / "visdrone").iterdir()}
    assert {name: [json.loads(f"[{line}]") for line in lines] for name, lines in rows.items()} == {
        "0.txt": [[5, 6, 7, 8, 0.5, 1, -1, -1], [1, 2, 3, 4, 0.25, 4, -1, -1]],
        "1.txt": [],
    }
    assert list(map(float, (tmp_path / "dota/Task2_car.txt").read_text().split(" "))) == [0, 0.25, 1, 2, 4, 6]
    with pytest.raises(bench.InputError, match="already holds something"):
        predictions.check_target(tmp_path, "dota")


@pytest.mark.parametrize("extra", [{}, {"note": '"}, {"score": 0'}, {"parts": [{"a": 1}, {"b": 2}]}])
@pytest.mark.parametrize("piece", [1, 70, 500])
def test_reading_in_pieces_changes_nothing(write, monkeypatch, extra, piece):
    monkeypatch.setattr(predictions.coco, "PIECE", piece)
    truth, path = write([], [(1 + n % 3, 1, [n, 0, 1, 1], n / 50) for n in range(50)], **extra)
    found = predictions.read(path, bench.load_dataset(truth))[0]
    assert np.c_[found.image, found.xywh[:, 0], found.score].tolist() == [[n % 3, n, n / 50] for n in range(50)]


def test_a_file_name_must_be_in_the_truth_whatever_the_id(write):
    assert ap(*write([(1, 1, BOX)], [(2, 1, BOX, 0.9)], file_name="C:\\photos\\p1.png")) == 1
    with pytest.raises(bench.InputError, match="record 1: unknown image 'other'"):
        ap(*write([(1, 1, BOX)], [(1, 1, BOX, 0.9)], file_name="other.jpg"))


@pytest.mark.parametrize("are_names", [False, True])
def test_ids_that_could_be_names_are_read_as_the_boxes_show(write, are_names):
    truths = [(n, 1, [15 * n, 0, 10, 10]) for n in range(10)]
    truth, found = write(truths, [(n + are_names, c, box, 0.9) for n, c, box in truths[1:-1]], range(10))
    truth.write_text(re.sub(r"p(\d)\.jpg", lambda name: f"{int(name[1]) + 1:06}.jpg", truth.read_text()))
    assert ap(truth, found) == pytest.approx(81 / 101)


def test_roboflows_empty_first_category(write, tmp_path):
    truths = [(1, 1, [3 * n, 0, 2, 2]) for n in range(60)]
    truth, found = write(truths, [(*row, 0.9) for row in truths], categories=(0, 1, 2), file_name="p1.jpg")
    assert ap(truth, found) == 1
    lines = "\n".join(f"0 {(3 * n + 1) / 200} 0.01 0.01 0.02 0.9" for n in range(60))
    with pytest.raises(bench.InputError, match="--first-class"):
        ap(truth, put(tmp_path / "yolo", "p1.txt", lines))


def test_classes_whose_names_or_ids_are_digits(write, tmp_path):
    truth, found = write([(1, 0, BOX)], [(1, 1, BOX, 0.9)], categories=(0, 1), category_name="2")
    truth.write_text(truth.read_text().replace("c0", "2").replace("c1", "1"))
    assert ap(truth, found) == 1
    truth = write([(1, "10", BOX)], [], categories=[str(n) for n in range(1, 13)])[0]
    assert ap(truth, put(tmp_path / "yolo", "p1.txt", "9 0.2 0.25 0.2 0.3 0.9")) == 1
