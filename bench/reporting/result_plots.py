"""Figures of a study's scores."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.papers.metrics import CONFIDENCE, METRICS
from bench.reporting.figures import COLOURS, draw_confusion, line_style, plain, shortened, study_figure
from bench.scoring.confusion import Confusion
from bench.studies import caveats
from bench.studies.intervals import estimate
from bench.studies.results import Study
from bench.studies.values import values_of

MOST_CLASSES = 11
MARKERS = "osD^v"


def _confusion_of(study: Study, row: str) -> Confusion:
    return Confusion.from_json(study.runs(row)[0].confusion, len(study.data.classes))


def _commonest(study: Study, row: str) -> tuple[list[int], str]:
    """The labels of the classes to draw, and what a caption must say of the others."""
    objects = _confusion_of(study, row).by_true[:-1]
    labels = sorted(label for label in np.argsort(-objects, kind="stable")[:MOST_CLASSES].tolist() if objects[label])
    left_out = int(np.count_nonzero(objects)) - len(labels)
    return labels, f" The {left_out:,} rarest classes are not drawn." if left_out else ""


def _panels(figure: Figure, count: int, columns: int) -> list[Axes]:
    return [figure.add_subplot(math.ceil(count / columns), columns, index + 1) for index in range(count)]


def precision_recall(study: Study, name: str) -> Figure:
    rows = study.drawn_rows(name)
    labels, caption = _commonest(study, rows[0])
    classes = [study.data.classes[label] for label in labels]
    panels = {}
    if len(classes) > 1:
        panels["Mean over the classes"] = list(study.runs(rows[0])[0].precision)
    for each in classes:
        panels[f"{shortened(each)} "] = [each]
    columns = min(4, len(panels))
    size = max(3, 2.1 * columns) + 1.6, 1.0 + 2.2 * math.ceil(len(panels) / columns)
    figure = study_figure(study, name, f" Each curve is the envelope, as a mean over seeds.{caption}", *size)
    for axes, (title, own) in zip(_panels(figure, len(panels), columns), panels.items(), strict=True):
        lines = []
        for index, row in enumerate(rows):
            curve = np.mean([run.precision[each] for run in study.runs(row) for each in own], axis=0)
            lines += axes.step(np.linspace(0, 1, len(curve)), curve, **line_style(index), linewidth=1.2)
        axes.set(title=title, xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
        plain(axes)
    figure.legend(lines, rows, loc="outside right center", frameon=False, handlelength=3.5)
    return figure


def confusion(study: Study, name: str) -> Figure:
    rows = study.drawn_rows(name)
    labels, caption = _commonest(study, rows[0])
    caption += f" The first seed, at IoU 0.5 and a score of {CONFIDENCE} or more. Shading is the share of a row."
    side, columns = 1.9 + 0.4 * max(3, len(labels)), min(2, len(rows))
    figure = study_figure(
        study, name, caption, max(5.5, side * columns + 0.6), side * math.ceil(len(rows) / columns) + 1
    )
    for axes, row in zip(_panels(figure, len(rows), columns), rows, strict=True):
        draw_confusion(axes, _confusion_of(study, row), labels, study.data.classes)
        axes.set_title(row)
    return figure


def tradeoff(study: Study, name: str) -> Figure:
    rows = {label: study.rows[label] for label in study.drawn_rows(name)}
    timed = {f"{each.hardware}, {each.precision}" for row in rows.values() if (each := row.latency)}
    has_intervals = any(len(row.runs) >= 3 for row in rows.values())
    caption = (
        " Bars are 95% intervals over seeds."
        if has_intervals
        else " With so few seeds, a gain cannot be told from noise."
    )
    caption += f" Time is the median for one image, with NMS ({'; '.join(sorted(timed))})."
    caption = " ".join([caption, *caveats.classes_at_zero(study, list(rows), study.stored.protocol)])
    figure = study_figure(study, name, caption, 8.5, 4.2)
    by_cost, by_time = figure.subplots(1, 2, sharey=True)
    handles = []
    for index, row in enumerate(rows.values()):
        mean, margin = estimate([100 * each for each in values_of(row, METRICS["mAP50"], study.stored.protocol)])
        marker, colour = divmod(index, len(COLOURS))
        places = {
            by_time: row.latency.median_ms if row.latency else np.nan,
            by_cost: (row.trained_cost and row.trained_cost.gflops) or np.nan,
        }
        for axes, across in places.items():
            axes.errorbar(across, mean, margin, color=COLOURS[colour], capsize=2, linewidth=0.8)
            (handle,) = axes.plot(across, mean, MARKERS[marker % len(MARKERS)], color=COLOURS[colour])
        handles.append(handle)
    by_cost.set(xlabel="GFLOPs of the scored model", ylabel=f"mAP50 ({study.stored.protocol}), %")
    by_time.set(xlabel="Time for one image, ms")
    for axes in (by_cost, by_time):
        axes.margins(0.1)
        axes.locator_params(axis="x", nbins=5)
        plain(axes)
    figure.legend(handles, list(rows), loc="outside right center", frameon=False)
    return figure
