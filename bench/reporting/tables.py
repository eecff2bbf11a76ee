"""A paper's tables: what we measured, beside what it reported."""

from dataclasses import replace
from typing import Any

from bench.errors import InputError, unknown
from bench.files import write_text
from bench.papers.library import Library
from bench.papers.metrics import CONFIDENCE, metric_named
from bench.phrases import listed
from bench.reporting import panels, records
from bench.reporting.effects import effects_table
from bench.reporting.formats import Table
from bench.studies import caveats
from bench.studies.cells import Cell, cells
from bench.studies.claims import claims_of, tables_left_out
from bench.studies.comparability import departures, is_for_other_data, shown_tables, title_of
from bench.studies.findings import Findings
from bench.studies.intervals import ENOUGH_SEEDS
from bench.studies.results import Study, best_of, studies_in
from bench.studies.results_format import RowResults, StudyTable
from bench.studies.values import protocol_of
from bench.workspace import Location

MAIN_TABLES = ("ablation", "comparison")


def table(
    name: str,
    paper: str | None = None,
    study: str | None = None,
    protocol: str | None = None,
    workspace: Location = ".",
) -> Table:
    """A paper's table, `effects` or `claims`, from the latest study that fits. One on its own data comes first."""
    everything = studies_in(workspace, Library.open_for_results(workspace))
    found = best_of(everything, paper, study, name)
    if name != "claims" or study:
        return table_of(found, name, protocol)
    return _claims([each for each in everything if each.stored.paper == found.stored.paper], found, protocol)


def table_names(study: Study) -> list[str]:
    """Without those of the paper that are for other data. Asked for by name, such a one shows none of its claims."""
    names = [*(["effects"] if study.stored.data else []), *shown_tables(study)]
    return list(dict.fromkeys([*names, *(["claims"] if study.is_a_papers else [])]))


def main_table(study: Study) -> str | None:
    """One that compares two results, if any does. Of those, the ablation, the comparison, or else the first."""

    def rank(name: str) -> tuple[int, list[bool]]:
        results = sum(bool(study.runs(row)) for row in study.stored.tables[name].rows)
        return min(results, 2), [name == each for each in MAIN_TABLES]

    return max((name for name, layout in shown_tables(study).items() if layout.kind == "rows"), key=rank, default=None)


def write_tables(study: Study) -> None:
    names = table_names(study)
    for name in names:
        write_text(study.folder / f"{name}.md", table_of(study, name).render("md"))
    for name in study.stored.tables.keys() - names:  # an earlier release wrote these too
        (study.folder / f"{name}.md").unlink(missing_ok=True)


def table_of(study: Study, name: str, protocol: str | None = None) -> Table:
    stored = study.stored
    protocol = protocol or stored.protocol
    if name == "claims" and study.is_a_papers:
        return _claims([study], study, protocol)
    if name in stored.tables:
        return _papers_table(Findings(study), name, protocol)
    if name != "effects":
        raise unknown("table", name, dict.fromkeys([*table_names(study), *stored.tables]))
    if protocol != stored.protocol:
        raise InputError(f"Findings are made under the study's own protocol, {stored.protocol}. Leave out --protocol.")
    return effects_table(Findings(study))


def _papers_table(findings: Findings, name: str, protocol: str) -> Table:
    study = findings.study
    layout = study.stored.tables[name]
    found = cells(findings, layout, protocol)
    caption = [f"{study.stored.paper}: {title_of(study, name)}."]
    if layout.kind == "strides":
        panel = panels.strides(layout)
        return Table(caption, [panel], records=[dict(zip(panel.header, row, strict=True)) for row in panel.rows])

    # Here only the primary metric has findings. Under `claims`, every claim of a gain has.
    own = [cell if cell.metric == study.stored.primary_metric else replace(cell, finding=None) for cell in found]
    listed_cells = records.of_cells(findings, name, protocol, layout.rows, own)
    on_the_paper = [] if is_for_other_data(study, layout) else list(layout.notes)
    if layout.kind == "data":
        return Table(caption, [panels.data(study, layout, found)], on_the_paper, listed_cells)
    notes = [*_interval_notes(findings, own), *_notes(findings, layout, own, protocol), *on_the_paper]
    notes += _metric_notes(study, layout, found, protocol)
    shown = panels.of_rows(study, layout, found, protocol)
    return Table([*caption, study.caption(protocol)], shown, notes, listed_cells)


def _claims(studies: list[Study], main: Study, protocol: str | None) -> Table:
    shown, listed_cells, notes = [], [], []
    for findings, name, claims in claims_of(studies, protocol):
        study = findings.study
        layout, own_protocol = study.stored.tables[name], protocol or study.stored.protocol
        title = title_of(study, name) if study is main else f"{title_of(study, name)}. {study.caption(protocol)}"
        shown.append(panels.claims(title, study, layout, claims))
        listed_cells += records.of_cells(findings, name, own_protocol, layout.rows, claims)
        notes += [f"Not comparable, because {reason}." for reason in departures(study, layout, own_protocol)]
        if any(cell.finding for cell in claims):
            notes.append(f"Our finding is on the same two rows, in {findings.evidence.measure}, whatever is claimed.")
        notes += [*caveats.leak_check(study), *caveats.of_rows(study, layout.rows, own_protocol)]
    notes += note_on_left_out(studies)
    caption = [f"{main.stored.paper}: the paper's claims.", main.caption(protocol)]
    return Table(caption, shown, list(dict.fromkeys(notes)), listed_cells)


