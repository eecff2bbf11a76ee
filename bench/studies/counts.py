"""The cost of a study's rows, counted once for each version of their code."""

from contextlib import suppress
from dataclasses import asdict

import msgspec

from bench import external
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
    return _counted(plan, row, plan.recipe_of(row), _classes(plan))


def stated_as_trained(plan: StudyPlan, stated: external.Cost) -> Cost:
    assert stated.size is not None
    return Cost(stated.size, _classes(plan), stated.params, None, None, None, stated.gflops, {}, stated.megabytes)


def stated_as_published(plan: StudyPlan, row: str, stated: external.Cost) -> Cost | None:
    """As much of it as holds at the paper's own scale, where the other rows are counted."""
    cost = stated_as_trained(plan, stated)
    published = plan.paper_recipe(row)
    if plan.paper.data:
        is_rescaled = plan.paper.rows[row].function and plan.recipe_of(row).model != published.model
        if is_rescaled or cost.classes != paper_classes(plan.paper):
            return None
    size = (published if plan.paper.data else plan.recipe_of(row)).plan.size
    return cost if cost.size == size else msgspec.structs.replace(cost, size=size, gflops=None)


def _classes(plan: StudyPlan) -> int:
    return len(plan.dataset.classes) if plan.dataset else paper_classes(plan.paper)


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
