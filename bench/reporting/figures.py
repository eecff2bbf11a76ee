"""How every figure is styled and saved."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.files import atomic
from bench.reporting import fonts
from bench.scoring.confusion import Confusion
from bench.studies.results import Study

# Okabe and Ito's colours, which stay apart under colour blindness. The dashes do the same in greyscale.
COLOURS = ("#000000", "#0072B2", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#56B4E9")
DASHES = ("-", "--", "-.", ":")
SUFFIXES = ("png", "pdf")
# A dollar sign in a user's name is not mathematics, and publishers refuse the default Type 3 fonts.
STYLE: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 9}


def save(
    draw: Callable[[], Figure], folder: Path, name: str, maker: str = "bench", suffixes: Sequence[str] = SUFFIXES
) -> list[Path]:
    """Draw a figure in our style, and save it as PNG and PDF. Each names its `maker` in its metadata."""
    paths = files_of(folder, name, suffixes)
    metadata = {".png": {"Software": maker}, ".pdf": {"Creator": maker, "CreationDate": None}}
    with matplotlib.rc_context(STYLE), fonts.quietly():
        figure = draw()
        if fallbacks := fonts.fallbacks_for(figure):
            matplotlib.rcParams["font.family"] = [fonts.DEFAULT, *fallbacks]
            figure = draw()
        for path in paths:
            content = io.BytesIO()  # on a full disk, the PDF backend hides the cause behind an error of its own
            figure.savefig(content, format=path.suffix[1:], dpi=200, metadata=metadata[path.suffix])
            with atomic(path) as partial:
                partial.write_bytes(content.getvalue())
    return paths


def files_of(folder: Path, name: str, suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    return [folder / f"{name}.{suffix}" for suffix in suffixes]


def is_made_by(maker: str, path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    return f"Software\0{maker}".encode() in content or f"/Creator ({maker}".encode() in content


def captioned(title: str, caption: str, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(fill(title, int(11 * width)), fontweight="bold")
    figure.supxlabel(fill(caption, int(17 * width)), fontsize=7.5, x=0.01, horizontalalignment="left")
    return figure


def study_figure(study: Study, name: str, more: str, width: float, height: float, about: str | None = None) -> Figure:
    """Its caption names the study, or says `about` in its stead, and goes on with `more`."""
    title = f"{study.stored.paper}: {study.stored.plots[name].title}"
    return captioned(title, (about or study.caption()) + more, width, height)


def line_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}


def plain(axes: Axes, grid: bool = True) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    if grid:
        axes.grid(alpha=0.25)


def shortened(name: str, most: int = 24) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"


def draw_confusion(axes: Axes, confusion: Confusion, labels: Sequence[int], classes: Sequence[str]) -> None:
    """Some classes, and the background."""
    matrix = confusion.matrix(labels)
    shares = matrix / np.maximum(confusion.by_true[[*labels, -1], None], 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(matrix):
        if count:
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:,}", color=colour, fontsize=7, ha="center", va="center")
    names = [shortened(classes[label]) for label in labels]
    axes.set_xticks(range(len(names) + 1), [*names, "(missed)"], rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names) + 1), [*names, "(false alarm)"])
    axes.set(xlabel="Predicted", ylabel="True")
