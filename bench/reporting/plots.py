"""A paper's figures, as PNG and PDF."""

from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bench.errors import InputError, unknown
from bench.reporting.figures import COLOURS, DASHES, save
from bench.studies.results import Study, find_study
from bench.workspace import Location


def plot(name: str, paper: str | None = None, study: str | None = None, workspace: Location = ".") -> list[Path]:
    """Draw one of a paper's figures from the latest study that fits, and return its files."""
    return plot_of(find_study(paper, study, workspace), name)


def plot_of(study: Study, name: str) -> list[Path]:
    if name not in study.results["plots"]:
        raise unknown("plot", name, study.results["plots"])
    if not study.results["data"]:
        raise InputError(f"There is nothing to plot. {study.caption()}")
    return save(lambda: {"loss": loss_figure}[name](study), study.folder, name)


def loss_figure(study: Study) -> Figure:
    """The paper's figure of box losses, and beside it the same runs on one yardstick."""
    layout, rows = study.results["plots"]["loss"], study.results["rows"]
    curves = {label: row for label, row in layout["curves"].items() if study.runs(row)}
    caption = (
        f"{study.caption()} The paper reports: {layout['claim']}. Each loss is another function, so only the "
        "right panel can rank them."
    )
    if absent := [label for label in layout["curves"] if label not in curves]:
        caption += f" Not run: {', '.join(absent)}."
        caption += " Any other trained rows are drawn as well; one with other heads is assigned other boxes."
        others = (row for row in rows if study.runs(row) and row not in curves.values())
        curves = {f"Row {row}: {label}": row for label, row in curves.items()}
        curves |= {f"Row {row}: {'+'.join(rows[row]['changes'])}": row for row in others}

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    figure.suptitle(f"{study.results['paper']}: {layout['title']}", fontweight="bold")
    figure.supxlabel(fill(caption, 135), fontsize=7.5, x=0.01, horizontalalignment="left")
    panels = (
        ("box", "As in the paper: each run's own loss", "Box loss in training"),
        ("1-iou", "On one yardstick", "1 − IoU of the assigned boxes in training"),
    )
    for axes, (term, title, quantity) in zip(figure.subplots(1, 2), panels, strict=True):
        for index, (label, row) in enumerate(curves.items()):
            histories = [run["history"] for run in study.runs(row)]
            epochs = np.arange(1, min(map(len, histories)) + 1)
            values = np.array([[history[epoch - 1][term] for epoch in epochs] for history in histories])
            colour, marker = COLOURS[index % len(COLOURS)], "o" if len(epochs) <= 20 else ""
            axes.plot(epochs, values.mean(axis=0), DASHES[index % 4], color=colour, marker=marker, ms=2.5, label=label)
            if len(histories) > 1:  # the band spans the seeds
                axes.fill_between(epochs, values.min(axis=0), values.max(axis=0), color=colour, alpha=0.15, lw=0)
        axes.set(title=title, xlabel="Epoch", ylabel=quantity)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, handlelength=3.5)
    return figure
