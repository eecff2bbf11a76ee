"""A paper's claims, each from the study that can judge it best."""

from typing import NamedTuple

from bench.papers.metrics import metric_named
from bench.studies.cells import Cell, cells
from bench.studies.comparability import shown_tables
from bench.studies.findings import Findings
from bench.studies.results import Study


class Claims(NamedTuple):
    """Some of one table's, as one study judges them."""

    findings: Findings
    table: str
    cells: list[Cell]

    @property
    def study(self) -> Study:
        return self.findings.study


def claims_of(studies: list[Study], protocol: str | None = None) -> list[Claims]:
    """Scores come from the study that fits their table best, and costs, which need no data, from the newest."""
    newest_first = [Findings(study) for study in sorted(studies, key=lambda each: each.stored.written, reverse=True)]
    found = []
    for name in dict.fromkeys(name for each in newest_first for name in each.study.stored.tables):
        having = [each for each in newest_first if name in shown_tables(each.study)]
        if not having:
            continue
        fittest = max(having, key=lambda each: each.study.fitness(name))
        for findings in dict.fromkeys([fittest, having[0]]):
            stored = findings.study.stored
            judged = cells(findings, stored.tables[name], protocol or stored.protocol)
            own = [cell for cell in judged if cell.claim and findings is (having[0] if _is_cost(cell) else fittest)]
            if own:
                found.append(Claims(findings, name, own))
    return found


def _is_cost(cell: Cell) -> bool:
    return metric_named(cell.metric).source == "cost"


def tables_left_out(studies: list[Study]) -> dict[str, str]:
    """Those that are for data which none of the studies used, each with that data."""
    shown = {name for study in studies for name in shown_tables(study)}
    tables = {name: table for study in studies for name, table in study.stored.tables.items()}
    return {name: table.data for name, table in tables.items() if name not in shown}


def claimed_gain(findings: Findings, pairs: list[tuple[str, str]]) -> Cell | None:
    """What the paper claims in the primary metric for any of these steps from one row to another."""
    stored = findings.study.stored
    for table in shown_tables(findings.study).values():
        for stated in table.claims():
            if (stated.over, stated.row) in pairs and stored.primary_metric in stated.gains:
                key = (stated.row, stored.primary_metric, stated.over)
                judged = cells(findings, table, stored.protocol)
                return next(cell for cell in judged if (cell.row, cell.metric, cell.over) == key)
    return None
