"""Each change's effect with its interval, beside the paper's claim and its cost."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bench.papers.paper import DIRECTIONS
from bench.reporting.effects import effect_cells, note_on_rows
from bench.reporting.figures import COLOURS, plain, shortened, study_figure
from bench.studies import sentences
from bench.studies.cells import Cell
from bench.studies.findings import NEGLIGIBLE, Finding, Findings
from bench.studies.results import Study

OUTCOME_COLOURS = {"helps": COLOURS[2], "hurts": COLOURS[4], "negligible": COLOURS[1], "unknown": "#666666"}
ABOVE = 0.27  # of a line: how far the paper's claim stands above our effect


def why_not(study: Study, name: str) -> str | None:
    return None if Findings(study).effects.findings else "it takes results of two rows that differ"


def effects(study: Study, name: str) -> Figure:
    findings = Findings(study)
    found = effect_cells(findings)
    figure = study_figure(study, name, _caption(findings, found), 8, 2.1 + 0.48 * len(found))
    main, *by_cost = figure.subplots(1, 3, sharey=True, width_ratios=(4, 1.2, 1.2))

    main.axvspan(-100 * NEGLIGIBLE, 100 * NEGLIGIBLE, color="black", alpha=0.07, linewidth=0)
    main.axvline(0, color="black", linewidth=0.8)
    for line, (finding, cell) in enumerate(found):
        margin = 100 * finding.contrast.margin if finding.contrast else None
        main.errorbar(100 * finding.mean, line, xerr=margin, fmt="o", color=OUTCOME_COLOURS[finding.outcome], capsize=3)
        _draw_claim(main, line - ABOVE, cell)
    main.set_yticks(range(len(found)), [f"{shortened(each.subject, 36)}\n{each.outcome}" for each, _ in found])
    main.set(xlabel=f"Gain in {findings.evidence.measure}, points", ylim=(len(found) - 0.5, -0.6))
    main.margins(x=0.08)
    plain(main, grid=False)
    if any(cell.claim for _, cell in found):
        handles = [Line2D([], [], marker="o", color="black"), Line2D([], [], linestyle="", **_claim_style("D"))]
        main.legend(handles, ["our effect", "the paper's claim"], loc=(0, 1), ncols=2, frameon=False)

    for axes, key in zip(by_cost, sentences.COSTS, strict=True):
        _draw_costs(axes, [finding for finding, _ in found], key)
    return figure


def _caption(findings: Findings, found: list[tuple[Finding, Cell]]) -> str:
    parts = ["", *note_on_rows(found)]
    if any(finding.contrast for finding, _ in found):
        parts.append(f"Bars are 95% intervals that hold together, and cover {findings.evidence.coverage}.")
    else:
        parts.append("With so few seeds, a gain cannot be told from noise.")
    parts.append("The grey band is negligible.")
    if any(cell.claim in DIRECTIONS for _, cell in found):
        parts.append("A triangle is a claim that gives only a direction.")
    if any(cell.claim and cell.verdict.name == "not comparable" for _, cell in found):
        parts.append("The paper's claims are from other data or another recipe.")
    if depending := [finding.subject for finding, _ in found if finding.depends]:
        parts.append(f"These effects seem to depend on the other changes: {', '.join(depending)}.")
    doubts = findings.evidence.doubts(findings.effects.rows)
    parts += [f"{doubt[0].upper()}{doubt[1:]}." for doubt in doubts if "leak" not in doubt or not findings.study.leaks]
    return " ".join(parts)


def _claim_style(marker: str) -> dict[str, Any]:
    return {"marker": marker, "color": "black", "markerfacecolor": "white", "markersize": 5.5}


def _draw_claim(axes: Axes, height: float, cell: Cell) -> None:
    if cell.reported is not None:
        axes.add_line(Line2D([100 * cell.reported], [height], **_claim_style("D")))
    elif cell.claim:
        axes.add_line(Line2D([0], [height], **_claim_style(">" if DIRECTIONS[cell.claim] > 0 else "<")))


def _draw_costs(axes: Axes, found: list[Finding], key: str) -> None:
    shares = {line: finding.costs[key].share for line, finding in enumerate(found) if key in finding.costs}
    bars = axes.barh(list(shares), list(shares.values()), height=0.4, color="#BBBBBB")
    axes.bar_label(bars, [sentences.percent(share) for share in shares.values()], padding=2, fontsize=8)
    axes.axvline(0, color="black", linewidth=0.8)
    least, most = min([0, *shares.values()]), max([0, *shares.values()])
    room = 0.9 * (most - least) or 1  # for the labels
    axes.set(xlim=(least - room * (0.05 if least == 0 else 1), most + room), xticks=[])
    axes.set_xlabel(f"Cost in {sentences.COSTS[key]}")
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
