"""Imports a paper's code: to build or count a model by its name, and to check what `paper.yaml` says of that code."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from bench.errors import InputError
from bench.models.blueprint import Blueprint
from bench.models.cost import Cost, measure
from bench.models.detector import Detector
from bench.models.loading import load_change, load_design, load_module
from bench.models.model_files.source import Source
from bench.models.registry import ANCHOR_FREE, Registry, parts_of
from bench.models.yolo.model import AnchorFreeYolo, Yolo
from bench.papers.checks import RecipeValue, recipe_values
from bench.papers.library import Library
from bench.papers.paper import Paper
from bench.papers.shapes import shape_of
from bench.papers.slips import at, located_in
from bench.progress import note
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


def blueprint_under(recipe: Recipe, name: str, library: Library, model_file: Source | None = None) -> Blueprint:
    """At the recipe's scale, and with its options. A run's `model_file` stands in for the file that the name has."""
    registry = library.registry
    if model_file:
        registry = replace(registry, files=registry.files.with_source(parts_of(name)[0], model_file))
    return Blueprint.named(name, registry, recipe.model.width, recipe.model.depth, recipe.options)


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
    classes: int | None = None,
    size: int | None = None,
    width: float | None = None,
    depth: float | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    workspace: Location | None = None,
) -> Cost:
    """The cost of a named model on one square image. What is not given is as its paper has it."""
    scale = {key: value for key, value in {"width": width, "depth": depth}.items() if value is not None}
    shape = shape_of(model, Library.knowing(model, workspace), classes, size, {**scale, **(options or {})})
    return measure(build_model(model, **asdict(shape), workspace=workspace), shape.size)


def check_code_for(model: str, library: Library) -> None:
    """That of the paper which the model's name starts with, or of its model file."""
    if paper := library.paper_of(model):
        check_code(paper, library.registry, [library.registry.spell_out(model)])
    elif file := library.registry.file_of(model):
        _check_model_file(file, library.registry)


def check_code(paper: Paper, registry: Registry, models: Iterable[str]) -> None:
    """The bases and changes that the models use are where the file says, and take the options that it gives them."""
    used = {part for model in models for part in parts_of(registry.spell_out(model))}
    files = [name for name in sorted(used) if name not in (*registry.baselines, *registry.changes)]
    with located_in(paper.path):
        for name in paper.bases:
            if f"{paper.name}.{name}" in used:
                with at("bases", name):
                    load_design(f"{paper.name}.{name}", registry)
        for name in paper.changes:
            if f"{paper.name}.{name}" in used:
                with at("changes", name):
                    load_change(f"{paper.name}.{name}", registry, {})
        for file in files:
            for name, module in registry.files.modules_of(registry.files.read(file)).items():
                with at("modules", name):
                    load_module(name, module)
        for each in recipe_values(paper):
            with at(*each.place):
                _refuse_key_of_other_loss(each, paper, registry)
            if "." not in each.key:
                continue
            key = registry.option_key(each.key)
            change = key.rpartition(".")[0]
            if change in used:
                with at(*each.place):
                    load_change(change, registry, {key: each.value})
    if paper.path:  # a study of any models has checked each of them
        for file in files:
            _check_model_file(file, registry)


def _refuse_key_of_other_loss(value: RecipeValue, paper: Paper, registry: Registry) -> None:
    """Or a sweep of `box_gain` on YOLOv8 would show one model under several labels."""
    may_be_for_a_function = any(row.function for row in paper.rows.values())
    if value.key not in (*Yolo.loss_keys, *AnchorFreeYolo.loss_keys) or may_be_for_a_function:
        return
    is_anchor_free = {registry.trains_like(model).family in ANCHOR_FREE for model in value.models}
    if is_anchor_free == {True} and value.key in Yolo.loss_keys:
        own = ", ".join(AnchorFreeYolo.loss_keys)
        raise InputError(f"{value.key} would have no effect on YOLOv8 or YOLO11, whose loss takes {own}.")
    if is_anchor_free == {False} and value.key in AnchorFreeYolo.loss_keys:
        raise InputError(f"{value.key} would have no effect, since no model here has the loss of YOLOv8.")


def _check_model_file(name: str, registry: Registry) -> None:
    load_design(name, registry)
    file = registry.files.read(name)
    if file.assumed_scale:
        note(
            f"{file.source.path} is built at its first scale, {file.assumed_scale}. "
            "For another, put its letter into the file's name, as in yolov8s-mine.yaml."
        )
