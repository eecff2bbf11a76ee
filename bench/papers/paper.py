"""A paper: what its `paper.yaml` may hold, and what the rest of bench reads of it."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from bench.models.model_files.finder import PaperModule
from bench.models.registry import parts_of
from bench.training.recipe import Setting

DIRECTIONS = {"higher": 1, "lower": -1}
THE_REST = "the rest"  # a gain over whichever of a table's other rows is best

Claims = dict[str, str]  # by metric; a number is quoted, so that its printed digits are kept
Scalar = bool | int | float | str


class Stated(Setting):
    source: Literal["paper", "baseline", "guess", "fitted"]


class Versus(Struct):
    row: str
    over: str
    gains: Claims


class TableLayout(Struct, omit_defaults=True):
    title: str
    kind: Literal["rows", "data", "strides"] = "rows"
    data: str = ""
    rows: list[str] = []
    metrics: list[str] = []
    values: dict[str, Claims | str] = {}  # by row or, in a table of the data, by count
    gains: dict[str, Claims] = {}
    versus: list[Versus] = []
    derived: dict[str, list[str]] = {}
    fitted: dict[str, list[str]] | list[str] = []  # the counts that we chose a reading to fit, by row or of the data
    notes: list[str] = []
    sides: list[int] = []
    strides: dict[str, int] = {}

    def claims(self) -> list[Versus]:
        """Those about rows. A value is `over` no row, and a gain by default over the first."""
        values = [Versus(row, "", claims) for row, claims in self.values.items() if isinstance(claims, dict)]
        gains = [Versus(row, self.rows[0], claims) for row, claims in self.gains.items()]
        return [*values, *gains, *self.versus]


class PlotLayout(Struct, omit_defaults=True):
    title: str
    data: str = ""
    rows: list[str] = []
    curves: dict[str, str] = {}
    claim: str = ""


class Unpublished(Struct):
    classes: int
    stand_in: str


class Quick(Struct):
    data: str = ""


class RowEntry(Struct, omit_defaults=True):
    base: str | None = None
    changes: list[str] | None = None
    recipe: dict[str, Stated | Scalar | list[Any] | None] = {}
    of: str | None = None
    iou: float | None = None
    function: str | None = None
    arguments: dict[str, Any] | None = None
    format: str | None = None


class SweepEntry(Struct):
    values: list[Scalar]
    row: str = ""  # by default the full model
    metric: str = "mAP50"


class _Sections(Struct, kw_only=True):
    base: str
    full_model: str
    title: str = ""
    citation: str = ""
    data: str = ""
    split: str = ""
    protocol: str = "aitod"
    primary_metric: str = "mAP50"  # the only one that gets findings and marks
    states_the_defaults: bool = False
    bases: dict[str, str] = {}
    changes: dict[str, str] = {}
    modules: dict[str, PaperModule] = {}  # that its model files name
    names: dict[str, str] = {}  # for a model, besides the paper's own name; each stands for a row
    guesses: dict[str, str] = {}
    tables: dict[str, TableLayout] = {}
    plots: dict[str, PlotLayout | None] = {}
    unpublished: dict[str, Unpublished] = {}
    quick: Quick | None = None
    downloads: dict[str, str] = {}


class PaperFile(_Sections, kw_only=True):
    """As it is written, with every short form that is allowed."""

    rows: dict[str, RowEntry | list[str] | None]
    competitors: list[str] = []
    recipe: dict[str, Stated | Scalar | list[Any] | None] = {}
    sweeps: dict[str, SweepEntry | list[Scalar]] = {}


class Function(Struct, frozen=True):
    """A user's function that trains a row in another framework."""

    path: str  # as `module:NAME`
    arguments: dict[str, Any]
    format: str  # in which it is given the data

    @property
    def call(self) -> str:
        """As a table shows it."""
        arguments = ", ".join(f"{key}={value}" for key, value in self.arguments.items())
        return f"{self.path.partition(':')[2]}({arguments})"


class Row(Struct, frozen=True):
    model: str | None  # its baseline and changes; None where bench builds no model
    changes: list[str] = []  # as a table shows them
    recipe: dict[str, Setting] = {}  # where it departs from the paper's
    of: str | None = None  # the row whose runs it scores in another way
    iou: float | None = None  # that a hit needs, in place of the protocol's
    swept: str | None = None  # the recipe key or option of which it shows one value
    function: Function | None = None
    is_competitor: bool = False  # predictions may be attached to it, and then take the place of training

    @property
    def has_own_model(self) -> bool:
        """Whether bench builds and trains a model for it."""
        return self.model is not None and self.of is None

    @property
    def has_own_runs(self) -> bool:
        return self.has_own_model or self.function is not None


class Sweep(Struct):
    key: str
    row: str  # that is varied
    metric: str
    values: dict[str, Scalar]  # by the row that each gives


class Paper(_Sections, kw_only=True):
    """With its sweeps written out as rows and tables, and with full names for its own bases, changes and options."""

    name: str
    path: Path | None  # None for a study of any models
    file: PaperFile
    rows: dict[str, Row]
    recipe: dict[str, Setting]
    sweeps: dict[str, Sweep]  # by the name of its table and its figure

    @property
    def models(self) -> dict[str, str]:
        """By row, those that bench trains."""
        return {label: str(row.model) for label, row in self.rows.items() if row.has_own_model}

    @property
    def trainable_rows(self) -> list[str]:
        """Those that bench or a function trains."""
        return [label for label, row in self.rows.items() if row.has_own_runs]

    @property
    def model_names(self) -> dict[str, str]:
        """The row for which each of the paper's names of a model stands."""
        rows = {self.name: self.full_model, **self.names}
        rows |= {f"{self.name}:{label}": label for label in self.rows}
        return {name: label for name, label in rows.items() if self.rows[label].has_own_model}

    def row_named(self, model: str) -> Row:
        """That of a name such as `fmcm-yolo:B+eiou`, or else the full model."""
        name = parts_of(model)[0]
        return self.rows[self.model_names.get(name, self.full_model)]

    @property
    def datasets(self) -> list[str]:
        """The main set first."""
        names = [self.data, *(table.data or self.data for table in self.tables.values())]
        return list(dict.fromkeys(names))
