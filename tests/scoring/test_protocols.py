import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import bench


def write(folder, truths, found, images=(1, 2, 3), categories=(1, 2)):
    """Truths are (image, category, bbox[, crowd]) and detections (image, category, bbox, score)."""
    annotations = [
        {"id": n, "image_id": image, "category_id": label, "bbox": box, "area": box[2] * box[3], "iscrowd": sum(crowd)}
        for n, (image, label, box, *crowd) in enumerate(truths, start=1)
    ]
    truth = {
        "images": [{"id": image} for image in images],
        "categories": [{"id": label, "name": f"c{label}"} for label in categories],
        "annotations": annotations,
    }
    results = [dict(zip(("image_id", "category_id", "bbox", "score"), row, strict=True)) for row in found]
    paths = Path(folder) / "truth.json", Path(folder) / "found.json"
    for path, content in zip(paths, (truth, results), strict=True):
        path.write_text(json.dumps(content))
    return paths


def figures(paths, protocol):
    return bench.score(*paths, protocol)[protocol].figures


def row_of_boxes(count):
    return [(1, 1, [20 * n, 0, 10, 10]) for n in range(count)]


@pytest.mark.parametrize("protocol", ["coco", "aitod", "yolov5", "yolov5_car_only"])
def test_the_official_scorers_values(real_data, tmp_path, protocol):
    paths = [real_data / "scoring" / name for name in ("truth.json", "predictions.json")]
    expected = json.loads((real_data / "scoring/expected.json").read_text())[protocol]
    if protocol == "yolov5_car_only":
        truth, found = (json.loads(path.read_text()) for path in paths)
        truth["annotations"], found = (
            [r for r in rows if r["category_id"] == 4] for rows in (truth["annotations"], found)
        )
        paths = [tmp_path / path.name for path in paths]
        for path, content in zip(paths, (truth, found), strict=True):
            path.write_text(json.dumps(content))
    ours = figures(paths, protocol.split("_")[0])
    expected = {{"mAP50": "AP50", "mAP50_95": "AP"}.get(name, name): value for name, value in expected.items()}
    assert ours == pytest.approx({name: expected[name] for name in ours}, abs=1e-6)


# Few distinct values, so that ties and the borders of the size bins come up often.
corner, side = st.sampled_from([0, 2, 4, 16]), st.sampled_from([0, 8, 30, 32, 34, 96, 100])
box = st.tuples(st.integers(1, 3), st.integers(1, 2), st.tuples(corner, corner, side, side).map(list))


@given(
    st.lists(st.tuples(box, st.sampled_from([0, 0, 0, 1])), min_size=1, max_size=25),
    st.lists(st.tuples(box, st.sampled_from([0.2, 0.5, 0.9])), min_size=1, max_size=40),
)
def test_coco_agrees_with_pycocotools(truths, found):
    with tempfile.TemporaryDirectory() as folder:
        paths = write(folder, [(*each, crowd) for each, crowd in truths], [(*each, score) for each, score in found])
        truth = COCO(paths[0])
        reference = COCOeval(truth, truth.loadRes(str(paths[1])), "bbox")
        reference.evaluate(), reference.accumulate(), reference.summarize()
        ours = [-1 if value is None else value for value in figures(paths, "coco").values()]
    np.testing.assert_allclose(ours, reference.stats, atol=1e-9)


def test_half_found_is_worth_more_to_yolov5(tmp_path):
    truths = row_of_boxes(100)
    paths = write(tmp_path, truths, [(*truth, 0.9) for truth in truths[:50]])
    assert figures(paths, "yolov5")["AP"] == pytest.approx(0.75)
    assert figures(paths, "coco")["AP"] == pytest.approx(51 / 101)


def test_yolov5_looks_only_at_the_best_truth(tmp_path):
    truths = [(1, 1, [0, 0, 10, 10]), (1, 1, [2, 0, 10, 10])]
    paths = write(tmp_path, truths, [(1, 1, [0, 0, 10, 10], 0.9), (1, 1, [0.5, 0, 10, 10], 0.8)])
    assert figures(paths, "coco")["AP50"] == 1
    assert figures(paths, "yolov5")["R"] == 0.5


def test_a_cap_that_bites_is_announced(tmp_path, capsys):
    truths = row_of_boxes(400)
    scores = bench.score(*write(tmp_path, truths, [(*truth, 0.9) for truth in truths]), "all")
    assert scores["aitod"].figures["AP"] == 1
    assert scores["coco"].figures["AP"] == pytest.approx(26 / 101)
    assert {name: each.over_cap for name, each in scores.items()} == {"coco": 300, "aitod": 0, "yolov5": 100}
    assert capsys.readouterr().err.count("was reached") == 2


def test_a_false_alarm_on_a_background_image_counts(tmp_path):
    paths = write(tmp_path, row_of_boxes(1), [(1, 1, [0, 0, 10, 10], 0.8), (2, 1, [0, 0, 10, 10], 0.9)])
    assert figures(paths, "yolov5")["P"] == figures(paths, "coco")["AP"] == 0.5


@pytest.mark.parametrize("protocol", ["coco", "yolov5"])
def test_no_detections_score_zero(tmp_path, protocol):
    assert figures(write(tmp_path, row_of_boxes(2), []), protocol)["AP"] == 0


def test_padded_ids_match_only_where_that_is_unique(tmp_path):
    truths, found = [("000123", 0, [0, 0, 9, 9])], [(123, 0, [0, 0, 9, 9], 0.9)]
    assert figures(write(tmp_path, truths, found, ["000123"], [0, 1]), "coco")["AP"] == 1
    with pytest.raises(bench.InputError, match=r"found\.json, record 1: the image id 123 fits 2"):
        figures(write(tmp_path, truths, found, ["000123", "0123"], [0, 1]), "coco")


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ((1, 2, [0, 0, 9, 9], 0.9), "unknown category id 2. The truth has: 0, 1"),
        ((9, 0, [0, 0, 9, 9], 0.9), "unknown image id 9"),
        ((1, 0, [0, 0, 9], 0.9), "bbox should be"),
        ((1, 0, [0, 0, 9, 9], float("nan")), "score should be a number"),
    ],
)
def test_a_bad_prediction_is_named(tmp_path, record, cause):
    with pytest.raises(bench.InputError, match=rf"found\.json, record 1: {cause}"):
        figures(write(tmp_path, [(1, 0, [0, 0, 9, 9])], [record], categories=(0, 1)), "coco")


def test_numbers_are_not_guessed_for_classes_that_only_have_names(scenes, tmp_path):
    shutil.copytree(scenes, tmp_path / "voc", ignore=shutil.ignore_patterns("classes.txt"))
    path = write(tmp_path, [], [("test_00000_00", 0, [0, 0, 9, 9], 0.9)])[1]
    with pytest.raises(bench.InputError, match=r"record 1: .*classes\.txt"):
        bench.score(tmp_path / "voc", path)
