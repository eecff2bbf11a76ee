"""Curves by epoch. A line is the mean over seeds, and its band spans them."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bench.reporting.figures import line_style, plain, study_figure
from bench.studies.results import Study

BAND = " A band spans the seeds."
CURVES = {
    "box": "Box loss",
    "objectness": "Objectness loss",
    "class": "Class loss",
    "dfl": "Distribution focal loss",
    "l1": "L1 loss",
    "P": "Precision, %",
    "R": "Recall, %",
    "AP50": "mAP50, %",
}
ON_VAL = " Scores are on the val split, under the yolov5 protocol."


def _draw(axes: Axes, study: Study, labels: dict[str, str], term: str) -> None:
    for index, (row, label) in enumerate(labels.items()):
        histories = [run.history for run in study.runs(row)]
        if term not in histories[0][0]:
            continue
        epochs = np.arange(1, min(map(len, histories)) + 1)
        values = np.array([[history[epoch - 1][term] for epoch in epochs] for history in histories])
        values, style = values * (100 if term in ("P", "R", "AP50") else 1), line_style(index)
        axes.plot(epochs, values.mean(axis=0), **style, marker="o" if len(epochs) <= 20 else "", ms=2.5, label=label)
        if len(histories) > 1:
            axes.fill_between(epochs, values.min(axis=0), values.max(axis=0), color=style["color"], alpha=0.15, lw=0)
    axes.set_xlabel("Epoch")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    plain(axes)


def _legend(axes: Axes) -> None:
    if axes.lines:
        axes.legend(frameon=False, handlelength=3.5)


def _labels(study: Study, name: str) -> tuple[dict[str, str], str]:
    """Each drawn row's label, and what the caption must say of them."""
    layout = study.stored.plots[name]
    with_results = study.drawn_rows(name)
    rows = [row for row in with_results if study.runs(row)[0].history]
    names = {row: label for label, row in layout.curves.items()}
    absent = [names.get(row, row) for row in layout.rows if row not in with_results]
    caption = BAND if any(len(study.runs(row)) > 1 for row in rows) else ""
    if absent:
        caption += f" Not run: {', '.join(absent)}."
    if without_curves := [row for row in with_results if row not in rows]:
        caption += f" Trained elsewhere, with no curves here: {', '.join(without_curves)}."
    if not (absent and names):
        return {row: names.get(row, row) for row in rows}, caption

    others = [row for row in study.trained_rows if row not in rows and study.runs(row)[0].history]
    labels = {row: f"Row {row}: {names.get(row) or '+'.join(study.rows[row].changes)}" for row in (*rows, *others)}
    caption += " Any other trained rows are drawn as well; one with other heads is assigned other boxes."
    return labels, caption


def loss(study: Study, name: str) -> Figure:
    """Each run's own box loss, and beside it the same runs on one yardstick."""
    labels, caption = _labels(study, name)
    caption = f" Where the losses are different functions, only the right panel can rank them.{caption}"
    if claim := study.stored.plots[name].claim:
        caption = f" The paper reports: {claim}.{caption}"
    figure = study_figure(study, name, caption, 8, 4.2)
    panels = (
        ("box", "Each run's own loss", "Box loss in training"),
        ("1-iou", "On one yardstick", "1 − IoU of the assigned boxes in training"),
    )
    for axes, (term, title, quantity) in zip(figure.subplots(1, 2), panels, strict=True):
        _draw(axes, study, labels, term)
        axes.set(title=title, ylabel=quantity)
    _legend(figure.axes[0])
    return figure


def map50(study: Study, name: str) -> Figure:
    labels, caption = _labels(study, name)
    figure = study_figure(study, name, ON_VAL + caption, 6, 4.2)
    axes = figure.subplots()
    _draw(axes, study, labels, "AP50")
    axes.set_ylabel(CURVES["AP50"])
    _legend(axes)
    return figure


def curves(study: Study, name: str) -> Figure:
    labels, caption = _labels(study, name)
    recorded = {term for row in labels for term in study.runs(row)[0].history[0]}
    terms = [term for term in CURVES if term in recorded]  # each family has loss terms of its own
    lines = max(1, math.ceil(len(terms) / 3))
    figure = study_figure(study, name, f" Losses are in training.{ON_VAL}{caption}", 8, 1 + 2.2 * lines)
    for place, term in enumerate(terms, start=1):
        axes = figure.add_subplot(lines, 3, place)
        _draw(axes, study, labels, term)
        axes.set_title(CURVES[term])
    if terms:
        _legend(figure.axes[0])
    return figure
