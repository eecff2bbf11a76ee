"""From the way that predictions name images and classes to their positions in the ground truth. No shift is guessed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from bench.data.dataset import Dataset, Detections
from bench.data.formats.records import Id, Ids, Place, UnknownImage
from bench.data.predictions.reading import Alternative
from bench.errors import InputError


def image_names(truth: Dataset) -> Ids:
    return Ids("image", [image.name for image in truth.images], error=UnknownImage)


def images(
    values: Sequence[Id], file_names: Sequence[Id | None], truth: Dataset, place: Place
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each record's image and, if the ids could also be the names of other images, those."""
    names = image_names(truth)
    ids = Ids("image id", [image.name if image.id is None else image.id for image in truth.images], error=UnknownImage)
    if any(file_names) and any(image.path.suffix for image in truth.images):
        return _by_file_name(values, file_names, truth, ids, place), None
    # YOLOv5 knows no ids, and writes each image's name in their stead.
    distinct = list(set(values))
    as_ids, as_names = ids.find(distinct), names.find(distinct)
    if (as_names < 0).any() or (as_ids == as_names).all():
        return ids.positions(values, place), None
    if (as_ids < 0).any():
        return names.find(values), None
    return ids.find(values), names.find(values)


def _by_file_name(
    values: Sequence[Id], file_names: Sequence[Id | None], truth: Dataset, ids: Ids, place: Place
) -> np.ndarray:
    """By the name without its suffix. Between images of one name the id decides, unless it only repeats that name."""
    stem_of = {name: name and PureWindowsPath(str(name)).stem for name in set(file_names)}
    stems = [stem_of[name] for name in file_names]
    names = image_names(truth)
    settled = names.find(stems)
    by_id = ids.find(values)
    for row in np.flatnonzero(settled < 0).tolist():
        stem, index = stems[row], by_id[row]
        if not stem:
            settled[row] = ids.positions([values[row]], lambda _: place(row))[0]  # noqa: B023
        elif index >= 0 and truth.images[index].name == stem != str(values[row]):
            settled[row] = index
    image = names.positions(stems, place, settled)
    _refuse_namesakes(file_names, image, place)
    return image


def _refuse_namesakes(file_names: Sequence[Id | None], image: np.ndarray, place: Place) -> None:
    """train/1.jpg and val/1.jpg are two images, and the ground truth has one of them."""
    seen: dict[int, PureWindowsPath] = {}
    for name, index in dict(zip(file_names, image.tolist(), strict=True)).items():
        folder = PureWindowsPath(str(name or "")).parent
        if folder.name and seen.setdefault(index, folder) != folder:
            raise InputError(
                f"{place(file_names.index(name))}: {name!r} has a namesake in {seen[index].as_posix()}, but the "
                "ground truth has one image of that name. Keep only the predictions for the scored split."
            )


def ids_as_names(found: Detections, image_if_names: np.ndarray | None) -> tuple[Alternative, ...]:
    if image_if_names is None:
        return ()
    return (Alternative("its image ids are the images' names", replace(found, image=image_if_names)),)


def class_names(truth: Dataset) -> Ids:
    return Ids("class", truth.classes, " A class without ground truth has to be in the dataset's list of classes.")


def has_class_names(truth: Dataset) -> bool:
    """Labels that give no names have their numbers for names."""
    return truth.classes != tuple(map(str, truth.category_ids or ()))


def numbered(
    values: Sequence[Any], place: Place, truth: Dataset, first: int | None, settled: np.ndarray | None = None
) -> np.ndarray:
    """The labels of classes that count up from `first` or, without it, bear the ground truth's own ids."""
    unsettled = np.arange(len(values)) if settled is None else np.flatnonzero(settled < 0)
    if truth.category_ids is None and len(unsettled):
        row = int(unsettled[0])
        raise InputError(
            f"{place(row)}: the ground truth names its classes and does not number them, so {values[row]!r} could mean "
            "any. List them in order in a classes.txt in the dataset's folder."
        )
    ids: Sequence[Any] = truth.category_ids or ()
    if first is not None:
        ids = range(first, first + len(truth.classes))
    hint = f" If the predictions give {truth.classes[0]!r} another number, state it with --first-class N."
    return Ids("category id", ids, hint).positions(values, place, settled)
