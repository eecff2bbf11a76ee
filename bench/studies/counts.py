"""The cost of a study's rows, counted once for each version of their code."""

from contextlib import suppress
from dataclasses import asdict

import msgspec

from bench.errors import InputError
from bench.files import digest, read_json, write_json
from bench.models.cost import measure
from bench.models.fingerprint import fingerprint
from bench.papers.shapes import paper_classes
from bench.studies.plan import StudyPlan
from bench.studies.results_format import Cost
from bench.training.recipe import Recipe


def as_published(plan: StudyPlan, row: str) -> Cost:
    """At the paper's own width, input size and classes, whatever the study trains. Without a paper, as trained."""
    if not plan.paper.data:
        return as_trained(plan, row)
    return _counted(plan, row, plan.paper_recipe(row), paper_classes(plan.paper))


def as_trained(plan: StudyPlan, row: str) -> Cost:
    classes = len(plan.dataset.classes) if plan.dataset else paper_classes(plan.paper)
    return _counted(plan, row, plan.recipe_of(row), classes)


def _counted(plan: StudyPlan, row: str, recipe: Recipe, classes: int) -> Cost:
    blueprint = plan.blueprint(row, recipe)
    key = digest([blueprint.training_code, fingerprint(measure), classes, recipe.plan.size])
    path = plan.workspace.cache / f"cost-{key}.json"
    with suppress(InputError, msgspec.ValidationError):  # it is absent, or damaged
        return msgspec.convert(read_json(path), Cost)
    measured = measure(blueprint.build(classes, recipe.plan.size), recipe.plan.size)
    cost = Cost(**asdict(measured), classes=classes)
    write_json(plan.workspace.cache / path.name, msgspec.to_builtins(cost))
    return cost
