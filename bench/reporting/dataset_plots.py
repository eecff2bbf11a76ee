"""The distributions of a dataset's boxes, as the papers draw them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from bench.data.dataset import Dataset
from bench.reporting.figures import COLOURS

MOST_CLASSES = 20
PLAIN = FuncFormatter(lambda value, _: f"{value:,g}")  # a log axis would otherwise write mathematics


def sizes_figure(dataset: Dataset) -> Figure:
    boxes, figure = dataset.boxes, Figure(figsize=(9, 7), layout="constrained")
    figure.suptitle(f"{dataset.name}: {len(boxes):,} boxes in {len(dataset.images):,} images", fontweight="bold")
    draw_sizes(figure, dataset.classes, boxes.label, boxes.xywh[:, 2:], dataset.image_sizes.prod(axis=1)[boxes.image])
    return figure


def draw_sizes(
    figure: Figure, classes: Sequence[str], labels: np.ndarray, size: np.ndarray, image_area: np.ndarray
) -> None:
    """The arrays have a row for each box. One without an area is not drawn."""
    labels, size, image_area = (each[size.min(axis=1) > 0] for each in (labels, size, image_area))
    counts = np.bincount(labels, minlength=len(classes))
    shown = [label for label in np.argsort(-counts, kind="stable")[:MOST_CLASSES] if counts[label]][::-1]
    names = [classes[label][:30] for label in shown]
    density, ratio, per_class, spread = figure.subplots(2, 2).flat

    limit = np.ceil(np.percentile(size, 99.5)) + 1
    edges = np.arange(0, limit + 1, np.ceil(limit / 80) if limit > 24 else 0.5)  # whole pixels, or the bins alias
    *_, mesh = density.hist2d(*size.T, bins=[edges, edges], cmap="Blues", norm=LogNorm(vmin=0.5), rasterized=True)
    figure.colorbar(mesh, label="Boxes", format=PLAIN).ax.yaxis.set_minor_formatter(NullFormatter())
    beyond = (size > edges[-1]).any(axis=1).sum()
    density.set(
        title=f"Width and height ({beyond:,} larger boxes not shown)", xlabel="Width (px)", ylabel="Height (px)"
    )

    _area_ratios(ratio, size.prod(axis=1)[image_area > 0] / image_area[image_area > 0])

    bars = per_class.barh(range(len(shown)), counts[shown], color=COLOURS[1], tick_label=names)
    per_class.bar_label(bars, fmt="{:,.0f}", padding=2)
    per_class.margins(x=0.18)
    per_class.xaxis.set_major_formatter(PLAIN)
    per_class.locator_params(axis="x", nbins=4)
    only = f" (the {MOST_CLASSES} largest)" if (counts > 0).sum() > MOST_CLASSES else ""
    per_class.set(title=f"Boxes by class{only}", xlabel="Boxes")

    sides = [np.sqrt(size[labels == label].prod(axis=1)) for label in shown]
    spread.boxplot(sides, orientation="horizontal", tick_labels=names, whis=(1, 99), showfliers=False)
    spread.set_xscale("log", base=2)
    spread.xaxis.set_major_formatter(PLAIN)
    spread.set(title="Size by class (quartiles, and 1% to 99%)", xlabel="Root of the area (px)")
    for axes in (ratio, per_class, spread):
        axes.spines[["top", "right"]].set_visible(False)


def _area_ratios(axes: Axes, ratios: np.ndarray) -> None:
    counts = np.bincount(np.searchsorted([1e-4, 1e-3, 1e-2, 1e-1], ratios, "right"), minlength=5)
    labels = ["under\n0.01%", "0.01%\nto 0.1%", "0.1%\nto 1%", "1%\nto 10%", "10%\nand over"]
    bars = axes.bar(range(5), 100 * counts / max(len(ratios), 1), color=COLOURS[1], tick_label=labels)
    axes.bar_label(bars, fmt="{:.1f}", padding=2)
    axes.set(title=f"Share of the image's area ({len(ratios):,} boxes)", ylabel="Boxes (%)")
