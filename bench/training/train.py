"""Train one model and score it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from bench import papers
from bench.data.dataset import Dataset, Detections
from bench.data.leakage import check_leaks
from bench.data.loading import load_for_training
from bench.models import registry
from bench.progress import note
from bench.scoring.figures import Scores
from bench.scoring.score import lowered_means, score_detections
from bench.training.devices import choose_device
from bench.training.job import Job
from bench.training.prediction import stored_detections
from bench.training.recipe import Recipe
from bench.training.runs import Run
from bench.workspace import Location, Workspace


@dataclass(frozen=True)
class Trained:
    run: Run
    split: str
    scores: dict[str, Scores]
    chose_the_checkpoint: bool  # the scored images are those that the run was validated on

    @classmethod
    def of(cls, run: Run, truth: Dataset, found: Detections) -> "Trained":
        is_val = truth.fingerprint == run.record["identity"]["val"]
        trained_on = run.trained_on
        if truth.fingerprint == run.record["identity"]["train"]:
            note("These are the images that the run was trained on, so its scores say nothing about new ones.")
        elif seen := sum(image.checksum in trained_on for image in truth.images):
            note(f"The run was trained on {seen:,} of these {len(truth.images):,} images, which flatters its scores.")
        scores = score_detections(truth, found)
        for sentence in lowered_means(scores):
            note(sentence)
        return cls(run, truth.splits[0], scores, is_val)


def train(
    model: str,
    data: Location,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workspace: Location = ".",
) -> Trained:
    """Train a model, unless that very run exists. A paper's model starts from the paper's recipe."""
    papers.look_in(workspace)
    name, _, row = model.split("+")[0].partition(":")
    recipe = Recipe.of(model)  # a mistyped name fails here, before the data is read
    if paper := papers.installed().get(name):
        recipe = Recipe.of(model, paper["recipe"], paper["rows"][row or paper["full_model"]].recipe)
    registry.options_for([model], settings or {})
    recipe, chosen = recipe.with_values(settings or {}), choose_device(device)
    job = Job(model, load_for_training(data, workspace), recipe, seed, Workspace(workspace))
    if (leak_check := check_leaks(job.dataset, job.workspace)).leaks:
        note(leak_check.sentence)
    return scored(job, job.run(chosen, model), chosen)


def scored(job: Job, run: Run, device: torch.device) -> Trained:
    """Under every protocol, on the test split if there is one and otherwise on val."""
    truth = job.dataset.split(job.dataset.test_split)
    return Trained.of(run, truth, stored_detections(job, run, truth, device))
