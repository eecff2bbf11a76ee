"""The whole job: train a paper's rows, then render its tables and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from bench.errors import InputError
from bench.files import write_text
from bench.reporting.plots import plot_of
from bench.reporting.tables import table_names, table_of
from bench.studies.launch import run_study
from bench.studies.plan import plan_study
from bench.studies.results import Study
from bench.training.speedups import choose_device
from bench.workspace import Location


class MissingData(InputError):
    """The paper's data is not here. `study` holds the counts, which need none."""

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
) -> Study:
    """Train the rows that have no run yet, score and count them all, and render into `reports/PAPER/STUDY/`."""
    chosen, plan = choose_device(device), plan_study(paper, quick, data, rows, seeds, settings, workspace)
    study = run_study(plan, chosen)
    for name in table_names(study):
        write_text(study.folder / f"{name}.md", table_of(study, name).render("md"))
    if plan.missing:
        raise MissingData(plan.missing, study)
    for name in study.results["plots"]:
        plot_of(study, name)
    return study
