import json
import shutil

import numpy as np
import pytest

import bench
from bench.data import catalogue
from bench.papers.library import Library
from bench.studies import counts
from bench.studies.plan import plan_studies
from bench.training.loop import Trainer


@pytest.fixture(autouse=True)
def cheap_counts(monkeypatch):
    """Counting at the paper's scale takes ten seconds a workspace, and the tests of the commands cover it."""
    monkeypatch.setattr(counts, "as_published", counts.as_trained)


def test_a_study_grows_and_outlives_its_runs(scenes, tiny, tmp_path, monkeypatch):
    def reproduce(rows, **request):
        return bench.reproduce("fmcm-yolo", data=scenes, rows=rows, workspace=tmp_path, **{"settings": tiny} | request)

    reproduce(["A"])
    shutil.rmtree(tmp_path / "runs")
    study = reproduce(["E"], seeds=3)
    assert {row: len(study.runs(row)) for row in "ABE"} == {"A": 3, "B": 0, "E": 3}
    text = str(bench.table("ablation", workspace=tmp_path))
    assert "±" in text and "Checkpoints were chosen on 4 of the scored images" in text

    monkeypatch.delattr(Trainer, "fit")
    other = reproduce(["E"], settings=tiny | {"nms_iou": 0.3})
    assert other.name != study.name and other.runs("E")[0].key == study.runs("E")[0].key


def test_what_makes_scores_not_comparable(scenes, tmp_path, monkeypatch):
    bench.export_data(scenes, tmp_path / "data/raw/usod", "yolo")

    def departures(**settings):
        library = Library.installed()
        return plan_studies(library.paper("fmcm-yolo"), library, False, None, None, 1, settings, tmp_path)[
            0
        ].departures()

    assert departures() == ["the data is another version of usod"]
    found = {"images": 22, "boxes": len(bench.load_dataset(scenes).boxes)}
    monkeypatch.setitem(catalogue.entries()["usod"], "counts", {"all": found})
    assert departures() == departures(epochs=5, batch=8) == []
    assert departures(size=320, width=0.5) == ["the recipe has width=0.5, size=320"]


def test_a_dry_run_trains_nothing_and_knows_what_is_done(scenes, tiny, tmp_path):
    bench.train("fmcm-yolo:A", scenes, settings=tiny, workspace=tmp_path)
    planned = bench.dry_run("fmcm-yolo", data=scenes, rows=["A", "J"], seeds=1, settings=tiny, workspace=tmp_path)
    assert [(run.row, run.is_done, run.seconds > 0) for run in planned] == [("A", True, False), ("J", False, True)]
    assert len(list((tmp_path / "runs").iterdir())) == 1 and not (tmp_path / "reports").exists()


def test_results_from_another_version_of_the_data_say_so(scenes, tiny, tmp_path, monkeypatch):
    val = bench.load_dataset(scenes).split("val")
    cars, *others = np.bincount(val.boxes.label, minlength=3).tolist()
    published = {"val": {"images": 4, "boxes": len(val.boxes) + 1, "classes": [cars + 1, *others]}}
    monkeypatch.setitem(catalogue.entries(), "scenes", {"classes": val.classes, "counts": published})
    study = bench.reproduce("fmcm-yolo", data=scenes, rows=["A"], seeds=1, settings=tiny, workspace=tmp_path)
    message = f"val: boxes {len(val.boxes)} (expected {len(val.boxes) + 1}), car {cars} (expected {cars + 1})."
    assert any(note.endswith(message) for note in bench.table("ablation", workspace=tmp_path).notes)
    record = json.loads((tmp_path / "runs" / study.runs("A")[0].key / "run.json").read_text())
    assert record["data"]["notices"][0].endswith(message) and record["data"]["fingerprints"]["val"] == val.fingerprint
