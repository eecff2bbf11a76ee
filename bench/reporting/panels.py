"""Lays out the cells of a study's tables."""

from bench.papers.metrics import metric_named
from bench.reporting.formats import Panel
from bench.studies.results import Study
from bench.studies.results_format import Cost, RowResults, StudyTable
from bench.studies.values import protocol_of
from bench.studies.verdicts import Cell, departures, metrics_of

Grid = dict[tuple[str, str, str | None], Cell]  # by row, metric, and the row over which it is a gain


def _measured(cell: Cell | None) -> str:
    if cell is None:
        return ""
    if cell.measured is None:
        return "-" if cell.kind == "value" else ""
    metric, (mean, margin) = metric_named(cell.metric), cell.measured
    text = f"{mean / metric.unit:{'+' if cell.kind == 'gain' else ''}z.{metric.digits}f}"
    mark = "†" if cell.kind == "gain" and cell.measured.excludes_zero else ""
    return text if margin is None else f"{text}±{margin / metric.unit:.{metric.digits}f}{mark}"


def _claimed(cell: Cell | None) -> str:
    if cell is None or cell.claim is None:
        return ""
    return f"+{cell.claim}" if cell.kind == "gain" and cell.claim[0].isdigit() else cell.claim


def of_rows(study: Study, layout: StudyTable, found: list[Cell], protocol: str) -> list[Panel]:
    """The scores, the counts, and the claims that those two do not show or that have a verdict."""
    at: Grid = {(cell.row, cell.metric, cell.over): cell for cell in found}
    first = layout.rows[0]
    metrics = metrics_of(study, layout, protocol)
    panels = []
    # Without a paper there is no other scale, and one panel holds all.
    counts = [name for name in metrics if metric_named(name).is_count and study.is_a_papers]
    if study.stored.data or not counts:
        what = "AP50" if "classes" in layout.metrics else "Scores"
        title = f"{what} in percent, and gains in points over {first}."
        if reasons := departures(study, layout, protocol):
            title += f" They are not comparable with the paper's: {'; '.join(reasons)}."
        scores = {name: _heading(study, name, protocol) for name in metrics if name not in counts}
        panels.append(_grid(title, study, layout, at, layout.rows, scores))
    if counts and any(study.rows[row].cost for row in layout.rows):
        panels.append(_counts(study, layout, at, counts))
    is_shown = {cell: cell.metric in metrics and cell.over in (None, first) for cell in found if cell.claim}
    if rest := [
        cell for cell, shown in is_shown.items() if not shown or cell.verdict not in ("not run", "not comparable")
    ]:
        panels.append(claims("Claims", layout, rest))
    return panels


def _heading(study: Study, name: str, protocol: str) -> str:
    """It names the protocol, where another stands in for the table's."""
    metric = metric_named(name)
    giver = protocol_of(metric, protocol, study.all_runs)
    return metric.heading if metric.protocol or giver == protocol else f"{metric.heading} ({giver})"


def _grid(title: str, study: Study, layout: StudyTable, at: Grid, rows: list[str], metrics: dict[str, str]) -> Panel:
    """Three columns for each metric and its heading: our value, our gain, and the paper's of either.

    A table of classes lies on its side.
    """

    def texts(row: str, metric: str) -> list[str]:
        value, gain = at[row, metric, None], at.get((row, metric, layout.rows[0]))
        mark = "*" if value.claim and metric in layout.derived.get(row, ()) else ""
        return [_measured(value), _measured(gain), f"{_claimed(value)}{mark} {_claimed(gain)}".strip()]

    best = {(row, metric) for metric in metrics for row in _best_rows(at, rows, metric)}
    is_of_scores = not all(metric_named(name).is_count for name in metrics)
    labels = [f"{row} (stale)" if is_of_scores and study.is_stale(row) else row for row in rows]
    if "classes" in layout.metrics:
        corner, groups, starts = ["Class"], labels, [[heading] for heading in metrics.values()]
        keys = [[(row, metric) for row in rows] for metric in metrics]
    else:
        corner, groups = ["Row", "Changes"], list(metrics.values())
        starts = [[label, _about(study.rows[row])] for label, row in zip(labels, rows, strict=True)]
        keys = [[(row, metric) for metric in metrics] for row in rows]
        if len({about for _, about in starts}) == 1 or not study.is_a_papers:
            corner, starts = corner[:1], [start[:1] for start in starts]

    cells = [[texts(*key) for key in line] for line in keys]
    columns = [
        (group, part)
        for group in range(len(groups))
        for part in range(3)
        if not part or any(line[group][part] for line in cells)
    ]
    header = [*corner, *((groups[group], "gain", "paper")[part] for group, part in columns)]
    body = [
        [*start, *(line[group][part] for group, part in columns)] for start, line in zip(starts, cells, strict=True)
    ]
    bold = {
        (line, len(corner) + column)
        for line in range(len(keys))
        for column, (group, part) in enumerate(columns)
        if not part and keys[line][group] in best
    }
    return Panel(title, header, body, range(len(corner), len(header) + 2), frozenset(bold))


