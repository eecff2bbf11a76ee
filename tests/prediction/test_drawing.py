"""`bench predict` on video, and `--draw`."""

import json

import cv2
import numpy as np
import PIL.Image
import pytest
from typer.testing import CliRunner

import bench
from bench import InputError
from bench.cli import app
from bench.data.dataset import Detections
from bench.data.pixels.images import describe
from bench.prediction.predict import Predictions


def frames_of(path):
    capture = cv2.VideoCapture(str(path))
    while (frame := capture.read()[1]) is not None:
        yield frame


def test_each_box_is_drawn_around_its_object_in_its_own_image(tmp_path):
    paths = [tmp_path / "a.png", tmp_path / "a.bmp"]
    for path in paths:
        PIL.Image.new("RGB", (200, 100)).save(path)
    xywh = np.array([[20.0, 40, 30, 30], [140, 40, 30, 30], [20, 40, 30, 30]])
    found = Detections(np.array([0, 1, 1]), np.array([0, 1, 0]), xywh, np.array([0.9, 0.8, 0.1]))
    predictions = Predictions(tuple(map(describe, paths)), ("car", "van"), found, tmp_path / "unused")

    first, second = (
        np.asarray(PIL.Image.open(each).convert("L"))
        for each in sorted(predictions.draw(tmp_path / "out").glob("*.jpg"))
    )
    assert first[45:65, [19, 50]].min() > 80 and first[45:65, 22:48].max() < 20 and first[:, 100:].max() < 20
    assert second[45:65, [139, 170]].min() > 80 and second[:, :100].max() < 20
    with pytest.raises(InputError, match="already holds something"):
        predictions.draw(tmp_path)


def test_a_video_gives_what_its_frames_give(make_run, scenes, tmp_path):
    run = make_run()
    video = tmp_path / "flight 1.avi"
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"MJPG"), 12, (64, 48))
    for path in sorted(scenes.glob("JPEGImages/*.jpg"))[:18]:
        writer.write(cv2.imread(str(path))[:48])
    writer.release()
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(frames_of(video), start=1):
        cv2.imwrite(str(tmp_path / f"frames/flight 1_{number:06}.png"), frame)

    settings = {"max_detections": 3}
    for tile in (56, None):
        ours, expected = (bench.predict(run, each, None, settings, tile, 8) for each in (video, tmp_path / "frames"))
        assert [image.name for image in ours.images] == [image.name for image in expected.images]
        assert set(ours.detections.image) == set(range(18))
        assert ours.detections.xywh == pytest.approx(expected.detections.xywh, abs=0.01)

    options = ["--draw", tmp_path / "drawn", "--out", tmp_path / "found.json", "--set", "confidence=0.001"]
    assert CliRunner().invoke(app, list(map(str, ["predict", run.folder, video, *options]))).exit_code == 0
    assert json.loads((tmp_path / "found.json").read_text())[-1]["image_id"] == "flight 1_000018"
    drawn = tmp_path / "drawn/flight 1.mp4"
    assert cv2.VideoCapture(str(drawn)).get(cv2.CAP_PROP_FPS) == 12
    changes = np.array(list(frames_of(drawn)), dtype=int) - list(frames_of(video))
    assert (np.abs(changes) > 100).any(axis=(1, 2, 3)).mean() > 0.5

    video.write_bytes(b"no video")
    with pytest.raises(InputError, match=r"flight 1\.avi: not a readable video"):
        bench.predict(run, video)
