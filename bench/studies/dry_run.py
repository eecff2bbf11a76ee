"""What a reproduction would train, and roughly how long that would take here."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from bench.data import catalogue
from bench.data.splits.leakage import check_leaks
from bench.errors import InputError
from bench.papers.library import Library
from bench.progress import note, track
from bench.studies import counts
from bench.studies.plan import StudyPlan, plan_studies
from bench.training.batches import Batch
from bench.training.devices import choose_device
from bench.training.speedups import Speedups
from bench.training.speedups.proofs import IMAGES, verify_speedups_on
from bench.workspace import Location

# The most that one timed batch may hold, which keeps the estimate quick and within memory.
PROBE_PIXELS = {"cpu": 2**19, "cuda": 2**22}


@dataclass(frozen=True)
class PlannedRun:
    row: str
    model: str
    seed: int
    is_done: bool
    seconds: float  # estimated, for the whole run; 0 where it is done
    data: str


def dry_run(
    paper: str,
    quick: bool = False,
    data: Location | None = None,
    rows: Sequence[str] | None = None,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workspace: Location = ".",
) -> list[PlannedRun]:
    """The runs that `reproduce` would make with these arguments. Times a few steps, and trains nothing."""
    chosen = choose_device(device)
    library = Library.open(workspace)
    planned = []
    for plan in plan_studies(library.paper(paper), library, quick, data, rows, seeds, settings, workspace):
        if plan.missing:
            note(plan.missing)
        if plan.dataset and (leak_check := check_leaks(plan.dataset, plan.workspace)).leaks:
            note(leak_check.sentence)
        jobs = [(row, seed) for seed in range(plan.seeds) for row in plan.rows]
        done = {(row, seed): not plan.missing and bool(plan.job(row, seed).finished()) for row, seed in jobs}
        seconds = _estimates(plan, {row for (row, _), is_done in done.items() if not is_done}, chosen)
        name = plan.dataset.name if plan.dataset else plan.paper.data
        models = {row: library.registry.spell_out(plan.model(row)) for row in plan.rows}
        planned += [
            PlannedRun(row, models[row], seed, is_done, 0 if is_done else seconds[row], name)
            for (row, seed), is_done in done.items()
        ]
    return planned


def _image_counts(plan: StudyPlan) -> tuple[float, float]:
    """For training and for validation. Where the data is missing, from what its publisher says."""
    if plan.dataset:
        return len(plan.dataset.split("train").images), len(plan.dataset.split("val").images)
    if (entry := catalogue.entries().get(plan.paper.data)) is None:
        raise InputError("Without data there is no time to estimate.")
    images = {split: each["images"] for split, each in entry["counts"].items()}
    if "train_images" in entry:
        return entry["train_images"], images["all"] - entry["train_images"]
    images |= {split: share * images["all"] for split, share in entry.get("split", {}).get("shares", {}).items()}
    return images["train"], images["val"]


def _estimates(plan: StudyPlan, rows: set[str], device: torch.device) -> dict[str, float]:
    """The cheapest and the dearest row are timed, and the others placed between them by their operations."""
    if not rows:
        return {}
    train, val = _image_counts(plan)
    macs = {row: counts.as_trained(plan, row).macs for row in track(sorted(rows), "Counting", len(rows))}
    ends = list(dict.fromkeys(pick(macs, key=macs.__getitem__) for pick in (min, max)))
    timed = [_seconds_per_image(plan, row, device) for row in track(ends, "Timing", len(ends))]
    # Validating an image costs about half of training on it, and augmentation and updates add about a tenth.
    images_an_epoch = 1.1 * train + 0.5 * val
    estimates = {}
    for row in rows:
        seconds_an_image = float(np.interp(macs[row], [macs[end] for end in ends], timed))
        estimates[row] = plan.recipe_of(row).plan.epochs * images_an_epoch * seconds_an_image
    return estimates


def _seconds_per_image(plan: StudyPlan, row: str, device: torch.device) -> float:
    recipe = plan.recipe_of(row)
    size = recipe.plan.size
    model = plan.blueprint(row, recipe).build(2, size)
    batch = max(1, min(recipe.plan.batch, PROBE_PIXELS[device.type] // size**2))
    images, targets = torch.rand(batch, 3, size, size, device=device), torch.zeros(512, 6, device=device)
    speedups = verify_speedups_on(Batch(images[:IMAGES], targets), Speedups.tuned(device, recipe, training=True), model)
    speedups.place(model)
    times = []
    for _ in range(3):
        start = time.perf_counter()
        loss = speedups.loss(model, images, targets).total
        loss.backward()
        loss.item()  # waits for the device
        times.append(time.perf_counter() - start)
    return min(times) / batch
