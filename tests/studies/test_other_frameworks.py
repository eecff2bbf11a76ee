"""Rows that a user's function trains. A small trainer of our own stands in for a framework."""

import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import bench
from bench.cli import options
from bench.external import Boxes, Cost
from bench.papers.library import Library
from bench.studies import launch, workers
from bench.studies.plan import plan_studies
from bench.studies.results import find_study
from bench.training.external import exchange
from bench.training.runs import list_runs

PAPER = """
base: yolov5n
full_model: Theirs
recipe: {epochs: 7}
rows:
  Theirs: {function: .trainer:train, arguments: {config: model.cfg}, recipe: {batch: 3}}
tables:
  main: {title: main, rows: [Theirs], metrics: [mAP50, params, gflops]}
plots: {loss: null, map: null, pr: null, tradeoff: null, sizes: null, gradcam: null, confusion: null, detections: null}
"""
# On val, whose labels it is given, it finds every object.
TRAINER = """
import json
import os
from pathlib import Path

import numpy as np
from PIL import Image

import framework
from bench.external import Boxes, Cost, Result


def train(job, config):
    print("chatter")
    if "FAIL" in os.environ and job.seed == 1:
        framework.fit(None)
    seen = {"pid": os.getpid(), "seed": job.seed, "recipe": dict(job.recipe), "config": Path(config).read_text()}
    Path("seen.json").write_text(json.dumps(seen))
    return Result([boxes_on(image, job) for image in job.images], Cost(params=np.int64(1234), gflops=0.5))


def boxes_on(image, job):
    rows = np.loadtxt(job.data / "labels" / job.split / f"{image.stem}.txt", ndmin=2)
    size = Image.open(image).size
    centre, half = rows[:, 1:3] * size, rows[:, 3:] * size / 2
    return Boxes(np.hstack([centre - half, centre + half]), np.linspace(0.9, 0.5, len(rows)), rows[:, 0])


def unused():
    return 1
"""
UNDER_SUBMITIT = """
import multiprocessing, os, signal, sys
from pathlib import Path

from bench.training.external.surroundings import for_a_framework

signal.signal(signal.SIGTERM, lambda *_: None)
here = Path(__file__).parent
with for_a_framework(here, here / "log.txt"):
    child = multiprocessing.Process(target=lambda: os.kill(os.getpid(), signal.SIGTERM))
    child.start()
    child.join()
    print(child.exitcode)
    sys.exit("bad flag")
"""


def write_paper(root, paper=PAPER):
    folder = root / "papers/mine"
    folder.mkdir(parents=True)
    (folder / "paper.yaml").write_text(paper)
    (folder / "trainer.py").write_text(TRAINER)
    (folder / "model.cfg").write_text("wide")

    # An installed package, with a model file among its code.
    site = root / "site-packages"
    (site / "framework").mkdir(parents=True)
    (site / "framework/__init__.py").write_text("def fit(model):\n    raise ValueError('no model')\n")
    (site / "framework/default.yaml").write_text("depth: 1")
    (site / "framework-1.0.dist-info").mkdir()
    (site / "framework-1.0.dist-info/METADATA").write_text("Name: framework\nVersion: 1.0\n")
    (site / "framework-1.0.dist-info/top_level.txt").write_text("framework\n")
    return site


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def plan_of(root, data, **settings):
    library = Library.open(root)
    return plan_studies(library.paper("mine"), library, False, data, None, 1, settings, root)[0]


@pytest.fixture
def root(tmp_path, monkeypatch):
    """Only our own package is looked up, since listing all that are installed is slow."""
    monkeypatch.syspath_prepend(write_paper(tmp_path))
    monkeypatch.setattr("bench.training.external.code.packages_distributions", lambda: {"framework": ["framework"]})
    return tmp_path


