"""The table of effects: what each change does on this data, beside the paper's claim and its cost."""

from dataclasses import replace

from bench.papers.metrics import metric_named
from bench.reporting import panels, records
from bench.reporting.formats import Panel, Table
from bench.studies import caveats, sentences
from bench.studies.cells import Cell
from bench.studies.claims import claimed_gain
from bench.studies.evidence import HISTORY_PROTOCOL
from bench.studies.findings import Finding, Findings

TITLE = "the effect of each change"


def effect_cells(findings: Findings) -> list[tuple[Finding, Cell]]:
    """The verdict in each is that on the step from row to row for which the paper made its claim."""
    effects = findings.effects
    found = []
    for finding in effects.findings:
        cell = Cell(finding.subject, findings.evidence.name, effects.rows[0], None, finding.gain, finding=finding)
        if claimed := claimed_gain(findings, list(finding.pairs)):
            cell = replace(cell, claim=claimed.claim, verdict=claimed.verdict)
        found.append((finding, cell))
    return found


def effects_table(findings: Findings) -> Table:
    study = findings.study
    protocol = study.stored.protocol
    caption = [f"{study.stored.paper}: {TITLE}.", study.caption()]
    found = effect_cells(findings)
    if not found:
        return Table(caption, [], sentences.summary(findings))

    rows = findings.effects.rows
    notes = [*sentences.summary(findings), *sentences.method(findings)]
    notes += [*caveats.leak_check(study), *caveats.of_rows(study, rows, protocol)]
    if any(cell.claim for _, cell in found):
        notes.append(
            "The paper's number is its gain between two rows that differ in that change alone, from one run on its own "
            "data. The verdict is on those two rows."
        )
    listed = records.of_cells(findings, "effects", protocol, rows, [cell for _, cell in found])
    for record, (finding, _) in zip(listed, found, strict=True):
        record["depends"] = finding.depends
        if findings.evidence.is_from_history:
            record["protocol"] = HISTORY_PROTOCOL
        record |= {key: finding.costs[key].amount if key in finding.costs else None for key in sentences.COSTS}
    return Table(caption, [_panel(findings, found)], notes, listed)


def _panel(findings: Findings, found: list[tuple[Finding, Cell]]) -> Panel:
    columns: dict[str, list[str]] = {
        "Change": [finding.subject for finding, _ in found],
        "Finding": [finding.outcome for finding, _ in found],
        "Effect": [sentences.points(finding.mean) for finding, _ in found],
        "95% interval": [_interval(finding) for finding, _ in found],
        "Params (M)": [_cost(finding, "params") for finding, _ in found],
        "GFLOPs": [_cost(finding, "gflops") for finding, _ in found],
        "Paper": [panels.claimed(cell) for _, cell in found],
    }
    columns = {heading: texts for heading, texts in columns.items() if any(texts)}
    numeric = range(2, len(columns))
    if "Paper" in columns:
        columns["Verdict"] = [(cell.claim and cell.verdict.name) or "" for _, cell in found]
    title = f"In points of {findings.evidence.measure}. Costs are those of the scored models."
    return Panel(
        " ".join([title, *note_on_rows(found)]),
        list(columns),
        [list(row) for row in zip(*columns.values(), strict=True)],
        numeric,
    )


def note_on_rows(found: list[tuple[Finding, Cell]]) -> list[str]:
    baselines = {finding.over for finding, _ in found if finding.over}
    return [f"The gain of a whole model is over {baseline}." for baseline in baselines]


def _interval(finding: Finding) -> str:
    return sentences.span(finding.mean, finding.contrast.margin) if finding.contrast else ""


def _cost(finding: Finding, key: str) -> str:
    if key not in finding.costs:
        return ""
    amount, share = finding.costs[key]
    return f"{amount / metric_named(key).unit:+z.3f} ({sentences.percent(share)})"
