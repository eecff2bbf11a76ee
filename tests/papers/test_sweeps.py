import json
import shutil
from dataclasses import replace

import pytest

import bench
from bench.papers.library import Library
from bench.reporting import sweep_plot
from bench.studies import counts
from bench.studies.plan import plan_studies
from bench.studies.results import Study
from bench.training.runs import find_run

PAPER = """
base: yolov5n
full_model: Ours
rows: {Base: [], Ours: [nwd]}
plots: {loss: null, map: null, pr: null, confusion: null, tradeoff: null, sizes: null, gradcam: null, detections: null}
"""


def write(workspace, sweeps):
    (workspace / "papers/mine").mkdir(parents=True, exist_ok=True)
    (workspace / "papers/mine/paper.yaml").write_text(f"{PAPER}sweeps: {sweeps}")


def plan_of(workspace, data, sweeps, **settings):
    write(workspace, sweeps)
    library = Library.open(workspace)
    return plan_studies(library.paper("mine"), library, False, data, None, 1, settings, workspace)[0]


def test_a_swept_value_outlasts_the_smoke_test_and_the_users_settings(scenes, tmp_path):
    plan = plan_of(tmp_path, scenes, "{lr: {row: Base, values: [1e-3, 0.02]}}", lr=0.5, epochs=3)
    assert plan.rows == ("Base", "Ours", "lr=1e-3", "lr=0.02") and plan.model("lr=0.02") == "yolov5n"
    for quick in (False, True):
        recipes = [replace(plan, quick=quick).recipe_of(row) for row in plan.rows]
        assert [recipe.optimisation.lr for recipe in recipes] == [0.5, 0.5, 0.001, 0.02]
        assert {recipe.plan.epochs for recipe in recipes} == {3}


def test_each_value_has_its_own_run_and_the_default_shares_the_rows(scenes, tmp_path):
    plan = plan_of(tmp_path, scenes, "{nwd.constant: [4, 12.8, 30]}")
    keys = [plan.job(row, 0).key for row in plan.rows[1:]]
    assert keys[0] == keys[2] and len(set(keys)) == 3
    assert plan.name == plan_of(tmp_path, scenes, "{}").name


@pytest.fixture(scope="module")
def study(scenes, tiny, tmp_path_factory):
    """Its rows share one run, since they differ only in prediction."""
    workspace = tmp_path_factory.mktemp("sweep")
    write(workspace, "{max_detections: {values: [300, 3, 30], metric: R}}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counts, "as_published", counts.as_trained)
        return bench.reproduce("mine", data=scenes, rows=["Ours"], seeds=1, settings=tiny, workspace=workspace)


def test_the_figure_shows_each_score_at_its_value(study):
    assert (study.folder / "sweep-max-detections.pdf").exists()
    edited = Study.open(study.folder)
    for value, recall in ((300, 0.5), (3, 0.125), (30, 0.25)):
        edited.runs(f"max_detections={value}")[0].scores["yolov5"]["R"] = recall
    (axes,) = sweep_plot.sweep(edited, "sweep-max-detections").axes
    assert axes.lines[-1].get_xydata().tolist() == [[3, 12.5], [30, 25], [300, 50]]
    assert (axes.get_xscale(), axes.get_ylabel()) == ("log", "R (yolov5), %")


def test_a_rows_name_finds_a_run_with_its_own_value_or_none(study, tmp_path):
    workspace = shutil.copytree(study.folder.parents[2], tmp_path / "work")
    runs = [find_run(f"mine:{row}", workspace) for row in ("Ours", "max_detections=3")]
    assert [run.recipe.prediction.max_detections for run in runs] == [20, 3]
    write(workspace, "{lr: [1e-2, 0.1]}")
    assert find_run("mine:lr=1e-2", workspace).folder == runs[0].folder
    with pytest.raises(bench.InputError, match="There is no run"):
        find_run("mine:lr=0.1", workspace)


def test_frames_hold_what_the_file_holds(study):
    stored = json.loads((study.folder / "results.json").read_text())
    assert study.results == stored
    frame = study.to_frame()
    assert not frame.duplicated(["row", "seed", "protocol", "metric"]).any()
    ours = frame[frame.row == "Ours"]
    (score,) = ours[(ours.protocol == "coco") & (ours.metric == "mAP50")].value
    assert score == stored["rows"]["Ours"]["runs"][0]["scores"]["coco"]["AP50"]
    assert list(ours[ours.metric == "params"].value) == [stored["rows"]["Ours"]["trained_cost"]["params"]]

    table = bench.table("sweep-max-detections", workspace=study.folder.parents[2])
    assert list(table.to_frame().measured) == [record["measured"] for record in table.records]
