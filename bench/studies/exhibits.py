"""The tables and figures of a study: the paper's own, and those that any study can have."""

from collections.abc import Sequence
from typing import Any

from bench import papers
from bench.errors import InputError
from bench.models import registry
from bench.studies.plan import StudyPlan

PLOTS = {
    "loss": "box loss by epoch",
    "map": "mAP50 by epoch",
    "pr": "precision and recall at IoU 0.5",
    "confusion": "confusion matrices",
    "tradeoff": "accuracy against cost",
    "sizes": "the sizes of the objects",
    "detections": "detections",
    "gradcam": "Grad-CAM",
}
OF_EVERY_ROW = ("tradeoff",)
MOST_MODELS = 24


def tables(plan: StudyPlan) -> dict[str, dict[str, Any]]:
    """Each with the set that the paper used for it, and why this study cannot be held against it."""
    layouts = {name: {"data": plan.source["data"]} | layout for name, layout in plan.source["tables"].items()}
    return {
        name: layout | {"departures": plan.departures(layout["data"]), "has_its_data": plan.has_data(layout["data"])}
        for name, layout in layouts.items()
    }


def plots(plan: StudyPlan) -> dict[str, dict[str, Any]]:
    """By default a figure shows the baseline and the full model. A paper leaves one out by setting it to null."""
    paper = plan.source
    rows = [label for label, row in paper["rows"].items() if row.model and not row.of]
    pair = list(dict.fromkeys([rows[0], paper["full_model"]]))
    layouts = {name: {"title": title} for name, title in PLOTS.items()} | paper["plots"]
    return {
        name: {
            "rows": rows if name in OF_EVERY_ROW else pair,
            "has_its_data": plan.has_data(each.get("data", paper["data"])),
        }
        | each
        for name, each in layouts.items()
        if each
    }


def as_paper(models: Sequence[str], base: str) -> papers.Paper:
    """A study of any models. A paper's YOLOv5 is rebuilt on `base`; a model of another family stays as it is."""
    if not 1 <= len(set(models)) == len(models) <= MOST_MODELS:
        raise InputError(f"A study takes from 1 to {MOST_MODELS} different models.")
    if not (base := registry.spell_out(base)).startswith("yolov5") or "+" in base:
        raise InputError(f"The base must be a YOLOv5 baseline, such as yolov5s, not {base!r}.")
    rows: dict[str, dict[str, Any]] = {}
    for name in models:
        own, *changes = registry.spell_out(name).split("+")
        is_a_papers = name.split("+")[0].split(":")[0] in papers.installed()
        rows[name] = {"base": base if is_a_papers and own.startswith("yolov5") else own, "changes": changes}
        if options := registry.stated_options(name):
            rows[name]["recipe"] = options
    shown = list(models)
    table = {"title": "the models under one recipe", "rows": shown}
    content = {
        **{"citation": "", "data": "", "protocol": "aitod", "base": base, "full_model": models[-1], "rows": rows},
        "models": rows,
        "tables": {
            "comparison": table | {"metrics": ["mAP50", "mAP", "APvt", "APt", "ms", "params", "gflops"]},
            "per-class": table | {"metrics": ["classes", "mAP50"]},
        },
        "plots": {name: {"title": title, "rows": shown} for name, title in PLOTS.items()},
    }
    return papers.parsed("study", content)
