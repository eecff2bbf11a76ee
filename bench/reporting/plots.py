"""A study's figures, as PNG and PDF."""

from pathlib import Path
from pkgutil import resolve_name

from bench.errors import InputError, unknown
from bench.papers.figures import FIGURES, SWEEP, FigureKind
from bench.reporting.figures import save
from bench.studies.results import ARRAYS, WITH_PIXELS, Study, find_study
from bench.workspace import Location, keep_out_of_git


def plot(name: str, paper: str | None = None, study: str | None = None, workspace: Location = ".") -> list[Path]:
    """Draw one of a paper's figures from the latest study that fits, and return its files."""
    return plot_of(find_study(paper, study, workspace, name), name)


def plot_of(study: Study, name: str) -> list[Path]:
    if name not in study.stored.plots:
        raise unknown("plot", name, study.stored.plots)
    if reason := why_not(study, name):
        raise InputError(f"There is nothing to plot: {reason}. {study.caption()}")
    kind = _kind_of(study, name)
    if kind.needs_arrays:
        keep_out_of_git(study.folder, *WITH_PIXELS)
    draw = resolve_name(f"bench.reporting.{kind.draw}")
    return save(lambda: draw(study, name), study.folder, name)


def why_not(study: Study, name: str) -> str | None:
    kind = _kind_of(study, name)
    if study.stored.data is None or (kind.needs_runs and not study.drawn_rows(name)):
        return "every row's result is stale" if study.trained_rows else "no row has been trained"
    if study.lacks_arrays(name):
        return f"{study.folder / ARRAYS} is missing"
    return resolve_name(f"bench.reporting.{kind.why_not}")(study, name) if kind.why_not else None


def _kind_of(study: Study, name: str) -> FigureKind:
    return SWEEP if study.stored.plots[name].sweep else FIGURES[name]
