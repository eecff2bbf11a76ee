"""Finds installed papers through the `bench.papers` entry points, without importing their blocks."""

from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path
from typing import Any

from bench.files import read_yaml

Paper = dict[str, Any]

OPTIONAL = ("changes", "recipe", "guesses", "tables", "plots", "unpublished", "quick", "downloads")


@dataclass(frozen=True)
class Row:
    model: str | None  # its baseline and changes; None for a competitor whose predictions a user may attach
    changes: list[str] = field(default_factory=list)  # as a table shows them
    recipe: dict[str, Any] = field(default_factory=dict)  # where it departs from the paper's
    of: str | None = None  # the row whose runs it scores in another way
    iou: float | None = None  # that a hit needs, in place of the protocol's


def parsed(name: str, content: Paper) -> Paper:
    """The content of a `paper.yaml`, with every section present and each row as a `Row`."""
    paper: Paper = {key: {} for key in OPTIONAL} | content | {"name": name}
    rows: dict[str, Row] = {}
    for label, entry in content["rows"].items():
        entry = {"changes": entry} if isinstance(entry, list) else entry
        if "of" in entry:
            own = rows[entry["of"]]
            rows[label] = Row(
                own.model, own.changes, own.recipe | entry.get("recipe", {}), entry["of"], entry.get("iou")
            )
            continue
        base, changes = str(entry.get("base", paper["base"])), entry.get("changes", [])
        parts: list[str] = [base, *(f"{name}.{each}" if each in paper["changes"] else each for each in changes)]
        rows[label] = Row("+".join(parts), [base] * (base != paper["base"]) + changes, entry.get("recipe", {}))
    return paper | {"rows": rows | {label: Row(None) for label in content.get("competitors", ())}}


@cache
def installed() -> dict[str, Paper]:
    points = sorted(entry_points(group="bench.papers"), key=lambda point: point.name)
    return {
        point.name: parsed(point.name, read_yaml(Path(str(files(point.module))) / "paper.yaml")) for point in points
    }
