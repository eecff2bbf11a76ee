"""Whether two readings hold the same data, as a dataset and its conversion to another format do."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from bench.boxes import xywh_to_xyxy
from bench.data.dataset import Dataset

type Summary = dict[str, np.ndarray]  # an image's boxes by class

TOLERANCE = 1.5  # pixels; converters round, and some shift by one


def difference(whole: Dataset, part: Dataset) -> str | None:
    """The first thing that `part` says and `whole` does not. `part` may lack images, splits and the classes' names."""
    positions = defaultdict(list)
    for position, image in enumerate(whole.images):
        positions[image.path].append(position)
    have_names = not any(all(map(str.isdecimal, each.classes)) for each in (whole, part))
    ours, theirs = _summaries(whole, have_names), _summaries(part, have_names)
    ours_easy, theirs_easy = (_summaries(_without_difficult(each), have_names) for each in (whole, part))
    unlabelled = {sample.image for sample in part.layout.samples if not sample.labels} if part.layout else set()

    for position, image in enumerate(part.images):
        if image.path in unlabelled:
            continue
        twins = positions.get(image.path)
        if not twins:
            return f"only one has {image.file_name}"
        twin = next((each for each in twins if image.split in ("all", whole.images[each].split)), None)
        if twin is None:
            return f"{image.file_name} is in the split {whole.images[twins[0]].split!r} or in {image.split!r}"
        if not _agree(ours[twin], theirs[position]) and not _agree(ours_easy[twin], theirs_easy[position]):
            return f"{image.file_name} has different boxes or classes"
    return None


def _without_difficult(dataset: Dataset) -> Dataset:
    """The usual converters from VOC leave these out."""
    return replace(dataset, boxes=dataset.boxes[dataset.boxes.difficult == 0])


def _summaries(dataset: Dataset, by_name: bool) -> list[Summary]:
    """For each image and class, the corners within the image."""
    boxes = dataset.boxes[~dataset.boxes.crowd]  # most formats cannot hold these
    limit = np.where(dataset.image_sizes > 0, dataset.image_sizes, np.inf)
    corners = xywh_to_xyxy(boxes.xywh).clip(0, np.tile(limit, 2)[boxes.image])
    names = [name.casefold() if by_name else "" for name in dataset.classes]
    rows: list[dict[str, list[int]]] = [defaultdict(list) for _ in dataset.images]
    for row, (image, label) in enumerate(zip(boxes.image.tolist(), boxes.label.tolist(), strict=True)):
        rows[image][names[label]].append(row)
    return [{name: corners[own] for name, own in by_class.items()} for by_class in rows]


def _agree(one: Summary, other: Summary) -> bool:
    return one.keys() == other.keys() and all(_are_close(one[name], other[name]) for name in one)


def _are_close(one: np.ndarray, other: np.ndarray) -> bool:
    """Each coordinate is sorted by itself, since rounding may change the order of whole boxes."""
    return one.shape == other.shape and np.abs(np.sort(one, axis=0) - np.sort(other, axis=0)).max() <= TOLERANCE
