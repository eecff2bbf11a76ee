"""Trains what a study still lacks, and gathers its results."""

from datetime import UTC, datetime
from typing import Any

import torch

from bench.data.dataset import Dataset
from bench.data.manifest import OTHER_VERSION
from bench.files import write_json, write_text
from bench.models.cost import CONVENTION
from bench.progress import note, track
from bench.studies import counts
from bench.studies.plan import MAX_SEEDS, StudyPlan
from bench.studies.results import FORMAT, RESULTS, Study
from bench.training.train import scored


def run_study(plan: StudyPlan, device: torch.device) -> Study:
    if plan.quick:
        note("This is a smoke test: narrow models, easy synthetic frames and a short schedule.")
    if plan.dataset:
        jobs = [(row, plan.job(row, seed)) for seed in range(plan.seeds) for row in plan.rows]
        pending = [(row, job) for row, job in jobs if not job.finished()]
        note(f"Study {plan.name}: {len(pending)} of {len(jobs)} runs to train.")
        for count, (row, job) in enumerate(track(pending, "Runs", len(pending)), start=1):
            job.run(device, f"[{count}/{len(pending)}] Row {row}" + (f", seed {job.seed}" if plan.seeds > 1 else ""))

    folder = plan.workspace.reports / plan.paper / plan.name
    stored = Study.open(folder).results["rows"] if (folder / RESULTS).exists() else {}
    rows = {
        row: {
            "changes": changes,
            "cost": counts.as_published(plan, row),
            "trained_cost": counts.as_trained(plan, row) if plan.dataset else None,
            "runs": _runs(plan, row, stored.get(row, {}).get("runs", []), device) if plan.dataset else [],
        }
        for row, changes in track(plan.source["rows"].items(), "Counting and scoring", len(plan.source["rows"]))
    }
    results = {
        "format": FORMAT,
        "paper": plan.paper,
        "quick": plan.quick,
        "written": datetime.now(UTC).isoformat(),
        "data": _data(plan.dataset) if plan.dataset else None,
        "departures": plan.departures(),
        "recipe": plan.recipe.to_json(),
        "cost_convention": CONVENTION,
        **{key: plan.source[key] for key in ("citation", "protocol", "base", "guesses", "tables", "plots")},
        "rows": rows,
    }
    if plan.quick:
        write_text(folder / ".gitignore", "*\n")
    write_json(folder / RESULTS, results)
    return Study.open(folder)


def _runs(plan: StudyPlan, row: str, stored: list[dict[str, Any]], device: torch.device) -> list[dict[str, Any]]:
    """Every seed that has a result, asked for now or earlier. A stored result outlives the folder of its run."""
    by_key, entries = {entry["key"]: entry for entry in stored}, []
    for seed in range(MAX_SEEDS):
        job = plan.job(row, seed)
        if run := job.finished():
            scores = scored(job, run, device).scores
            by_key[job.key] = {
                "key": job.key,
                "scores": {protocol: each.figures for protocol, each in scores.items()},
                "class_ap50": {protocol: each.class_ap50 for protocol, each in scores.items()},
                "over_cap": {protocol: each.over_cap for protocol, each in scores.items()},
                **{key: run.record[key] for key in ("seed", "environment", "best_epoch", "history")},
            }
        if job.key not in by_key:
            break
        entries.append(by_key[job.key])
    return entries


def _data(dataset: Dataset) -> dict[str, Any]:
    test = dataset.split(dataset.test_split)

    def also_in(split: str) -> int:
        checksums = {image.checksum for image in dataset.split(split).images}
        return sum(image.checksum in checksums for image in test.images)

    return {
        "name": dataset.name,
        "classes": dataset.classes,
        "split": dataset.test_split,
        "images": len(test.images),
        "also_in_train": also_in("train"),
        "also_in_val": also_in("val"),
        "fingerprints": dataset.fingerprints,
        "other_version": str(notice) if (notice := dataset.notice(OTHER_VERSION)) else None,
    }
