"""The paper in docs/your-paper.md, as it stands there."""

import re
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import bench
from bench.papers.any_models import as_paper
from bench.papers.building import blueprint_of
from bench.papers.library import Library
from bench.training.runs import find_run
from bench.training.speedups import Speedups

PAGE = Path(__file__).parents[2] / "docs" / "your-paper.md"
FIGURES = "plots: {loss: null, map: null, pr: null, confusion: null, tradeoff: null, sizes: null, gradcam: null}\n"


def write_paper(folder, heading, count):
    """From the files that the page shows under a heading."""
    folder.mkdir(parents=True)
    section = PAGE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    files = re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", section, re.DOTALL)
    for name, text in files:
        assert len(text.splitlines()) <= 40
        (folder / name).write_text(text + FIGURES * (name == "paper.yaml"))
    assert len(files) == count
    Library.open(folder.parents[1])
    return folder


@pytest.fixture
def own(tmp_path):
    return write_paper(tmp_path / "papers" / "own", "More than a block", 6)


def test_a_timm_backbone_starts_from_timms_weights_and_trains(tmp_path, make_job):
    timm = pytest.importorskip("timm")
    write_paper(tmp_path / "papers" / "pretrained", "A pretrained backbone from timm", 2)
    classifier = timm.create_model("resnet18").state_dict()  # as the Hub's file has them, which a test may not fetch
    save_file(classifier, tmp_path / "resnet18.safetensors")

    job = make_job("pretrained", weights=tmp_path / "resnet18.safetensors", auto_anchor=False)
    trainer, _ = job.trainer(torch.device("cpu"), Speedups(torch.device("cpu")))
    body = trainer.model.backbone.body
    assert all(torch.equal(tensor, classifier[name]) for name, tensor in body.state_dict().items())
    assert trainer.train_epoch(0)["box"] > 0 and not torch.equal(body.conv1.weight, classifier["conv1.weight"])


def test_it_trains_renders_and_predicts(own, scenes, tiny, tmp_path):
    study = bench.reproduce("own", data=scenes, seeds=1, settings=tiny | {"epochs": 2}, workspace=tmp_path)
    assert all(row in (study.folder / "ablation.md").read_text() for row in ("Baseline", "Ours", "ResNet"))
    swept = [study.runs(f"inner.weight={weight}")[0].key for weight in (0.2, 0.5, 0.8)]
    assert len(set(swept)) == 3 and swept[2] == study.runs("Ours")[0].key
    assert all((study.folder / f"sweep-inner-weight.{suffix}").exists() for suffix in ("md", "png"))
    run = find_run("own:Ours", tmp_path)
    assert find_run("own:inner.weight=0.2", tmp_path).folder.name == swept[0]
    assert run.is_current and run.recipe.options == {"own.inner.weight": 0.8}
    assert len(bench.predict("own:ResNet", scenes / "JPEGImages", workspace=tmp_path).images) == 22
    (own / "base.py").write_text((own / "base.py").read_text().replace("net.relu, ", ""))
    assert run.is_current and not find_run("own:ResNet", tmp_path).is_current


@pytest.mark.parametrize("change", ["shortcut", "deep", "confident", "noise", "inner"])
def test_each_change_alters_what_is_trained(own, make_job, change):
    def loss(model):
        return make_job(model, epochs=2, auto_anchor=False).trainer(torch.device("cpu"))[0].train_epoch(1)["box"]

    assert loss(f"yolov5n+own.{change}") != loss("yolov5n")


def test_a_rows_options_go_with_its_name(own, tmp_path):
    library = Library.open(tmp_path)
    assert blueprint_of("own:Ours", library).options == {"own.inner.weight": 0.8}
    assert as_paper(["yolov5s", "own"], "yolov5s", library).rows["own"].recipe["own.inner.weight"].value == 0.8
