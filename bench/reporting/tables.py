"""A paper's tables: what we measured, beside what it reported."""

from typing import Any

from bench.errors import unknown
from bench.reporting.formats import Panel, Table
from bench.studies.results import Study, find_study
from bench.studies.verdicts import METRICS, Cell, cells, departures
from bench.workspace import Location


def table(
    name: str,
    paper: str | None = None,
    study: str | None = None,
    protocol: str | None = None,
    workspace: Location = ".",
) -> Table:
    """One of a paper's tables, or `claims`, from the latest study that fits."""
    return table_of(find_study(paper, study, workspace), name, protocol)


def table_names(study: Study) -> list[str]:
    return [*study.results["tables"], "claims"]


def table_of(study: Study, name: str, protocol: str | None = None) -> Table:
    if name not in table_names(study):
        raise unknown("table", name, table_names(study))
    protocol, layouts = protocol or study.results["protocol"], study.results["tables"]
    if name == "claims":
        claims = {each: [c for c in cells(study, layouts[each], protocol) if c.claim] for each in layouts}
        return Table(
            [f"{study.results['paper']}: the paper's claims.", study.caption(protocol)],
            [_claims(layouts[each]["title"], found) for each, found in claims.items()],
            [f"Not comparable, because {reason}." for reason in departures(study, protocol)],
            [_record(study, each, protocol, cell) for each, found in claims.items() for cell in found],
        )

    layout = layouts[name]
    found = cells(study, layout, protocol)
    scores, counts = ([cell for cell in found if METRICS[cell.metric].is_count == wanted] for wanted in (False, True))
    panels = [_scores(study, layout, scores, protocol)] if study.results["data"] else []
    panels.append(_counts(study, layout, counts))
    if judged := [cell for cell in found if cell.claim and cell.verdict not in ("not run", "not comparable")]:
        panels.append(_claims("The claims that this study can judge", judged))
    caption = [f"{study.results['paper']}: {layout['title']}.", study.caption(protocol)]
    return Table(caption, panels, _notes(study, layout, protocol), [_record(study, name, protocol, c) for c in found])


def _measured(cell: Cell | None) -> str:
    if cell is None:
        return ""
    if cell.measured is None:
        return "-" if cell.kind == "value" else ""
    metric, (mean, margin) = METRICS[cell.metric], cell.measured
    digits = 2 if metric.is_count else 1
    text = f"{mean / metric.unit:{'+' if cell.kind == 'gain' else ''}z.{digits}f}"
    return text if margin is None else f"{text}±{margin / metric.unit:.1f}"


def _claimed(cell: Cell | None) -> str:
    if cell is None or cell.claim is None:
        return ""
    return f"+{cell.claim}" if cell.kind == "gain" and cell.claim[0].isdigit() else cell.claim


def _grid(layout: dict[str, Any], found: list[Cell]) -> tuple[list[str], list[list[str]]]:
    """Three columns a metric: our value, our gain, and the paper's of either."""
    metrics = list(dict.fromkeys(cell.metric for cell in found))
    at = {(cell.row, cell.metric, cell.kind): cell for cell in found}

    def columns(row: str, metric: str) -> list[str]:
        value, gain = at[row, metric, "value"], at.get((row, metric, "gain"))
        mark = "*" if metric in layout.get("derived", {}).get(row, ()) else ""
        return [_measured(value), _measured(gain), f"{_claimed(value)}{mark} {_claimed(gain)}".strip()]

    header = [heading for metric in metrics for heading in (METRICS[metric].heading, "gain", "paper")]
    return header, [[text for metric in metrics for text in columns(row, metric)] for row in layout["rows"]]


def _panel(title: str, study: Study, layout: dict[str, Any], header: list[str], grid: list[list[str]]) -> Panel:
    rows = [
        [row, "+".join(study.results["rows"][row]["changes"]) or "baseline", *texts]
        for row, texts in zip(layout["rows"], grid, strict=True)
    ]
    return Panel(title, ["Row", "Changes", *header], rows, range(2, 2 + len(header)))


