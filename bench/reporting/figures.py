"""How every figure is styled and saved."""

from collections.abc import Callable, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.files import atomic
from bench.studies.results import Study

# Okabe and Ito's colours, which stay apart under colour blindness. The dashes do the same in greyscale.
COLOURS = ("#000000", "#0072B2", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#56B4E9")
DASHES = ("-", "--", "-.", ":")


def save(draw: Callable[[], Figure], folder: Path, name: str) -> list[Path]:
    """Draw a figure in our style, and save it as PNG and PDF."""
    paths = [folder / f"{name}.{suffix}" for suffix in ("png", "pdf")]
    # A dollar sign in a user's name is not mathematics, and publishers refuse the default Type 3 fonts.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 9}):
        figure = draw()
        for path in paths:
            with atomic(path) as partial:
                figure.savefig(partial, dpi=200, metadata={"CreationDate": None} if path.suffix == ".pdf" else None)
    return paths


def captioned(title: str, caption: str, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(fill(title, int(11 * width)), fontweight="bold")
    figure.supxlabel(fill(caption, int(17 * width)), fontsize=7.5, x=0.01, horizontalalignment="left")
    return figure


def study_figure(study: Study, name: str, more: str, width: float, height: float, about: str | None = None) -> Figure:
    """Its caption names the study, or says `about` in its stead, and goes on with `more`."""
    title = f"{study.results['paper']}: {study.results['plots'][name]['title']}"
    return captioned(title, (about or study.caption()) + more, width, height)


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}


def plain(axes: Axes, grid: bool = True) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    if grid:
        axes.grid(alpha=0.25)


def shortened(name: str, most: int = 24) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"


def draw_confusion(axes: Axes, matrix: np.ndarray, labels: Sequence[int], classes: Sequence[str]) -> None:
    """Some classes of a matrix whose last row and column are the background."""
    shares, cells = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1), np.ix_([*labels, -1], [*labels, -1])
    axes.imshow(shares[cells], cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(matrix[cells]):
        if count:
            colour = "white" if shares[cells][row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", color=colour, fontsize=7, ha="center", va="center")
    names = [shortened(classes[label]) for label in labels]
    axes.set_xticks(range(len(names) + 1), [*names, "(missed)"], rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names) + 1), [*names, "(false alarm)"])
    axes.set(xlabel="Predicted", ylabel="True")
