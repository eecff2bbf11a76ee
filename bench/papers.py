"""Finds installed papers through the `bench.papers` entry points, without importing their blocks."""

from functools import cache
from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path
from typing import Any

from bench.files import read_yaml


@cache
def installed() -> dict[str, dict[str, Any]]:
    """The content of each paper's `paper.yaml`, by the paper's name."""
    points = sorted(entry_points(group="bench.papers"), key=lambda point: point.name)
    return {point.name: read_yaml(Path(str(files(point.module))) / "paper.yaml") for point in points}
