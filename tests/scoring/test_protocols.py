"""Cases that can be worked out by hand."""

import numpy as np
import pytest

import bench
from bench.scoring.metrics import scores_of
from bench.scoring.protocols import PROTOCOLS


def figures(paths, protocol):
    return bench.score(*paths, protocol)[protocol].figures


def row_of_boxes(count):
    return [(1, 1, [20 * n, 0, 10, 10]) for n in range(count)]


def visdrone_folder(folder, *lines):
    (folder / "annotations").mkdir(parents=True)
    (folder / "annotations/a.txt").write_text("\n".join(lines))
    return folder


def test_half_found_under_each_protocol(write):
    truths = row_of_boxes(100)
    scores = bench.score(*write(truths, [(*truth, 0.9) for truth in truths[:50]], categories=[1]), "all")
    assert {name: each.figures["AP50"] for name, each in scores.items()} == pytest.approx(
        {"coco": 51 / 101, "aitod": 51 / 101, "yolov5": 0.75, "ultralytics": 0.495}
        | {"visdrone": 0.5, "dota": 6 / 11, "voc": 0.5}
    )
    assert {step.cause: step.change for step in scores["yolov5"].gaps if step.change} == {
        "interpolation": pytest.approx(0.75 - 51 / 101)
    }


def test_yolov5_looks_only_at_the_best_truth(write):
    truths = [(1, 1, [0, 0, 10, 10]), (1, 1, [2, 0, 10, 10])]
    paths = write(truths, [(1, 1, [0, 0, 10, 10], 0.9), (1, 1, [0.5, 0, 10, 10], 0.8)])
    assert figures(paths, "coco")["AP50"] == figures(paths, "ultralytics")["R"] == 1
    assert figures(paths, "yolov5")["R"] == 0.5


def test_the_extra_pixel_is_generous_to_tiny_boxes(write):
    paths = write([(1, 1, [0, 0, 6, 6])], [(1, 1, [2.2, 0, 6, 6], 0.9)], categories=[1])
    assert (figures(paths, "coco")["AP50"], figures(paths, "voc")["AP50"]) == (0, 1)


@pytest.mark.parametrize(("left", "polygon", "ap50"), [(10.9, np.nan, 1), (10.9997, np.nan, 0), (10.9997, 0, 1)])
def test_dota_truncates_corners_but_not_rounding_errors(tables, left, polygon, ap50):
    inputs = tables([(0, 0, (left, 0, 2, 2))], [(0, 0, (9.5, 0, 2, 2), 0.9)], classes=1, polygon=polygon)
    assert scores_of(PROTOCOLS["dota"], *inputs).figures["AP50"] == ap50


def test_a_class_without_truths_lowers_only_vocs_mean_and_that_is_said(write, capsys):
    paths = write(row_of_boxes(1), [(1, 1, [0, 0, 10, 10], 0.9)])
    assert (figures(paths, "coco")["AP50"], figures(paths, "voc")["AP50"]) == (1, 0.5)
    assert capsys.readouterr().err.count("lowers the mean: c2") == 1


def test_a_cap_that_bites_is_announced(write, capsys):
    truths = row_of_boxes(400)
    scores = bench.score(*write(truths, [(*truth, 0.9) for truth in truths]), "all")
    assert scores["aitod"].figures["AP"] == 1
    assert scores["coco"].figures["AP"] == pytest.approx(26 / 101)
    lost = {name: each.over_cap for name, each in scores.items() if each.over_cap}
    assert lost == {"coco": 300, "yolov5": 100, "ultralytics": 100}
    assert capsys.readouterr().err.count("was reached") == 3
    assert [(step.cause, step.change) for step in scores["coco"].gaps] == [("cap", pytest.approx(26 / 101 - 1))]


def test_a_false_alarm_on_a_background_image_counts(write):
    paths = write(row_of_boxes(1), [(1, 1, [0, 0, 10, 10], 0.8), (2, 1, [0, 0, 10, 10], 0.9)])
    assert figures(paths, "yolov5")["P"] == figures(paths, "coco")["AP"] == 0.5


def test_no_detections_score_zero_and_no_truths_have_no_score(write):
    assert {each.figures["AP50"] for each in bench.score(*write(row_of_boxes(2), []), "all").values()} == {0}
    nothing = bench.score(*write([], [(1, 1, [0, 0, 10, 10], 0.8)]), "all")
    assert {value for each in nothing.values() for value in each.figures.values()} == {None}


