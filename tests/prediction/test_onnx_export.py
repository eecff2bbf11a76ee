"""The exported file, run by ONNX's own reference implementation. benchmarks/onnx_runtime.py tries every family."""

import json

import numpy as np
import PIL.Image
import pytest
from torch import nn

import bench
from bench import InputError

onnx = pytest.importorskip("onnx")
reference = pytest.importorskip("onnx.reference")

SETTINGS = {"confidence": 1e-5, "max_detections": 12, "nms_iou": 0.2}


def test_the_file_gives_the_boxes_of_predict(make_run, scenes, tmp_path):
    run = make_run()
    path = bench.export_model(run, tmp_path / "model.onnx", "128x64", SETTINGS)
    onnx.checker.check_model(path, full_check=True)
    assert b"yolo/model.py" not in path.read_bytes()
    exported = onnx.load(path)
    assert json.loads({each.key: each.value for each in exported.metadata_props}["classes"]) == run.facts.classes

    outputs = []
    for source in sorted(scenes.glob("JPEGImages/*.jpg"))[:2]:
        picture = np.asarray(PIL.Image.open(source))[:32]
        PIL.Image.fromarray(picture).save(tmp_path / "wide.png")
        expected = bench.predict(run, tmp_path / "wide.png", settings=SETTINGS).detections

        frame = np.pad(picture, [(16, 16), (16, 16), (0, 0)], constant_values=114)
        images = frame.transpose(2, 0, 1)[None].astype(np.float32) / 255
        (rows,) = reference.ReferenceEvaluator(exported).run(None, {"images": images})
        corners = (rows[:, :4] - 16).clip(0, [64, 32, 64, 32])
        assert len(rows) == 12
        assert np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]) == pytest.approx(expected.xywh, abs=0.02)
        assert rows[:, 4] == pytest.approx(expected.score, rel=1e-3)
        assert rows[:, 5].tolist() == expected.label.tolist()
        outputs.append(rows)
    assert not np.allclose(*outputs, atol=0.5)


class Branching(nn.Module):
    def __init__(self, channels):
        super().__init__()

    def forward(self, x):
        return x if x.sum() > 0 else -x


def test_what_cannot_be_exported_gets_a_message(make_run, with_block, tmp_path):
    with_block(Branching)
    run = make_run()
    (tmp_path / "mine.onnx").write_text("mine")
    for out, size, message in (
        ("mine.onnx", None, "mine.onnx exists"),
        ("new.onnx", "1920", "as in 1920x1080"),
        ("new.onnx", None, "must not branch"),
    ):
        with pytest.raises(InputError, match=message):
            bench.export_model(run, tmp_path / out, size)
    assert [path.read_text() for path in tmp_path.glob("*.onnx")] == ["mine"]
