"""One self-contained page: the findings, then every paper's claims, tables and figures, and where they came from."""

import base64
from pathlib import Path
from typing import NamedTuple

import jinja2

from bench.errors import InputError
from bench.files import write_json, write_text
from bench.papers.library import STUDY, Library
from bench.papers.metrics import METRICS
from bench.progress import note
from bench.reporting import panels
from bench.reporting.formats import Table
from bench.reporting.plots import plot_of, why_not
from bench.reporting.tables import note_on_left_out, table_names, table_of
from bench.stored import DamagedFile
from bench.studies import caveats, sentences
from bench.studies.claims import claims_of
from bench.studies.comparability import title_of
from bench.studies.findings import Findings
from bench.studies.results import Study, studies_in
from bench.studies.results_format import Result
from bench.studies.values import values_of
from bench.studies.verdicts import VERDICTS
from bench.workspace import Location, Workspace, keep_out_of_git

TITLE = b"<title>Which claims hold</title>"  # by which an earlier report is known, and may be replaced


class Picture(NamedTuple):
    title: str
    png: str  # in base 64


class Statement(NamedTuple):
    outcome: str
    sentence: str


class StudySection(NamedTuple):
    study: Study
    findings: list[Statement]
    leak_check: list[str]
    tables: dict[str, Table]
    figures: list[Picture]
    runs: list[list[str]]


class PaperSection(NamedTuple):
    name: str
    title: str
    claims: dict[str, list[list[str]]]
    left_out: list[str]
    studies: list[StudySection]

    @property
    def has_claims(self) -> bool:
        return any(self.claims.values())


def report(workspace: Location = ".") -> Path:
    """Write `reports/index.html`. A paper's smoke test or bare counts are shown only where it has nothing better."""
    library = Library.open_for_results(workspace)
    everything = studies_in(workspace, library)
    path = Workspace(workspace).reports / "index.html"
    if path.exists() and TITLE not in path.read_bytes():
        raise InputError(f"{path} exists, and is not bench's report. Move it away, or give another --workspace.")

    everything.sort(key=lambda study: study.stored.written, reverse=True)
    names = dict.fromkeys(study.stored.paper for study in sorted(everything, key=_place))
    sections = [_paper(name, library, [each for each in everything if each.stored.paper == name]) for name in names]
    without_results = [name for name in library.papers if name not in names]

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    keep_out_of_git(path.parent, f"/{path.name}")  # it shows some of the data's images
    write_text(path, template.render(papers=sections, without_results=without_results, verdicts=VERDICTS))
    return path


def _place(study: Study) -> tuple[bool, bool]:
    """The user's own papers come first, and bare counts last."""
    return not study.all_runs, study.stored.paper in (*Library.installed().papers, STUDY)


def _paper(name: str, library: Library, studies: list[Study]) -> PaperSection:
    studies = sorted(studies, key=lambda study: study.fitness(None), reverse=True)
    shown = [study for study in studies if study.trained_rows and not study.stored.quick] or studies[:1]
    title = library.papers[name].title if name in library.papers else ""
    return PaperSection(name, title, _claims(studies), note_on_left_out(studies), [_section(each) for each in shown])


def _claims(studies: list[Study]) -> dict[str, list[list[str]]]:
    """By verdict."""
    found: dict[str, list[list[str]]] = {verdict: [] for verdict in VERDICTS}
    for claims in claims_of(studies):
        title, layout = title_of(claims.study, claims.table), claims.study.stored.tables[claims.table]
        for cell in claims.cells:
            found[str(cell.verdict.name)].append([title, *panels.claim_in_full(cell, layout)])
    return found


def _section(study: Study) -> StudySection:
    runs = [_origin(label, run) for label, row in study.rows.items() if not row.of for run in row.runs]
    tables = {name: table_of(study, name) for name in table_names(study) if name != "claims"}
    return StudySection(study, _statements(study), caveats.leak_check(study), tables, _figures(study), runs)


def _statements(study: Study) -> list[Statement]:
    if not study.trained_rows:
        return []
    findings = Findings(study)
    answered = [each for each in findings.effects.findings if each.contrast]
    statements = [Statement(each.outcome, sentences.sentence(each, findings)) for each in answered]
    unanswered = sentences.untold(findings) if answered else sentences.summary(findings)
    return [*statements, *(Statement("unknown", text) for text in unanswered)]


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
