"""The figures of a diagnosis."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bench.errors import InputError
from bench.files import digest
from bench.reporting.figures import (
    COLOURS,
    DASHES,
    captioned,
    draw_confusion,
    files_of,
    is_made_by,
    plain,
    save,
    shortened,
)
from bench.scoring.curves import HUNDREDTHS
from bench.scoring.diagnosis import KINDS, MISSED, Diagnosis
from bench.workspace import Location, Workspace

MOST_CLASSES = 24  # a figure with more cannot be read
MAKER = "bench diagnose"


def plot_diagnosis(diagnosis: Diagnosis, out: Location | None = None, workspace: Location = ".") -> list[Path]:
    """Draw the errors, PR curves, confusion matrix and sweeps, each as PNG and PDF."""
    check_folder(out)
    # Named by its content too, since most frameworks call every file predictions.json.
    own = Workspace(workspace).reports / "diagnoses" / f"{diagnosis.name}-{digest(diagnosis.to_json())[:6]}"
    folder = Path(out).expanduser() if out else own
    return [path for name, draw in FIGURES.items() for path in save(partial(draw, diagnosis), folder, name, MAKER)]


def check_folder(out: Location | None) -> None:
    """Only the figures of an earlier diagnosis may be replaced."""
    if not out:
        return
    folder = Path(out).expanduser()
    if folder.is_file():
        raise InputError(f"{folder} is a file. The figures need a folder.")
    paths = [path for name in FIGURES for path in files_of(folder, name)]
    if all(is_made_by("Matplotlib", path) for path in paths):  # release 0.1 did not sign its figures
        return
    for path in paths:
        if path.exists(follow_symlinks=False) and not is_made_by(MAKER, path):
            raise InputError(f"{path} exists, and is not from 'bench diagnose'. Name another folder.")


def _shown(diagnosis: Diagnosis) -> tuple[list[int], list[str], str]:
    """The labels and names of the classes with the most boxes, and a caption that says if others are left out."""
    boxes = diagnosis.counts.sum(axis=(1, 2))
    labels = sorted(label for label in np.argsort(-boxes, kind="stable")[:MOST_CLASSES].tolist() if boxes[label])
    left_out = int(np.count_nonzero(boxes)) - len(labels)
    names = [shortened(diagnosis.classes[label]) for label in labels]
    caption = diagnosis.caption
    if left_out:
        caption += f" The {left_out:,} rarest classes are not drawn."
    return labels, names, caption


def _errors(diagnosis: Diagnosis) -> Figure:
    labels, names, caption = _shown(diagnosis)
    caption += (
        f" At IoU 0.5 and a score of {diagnosis.confidence:g} or more. False alarms have their own class and size."
    )
    panels = {
        "By class": (names, diagnosis.counts.sum(axis=1)[labels]),
        "By size": (diagnosis.sizes, diagnosis.counts.sum(axis=0)),
    }
    figure = captioned("What went wrong", caption, 8, 2.2 + 0.25 * max(4, len(labels)))
    for axes, (title, (rows, counts)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        for kind, (name, colour) in enumerate(zip(KINDS, ("#DDDDDD", *COLOURS[1:]), strict=False)):
            axes.barh(range(len(rows)), shares[:, kind], left=shares[:, :kind].sum(axis=1), color=colour, label=name)
        objects = counts[:, : MISSED + 1].sum(axis=1)
        axes.set_yticks(range(len(rows)), [f"{row} ({count:,})" for row, count in zip(rows, objects, strict=True)])
        axes.set(title=f"{title} (objects)", xlabel="Share of objects and false alarms, %", xlim=(0, 100))
        axes.invert_yaxis()
        plain(axes, grid=False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _pr(diagnosis: Diagnosis) -> Figure:
    labels, names, caption = _shown(diagnosis)
    caption += " Each curve is the envelope: the best precision at that recall or more."
    figure = captioned("Precision and recall at IoU 0.5", caption, 7, max(4.4, 1.2 + 0.18 * len(labels)))
    axes, lines, entries = figure.subplots(), [], []
    for index, (label, name) in enumerate(zip(labels, names, strict=True)):
        if (precision := diagnosis.precision.get(diagnosis.classes[label])) is not None:
            dashes, colour = divmod(index, len(COLOURS))
            lines += axes.step(HUNDREDTHS, precision, DASHES[dashes], color=COLOURS[colour], linewidth=1.2)
            entries.append(f"{name}  {100 * diagnosis.class_ap50[diagnosis.classes[label]]:.1f}")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.legend(
        lines, entries, title=f"AP50 ({diagnosis.protocol})", loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    plain(axes)
    return figure


def _confusion(diagnosis: Diagnosis) -> Figure:
    labels, _, caption = _shown(diagnosis)
    caption += f" At IoU 0.5 and a score of {diagnosis.confidence:g} or more. Shading is the share of each row."
    side = 2.6 + 0.42 * max(4, len(labels))
    figure = captioned("Confusion matrix", caption, side, side)
    draw_confusion(figure.subplots(), diagnosis.confusions, labels, diagnosis.classes)
    return figure


def _sweeps(diagnosis: Diagnosis) -> Figure:
    caption = f"{diagnosis.caption} NMS can only remove more, so its curves are flat above the IoU that made the file."
    figure = captioned("How the score depends on two thresholds", caption, 8, 3.8)
    panels: tuple[tuple[dict[float, Any], str, str, str], ...] = (
        (diagnosis.matching_sweep, "Matching", "IoU that a hit needs", "AP, %"),
        (diagnosis.nms_sweep, "Non-maximum suppression", "IoU above which a box is removed", "%"),
    )
    for axes, (sweep, title, across, up) in zip(figure.subplots(1, 2), panels, strict=True):
        for index, name in enumerate(name for name in next(iter(sweep.values())) if name != "detections"):
            values = np.array([row[name] for row in sweep.values()], dtype=float)
            if not np.isnan(values).all():
                axes.plot(
                    list(sweep), 100 * values, DASHES[index % 4], color=COLOURS[index], marker="o", ms=2.5, label=name
                )
        axes.set(title=title, xlabel=across, ylabel=up, ylim=(0, 1.25 * axes.get_ylim()[1]))
        axes.legend(loc="upper center", ncols=3, frameon=False, fontsize=7.5, handlelength=3, columnspacing=1)
        plain(axes)
    return figure


FIGURES: dict[str, Callable[[Diagnosis], Figure]] = {
    "errors": _errors,
    "pr": _pr,
    "confusion": _confusion,
    "sweeps": _sweeps,
}
