"""The datasets that are known by name: ours, and those that a workspace has imported or defined."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from bench.errors import InputError
from bench.files import read_yaml, write_text
from bench.workspace import Workspace

Entry = dict[str, Any]
# The keys of a definition whose values are text, however they are spelled.
NAMES = ("from", "keep_classes", "splits", "drop", "ignore", "merge", "scale", "group")


@cache
def entries() -> dict[str, Entry]:
    return read_yaml(Path(__file__).with_name("catalogue.yaml"))


def defined(workspace: Workspace) -> dict[str, Entry]:
    """The workspace's own tiled and synthetic sets."""
    own = read_yaml(workspace.definitions, NAMES) if workspace.definitions.exists() else {}
    for name, entry in own.items():
        check_name(name)
        if not isinstance(entry, dict) or not entry.keys() & {"from", "scenes"}:
            raise InputError(f"{workspace.definitions}: {name!r} needs either 'from' or 'scenes'.")
    return own


def known(workspace: Workspace) -> dict[str, Entry]:
    imported = {path.name: {"about": "imported"} for path in sorted(workspace.raw.glob("[!.]*")) if path.is_dir()}
    # A workspace's own set keeps its name, even if a later release catalogues another under it.
    return entries() | {name: entry for name, entry in imported.items() if name not in entries()} | defined(workspace)


def check_name(name: object) -> None:
    """Names become folders, DVC stages and words of a command."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,79}", name)):
        raise InputError(f"{name!r} cannot name a dataset. Use up to 80 letters, digits, '-' and '_'.")


def define(name: str, entry: Entry, workspace: Workspace) -> None:
    check_name(name)
    entry = yaml.safe_load(yaml.safe_dump(entry))  # as it will read back, with lists for tuples
    if known(workspace).get(name, entry) != entry:
        raise InputError(f"There is already another dataset named {name!r}. Choose another name.")
    if name not in known(workspace):
        earlier = workspace.definitions.read_text(encoding="utf-8") + "\n" if workspace.definitions.exists() else ""
        write_text(workspace.definitions, earlier + yaml.safe_dump({name: entry}, sort_keys=False))


def source_of(name: str, workspace: Workspace) -> Path | None:
    """The files that a dataset is made from. A synthetic one has none."""
    everything = known(workspace)
    seen = [name]
    while (parent := everything[seen[-1]].get("from")) is not None:
        if parent in seen:
            raise InputError(f"{workspace.definitions}: {name!r} is made from itself.")
        if parent not in everything:
            return workspace.root / parent
        seen.append(parent)
    if "scenes" in everything[seen[-1]]:
        return workspace.prepared / seen[-1] if len(seen) > 1 else None
    return workspace.raw / seen[-1]


def how_to_get(name: str, workspace: Workspace) -> str | None:
    """Instructions for a dataset whose files are missing; otherwise None."""
    source = source_of(name, workspace)
    if source is None or source.exists() or source.parent == workspace.prepared:
        return None
    if source.name not in entries():
        return f"The dataset {name!r} is made from {source}, which is missing. If DVC holds it, run 'dvc pull'."
    made_from = f", from which {name!r} is made," if source.name != name else ""
    return f"The dataset {source.name!r}{made_from} is missing. {instructions(source.name)}"


def instructions(name: str) -> str:
    if manual := entries()[name].get("manual"):
        return f"{manual}. Then run 'bench data import {name} ARCHIVE_OR_FOLDER...'."
    return f"Run 'bench data fetch {name}', or 'bench data import {name} ARCHIVE_OR_FOLDER...' if you have a copy."
