"""Checks that every name in a paper stands for something, so that a slip is found before anything trains."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from bench.errors import InputError, unknown
from bench.models.registry import BUILT_IN, Registry
from bench.papers.figures import FIGURES
from bench.papers.metrics import COSTS, OF_DATA, PRIMARY_METRICS, metric_named
from bench.papers.paper import (
    DIRECTIONS,
    THE_REST,
    Claims,
    Paper,
    PlotLayout,
    RowEntry,
    SweepEntry,
    TableLayout,
)
from bench.papers.reading import check_name, full_base, option_key, refuse_repeats
from bench.papers.slips import Keys, at, located_in
from bench.scoring.names import PROTOCOL_NAMES
from bench.training.recipe import Recipe, Setting


class RecipeValue(NamedTuple):
    place: Keys
    key: str
    value: Any
    models: list[str]  # that it is meant for


def check(paper: Paper, registry: Registry) -> None:
    """All that needs no torch. `building.check_code` does the rest."""
    with located_in(paper.path):
        with at("base"):
            registry.baseline_of(paper.base)
        with at("protocol"):
            _require_known("protocol", paper.protocol, PROTOCOL_NAMES)
        with at("primary_metric"):
            _require_known("primary metric", paper.primary_metric, PRIMARY_METRICS)
        with at("data"):
            _check_dataset(paper, paper.data)
        for name in paper.names:
            with at("names", name):
                _require_free(name, registry)
        for label in paper.file.rows:
            with at("rows", label):
                _check_row(paper, label, registry)
        for each in recipe_values(paper):
            with at(*each.place):
                Recipe().with_values({each.key: each.value})
                registry.options_for(each.models, {each.key: each.value})
        for sweep in paper.sweeps.values():
            with at("sweeps", sweep.key, "metric"):
                _check_metric(sweep.metric)
        for name, table in paper.file.tables.items():
            with at("tables", name):
                check_name(name, "table")
                _check_exhibit(paper, table)
                _check_table(table)
        for name, plot in paper.plots.items():
            with at("plots", name):
                _require_known("plot", name, FIGURES)
                if plot:
                    _check_exhibit(paper, plot)


def recipe_values(paper: Paper) -> Iterator[RecipeValue]:
    """Each that the file states, in its recipe, a row or a sweep."""

    def at_place(place: Keys, key: str, entry: Any, rows: Sequence[str]) -> RecipeValue:
        value = entry.value if isinstance(entry, Setting) else entry
        models = [model for row in rows if (model := paper.rows[row].model)]
        return RecipeValue(place, option_key(paper, key), value, models)

    for key, entry in paper.file.recipe.items():
        yield at_place(("recipe", key), key, entry, list(paper.models))
    for label, row in paper.file.rows.items():
        if isinstance(row, RowEntry):
            for key, entry in row.recipe.items():
                yield at_place(("rows", label, "recipe", key), key, entry, [label])
    for sweep in paper.sweeps.values():
        place: Keys = ("sweeps", sweep.key)
        if isinstance(paper.file.sweeps[sweep.key], SweepEntry):
            place = (*place, "values")
        for index, value in enumerate(sweep.values.values()):
            yield at_place((*place, index), sweep.key, value, [sweep.row])


def _require_known(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise unknown(kind, name, known)


def _require_free(name: str, registry: Registry) -> None:
    is_a_paper = any(model.startswith(f"{name}:") for model in registry.models)
    if is_a_paper or name in BUILT_IN.models:
        raise InputError(f"The name {name!r} is taken. Choose another.")


def _check_dataset(paper: Paper, name: str) -> None:
    if name:
        from bench.data import catalogue

        _require_known("dataset", name, [*catalogue.entries(), *paper.unpublished])


def _check_row(paper: Paper, label: str, registry: Registry) -> None:
    entry = paper.file.rows[label]
    place: Keys = ()
    if isinstance(entry, RowEntry):
        if entry.format:
            from bench.data.export import WRITERS

            with at("format"):
                _require_known("format", entry.format, WRITERS)
        if entry.base:
            with at("base"):
                registry.baseline_of(full_base(paper, entry.base))
        place = ("changes",)
        entry = entry.changes
    for index, change in enumerate(entry or ()):
        if change not in paper.changes:
            with at(*place, index):
                _require_change(paper, change, registry)


def _require_change(paper: Paper, change: str, registry: Registry) -> None:
    for part in change.split("+"):
        if not registry.changes_named(part):
            raise unknown("change", part, [*paper.changes, *registry.changes])
        registry.full_name(part)


def _check_exhibit(paper: Paper, exhibit: TableLayout | PlotLayout) -> None:
    with at("data"):
        _check_dataset(paper, exhibit.data)
    with at("rows"):
        refuse_repeats(exhibit.rows)
    for index, row in enumerate(exhibit.rows):
        with at("rows", index):
            _require_known("row", row, paper.rows)


def _check_table(table: TableLayout) -> None:
    if table.kind == "rows" and not (table.rows and table.metrics):
        raise InputError("A table needs rows and metrics, as in 'rows: [A, B]' and 'metrics: [mAP50]'.")
    with at("metrics"):
        refuse_repeats(table.metrics)
    for index, metric in enumerate(table.metrics):
        if metric != "classes":
            with at("metrics", index):
                _check_metric(metric)

    for name, claims in table.values.items():
        with at("values", name):
            if table.kind == "data":
                _require_known("count of the data", name, OF_DATA)
                _check_claim(str(claims))
            elif isinstance(claims, dict):
                _check_claims(table, name, claims)
            else:
                raise InputError(f'Name the metric, as in {{mAP50: "{claims}"}}.')
    for row, claims in table.gains.items():
        with at("gains", row):
            _check_claims(table, row, claims)
            if row == table.rows[0]:
                raise InputError(f"The gains are over {row!r}, which can have none. Put another row first.")
    for index, versus in enumerate(table.versus):
        with at("versus", index, "over"):
            _require_known("row of this table:", versus.over, [*table.rows, THE_REST])
        with at("versus", index):
            _check_claims(table, versus.row, versus.gains)
    with at("fitted"):
        _check_fitted(table)


def _check_fitted(table: TableLayout) -> None:
    if isinstance(table.fitted, dict):
        for row, metrics in table.fitted.items():
            with at(row):
                _require_known("row of this table:", row, table.rows)
                for metric in metrics:
                    _require_known("count", metric, COSTS)
    elif table.fitted and table.kind != "data":
        raise InputError("Name the row, as in 'fitted: {B: [params]}'.")
    else:
        for name in table.fitted:
            _require_known("count of the data", name, OF_DATA)


def _check_metric(name: str) -> None:
    if metric_named(name).source == "data":
        raise InputError(
            f"{name!r} is a count of the data, and not a metric of a row. Put it in a table of 'kind: data'."
        )


def _check_claims(table: TableLayout, row: str, claims: Claims) -> None:
    _require_known("row of this table:", row, table.rows)
    for metric, claim in claims.items():
        with at(metric):
            _check_metric(metric)
            _check_claim(claim)


def _check_claim(claim: str) -> None:
    is_number = claim.removeprefix("-").replace(".", "", 1).isdecimal()
    if not is_number and claim not in DIRECTIONS:
        raise InputError(f"The claim {claim!r} must be a quoted number, 'higher' or 'lower'.")
