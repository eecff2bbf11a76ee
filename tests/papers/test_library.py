import json
import subprocess
import sys

import pytest
import torch

import bench
from bench.papers.any_models import as_paper
from bench.papers.building import blueprint_of
from bench.papers.library import Library

PAPER = "base: yolov5n\nfull_model: Gate\nchanges: {gate: .blocks:GATE}\nrows: {Gate: [gate]}\n"
BLOCKS = """
from torch import nn
from bench.models.design import Change

class Gate(nn.Identity):
    def forward(self, x):
        from .helpers import GAIN
        return GAIN * x

GATE = Change(lateral=Gate)
"""


def write(workspace, name, gain=2, paper=PAPER, blocks=BLOCKS):
    folder = workspace / "papers" / name
    folder.mkdir(parents=True)
    for file, text in {"paper.yaml": paper, "blocks.py": blocks, "helpers.py": f"GAIN = {gain}"}.items():
        (folder / file).write_text(text)
    return workspace


def test_a_call_on_another_workspace_makes_no_model_unknown(tmp_path):
    bench.listing("papers", write(tmp_path / "a", "first"))
    listed = bench.listing("papers", write(tmp_path / "b", "second")).records
    assert "first" not in {record["paper"] for record in listed}
    assert bench.cost("first:Gate", size=64).params == bench.cost("second", size=64).params
    with pytest.raises(bench.InputError, match="Unknown model 'first'"):
        bench.build_model("first", workspace=tmp_path / "b")


def test_two_workspaces_keep_their_own_code_under_one_name(tmp_path):
    libraries = [Library.open(write(tmp_path / str(gain), "mine", gain)) for gain in (2, 3)]
    blocks = [blueprint_of("mine", library).design.lateral(1) for library in libraries]
    assert [block(torch.ones(1)).item() for block in blocks] == [2, 3]


def test_a_run_stays_current_when_its_workspace_is_moved(scenes, tiny, tmp_path):
    run = bench.train("mine", scenes, settings=tiny, workspace=write(tmp_path / "a", "mine")).run
    assert run.record == json.loads((run.folder / "run.json").read_text())
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert [record["state"] for record in bench.listing("runs", moved).records] == ["done"]
    assert bench.train("mine", scenes, settings=tiny, workspace=moved).run.folder.name == run.folder.name


def test_a_yolov5_is_not_told_by_its_name(tmp_path):
    paper = "base: own\nfull_model: A\nbases: {own: .blocks:SSD}\nrows: {A: []}"
    library = Library.open(write(tmp_path, "yolov5_killer", paper=paper, blocks="from bench.models.ssd import SSD"))
    study = as_paper(["yolov5-killer", "fmcm-yolo:B"], "yolov5n", library)
    assert list(study.models.values()) == ["yolov5-killer.own", "yolov5n+p2"]
    with pytest.raises(bench.InputError, match="must be a YOLOv5 baseline"):
        as_paper(["yolov5n"], "yolov5-killer.own", library)


@pytest.mark.parametrize(("base", "own"), [("yolo11s", "yolo11s"), ("yolov5s", "yolov8n")])
def test_a_study_moves_a_paper_to_its_base_but_never_back_to_yolov5(tmp_path, base, own):
    library = Library.open(write(tmp_path, "mine", paper=PAPER.replace("yolov5n", "yolov8n")))
    study = as_paper(["fmcm-yolo:B", "mine"], base, library)
    assert list(study.models.values()) == [f"{base}+p2", f"{own}+mine.gate"]


@pytest.mark.parametrize(
    ("design", "like"),
    [("yolo.v8:YOLO11N", "yolo11n"), ("rt_detr:RT_DETR", "rt-detr"), ("yolo_design:YOLOV5N", "yolov5n")],
)
def test_an_own_base_has_the_recipe_of_the_family_that_it_is_built_on(tmp_path, design, like):
    paper = f"base: own\nfull_model: A\nbases: {{own: 'bench.models.{design}'}}\nrows: {{A: []}}"
    library = Library.open(write(tmp_path, "mine", paper=paper))
    assert library.recipe("mine", {}) == library.recipe(like, {})


@pytest.mark.parametrize(
    ("base", "stated"), [("yolov8n", "sweeps: {box_gain: [5, 10]}"), ("yolov5n", "recipe: {widen_tiny_boxes: false}")]
)
def test_a_key_of_a_loss_that_no_row_has_is_refused(tmp_path, base, stated):
    paper = f"base: {base}\nfull_model: A\nrows: {{A: []}}\n{stated}"
    with pytest.raises(bench.InputError, match=r"paper.yaml, line 4, .* would have no effect"):
        bench.build_model("mine", workspace=write(tmp_path, "mine", paper=paper))


def test_a_base_may_be_any_named_model(tmp_path):
    library = Library.open(write(tmp_path, "mine", paper=PAPER.replace("yolov5n", "yolov5n-p2")))
    assert library.registry.spell_out("mine") == "yolov5n+mine.gate+p2"


def test_lists_and_tables_load_no_heavy_library(tmp_path):
    program = (
        "import sys, bench; bench.listing(workspace=sys.argv[1]); bench.table('ablation');"
        "print(sorted({'torch', 'pandas', 'matplotlib', 'numba'} & sys.modules.keys()))"
    )
    command = [sys.executable, "-c", program, write(tmp_path, "mine", paper=PAPER + "protocol: voc\ndata: usod")]
    assert subprocess.check_output(command, cwd=bench.__path__[0] + "/..", text=True).strip() == "[]"
