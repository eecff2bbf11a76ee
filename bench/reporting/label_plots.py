"""An image under its labels, with zoomed insets below it, where they hide nothing."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from bench.boxes import areas, xywh_to_xyxy
from bench.data.dataset import Dataset
from bench.reporting.figures import shortened

# Lengths on the page are in pixels of the PNG.
DPI = 200
WIDTH, TALLEST = 1560, 1240  # of the whole image
MARGIN, TITLE, CAPTION, LEGEND_ROW = 20, 60, 44, 34
INSETS, LEGEND_COLUMNS, MOST_IN_LEGEND = 3, 4, 32
INSET_SIDE = (WIDTH - (INSETS - 1) * MARGIN) // INSETS
BOX_IN_INSET = 64  # the side to which an inset enlarges a small box
LEAST_ZOOM = 2.5  # of an inset, against the whole image
MOST_TRIED = 300  # places for an inset

# Bright, since aerial images are mostly dull.
PALETTE = (
    *("#FFE119", "#00E5FF", "#FF3DCE", "#39FF14", "#FF7F0E", "#4D7CFF", "#FF2D2D", "#B57BFF"),
    *("#00C896", "#FFB3C6", "#C8FF8C", "#A0522D", "#9AD0FF", "#8A8A00", "#8B008B", "#FFD9A0"),
)
IGNORED_COLOUR = "#BBBBBB"


class Inset(NamedTuple):
    left: float
    top: float
    side: float


def labels_figure(dataset: Dataset, picture: np.ndarray) -> Figure:
    """`dataset` holds one image, whose pixels are `picture`."""
    (image,) = dataset.images
    scale = min(WIDTH / image.width, TALLEST / image.height)
    insets = choose_insets(dataset.boxes.xywh, image.width, image.height, scale)
    colours = _colours(dataset)
    legend = _legend(dataset, colours)

    main_height = image.height * scale
    insets_top = TITLE + main_height + CAPTION + MARGIN
    legend_top = insets_top + INSET_SIDE if insets else TITLE + main_height
    page_width = WIDTH + 2 * MARGIN
    page_height = legend_top + LEGEND_ROW * -(-len(legend) // LEGEND_COLUMNS) + 2 * MARGIN
    figure = Figure(figsize=(page_width / DPI, page_height / DPI), dpi=DPI)

    def panel(left: float, top: float, width: float, height: float) -> Axes:
        bottom = page_height - top - height
        return figure.add_axes((left / page_width, bottom / page_height, width / page_width, height / page_height))

    main = panel((page_width - image.width * scale) / 2, TITLE, image.width * scale, main_height)
    _draw(main, dataset, picture, colours, (0, 0, image.width, image.height), scale)
    main.set_title(f"{shortened(image.name, 56)} ({image.split}, {image.width}×{image.height} px)")
    for number, (left, top, side) in enumerate(insets):
        place = number + (INSETS - len(insets)) / 2
        axes = panel(MARGIN + place * (INSET_SIDE + MARGIN), insets_top, INSET_SIDE, INSET_SIDE)
        _draw(axes, dataset, picture, colours, (left, top, left + side, top + side), INSET_SIDE / side)
        axes.set_title(f"{number + 1}: {side:.0f} px at x {left:.0f}, y {top:.0f}", fontsize=7, pad=3)
        # Beneath the boxes.
        main.add_patch(Rectangle((left, top), side, side, fill=False, color="white", linewidth=0.6, zorder=1))
        tag = main.annotate(str(number + 1), (left, top), (1.5, -1.5), textcoords="offset points", zorder=1)
        tag.set(color="white", fontweight="bold", verticalalignment="top")
        tag.set_path_effects([withStroke(linewidth=1.2, foreground="black")])
    anchor = (0.5, 1 - (legend_top + MARGIN / 2) / page_height)
    figure.legend(
        handles=legend, loc="upper center", bbox_to_anchor=anchor, ncols=LEGEND_COLUMNS, frameon=False, fontsize=7
    )
    return figure


def choose_insets(xywh: np.ndarray, width: int, height: int, scale: float) -> list[Inset]:
    """Squares over the most boxes, and above all the smallest. `scale` is that of the whole image."""
    corners = xywh_to_xyxy(xywh).clip(0, [width, height, width, height])
    corners = corners[areas(corners) > 0]
    if not len(corners):
        return []
    sides = (corners[:, 2:] - corners[:, :2]).max(axis=1)
    widest = min(INSET_SIDE / (LEAST_ZOOM * scale), width, height)
    side = np.floor(min(max(np.percentile(sides, 25) * INSET_SIDE / BOX_IN_INSET, 32), widest))
    worth = np.where(sides <= side, 1 / sides.clip(min=1), 0)

    insets: list[Inset] = []
    while worth.any() and len(insets) < INSETS:
        unseen = corners[worth > 0]
        tried = unseen[:: len(unseen) // MOST_TRIED + 1]
        starts = ((tried[:, :2] + tried[:, 2:] - side) / 2).clip(0, [width - side, height - side])
        ends = starts + side + 1e-6
        holds = ((corners[:, :2] >= starts[:, None] - 1e-6) & (corners[:, 2:] <= ends[:, None])).all(axis=2)
        best = (holds @ worth).argmax()
        insets.append(Inset(starts[best, 0], starts[best, 1], side))
        worth[holds[best]] = 0
    return insets


def _draw(
    axes: Axes, dataset: Dataset, picture: np.ndarray, colours: dict[int, str], view: tuple[float, ...], scale: float
) -> None:
    """The part of the image between the corners `view`, at `scale` pixels of the page to one of its own."""
    left, top = (int(edge) for edge in view[:2])
    part = picture[top : int(np.ceil(view[3])), left : int(np.ceil(view[2]))]
    extent = (left, left + part.shape[1], top + part.shape[0], top)
    if scale < 1:  # Matplotlib would take many times a large scene's memory
        size = [max(1, round(length * scale)) for length in part.shape[1::-1]]
        part = cv2.resize(part, size, interpolation=cv2.INTER_AREA)
    axes.imshow(part, extent=extent, interpolation="nearest" if scale >= 3 else "bilinear")
    axes.set(xlim=view[0::2], ylim=view[3::-2], xticks=[], yticks=[], frame_on=False)

    thickness = 2.0 if scale < 3 else 3.0

    def outline(xywh: np.ndarray, **style: Any) -> None:
        # Just outside the box, or the line would cover a small object.
        corners = xywh_to_xyxy(xywh) + np.array([-1, -1, 1, 1]) * thickness / 2 / scale
        polygons = corners[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
        lines = PolyCollection(list(polygons), facecolors="none", linewidths=thickness * 72 / DPI, zorder=2, **style)
        axes.add_collection(lines, autolim=False)

    boxes = dataset.boxes
    outline(dataset.ignored.xywh, edgecolors=IGNORED_COLOUR, linestyles="--")
    is_marked = boxes.crowd | (boxes.difficult > 0)
    for part_of_boxes, dashes in ((boxes[~is_marked], "-"), (boxes[is_marked], "--")):
        edges = [colours[label] for label in part_of_boxes.label.tolist()]
        outline(part_of_boxes.xywh, edgecolors=edges, linestyles=dashes)


def _colours(dataset: Dataset) -> dict[int, str]:
    """A class has one colour in all images, unless there are more classes than colours."""
    labels = range(len(dataset.classes)) if len(dataset.classes) <= len(PALETTE) else _commonest_first(dataset)
    return {label: PALETTE[position % len(PALETTE)] for position, label in enumerate(labels)}


def _commonest_first(dataset: Dataset) -> list[int]:
    labels, counts = np.unique(dataset.boxes.label, return_counts=True)
    return labels[np.argsort(-counts, kind="stable")].tolist()


def _legend(dataset: Dataset, colours: dict[int, str]) -> list[Line2D]:
    boxes, labels = dataset.boxes, _commonest_first(dataset)
    counts = np.bincount(boxes.label)
    entries = [] if labels else [Line2D([], [], color="none", label="no boxes")]
    for label in labels[:MOST_IN_LEGEND]:
        text = f"{counts[label]:,} {shortened(dataset.classes[label])}"
        entries.append(Line2D([], [], color=colours[label], linewidth=4, label=text))
    visible = xywh_to_xyxy(boxes.xywh).clip(0, np.tile(dataset.image_sizes[0], 2))
    for count, text, colour in (
        (len(labels[MOST_IN_LEGEND:]), "more classes", "none"),
        ((areas(visible) == 0).sum(), "empty or off the image", "none"),
        ((boxes.crowd | (boxes.difficult > 0)).sum(), "difficult or crowd", "black"),
        (len(dataset.ignored), "ignored", IGNORED_COLOUR),
    ):
        if count:
            entries.append(Line2D([], [], color=colour, linestyle="--", label=f"{count:,} {text}"))
    return entries
