"""Blocks whose text can be read in two ways. The counts were worked out by hand from each reading."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import bench
from bench.papers.library import Library
from bench.training.runs import Run

STORED = Path(__file__).parents[1] / "stored" / "format-1"


def parameters(name, options=None):
    with torch.device("meta"):
        return sum(each.numel() for each in bench.build_model(name, 1, options=options).parameters())


@pytest.mark.parametrize(
    ("name", "options", "added"),
    [
        ("yolov5m+casa", {}, 68_792),
        ("yolov5m+casa", {"casa.reading": "narrow"}, -3_277_864),
        ("yolov5s+cbam", {}, 10_436),
        ("yolov5s+cbam-p", {}, 408),
        ("yolov5s+cbam-s", {}, 408),
        ("yolov5s+cbam-p", {"cbam-p.reading": "dense"}, 820_354),
        ("yolov5s+cbam-s", {"cbam-s.reading": "dense"}, 820_354),
    ],
)
def test_what_each_reading_adds(name, options, added):
    assert parameters(name, options) - parameters(name.split("+")[0]) == added


@pytest.mark.parametrize(
    ("number", "model", "options"),
    [
        (1, "yolov5m+fmcm-yolo.casa+p2", {"fmcm-yolo.casa.reading": "narrow"}),
        (1, "yolov5s+eiou+yolov5-rs.cbam-p", {"yolov5-rs.cbam-p.reading": "dense"}),
        (1, "yolov5s+yolov5-rs.cbam-s", {"yolov5-rs.cbam-s.reading": "dense"}),
        (1, "yolov5s+my-paper.casa", {}),
        (2, "yolov5m+fmcm-yolo.casa+p2", {}),
    ],
)
def test_a_run_keeps_the_reading_that_it_was_trained_with(tmp_path, number, model, options):
    (stored,) = STORED.glob("runs/*/run.json")
    path = Path(shutil.copy(stored, tmp_path))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": number, "model": model}))
    run = Run.open(tmp_path, Library.installed())
    assert run.recipe.options == options
    assert {key: entry["value"] for key, entry in run.record["recipe"].items() if "." in key} == options
