"""The classes, input size, scale and options at which a named model is counted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bench.data import catalogue
from bench.errors import InputError
from bench.models.cost import check_scale
from bench.models.model_files.reading import COCO_CLASSES
from bench.papers.library import Library
from bench.papers.paper import Paper


@dataclass(frozen=True)
class Shape:
    classes: int
    size: int
    width: float | None  # None keeps the model's own
    depth: float | None
    options: dict[str, Any]


def shape_of(model: str, library: Library, classes: int | None, size: int | None, settings: Mapping[str, Any]) -> Shape:
    """Whatever is not given is as in the model's paper, so that the count is the one in that paper's tables."""
    registry = library.registry
    recipe = library.recipe(model, library.stated_recipe(model)).with_values(registry.with_full_keys(settings))
    for key in settings:
        if key not in ("width", "depth", "size") and "." not in key:
            raise InputError(f"{key} has no bearing on a model's cost. Set width, depth, size or a change's option.")
    if size is not None and "size" in settings:
        raise InputError("The size is given twice. Keep one.")

    classes = _stated_classes(model, library) if classes is None else classes
    size = recipe.plan.size if size is None else size
    check_scale(classes, size)
    return Shape(classes, size, recipe.model.width, recipe.model.depth, registry.options_for([model], settings))


def paper_classes(paper: Paper) -> int:
    """How many the paper's own data has."""
    if unpublished := paper.unpublished.get(paper.data):
        return unpublished.classes
    entry = catalogue.entries()[paper.data]
    if "scenes" in entry:
        from bench.data.synthetic.sprites import CLASSES  # which imports OpenCV

        return len(CLASSES)
    return len(entry.get("classes") or entry["keep_classes"])


def _stated_classes(model: str, library: Library) -> int:
    paper = library.paper_of(model)
    if paper and paper.data:
        return paper_classes(paper)
    file = library.registry.file_of(model)
    return library.registry.files.read(file).classes if file else COCO_CLASSES
