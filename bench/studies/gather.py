"""Gathers a study's results from its runs, from attached files, and from what it held before."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bench import external
from bench.data.manifest import OTHER_VERSION
from bench.data.splits.leakage import LeakCheck
from bench.files import checksum, digest, write_json
from bench.models.cost import CONVENTION
from bench.progress import note, track
from bench.stored import DamagedFile
from bench.studies import attached, counts, exhibits, pictures, results_format
from bench.studies.comparability import SCHEDULE
from bench.studies.intervals import MOST_SEEDS
from bench.studies.measuring import Scorer, images_also_in, statistics
from bench.studies.plan import StudyPlan
from bench.studies.results import RESULTS, Study
from bench.studies.results_format import Data, Result, Results, RowResults
from bench.training.recipe import Recipe
from bench.training.runs import state
from bench.workspace import keep_out_of_git


def gather(
    plan: StudyPlan, scorer: Scorer | None, attach: Mapping[str, list[attached.Attached]], leak_check: LeakCheck | None
) -> Study:
    folder = plan.folder
    before = _stored(folder)
    stored_rows = before.rows if before else {}
    earlier = dict(stored_rows)
    for label, seeds in attach.items():
        assert scorer is not None
        earlier[label] = RowResults(runs=attached.results_of(folder, scorer, seeds))
    rows = {
        label: _row(plan, label, earlier.get(label, RowResults(runs=[])), scorer)
        for label in track(plan.paper.rows, "Counting and scoring", len(plan.paper.rows))
    }
    if scorer:
        _time_together(plan, rows, scorer)
    results = _results(plan, rows, _data(plan, scorer, leak_check) if scorer and leak_check else None)

    if plan.quick:
        keep_out_of_git(folder)
    if before is None or digest(replace(before, written=results.written).to_json()) != digest(results.to_json()):
        for name in results.plots:
            for suffix in ("png", "pdf"):
                (folder / f"{name}.{suffix}").unlink(missing_ok=True)  # or a stop before redrawing would leave it
    write_json(folder / RESULTS, results.to_json())
    attached.remove_replaced_copies(folder, stored_rows, rows)

    study = Study.open(folder)
    if plan.dataset and scorer:
        explained = study.drawn_rows("gradcam") if "gradcam" in results.plots else []
        jobs = [
            plan.job(row, study.runs(row)[0].seed)
            for row in explained
            if plan.paper.rows[row].model and not plan.missing_weights(row)
        ]
        pictures.store(folder, plan.dataset, scorer, jobs)
    return study


def _results(plan: StudyPlan, rows: dict[str, RowResults], data: Data | None) -> Results:
    paper = plan.paper
    command = plan.command({label: len(row.runs) for label, row in rows.items() if row.has_own_runs})
    if paper.primary_metric != paper.file.primary_metric:
        command += f" --primary-metric {paper.primary_metric}"
    return Results(
        paper=paper.name,
        quick=plan.quick,
        written=datetime.now(UTC).isoformat(),
        command=command,
        data=data,
        departures=plan.departures(),
        recipe=_recipe_as_trained(plan, None).settings(),
        cost_convention=CONVENTION,
        citation=paper.citation,
        protocol=paper.protocol,
        base=paper.base,
        guesses=paper.guesses,
        primary_metric=paper.primary_metric,
        paper_schedule={key: plan.paper_recipe().values()[key] for key in SCHEDULE},
        competitors=[label for label, row in paper.rows.items() if row.is_competitor],
        tables=exhibits.tables(plan),
        plots=exhibits.plots(plan),
        rows=rows,
    )


def _stored(folder: Path) -> Results | None:
    """A damaged file is set aside, as it may be the only record of a run or of a competitor."""
    path = folder / RESULTS
    if not path.exists():
        return None
    try:
        return Study.open(folder).stored
    except DamagedFile:
        aside = path.replace(folder / f"damaged-{checksum(path)[:6]}-{RESULTS}")
        note(f"{path} is damaged, and is made again from the runs, without its competitors. It is kept as {aside}.")
        return None


def _row(plan: StudyPlan, label: str, stored: RowResults, scorer: Scorer | None) -> RowResults:
    stated = plan.paper.rows[label]
    row = replace(stored, model=stated.model, changes=stated.changes, of=stated.of, recipe={})
    row.function = stated.function.call if stated.function else None
    row.cost = row.trained_cost = None
    if not (stated.model or stated.function):
        if scorer:
            row.runs = [_marked(attached.renewed(plan.folder, scorer, run), scorer) for run in row.runs]
        return _with_stated_cost(plan, label, row, plan.costs.get(label))

    row.recipe = _departures_of(plan, label)
    if stated.function:
        return _of_function(plan, label, row, scorer) if scorer else row

    row.stated_cost = None
    try:
        row.cost = counts.as_published(plan, label)
        row.trained_cost = counts.as_trained(plan, label) if scorer else None
    except Exception:
        # A block that cannot run has failed in training too, which is reported once the other rows are rendered.
        if plan.missing or not any(state(plan.any_job(each, 0).folder) == "failed" for each in plan.rows):
            raise
    return _with_runs(plan, label, row, scorer) if scorer else row


def _recipe_as_trained(plan: StudyPlan, row: str | None) -> Recipe:
    """With what `optimiser=auto` chooses for the study's data."""
    recipe = plan.recipe_of(row)
    if plan.dataset is None:
        return recipe
    train = plan.dataset.split("train")
    return recipe.for_data(len(train.images), len(train.classes))


