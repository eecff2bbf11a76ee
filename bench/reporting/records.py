"""A table's cells as records, for CSV and JSON. These have no notes, so each carries what a reader must know."""

from typing import Any

from bench.papers.metrics import metric_named
from bench.papers.paper import DIRECTIONS
from bench.studies import caveats
from bench.studies.cells import Cell
from bench.studies.findings import Finding, Findings
from bench.studies.sentences import sentence
from bench.studies.values import protocol_of

Record = dict[str, Any]


def of_cells(findings: Findings, table: str, protocol: str, rows: list[str], cells: list[Cell]) -> list[Record]:
    study = findings.study
    data = study.stored.data
    cautions = " ".join(caveats.of_rows(study, rows, protocol))
    return [
        {
            "paper": study.stored.paper,
            "table": table,
            "row": cell.row,
            "metric": cell.metric,
            "kind": cell.kind,
            "measured": cell.measured.mean if cell.measured else None,
            "margin": cell.measured.margin if cell.measured else None,
            "reported": cell.reported,
            "direction": cell.claim if cell.claim in DIRECTIONS else None,
            "verdict": cell.verdict.name,
            "reason": cell.verdict.reason,
            "study": study.name,
            "data": data.name if data else None,
            "split": data.split if data else None,
            "protocol": protocol_of(metric_named(cell.metric), protocol, study.all_runs),
            "over": cell.over,
            "excludes_zero": _excludes_zero(cell, study.stored.primary_metric),
            "leaks": study.leaks,
            "caveats": cautions,
            **_of_finding(findings, cell.finding),
        }
        for cell in cells
    ]


def _excludes_zero(cell: Cell, primary_metric: str) -> bool | None:
    return cell.finding.gain.excludes_zero if cell.finding and cell.metric == primary_metric else None


def _of_finding(findings: Findings, finding: Finding | None) -> Record:
    if finding is None:
        return dict.fromkeys(("finding", "finding_gain", "finding_margin", "sentence"))
    return {
        "finding": finding.outcome,
        "finding_gain": finding.gain.mean,
        "finding_margin": finding.gain.margin,
        "sentence": sentence(finding, findings),
    }
