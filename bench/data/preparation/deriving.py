"""Makes one dataset out of another, as its definition says."""

import math
from dataclasses import replace

import numpy as np

from bench.data.dataset import IGNORED_CLASS, Boxes, Dataset, Image, Notice
from bench.data.pixels.conversion import Conversion, valid_sample
from bench.data.pixels.images import chosen_bands, converted, read_header, stated_conversion
from bench.data.preparation.definition import DERIVED, Definition
from bench.data.splits.splitting import resplit, shuffled
from bench.data.tiling import tile_dataset
from bench.errors import InputError, unknown
from bench.workspace import Workspace

SCENES_TRIED = 8
FEWEST_LEVELS = 20  # 12-bit values under a 16-bit scale reach 16


def derive(dataset: Dataset, definition: Definition, workspace: Workspace) -> Dataset:
    dataset = replace(dataset, notices=_inherited(dataset, definition), layout=None)
    if conversion := definition.conversion:
        dataset = with_conversion(dataset, conversion)
    if definition.keep_classes is not None:
        dataset = replace(_with_classes(dataset, definition.keep_classes), protocol=None)
    if definition.tile:
        dataset = replace(tile_dataset(dataset, definition.tile), protocol=None)  # a publisher scores whole images
    if definition.drop_empty:
        dataset = dataset.only(np.isin(np.arange(len(dataset.images)), dataset.boxes.image))
    if definition.sample is not None:
        chosen = set(shuffled([image.name for image in dataset.images])[: definition.sample])
        dataset = dataset.only(np.array([image.name in chosen for image in dataset.images], dtype=bool))
    if not dataset.images:
        raise InputError(f"No image of {dataset.name} has any of the wanted classes.")
    # Before the classes change, so that sets which differ only in their classes have the same splits.
    if definition.split:
        dataset = resplit(dataset, definition.split, workspace)
    if definition.drop or definition.ignore or definition.merge:
        dataset = _with_class_changes(dataset, definition.drop, definition.ignore, definition.merge)
    return dataset


def with_notices_of(source: Dataset, derived: Dataset, definition: Definition) -> Dataset:
    """`derived` as it is, but with what is now to be said about its source."""
    inherited = _inherited(source, definition)
    own = [notice for notice in derived.notices if notice.kind in ("tiling", DERIVED) and notice not in inherited]
    return replace(derived, notices=(*inherited, *own))


def _inherited(source: Dataset, definition: Definition) -> tuple[Notice, ...]:
    return tuple(notice for notice in source.notices if not (definition.split and notice.kind == "two splits"))


def as_catalogued(dataset: Dataset, classes: list[str]) -> Dataset:
    """The dataset with its publisher's classes in their order, whichever of them this copy happens to hold."""
    if all(name.isdecimal() for name in dataset.classes) and len(dataset.classes) == len(classes):
        return replace(dataset, classes=tuple(classes))
    order = [*classes, *(name for name in dataset.classes if name not in classes)]
    ids = dict(zip(dataset.classes, dataset.category_ids or (), strict=False))
    numbers = tuple(ids[name] for name in order) if len(ids) == len(order) else tuple(range(len(order)))
    reordered = replace(_with_classes(dataset, {name: name for name in order}), category_ids=numbers)
    if extra := order[len(classes) :]:
        return reordered.with_notices(Notice("classes", "Classes that the publisher does not list", extra))
    return reordered


def _with_classes(dataset: Dataset, new_names: dict[str, str]) -> Dataset:
    classes = list(dict.fromkeys(new_names.values()))
    new_label = np.array(
        [classes.index(new_names[old]) if old in new_names else -1 for old in dataset.classes], dtype=int
    )
    boxes = replace(dataset.boxes, label=new_label[dataset.boxes.label])
    return replace(
        dataset, classes=tuple(classes), category_ids=tuple(range(len(classes))), boxes=boxes[boxes.label >= 0]
    )


