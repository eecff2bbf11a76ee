"""Gathers a study's results from its runs, from attached files, and from what it held before."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bench.data.leakage import LeakCheck
from bench.data.manifest import OTHER_VERSION
from bench.files import checksum, write_json
from bench.models.cost import CONVENTION
from bench.progress import note, track
from bench.stored import DamagedFile
from bench.studies import attached, counts, exhibits, pictures
from bench.studies.intervals import MOST_SEEDS
from bench.studies.measuring import Entry, Judge, statistics
from bench.studies.plan import StudyPlan
from bench.studies.results import RESULTS, Study
from bench.studies.results_format import FORMAT
from bench.training.runs import state
from bench.workspace import keep_out_of_git


def gather(
    plan: StudyPlan, judge: Judge | None, attach: Mapping[str, list[attached.Attached]], leak_check: LeakCheck | None
) -> Study:
    folder = plan.folder
    stored = _stored(folder)
    labels, plots = plan.source["rows"], exhibits.plots(plan)
    earlier = dict(stored["rows"])
    for label, seeds in attach.items():
        assert judge is not None
        earlier[label] = {"runs": attached.entries(folder, judge, seeds)}
    rows = {
        label: _row(plan, label, earlier.get(label, {}), judge)
        for label in track(labels, "Counting and scoring", len(labels))
    }
    results = {
        "format": FORMAT,
        "paper": plan.paper,
        "quick": plan.quick,
        "written": datetime.now(UTC).isoformat(),
        "command": plan.command(
            {name: len(row["runs"]) for name, row in rows.items() if row["model"] and not row["of"]}
        ),
        "data": _data(plan, judge, leak_check) if judge and leak_check else None,
        "departures": plan.departures(),
        "recipe": plan.recipe.to_json(),
        "cost_convention": CONVENTION,
        **{key: plan.source[key] for key in ("citation", "protocol", "base", "guesses")},
        "tables": exhibits.tables(plan),
        "plots": plots,
        "rows": rows,
    }
    if plan.quick:
        keep_out_of_git(folder)
    if json.loads(json.dumps(results)) != stored | {"written": results["written"]}:
        for figure in (folder / f"{name}.{suffix}" for name in plots for suffix in ("png", "pdf")):
            figure.unlink(missing_ok=True)  # or a stop before they are drawn anew would leave the old ones
    write_json(folder / RESULTS, results)
    attached.remove_replaced_copies(folder, stored["rows"], rows)
    study = Study.open(folder)
    if plan.dataset and judge:
        explained = study.drawn_rows("gradcam") if "gradcam" in plots else []
        jobs = [
            plan.job(row, study.runs(row)[0]["seed"])
            for row in explained
            if plan.source["rows"][row].model and not plan.missing_weights(row)
        ]
        pictures.store(folder, plan.dataset, judge, jobs)
    return study


def _stored(folder: Path) -> dict[str, Any]:
    """A damaged file is set aside, as it may be the only record of a run or of a competitor."""
    path = folder / RESULTS
    if not path.exists():
        return {"rows": {}}
    try:
        return Study.open(folder).results
    except DamagedFile:
        aside = path.replace(folder / f"damaged-{checksum(path)[:6]}-{RESULTS}")
        note(f"{path} is damaged, and is made again from the runs, without its competitors. It is kept as {aside}.")
        return {"rows": {}}


def _row(plan: StudyPlan, label: str, stored: dict[str, Any], judge: Judge | None) -> dict[str, Any]:
    row = plan.source["rows"][label]
    described = {
        "model": row.model,
        "changes": row.changes,
        "of": row.of,
        "recipe": {},
        "cost": None,
        "trained_cost": None,
    }
    kept = {"latency": stored.get("latency"), "runs": stored.get("runs", []), "left_out": stored.get("left_out", [])}
    if not row.model:
        if judge:
            kept["runs"] = [_marked(attached.renewed(plan.folder, judge, run), judge) for run in kept["runs"]]
        return described | kept
    common = plan.recipe.values()
    described["recipe"] = {
        key: value for key, value in plan.recipe_of(label).values().items() if value != common.get(key)
    }
    try:
        described["cost"] = counts.as_published(plan, label)
        described["trained_cost"] = judge and counts.as_trained(plan, label)
    except Exception:
        # A block that cannot run has failed in training too, which is reported once the other rows are rendered.
        if plan.missing or not any(state(plan.job(each, 0).folder) == "failed" for each in plan.rows):
            raise
    if judge is None:
        return described | kept
    if plan.missing_weights(label):  # without which no key can be worked out
        runs = [run if run.get("stale") else _marked(run, judge) for run in kept["runs"]]
        return described | kept | {"runs": runs}

    earlier = [*kept["runs"], *kept["left_out"]]
    runs = _current_runs(plan, label, earlier, judge)
    if not runs:
        return described | kept | {"runs": [run | {"stale": True} for run in kept["runs"]]}
    # Seeds of older code are kept until they are trained again, but never averaged with today's.
    seeds = {run["seed"] for run in runs}
    left_out = [run | {"stale": True} for run in earlier if run["seed"] not in seeds]
    latency = kept["latency"] if runs[:1] == kept["runs"][:1] else None
    if not latency and not row.of and (run := (job := plan.job(label, runs[0]["seed"])).finished()):
        latency = judge.latency(job, run)
    return described | {"latency": latency, "runs": runs, "left_out": left_out}


def _marked(entry: Entry, judge: Judge) -> Entry:
    """As stale, if it was scored against other labels."""
    return entry | {"stale": entry.get("labels") != judge.labels}


def _current_runs(plan: StudyPlan, label: str, stored: list[Entry], judge: Judge) -> list[Entry]:
    """Every seed that has a result of today's code, asked for now or earlier. A result outlives its run's folder."""
    by_key = {entry["key"]: entry for entry in stored}
    row = plan.source["rows"][label]
    entries = []
    for seed in range(MOST_SEEDS):
        job = plan.job(label, seed)
        if (run := job.finished()) and by_key.get(job.key, {}).get("stamp") != judge.stamp(job, run, row.iou):
            by_key[job.key] = judge.of_run(job, run, row.iou) | ({"history": []} if row.of else {})
        if job.key in by_key:
            entries.append(_marked(by_key[job.key], judge))
        elif seed >= max([plan.seeds, *(entry["seed"] for entry in stored)]):  # up to there, it may only have failed
            break
    return entries


def _data(plan: StudyPlan, judge: Judge, leak_check: LeakCheck) -> dict[str, Any]:
    dataset, test = plan.dataset, judge.truth
    assert dataset is not None

    def also_in(split: str) -> int:
        checksums = {image.checksum for image in dataset.split(split).images}
        return sum(image.checksum in checksums for image in test.images)

    shown = {index: test.images[index] for indices in judge.shown.values() for index in indices}
    return {
        "name": dataset.name,
        "classes": dataset.classes,
        "split": test.splits[0],
        "images": len(test.images),
        "also_in_train": also_in("train"),
        "also_in_val": also_in("val"),
        "leak_check": {"sentence": leak_check.sentence, "leaks": [asdict(leak) for leak in leak_check.leaks]},
        "fingerprints": dataset.fingerprints,
        "other_version": str(notice) if (notice := dataset.notice(OTHER_VERSION)) else None,
        "statistics": statistics(dataset),
        "shown": judge.shown,
        "examples": {index: [image.name, image.width, image.height] for index, image in shown.items()},
    }
