"""The datasets that are known by name."""

from functools import cache
from pathlib import Path
from typing import Any

from bench.files import read_yaml
from bench.workspace import Workspace


@cache
def entries() -> dict[str, dict[str, Any]]:
    return read_yaml(Path(__file__).with_name("catalogue.yaml"))


def is_synthetic(name: str) -> bool:
    return "scenes" in entries()[name]


def folder(name: str, workspace: Workspace) -> Path:
    return (workspace.prepared if is_synthetic(name) else workspace.raw) / name


def how_to_get(name: str, workspace: Workspace) -> str | None:
    """Instructions for a dataset that is missing and cannot be made here; otherwise None."""
    if is_synthetic(name) or folder(name, workspace).is_dir():
        return None
    return (
        f"The dataset {name!r} is missing. {entries()[name]['obtain']}, and unpack it into {folder(name, workspace)}."
    )
