"""Finds papers, through the `bench.papers` entry points and in a workspace, without importing their blocks."""

import re
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib import invalidate_caches
from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import Any

from bench.errors import InputError, unknown
from bench.files import read_yaml
from bench.workspace import Location, Workspace

Paper = dict[str, Any]

FILE = "paper.yaml"
OWN_PACKAGE = "bench_workspace"  # under which the folders in a workspace's papers/ are imported
SECTIONS = ("bases", "changes", "recipe", "guesses", "tables", "plots", "unpublished", "quick", "downloads")
WORDS = ("title", "citation", "full_model", "competitors", "of", "row", "over")  # text, even if it reads No or 2024
DEFAULTS = {"title": "", "citation": "", "data": "", "protocol": "aitod"}

_own: dict[str, Any] = {}  # the folder that was last looked in, with its files, and its papers


@dataclass(frozen=True)
class Row:
    model: str | None  # its baseline and changes; None for a competitor whose predictions a user may attach
    changes: list[str] = field(default_factory=list)  # as a table shows them
    recipe: dict[str, Any] = field(default_factory=dict)  # where it departs from the paper's
    of: str | None = None  # the row whose runs it scores in another way
    iou: float | None = None  # that a hit needs, in place of the protocol's


def check_name(name: str, kind: str) -> None:
    """Such names become files, modules and words of a command."""
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,39}", name):
        raise InputError(f"{name!r} cannot name a {kind}. Use up to 40 small letters, digits and '-', a letter first.")


def refuse_repeats(where: str, names: Iterable[object]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{repeated[0]!r} is repeated {where}. Keep one.")


def parsed(name: str, content: Paper) -> Paper:
    """The content of a `paper.yaml`, with every section present and each row as a `Row`."""
    stated = {key: value for key, value in content.items() if value is not None}
    paper: Paper = DEFAULTS | stated | {key: content.get(key) or {} for key in SECTIONS} | {"name": name}
    paper["recipe"] = _with_sources(paper["recipe"])
    rows: dict[str, Row] = {}
    for label, entry in content["rows"].items():
        rows[label] = _row(label, entry if isinstance(entry, dict) else {"changes": entry or []}, paper, rows)
    if rows[paper["full_model"]].of:
        raise InputError("the full model must be a row with runs of its own")
    competitors = content.get("competitors") or []
    refuse_repeats("among the rows and the competitors", [*rows, *competitors])
    if paper["base"] in paper["bases"]:
        paper["base"] = f"{name}.{paper['base']}"
    return paper | {"rows": rows | {label: Row(None) for label in competitors}, "competitors": competitors}


def _with_sources(recipe: dict[str, Any]) -> dict[str, Any]:
    """A bare value, as in `epochs: 20`, is the paper's own."""
    return {key: each if isinstance(each, dict) else {"value": each, "source": "paper"} for key, each in recipe.items()}


def _row(label: str, entry: dict[str, Any], paper: Paper, earlier: dict[str, Row]) -> Row:
    if not isinstance(label, str):
        raise InputError(f'the name of the row {label} is not text. Quote it wherever it stands, as in "{label}".')
    allowed = ("of", "iou", "recipe") if "of" in entry else ("base", "changes", "recipe", "of")
    if strangers := [key for key in entry if key not in allowed]:
        raise unknown(f"key of the row {label!r}:", strangers[0], allowed)
    recipe = _with_sources(entry.get("recipe") or {})

    if "of" in entry:
        own, iou = earlier[entry["of"]], entry.get("iou")
        if iou is not None and not (isinstance(iou, int | float) and 0 < iou <= 1):
            raise InputError(f"the iou of the row {label!r} must be above 0 and at most 1, not {iou!r}.")
        return Row(own.model, own.changes, own.recipe | recipe, entry["of"], iou)

    base, changes = str(entry.get("base", paper["base"])), entry.get("changes") or []
    if not isinstance(changes, list):
        raise InputError(f"each row is a list of changes, as in [p2, eiou], but {label!r} has {changes!r}.")
    refuse_repeats(f"in the row {label!r}", changes)
    full_base = f"{paper['name']}.{base}" if base in paper["bases"] else base
    parts = [full_base, *(f"{paper['name']}.{each}" if each in paper["changes"] else each for each in changes)]
    shown = changes if base == paper["base"] else [base, *changes]
    return Row("+".join(parts), shown, recipe)


def _read(name: str, path: Path, package: str) -> Paper:
    """A base's or a change's module may be named from the paper's own folder, as in `.blocks:GATE`."""
    content = read_yaml(path, WORDS)
    try:
        paper = parsed(name, content)
        paths = {
            section: {key: package + each if each.startswith(".") else each for key, each in paper[section].items()}
            for section in ("bases", "changes")
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path}: there is no {error} here, and one is needed.") from None
    except (TypeError, AttributeError):
        raise InputError(
            f"{path}: each row is a list of changes, as in [p2, eiou], and each change a 'module:NAME'."
        ) from None
    return paper | paths | {"path": path}


@cache
def _from_entry_points() -> dict[str, Paper]:
    points = sorted(entry_points(group="bench.papers"), key=lambda point: point.name)
    return {point.name: _read(point.name, Path(str(files(point.module))) / FILE, point.module) for point in points}


def look_in(workspace: Location) -> None:
    """From now on, this workspace's own papers are known too, and no other's."""
    folder, found = Workspace(workspace).papers.resolve(), {}
    for path in sorted(folder.glob(f"[!.]*/{FILE}")):
        check_name(name := path.parent.name.replace("_", "-"), f"paper, as in {path.parent}")
        if name in (*_from_entry_points(), "study"):
            raise InputError(f"{path.parent}: the name {name!r} is taken. Rename the folder.")
        found[name] = _read(name, path, f"{OWN_PACKAGE}.{path.parent.name}")
    # In a notebook, a block that was edited since the last call must be imported again.
    state = folder, [(path, path.stat().st_mtime_ns) for path in sorted(folder.rglob("*")) if _is_source(path)]
    if _own.get("state") != state:
        invalidate_caches()
        for module in [name for name in sys.modules if name.partition(".")[0] == OWN_PACKAGE]:
            del sys.modules[module]
        sys.modules[OWN_PACKAGE] = ModuleType(OWN_PACKAGE)
        sys.modules[OWN_PACKAGE].__path__ = [str(folder)]
    _own.update(state=state, papers=found)


def _is_source(path: Path) -> bool:
    return path.is_file() and path.suffix != ".pyc"


def installed() -> dict[str, Paper]:
    if not _own:
        look_in(".")
    return _from_entry_points() | _own["papers"]