def _departures_of(plan: StudyPlan, label: str) -> dict[str, Any]:
    """From the base's recipe. A function need not follow the defaults, so only what its row states counts."""
    stated = plan.paper.rows[label]
    common = _recipe_as_trained(plan, None).values()
    if stated.function:
        values = {key: value for key, value in plan.recipe_of(label).values().items() if key in stated.recipe}
    else:
        values = _recipe_as_trained(plan, label).values()
    return {key: value for key, value in values.items() if value != common.get(key)}


def _of_function(plan: StudyPlan, label: str, row: RowResults, scorer: Scorer) -> RowResults:
    """Its cost is that of the first seed, and outlives that run's folder."""
    row = _with_runs(plan, label, row, scorer)
    run = plan.any_job(label, row.runs[0].seed).finished() if row.runs else None
    return _with_stated_cost(plan, label, row, run.outcome.cost if run else row.stated_cost)


def _with_stated_cost(plan: StudyPlan, label: str, row: RowResults, cost: external.Cost | None) -> RowResults:
    if cost is None or (cost.params, cost.gflops, cost.megabytes) == (None, None, None):
        return replace(row, stated_cost=None)
    published = counts.stated_as_published(plan, label, cost)
    trained = counts.stated_as_trained(plan, cost) if plan.dataset else None
    return replace(row, stated_cost=cost, cost=published, trained_cost=trained)


def _with_runs(plan: StudyPlan, label: str, row: RowResults, scorer: Scorer) -> RowResults:
    if plan.missing_weights(label):  # without which no key can be worked out
        return replace(row, runs=[run if run.stale else _marked(run, scorer) for run in row.runs])

    earlier = [run for run in (*row.runs, *row.left_out) if run.key]  # trained runs replace attached predictions
    runs = _current_runs(plan, label, earlier, scorer)
    if not runs:
        return replace(row, runs=[replace(run, stale=True) for run in row.runs])
    # Seeds of older code are kept until they are trained again, but never averaged with today's.
    seeds = {run.seed for run in runs}
    left_out = [replace(run, stale=True) for run in earlier if run.seed not in seeds]

    latency = row.latency if runs[:1] == row.runs[:1] else None
    if latency is None and row.model and not row.of:
        job = plan.job(label, runs[0].seed)
        if run := job.finished():
            latency = scorer.latency(job, run)
    return replace(row, latency=latency, runs=runs, left_out=left_out)


def _time_together(plan: StudyPlan, rows: dict[str, RowResults], scorer: Scorer) -> None:
    """Times from different days cannot be compared. So if any row was timed now, so are all whose runs are here."""
    sessions = {label: row.latency.session for label, row in rows.items() if row.latency}
    if scorer.session not in sessions.values():
        return
    for label, session in sessions.items():
        row = rows[label]
        if session != scorer.session and row.model and row.runs and not plan.missing_weights(label):
            job = plan.job(label, row.runs[0].seed)
            if run := job.finished():
                row.latency = scorer.latency(job, run)


def _marked(result: Result, scorer: Scorer) -> Result:
    """As stale, if it was scored against other labels."""
    return replace(result, stale=result.labels != scorer.labels)


def _current_runs(plan: StudyPlan, label: str, stored: list[Result], scorer: Scorer) -> list[Result]:
    """Every seed that has a result of today's code, asked for now or earlier. A result outlives its run's folder."""
    by_key = {result.key: result for result in stored}
    last_known_seed = max([plan.seeds, *(result.seed for result in stored)])
    row = plan.paper.rows[label]
    results = []
    for seed in range(MOST_SEEDS):
        job = plan.any_job(label, seed)
        run = job.finished()
        result = by_key.get(job.key)
        if run and (result is None or result.stamp != scorer.stamp(job, run, row.iou)):
            result = scorer.of_run(job, run, row.iou)
            if row.of:
                result.history = []
        if result:
            results.append(_marked(result, scorer))
        elif seed >= last_known_seed:  # up to there, it may only have failed
            break
    return results


def _data(plan: StudyPlan, scorer: Scorer, leak_check: LeakCheck) -> Data:
    dataset = plan.dataset
    test = scorer.truth
    assert dataset is not None
    shown = {index: test.images[index] for indices in scorer.shown.values() for index in indices}
    other_version = dataset.notice(OTHER_VERSION)
    return Data(
        name=dataset.name,
        classes=list(dataset.classes),
        split=test.splits[0],
        images=len(test.images),
        also_in_train=images_also_in(test, dataset.split("train")),
        also_in_val=images_also_in(test, dataset.split("val")),
        fingerprints=dataset.fingerprints,
        other_version=str(other_version) if other_version else None,
        leak_check=results_format.LeakCheck(leak_check.sentence, [asdict(leak) for leak in leak_check.leaks]),
        statistics=statistics(dataset),
        shown=scorer.shown,
        examples={str(index): (image.name, image.width, image.height) for index, image in shown.items()},
        scenes=scorer.primary.scenes,
        effective_scenes=scorer.primary.effective_scenes,
    )