def test_a_function_is_launched_scored_resumed_and_held_against_its_code(tmp_path, scenes, monkeypatch, capfd):
    monkeypatch.syspath_prepend(write_paper(tmp_path))
    monkeypatch.setenv("FAIL", "1")
    with pytest.raises(bench.TrainingError, match="1 of 2 runs failed") as failure:
        bench.reproduce("mine", data=scenes, seeds=2, workspace=tmp_path)
    assert "trainer.py, line 16, in train: framework.fit(None)\n" in str(failure.value)
    assert "\n    ValueError: no model" in str(failure.value) and "bench/training" not in str(failure.value)
    assert "chatter" not in "".join(capfd.readouterr())
    assert "framework" not in sys.modules

    study = find_study("mine", workspace=tmp_path)
    (result,) = study.runs("Theirs")
    folder = tmp_path / "runs" / result.key
    seen = json.loads((folder / "work/seen.json").read_text())
    assert (seen["seed"], seen["recipe"]["epochs"], seen["recipe"]["batch"], seen["config"]) == (0, 7, 3, "wide")
    assert seen["pid"] != os.getpid() and "chatter" in (folder / "log.txt").read_text()
    assert not (folder / "data").exists()
    assert result.scores["coco"]["AP50"] == pytest.approx(1)
    assert result.environment.packages["framework"] == "1.0"
    measured = {each["metric"]: each["measured"] for each in bench.table("main", workspace=tmp_path).records}
    assert (measured["params"], measured["gflops"]) == (1234, 0.5)

    planned = bench.dry_run("mine", data=scenes, seeds=2, workspace=tmp_path)
    assert [(run.is_done, run.seconds) for run in planned] == [(True, 0), (False, None)]
    assert sorted(run.state for run in list_runs(tmp_path)) == ["done", "failed"]
    with pytest.raises(bench.InputError, match="Another framework trained"):
        bench.load_model(folder)

    monkeypatch.setattr(workers, "COMMAND", None)  # so that nothing can be trained
    assert bench.reproduce("mine", data=scenes, seeds=1, workspace=tmp_path).runs("Theirs") == [result]
    assert not study.is_stale("Theirs")
    edit(tmp_path / "papers/mine/trainer.py", "0.9, 0.5", "0.8, 0.5")
    assert find_study("mine", workspace=tmp_path).is_stale("Theirs")


@pytest.mark.parametrize(
    ("file", "old", "new", "is_new_run"),
    [
        ("papers/mine/trainer.py", "size / 2", "size / 3", True),
        ("papers/mine/model.cfg", "wide", "thin", True),
        ("papers/mine/paper.yaml", "batch: 3", "batch: 4", True),
        ("papers/mine/paper.yaml", "batch: 3", "batch: 3, nms_iou: 0.3", True),
        ("papers/mine/paper.yaml", "model.cfg}", "model.cfg, half: true}", True),
        ("papers/mine/paper.yaml", "arguments:", "format: coco, arguments:", True),
        ("site-packages/framework-1.0.dist-info/METADATA", "1.0", "1.1", True),
        ("site-packages/framework/default.yaml", "1", "2", True),
        ("site-packages/framework/__init__.py", "no model", "none", True),
        ("papers/mine/trainer.py", "return 1", "return 2  # why", False),
        ("papers/mine/paper.yaml", "epochs: 7", "epochs: 7, compile: 'off'", False),
    ],
)
def test_the_key_follows_all_that_a_function_stands_on(root, scenes, file, old, new, is_new_run):
    before = plan_of(root, scenes).any_job("Theirs", 0).key
    edit(root / file, old, new)
    assert (plan_of(root, scenes).any_job("Theirs", 0).key != before) == is_new_run


def test_the_key_follows_a_script_and_what_that_names(root, scenes):
    folder = root / "papers/mine"
    edit(folder / "trainer.py", 'print("chatter")', 'os.system("python fit.py")')
    for name, text in {"fit.py": "import layers", "layers.py": "WIDTH = 1", "blocks.py": "GATE = 1"}.items():
        (folder / name).write_text(text)
    before = plan_of(root, scenes).any_job("Theirs", 0).key
    edit(folder / "blocks.py", "1", "2")
    assert plan_of(root, scenes).any_job("Theirs", 0).key == before
    edit(folder / "layers.py", "1", "2")
    assert plan_of(root, scenes).any_job("Theirs", 0).key != before


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("paper.yaml", ":train", ":trian", r"line 6, at rows > Theirs > function: .*trainer.py defines no 'trian'"),
        ("paper.yaml", ".trainer", ".trainr", "There is no module 'trainr'"),
        ("paper.yaml", "arguments:", "format: yolov8, arguments:", "Unknown format 'yolov8'"),
        ("paper.yaml", "arguments:", "changes: [p2], arguments:", "Remove 'changes' or 'function'"),
        ("paper.yaml", "batch: 3", "weights: a.pt", "Name them under 'arguments'"),
        ("paper.yaml", "function: .trainer:train, ", "", "Only a row that a function trains has 'arguments'"),
        ("trainer.py", "def unused():", "def unused()", r"trainer.py, line 29: expected ':'"),
    ],
)
def test_a_slip_is_named_before_anything_trains(root, scenes, file, old, new, message):
    edit(root / "papers/mine" / file, old, new)
    with pytest.raises(bench.InputError, match=message):
        plan_of(root, scenes)


def test_the_task_that_slurm_gets_finds_the_planned_run(root, scenes):
    plan = plan_of(root, scenes)
    job = plan.any_job("Theirs", 2)
    (task,) = pickle.loads(pickle.dumps(launch._tasks(plan, {"title": job}, "cpu")))
    assert task._job(plan.dataset).key == job.key


