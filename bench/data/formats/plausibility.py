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
    """The kind, the message and the rows of each doubt. `limit` is the size of each box's image, or infinite."""
    if not len(boxes):
        return
    start, size = boxes.xywh[:, :2], boxes.xywh[:, 2:]
    first = np.arange(len(boxes)) == 0
    misses = ((start >= limit) | (start + size <= 0)).any(axis=1) & (size > 0).all(axis=1)
    leaves = (start + size > limit + 1).any(axis=1)
    is_size_a_corner = bool((size > start).all() and (size <= limit + 1).all())

    if boxes.xywh.max() <= 1 and (size % 1).any():
        yield IMPLAUSIBLE, "No coordinate is above 1, so they are shares of the image where pixels belong", first
    elif is_size_a_corner and len(boxes) >= ENOUGH_BOXES and leaves.mean() > 0.2:
        message = (
            "In every box the size lies beyond the corner, so it is probably right and bottom, not width and height"
        )
        yield IMPLAUSIBLE, message, first
    elif misses.mean() > 0.5 or (misses.mean() > 0.2 and len(boxes) >= ENOUGH_BOXES):
        yield IMPLAUSIBLE, "Many boxes lie wholly outside their images, so they are for other images or sizes", misses
    else:
        yield "off the image", "Boxes that lie wholly outside their image can never be found", misses

    # A mask's area is at most its box's, give or take the pixels along the edge.
    is_too_large = boxes.area > 1.1 * (size + 2).prod(axis=1)
    yield "area", "Boxes whose stated area is larger than they are get scored in the range of that area", is_too_large
    is_too_small = (boxes.area < 0.01 * size.prod(axis=1)) & ~boxes.crowd
    if is_too_small.mean() > 0.5:
        yield "area", "Most boxes state an area under a hundredth of their own, and get scored as tiny", is_too_small
    as_corners = np.isclose(boxes.area, (size - start).prod(axis=1), rtol=0.01) & is_too_small_for(boxes.area, size)
    if is_size_a_corner and as_corners.mean() > 0.9:
        yield IMPLAUSIBLE, "The stated areas show that bbox holds right and bottom, not width and height", first


def is_too_small_for(area: np.ndarray, size: np.ndarray) -> np.ndarray:
    return area < 0.98 * size.prod(axis=1)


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
