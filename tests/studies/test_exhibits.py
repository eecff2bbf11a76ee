"""Tables and figures of studies with competitors, other families, other data and no paper."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from bench.data import catalogue
from bench.data.dataset import Boxes, Dataset, Detections, Image
from bench.models.detector import Detector
from bench.papers.library import Library
from bench.studies import counts
from bench.studies.measuring import Scorer
from bench.studies.pictures import grad_cam
from bench.studies.plan import plan_studies
from bench.training.loop import Trainer


def records(name, workspace, **options):
    found = bench.table(name, workspace=workspace, **options).records
    return {(each["row"], each["metric"], each["over"]): each for each in found}


def perfect(truth, path):
    boxes = zip(truth.boxes.image, truth.boxes.label.tolist(), truth.boxes.xywh.tolist(), strict=True)
    rows = [{"image_id": truth.images[i].name, "category_id": c, "bbox": box, "score": 0.9} for i, c, box in boxes]
    path.write_text(json.dumps(rows))
    return path


@pytest.fixture
def cheap_counts(monkeypatch):
    monkeypatch.setattr(counts, "as_published", counts.as_trained)


def test_a_competitor_is_measured_once_attached_and_stays_so(scenes, tiny, tmp_path, cheap_counts):
    request = {"data": scenes, "rows": ["YOLOv5"], "seeds": 1, "settings": tiny, "workspace": tmp_path}
    truth = bench.load_dataset(scenes).split("val")
    bench.reproduce("uav-sce", **request, attach={"SuperYOLO": [perfect(truth, tmp_path / "found.json")]})
    (tmp_path / "found.json").unlink()
    bench.reproduce("uav-sce", **request)
    table = records("comparison", tmp_path)
    shown = [
        [table[row, "mAP50", None][key] for key in ("measured", "reported", "verdict")]
        for row in ("SuperYOLO", "MDSSD")
    ]
    assert shown == [[pytest.approx(0.995), 0.755, "not comparable"], [None, 0.593, "not run"]]
    rendered = bench.table("comparison", workspace=tmp_path)
    assert "**99.5**" in rendered.render("md") and r"\textbf{99.5}" in rendered.render("latex")
    with pytest.raises(bench.InputError, match="Unknown competitor 'All'"):
        bench.reproduce("uav-sce", **request, attach={"All": [tmp_path]})


def test_a_study_of_any_models_renders_all_from_its_folder_alone(scenes, tiny, tmp_path):
    study = bench.study(["yolov5n", "uav-sce", "fmcm-yolo:B"], scenes, "yolov5n", 1, settings=tiny, workspace=tmp_path)
    assert [row["model"].split("+")[0] for row in study.results["rows"].values()] == ["yolov5n"] * 3
    assert (
        bench.train("yolov5n", scenes, settings=tiny, workspace=tmp_path).run.folder.name
        == study.runs("yolov5n")[0].key
    )
    for folder in ("runs", "data"):
        shutil.rmtree(tmp_path / folder)
    table = records("comparison", tmp_path)
    assert table["uav-sce", "params", "yolov5n"]["measured"] > 0 and table["uav-sce", "ms", None]["measured"] > 0
    for name in ("loss", "map", "pr", "confusion", "tradeoff", "sizes", "detections", "gradcam"):
        (study.folder / f"{name}.png").unlink()
        assert bench.plot(name, workspace=tmp_path)[0].stat().st_size > 10_000


def test_rows_at_other_thresholds_share_one_run(scenes, tiny, tmp_path, cheap_counts):
    settings = tiny | {"weights": "none", "width": 0.125, "max_detections": 1500}
    study = bench.reproduce("msfe-cnn", data=scenes, rows=["MSFE-CNNs"], seeds=1, settings=settings, workspace=tmp_path)
    (run,) = (tmp_path / "runs").iterdir()
    assert len(list(run.glob("detections-*"))) == 5
    loose, strict = (study.runs(f"Match {iou}")[0].scores["voc"]["AP50"] for iou in (0.3, 0.7))
    assert loose > strict
    assert study.runs("Match 0.5")[0].scores["voc"] == study.runs("MSFE-CNNs")[0].scores["voc"]


def test_a_change_of_nms_trains_nothing_and_predicts_under_its_own_name(scenes, tiny, tmp_path, monkeypatch):
    request = {"settings": tiny | {"weights": "none"}, "workspace": tmp_path}
    run = bench.train("air-to-ground:Plain-NMS", scenes, **request).run
    monkeypatch.delattr(Trainer, "fit")
    assert bench.train("air-to-ground", scenes, **request).run.folder == run.folder
    assert [
        bench.load_model(name, tmp_path).nms_overlap.__name__ for name in ("air-to-ground", "air-to-ground:Plain-NMS")
    ] == [
        "pairwise_diou",
        "pairwise_iou",
    ]


def test_each_of_a_papers_sets_gets_its_own_rows(scenes, tmp_path, monkeypatch):
    for name in ("usod", "ai-tod"):
        bench.export_data(scenes, tmp_path / "data/raw" / name, "yolo")
    monkeypatch.setitem(catalogue.entries()["ai-tod"], "format", "yolo")
    library = Library.installed()
    usod, aitod = plan_studies(library.paper("fmcm-yolo"), library, False, None, None, 1, None, tmp_path)
    assert (len(usod.rows), aitod.rows) == (17, ("A", "J", "FFCA-YOLO", "L-FFCA-YOLO"))
    assert usod.departures("ai-tod") == ["the data is usod, not ai-tod"]


def test_what_is_missing_is_named_and_nothing_is_swapped_in(scenes, tmp_path, cheap_counts):
    with pytest.raises(bench.InputError, match=r"does not publish .* --data synthetic[\s\S]*yolov5m\.pt"):
        bench.reproduce("air-to-ground", settings={"width": 0.03, "size": 64}, workspace=tmp_path)
    with pytest.raises(bench.InputError, match=r"yolov5m\.pt are missing"):
        bench.reproduce("air-to-ground", data=scenes, settings={"width": 0.03, "size": 64}, workspace=tmp_path)
    assert not (tmp_path / "runs").exists()


def test_recall_by_hidden_share():
    xywh = np.array([[20.0 * n, 0, 10, 10] for n in range(7)])
    boxes = Boxes.of([0] * 7, [0] * 7, xywh, hidden=[0, 0, 0.1, 0.25, 0.3, 0.9, np.nan])
    truth = Dataset("", ("car",), (Image("", Path(), 200, 20),), boxes)
    found = Detections(boxes.image, boxes.label, xywh, np.array([0.9, 0.9, 0.9, 0.2, 0.2, 0.9, 0.9]))
    extras = Scorer(truth, "voc", torch.device("cpu")).of_detections(found).extras
    assert list(extras.values()) == pytest.approx([1, 5 / 7, 1, 0.5, 0, 1])
    unknown = replace(truth, boxes=Boxes.of([0] * 7, [0] * 7, xywh))
    assert Scorer(unknown, "voc", torch.device("cpu")).of_detections(found).extras["in the open"] is None


def test_grad_cam_lights_the_channel_that_raises_the_score():
    class LikesRed(Detector):
        loss = predict = None

        def feature_maps_and_scores(self, images):
            maps = images.requires_grad_()
            return [maps], (maps[:, 0] - maps[:, 1]).mean(dim=(1, 2)).view(1, 1, 1)

    picture = np.zeros((40, 64, 3), np.uint8)
    picture[5:10, 50:60, 0], picture[20:30, 5:15, 1] = 255, 255
    np.testing.assert_array_equal(grad_cam(LikesRed(), picture), picture[..., 0])
