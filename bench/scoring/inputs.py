"""Reads the ground truth and predictions for it, and says what would make their score misleading."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bench.data import predictions
from bench.data.dataset import Dataset, Detections
from bench.data.formats.records import UnknownImage
from bench.data.loading import load_dataset, with_val_split
from bench.data.predictions import limits, run_folder
from bench.data.predictions.reading import Reading
from bench.errors import InputError
from bench.progress import note
from bench.scoring.plausibility import doubts, fit_of, fits_better
from bench.scoring.protocols import Protocol
from bench.workspace import Location

AS_WRITTEN = " To score it all the same, give --as-written."


class Submission(NamedTuple):
    path: Path
    detections: Detections
    format: str

    def under(self, protocol: Protocol) -> Protocol:
        """Only in VisDrone's own files does the order of the rows mean anything to its cap."""
        if protocol.cap and self.format != "visdrone":
            return replace(protocol, cap=protocol.cap._replace(in_file_order=False))
        return protocol


def read_truth(source: Location, split: str | None, workspace: Location, *scored: Location) -> Dataset:
    """A val split that training holds out is held out here too, if it is asked for or one of the `scored` needs it."""
    dataset = load_dataset(source, workspace)
    runs = [path for path in (Path(each).expanduser() for each in scored) if run_folder.belongs_to_a_run(path)]
    is_whole = split is None and len(dataset.splits) == 1
    if split == "val" or (is_whole and not all(run_folder.has_detections_on(run, dataset) for run in runs)):
        dataset = with_val_split(dataset)
    part = dataset.split(split or dataset.test_split)
    if len(dataset.splits) > 1:
        note(f"Scoring the {part.splits[0]} split of {dataset.name}: {len(part.images):,} images.")
    return part


def read_submission(
    location: Location, truth: Dataset, first_class: int | None, as_written: bool = False
) -> Submission:
    """Refuses a file whose boxes show that it was misread, unless it is wanted `as_written`."""
    path = Path(location).expanduser()
    try:
        reading = predictions.read(path, truth, first_class)
        found = reading.detections if as_written else _as_the_boxes_show(reading, truth, path)
        found_doubts = list(doubts(truth, found, reading.format, first_class))
    except UnknownImage as error:
        hint = "" if truth.splits == ["all"] else f" That is its {truth.splits[0]} split; --split chooses another."
        raise InputError(f"{error}{hint}") from None
    except MemoryError:
        raise limits.out_of_memory(path) from None

    for doubt in found_doubts:
        if doubt.is_certain and not as_written and reading.format != "run":
            raise InputError(f"{path}: {doubt.message}{AS_WRITTEN}")
        note(f"{path}: {doubt.message}")
    return Submission(path, found, reading.format)


def _as_the_boxes_show(reading: Reading, truth: Dataset, path: Path) -> Detections:
    """Of the readings that the format leaves open, the usual one, unless another fits clearly better."""
    found = reading.detections
    for about, other in reading.alternatives:
        fit = fit_of(truth, found)
        if fit.share < 0.5 and fits_better(fit_of(truth, other), fit):
            note(f"{path}: the boxes show that {about}.")
            found = other
    return found
