"""The whole jobs: train one model and score it, or train many and render their tables and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from filelock import FileLock
from msgspec.structs import replace

from bench.data.loading import load_for_training
from bench.data.splits.leakage import LeakCheck, check_leaks
from bench.errors import InputError, unknown
from bench.external import Cost
from bench.papers.any_models import as_paper
from bench.papers.building import check_code_for
from bench.papers.library import Library
from bench.papers.metrics import PRIMARY_METRICS
from bench.prediction.evaluate import Trained, scored
from bench.progress import note, track
from bench.reporting.plots import plot_of, why_not
from bench.reporting.report import write_metrics
from bench.reporting.tables import write_tables
from bench.studies import launch
from bench.studies.attached import Attached, Attachments, read_attached, with_attachments
from bench.studies.gather import gather
from bench.studies.launch import Where
from bench.studies.measuring import Scorer, images_also_in
from bench.studies.plan import StudyPlan, how_to_get, plan_studies
from bench.studies.results import Study
from bench.training.devices import choose_device
from bench.training.job import Job
from bench.workspace import Location, Workspace


class MissingData(InputError):
    """The paper's data or starting weights are not here. `study` holds the counts, which need neither."""

    def __init__(self, message: str, study: Study) -> None:
        super().__init__(message)
        self.study = study


def train(
    model: str,
    data: Location,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workspace: Location = ".",
) -> Trained:
    """Train a model, unless that very run exists. A paper's model starts from the paper's recipe."""
    # A mistyped name or key fails before the data is read.
    library = Library.open(workspace)
    recipe = library.recipe(model, library.stated_recipe(model))
    check_code_for(model, library)
    library.registry.options_for([model], settings or {})
    recipe = recipe.with_values(library.registry.with_full_keys(settings or {}))
    chosen = choose_device(device)

    job = Job(model, load_for_training(data, workspace), recipe, seed, Workspace(workspace), library)
    leak_check = check_leaks(job.dataset, job.workspace)
    if leak_check.leaks:
        note(leak_check.sentence)
    return scored(job, job.run(chosen, model), chosen)


def reproduce(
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
    costs: Mapping[str, Cost] | None = None,
    jobs: int | None = None,
    slurm: Mapping[str, Any] | None = None,
) -> Study:
    """Train the rows that have no run yet, score and count them all, and render into `reports/PAPER/STUDY/`.

    Without `data`, each of the paper's sets that is at hand gets a study, and that of its main set is returned.
    """
    library = Library.open(workspace)
    source = library.paper(paper)
    where = Where(device, jobs, slurm)
    where.checked()
    plans = plan_studies(source, library, quick, data, rows, seeds, settings, workspace)
    main, *others = with_attachments(plans, attach or {}, costs or {}, rows)
    result, failure = _run_studies([main, *others], where, attach or {})
    for plan in others:
        note(f"The study on the paper's other data is in {plan.folder}")
    if data is None and not quick:
        for name in source.datasets[1:]:
            if instructions := how_to_get(source, name, main.workspace):
                note(f"Some of the paper's tables need other data. {instructions}")
    if failure:
        raise failure
    if main.missing:
        raise MissingData(main.missing, result)
    return result


def study(
    models: Sequence[str],
    data: Location,
    base: str = "yolov5s",
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workspace: Location = ".",
    *,
    jobs: int | None = None,
    slurm: Mapping[str, Any] | None = None,
    primary_metric: str = "mAP50",
) -> Study:
    """Train any models on one base, recipe and dataset, and render their gains over the first."""
    library = Library.open(workspace)
    where = Where(device, jobs, slurm)
    where.checked()
    for model in models:
        check_code_for(model, library)
    if primary_metric not in PRIMARY_METRICS:
        raise unknown("primary metric", primary_metric, PRIMARY_METRICS)
    paper = replace(as_paper(models, base, library), primary_metric=primary_metric)
    (plan,) = plan_studies(paper, library, False, data, None, seeds, settings, workspace)
    if plan.missing:
        raise InputError(plan.missing)
    result, failure = _run_studies([plan], where, {})
    if failure:
        raise failure
    return result


def _run_studies(plans: list[StudyPlan], where: Where, attach: Attachments) -> tuple[Study, Exception | None]:
    """The first study, with every run that succeeded, and the error for any run of them all that did not."""
    main, *others = plans
    attached = read_attached(main, attach)  # first, so that a bad file costs no training
    leak_checks = [_checked_for_leaks(plan) for plan in plans]
    if main.quick:
        note("This is a smoke test: narrow models, easy synthetic frames and a short schedule.")

    # All training comes first, because timing the models makes a CUDA context that this process then keeps.
    failure = None
    for plan in plans:
        if not plan.missing:
            failure = launch.train(plan, where) or failure

    result = _gather_and_render(main, where, attached, leak_checks[0])
    for plan, leak_check in zip(others, leak_checks[1:], strict=True):
        _gather_and_render(plan, where, {}, leak_check)
    return result, failure


def _checked_for_leaks(plan: StudyPlan) -> LeakCheck | None:
    if plan.dataset is None:
        return None
    leak_check = check_leaks(plan.dataset, plan.workspace)
    note(f"{plan.dataset.name} was checked for leaks. {leak_check.sentence}")
    return leak_check


def _gather_and_render(
    plan: StudyPlan, where: Where, attached: dict[str, list[Attached]], leak_check: LeakCheck | None
) -> Study:
    scorer = None
    if plan.dataset:
        is_val = images_also_in(plan.truth, plan.dataset.split("val")) > 0
        scorer = Scorer(plan.truth, plan.paper.protocol, where.checked(), plan.paper.primary_metric, is_val)
    with FileLock(plan.workspace.cache / f"study-{plan.paper.name}-{plan.name}.lock"):
        result = gather(plan, scorer, attached, leak_check)
        _render(result)
    return result


def _render(result: Study) -> None:
    write_metrics(result)
    write_tables(result)
    drawable = [name for name in result.stored.plots if not why_not(result, name)]
    undrawn = [name for name in drawable if not (result.folder / f"{name}.pdf").exists()]
    for name in track(undrawn, "Drawing", len(undrawn)):
        plot_of(result, name)
