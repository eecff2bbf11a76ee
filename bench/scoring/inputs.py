"""Reads a truth and predictions for it, and says what would make their score misleading."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.boxes.pairs import Measure
from bench.data import predictions
from bench.data.dataset import UNSCORED, Dataset, Detections
from bench.data.formats.records import UnknownImage
from bench.data.loading import load_dataset
from bench.errors import InputError
from bench.progress import note
from bench.scoring.matcher import ANY_SIZE, Matching, match
from bench.scoring.protocols import Protocol
from bench.workspace import Location

SURE_DETECTIONS, ENOUGH_MATCHES = 2000, 50


class Submission(NamedTuple):
    path: Path
    detections: Detections
    format: str

    def under(self, protocol: Protocol) -> Protocol:
        """Only in VisDrone's own files does the order of the rows mean anything to its cap."""
        if protocol.cap and self.format != "visdrone":
            return replace(protocol, cap=protocol.cap._replace(in_file_order=False))
        return protocol


def read_truth(source: Location, split: str | None, workspace: Location) -> Dataset:
    dataset = load_dataset(source, workspace)
    part = dataset.split(split or dataset.test_split)
    if len(dataset.splits) > 1:
        note(f"Scoring the {part.splits[0]} split of {dataset.name}: {len(part.images):,} images.")
    return part


def read_submission(location: Location, truth: Dataset, first_class: int | None) -> Submission:
    path = Path(location).expanduser()
    try:
        found, format, image_if_names = predictions.read(path, truth, first_class)
    except UnknownImage as error:
        hint = f" That is its {truth.splits[0]} split; --split chooses another." * (truth.splits != ["all"])
        raise InputError(f"{error}{hint}") from None
    if image_if_names is not None:
        as_names = replace(found, image=image_if_names)
        if len(_sure_matches(truth, as_names)[0]) > 2 * len(_sure_matches(truth, found)[0]):
            note(f"{path}: its image ids fit the truth's ids and its names. The boxes show that they are names.")
            found = as_names
    if shift := _shift_that_fits(truth, found):
        side = "before" if shift > 0 else "after"
        doubt = f"{path}: its boxes fit the truth, but most have the class {side} the right one."
        if first_class is None:
            raise InputError(f"{doubt} With --first-class N, say which number it gives to {truth.classes[0]!r}.")
        note(f"{doubt} Is --first-class {first_class - shift} meant?")
    if ((found.score < 0) | (found.score > 1)).any():
        note(f"{path} has scores outside 0 to 1. No AP minds, but YOLO's P and R are read within that range.")
    if unscored := int((found.label == UNSCORED).sum()):
        note(f"{path}: {unscored:,} detections are of VisDrone's categories 0 and 11, which are never scored.")
    has_truths, has_detections = (
        np.bincount(each.image, minlength=len(truth.images)) > 0 for each in (truth.boxes, found)
    )
    if (bare := int((has_truths & ~has_detections).sum())) > 0.2 * has_truths.sum():
        note(
            f"{path} has no detection in {bare:,} of the {has_truths.sum():,} images with objects. All count as missed."
        )
    return Submission(path, found, format)


def _sure_matches(truth: Dataset, found: Detections) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted class of those of the surest detections that lie on an object."""
    sure = found[found.best_first[:SURE_DETECTIONS]]
    taken = match(truth.boxes, sure, (0.5,), ANY_SIZE, Matching(), Measure()).truth
    return truth.boxes.label[taken[taken >= 0]], sure.label[taken >= 0]


def _shift_that_fits(truth: Dataset, found: Detections) -> int:
    """Classes numbered from 0 where 1 was meant give a low score and no error, if the one at the end is absent."""
    labels = found.label[found.label != UNSCORED]
    last = len(truth.classes) - 1
    shifts = [shift for shift, edge in ((1, last), (-1, 0)) if not (labels == edge).any()]
    if not shifts:
        return 0
    right, said = _sure_matches(truth, found)
    for shift in shifts if len(right) >= ENOUGH_MATCHES else ():
        fits = said + shift == right
        if (
            fits.mean() > 0.6
            and (said == right).mean() < 0.2
            and (len(set(right[fits])) > 1 or said[fits][0] not in truth.boxes.label)
        ):
            return shift
    return 0
