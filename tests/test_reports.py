"""The committed studies."""

import json
import shutil
from pathlib import Path

import pytest

import bench
from bench.papers.library import Library
from bench.reporting.tables import table_names, table_of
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
    assert {path.stem for path in study.folder.glob("*.md")} == set(table_names(study))
    for table in table_names(study):
        assert (study.folder / f"{table}.md").read_text(encoding="utf-8") == table_of(study, table).render("md")


def test_on_hit_uav_p2_helps_and_mpdiou_is_not_found_to():
    found = {each["row"]: each for each in bench.table("effects", "fmcm-yolo", "hit-uav", workspace=ROOT).records}
    assert [found[change]["finding"] for change in ("p2", "mpdiou")] == ["helps", "unknown"]
    assert all("the runs had not converged" in each["sentence"] for each in found.values())


def test_the_pages_quote_the_findings():
    overview = (ROOT / "reports/README.md").read_text(encoding="utf-8")
    for name in STUDIES[:2]:
        table = table_of(Study.open(ROOT / "reports" / name), "effects")
        assert all(f"| {row[1]}: {row[2]} ({row[3]}) |" in overview for row in table.panels[0].rows)
    example = table_of(Study.open(ROOT / "reports" / STUDIES[0]), "effects")
    page = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
    _, table = str(example).split(f"{example.panels[0].title}\n")
    assert "\n".join(table.splitlines()[:6]) in page


def test_every_paper_has_its_counts_and_none_that_rests_on_a_guess_differs():
    for paper in Library.installed().papers:
        study = Study.open(ROOT / "reports" / paper / "counts")
        assert all(row.cost for row in study.rows.values() if row.model)
        assert not [each for each in table_of(study, "claims").records if each["verdict"] == "differs"]


def test_the_report_opens_with_the_users_own_findings(tmp_path, monkeypatch):
    monkeypatch.setattr("bench.reporting.report._figures", lambda study: [])
    results = json.loads((ROOT / "reports" / STUDIES[2] / "results.json").read_text(encoding="utf-8"))
    for paper, year in (("study", "2027"), ("mine", "2020")):
        (folder := tmp_path / "reports" / paper / "one").mkdir(parents=True)
        (folder / "results.json").write_text(json.dumps(results | {"paper": paper, "written": year}))
    page = bench.report(tmp_path).read_text(encoding="utf-8")
    places = [page.index(text) for text in ("mine, on hit-uav", "yolov5-rs beats", "study, on hit-uav", "<table")]
    assert places == sorted(places)


def test_the_readme_quotes_the_results():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    effects = bench.table("effects", "fmcm-yolo", "hit-uav-33f451", workspace=ROOT).render("md")
    rows = [line.split("|") for line in effects.splitlines() if line.startswith("|")][2:]
    assert len(rows) == 4
    for cells in rows:
        assert "|".join([*cells[:5], cells[7], ""]) in readme


def test_a_figure_comes_from_a_study_that_has_its_images(tmp_path):
    for name in STUDIES[:2]:
        shutil.copytree(ROOT / "reports" / name, tmp_path / "reports" / name)
    (tmp_path / "reports" / STUDIES[0] / "figures.npz").unlink(missing_ok=True)
    chosen = [find_study(workspace=tmp_path, exhibit=exhibit).name for exhibit in ("pr", "detections")]
    assert chosen == ["hit-uav-33f451", "synthetic-128-6f736d"]
