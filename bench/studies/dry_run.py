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
from bench.studies.attached import Attachments, with_attachments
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
    seconds: float | None  # estimated, for the whole run; 0 where it is done, and None for another framework's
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
    *,
    attach: Attachments | None = None,
) -> list[PlannedRun]:
    """The runs that `reproduce` would make with these arguments. Times a few steps, and trains nothing."""
    chosen = choose_device(device)
    library = Library.open(workspace)
    planned = []
    plans = plan_studies(library.paper(paper), library, quick, data, rows, seeds, settings, workspace)
    for plan in with_attachments(plans, attach or {}, {}, rows):
        if plan.missing:
            note(plan.missing)
        if plan.dataset and (leak_check := check_leaks(plan.dataset, plan.workspace)).leaks:
            note(leak_check.sentence)
        planned += _runs_of(plan, chosen)
    return planned


def _runs_of(plan: StudyPlan, device: torch.device) -> list[PlannedRun]:
    wanted = [(row, seed) for seed in range(plan.seeds) for row in plan.rows]
    done = set() if plan.missing else {run for run in wanted if plan.any_job(*run).finished()}
    unfinished_rows = {row for row, seed in wanted if (row, seed) not in done}
    estimates = _estimates(plan, unfinished_rows & plan.paper.models.keys(), device)
    data = plan.dataset.name if plan.dataset else plan.paper.data

    planned = []
    for row, seed in wanted:
        function = plan.paper.rows[row].function
        model = function.call if function else plan.library.registry.spell_out(plan.model(row))
        is_done = (row, seed) in done
        planned.append(PlannedRun(row, model, seed, is_done, 0 if is_done else estimates.get(row), data))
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
    shares = entry.get("split", {}).get("shares", {})
    images |= {split: share * images["all"] for split, share in shares.items()}
    return images["train"], images["val"]


def _estimates(plan: StudyPlan, rows: set[str], device: torch.device) -> dict[str, float]:
    """The cheapest and the dearest row are timed, and the others placed between them by their operations."""
    if not rows:
        return {}
    train, val = _image_counts(plan)
    macs = {row: counts.as_trained(plan, row).macs or 0 for row in track(sorted(rows), "Counting", len(rows))}
    cheapest, dearest = min(macs, key=macs.__getitem__), max(macs, key=macs.__getitem__)
    ends = [cheapest] if cheapest == dearest else [cheapest, dearest]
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
    images = torch.rand(batch, 3, size, size, device=device)
    targets = torch.zeros(512, 6, device=device)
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