def _best_rows(at: Grid, rows: list[str], name: str) -> list[str]:
    """As printed, so that rows which look equal are treated alike. Where all are equal, none is best."""
    metric = metric_named(name)
    printed = {
        row: round(each.mean / metric.unit, metric.digits) for row in rows if (each := at[row, name, None].measured)
    }
    if len(set(printed.values())) < 2:
        return []
    best = (min if metric.is_lower_better else max)(printed.values())
    return [row for row, value in printed.items() if value == best]


def _about(row: RowResults) -> str:
    if row.model:
        return "+".join(row.changes) or "baseline"
    return "attached" if row.runs else "competitor"


def _counts(study: Study, layout: StudyTable, at: Grid, metrics: list[str]) -> Panel:
    costs = {label: cost for label in layout.rows if (cost := study.rows[label].cost)}
    first = next(iter(costs))
    trained = study.rows[first].trained_cost
    title = f"Cost at the paper's own scale: {study.stored.base}, {_scale(study, layout, costs[first])}."
    headings = {name: metric_named(name).heading for name in metrics}
    if trained is None or trained == costs[first]:
        return _grid(title, study, layout, at, list(costs), headings)

    title += f" The last two columns are the models that were scored: {_scale(study, layout, trained)}."
    panel = _grid(title, study, layout, at, list(costs), headings)
    panel.header.extend(["Scored: params (M)", "GFLOPs"])
    for texts, label in zip(panel.rows, costs, strict=True):
        scored = study.rows[label].trained_cost
        texts += [f"{scored.params / 1e6:.3f}", f"{scored.gflops:.3f}"] if scored else ["", ""]
    return panel


def _scale(study: Study, layout: StudyTable, cost: Cost) -> str:
    sweep = study.sweep_of(layout)
    size = "each row's size" if sweep and sweep.key == "size" else f"{cost.size} px"
    return f"{size}, {cost.classes} class{'' if cost.classes == 1 else 'es'}"


def claims(title: str, layout: StudyTable, found: list[Cell]) -> Panel:
    def subject(cell: Cell) -> str:
        heading = metric_named(cell.metric).heading
        if cell.over is None:
            return heading
        return f"{heading} gain" if cell.over == layout.rows[0] else f"{heading} gain over {cell.over}"

    def why(cell: Cell) -> str:
        """What holds for every score stands once, under the table."""
        is_common = cell.verdict == "not comparable" and metric_named(cell.metric).source not in ("latency", "data")
        return "" if is_common else cell.reason

    rows = [[cell.row, subject(cell), _claimed(cell), _measured(cell), cell.verdict or "", why(cell)] for cell in found]
    header = ["Row", "Claim", "Paper", "Measured", "Verdict", "Why"][: 6 if any(row[5] for row in rows) else 5]
    return Panel(title, header, [row[: len(header)] for row in rows], range(2, 4))


def data(study: Study, layout: StudyTable, found: list[Cell]) -> Panel:
    name = study.stored.data.name if study.stored.data else "Measured"
    rows = [
        [metric_named(cell.metric).heading, _measured(cell), _claimed(cell), (cell.claim and cell.verdict) or ""]
        for cell in found
    ]
    return Panel("Over all splits.", ["", name, f"The paper, on {layout.data}", "Verdict"], rows, range(1, 3))


def strides(layout: StudyTable) -> Panel:
    header = ["Object (px)", *(f"{level} (stride {stride})" for level, stride in layout.strides.items())]
    rows = [[str(side), *(f"{side / stride:g}" for stride in layout.strides.values())] for side in layout.sides]
    return Panel("In cells. This is arithmetic, and needs no run.", header, rows, range(len(header)))
