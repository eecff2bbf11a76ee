"""What `results.json` holds, and how each earlier format becomes today's."""

from typing import Any, NotRequired, TypedDict

FORMAT = 3

Figures = dict[str, float | None]


class LeakCheck(TypedDict):
    sentence: str
    leaks: list[dict[str, Any]]


class Data(TypedDict):
    name: str
    classes: list[str]
    split: str
    images: int
    also_in_train: int
    also_in_val: int
    fingerprints: dict[str, str]
    other_version: str | None
    leak_check: NotRequired[LeakCheck]  # from format 3


class Result(TypedDict):
    """Of one run, or of one attached file."""

    key: str | None
    seed: int
    scores: dict[str, Figures]
    class_ap50: dict[str, dict[str, float]]
    over_cap: dict[str, int]
    history: list[dict[str, Any]]
    extras: NotRequired[Figures]  # this and the next from format 2
    confusion: NotRequired[list[list[int]]]  # true class, predicted class and count; one past the last is background
    labels: NotRequired[str]  # a digest of those that it was scored against
    stale: NotRequired[bool]
    model: NotRequired[str]  # this and the next two as in the run's record
    identity: NotRequired[dict[str, Any]]
    code: NotRequired[dict[str, Any]]


class Row(TypedDict):
    changes: list[str]
    cost: dict[str, Any] | None
    trained_cost: dict[str, Any] | None
    runs: list[Result]
    left_out: NotRequired[list[Result]]  # stale seeds of a row that has current ones


class Exhibit(TypedDict):
    title: str
    rows: NotRequired[list[str]]


class Results(TypedDict):
    paper: str
    quick: bool
    written: str
    data: Data | None
    departures: list[str]
    recipe: dict[str, dict[str, Any]]
    cost_convention: str
    citation: str
    protocol: str
    base: str
    guesses: dict[str, str]
    tables: dict[str, Exhibit]
    plots: dict[str, Exhibit]
    rows: dict[str, Row]


def check(results: dict[str, Any]) -> None:
    import msgspec  # most short commands open no study

    msgspec.convert(results, Results)
    shown = {row for each in (*results["tables"].values(), *results["plots"].values()) for row in each.get("rows", ())}
    if absent := sorted(shown - results["rows"].keys()):
        raise msgspec.ValidationError(f"it shows the row {absent[0]!r}, and has none")


def migrated(results: dict[str, Any]) -> dict[str, Any]:
    if results["format"] < 2:
        _to_format_2(results)
    if results["format"] < 3:
        _to_format_3(results)
    return results | {"format": FORMAT}


def _to_format_2(results: dict[str, Any]) -> None:
    results["command"] = None
    for table in results["tables"].values():
        table |= {"departures": results["departures"], "has_its_data": not results["departures"]}
    for plot in results["plots"].values():
        plot["rows"] = list(plot["curves"].values())
    for row in results["rows"].values():
        row |= {"model": "+".join([results["base"], *row["changes"]]), "of": None, "recipe": {}, "latency": None}
        row["runs"] = [run | {"extras": {}} for run in row["runs"]]


def _to_format_3(results: dict[str, Any]) -> None:
    """A confusion matrix was stored whole, and so grew with the square of the classes."""
    for run in (run for row in results["rows"].values() for run in row["runs"] if "confusion" in run):
        run["confusion"] = [
            [true, predicted, count]
            for true, counts in enumerate(run["confusion"])
            for predicted, count in enumerate(counts)
            if count
        ]
