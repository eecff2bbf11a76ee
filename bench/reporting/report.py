"""One self-contained page with every paper's claims, tables and figures, and where each number came from."""

import base64
from pathlib import Path
from typing import NamedTuple

import jinja2

from bench.errors import InputError
from bench.files import write_json, write_text
from bench.papers.library import Library
from bench.papers.metrics import METRICS
from bench.progress import note
from bench.reporting import panels
from bench.reporting.formats import Table
from bench.reporting.plots import plot_of, why_not
from bench.reporting.tables import table_of
from bench.stored import DamagedFile
from bench.studies import caveats
from bench.studies.results import Study, studies_in
from bench.studies.results_format import Result
from bench.studies.values import values_of
from bench.studies.verdicts import cells
from bench.workspace import Location, Workspace, keep_out_of_git

VERDICTS = ("matches", "differs", "inconclusive", "not comparable", "not run")
TITLE = b"<title>Which claims hold</title>"


class Picture(NamedTuple):
    title: str
    png: str  # in base 64


class StudySection(NamedTuple):
    study: Study
    leak_check: list[str]
    tables: dict[str, Table]
    figures: list[Picture]
    runs: list[list[str]]


class PaperSection(NamedTuple):
    name: str
    title: str
    claims: dict[str, list[list[str]]]
    studies: list[StudySection]


def report(workspace: Location = ".") -> Path:
    """Write `reports/index.html`. A paper's smoke test or bare counts are shown only where it has nothing better."""
    library = Library.open_for_results(workspace)
    everything = studies_in(workspace, library)
    path = Workspace(workspace).reports / "index.html"
    if path.exists() and TITLE not in path.read_bytes():
        raise InputError(f"{path} exists, and is not bench's report. Move it away, or give another --workspace.")
    sections = []
    for name in dict.fromkeys([*library.papers, *(study.stored.paper for study in everything)]):
        own = [study for study in everything if study.stored.paper == name]
        own.sort(key=lambda study: study.fitness(None), reverse=True)
        shown = [study for study in own if study.trained_rows and not study.stored.quick] or own[:1]
        title = library.papers[name].title if name in library.papers else ""
        sections.append(PaperSection(name, title, _claims(shown), [_section(study) for study in shown]))

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    keep_out_of_git(path.parent, f"/{path.name}")  # it shows some of the data's images
    write_text(path, template.render(papers=sections, verdicts=VERDICTS))
    return path


def _claims(studies: list[Study]) -> dict[str, list[list[str]]]:
    """By verdict, each from the study that fits its table best."""
    found: dict[str, list[list[str]]] = {verdict: [] for verdict in VERDICTS}
    for name in studies[0].stored.tables if studies else ():
        study = max(studies, key=lambda each: each.fitness(name))
        layout = study.stored.tables[name]
        claims = [cell for cell in cells(study, layout, study.stored.protocol) if cell.claim]
        for cell, row in zip(claims, panels.claims("", layout, claims).rows, strict=True):
            found[str(cell.verdict)].append([layout.title, *row[:4], cell.reason])
    return found


def _section(study: Study) -> StudySection:
    runs = [_origin(label, run) for label, row in study.rows.items() if not row.of for run in row.runs]
    tables = {name: table_of(study, name) for name in study.stored.tables}
    return StudySection(study, caveats.leak_check(study), tables, _figures(study), runs)


def _figures(study: Study) -> list[Picture]:
    figures = []
    damage = None
    for name, layout in study.stored.plots.items():
        path = study.folder / f"{name}.png"
        try:
            if why_not(study, name):
                continue
            content = (path if path.exists() else plot_of(study, name)[0]).read_bytes()
        except DamagedFile as error:
            damage = error
            continue
        figures.append(Picture(layout.title, base64.b64encode(content).decode()))
    if damage:
        note(f"The report lacks some figures. {damage}")
    return figures


def _origin(label: str, run: Result) -> list[str]:
    cells = [label, str(run.seed), run.key or f"attached: {run.file}"]
    if run.environment is None:
        return [*cells, "", ""]
    versions = ", ".join(f"{name} {run.environment.packages[name]}" for name in ("bench", "torch"))
    return [*cells, run.environment.hardware, versions]


def write_metrics(study: Study) -> None:
    """Each row's means, in a file that `dvc metrics show` and `dvc metrics diff` read."""
    means = {
        label: {
            name: sum(values) / len(values)
            for name in ("mAP50", "mAP")
            if (values := values_of(row, METRICS[name], study.stored.protocol))
        }
        for label, row in study.rows.items()
        if row.runs and not study.is_stale(label)
    }
    write_json(study.folder / "metrics.json", means)
