"""Runs the regression gate, and writes what it found."""

from bench.checking.gate import Check, run_check
from bench.files import write_text
from bench.reporting.formats import Panel, Table
from bench.workspace import Location, keep_out_of_git


def check(update: bool = False, seed: int = 0, workspace: Location = ".") -> Check:
    """Measure anew and compare with the baseline or, with `update`, replace it. Writes `reports/check/summary.md`."""
    result = run_check(update, seed, workspace)
    keep_out_of_git(result.folder, "summary.md")
    write_text(result.folder / "summary.md", summary(result).render("md"))
    return result


def summary(result: Check) -> Table:
    def number(value: float | None) -> str:
        return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"

    rows = [
        [
            "FAIL" if each.fails else "ok",
            each.layer,
            each.subject,
            each.figure,
            number(each.baseline),
            number(each.now),
            each.why,
        ]
        for each in sorted(result.findings, key=lambda each: not each.fails)
    ]
    failures = sum(each.fails for each in result.findings)
    outcome = "passed" if result.passed else "failed"
    caption = f"bench check {outcome}: {result.compared:,} figures measured, {failures:,} wrong."
    panel = Panel("", ["", "Layer", "Model", "Figure", "Baseline", "Now", "It"], rows, range(4, 6))
    advice = "If a change is meant, accept it with 'bench check --update' and commit the baseline."
    return Table([caption], [panel] if rows else [], [] if result.passed else [advice])
