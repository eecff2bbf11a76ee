"""Makes a val split for a dataset that has none."""

from collections import Counter
from pathlib import Path

from bench.data.dataset import Dataset, Notice
from bench.data.grouping import group_images

HELD_OUT = "held out"
SHARE = 5  # one scene in this many


def held_out(dataset: Dataset) -> Dataset:
    """Hold out about the last fifth of the training images, in whole scenes and sequences. A notice says which."""
    rows = [row for row, image in enumerate(dataset.images) if image.split in ("train", "all")]
    if "val" in dataset.splits or not rows:
        return dataset
    grouping = group_images([dataset.images[row] for row in rows])
    group_of = dict(zip(rows, grouping.groups, strict=True))
    # Files are counted and not tiles, so that a tiled set is split as its source is.
    files: dict[Path, str] = {dataset.images[row].path: group for row, group in group_of.items()}
    sizes = Counter(files.values())
    if len(sizes) < 2:
        return dataset

    wanted = max(1, len(files) // SHARE)
    chosen = _last_groups(sizes, wanted)
    with_boxes = {group_of[row] for row in set(dataset.boxes.image.tolist()) if row in group_of}
    if len(with_boxes) > 1 and not (with_boxes & chosen and with_boxes - chosen):
        chosen = _last_groups({group: size for group, size in sizes.items() if group in with_boxes}, wanted)

    splits = [image.split for image in dataset.images]
    for row, group in group_of.items():
        splits[row] = "val" if group in chosen else "train"
    message = f"There is no val split, so one is held out: {splits.count('val'):,} of the {len(rows):,} training images"
    if grouping.divided:
        message += ". The names show no separate sequences, so these are the last by name"
    else:
        message += ", in whole scenes and sequences"
    return dataset.with_splits(splits).with_notices(Notice(HELD_OUT, message))


def _last_groups(sizes: dict[str, int], wanted: int) -> set[str]:
    """From the end, each group that brings the count nearer to the wanted one. Never none, and never all.

    A block and not a random draw, because neighbouring files are often near-identical frames.
    """
    chosen: set[str] = set()
    count = 0
    for group in reversed(sizes):
        if abs(count + sizes[group] - wanted) < abs(count - wanted) and len(chosen) < len(sizes) - 1:
            chosen.add(group)
            count += sizes[group]
    others = [group for group in reversed(sizes) if group not in chosen]
    if 2 * count < wanted and len(others) > 1:
        chosen.add(min(others, key=sizes.__getitem__))  # every other group is large, and too small a val says nothing
    return chosen