def _with_class_changes(dataset: Dataset, drop: list[str], ignore: list[str], merge: dict[str, str]) -> Dataset:
    named = [*drop, *ignore, *merge]
    for name in named:
        if name not in dataset.classes:
            raise unknown("class", name, dataset.classes)
        if named.count(name) > 1:
            raise InputError(f"The class {name!r} is named twice. Drop it, ignore it or merge it, once.")
    new_names = {name: merge.get(name, name) for name in dataset.classes if name not in (*drop, *ignore)}
    if not new_names:
        raise InputError(f"No class of {dataset.name} would be left.")
    for target in merge.values():
        if target in dataset.classes and new_names.get(target) != target:
            raise InputError(f"Classes are merged into {target!r}, which is itself dropped, ignored or merged.")
        for other in set(new_names.values()) - {target}:
            if other.casefold() == target.casefold():
                raise InputError(f"The merged class {target!r} would stand beside {other!r}. Spell them alike.")

    boxes = dataset.boxes
    counts = dict(zip(dataset.classes, np.bincount(boxes.label, minlength=len(dataset.classes)).tolist(), strict=True))
    fates = dict.fromkeys(drop, "dropped") | dict.fromkeys(ignore, "ignored")
    fates |= {old: f"merged into {new}" for old, new in merge.items() if old != new}
    changes = ", ".join(f"{name} {fate} ({counts[name]:,})" for name, fate in fates.items())

    regions = boxes[np.isin(boxes.label, [dataset.classes.index(name) for name in ignore])]
    regions = replace(regions, label=np.full(len(regions), IGNORED_CLASS))
    changed = replace(_with_classes(dataset, new_names), ignored=Boxes.joined([dataset.ignored, regions]))
    return changed.with_notices(
        Notice(DERIVED, f"Changes to the classes, with their numbers of boxes: {changes or 'none'}")
    )


def with_conversion(dataset: Dataset, conversion: Conversion) -> Dataset:
    images = converted(dataset.images, conversion)
    changed = [new for new, old in zip(images, dataset.images, strict=True) if new != old]
    applied = stated_conversion(changed) or Conversion()
    if conversion.scale and applied.scale != conversion.scale:
        raise InputError(f"{dataset.name} has no image of more than 8 bits that is still to be scaled.")
    if conversion.bands and applied.bands != conversion.bands:
        raise InputError(f"{dataset.name} has no TIFF or 16-bit PNG whose bands are still to be chosen.")
    replace(dataset, images=tuple(changed)).require_images()
    message = f"{len(changed):,} images are read with {conversion}"
    if conversion.scale and not conversion.percentiles:
        message += f", which clips {_clipped_share(changed, conversion.scale):.1%} of a sample of their values"
    return replace(dataset, images=images).with_notices(Notice(DERIVED, message))


def _clipped_share(images: list[Image], scale: tuple[float, float]) -> float:
    """Tries a scale on a few scenes, and refuses one that would leave them nearly blank."""
    wholes = {image.path: image.whole for image in images}
    scenes = [scene for scene in wholes.values() if scene.conversion and scene.conversion.scale]
    samples = []
    step = math.ceil(len(scenes) / SCENES_TRIED)
    for scene in scenes[::step]:
        header = read_header(scene.path)
        samples.append(valid_sample(chosen_bands(scene.path, header, scene.conversion), header.no_data))
    values = np.concatenate(samples)
    if not len(values):
        return 0
    low, high = scale
    least, most = np.percentile(values, (0.01, 99.99))
    levels = 255 * (min(most, high) - max(least, low)) / (high - low)
    if least < most and levels < FEWEST_LEVELS:
        raise InputError(
            f"The scale {low:g}:{high:g} would leave the images nearly blank: in {len(samples)} of them, the values "
            f"lie from {least:g} to {most:g}. Choose a scale near those, or percentiles such as 1%:99%."
        )
    return float(((values < low) | (values > high)).mean())
