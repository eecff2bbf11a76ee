"""Predictions as CSV and as the folder of a run, and the limits on any file of them."""

import csv
import gzip
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench.data import predictions
from bench.data.dataset import Detections
from bench.data.predictions import limits, run_folder

STORED = Path(__file__).parents[1] / "stored"
BOX = [20, 10, 40, 30]
HEADER = "image,class,score,xmin,ymin,xmax,ymax\n"
LINE = "p1.jpg,c1,0.9,20,10,60,40\n"


def ap(*paths, **options):
    return bench.score(*paths, **options)["aitod"].figures["AP"]


@pytest.fixture
def truth(write):
    truth, found = write([(1, 1, BOX)], [], categories=(0, 1))
    found.unlink()
    return truth


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    "text",
    [
        HEADER + LINE,
        "image,x1,y1,x2,y2,score,cls\np1,20,10,60,40,0.9,1",
        ",xmin,ymin,xmax,ymax,confidence,class,name,file\n0,20,10,60,40,0.9,0,c1,/data/p1.jpg",
        ',image_id,category_id,bbox,score\n0,1,1.0,"[20, 10, 40, 30]",0.9',
        "filename,width,height,class,xmin,ymin,xmax,ymax,score\nC:\\a\\p1.JPG,200,100,c1,20,10,60,40,0.9",
        "image,class_id,label,conf,x_center,y_center,width,height\np1,0,c1,0.9,0.2,0.25,0.2,0.3",
        "image,label,score,x,y,w,h\np1,c1,0.9,20,10,40,30",
        "image,label,score,x,y,w,h\np1,c1,0.9,40,25,40,30",
        "\ufeffBoxes;;\r\nImage;Class;Score;Left (px);Top;Width;Height\r\np1;c1;0,9;20,0;10;40;30\r\n;;;;;;\r\n",
        "image\tclass\tscore\tbbox_x\tbbox_y\tbbox_w\tbbox_h\np1\t1\t9e-1\t20\t10\t40\t30",
        HEADER + HEADER + LINE.replace(",", " , "),
    ],
)
def test_csv_as_programs_and_spreadsheets_write_it(truth, tmp_path, text):
    assert ap(truth, put(tmp_path / "found.csv", text)) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LINE, "line 1: no columns are named for a box"),
        (HEADER.replace("score", "area") + LINE, "line 1: no column is named for the score"),
        (HEADER.replace("class", "kind") + LINE, "line 1: no column is named for the class"),
        (HEADER.replace("\n", ",Score\n") + LINE, "line 1: 2 columns are named 'score'"),
        (HEADER + LINE + "\np1.jpg,c1,0.9,20,10,60\n", "line 4: the header has 7 columns, and this line 6"),
        (HEADER + LINE + LINE.replace("0.9", "0,9"), "line 3: the header has 7 columns, and this line 8"),
        (HEADER.replace(",", ";") + "p1;c1;0,9;20;10;1.200;40", "line 2: '1.200' has a point"),
        (HEADER + LINE + LINE.replace("0.9", "nan"), "line 3: score should be a number"),
        (HEADER + LINE + LINE.replace("60", ""), "line 3: xmax should be a number"),
        (HEADER + LINE + LINE.replace("60", "5"), "line 3: the box has a negative size"),
        (HEADER + LINE + LINE.replace("p1", "p9"), "line 3: unknown image 'p9'"),
        (HEADER + LINE + LINE.replace("c1", "C1"), "line 3: unknown class 'C1'"),
        (HEADER + f"val/{LINE}train/{LINE}", "line 3: 'train/p1.jpg' has a namesake in val"),
        (HEADER + LINE + LINE.replace("c1", '"c1') + LINE, "line 3: .*columns"),
    ],
)
def test_a_bad_csv_is_named_with_its_line(truth, tmp_path, text, cause):
    with pytest.raises(bench.InputError, match=rf"found\.csv, {cause}"):
        ap(truth, put(tmp_path / "found.csv", text))


def test_any_order_and_dialect_of_csv_gives_the_same_detections(tables, tmp_path):
    truth = replace(tables([], [])[0], classes=("van, large", '"车"'))
    rng = np.random.default_rng(0)
    written = Detections(rng.integers(3, size=9), rng.integers(2, size=9), rng.uniform(2, 15, (9, 4)), rng.random(9))
    columns = {"image": written.image, "name": np.array(truth.classes)[written.label], "score": written.score}
    columns |= dict(zip(("left", "top", "width", "height"), written.xywh.T, strict=True))

    @given(
        st.permutations(list(columns)),
        st.sampled_from(",;\t"),
        st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        st.sampled_from(["\n", "\r\n", "\r"]),
        st.booleans(),
    )
    def check(order, delimiter, quoting, ending, is_packed):
        text = io.StringIO(newline="")
        writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending)
        writer.writerows([order, *zip(*(columns[name].tolist() for name in order), strict=True)])
        path = tmp_path / ("found.csv.gz" if is_packed else "found.csv")
        path.write_bytes((gzip.compress if is_packed else bytes)(text.getvalue().encode()))
        found = predictions.read(path, truth).detections
        for name in ("image", "label", "xywh", "score"):
            np.testing.assert_array_equal(getattr(found, name), getattr(written, name))

    check()


