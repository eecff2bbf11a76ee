"""The whole job: train a paper's rows, or any models, then render the tables and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from bench.errors import InputError
from bench.files import write_text
from bench.progress import note, track
from bench.reporting.plots import plot_of, why_not
from bench.reporting.tables import table_names, table_of
from bench.studies.exhibits import as_paper
from bench.studies.launch import Attachments, run_study
from bench.studies.plan import StudyPlan, datasets_of, how_to_get, paper_named, plan_studies
from bench.studies.results import Study
from bench.training.speedups import choose_device
from bench.workspace import Location


class MissingData(InputError):
    """The paper's data or starting weights are not here. `study` holds the counts, which need neither."""

    def __init__(self, message: str, study: Study) -> None:
        super().__init__(message)
        self.study = study


def reproduce(
    paper: str,
    quick: bool = False,
    data: Location | None = None,
    rows: Sequence[str] | None = None,
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workspace: Location = ".",
    *,
    attach: Attachments | None = None,
) -> Study:
    """Train the rows that have no run yet, score and count them all, and render into `reports/PAPER/STUDY/`.

    Without `data`, each of the paper's sets that is at hand gets a study, and that of its main set is returned.
    """
    chosen, source = choose_device(device), paper_named(paper)
    main, *others = plan_studies(source, quick, data, rows, seeds, settings, workspace)
    result = _rendered(main, chosen, attach)
    for plan in others:
        note(f"The study on the paper's other data is in {_rendered(plan, chosen).folder}")
    for name in datasets_of(source)[1:] if data is None and not quick else ():
        if instructions := how_to_get(source, name, main.workspace):
            note(f"Some of the paper's tables need other data. {instructions}")
    if main.missing:
        raise MissingData(main.missing, result)
    return result


def study(
    models: Sequence[str],
    data: Location,
    base: str = "yolov5s",
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    workspace: Location = ".",
) -> Study:
    """Train any models on one base, recipe and dataset, and render their gains over the first."""
    chosen = choose_device(device)
    (plan,) = plan_studies(as_paper(models, base), False, data, None, seeds, settings, workspace)
    if plan.missing:
        raise InputError(plan.missing)
    return _rendered(plan, chosen)


def _rendered(plan: StudyPlan, device: torch.device, attach: Attachments | None = None) -> Study:
    result, has_changed = run_study(plan, device, attach)
    for name in table_names(result):
        write_text(result.folder / f"{name}.md", table_of(result, name).render("md"))
    drawable = [name for name in result.results["plots"] if not why_not(result, name)]
    stale = [name for name in drawable if has_changed or not (result.folder / f"{name}.pdf").exists()]
    for name in track(stale, "Drawing", len(stale)):
        plot_of(result, name)
    return result
