"""The cost of a study's rows, counted once for each version of their code."""

from dataclasses import asdict
from typing import Any

from bench.data import catalogue
from bench.files import digest, read_json, write_json
from bench.models.blueprint import Blueprint
from bench.models.cost import measure
from bench.models.fingerprint import fingerprint
from bench.studies.plan import StudyPlan
from bench.training.recipe import Recipe


def as_published(plan: StudyPlan, row: str) -> dict[str, Any]:
    """At the paper's own width, input size and classes, whatever the study trains."""
    return _counted(plan, row, plan.paper_recipe, len(catalogue.entries()[plan.source["data"]]["classes"]))


def as_trained(plan: StudyPlan, row: str) -> dict[str, Any]:
    classes = plan.dataset.classes if plan.dataset else catalogue.entries()[plan.source["data"]]["classes"]
    return _counted(plan, row, plan.recipe, len(classes))


def _counted(plan: StudyPlan, row: str, recipe: Recipe, classes: int) -> dict[str, Any]:
    blueprint = Blueprint.named(f"{plan.paper}:{row}", recipe.model.width, recipe.model.depth)
    key = digest([blueprint.training_code, fingerprint(measure), classes, recipe.plan.size])
    path = plan.workspace.cache / f"cost-{key}.json"
    if not path.exists():
        write_json(path, asdict(measure(blueprint.build(classes), recipe.plan.size)) | {"classes": classes})
    return read_json(path)
