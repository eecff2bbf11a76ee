"""What a study says beside its scores, what it keeps out of git, and what it does with damaged files."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from msgspec.structs import replace

import bench
from bench import workflows
from bench.papers.library import Library
from bench.scoring.confusion import Confusion
from bench.studies import attached, counts, launch
from bench.studies.measuring import Scorer
from bench.studies.results import Study, list_studies

STORED = Path(__file__).parents[1] / "stored"
PAPER = """
base: yolov5n
full_model: Ours
protocol: voc
citation: Somebody, 2024
rows:
  Ours: []
competitors: [Rival]
tables:
  main: {title: main, rows: [Ours, Rival], metrics: [P, R, mAP50, mAP], values: {Rival: {mAP50: "50.0"}}}
plots: {loss: null, map: null, pr: null, tradeoff: null, sizes: null, gradcam: null, confusion: null}
"""
BLOCKS = """
from torch import nn
from bench.models.design import Change

GATE = Change(lateral=lambda channels: nn.LeakyReLU(0.5))  # why
"""


def reproduce(root, tiny, **request):
    return bench.reproduce("mine", data=root / "scenes", seeds=1, settings=tiny, workspace=root, **request)


@pytest.fixture(scope="module")
def original(scenes, tiny, tmp_path_factory):
    """A study in a git repository. One val image is a copy of a train image, and val has no plane."""
    root = tmp_path_factory.mktemp("study")
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    dataset = bench.load_dataset(shutil.copytree(scenes, root / "scenes"))
    val = dataset.split("val")
    shutil.copyfile(dataset.split("train").images[0].path, val.images[0].path)
    for image in val.images:
        labels = root / "scenes/Annotations" / f"{image.name}.xml"
        labels.write_text(labels.read_text().replace("plane", "car"))
    (root / "papers/mine").mkdir(parents=True)
    (root / "papers/mine/paper.yaml").write_text(PAPER.replace("[]", "[gate]") + "changes: {gate: .blocks:GATE}")
    (root / "papers/mine/blocks.py").write_text(BLOCKS)

    # The competitor finds all but the objects of the first image.
    val = bench.load_dataset(root / "scenes").split("val")
    boxes = zip(val.boxes.image.tolist(), val.boxes.label.tolist(), val.boxes.xywh.tolist(), strict=True)
    rows = [{"image_id": val.images[i].name, "category_id": c, "bbox": box, "score": 0.9} for i, c, box in boxes if i]
    (root / "rival.json").write_text(json.dumps(rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counts, "as_published", counts.as_trained)
        reproduce(root, tiny, attach={"Rival": [root / "rival.json"]})
    return root


@pytest.fixture
def root(original, tmp_path, monkeypatch):
    monkeypatch.setattr(workflows, "plot_of", lambda *_: None)
    return shutil.copytree(original, tmp_path / "work")


def cell(root, row, metric="mAP50"):
    records = bench.table("main", workspace=root).records
    return next(each for each in records if (each["row"], each["metric"], each["over"]) == (row, metric, None))


def mark_the_first_image_difficult(root):
    name = bench.load_dataset(root / "scenes").split("val").images[0].name
    labels = root / "scenes/Annotations" / f"{name}.xml"
    labels.write_text(labels.read_text().replace("<difficult>0", "<difficult>1"))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-200])


def test_a_leak_is_said_before_training_and_beside_every_result(root, tiny, capsys):
    leak = "1 of 4 val images repeat, nearly repeat or overlap a train image"
    for name in ("main", "claims"):
        table = bench.table(name, workspace=root)
        assert any(leak in note for note in table.notes) and "Its splits leak." in table.caption[1]
        assert all(record["leaks"] for record in table.records)
    assert (
        f'<p class="warning">The splits leak, so scores are likely too high: {leak}' in bench.report(root).read_text()
    )
    reproduce(root, tiny)
    said = capsys.readouterr().err
    assert said.index(leak) < said.index("runs to train")


def test_a_class_that_val_lacks_is_named_by_the_table_and_by_train(root, tiny, capsys):
    sentence = "a class with no ground truth to find scores 0 and lowers the mean: plane."
    assert f"Under voc, {sentence}" in bench.table("main", workspace=root).notes
    assert sentence in cell(root, "Ours")["caveats"]
    assert "plane" not in str(bench.table("main", protocol="coco", workspace=root))
    bench.train("mine", root / "scenes", settings=tiny, workspace=root)
    said = capsys.readouterr().err
    assert sentence in said and "The splits leak" in said


def test_a_metric_that_the_protocol_lacks_is_shown_under_one_that_has_it(root):
    table = bench.table("main", workspace=root)
    assert {"P (yolov5)", "R (yolov5)", "mAP50", "mAP (aitod)"} <= set(table.panels[0].header)
    recall = bench.score(root / "scenes", root / "rival.json", "yolov5")["yolov5"].figures["R"]
    assert [cell(root, "Rival", "R")[key] for key in ("measured", "protocol")] == [recall, "yolov5"]


def test_a_competitor_is_scored_again_when_flags_change(root, tiny):
    before = cell(root, "Rival")["measured"]
    mark_the_first_image_difficult(root)
    expected = bench.score(root / "scenes", root / "rival.json", "voc")["voc"].figures["AP50"]
    (root / "rival.json").unlink()
    reproduce(root, tiny)
    assert cell(root, "Rival")["measured"] == expected > before
    assert "stale" not in str(bench.table("main", workspace=root)).lower()


def test_a_result_that_cannot_be_scored_again_is_marked_stale(root, tiny):
    mark_the_first_image_difficult(root)
    next(root.glob("reports/*/*/attached-*.npz")).unlink()
    reproduce(root, tiny)
    assert [row[0] for row in bench.table("main", workspace=root).panels[0].rows] == ["Ours", "Rival (stale)"]
    assert "stale" in cell(root, "Rival")["reason"] and cell(root, "Rival")["verdict"] == "not comparable"


def test_a_result_of_older_code_stays_and_is_never_averaged_with_new_ones(root, tiny, monkeypatch):
    (path,) = root.glob("reports/*/*/results.json")
    results = json.loads(path.read_text())
    (run,) = results["rows"]["Ours"]["runs"]
    results["rows"]["Ours"]["runs"] = [run | {"key": f"older-{seed}", "seed": seed} for seed in (0, 1)]
    path.write_text(json.dumps(results))
    monkeypatch.setattr(launch, "train", lambda *_: None)

    (root / "runs").rename(root / "aside")
    assert [each.key for each in reproduce(root, tiny).runs("Ours")] == ["older-0", "older-1"]
    assert bench.table("main", workspace=root).panels[0].rows[0][0] == "Ours (stale)"

    (root / "aside").rename(root / "runs")
    for _ in range(2):
        row = reproduce(root, tiny).results["rows"]["Ours"]
        assert [[each["key"] for each in row[part]] for part in ("runs", "left_out")] == [[run["key"]], ["older-1"]]
    table = bench.table("main", workspace=root)
    assert table.panels[0].rows[0][0] == "Ours" and "left out of the means: 1 of Ours" in str(table.notes)


@pytest.mark.parametrize("told_by", ["the result", "the run's folder"])
def test_a_row_is_stale_as_soon_as_its_block_is_edited(root, told_by):
    (path,) = root.glob("reports/*/*/results.json")
    if told_by == "the result":
        shutil.rmtree(root / "runs")
    else:
        results = json.loads(path.read_text())
        for key in ("model", "identity", "code"):
            del results["rows"]["Ours"]["runs"][0][key]
        path.write_text(json.dumps(results))

    def labels():
        return [row[0] for row in bench.table("main", workspace=root).panels[0].rows]

    (root / "papers/mine/blocks.py").write_text(BLOCKS.replace("why", "because"))
    assert labels() == ["Ours", "Rival"]
    (root / "papers/mine/blocks.py").write_text(BLOCKS.replace("0.5", "0.25"))
    assert labels() == ["Ours (stale)", "Rival"] and "stale" in cell(root, "Ours")["reason"]
    (study,) = list_studies(root, Library.open(root))
    assert "Stale: Ours." in study.caption() and study.drawn_rows("detections") == ["Ours"]
    shutil.rmtree(root / "papers")
    assert labels() == ["Ours", "Rival"]


def test_a_competitors_copy_is_deleted_only_when_another_replaces_it(root, tiny):
    (copy,) = root.glob("reports/*/*/attached-*")
    results = copy.with_name("results.json").read_bytes()
    cut_short(copy.with_name("results.json"))
    reproduce(root, tiny)
    assert copy.exists()
    copy.with_name("results.json").write_bytes(results)
    (root / "rival.json").write_text((root / "rival.json").read_text().replace("0.9}", "0.8}"))
    reproduce(root, tiny, attach={"Rival": [root / "rival.json"]})
    assert not copy.exists() and len(list(copy.parent.glob("attached-*"))) == 1


def test_a_study_goes_on_if_its_cache_is_deleted(root, tiny, monkeypatch):
    def and_then_deleting(step):
        def wrapped(*arguments):
            outcome = step(*arguments)
            shutil.rmtree(root / "data/cache", ignore_errors=True)
            return outcome

        return wrapped

    before = cell(root, "Ours")["measured"]
    shutil.rmtree(root / "runs")
    shutil.rmtree(root / "reports")
    monkeypatch.setattr(counts, "as_published", counts.as_trained)
    for owner, name in ((workflows, "check_leaks"), (launch, "train"), (Scorer, "of_run")):
        monkeypatch.setattr(owner, name, and_then_deleting(getattr(owner, name)))
    reproduce(root, tiny)
    assert cell(root, "Ours")["measured"] == before


def test_one_file_is_not_two_seeds(root, tiny):
    with pytest.raises(bench.InputError, match="not two seeds"):
        reproduce(
            root, tiny, attach={"Rival": [root / "rival.json", shutil.copy(root / "rival.json", root / "b.json")]}
        )


def test_no_pixels_are_ready_to_commit(root):
    (root / "reports/.gitignore").write_text("drafts/")
    bench.report(root)
    listed = ["git", "ls-files", "--others", "--exclude-standard", "reports", "runs", "data"]
    ready = {line.rpartition("/")[2] for line in subprocess.check_output(listed, cwd=root, text=True).splitlines()}
    made = {path.name for path in root.rglob("*")}
    with_pixels = {"figures.npz", "detections.png", "detections.pdf", "index.html"}
    assert with_pixels <= made - ready and {"results.json", "main.md"} <= ready
    assert (root / "reports/.gitignore").read_text().startswith("drafts/\n")


def test_the_users_own_page_is_not_replaced_by_the_report(root):
    (root / "reports/index.html").write_text("<title>My thesis</title>")
    with pytest.raises(bench.InputError, match="is not bench's report"):
        bench.report(root)


def test_arrays_that_are_cut_short_are_named_and_then_made_again(root, tiny, capsys):
    before = cell(root, "Ours")["measured"]
    paths = [next(root.glob("reports/*/*/figures.npz")), next(root.glob("runs/*/detections-*.npz"))]
    for path in paths:
        cut_short(path)
    with pytest.raises(bench.InputError, match=r"figures\.npz: the file is damaged.*repeat the study's command"):
        bench.plot("detections", workspace=root)
    next(root.glob("reports/*/*/detections.png")).unlink()
    assert "Rival" in bench.report(root).read_text() and "lacks some figures" in capsys.readouterr().err

    trained = bench.train("mine", root / "scenes", settings=tiny, workspace=root)
    assert trained.scores["voc"].figures["AP50"] == before
    assert "picture" in str(list(reproduce(root, tiny).arrays))
    assert capsys.readouterr().err.count("It is made again.") == 2


@pytest.mark.parametrize(
    "content", ["", '{"format": 1', '{"format": 1}', "[" * 100_000, '{"format": 999}'], ids=lambda text: text[:15]
)
def test_one_bad_record_hides_no_other(root, capsys, content):
    for path in (root / "runs/bad/run.json", root / "reports/mine/bad/results.json"):
        path.parent.mkdir()
        path.write_text(content)
    assert [len(bench.listing(kind, root).records) for kind in ("runs", "studies")] == [1, 1]
    said = capsys.readouterr().err
    assert "run.json" in said and "results.json" in said
    assert cell(root, "Rival")["measured"] > 0 and bench.load_model("mine", root) is not None


def test_damaged_results_are_set_aside_and_made_again(root, tiny):
    cut_short(path := next(root.glob("reports/*/*/results.json")))
    damaged = path.read_bytes()
    with pytest.raises(bench.InputError, match=r"results\.json.*repeat the study's command"):
        bench.table("main", workspace=root)
    assert reproduce(root, tiny).runs("Ours")
    assert next(path.parent.glob("damaged-*")).read_bytes() == damaged


def test_a_run_whose_record_is_damaged_is_trained_anew(root, tiny, capsys):
    cut_short(path := next(root.glob("runs/*/run.json")))
    assert reproduce(root, tiny).runs("Ours")[0].key == path.parent.name
    assert "history" in json.loads(path.read_text()) and "run.json is damaged" in capsys.readouterr().err


def test_evaluate_knows_the_runs_own_data_under_another_name(root, tiny):
    shutil.rmtree(root / "scenes/ImageSets")
    run = bench.train("mine", root / "scenes", settings=tiny, workspace=root).run
    evaluated = bench.evaluate(run, (root / "scenes").rename(root / "moved"), workspace=root)
    assert (evaluated.split, evaluated.chose_the_checkpoint) == ("val", True)


def test_a_matrix_that_was_stored_whole_is_drawn_with_the_same_cells():
    (path,) = STORED.glob("format-2/reports/*/*/results.json")
    whole = json.loads(path.read_text())["rows"]["J"]["runs"][0]["confusion"]
    cells = Study.open(path.parent).runs("J")[0].confusion
    assert Confusion.from_json(cells, 3).matrix(range(3)).tolist() == whole


def test_a_stored_competitor_can_be_scored_again(tmp_path):
    workspace = shutil.copytree(STORED / "format-3", tmp_path / "work")
    (study,) = list_studies(workspace, Library.installed())
    (entry,) = (run for run in study.all_runs if run.copy)
    scorer = Scorer(bench.load_dataset("tiles", workspace).split("test"), "yolov5", torch.device("cpu"))
    renewed = attached.renewed(study.folder, scorer, replace(entry, stamp=None, scores={}))
    assert renewed.scores["coco"] == pytest.approx(entry.scores["coco"]) and entry.scores["coco"]["AP"] > 0
