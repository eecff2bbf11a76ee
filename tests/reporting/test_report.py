import csv
import io
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest

import bench
from bench.studies import counts

NASTY = "<b>&_%=1"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def study(scenes, tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    data = shutil.copytree(scenes, root / "my data")
    for path in [*data.rglob("*.xml"), data / "classes.txt"]:
        name = NASTY if path.suffix == ".txt" else NASTY.replace("&", "&amp;").replace("<", "&lt;")
        path.write_text(path.read_text().replace("car", name))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counts, "as_published", counts.as_trained)
        return bench.reproduce("uav-sce", data=data, rows=["YOLOv5"], seeds=1, settings=tiny, workspace=root)


def test_the_report_stands_alone_and_keeps_text_as_text(study):
    page = Page(bench.report(study.folder.parents[2]).read_text(encoding="utf-8"))
    assert NASTY in page.texts and not {"b", "script", "link"} & {tag for tag, _ in page.tags}
    sources = [each[key] for _, each in page.tags for key in ("src", "href") if key in each]
    assert sum(each.startswith("data:image/png") for each in sources) == 8
    assert {each[1:] for each in sources if not each.startswith("data:")} <= {each.get("id") for _, each in page.tags}
    run, results = study.runs("YOLOv5")[0], study.results
    origins = [results["command"], results["data"]["fingerprints"]["val"], run.key, run.environment.hardware]
    assert set(origins) | {results["guesses"]["sce"]} <= set(page.texts)
    assert "my data' --set width=0.03" in results["command"]
    assert sum(text.startswith("No results yet: ") and "fmcm-yolo" in text for text in page.texts) == 1


def test_the_class_stays_text_in_latex_and_csv(study):
    table = bench.table("per-class", workspace=study.folder.parents[2])
    assert r"\textless{}b\textgreater{}\&\_\%=1" in table.render("latex")
    assert f"class:{NASTY}" in {row["metric"] for row in csv.DictReader(io.StringIO(table.render("csv")))}


def test_dvc_reads_the_metrics(study):
    def dvc(*arguments):
        command, quiet = [sys.executable, "-m", "dvc", *arguments], os.environ | {"CI": "1"}
        return subprocess.run(command, cwd=study.folder, env=quiet, check=True, capture_output=True, text=True).stdout

    dvc("init", "--no-scm")
    assert "YOLOv5.mAP50" in dvc("metrics", "show", "metrics.json")