def _scores(study: Study, layout: dict[str, Any], found: list[Cell], protocol: str) -> Panel:
    title = f"Scores in percent, and gains in points over row {layout['rows'][0]}."
    if reasons := departures(study, protocol):
        title += f" They are not comparable with the paper's: {'; '.join(reasons)}."
    return _panel(title, study, layout, *_grid(layout, found))


def _counts(study: Study, layout: dict[str, Any], found: list[Cell]) -> Panel:
    header, grid = _grid(layout, found)
    rows = [study.results["rows"][row] for row in layout["rows"]]
    cost, trained = rows[0]["cost"], rows[0]["trained_cost"]
    title = f"Cost at the paper's own scale: {study.results['base']}, {_scale(cost)}."
    if trained not in (None, cost):
        title += f" The last two columns are the models that were scored: {_scale(trained)}."
        header += ["Scored: params (M)", "GFLOPs"]
        for texts, row in zip(grid, rows, strict=True):
            texts += [f"{row['trained_cost']['params'] / 1e6:.3f}", f"{row['trained_cost']['gflops']:.3f}"]
    return _panel(title, study, layout, header, grid)


def _scale(cost: dict[str, Any]) -> str:
    return f"{cost['size']} px, {cost['classes']} class{'' if cost['classes'] == 1 else 'es'}"


def _claims(title: str, claims: list[Cell]) -> Panel:
    rows = [
        [
            cell.row,
            METRICS[cell.metric].heading + (" gain" if cell.kind == "gain" else ""),
            _claimed(cell),
            _measured(cell),
            cell.verdict or "",
            "" if cell.verdict == "not comparable" else cell.reason,
        ]
        for cell in claims
    ]
    return Panel(title, ["Row", "Claim", "Paper", "Measured", "Verdict", "Why"], rows, range(2, 4))


def _notes(study: Study, layout: dict[str, Any], protocol: str) -> list[str]:
    results, data, notes = study.results, study.results["data"], []
    if data:
        runs = [run for row in layout["rows"] for run in study.runs(row)]
        if absent := [row for row in layout["rows"] if not study.runs(row)]:
            notes.append(f"Not run: {', '.join(absent)}.")
        if any(run["seed"] >= 2 for run in runs):
            notes.append("± is half of a 95% t interval. It covers the noise between seeds, and nothing else.")
        elif runs:
            notes.append("With fewer than three seeds, a gain cannot be told from noise.")
        if data["other_version"]:
            notes.append(data["other_version"])
        if data["also_in_val"]:
            notes.append(
                f"Checkpoints were chosen on {data['also_in_val']:,} of the scored images, which flatters them."
            )
        if data["also_in_train"]:
            notes.append(f"{data['also_in_train']:,} of the scored images are also training images.")
        if over_cap := max((run["over_cap"][protocol] for run in runs), default=0):
            notes.append(f"The protocol's cap left up to {over_cap:,} of a run's lowest-scored detections unscored.")
        changed = [f"{key}={entry['value']}" for key, entry in results["recipe"].items() if entry["source"] == "user"]
        notes += [f"Set by the user: {', '.join(changed)}."] if changed else []
        notes.append("A paper's cell is empty where its text gives no number; * marks one that we derived from two.")
    uncounted = sorted({name for row in layout["rows"] for name in results["rows"][row]["cost"]["uncounted"]})
    return [*notes, *layout.get("notes", ()), f"{results['cost_convention']}. Not counted: {', '.join(uncounted)}."]


def _record(study: Study, name: str, protocol: str, cell: Cell) -> dict[str, Any]:
    data = study.results["data"] or {}
    return {
        "paper": study.results["paper"],
        "table": name,
        "row": cell.row,
        "metric": cell.metric,
        "kind": cell.kind,
        "measured": cell.measured.mean if cell.measured else None,
        "margin": cell.measured.margin if cell.measured else None,
        "reported": cell.reported,
        "direction": "higher" if cell.claim == "higher" else None,
        "verdict": cell.verdict,
        "reason": cell.reason,
        "study": study.name,
        "data": data.get("name"),
        "split": data.get("split"),
        "protocol": protocol,
    }
