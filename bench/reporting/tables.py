"""A paper's tables: what we measured, beside what it reported."""

from dataclasses import replace
from typing import Any

from bench.errors import unknown
from bench.papers.library import Library
from bench.papers.metrics import CONFIDENCE, metric_named
from bench.papers.paper import DIRECTIONS
from bench.reporting import panels
from bench.reporting.formats import Table
from bench.studies import caveats
from bench.studies.intervals import ENOUGH_SEEDS
from bench.studies.results import Study, best_of, studies_in
from bench.studies.results_format import StudyTable
from bench.studies.values import protocol_of
from bench.studies.verdicts import Cell, cells, departures
from bench.workspace import Location


def table(
    name: str,
    paper: str | None = None,
    study: str | None = None,
    protocol: str | None = None,
    workspace: Location = ".",
) -> Table:
    """One of a paper's tables, or `claims`, from the latest study that fits. One on its own data comes first."""
    everything = studies_in(workspace, Library.open_for_results(workspace))
    found = best_of(everything, paper, study, name)
    if name != "claims" or study:
        return table_of(found, name, protocol)
    studies = [each for each in everything if each.stored.paper == found.stored.paper]
    fittest = {table: max(studies, key=lambda each: each.fitness(table)) for table in found.stored.tables}
    return _claims(fittest, found, protocol)


def table_names(study: Study) -> list[str]:
    return [*study.stored.tables, *(["claims"] if study.is_a_papers else [])]


def table_of(study: Study, name: str, protocol: str | None = None) -> Table:
    if name not in table_names(study):
        raise unknown("table", name, table_names(study))
    if name == "claims":
        return _claims(dict.fromkeys(study.stored.tables, study), study, protocol)
    protocol = protocol or study.stored.protocol
    layout = study.stored.tables[name]
    found = cells(study, layout, protocol)
    caption = [f"{study.stored.paper}: {layout.title}."]
    records = _records(study, name, protocol, found)
    if layout.kind == "strides":
        panel = panels.strides(layout)
        return Table(caption, [panel], records=[dict(zip(panel.header, row, strict=True)) for row in panel.rows])
    if layout.kind == "data":
        return Table(caption, [panels.data(study, layout, found)], list(layout.notes), records)
    notes = [*_notes(study, layout, protocol), *layout.notes, *_metric_notes(study, layout, found, protocol)]
    return Table([*caption, study.caption(protocol)], panels.of_rows(study, layout, found, protocol), notes, records)


def _claims(studies: dict[str, Study], main: Study, protocol: str | None) -> Table:
    """Each table's claims, from the study that is given for it."""
    protocol = protocol or main.stored.protocol
    shown, reasons, records = [], [], []
    cautions: list[str] = []
    for name, study in studies.items():
        layout = study.stored.tables[name]
        if claims := [cell for cell in cells(study, layout, protocol) if cell.claim]:
            panel = panels.claims(layout.title, layout, claims)
            shown.append(panel if study is main else replace(panel, title=f"{panel.title}. {study.caption(protocol)}"))
            reasons += departures(study, layout, protocol)
            records += _records(study, name, protocol, claims)
            cautions += [*caveats.leak_check(study), *caveats.of_rows(study, layout.rows, protocol)]
    caption = [f"{main.stored.paper}: the paper's claims.", main.caption(protocol)]
    notes = [*(f"Not comparable, because {reason}." for reason in reasons), *cautions]
    return Table(caption, shown, list(dict.fromkeys(notes)), records)


def _notes(study: Study, layout: StudyTable, protocol: str) -> list[str]:
    data = study.stored.data
    if not data:
        return []
    notes = []
    rows = {label: study.rows[label] for label in layout.rows}
    runs = [run for row in rows.values() for run in row.runs]
    if absent := [label for label, row in rows.items() if row.model and not row.runs]:
        notes.append(f"Not run: {', '.join(absent)}.")
    if any(not row.model and not row.runs for row in rows.values()):
        notes.append(
            "A competitor is measured once you give its predictions to 'bench reproduce' with --attach ROW=FILE."
        )
    if any(len(row.runs) >= ENOUGH_SEEDS for row in rows.values()):
        notes.append("± is half of a 95% t interval. It covers the noise between seeds, and nothing else.")
        notes.append("† marks a gain whose interval excludes zero. No other can be told from noise.")
    elif runs:
        notes.append("With fewer than three seeds, a gain cannot be told from noise.")
    if data.other_version:
        notes.append(data.other_version)
    notes += [*caveats.leak_check(study), *caveats.of_rows(study, rows, protocol)]
    if data.also_in_val:
        notes.append(f"Checkpoints were chosen on {data.also_in_val:,} of the scored images, which flatters them.")
    if data.also_in_train:
        notes.append(f"{data.also_in_train:,} of the scored images are also training images.")
    if over_cap := max((run.over_cap.get(protocol, 0) for run in runs), default=0):
        notes.append(f"The protocol's cap left up to {over_cap:,} of a run's lowest-scored detections unscored.")
    notes += _recipe_notes(study, layout)
    if study.is_a_papers:
        derived = "; * marks one that we derived from two" if layout.derived else ""
        notes.append(f"A paper's cell is empty where its text gives no number{derived}.")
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


def _records(study: Study, name: str, protocol: str, found: list[Cell]) -> list[dict[str, Any]]:
    """CSV and JSON have no notes, so each record carries what a reader must know."""
    rows = study.stored.tables[name].rows
    cautions = {"leaks": study.leaks, "caveats": " ".join(caveats.of_rows(study, rows, protocol))}
    return [_record(study, name, protocol, cell) | cautions for cell in found]


def _record(study: Study, name: str, protocol: str, cell: Cell) -> dict[str, Any]:
    data = study.stored.data
    return {
        "paper": study.stored.paper,
        "table": name,
        "row": cell.row,
        "metric": cell.metric,
        "kind": cell.kind,
        "measured": cell.measured.mean if cell.measured else None,
        "margin": cell.measured.margin if cell.measured else None,
        "reported": cell.reported,
        "direction": cell.claim if cell.claim in DIRECTIONS else None,
        "verdict": cell.verdict,
        "reason": cell.reason,
        "study": study.name,
        "data": data.name if data else None,
        "split": data.split if data else None,
        "protocol": protocol_of(metric_named(cell.metric), protocol, study.all_runs),
        "over": cell.over,
        "excludes_zero": cell.measured.excludes_zero if cell.measured and cell.over else None,
    }
