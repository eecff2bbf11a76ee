"""The tables and figures of a study: the paper's own, and those that any study can have."""

from msgspec.structs import asdict, replace

from bench.papers.figures import FIGURES
from bench.papers.paper import PlotLayout
from bench.studies.plan import StudyPlan
from bench.studies.results_format import StudyPlot, StudyTable


def tables(plan: StudyPlan) -> dict[str, StudyTable]:
    """Each with the set that the paper used for it, and why this study cannot be held against it."""
    tables = {}
    for name, layout in plan.paper.tables.items():
        data = layout.data or plan.paper.data
        fields = asdict(replace(layout, data=data))
        tables[name] = StudyTable(**fields, departures=plan.departures(data), has_its_data=plan.has_data(data))
    return tables


def plots(plan: StudyPlan) -> dict[str, StudyPlot]:
    """By default a figure shows the baseline and the full model. A paper leaves one out by setting it to null."""
    paper = plan.paper
    every_row = [label for label in paper.trainable_rows if not paper.rows[label].swept]
    pair = list(dict.fromkeys([every_row[0], paper.full_model]))
    defaults = {name: PlotLayout(figure.title) for name, figure in FIGURES.items() if figure.title}

    plots = {}
    for name, layout in (defaults | paper.plots).items():
        if layout is not None:
            rows = layout.rows or (every_row if FIGURES[name].of_every_row else pair)
            fields = asdict(replace(layout, rows=rows))
            plots[name] = StudyPlot(**fields, has_its_data=plan.has_data(layout.data or paper.data))
    for name, sweep in paper.sweeps.items():
        table = paper.tables[name]
        plots[name] = StudyPlot(table.title, rows=table.rows, has_its_data=plan.has_data(paper.data), sweep=sweep)
    return plots
