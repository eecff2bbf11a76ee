"""Imports a paper's code: to build or count a model by its name, and to check what `paper.yaml` says of that code."""

from collections.abc import Iterable, Mapping
from typing import Any

from bench.models.blueprint import Blueprint
from bench.models.cost import Cost, check_scale, measure
from bench.models.detector import Detector
from bench.models.loading import load_change, load_design
from bench.models.registry import Registry
from bench.papers.checks import recipe_values
from bench.papers.library import Library
from bench.papers.paper import Paper
from bench.papers.slips import at, located_in
from bench.training.recipe import Recipe
from bench.workspace import Location


def blueprint_of(
    name: str,
    library: Library,
    width: float | None = None,
    depth: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> Blueprint:
    """With its paper's options, under any that are given."""
    options = library.stated_options(name) | library.registry.options_for([name], options or {})
    return Blueprint.named(name, library.registry, width, depth, options)


def blueprint_under(recipe: Recipe, name: str, library: Library) -> Blueprint:
    """At the recipe's scale, and with its options."""
    return Blueprint.named(name, library.registry, recipe.model.width, recipe.model.depth, recipe.options)


def build_model(
    name: str,
    classes: int = 80,
    width: float | None = None,
    depth: float | None = None,
    size: int = 640,
    options: Mapping[str, Any] | None = None,
    *,
    workspace: Location | None = None,
) -> Detector:
    """A new, untrained model, such as `build_model("fmcm-yolo:B", classes=1)`."""
    library = Library.knowing(name, workspace)
    check_code_for(name, library)
    return blueprint_of(name, library, width, depth, options).build(classes, size)


def cost(
    model: str,
    classes: int = 80,
    size: int = 640,
    width: float | None = None,
    depth: float | None = None,
    *,
    workspace: Location | None = None,
) -> Cost:
    """The cost of a named model on one square image."""
    check_scale(classes, size)
    return measure(build_model(model, classes, width, depth, size, workspace=workspace), size)


def check_code_for(model: str, library: Library) -> None:
    """That of the paper which the model's name starts with, if any."""
    if paper := library.paper_of(model):
        check_code(paper, library.registry, [library.registry.spell_out(model)])


def check_code(paper: Paper, registry: Registry, models: Iterable[str]) -> None:
    """The bases and changes that the models use are where the file says, and take the options that it gives them."""
    used = {part for model in models for part in registry.spell_out(model).split("+")}
    with located_in(paper.path):
        for name in paper.bases:
            if f"{paper.name}.{name}" in used:
                with at("bases", name):
                    load_design(f"{paper.name}.{name}", registry)
        for name in paper.changes:
            if f"{paper.name}.{name}" in used:
                with at("changes", name):
                    load_change(f"{paper.name}.{name}", registry, {})
        for each in recipe_values(paper):
            if "." not in each.key:
                continue
            key = registry.option_key(each.key)
            change = key.rpartition(".")[0]
            if change in used:
                with at(*each.place):
                    load_change(change, registry, {key: each.value})
