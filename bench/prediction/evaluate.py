"""Score a finished run, on its own data or on any other."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from bench.data.dataset import Dataset, Detections
from bench.data.loading import is_name, load_dataset, with_val_split
from bench.errors import InputError
from bench.phrases import listed
from bench.prediction.predict import as_in_training, detections_on, load_model, stored_detections
from bench.progress import note, redirected
from bench.scoring.metrics import Scores
from bench.scoring.score import lowered_means, score_detections
from bench.training.devices import choose_device
from bench.training.job import Job
from bench.training.runs import Run, run_with_weights
from bench.workspace import Location, Workspace


@dataclass(frozen=True)
class Trained:
    run: Run
    split: str
    scores: dict[str, Scores]
    chose_the_checkpoint: bool  # the scored images are those that the run was validated on

    @classmethod
    def of(cls, run: Run, truth: Dataset, found: Detections) -> "Trained":
        is_val = truth.fingerprint == run.facts.identity.val
        trained_on = run.trained_on
        if truth.fingerprint == run.facts.identity.train:
            note("These are the images that the run was trained on, so its scores say nothing about new ones.")
        elif seen := sum(image.checksum in trained_on for image in truth.images):
            note(f"The run was trained on {seen:,} of these {len(truth.images):,} images, which flatters its scores.")
        scores = score_detections(truth, found)
        for sentence in lowered_means(scores):
            note(sentence)
        return cls(run, truth.splits[0], scores, is_val)


def scored(job: Job, run: Run, device: torch.device) -> Trained:
    """Under every protocol, on the test split if there is one and otherwise on val."""
    truth = job.dataset.split(job.dataset.test_split)
    return Trained.of(run, truth, stored_detections(job, run, truth, device))


def evaluate(
    run: Run | Location,
    data: Location | None = None,
    split: str | None = None,
    device: str = "auto",
    workspace: Location = ".",
) -> Trained:
    """Under every protocol, on `split` (by default test, or else val). Classes are matched by name."""
    run = run_with_weights(run, workspace)
    chosen = choose_device(device)
    trained_on = run.facts.data
    if data is None and not is_name(trained_on.name, Workspace(workspace)):
        raise InputError(f"The run was trained on the folder {trained_on.name}. Say where that is with --data.")
    dataset = load_dataset(trained_on.name if data is None else data, workspace)
    dataset = _split_as_in_training(replace(dataset, images=as_in_training(dataset.images, run)), run)
    if data is None and dataset.fingerprints != trained_on.fingerprints:
        raise InputError(f"{dataset.name} has changed since the run was trained. To score it as it is, give --data.")

    truth = dataset.split(split or dataset.test_split).require_images()
    known = run.facts.classes
    label_of = {name: label for label, name in enumerate(truth.classes)}
    if not label_of.keys() & known:
        raise InputError(f"{truth.name} has none of the run's classes: {listed(known)}.")
    if unknown := sorted(label_of.keys() - known, key=label_of.__getitem__):
        note(f"The run knows nothing of these classes, so they score 0: {listed(unknown)}.")
    if absent := [name for name in known if name not in label_of]:
        note(f"{truth.name} lacks these classes, so their detections are not scored: {listed(absent)}.")

    found = detections_on(truth, load_model(run), run, run.recipe, chosen, Workspace(workspace))
    label = np.array([label_of.get(name, -1) for name in known])[found.label]
    return Trained.of(run, truth, replace(found, label=label)[label >= 0])


def _split_as_in_training(dataset: Dataset, run: Run) -> Dataset:
    """The run's own data, under any name, gets its val split again. Or its training images would be scored too."""
    with redirected(lambda _: None):
        held_out = with_val_split(dataset)
    has_its_name = dataset.name == run.facts.data.name
    if not has_its_name and held_out is dataset:
        return dataset
    is_same = "train" in held_out.splits and held_out.split("train").fingerprint == run.facts.identity.train
    if has_its_name and not is_same:
        note(f"The train split of {dataset.name} is not the run's, so the run may have seen some of the scored images.")
    return with_val_split(dataset) if has_its_name or is_same else dataset
