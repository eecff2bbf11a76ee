"""A paper: what its `paper.yaml` may hold, and what the rest of bench reads of it."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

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


class Row(Struct, frozen=True):
    model: str | None  # its baseline and changes; None for a competitor whose predictions a user may attach
    changes: list[str] = []  # as a table shows them
    recipe: dict[str, Setting] = {}  # where it departs from the paper's
    of: str | None = None  # the row whose runs it scores in another way
    iou: float | None = None  # that a hit needs, in place of the protocol's
    swept: str | None = None  # the recipe key or option of which it shows one value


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
        """Those of the rows that have runs of their own."""
        return {label: row.model for label, row in self.rows.items() if row.model and not row.of}

    def row_named(self, model: str) -> Row:
        """That of a name such as `fmcm-yolo:B+eiou`, or else the full model."""
        label = model.split("+")[0].partition(":")[2]
        return self.rows[label or self.full_model]

    @property
    def datasets(self) -> list[str]:
        """The main set first."""
        names = [self.data, *(table.data or self.data for table in self.tables.values())]
        return list(dict.fromkeys(names))