def test_a_huge_false_alarm_counts(write):
    paths = write(row_of_boxes(1), [(1, 1, [0, 0, 2e5, 2e5], 0.9), (1, 1, [0, 0, 10, 10], 0.8)], categories=[1])
    assert figures(paths, "voc")["AP50"] == 0.5


def test_every_protocol_is_given_by_size(write):
    truths = [(1, 1, [0, 0, 6, 6]), (1, 1, [50, 0, 40, 40])]
    for name, scores in bench.score(*write(truths, [(*truths[1], 0.9)]), "all").items():
        found = 0.995 if name in ("yolov5", "ultralytics") else 1
        expected = {"s": 0, "m": 1, "l": None} if name == "coco" else {"vt": 0, "t": None, "s": None, "m": found}
        assert {size: each["AP50"] for size, each in scores.by_size.items()} == pytest.approx(expected)


def test_a_detection_in_an_ignored_region_is_neither_a_hit_nor_a_false_alarm(tmp_path):
    truth = visdrone_folder(tmp_path / "truth", "10,10,20,20,1,4,0,0", "100,100,80,80,0,0,0,0", "200,10,9,9,0,11,0,0")
    (tmp_path / "a.txt").write_text("120,120,20,20,0.9,4,-1,-1\n10,10,20,20,0.8,4,-1,-1")
    scores = bench.score(truth, tmp_path / "a.txt", "all")
    assert (scores["visdrone"].figures["AP"], scores["visdrone"].in_regions, scores["coco"].figures["AP"]) == (
        1,
        1,
        0.5,
    )
    assert list(bench.score(truth, tmp_path / "a.txt")) == ["visdrone"]

    # An object of the category "others" shields nothing.
    (tmp_path / "a.txt").write_text("200,10,9,9,0.9,4,-1,-1\n10,10,20,20,0.8,4,-1,-1")
    assert bench.score(truth, tmp_path / "a.txt")["visdrone"].figures["AP"] == 0.5


def test_visdrones_cap_takes_the_first_rows_of_its_own_files_only(tmp_path, write, capsys):
    truth = visdrone_folder(tmp_path / "truth", "10,10,20,20,1,4,0,0")
    (tmp_path / "a.txt").write_text("90,90,5,5,0.1,11,-1,-1\n" * 500 + "10,10,20,20,0.8,4,-1,-1")
    assert bench.score(truth, tmp_path / "a.txt")["visdrone"].figures["AP"] == 0
    assert "would keep 1 better" in capsys.readouterr().err
    as_json = write([], [("a", 1, [90, 90, 5, 5], 0.1)] * 500 + [("a", 4, [10, 10, 20, 20], 0.8)])[1]
    assert bench.score(truth, as_json)["visdrone"].figures["AP"] == 1


@pytest.mark.parametrize(
    ("folder", "protocol", "ap50"),
    [
        ("val", "dota", 1),
        ("val/v1.5", "dota-v1.5", 6 / 11),
        ("DOTA-v1.5/val/v1.0", "dota", 1),
        ("DOTA-v1.5/val", "dota-v1.5", 6 / 11),
    ],
)
def test_dotas_version_decides_whether_difficult_boxes_count(tmp_path, folder, protocol, ap50):
    (tmp_path / "truth" / folder / "labelTxt").mkdir(parents=True)
    (tmp_path / "truth" / folder / "labelTxt/P1.txt").write_text("0 0 9 0 9 9 0 9 ship 0\n20 0 29 0 29 9 20 9 ship 1")
    (tmp_path / "Task2_ship.txt").write_text("P1 0.9 0 0 9 9")
    scores = bench.score(tmp_path / "truth" / folder, tmp_path / "Task2_ship.txt")
    assert {name: each.figures for name, each in scores.items()} == {protocol: {"AP50": pytest.approx(ap50)}}


def test_the_default_for_an_unknown_dataset_and_the_reference_beside_it(write):
    paths = write(row_of_boxes(2), [(1, 1, [0, 0, 10, 10], 0.8)])
    assert list(bench.score(*paths)) == ["aitod"]
    scores = bench.score(*paths, "yolov5", reference=True)
    assert scores["yolov5"].reference is None
    assert scores["coco"].reference["AP"] == pytest.approx(51 / 101) and scores["coco"].off_reference < 1e-12
