"""The recipe that each row trains by, and that its results state."""

import bench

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
