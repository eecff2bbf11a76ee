"""Checks a `paper.yaml`, so that a slip in one is named before anything trains."""

import re
from typing import Any, Literal

import msgspec

from bench import papers
from bench.data import catalogue
from bench.errors import InputError, unknown
from bench.models import registry
from bench.scoring.protocols import PROTOCOLS
from bench.studies.metrics import metric_named
from bench.studies.verdicts import DIRECTIONS, THE_REST
from bench.training.recipe import Recipe

PLOTS = ("loss", "map", "curves", "pr", "confusion", "tradeoff", "sizes", "detections", "occluded", "gradcam")

Claims = dict[str, str]  # quoted, so that the printed digits are kept


class Strict(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Value(Strict):
    value: Any
    source: Literal["paper", "baseline", "guess", "fitted"]
    reason: str = ""


class Versus(Strict):
    row: str
    over: str
    gains: Claims


class TableLayout(Strict):
    title: str
    kind: Literal["rows", "data", "strides"] = "rows"
    data: str = ""
    rows: list[str] = []
    metrics: list[str] = []
    values: dict[str, Claims | str] = {}
    gains: dict[str, Claims] = {}
    versus: list[Versus] = []
    derived: dict[str, list[str]] = {}
    fitted: list[str] = []
    notes: list[str] = []
    sides: list[int] = []
    strides: dict[str, int] = {}


class PlotLayout(Strict):
    title: str
    data: str = ""
    rows: list[str] = []
    curves: dict[str, str] = {}
    claim: str = ""


class Unpublished(Strict):
    classes: int
    stand_in: str


class PaperFile(Strict):
    name: str
    path: Any
    title: str
    base: str
    full_model: str
    rows: dict[str, Any]
    citation: str
    data: str
    protocol: str
    bases: dict[str, str]
    changes: dict[str, str]
    recipe: dict[str, Value]
    guesses: dict[str, str]
    tables: dict[str, TableLayout]
    plots: dict[str, PlotLayout | None]
    unpublished: dict[str, Unpublished]
    quick: dict[Literal["data"], str]
    downloads: dict[str, str]
    competitors: list[str] = []
    split: str = ""
    states_the_defaults: bool = False


def checked(paper: papers.Paper) -> papers.Paper:
    try:
        _check(msgspec.convert(paper, PaperFile), paper)
    except (msgspec.ValidationError, InputError) as error:
        hint = ' A paper\'s number is quoted, as in "2.8".' * bool(
            re.search("Expected `str.*got `(int|float)", str(error))
        )
        raise InputError(f"{paper['path']}: {str(error).rstrip('.')}.{hint}") from None
    return paper


def _known(kind: str, names: Any, known: Any) -> None:
    for name in (name for name in names if name not in known):
        raise unknown(kind, name, known)


def _check(file: PaperFile, paper: papers.Paper) -> None:
    _known("protocol", [file.protocol], PROTOCOLS)
    _known("plot", file.plots, PLOTS)
    exhibits: list[TableLayout | PlotLayout] = [*file.tables.values(), *filter(None, file.plots.values())]
    sets = filter(None, [file.data, *(each.data for each in exhibits)])
    _known("dataset", sets, [*catalogue.entries(), *file.unpublished])
    for row in (row for row in paper["rows"].values() if row.model):
        msgspec.convert(row.recipe, dict[str, Value])
        Recipe.of(registry.spell_out(row.model), paper["recipe"], row.recipe)
    _known("row", [row for each in exhibits for row in each.rows], file.rows)
    for each in exhibits:
        papers.refuse_repeats(f"among the rows of {each.title!r}", each.rows)
    for name, table in file.tables.items():
        papers.refuse_repeats(f"among the metrics of the table {name!r}", table.metrics)
        papers.check_name(name, "table")
        if table.kind == "rows" and not (table.rows and table.metrics):
            raise InputError(f"the table {name!r} needs rows and metrics")
        stated = [*table.gains.items(), *((each.row, each.gains) for each in table.versus)]
        stated += [(row, claims) for row, claims in table.values.items() if isinstance(claims, dict)]
        _known(f"row of the table {name!r}:", [row for row, _ in stated], table.rows)
        if table.rows and table.rows[0] in table.gains:
            raise InputError(f"the gains of the table {name!r} are over {table.rows[0]!r}, which can have none")
        _known(f"row of the table {name!r}:", [each.over for each in table.versus], [*table.rows, THE_REST])
        for metric in {*table.metrics, *(metric for _, claims in stated for metric in claims)} - {"classes"}:
            if metric_named(metric).source == "data":
                raise InputError(f"{metric!r} is a count of the data, and not a metric of a row")
        for claim in {claim for _, claims in stated for claim in claims.values()} - DIRECTIONS.keys():
            if not claim.lstrip("-").replace(".", "", 1).isdecimal():
                raise InputError(f"the claim {claim!r} is neither a number nor 'higher' or 'lower'")
