"""What `results.json` holds, and how each earlier format becomes today's."""

from typing import Any

import msgspec
from msgspec import Struct

from bench import external
from bench.papers.figures import FIGURES
from bench.papers.paper import PlotLayout, Sweep, TableLayout
from bench.training.recipe import Setting
from bench.training.record import READINGS_OF_FORMAT_1, Code, Environment, Epoch, Identity

FORMAT = 4
FORMER_DEFAULT = "a former default"  # the reason for an option that older results imply

Metrics = dict[str, float | None]
BoxesByOutcome = dict[str, list[list[float]]]  # the xywh of the hits, the false alarms and the missed objects


class LeakCheck(Struct):
    sentence: str
    leaks: list[dict[str, Any]]


class Data(Struct, omit_defaults=True):
    name: str
    classes: list[str]
    split: str
    images: int
    also_in_train: int
    also_in_val: int
    fingerprints: dict[str, str]
    other_version: str | None
    leak_check: LeakCheck | None = None  # from format 3
    statistics: dict[str, int | float] = {}  # this and the rest from format 2
    shown: dict[str, list[int]] = {}  # for each figure, the positions of its images
    examples: dict[str, tuple[str, int, int]] = {}  # by position, an image's name, width and height
    scenes: int = 0  # the scored scenes or sequences; this and the next from format 4
    effective_scenes: float = 0  # to how many of equal size the resampled groups amount


class Primary(Struct):
    """A run's primary metric, as a finding needs it. Its checkpoint was not chosen on the scored images."""

    metric: str
    score: float  # the mean over the classes in `by_class`
    by_class: dict[str, float]
    rare: dict[str, int]  # the boxes of each class that has few
    jackknife: list[float]  # the score without each group of scenes


class Result(Struct, omit_defaults=True, kw_only=True):
    """Of one run, or of one attached file."""

    key: str | None
    seed: int
    scores: dict[str, Metrics]  # this and the next two by protocol
    class_ap50: dict[str, dict[str, float]]
    over_cap: dict[str, int]
    extras: Metrics
    history: list[Epoch]
    precision: dict[str, list[float]] = {}  # by class, at evenly spaced recalls
    confusion: list[list[int]] = []  # true class, predicted class and count; one past the last is background
    shown: dict[str, BoxesByOutcome] = {}  # by the position of an example image
    labels: str | None = None  # a digest of those that it was scored against
    stamp: str | None = None  # changes whenever it might be scored differently
    stale: bool = False
    # As in the run's record.
    environment: Environment | None = None
    best_epoch: int | None = None
    model: str | None = None
    identity: Identity | None = None
    code: Code | None = None
    # Of an attached file.
    file: str | None = None
    copy: str | None = None
    primary: Primary | None = None  # from format 4


class Cost(Struct, omit_defaults=True):
    """Of a model that bench did not build, any count may be unknown."""

    size: int
    classes: int
    params: int | None
    params_fused: int | None
    macs: int | None
    flops: int | None
    gflops: float | None
    uncounted: dict[str, int]
    megabytes: float | None = None  # from format 2


class Timing(Struct):
    median_ms: float
    quartiles_ms: tuple[float, float]
    fps: float
    batch: int
    precision: str
    hardware: str
    nms: bool
    warm_up: int
    rounds: int
    session: str | None = None  # the same for rows that were timed together


class RowResults(Struct, kw_only=True):
    model: str | None = None  # None where bench built none
    function: str | None = None  # that trained it in another framework
    changes: list[str] = []
    of: str | None = None
    recipe: dict[str, Any] = {}  # the values that are not the study's
    cost: Cost | None = None  # at the paper's own scale
    trained_cost: Cost | None = None
    stated_cost: external.Cost | None = None  # by its function, or with attached predictions
    latency: Timing | None = None
    runs: list[Result]
    left_out: list[Result] = []  # stale seeds of a row that has current ones

    @property
    def has_own_runs(self) -> bool:
        return bool(self.model or self.function) and not self.of


class StudyTable(TableLayout, kw_only=True):
    data: str  # that the paper used for it
    departures: list[str]  # why the study cannot be held against the paper's table
    has_its_data: bool


class StudyPlot(PlotLayout, kw_only=True):
    has_its_data: bool
    sweep: Sweep | None = None


class Results(Struct, kw_only=True):
    format: int = FORMAT
    paper: str
    quick: bool
    written: str
    command: str | None
    data: Data | None
    departures: list[str]
    recipe: dict[str, Setting]
    cost_convention: str
    citation: str
    protocol: str
    base: str
    guesses: dict[str, str]
    primary_metric: str = "mAP50"
    paper_schedule: dict[str, int] = {}  # the epochs and patience of the paper's recipe
    competitors: list[str] = []
    tables: dict[str, StudyTable]
    plots: dict[str, StudyPlot]
    rows: dict[str, RowResults]

    def to_json(self) -> dict[str, Any]:
        return msgspec.to_builtins(self, enc_hook=float)  # NumPy's floats


def is_among(full_name: str, changes: list[str], paper: str) -> bool:
    """Whether a row's changes have this one. They name a paper's own without the paper."""
    return any(full_name in (change, f"{paper}.{change}") for change in changes)


def parse(content: dict[str, Any]) -> Results:
    try:
        if content["format"] < 2:
            _to_format_2(content)
        if content["format"] < 3:
            _to_format_3(content)
        if content["format"] < 4:
            _to_format_4(content)
    except (KeyError, TypeError, AttributeError) as error:
        raise msgspec.ValidationError(f"it is not as format {content['format']} was written: {error}") from None

    results = msgspec.convert(content | {"format": FORMAT}, Results)
    exhibits: list[StudyTable | StudyPlot] = [*results.tables.values(), *results.plots.values()]
    shown = {row for exhibit in exhibits for row in exhibit.rows}
    if absent := sorted(shown - results.rows.keys()):
        raise msgspec.ValidationError(f"it shows the row {absent[0]!r}, and has none")
    return results


def _to_format_2(content: dict[str, Any]) -> None:
    content["command"] = None
    for table in content["tables"].values():
        table |= {"data": "", "departures": content["departures"], "has_its_data": not content["departures"]}
    for plot in content["plots"].values():
        plot |= {"rows": list(plot["curves"].values()), "has_its_data": False}
    for row in content["rows"].values():
        row["model"] = "+".join([content["base"], *row["changes"]])
        row["runs"] = [run | {"extras": {}} for run in row["runs"]]


def _to_format_3(content: dict[str, Any]) -> None:
    """A confusion matrix was stored whole, and so grew with the square of the classes."""
    runs = [run for row in content["rows"].values() for run in row["runs"]]
    for run in runs:
        run["confusion"] = [
            [true, predicted, count]
            for true, counts in enumerate(run.get("confusion", ()))
            for predicted, count in enumerate(counts)
            if count
        ]


def _to_format_4(content: dict[str, Any]) -> None:
    """There was no figure of the effects, and some changes had only one reading, which is no longer the default."""
    effects = {"title": FIGURES["effects"].title, "has_its_data": False}
    content["plots"] = {"effects": effects} | content["plots"]
    changes = [change for row in content["rows"].values() for change in row["changes"]]
    for change, reading in READINGS_OF_FORMAT_1.items():
        if is_among(change, changes, content["paper"]):
            setting = {"value": reading, "source": "guess", "reason": FORMER_DEFAULT}
            content["recipe"].setdefault(f"{change}.reading", setting)
