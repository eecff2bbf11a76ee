"""Lays out the cells of a study's tables."""

from bench.papers.metrics import metric_named
from bench.phrases import listed
from bench.reporting.formats import Panel
from bench.studies.cells import Cell, metrics_of
from bench.studies.comparability import departures, is_for_other_data, is_rebuilt
from bench.studies.findings import Finding
from bench.studies.results import Study
from bench.studies.results_format import Cost, RowResults, StudyTable
from bench.studies.values import protocol_of

PARTS = ("", "gain", "finding", "paper")  # the columns of one metric; the first has its heading

Grid = dict[tuple[str, str, str | None], Cell]  # by row, metric, and the row over which it is a gain


def _measured(cell: Cell | None, with_margin: bool = True) -> str:
    if cell is None:
        return ""
    if cell.measured is None:
        return "-" if cell.kind == "value" else ""
    metric, (mean, margin) = metric_named(cell.metric), cell.measured
    text = f"{mean / metric.unit:{'+' if cell.kind == 'gain' else ''}z.{metric.digits}f}"
    return f"{text}±{margin / metric.unit:.{metric.digits}f}" if with_margin and margin is not None else text


def _found(finding: Finding | None) -> str:
    if finding is None or finding.contrast is None:
        return ""
    mark = "†" if finding.gain.excludes_zero else ""
    return f"{finding.outcome} {100 * finding.mean:+z.1f}±{100 * finding.contrast.margin:.1f}{mark}"


def claimed(cell: Cell | None) -> str:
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
        if (reasons := departures(study, layout, protocol)) and not is_for_other_data(study, layout):
            title += f" They are not comparable with the paper's: {'; '.join(reasons)}."
        scores = {name: _heading(study, name, protocol) for name in metrics if name not in counts}
        panels.append(_grid(title, study, layout, at, layout.rows, scores))
    if counts and any(study.rows[row].cost for row in layout.rows):
        panels.append(_counts(study, layout, at, counts))
    rest = []
    for cell in found:
        is_shown = cell.metric in metrics and cell.over in (None, first)
        if cell.claim and not (is_shown and cell.verdict.name in ("not run", "not comparable")):
            rest.append(cell)
    if rest:
        panels.append(claims("Claims", study, layout, rest))
    return panels


def _heading(study: Study, name: str, protocol: str) -> str:
    """It names the protocol, where another stands in for the table's."""
    metric = metric_named(name)
    giver = protocol_of(metric, protocol, study.all_runs)
    return metric.heading if metric.protocol or giver == protocol else f"{metric.heading} ({giver})"


def _grid(title: str, study: Study, layout: StudyTable, at: Grid, rows: list[str], metrics: dict[str, str]) -> Panel:
    """For each metric and its heading: our value, our gain, our finding, and the paper's value or gain.

    A table of classes lies on its side.
    """

    def texts(row: str, metric: str) -> list[str]:
        value, gain = at[row, metric, None], at.get((row, metric, layout.rows[0]))
        mark = "*" if value.claim and metric in layout.derived.get(row, ()) else ""
        finding = _found(gain.finding) if gain and metric == study.stored.primary_metric else ""
        paper = f"{claimed(value)}{mark} {claimed(gain)}".strip()
        # A gain has one interval: that of its finding, if it has one.
        return [_measured(value), _measured(gain, with_margin=not finding), finding, paper]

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
        for part in range(len(PARTS))
        if not part or any(line[group][part] for line in cells)
    ]
    header = [*corner, *(PARTS[part] or groups[group] for group, part in columns)]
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
    if row.function:
        return row.function
    return "attached" if row.runs else "competitor"


def _counts(study: Study, layout: StudyTable, at: Grid, metrics: list[str]) -> Panel:
    costs = {label: cost for label in layout.rows if (cost := study.rows[label].cost)}
    first = next(iter(costs))
    # A cost that was stated at another scale has a place among those of the scored models.
    rows = [label for label in layout.rows if label in costs or study.rows[label].trained_cost]
    trained = study.rows[first].trained_cost
    title = f"Cost at the paper's own scale: {study.stored.base}, {_scale(study, layout, costs[first])}."
    headings = {name: metric_named(name).heading for name in metrics}
    if trained is None or trained == costs[first]:
        return _grid(title, study, layout, at, list(costs), headings)

    title += f" The last two columns are the models that were scored: {_scale(study, layout, trained)}."
    panel = _grid(title, study, layout, at, rows, headings)
    panel.header.extend(["Scored: params (M)", "GFLOPs"])
    for texts, label in zip(panel.rows, rows, strict=True):
        for key in ("params", "gflops"):
            count = getattr(study.rows[label].trained_cost, key, None)
            texts.append("" if count is None else f"{count / metric_named(key).unit:.3f}")
    return panel


def _scale(study: Study, layout: StudyTable, cost: Cost) -> str:
    sweep = study.sweep_of(layout)
    size = "each row's size" if sweep and sweep.key == "size" else f"{cost.size} px"
    return f"{size}, {cost.classes} class{'' if cost.classes == 1 else 'es'}"


def _subject(cell: Cell, layout: StudyTable) -> str:
    heading = metric_named(cell.metric).heading
    if cell.over is None:
        return heading
    return f"{heading} gain" if cell.over == layout.rows[0] else f"{heading} gain over {cell.over}"


def claim_in_full(cell: Cell, layout: StudyTable) -> list[str]:
    """Its row, its subject, the paper's number, ours, our finding, and the reason for the verdict."""
    finding = _found(cell.finding)
    return [cell.row, _subject(cell, layout), claimed(cell), _measured(cell), finding, cell.verdict.reason]


def claims(title: str, study: Study, layout: StudyTable, found: list[Cell]) -> Panel:
    def why(cell: Cell) -> str:
        """What holds for every score stands once, under the table."""
        is_common = cell.verdict.name == "not comparable" and metric_named(cell.metric).is_score
        if is_common and not is_rebuilt(study, layout):
            return f"no result for {listed(cell.missing)}" if cell.missing else ""
        return cell.verdict.reason

    columns = {
        "Row": [cell.row for cell in found],
        "Claim": [_subject(cell, layout) for cell in found],
        "Paper": [claimed(cell) for cell in found],
        "Measured": [_measured(cell) for cell in found],
        "Verdict": [cell.verdict.name or "" for cell in found],
    }
    optional = {
        f"Our finding ({study.stored.primary_metric})": [_found(cell.finding) for cell in found],
        "Why": [why(cell) for cell in found],
    }
    columns |= {heading: texts for heading, texts in optional.items() if any(texts)}
    return Panel(title, list(columns), [list(row) for row in zip(*columns.values(), strict=True)], range(2, 4))


def data(study: Study, layout: StudyTable, found: list[Cell]) -> Panel:
    name = study.stored.data.name if study.stored.data else "Measured"
    rows = [
        [metric_named(cell.metric).heading, _measured(cell), claimed(cell), (cell.claim and cell.verdict.name) or ""]
        for cell in found
    ]
    return Panel("Over all splits.", ["", name, f"The paper, on {layout.data}", "Verdict"], rows, range(1, 3))


def strides(layout: StudyTable) -> Panel:
    header = ["Object (px)", *(f"{level} (stride {stride})" for level, stride in layout.strides.items())]
    rows = [[str(side), *(f"{side / stride:g}" for stride in layout.strides.values())] for side in layout.sides]
    return Panel("In cells. This is arithmetic, and needs no run.", header, rows, range(len(header)))
