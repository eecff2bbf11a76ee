"""The paper in docs/your-paper.md, as it stands there."""

import re
from pathlib import Path

import pytest
import torch

import bench
from bench import papers
from bench.models.blueprint import Blueprint
from bench.studies.exhibits import as_paper
from bench.training.runs import find_run

PAGE = Path(__file__).parents[2] / "docs" / "your-paper.md"
FIGURES = "plots: {loss: null, map: null, pr: null, confusion: null, tradeoff: null, sizes: null, gradcam: null}\n"


@pytest.fixture
def own(tmp_path):
    (folder := tmp_path / "papers" / "own").mkdir(parents=True)
    files = re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    for name, text in files:
        assert len(text.splitlines()) <= 40
        (folder / name).write_text(text + FIGURES * (name == papers.FILE))
    assert len(files) == 6
    papers.look_in(tmp_path)
    yield folder
    papers.look_in(".")


def test_it_trains_renders_and_predicts(own, scenes, tiny, tmp_path):
    study = bench.reproduce("own", data=scenes, seeds=1, settings=tiny | {"epochs": 2}, workspace=tmp_path)
    assert all(row in (study.folder / "ablation.md").read_text() for row in ("Baseline", "Ours", "ResNet"))
    run = find_run("own:Ours", tmp_path)
    assert run.is_current and run.recipe.options == {"own.inner.weight": 0.8}
    assert len(bench.predict("own:ResNet", scenes / "JPEGImages", workspace=tmp_path).images) == 22
    (own / "base.py").write_text((own / "base.py").read_text().replace("net.relu, ", ""))
    assert run.is_current and not find_run("own:ResNet", tmp_path).is_current


@pytest.mark.parametrize("change", ["shortcut", "deep", "confident", "noise", "inner"])
def test_each_change_alters_what_is_trained(own, make_job, change):
    def loss(model):
        return make_job(model, epochs=2, auto_anchor=False).trainer(torch.device("cpu"))[0].train_epoch(1)["box"]

    assert loss(f"yolov5n+own.{change}") != loss("yolov5n")


def test_a_rows_options_go_with_its_name(own):
    assert Blueprint.named("own:Ours").options == {"own.inner.weight": 0.8}
    assert as_paper(["yolov5s", "own"], "yolov5s")["rows"]["own"].recipe["own.inner.weight"]["value"] == 0.8
