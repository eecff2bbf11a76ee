"""The gate against the committed baseline, with faults planted. `.ci/run` runs it whole, on clean code."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.checking import gate, probes
from bench.models import box_losses, registry, yolo_design
from bench.papers.library import Library
from bench.training.augmentation import mosaic

BASELINE = Path(__file__).parents[2] / "reports/check/baseline.json"
MODELS = ("yolov5n", "yolov5n-p2")


@pytest.fixture
def check(tmp_path, monkeypatch):
    """On two models, and with the training's figures stood in for by one of the baseline's seeds."""
    baseline, models = json.loads(BASELINE.read_text()), {name: registry.BUILT_IN.models[name] for name in MODELS}
    for layer in ("counts", "fixed batch"):
        baseline[layer] = {name: baseline[layer][name] for name in MODELS}
    (tmp_path / "reports/check").mkdir(parents=True)
    (tmp_path / "reports/check/baseline.json").write_text(json.dumps(baseline))
    monkeypatch.setattr(Library, "registry", replace(registry.BUILT_IN, models=models))

    def check(trains=False, update=False, **figures):
        if not trains:
            usual = {name: values[0] for name, values in baseline["short training"].items()}
            monkeypatch.setattr(probes, "short_training", lambda *_: usual | figures)
        return bench.check(update, workspace=tmp_path)

    return check


def failed(result):
    return {(each.layer, each.figure) for each in result.findings if each.fails}


def test_clean_code_passes_and_says_so(check):
    result = check()
    assert result.passed and "passed" in (result.folder / "summary.md").read_text()


def test_a_flipped_sign_in_the_box_loss(check, monkeypatch):
    diou = box_losses.diou
    monkeypatch.setattr(box_losses, "diou", lambda pair: 2 * pair.iou - diou(pair))
    assert failed(check()) >= {("fixed batch", "box loss"), ("fixed batch", "gradient norm")}


def test_labels_shifted_by_four_pixels_fail_the_fixed_batch_and_the_training(check, monkeypatch):
    place = mosaic.place_boxes
    monkeypatch.setattr(gate, "ATTEMPTS", 1)
    monkeypatch.setattr(mosaic, "place_boxes", lambda *given: place(*given) + np.float32([0, 0, 4, 0, 0, 0]))
    assert {layer for layer, _ in failed(check(trains=True))} == {"fixed batch", "short training"}


def test_a_wider_layer_fails_until_it_is_accepted(check, monkeypatch):
    monkeypatch.setattr(yolo_design, "YOLOV5N", replace(yolo_design.YOLOV5N, stage2=yolo_design.Stage(160, 3)))
    assert failed(check()) >= {("counts", "params"), ("counts", "macs")}
    assert check(update=True).passed and check().passed


def test_a_deleted_row(check):
    del Library.registry.models["yolov5n-p2"]
    assert [(each.subject, each.why) for each in check().findings if each.fails] == [("yolov5n-p2", "is missing")] * 2


def test_a_nan_fails_and_is_never_accepted(check, tmp_path):
    before = (tmp_path / "reports/check/baseline.json").read_text()
    assert failed(check(AP=math.nan)) == failed(check(update=True, AP=math.nan)) == {("short training", "AP")}
    assert (tmp_path / "reports/check/baseline.json").read_text() == before


@pytest.mark.parametrize(("scores", "passes"), [([0, 0, 0.9], True), ([0, 0, 0, 0.9], False)])
def test_a_bad_seed_is_tried_again_twice(check, monkeypatch, scores, passes):
    scores = iter(scores)
    monkeypatch.setattr(probes, "short_training", lambda *_: {"AP": next(scores)})
    assert check(trains=True).passed == passes


def test_only_a_worse_training_fails():
    stored = {"AP": [0.5, 0.51, 0.49] * 3, "box loss": [0.5, 0.51, 0.49] * 3}
    fails = [
        [each.fails for each in gate._compared_training(stored, dict.fromkeys(stored, now))] for now in (0.4, 0.48, 0.6)
    ]
    assert fails == [[True, False], [False, False], [False, True]]
