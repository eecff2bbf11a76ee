"""Competitors that are trained until predictions are attached, their stated costs, and rows on others' models."""

import json

import pytest

import bench
from bench.external import Cost
from bench.papers.building import blueprint_of
from bench.papers.library import Library
from bench.studies import counts
from bench.studies.plan import plan_studies

PAPER = """
base: yolov5n
full_model: Ours
citation: Somebody, 2024
rows:
  Ours: []
competitors: [Rival]
tables:
  main:
    title: main
    rows: [Ours, Rival]
    metrics: [mAP50, params, gflops]
    versus: [{row: Ours, over: the rest, gains: {params: lower}}]
plots: {loss: null, map: null, pr: null, tradeoff: null, sizes: null, gradcam: null, confusion: null, detections: null}
"""
TRAINED_RIVAL = PAPER.replace("  Ours: []", "  Ours: []\n  Rival: {base: yolov8n}")


def write(root, name, text):
    (root / "papers" / name).mkdir(parents=True, exist_ok=True)
    (root / "papers" / name / "paper.yaml").write_text(text)


def plan_of(root, name, data, settings=None):
    library = Library.open(root)
    return plan_studies(library.paper(name), library, False, data, None, 1, settings, root)[0]


def test_attached_predictions_take_the_place_of_training_and_keep_their_cost(tmp_path, scenes, tiny, monkeypatch):
    trained = []
    monkeypatch.setattr("bench.studies.launch.train", lambda plan, where: trained.append(plan.rows))
    val = bench.load_dataset(scenes).split("val")
    boxes = zip(val.boxes.image.tolist(), val.boxes.label.tolist(), val.boxes.xywh.tolist(), strict=True)
    found = [{"image_id": val.images[i].name, "category_id": c, "bbox": box, "score": 0.9} for i, c, box in boxes]
    (tmp_path / "rival.json").write_text(json.dumps(found))
    attach = {"Rival": [tmp_path / "rival.json"]}

    def reproduce(**request):
        return bench.reproduce("mine", data=scenes, seeds=1, settings=tiny, workspace=tmp_path, **request)

    def verdict():
        (claim,) = bench.table("claims", workspace=tmp_path).records
        return claim["verdict"]

    write(tmp_path, "mine", PAPER)
    first = reproduce(attach=attach)
    assert verdict() == "not run"

    # The paper now trains that row, and the study that was stored keeps its folder and its predictions.
    write(tmp_path, "mine", TRAINED_RIVAL)
    second = reproduce(costs={"Rival": Cost(params=9_000_000)})
    assert (second.folder, second.runs("Rival")) == (first.folder, first.runs("Rival"))
    assert verdict() == "matches"
    third = reproduce(attach=attach, costs={"Rival": Cost(gflops=2.5)})
    assert (third.rows["Rival"].cost.params, third.rows["Rival"].cost.gflops) == (9_000_000, 2.5)
    assert trained == [("Ours",)] * 3

    monkeypatch.setattr("bench.studies.dry_run._estimates", lambda *_: {})
    request = {"data": scenes, "seeds": 1, "settings": tiny, "workspace": tmp_path}
    assert [run.row for run in bench.dry_run("mine", **request)] == ["Ours"]
    assert [run.row for run in bench.dry_run("mine", rows=["Rival"], **request)] == ["Rival"]
    with pytest.raises(bench.InputError, match="Unknown competitor 'Ours'"):
        reproduce(attach={"Ours": attach["Rival"]})
    with pytest.raises(bench.InputError, match="'Rival' is trained"):
        reproduce(rows=["Rival"], costs={"Rival": Cost(params=9_000_000)})


def test_a_stated_cost_is_held_against_the_paper_only_at_its_scale(tmp_path, scenes):
    classes = len(bench.load_dataset(scenes).classes)

    def published(paper_classes, size):
        write(tmp_path, "mine", PAPER + f"data: own\nunpublished: {{own: {{classes: {paper_classes}, stand_in: x}}}}")
        return counts.stated_as_published(plan_of(tmp_path, "mine", scenes), "Rival", Cost(5000, 2.5, size=size))

    assert published(classes, 640).gflops == 2.5
    assert (published(classes, 320).params, published(classes, 320).gflops) == (5000, None)
    assert published(classes + 1, 640) is None


def test_a_row_of_another_family_keeps_its_own_defaults(tmp_path, scenes):
    recipe = "recipe: {epochs: 9, weights: yolov5n.pt, nms_iou: {value: 0.6, source: baseline}}"
    write(tmp_path, "mine", TRAINED_RIVAL + recipe)
    plan = plan_of(tmp_path, "mine", scenes, {"weights": "other.pt"})
    ours, rival = (plan.recipe_of(row).values() for row in ("Ours", "Rival"))
    assert (ours["epochs"], ours["weights"], ours["nms_iou"]) == (9, "other.pt", 0.6)
    assert (rival["epochs"], rival["weights"], rival["nms_iou"]) == (9, "none", 0.7)
    assert plan.library.recipe("mine:Rival", plan.library.stated_recipe("mine:Rival")).values() == rival


def test_a_row_on_another_papers_model_has_its_options_and_not_its_schedule(tmp_path, scenes):
    rows = "rows: {Full: [nwd], Light: {base: yolov5n, changes: [nwd], recipe: {nwd.constant: 5, lr: 0.5}}}"
    write(
        tmp_path, "other", f"base: yolov5s\nfull_model: Full\n{rows}\nnames: {{l-other: Light}}\nrecipe: {{epochs: 3}}"
    )
    write(tmp_path, "mine", TRAINED_RIVAL.replace("yolov8n", "l-other"))
    plan = plan_of(tmp_path, "mine", scenes)
    recipe = plan.recipe_of("Rival")
    assert plan.blueprint("Rival", recipe).name == "yolov5n+nwd"
    assert (recipe.options, recipe.plan.epochs, recipe.optimisation.lr) == ({"nwd.constant": 5}, 100, 0.01)
    assert blueprint_of("mine:Rival", plan.library).options == {"nwd.constant": 5}
    assert plan.library.stated_recipe("l-other")["lr"].value == 0.5


@pytest.mark.parametrize("name", ["yolov5s", "fmcm-yolo"])
def test_a_paper_cannot_take_another_models_name(tmp_path, name):
    write(tmp_path, "mine", PAPER + f"names: {{{name}: Ours}}")
    with pytest.raises(bench.InputError, match="is taken"):
        Library.open(tmp_path)
