"""The committed studies."""

import shutil
from pathlib import Path

import pytest

import bench
from bench.reporting.tables import table_of
from bench.studies.results import Study, find_study

ROOT = Path(__file__).parents[1]
STUDIES = [
    "fmcm-yolo/hit-uav-33f451",
    "fmcm-yolo/synthetic-128-6f736d",
    "study/hit-uav-f5c7eb",
    "study/synthetic-128-06e0b4",
]


@pytest.mark.parametrize("name", STUDIES)
def test_the_tables_are_those_that_the_results_give(name):
    study = Study.open(ROOT / "reports" / name)
    for table in study.results["tables"]:
        assert (study.folder / f"{table}.md").read_text(encoding="utf-8") == table_of(study, table).render("md")


def test_the_readme_quotes_the_results():
    lines = (ROOT / "README.md").read_text(encoding="utf-8").splitlines()
    records = bench.table("ablation", "fmcm-yolo", "hit-uav-33f451", workspace=ROOT).records
    scores = [each for each in records if (each["metric"], each["kind"]) == ("mAP50", "value")]
    assert len(scores) == 10
    for each in scores:
        (line,) = (line for line in lines if line.startswith(f"| {each['row']} |"))
        assert f"| {100 * each['measured']:.1f}±{100 * each['margin']:.1f} |" in line


def test_a_figure_comes_from_a_study_that_has_its_images(tmp_path):
    for name in STUDIES[:2]:
        shutil.copytree(ROOT / "reports" / name, tmp_path / "reports" / name)
    (tmp_path / "reports" / STUDIES[0] / "figures.npz").unlink(missing_ok=True)
    chosen = [find_study(workspace=tmp_path, exhibit=exhibit).name for exhibit in ("pr", "detections")]
    assert chosen == ["hit-uav-33f451", "synthetic-128-6f736d"]
