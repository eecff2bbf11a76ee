"""The commands, as a user runs them, in a folder that starts empty."""

import json
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import yaml

from bench import export_data, load_dataset
from bench.cli import app, data_app
from bench.data.pixels.images import decode


def bench(folder, *arguments, code=0, python=()):
    done = subprocess.run(
        [sys.executable, *python, "-m", "bench", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr and "Warning" not in done.stderr
    return done


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    assert "smoke test" in bench(folder, "reproduce", "fmcm-yolo", "--quick", "--rows", "A,J").stdout
    return folder


def records(folder, *arguments):
    rows = json.loads(bench(folder, "table", *arguments, "--format", "json").stdout)
    return {(row["row"], row["metric"], row["kind"]): row for row in rows if row["over"] in (None, "A")}


def test_the_rows_learn(folder):
    table = records(folder, "ablation", "--protocol", "coco")
    assert min(table[row, "mAP50", "value"]["measured"] for row in "AJ") >= 0.3
    assert table["A", "mAP50", "value"]["split"] == "test"


def test_the_table_keeps_measured_and_reported_apart(folder):
    table = records(folder, "ablation")
    gain = table["J", "mAP50", "gain"]
    assert gain["measured"] == table["J", "mAP50", "value"]["measured"] - table["A", "mAP50", "value"]["measured"]
    assert (gain["reported"], gain["verdict"]) == (0.028, "not comparable")
    assert (table["B", "P", "gain"]["measured"], table["B", "P", "gain"]["verdict"]) == (None, "not run")
    assert table["A", "params", "value"]["measured"] == 20_871_318  # at the paper's width, not the smoke test's


def test_a_second_run_trains_nothing(folder):
    before = {path: path.stat().st_mtime_ns for path in (folder / "runs").rglob("*")}
    assert "0 of 2 runs to train" in bench(folder, "reproduce", "fmcm-yolo", "--quick", "--rows", "A,J").stderr
    assert {path: path.stat().st_mtime_ns for path in (folder / "runs").rglob("*")} == before


def test_evaluate_gives_the_tables_score_and_matches_classes_by_name(folder):
    def evaluated(*arguments, code=0):
        done = bench(folder, "evaluate", "fmcm-yolo:A", "--json", *arguments, code=code)
        return code or json.loads(done.stdout), done.stderr

    own, _ = evaluated()
    assert own["scores"]["yolov5"]["AP50"] == pytest.approx(
        records(folder, "ablation")["A", "mAP50", "value"]["measured"]
    )

    other = export_data("synthetic-easy", folder / "other", "yolo", workspace=folder)
    settings = yaml.safe_load((other / "data.yaml").read_text())
    (other / "data.yaml").write_text(yaml.safe_dump(settings | {"names": ["plane", "lorry", "car"]}))
    for path in other.glob("labels/*/*.txt"):
        path.write_text("".join(f"{2 - int(line[0])}{line[1:]}\n" for line in path.read_text().splitlines()))
    renamed, said = evaluated("--data", "other")
    expected = {"car": own["class_ap50"]["car"], "plane": own["class_ap50"]["plane"], "lorry": 0}
    assert renamed["class_ap50"] == pytest.approx(expected, abs=0.01)
    assert "score 0: lorry" in said and "not scored: truck" in said

    (other / "data.yaml").write_text(yaml.safe_dump(settings | {"names": ["a", "b", "c"]}))
    assert "none of the run's classes" in evaluated("--data", "other", code=2)[1]


def test_the_plot_is_a_png_and_a_pdf(folder):
    png, pdf = ((folder / line).read_bytes() for line in bench(folder, "plot", "loss").stdout.splitlines())
    assert png.startswith(b"\x89PNG") and pdf.startswith(b"%PDF")


def test_without_its_data_a_paper_is_only_counted(folder):
    done = bench(folder, "reproduce", "fmcm-yolo", code=2)
    assert "'usod' is missing" in done.stderr and "https://" in done.stderr
    claims = records(folder, "claims", "--study", "counts")
    assert {key: row["verdict"] for key, row in claims.items() if row["verdict"] != "not run"} == {
        ("D", "params", "gain"): "not comparable",
        ("J", "params", "gain"): "inconclusive",
        ("J", "gflops", "gain"): "inconclusive",
    }
    assert "Study quick" in bench(folder, "table", "ablation").stdout


@pytest.mark.parametrize("format", ["coco", "dota"])
def test_predicting_then_scoring_gives_the_tables_score(folder, format):
    path = bench(folder, "predict", "fmcm-yolo:J", "synthetic-easy", "--split=test", "--format", format).stdout.strip()
    scores = json.loads(bench(folder, "score", "synthetic-easy", path, "--protocol", "all", "--json").stdout)
    expected = records(folder, "ablation")["J", "mAP", "value"]["measured"]
    assert scores["yolov5"]["AP"] == pytest.approx(expected, abs=1e-4)


def test_two_rows_compared_and_one_diagnosed(folder):
    paths = [
        bench(
            folder, "predict", f"fmcm-yolo:{row}", "synthetic-easy", "--split=test", "--format", format
        ).stdout.strip()
        for row, format in (("A", "yolo"), ("J", "visdrone"))
    ]
    done = bench(folder, "compare", "synthetic-easy", *paths, "--protocol=coco", "--json", python=("-X", "importtime"))
    gain, expected = json.loads(done.stdout)["figures"]["AP50"], records(folder, "ablation", "--protocol", "coco")
    assert gain["difference"] == pytest.approx(expected["J", "mAP50", "gain"]["measured"], abs=1e-4)
    assert gain["low"] < gain["difference"] < gain["high"] and " torch" not in done.stderr
    assert "beside pycocotools" in bench(folder, "score", "synthetic-easy", paths[0], "--reference").stdout
    assert "Mislocated" in bench(folder, "diagnose", "synthetic-easy", paths[0]).stdout
    assert len(list(folder.glob("reports/diagnoses/*/*.png"))) == 4


def test_tiled_prediction_finds_what_whole_frames_show(folder):
    """Nine frames side by side, seen through tiles that cut across them."""
    test = load_dataset("synthetic-easy", folder).split("test")
    frames, boxes = [decode(image) for image in test.images[:9]], test.boxes[test.boxes.image < 9]
    (folder / "big").mkdir()
    PIL.Image.fromarray(np.vstack([np.hstack(frames[row : row + 3]) for row in (0, 3, 6)])).save(folder / "big/s.png")
    centres = boxes.xywh[:, :2] + boxes.xywh[:, 2:] / 2 + 96 * np.column_stack([boxes.image % 3, boxes.image // 3])
    np.savetxt(folder / "big/s.txt", np.column_stack([boxes.label, centres / 288, boxes.xywh[:, 2:] / 288]), "%g")
    path = bench(folder, "predict", "fmcm-yolo:A", "big", "--tile", "96", "--gap", "40").stdout.strip()
    assert json.loads(bench(folder, "score", "big", path, "--json").stdout)["aitod"]["AP50"] >= 0.3


def test_audit_as_json_and_as_a_plot(folder):
    report = json.loads(bench(folder, "data", "audit", "synthetic-easy", "--json").stdout)
    assert (report["images"], report["boxes"]) == (880, sum(report["classes"].values()))
    assert (folder / "reports/data/synthetic-easy/sizes.png").is_file()


def test_train_and_cost_as_json(scenes, tiny, tmp_path):
    settings = [f"--set={key}={value}" for key, value in tiny.items()]
    result = json.loads(bench(tmp_path, "train", "yolov5n", "--data", scenes, *settings, "--json").stdout)
    assert (tmp_path / result["run"] / "weights.safetensors").is_file()
    assert result["scores"]["yolov5"].keys() == {"P", "R", "AP", "AP50"} and "car" in result["class_ap50"]
    assert json.loads(bench(tmp_path, "cost", "yolov5n", "--json").stdout)["params"] == 1_872_157


@pytest.mark.parametrize("arguments", [("--help",), ("list",), ("table", "ablation"), ("plot", "loss"), ("report",)])
def test_reading_results_imports_no_torch(folder, arguments):
    imports = bench(folder, *arguments, python=("-X", "importtime")).stderr
    assert " typer" in imports and " torch" not in imports


@pytest.mark.parametrize(
    "command",
    [each.name for each in app.registered_commands] + [f"data {e.name}" for e in data_app.registered_commands],
)
def test_help_shows_an_example(tmp_path, command):
    assert f"Example: bench {command} " in bench(tmp_path, *command.split(), "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("reproduce fmcm --quick", "Unknown paper"),
        ("reproduce fmcm-yolo --quick --rows A,j", "Did you mean 'J'"),
        ("train yolov5n --data nowhere", "no such file or folder"),
        ("train yolov5n --data nowhere --set epochs", "KEY=VALUE"),
        ("data fetch usod", "share code 64q4"),
        ("data fetch ai-tod", "xviewdataset.org"),
        ("train yolov5n --data dota-v", "bench data fetch dota-v1.5"),
        ("data synth --frames 0", "frames must be from 3"),
        ("table ablation", "no results"),
        ("predict abc photo.jpg", "no run 'abc'"),
    ],
)
def test_bad_input_exits_2_with_a_reason(tmp_path, arguments, message):
    assert message in bench(tmp_path, *arguments.split(), code=2).stderr
