"""Figures of a study's data: its box sizes, and example images under detections or Grad-CAM."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from bench.papers.metrics import CONFIDENCE
from bench.reporting.dataset_plots import draw_sizes
from bench.reporting.figures import shortened, study_figure
from bench.studies.results import Study

BOXES = {"hits": "#00E5A0", "false alarms": "#FF5A36", "missed": "#FFE119"}
TRUTH = "#56B4E9"
PANEL = 2.7  # inches


def sizes(study: Study, name: str) -> Figure:
    data, arrays = study.data, study.arrays
    figure = study_figure(study, name, "", 9, 7.2, f"{data.name}, over all splits: {len(arrays['label']):,} boxes.")
    draw_sizes(figure, data.classes, arrays["label"], arrays["size"], arrays["image_area"])
    return figure


def _sheet(study: Study, name: str, caption: str, shown: list[int], columns: list[str]) -> tuple[Figure, np.ndarray]:
    """One line of panels for each image."""
    examples = [study.data.examples[str(index)] for index in shown]
    heights = [np.clip(height / width, 0.4, 1.4) for _, width, height in examples]
    figure = study_figure(study, name, caption, PANEL * len(columns) + 0.3, PANEL * sum(heights) + 1.4)
    grid = figure.subplots(len(shown), len(columns), squeeze=False, height_ratios=heights)
    for line, index, (title, *_) in zip(grid, shown, examples, strict=True):
        line[0].set_ylabel(shortened(title, 30), fontsize=7)
        for axes in line:
            _show(axes, study, index)
    for axes, title in zip(grid[0], columns, strict=True):
        axes.set_title(title)
    return figure, grid


def _show(axes: Axes, study: Study, index: int) -> None:
    _, width, height = study.data.examples[str(index)]
    axes.imshow(study.arrays[f"picture.{index}"], extent=(0, width, height, 0))
    axes.set(xticks=[], yticks=[], xlim=(0, width), ylim=(height, 0))


def _outline(axes: Axes, boxes: Any, colour: str, width: float, dashes: str = "-") -> None:
    patches = [Rectangle((left, top), across, down) for left, top, across, down in boxes]
    axes.add_collection(PatchCollection(patches, facecolor="none", edgecolor=colour, linewidth=width, linestyle=dashes))


def _window(truth: np.ndarray, width: int, height: int, on_hidden: bool) -> tuple[float, float, float]:
    """The left, top and side of a square around the densest group of objects, or around the most hidden one."""
    centres = truth[:, :2] + truth[:, 2:4] / 2
    side = float(np.clip(6 * np.median(truth[:, 2:4].max(axis=1)), min(width, height) / 8, min(width, height) / 4))
    tried = centres[:: len(centres) // 500 + 1]
    crowding = (np.abs(tried[:, None] - centres).max(axis=2) < side / 2.5).sum(axis=1)
    centre = centres[np.nanargmax(truth[:, 4])] if on_hidden else tried[crowding.argmax()]
    left, top = np.clip(centre - side / 2, 0, np.array([width, height]) - side)
    return left, top, side


def detections(study: Study, name: str) -> Figure:
    rows, shown = study.drawn_rows(name), study.data.shown[name]
    chosen = (
        "with the most hidden objects" if name == "occluded" else "at the 50th, 80th and 95th percentile of crowding"
    )
    caption = (
        f" The first seed, at a score of {CONFIDENCE} or more: hits are green, false alarms red, and missed objects "
        f"dashed yellow. The images are those {chosen}, whatever the models made of them."
    )
    figure, grid = _sheet(study, name, caption, shown, ["Truth", *rows])
    for line, index in zip(grid, shown, strict=True):
        truth, (_, width, height) = study.arrays[f"truth.{index}"], study.data.examples[str(index)]
        left, top, side = _window(truth, width, height, name == "occluded")
        across, down = (0.45 * min(width, height) / each for each in (width, height))
        # In the corner that lies farthest from what it enlarges.
        corner = (1 - across) * (left + side / 2 < width / 2), (1 - down) * (top + side / 2 > height / 2)
        for axes, row in zip(line, [None, *rows], strict=True):
            inset = axes.inset_axes((*corner, across, down))
            _show(inset, study, index)
            inset.set(xlim=(left, left + side), ylim=(top + side, top))
            inset.spines[:].set(color="white", linewidth=1.2)
            _outline(axes, [(left, top, side, side)], "white", 0.9)
            for target, thickness in ((axes, 0.6), (inset, 1.0)):
                if row is None:
                    _outline(target, truth[:, :4], TRUTH, thickness)
                for kind, boxes in study.runs(row)[0].shown[str(index)].items() if row else ():
                    _outline(target, boxes, BOXES[kind], thickness, "--" if kind == "missed" else "-")
    return figure


def why_not_occluded(study: Study, name: str) -> str | None:
    return None if study.data.shown[name] else "the labels mark no object as hidden"


def why_not_grad_cam(study: Study, name: str) -> str | None:
    return None if _explained_rows(study, name) else "none of the trained rows has a Grad-CAM"


def _explained_rows(study: Study, name: str) -> list[str]:
    index = study.data.shown["detections"][0]
    return [row for row in study.drawn_rows(name) if f"heat.{study.runs(row)[0].key}.{index}" in study.arrays]


def grad_cam(study: Study, name: str) -> Figure:
    rows, shown = _explained_rows(study, name), study.data.shown["detections"]
    caption = " The first seed's 100 highest scores, on the maps that the heads read. Each is scaled to its own peak."
    figure, grid = _sheet(study, name, caption, shown, ["Truth", *rows])
    for (first, *others), index in zip(grid, shown, strict=True):
        _outline(first, study.arrays[f"truth.{index}"][:, :4], TRUTH, 0.6)
        for axes, row in zip(others, rows, strict=True):
            heat = study.arrays[f"heat.{study.runs(row)[0].key}.{index}"]
            axes.imshow(heat, "inferno", alpha=0.6, vmin=0, vmax=255, extent=axes.images[0].get_extent())
    return figure
