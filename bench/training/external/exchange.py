"""The data that a training function is given, and the checks on what it returns."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bench.data.dataset import Boxes, Dataset, Detections
from bench.data.export import write_dataset
from bench.errors import InputError
from bench.external import Boxes as ImageBoxes
from bench.external import Cost
from bench.progress import note
from bench.scoring.inputs import AS_WRITTEN, read_submission
from bench.scoring.plausibility import doubts

LABELLED = ("train", "val")
WHOLE_COSTS = ("params", "size")


def export(dataset: Dataset, scored_split: str, folder: Path, format: str) -> Dataset:
    """Writes train and val, and the scored images without their labels. Returns the scored split, as named there."""
    given = dataset.only(np.array([image.split in (*LABELLED, scored_split) for image in dataset.images]))
    is_labelled = np.array([image.split in LABELLED for image in given.images])

    def shown(table: Boxes) -> Boxes:
        return table[is_labelled[table.image]]

    written = write_dataset(replace(given, boxes=shown(given.boxes), ignored=shown(given.ignored)), folder, format)

    # Predictions refer to the ids of the export, which are not those of the source.
    first_id = 1 if format == "coco" else 0
    images = written.split(scored_split).images
    images = tuple(replace(image, id=index + 1 if format == "coco" else None) for index, image in enumerate(images))
    category_ids = tuple(range(first_id, first_id + len(dataset.classes)))
    return replace(dataset.split(scored_split), images=images, category_ids=category_ids)


def detections_of(predictions: object, truth: Dataset, folder: Path) -> Detections:
    """A path may be relative to `folder`. Boxes that show that they are misread are refused, as any file's are."""
    if isinstance(predictions, Path | str):
        try:
            return read_submission(folder / predictions, truth, None).detections
        except InputError as error:
            raise InputError(str(error).removesuffix(AS_WRITTEN)) from None

    if not isinstance(predictions, Sequence) or not all(isinstance(each, ImageBoxes) for each in predictions):
        raise InputError("The predictions must be a list of bench.external.Boxes, or the path of a file or folder.")
    if len(predictions) != len(truth.images):
        raise InputError(
            f"The function returned Boxes for {len(predictions):,} images, and job.images has {len(truth.images):,}. "
            "Give one for each, even if it is empty."
        )
    found = Detections.joined([_of_image(boxes, index, truth) for index, boxes in enumerate(predictions)])
    for doubt in doubts(truth, found, "coco", None):
        message = f"The function's predictions: {doubt.message}"
        if doubt.is_certain:
            raise InputError(message)
        note(message)
    return found


def _of_image(boxes: ImageBoxes, index: int, truth: Dataset) -> Detections:
    def fault(cause: str) -> InputError:
        return InputError(f"The Boxes for {truth.images[index].file_name}: {cause}.")

    try:
        xyxy, scores, labels = (_array(column) for column in (boxes.xyxy, boxes.scores, boxes.labels))
    except (TypeError, ValueError) as error:
        raise fault(f"they must be numbers ({error})") from None
    if not xyxy.size:
        xyxy = xyxy.reshape(0, 4)
    if scores.ndim != 1 or labels.shape != scores.shape or xyxy.shape != (len(scores), 4):
        raise fault(f"the shapes must be (N, 4), (N,) and (N,), not {xyxy.shape}, {scores.shape} and {labels.shape}")
    if not (np.isfinite(xyxy).all() and np.isfinite(scores).all()):
        raise fault("a coordinate or a score is not finite")

    is_class = np.isin(labels, np.arange(len(truth.classes)))
    if not is_class.all():
        raise fault(f"{labels[~is_class][0]:g} is no label. They go from 0 to {len(truth.classes) - 1}")
    sides = xyxy[:, 2:] - xyxy[:, :2]
    if (sides < 0).any():
        raise fault("a box ends before it starts. Give its corners: left, top, right, bottom")
    return Detections(np.full(len(scores), index), labels.astype(int), np.hstack([xyxy[:, :2], sides]), scores)


def _array(column: Any) -> np.ndarray:
    """Through a list, which a tensor gives from any device and in any precision."""
    return np.array(column.tolist() if hasattr(column, "tolist") else column, dtype=float)


def checked_cost(cost: object, size: int, earlier: Cost | None = None) -> Cost:
    """In plain numbers. What it leaves out is as it was `earlier`, and its size by default `size`."""
    if not isinstance(cost, Cost):
        raise InputError(f"A cost must be a bench.external.Cost, not {cost!r}.")
    given: dict[str, Any] = {name: _amount(name, value) for name, value in vars(cost).items() if value is not None}
    return replace(earlier or Cost(size=size), **given)


def _amount(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(f"The cost's {name} must be a number above 0, not {value!r}. Leave out what is not known.")
    if name not in WHOLE_COSTS:
        return number
    if not number.is_integer():
        raise InputError(f"The cost's {name} must be a whole number, not {value!r}.")
    return int(number)
