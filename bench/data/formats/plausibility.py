"""Labels that obey their format, and can hardly be what was meant."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from bench.data.dataset import Boxes, Dataset, Notice

IMPLAUSIBLE = "implausible"  # the kind of a notice that stops training
ENOUGH_BOXES = 20  # for a pattern in all of them to be no chance


def doubts_about_boxes(boxes: Boxes, limit: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    """The kind, the message and the rows of each doubt. `limit` has the widths and the heights of the boxes' images."""
    if not len(boxes):
        return
    left, top, width, height = np.ascontiguousarray(boxes.xywh.T)
    right, bottom = left + width, top + height
    x_limit, y_limit = limit
    first = np.arange(len(boxes)) == 0
    misses = ((left >= x_limit) | (top >= y_limit) | (right <= 0) | (bottom <= 0)) & (width > 0) & (height > 0)
    # Right and bottom in place of the size are always beyond the corner, and within the image.
    may_be_corners = ((width > left) & (height > top) & (width <= x_limit + 1) & (height <= y_limit + 1)).all()
    share_leaving = ((right > x_limit + 1) | (bottom > y_limit + 1)).mean()

    if boxes.xywh.max() <= 1 and (boxes.xywh[:, 2:] % 1).any():
        yield IMPLAUSIBLE, "No coordinate is above 1, so they are shares of the image where pixels belong", first
    elif may_be_corners and len(boxes) >= ENOUGH_BOXES and share_leaving > 0.2:
        yield IMPLAUSIBLE, "All the boxes look as if they gave right and bottom in place of width and height", first
    elif may_be_corners and _are_areas_of_corners(boxes):
        yield IMPLAUSIBLE, "The stated areas show that bbox holds right and bottom, not width and height", first
    elif misses.mean() > 0.5 or (misses.mean() > 0.2 and len(boxes) >= ENOUGH_BOXES):
        yield IMPLAUSIBLE, "Many boxes lie wholly outside their images, so they are for other images or sizes", misses
    else:
        yield "off the image", "Boxes that lie wholly outside their image can never be found", misses

    # A mask's area is at most its box's, give or take the pixels along the edge.
    is_too_large = boxes.area > 1.1 * (width + 2) * (height + 2)
    yield "area", "Boxes whose stated area is larger than they are get scored in the range of that area", is_too_large
    is_too_small = (boxes.area < 0.01 * width * height) & ~boxes.crowd
    if is_too_small.mean() > 0.5:
        yield "area", "Most boxes state an area under a hundredth of their own, and get scored as tiny", is_too_small


def _are_areas_of_corners(boxes: Boxes) -> bool:
    start, size = boxes.xywh[:, :2], boxes.xywh[:, 2:]
    fits_corners = np.isclose(boxes.area, (size - start).prod(axis=1), rtol=0.01)
    return bool((fits_corners & (boxes.area < 0.98 * size.prod(axis=1))).mean() > 0.9)


def doubts_about_classes(dataset: Dataset) -> Iterator[Notice]:
    counts = np.bincount(dataset.boxes.label, minlength=len(dataset.classes))
    alike = [
        f"{dataset.classes[one]!r} ({counts[one]:,} boxes) and {dataset.classes[other]!r} ({counts[other]:,})"
        for one, other in _nearly_the_same(dataset.classes)
        if counts[one] and counts[other]
    ]
    if alike:
        yield Notice(
            "similar classes", "Classes with nearly the same name; 'bench data derive --merge' joins them", alike
        )


def doubts_about_splits(dataset: Dataset) -> Iterator[Notice]:
    """For the splits that training uses."""
    if "train" not in dataset.splits:
        return
    split = np.array([image.split for image in dataset.images])[dataset.boxes.image]
    trained = set(dataset.boxes.label[split == "train"].tolist())
    for name in (name for name in dataset.splits if name != "train"):
        untrained = sorted(set(dataset.boxes.label[split == name].tolist()) - trained)
        if untrained:
            message = f"Classes that have boxes in {name} and none in train will score 0"
            yield Notice("untrained class", message, [dataset.classes[label] for label in untrained])


def _nearly_the_same(names: tuple[str, ...]) -> list[tuple[int, int]]:
    """Pairs that differ in case, by a plural, or by one slip in a long word. `tank 1` and `tank 2` are meant."""
    sharing = defaultdict(set)
    for label, name in enumerate(names):
        words = re.findall(r"[^\W\d_]+|\d+", name.casefold())
        joined = "".join(words)
        keys = {joined, joined.removesuffix("s"), joined.removesuffix("es")} if len(joined) > 2 else set()
        for index, word in enumerate(words):
            if len(word) >= 6 and word.isalpha() and word.isascii():
                before, after = "".join(words[:index]), "".join(words[index + 1 :])
                keys |= {before + word[:cut] + word[cut + 1 :] + after for cut in range(1, len(word))}
        for key in keys:
            sharing[key].add(label)
    return sorted({pair for labels in sharing.values() for pair in combinations(sorted(labels), 2)})
