"""Deals a dataset's images into new splits. Hashes decide the order, so no release of any library can change it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.data.dataset import Dataset, Image, Notice
from bench.data.grouping import group_images
from bench.data.pixels.likeness import Thumbnails
from bench.data.preparation.definition import DERIVED, Split
from bench.data.splits.leakage import NEAR
from bench.errors import InputError
from bench.files import digest
from bench.workspace import Workspace

CLOSE_ENOUGH = 0.1  # a split may miss its number of images by this share of it
MOST_DEALS = 200
GROUPS_TO_DEAL = 100_000  # over all deals; with many groups, the first deal is close


def shuffled(names: Sequence[str]) -> list[str]:
    return sorted(names, key=digest)


def resplit(dataset: Dataset, split: Split, workspace: Workspace) -> Dataset:
    shares = {name: share for name, share in split.shares.items() if share}
    if split.by != "group":
        return _by_unit(dataset, split.by == "scene", shares)

    shares = {name: shares[name] for name in ("train", "val", "test") if name in shares} | shares
    dataset = _each_image_once(dataset)
    # Unless the test split is given a share, it stays as it is: nothing in it is trained on.
    is_pooled = np.array([image.split != "test" or "test" in split.shares for image in dataset.images])
    pool = dataset.only(is_pooled)
    grouping = group_images(pool.images, split.group)
    groups = _numbered(grouping.groups)
    if (count := len(set(grouping.groups))) < len(shares):
        raise InputError(
            f"{dataset.name} has {count} groups of images, too few for {len(shares)} splits. "
            "Say what belongs together with --group REGEX; --group '.*' takes each image or scene by itself."
        )
    joined = _with_look_alikes(groups, pool.images, workspace)
    # A slow video is one long chain of near-identical frames, which has to be cut somewhere.
    if joined.max() + 1 >= len(shares) and np.bincount(joined).max() <= _room_for_one_group(groups, shares):
        groups = joined

    targets = len(groups) * np.array(list(shares.values())) / sum(shares.values())
    split_of_group = _cut_in_order(pool, groups, targets) if grouping.divided else _best_deal(pool, groups, targets)
    splits = np.array([image.split for image in dataset.images], dtype=object)
    splits[is_pooled] = np.array(list(shares))[split_of_group[groups]].tolist()

    counts = np.bincount(split_of_group, minlength=len(shares))
    outcome = ", ".join(f"{name} {count:,}" for name, count in zip(shares, counts, strict=True))
    message = f"{counts.sum():,} groups of images were {'cut in order' if grouping.divided else 'dealt'}: {outcome}"
    if not is_pooled.all():
        message += ". The test split is unchanged"
    dataset = _sorted_by_split(dataset.with_splits(splits.tolist()), list(shares))
    return dataset.with_notices(Notice(DERIVED, message))


def _by_unit(dataset: Dataset, whole_scenes: bool, shares: dict[str, float]) -> Dataset:
    """The papers' rules: whole scenes, or single tiles, with no regard for sequences."""
    units = [image.window.scene.name if whole_scenes and image.window else image.name for image in dataset.images]
    sizes = Counter(units)
    order = shuffled(list(sizes))
    positions = _dealt([sizes[unit] for unit in order], list(shares.values()))
    names = list(shares)
    split_of = {unit: names[position] for unit, position in zip(order, positions, strict=True)}
    return dataset.with_splits([split_of[unit] for unit in units])


def _dealt(sizes: list[int], shares: list[float]) -> list[int]:
    """Each group in turn goes to the split that is furthest below its share."""
    held = [0] * len(shares)
    splits = []
    for size in sizes:
        split = min(range(len(shares)), key=lambda split: held[split] / shares[split])
        held[split] += size
        splits.append(split)
    return splits


