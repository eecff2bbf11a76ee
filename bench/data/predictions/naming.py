"""From the way that predictions name images and classes to their positions in the truth. No shift is guessed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.data.dataset import Dataset
from bench.data.formats.records import Ids, Place, UnknownImage
from bench.errors import InputError


def image_names(truth: Dataset) -> Ids:
    return Ids("image", [image.name for image in truth.images], error=UnknownImage)


def class_names(truth: Dataset) -> Ids:
    return Ids("class", truth.classes, " A class without truths has to be in the dataset's list of classes.")


def has_class_names(truth: Dataset) -> bool:
    """Labels that give no names have their numbers for names."""
    return truth.classes != tuple(map(str, truth.category_ids or ()))


def numbered(
    values: Sequence[Any], place: Place, truth: Dataset, first: int | None, settled: np.ndarray | None = None
) -> np.ndarray:
    """The labels of classes that count up from `first` or, without it, bear the truth's own ids."""
    for row in range(len(values))[:1] if settled is None else np.flatnonzero(settled < 0)[:1].tolist():
        if truth.category_ids is None:
            raise InputError(
                f"{place(row)}: the truth names its classes and does not number them, so {values[row]!r} could mean "
                "any. List them in order in a classes.txt in the dataset's folder."
            )
    ids = truth.category_ids or () if first is None else range(first, first + len(truth.classes))
    hint = f" If the predictions give {truth.classes[0]!r} another number, state it with --first-class N."
    return Ids("category id", ids, hint).positions(values, place, settled)