@pytest.mark.skipif(sys.platform != "linux", reason="only there are a framework's processes forked")
def test_a_functions_child_can_be_ended_under_submitit_and_its_exit_is_named(tmp_path):
    (tmp_path / "program.py").write_text(UNDER_SUBMITIT)
    done = subprocess.run([sys.executable, tmp_path / "program.py"], capture_output=True, text=True, timeout=120)
    assert 'in <module>: sys.exit("bad flag")\n    SystemExit: bad flag' in done.stderr
    assert (tmp_path / "log.txt").read_text() == f"{-signal.SIGTERM}\n"


@pytest.fixture(scope="module")
def three_splits(scenes):
    dataset = bench.load_dataset(scenes)
    return dataset.with_splits(["train"] * 8 + ["val"] * 2 + ["other"] * 2 + ["test"] * 10)


@pytest.mark.parametrize("format", ["yolo", "coco", "voc"])
def test_the_labels_of_a_test_split_are_withheld(three_splits, tmp_path, format):
    truth = exchange.export(three_splits, "test", tmp_path / "data", format)
    assert all(image.path.is_file() and not image.path.is_symlink() for image in truth.images)
    assert len(truth.boxes) == len(three_splits.split("test").boxes) > 0

    given = bench.load_dataset(tmp_path / "data")
    assert len(given.images) == 20
    assert len(given.boxes) == sum(len(three_splits.split(split).boxes) for split in ("train", "val"))


def test_a_file_of_predictions_has_the_ids_of_the_export(three_splits, tmp_path):
    truth = exchange.export(three_splits, "val", tmp_path / "data", "coco")
    annotations = json.loads((tmp_path / "data/annotations/instances_val.json").read_text())["annotations"]
    (tmp_path / "found.json").write_text(json.dumps([each | {"score": 0.5} for each in annotations]))

    found = exchange.detections_of("found.json", truth, tmp_path)
    own = three_splits.split("val").boxes
    assert (found.image == own.image).all() and (found.label == own.label).all() and np.allclose(found.xywh, own.xywh)


def boxes_of(truth, change=lambda xyxy: xyxy):
    listed = []
    for own in truth.boxes.by_image(len(truth.images)):
        xyxy = torch.tensor(np.hstack([own.xywh[:, :2], own.xywh[:, :2] + own.xywh[:, 2:]]))
        listed.append(Boxes(change(xyxy), torch.linspace(0.9, 0.3, len(own)).bfloat16(), own.label.tolist()))
    return listed


def test_boxes_may_be_tensors_lists_or_empty(three_splits):
    truth = three_splits.split("test")
    found = exchange.detections_of([*boxes_of(truth)[:-1], Boxes([], [], [])], truth, Path())
    assert np.allclose(found.xywh, truth.boxes.xywh[truth.boxes.image < 9])


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        (lambda truth: None, "must be a list of bench.external.Boxes"),
        (lambda truth: boxes_of(truth)[1:], "for 9 images, and job.images has 10"),
        (lambda truth: boxes_of(truth, lambda xyxy: xyxy[:, :3]), "the shapes must be"),
        (lambda truth: boxes_of(truth, lambda xyxy: xyxy * np.nan), "not finite"),
        (lambda truth: boxes_of(truth, lambda xyxy: xyxy.flip(1)), "ends before it starts"),
        (lambda truth: boxes_of(truth, lambda xyxy: xyxy / 64), "would, if"),
        (lambda truth: [Boxes([[0, 0, 1, 1]], [1], [99])] * 10, "99 is no label"),
    ],
)
def test_predictions_that_cannot_be_meant_are_refused(three_splits, predictions, message):
    truth = three_splits.split("test")
    with pytest.raises(bench.InputError, match=message):
        exchange.detections_of(predictions(truth), truth, Path())


def test_a_cost_is_read_from_the_command_line():
    given = ["YOLO v4.5.params=8.97M", "YOLO v4.5.gflops=26.8", "B.params=7000000"]
    assert options.costs(given) == {"YOLO v4.5": Cost(8_970_000, 26.8), "B": Cost(7_000_000)}
    for slip in ("A.params=8.97", "A.gflops=3M", "A.flops=3", "params=3M", "A.gflops=2,5"):
        with pytest.raises(bench.InputError, match="--cost"):
            options.costs([slip])
    for cost in (Cost(params=8.97), Cost(gflops=0), Cost(megabytes="big"), {"params": 1}):
        with pytest.raises(bench.InputError, match="cost"):
            exchange.checked_cost(cost, 640)