def test_a_real_csv_scores_as_the_official_scorer_does(real_data, tmp_path):
    truth = real_data / "scoring/truth.json"
    names = {image["file_name"] for image in json.loads(truth.read_text())["images"]}
    header, *lines = gzip.decompress((real_data / "visdrone/detections/val-yolov8n.csv.gz").read_bytes()).splitlines()
    path = tmp_path / "found.csv"
    path.write_bytes(b"\n".join([header, *(line for line in lines if line.split(b",")[0].decode() in names)]))
    assert bench.score(truth, path, "coco")["coco"].figures["AP"] == pytest.approx(0.173929, abs=1e-5)


def test_another_frameworks_run_is_read_past_its_logs(truth, tmp_path, capsys):
    run = tmp_path / "exp"
    put(run / "results.csv", "epoch,train/box_loss\n1,0.1\n")
    put(run / "config.json", '{"lr": 0.1}')
    with pytest.raises(bench.InputError, match="exp holds no predictions"):
        ap(truth, run)
    put(run / "log.txt", "Epoch 1\n")
    put(run / "predictions.json", json.dumps([{"image_id": 1, "category_id": 1, "bbox": BOX, "score": 0.9}]))
    assert ap(truth, run) == 1
    put(run / "found.csv", HEADER + LINE)
    with pytest.raises(bench.InputError, match=r"predictions\.json and .*found\.csv both hold predictions"):
        ap(truth, run)
    capsys.readouterr()
    put(run / "labels/p1.txt", "1 0.2 0.25 0.2 0.3 0.9")
    assert ap(truth, run) == 1
    assert "passing over" in capsys.readouterr().err


@pytest.fixture
def run(tmp_path):
    """The folder of a run whose classes are car, truck and plane."""
    return shutil.copytree(next(STORED.glob("format-2/runs/*")), tmp_path / "run")


def store(run, key, truth, rows, **settings):
    """The truth's own boxes, as the run's detections."""
    boxes = truth.boxes[rows]
    label = np.array([["car", "truck", "plane"].index(name) for name in truth.classes])[boxes.label]
    found = Detections(boxes.image, label, boxes.xywh, np.full(len(boxes), 0.9))
    run_folder.save(run_folder.path_in(run, key), found, truth.images, {"max_detections": 5} | settings)


def test_a_run_is_read_under_its_own_settings_for_the_split_that_is_asked(run, scenes):
    val = bench.load_dataset(scenes).split("val")
    store(run, "own", val, np.arange(len(val.boxes)))
    store(run, "other", val, np.arange(1), max_detections=1)
    assert ap(scenes, run) == 1
    assert bench.compare(scenes, run / "detections-other.npz", run, resamples=100).figures["AP"].difference > 0.5
    assert bench.diagnose(scenes, run).counts.sum() == len(val.boxes)
    with pytest.raises(bench.InputError, match=r"no detections on the 18 images .*bench predict .* --split train"):
        ap(scenes, run, split="train")
    store(run, "own", val, np.arange(2), max_detections=2)
    with pytest.raises(bench.InputError, match="2 of the run's files are on these images"):
        ap(scenes, run)


def test_a_run_is_scored_on_the_val_split_that_was_held_out_for_it(run, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "flat", ignore=shutil.ignore_patterns("ImageSets"))
    val = bench.data.loading.load_for_training(data).split("val")
    store(run, "own", val, np.arange(len(val.boxes)))
    assert ap(data, run) == 1


def test_a_run_of_an_earlier_release_gives_the_score_that_it_had(tmp_path):
    workspace = shutil.copytree(STORED / "format-2", tmp_path / "work")
    stored = json.loads(next(workspace.glob("reports/*/*/results.json")).read_text())["rows"]["J"]["runs"][0]
    scores = bench.score("tiles", next(workspace.glob("runs/*")), "coco", workspace=workspace)
    assert scores["coco"].figures == stored["scores"]["coco"]


def test_too_little_memory_is_said_before_the_file_is_read_or_when_it_runs_out(truth, tmp_path, monkeypatch):
    path = put(tmp_path / "found.csv", HEADER + LINE * 10_000)
    assert limits.free_memory() > 2**20
    with monkeypatch.context() as patch:
        patch.setattr(limits, "free_memory", lambda: 2**20)
        with pytest.raises(
            bench.InputError, match=r"found\.csv: its [\d,]+ or so detections need .* higher confidence"
        ):
            ap(truth, path)
    monkeypatch.setattr(predictions.tabular, "_rows", lambda *_: np.empty(2**60, np.uint8))
    with pytest.raises(bench.InputError, match=r"found\.csv: there is too little memory"):
        ap(truth, path)


@pytest.mark.parametrize("start", ["", '[{"image_id": 1, "other": '])
def test_deep_json_is_named(truth, tmp_path, start):
    with pytest.raises(bench.InputError, match=r"found\.json"):
        ap(truth, put(tmp_path / "found.json", start + "[" * 100_000 + "]" * 100_000))


def test_a_class_that_is_named_by_a_number_is_not_taken_for_a_place(truth, tmp_path):
    truth.write_text(truth.read_text().replace('"c1"', '"737"'))
    assert ap(truth, put(tmp_path / "found.csv", HEADER.replace("class", "labels") + LINE.replace("c1", "737"))) == 1
