"""The recipe that each row trains by, and that its results state."""

import pytest

import bench
from bench.papers.library import Library
from bench.studies.plan import plan_studies
from bench.training.runs import find_run

NO_PLOTS = "plots: {loss: null, map: null, pr: null, tradeoff: null, sizes: null, gradcam: null, detections: null}"


def write(root, text):
    (root / "papers" / "mine").mkdir(parents=True)
    (root / "papers" / "mine" / "paper.yaml").write_text(f"full_model: Ours\n{NO_PLOTS}\n{text}")
    (root / "papers" / "mine" / "trainer.py").write_text("def train(job): pass")


def test_results_state_what_auto_chose(tmp_path, scenes, tiny, monkeypatch):
    monkeypatch.setattr("bench.studies.launch.train", lambda plan, where: None)
    rows = "{Ours: [], Slow: {recipe: {lr: 0.002}}, Theirs: {function: .trainer:train, recipe: {scale: 0.1}}}"
    write(tmp_path, f"base: yolov8n\nrows: {rows}")
    study = bench.reproduce("mine", data=scenes, seeds=1, settings=tiny, workspace=tmp_path)
    assert [study.stored.recipe[key].value for key in ("optimiser", "lr")] == ["adamw", 0.001429]
    assert study.rows["Ours"].recipe == {}
    assert study.rows["Slow"].recipe.items() >= {"optimiser": "sgd", "lr": 0.002}.items()
    assert study.rows["Theirs"].recipe == {"scale": 0.1}


def test_the_row_of_a_sweep_with_auto_finds_its_run(tmp_path, scenes, tiny):
    write(tmp_path, "base: yolov8n\nrows: {Ours: []}\nsweeps: {optimiser: [auto, adamw]}")
    run = bench.train("mine", scenes, settings=tiny, workspace=tmp_path).run
    assert find_run("mine:optimiser=auto", tmp_path).folder == run.folder
    with pytest.raises(bench.InputError, match="There is no run"):
        find_run("mine:optimiser=adamw", tmp_path)


@pytest.mark.parametrize(
    ("base", "other", "own"), [("yolov5s", "rt-detr", ("adamw", 0.0001)), ("rt-detr", "yolov5s", ("sgd", 0.01))]
)
def test_no_rate_passes_between_rt_detr_and_another_family(tmp_path, base, other, own):
    recipe = "{epochs: 9, optimiser: adam, lr: 0.003}"
    write(tmp_path, f"base: {base}\nrows: {{Ours: [], Other: {{base: {other}}}}}\nrecipe: {recipe}")
    library = Library.open(tmp_path)
    values = library.recipe("mine:Other", library.stated_recipe("mine:Other")).values()
    assert (values["epochs"], values["optimiser"], values["lr"]) == (9, *own)


def test_a_competitor_of_another_size_is_not_given_the_weights(tmp_path, scenes):
    library = Library.installed()
    paper = library.paper("fmcm-yolo")
    (plan,) = plan_studies(paper, library, False, scenes, None, 1, {"weights": "yolov5m.pt"}, tmp_path)
    assert [plan.recipe_of(row).start.weights for row in ("J", "TPH-YOLOv5")] == ["yolov5m.pt", "none"]
    assert library.stated_recipe("yolov5-rs:TPH-YOLOv5")["weights"].value == "yolov5s.pt"