def _best_deal(dataset: Dataset, groups: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The first deal that is close to the shares and gives every split every class, or else the nearest to that.

    Taking the first, and not the very best, keeps the splits as they are when a few labels are corrected.
    """
    sizes = np.bincount(groups)
    first_image = np.unique(groups, return_index=True)[1]
    names = [dataset.images[position].name for position in first_image]
    holder, label = np.unique([groups[dataset.boxes.image], dataset.boxes.label], axis=1)
    possible = np.minimum(np.bincount(label), len(targets)).sum()

    best = np.zeros(len(sizes), int)
    least = (np.inf, np.inf)
    for attempt in range(int(np.clip(GROUPS_TO_DEAL // len(sizes), 1, MOST_DEALS))):
        order = np.argsort([digest([name, attempt]) for name in names], kind="stable")
        splits = np.empty(len(sizes), int)
        splits[order] = _dealt(sizes[order].tolist(), targets.tolist())
        miss = np.abs(np.bincount(splits, sizes) / targets - 1).max()
        absent = possible - len(np.unique(label * len(targets) + splits[holder]))
        cost = (miss // CLOSE_ENOUGH, absent)
        if cost < least:
            best, least = splits, cost
        if least == (0, 0):
            break
    return best


def _cut_in_order(dataset: Dataset, groups: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """One stretch of the sequence for each split, so that only the frames at the cuts are neighbours."""

    def frame_order(position: int) -> list[int | str]:
        pieces = re.split(r"(\d+)", dataset.images[position].name)
        return [int(piece) if piece.isdecimal() else piece for piece in pieces]

    first_image = np.unique(groups, return_index=True)[1]
    order = groups[sorted(first_image, key=frame_order)]
    ends = np.bincount(groups)[order].cumsum()
    splits = np.zeros(len(order), int)
    cut = 0
    for split, wanted in enumerate(targets.cumsum()[:-1], start=1):
        latest = len(order) - (len(targets) - split)  # leaves a group for each later split
        cut = int(np.clip(np.abs(ends - wanted).argmin() + 1, cut + 1, latest))
        splits[order[cut:]] = split
    return splits


def _with_look_alikes(groups: np.ndarray, images: Sequence[Image], workspace: Workspace) -> np.ndarray:
    """Join groups that hold the same image or near-identical ones, whatever their names."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    is_readable = np.array([not image.fault for image in images])
    readable = [image for image in images if not image.fault]
    group_of = groups[is_readable]
    original: dict[str, int] = {}
    copied = [original.setdefault(image.checksum, group) for image, group in zip(readable, group_of, strict=True)]
    links = [np.array([group_of, copied], dtype=int)]
    for rows, columns, correlation in Thumbnails(readable, workspace).compared(readable, readable, NEAR):
        row, column = np.nonzero((correlation > NEAR) & (group_of[rows, None] < group_of[columns]))
        links.append(np.unique([group_of[rows[row]], group_of[columns[column]]], axis=1))
    first, second = np.hstack(links)
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(groups.max() + 1,) * 2)
    _, component = connected_components(graph, directed=False)
    return _numbered(component[groups].tolist())


def _room_for_one_group(groups: np.ndarray, shares: dict[str, float]) -> float:
    largest_split = len(groups) * max(shares.values()) / sum(shares.values())
    return max(int(np.bincount(groups).max()), largest_split * (1 + CLOSE_ENOUGH))


def _numbered(names: Sequence[object]) -> np.ndarray:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=int)


def _each_image_once(dataset: Dataset) -> Dataset:
    """An image that the source lists in two splits would otherwise be twice in one. It stays in the later."""
    last = {(image.path, image.name): position for position, image in enumerate(dataset.images)}
    stays = np.isin(np.arange(len(dataset.images)), list(last.values()))
    if stays.all():
        return dataset
    names = [dataset.images[position].name for position in np.flatnonzero(~stays)]
    return dataset.only(stays).with_notices(Notice(DERIVED, "Images that were in two splits are taken once", names))


def _sorted_by_split(dataset: Dataset, names: list[str]) -> Dataset:
    """Tables list the splits in the order of their images."""
    rank = {name: position for position, name in enumerate(names)}
    order = np.argsort([rank.get(image.split, len(rank)) for image in dataset.images], kind="stable")
    position = np.argsort(order)
    boxes, ignored = (replace(table, image=position[table.image]) for table in (dataset.boxes, dataset.ignored))
    images = tuple(dataset.images[index] for index in order)
    return replace(dataset, images=images, boxes=boxes[np.argsort(boxes.image, kind="stable")], ignored=ignored)
