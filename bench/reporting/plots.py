"""A study's figures, as PNG and PDF."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from bench.errors import InputError, unknown
from bench.reporting import picture_plots, result_plots, training_plots
from bench.reporting.figures import save
from bench.studies.results import ARRAYS, FROM_ARRAYS, WITH_PIXELS, Study, find_study
from bench.workspace import Location, keep_out_of_git

FIGURES: dict[str, Callable[[Study, str], Figure]] = {
    "loss": training_plots.loss,
    "map": training_plots.map50,
    "curves": training_plots.curves,
    "pr": result_plots.precision_recall,
    "confusion": result_plots.confusion,
    "tradeoff": result_plots.tradeoff,
    "sizes": picture_plots.sizes,
    "detections": picture_plots.detections,
    "occluded": picture_plots.detections,
    "gradcam": picture_plots.grad_cam,
}


def plot(name: str, paper: str | None = None, study: str | None = None, workspace: Location = ".") -> list[Path]:
    """Draw one of a paper's figures from the latest study that fits, and return its files."""
    return plot_of(find_study(paper, study, workspace, name), name)


def plot_of(study: Study, name: str) -> list[Path]:
    if name not in study.results["plots"]:
        raise unknown("plot", name, study.results["plots"])
    if reason := why_not(study, name):
        raise InputError(f"There is nothing to plot: {reason}. {study.caption()}")
    if name in FROM_ARRAYS:
        keep_out_of_git(study.folder, *WITH_PIXELS)
    return save(lambda: FIGURES[name](study, name), study.folder, name)


def why_not(study: Study, name: str) -> str | None:
    data = study.results["data"]
    if not data or not (name == "sizes" or study.drawn_rows(name)):
        return "every row's result is stale" if study.trained_rows else "no row has been trained"
    if study.lacks_arrays(name):
        return f"{study.folder / ARRAYS} is missing"
    if name == "occluded" and not data["shown"]["occluded"]:
        return "the labels mark no object as hidden"
    if name == "gradcam" and not picture_plots.explained_rows(study, name):
        return "none of the trained rows has a Grad-CAM"
    return None
