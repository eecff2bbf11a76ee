"""Makes one dataset out of another, as an entry of the catalogue describes."""

from collections import Counter
from dataclasses import replace

import numpy as np

from bench.data.catalogue import Entry
from bench.data.dataset import Dataset, Notice
from bench.data.tiling import Tiling, tile_dataset
from bench.errors import InputError
from bench.files import digest


def derive(dataset: Dataset, entry: Entry) -> Dataset:
    dataset = replace(dataset, protocol=None)  # a publisher's rules are for its whole images and all of its classes
    if "keep_classes" in entry:
        dataset = _with_classes(dataset, entry["keep_classes"])
    if "tile" in entry:
        dataset = tile_dataset(dataset, Tiling(**entry["tile"]))
    if entry.get("drop_empty"):
        dataset = dataset.only(np.isin(np.arange(len(dataset.images)), dataset.boxes.image))
    if "sample" in entry:
        chosen = set(_shuffled([image.name for image in dataset.images])[: entry["sample"]])
        dataset = dataset.only(np.array([image.name in chosen for image in dataset.images], dtype=bool))
    if not dataset.images:
        raise InputError(f"No image of {dataset.name} has any of the wanted classes.")
    return _resplit(dataset, **entry["split"]) if "split" in entry else dataset


def as_catalogued(dataset: Dataset, classes: list[str]) -> Dataset:
    """The dataset with its publisher's classes in their order, whichever of them this copy happens to hold."""
    if all(name.isdecimal() for name in dataset.classes) and len(dataset.classes) == len(classes):
        return replace(dataset, classes=tuple(classes))
    order = [*classes, *(name for name in dataset.classes if name not in classes)]
    ids = dict(zip(dataset.classes, dataset.category_ids or (), strict=False))
    numbers = tuple(ids[name] for name in order) if len(ids) == len(order) else tuple(range(len(order)))
    reordered = replace(_with_classes(dataset, {name: name for name in order}), category_ids=numbers)
    extra = order[len(classes) :]
    return (
        reordered.with_notices(Notice("classes", "Classes that the publisher does not list", extra))
        if extra
        else reordered
    )


def _with_classes(dataset: Dataset, new_names: dict[str, str]) -> Dataset:
    classes = list(dict.fromkeys(new_names.values()))
    new_label = np.array(
        [classes.index(new_names[old]) if old in new_names else -1 for old in dataset.classes], dtype=int
    )
    boxes = replace(dataset.boxes, label=new_label[dataset.boxes.label])
    return replace(
        dataset, classes=tuple(classes), category_ids=tuple(range(len(classes))), boxes=boxes[boxes.label >= 0]
    )


def _shuffled(names: list[str]) -> list[str]:
    """By a hash, which no release of any library can change."""
    return sorted(names, key=digest)


def _resplit(dataset: Dataset, by: str, shares: dict[str, float]) -> Dataset:
    """Deal out whole scenes, or single tiles, each to the split that is furthest below its share."""
    units = [image.window.scene.name if by == "scene" and image.window else image.name for image in dataset.images]
    sizes, dealt, split_of = Counter(units), dict.fromkeys(shares, 0), {}
    for unit in _shuffled(list(sizes)):
        split = split_of[unit] = min(shares, key=lambda split: dealt[split] / shares[split])
        dealt[split] += sizes[unit]
    return dataset.with_splits([split_of[unit] for unit in units])
