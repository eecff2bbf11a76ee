"""Which of a paper's recipe values reach one of its rows."""

from collections.abc import Mapping

from bench.models.registry import RT_DETR, Registry, parts_of
from bench.papers.paper import Paper, Row
from bench.training.recipe import GROUP_OF, Setting


def paper_naming(model: str, papers: Mapping[str, Paper]) -> Paper | None:
    name = parts_of(model)[0]
    return next((paper for paper in papers.values() if name in paper.model_names), None)


def stated_for(paper: Paper, row: Row, papers: Mapping[str, Paper], registry: Registry) -> dict[str, Setting]:
    """The row's own values, over the paper's. Whatever neither states is left to the row's own family."""
    common = paper.recipe
    if not shares_weights(row, paper.base, registry):
        common = {key: setting for key, setting in common.items() if key != "weights"}
    if not _is_of_family(row, paper.base, registry):
        common = {key: setting for key, setting in common.items() if setting.source != "baseline"}
    # RT-DETR's learning rate and its clipping are a hundredth of YOLO's.
    if row.model and _is_rt_detr(row.model, registry) != _is_rt_detr(paper.base, registry):
        common = {key: setting for key, setting in common.items() if GROUP_OF.get(key) != "optimisation"}
    borrowed = _borrowed_options(row.model, papers, registry) if row.model else {}
    return borrowed | registry.with_full_keys(common) | registry.with_full_keys(row.recipe)


def shares_weights(row: Row, model: str, registry: Registry) -> bool:
    """Whether the row starts from the weights that the model does. A competitor of another size could not load them."""
    if row.model and row.is_competitor and not (registry.file_of(row.model) or registry.file_of(model)):
        return registry.baseline_of(row.model) == registry.baseline_of(model)
    return _is_of_family(row, model, registry)


def _is_of_family(row: Row, model: str, registry: Registry) -> bool:
    return row.model is not None and registry.baseline_of(row.model).family == registry.baseline_of(model).family


def _is_rt_detr(model: str, registry: Registry) -> bool:
    return registry.trains_like(model).family == RT_DETR


def _borrowed_options(model: str, papers: Mapping[str, Paper], registry: Registry) -> dict[str, Setting]:
    """Another paper's model comes with the options of its changes, but not with that paper's way of training."""
    source = paper_naming(model, papers)
    if source is None or parts_of(model)[0] in registry.baselines:
        return {}
    stated = stated_for(source, source.row_named(model), papers, registry)
    changes = parts_of(registry.spell_out(model))
    return {key: setting for key, setting in stated.items() if key.rpartition(".")[0] in changes}
