"""The cost of a study's rows, counted once for each version of their code."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from bench.data import catalogue
from bench.errors import InputError
from bench.files import digest, read_json, write_json
from bench.models.blueprint import Blueprint
from bench.models.cost import measure
from bench.models.fingerprint import fingerprint
from bench.studies.plan import StudyPlan
from bench.training.recipe import Recipe


def as_published(plan: StudyPlan, row: str) -> dict[str, Any]:
    """At the paper's own width, input size and classes, whatever the study trains. Without a paper, as trained."""
    return (
        _counted(plan, row, plan.paper_recipe(row), _paper_classes(plan))
        if plan.source["data"]
        else as_trained(plan, row)
    )


def as_trained(plan: StudyPlan, row: str) -> dict[str, Any]:
    return _counted(plan, row, plan.recipe_of(row), len(plan.dataset.classes) if plan.dataset else _paper_classes(plan))


def _paper_classes(plan: StudyPlan) -> int:
    if unpublished := plan.source["unpublished"].get(plan.source["data"]):
        return unpublished["classes"]
    entry = catalogue.entries()[plan.source["data"]]
    return len(entry.get("classes") or entry["keep_classes"])


def _counted(plan: StudyPlan, row: str, recipe: Recipe, classes: int) -> dict[str, Any]:
    blueprint = Blueprint.named(plan.model(row), recipe.model.width, recipe.model.depth, recipe.options)
    key = digest([blueprint.training_code, fingerprint(measure), classes, recipe.plan.size])
    path = plan.workspace.cache / f"cost-{key}.json"
    with suppress(InputError):  # it is absent, or damaged
        return read_json(path)
    cost = asdict(measure(blueprint.build(classes, recipe.plan.size), recipe.plan.size)) | {"classes": classes}
    write_json(plan.workspace.cache / path.name, cost)
    return cost