def note_on_left_out(studies: list[Study]) -> list[str]:
    tables = [f"{name} ({data})" for name, data in tables_left_out(studies).items()]
    return [f"The paper's tables for other data are left out: {listed(tables)}."] if tables else []


def _interval_notes(findings: Findings, found: list[Cell]) -> list[str]:
    evidence, stored = findings.evidence, findings.study.stored
    if not any(cell.measured and cell.measured.margin is not None for cell in found):
        has_scores = any(cell.measured and metric_named(cell.metric).is_score for cell in found)
        return [f"With fewer than {ENOUGH_SEEDS} seeds, a gain cannot be told from noise."] if has_scores else []
    if not any(cell.finding and cell.finding.contrast for cell in found):
        return [
            "± is half of a 95% interval over seeds, each on its own. These describe: "
            f"findings are in {evidence.name}, under {stored.protocol}."
        ]
    doubts = evidence.doubts(dict.fromkeys(cell.row for cell in found if cell.row in findings.samples))
    return [
        f"Findings are in {evidence.measure}. Their 95% intervals hold together (Dunnett), and cover "
        f"{evidence.coverage}. † marks one that excludes zero. Any other ± is over seeds, and only describes.",
        *([f"Read the findings with care: {'; '.join(doubts)}."] if doubts else []),
    ]


def _notes(findings: Findings, layout: StudyTable, found: list[Cell], protocol: str) -> list[str]:
    study = findings.study
    data = study.stored.data
    if not data:
        return []
    rows = {label: study.rows[label] for label in layout.rows}
    runs = [run for row in rows.values() for run in row.runs]
    notes = _row_notes(rows)
    if data.other_version:
        notes.append(data.other_version)
    notes += [*caveats.leak_check(study), *caveats.of_rows(study, rows, protocol)]
    if runs:
        notes += findings.evidence.notes()
    if data.also_in_train:
        notes.append(f"{data.also_in_train:,} of the scored images are also training images.")
    if over_cap := max((run.over_cap.get(protocol, 0) for run in runs), default=0):
        notes.append(f"The protocol's cap left up to {over_cap:,} of a run's lowest-scored detections unscored.")
    notes += _recipe_notes(study, layout)
    if study.is_a_papers and any(cell.claim for cell in found):
        derived = "; * marks one that we derived from two" if layout.derived else ""
        notes.append(f"A paper's cell is empty where its text gives no number{derived}.")
    return notes


def _row_notes(rows: dict[str, RowResults]) -> list[str]:
    notes = []
    without_runs = [label for label, row in rows.items() if not row.runs]
    if absent := [label for label in without_runs if rows[label].model or rows[label].function]:
        notes.append(f"Not run: {', '.join(absent)}.")
    if unfilled := [label for label in without_runs if label not in absent]:
        notes.append(
            f"No result yet for {', '.join(unfilled)}. To fill such a row, give 'bench reproduce' its predictions with "
            "--attach ROW=FILE, or give it a model file or a training function under 'rows' in paper.yaml."
        )
    if foreign := [label for label, row in rows.items() if row.function and row.runs]:
        notes.append(
            f"Trained in another framework, by a function that may follow only part of the recipe: {listed(foreign)}."
        )
    if stated := [label for label, row in rows.items() if row.stated_cost]:
        notes.append(f"Costs that were stated, and not counted by bench: {listed(stated)}.")
    return notes


def _recipe_notes(study: Study, layout: StudyTable) -> list[str]:
    notes = []
    sweep = study.sweep_of(layout)
    changed = {key: setting.value for key, setting in study.stored.recipe.items() if setting.source == "user"}
    if changed:
        notes.append(f"Set by the user: {_listed(changed)}.")
    if sweep:
        return [*notes, f"Each row is {sweep.row}, with its own {sweep.key} whatever else was set."]
    for label in layout.rows:
        row = study.rows[label]
        if row.recipe and not row.of:
            notes.append(f"{label} departs from the recipe: {_listed(row.recipe)}.")
    return notes


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def _metric_notes(study: Study, layout: StudyTable, found: list[Cell], protocol: str) -> list[str]:
    rows = [study.rows[row] for row in layout.rows]
    metrics = {metric_named(cell.metric) for cell in found}
    sources = {metric.source for metric in metrics}
    notes = []
    if any(metric.protocol for metric in metrics):
        notes.append("APvt, APt and APs are always by the aitod protocol: up to 8, 8 to 16, and 16 to 32 px.")
    for metric in sorted(metric for metric in metrics if metric.source == "scores" and not metric.protocol):
        if (giver := protocol_of(metric, protocol, study.all_runs)) != protocol:
            notes.append(f"The {protocol} protocol has no {metric.heading}, so that of {giver} is shown.")
    if "extras" in sources:
        notes.append(f"Precision and recall count the detections with a score of {CONFIDENCE} or more.")
    if "history" in sources:
        notes.append("Losses are those of the last epoch of training.")
    timings = [row.latency for row in rows if row.latency and "latency" in sources]
    if machines := dict.fromkeys(f"{each.hardware}, {each.precision}" for each in timings):
        notes.append(
            f"Speed is the median for one image, with NMS ({'; '.join(machines)}). It is not comparable with a paper's."
        )
    if "gflops" in layout.metrics:
        uncounted = sorted({name for row in rows if row.cost for name in row.cost.uncounted})
        notes.append(f"{study.stored.cost_convention}. Not counted: {', '.join(uncounted)}.")
    return notes
