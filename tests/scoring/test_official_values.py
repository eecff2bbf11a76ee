"""Every value that the official scorers gave on one real set of detections."""

import json
import shutil

import pytest

import bench

OURS = {"dota_task2": "dota", "voc_all_point": "voc", "yolov5_car_only": "yolov5"}
KEYS = ["coco", "aitod", "yolov5", "yolov5_car_only", "ultralytics", "dota_task2", "voc_all_point", "visdrone"]


def as_visdrone_folder(real_data, truth, folder):
    (folder / "annotations").mkdir(parents=True)
    for image in truth["images"]:
        name = image["file_name"].replace(".jpg", ".txt")
        shutil.copy(real_data / "visdrone/VisDrone2019-DET-val/annotations" / name, folder / "annotations")
    return folder


@pytest.mark.parametrize("key", KEYS)
def test_the_official_values(real_data, tmp_path, key):
    truth, found, expected = (
        json.loads((real_data / "scoring" / f"{name}.json").read_text())
        for name in ("truth", "predictions", "expected")
    )
    assert set(expected) == {"counts", *KEYS}
    protocol, paths = OURS.get(key, key), [tmp_path / "truth.json", tmp_path / "found.json"]
    if key == "yolov5_car_only":
        truth["annotations"], found = (
            [r for r in rows if r["category_id"] == 4] for rows in (truth["annotations"], found)
        )
    if key == "visdrone":
        names = {image["id"]: image["file_name"].removesuffix(".jpg") for image in truth["images"]}
        found = [row | {"image_id": names[row["image_id"]]} for row in found]
    for path, content in zip(paths, (truth, found), strict=True):
        path.write_text(json.dumps(content))
    if key == "visdrone":
        paths[0] = as_visdrone_folder(real_data, truth, tmp_path / "native")

    scores = bench.score(*paths, protocol)[protocol]
    ours = scores.figures | {"mAP50": scores.figures["AP50"], "mAP50_95": scores.figures.get("AP")}
    ours |= {"per_class_AP": {name: each.get("AP") for name, each in scores.by_class.items()}}
    ours |= {"per_class_AP50": scores.class_ap50, "detections_kept": len(found) - scores.in_regions}
    if key == "visdrone":
        ours |= what_visdrone_keeps(bench.load_dataset(paths[0]), paths[1])
    for name, value in expected[key].items():
        assert ours[name] == pytest.approx(value, abs=1e-6), name


def what_visdrone_keeps(dataset, path):
    from bench.data import predictions
    from bench.scoring.evaluation import Evaluation
    from bench.scoring.protocols import VISDRONE

    classes = Evaluation(VISDRONE, dataset, predictions.read(path, dataset)[0]).classes
    weights = {name: len(set(each.truth.image)) for name, each in zip(dataset.classes, classes, strict=True)}
    return {"truths_kept": sum(len(each.truth) for each in classes), "class_weights": weights}
