"""From a `paper.yaml` to a `Paper`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from bench.errors import InputError, unknown
from bench.files import read_yaml
from bench.models.model_files.source import is_model_file
from bench.models.registry import parts_of
from bench.papers.paper import Function, Paper, PaperFile, Row, RowEntry, Scalar, Sweep, SweepEntry, TableLayout
from bench.papers.slips import Slip, at, located_in, typed
from bench.training.recipe import Setting

WORDS = ("title", "citation", "full_model", "competitors", "of", "row", "over")  # text, even if it reads No or 2024
DEFAULT_FORMAT = "yolo"
MOST_VALUES = 100  # of a sweep


def check_name(name: str, kind: str) -> None:
    """Such names become files, modules and words of a command."""
    if not re.fullmatch(r"[a-z][a-z0-9-]{0,39}", name):
        raise InputError(f"{name!r} cannot name a {kind}. Use up to 40 small letters, digits and '-', a letter first.")


def refuse_repeats(names: Sequence[object]) -> None:
    seen = set()
    for index, name in enumerate(names):
        if name in seen:
            raise Slip((index,), f"{name!r} is repeated. Keep one.")
        seen.add(name)


def read_paper(name: str, path: Path, package: str) -> Paper:
    """`package` is the import path of the paper's folder."""
    content = read_yaml(path, WORDS)
    with located_in(path), at():
        return paper_of(name, typed(content, PaperFile), path, package)


def paper_of(name: str, file: PaperFile, path: Path | None = None, package: str = "") -> Paper:
    sections = asdict(file)
    del sections["competitors"]
    sections.update(rows={}, recipe={}, sweeps={}, tables=dict(file.tables))
    paper = Paper(name=name, path=path, file=file, **sections)
    with at("bases"):
        paper.bases = _import_paths(file.bases, package)
    with at("changes"):
        paper.changes = _import_paths(file.changes, package)
    paper.modules = {}
    for module, written in file.modules.items():
        with at("modules", module):
            paper.modules[module] = replace(written, code=_import_path("code", written.code, package))
    paper.base = full_base(paper, file.base)
    paper.recipe = _settings(paper, file.recipe)

    for label, entry in file.rows.items():
        with at("rows", label):
            paper.rows[label] = _row(paper, entry, package)
    with at("full_model"):
        _require_own_runs(paper, file.full_model)
    for model, label in file.names.items():
        with at("names", model):
            check_name(model, "model")
            if label not in paper.models:
                raise unknown("row with a model", label, paper.models)
    for key, sweep in file.sweeps.items():
        with at("sweeps", key):
            _add_sweep(paper, key, sweep if isinstance(sweep, SweepEntry) else SweepEntry(sweep))
    with at("competitors"):
        refuse_repeats(file.competitors)
    for index, label in enumerate(file.competitors):
        with at("competitors", index):
            paper.rows[label] = _competitor(paper, label)
    return paper


def option_key(paper: Paper, key: str) -> str:
    """An option of the paper's own change gets the paper's name. Any other key stays as it is."""
    change = key.rpartition(".")[0]
    return f"{paper.name}.{key}" if change in paper.changes else key


def _import_paths(paths: dict[str, str], package: str) -> dict[str, str]:
    return {name: _import_path(name, path, package) for name, path in paths.items()}


def _import_path(key: str, path: str, package: str) -> str:
    """A module may be named from the paper's own folder, as in `.blocks:GATE`."""
    if not re.fullmatch(r"(\.[\w-]*|[\w-]+)(\.[\w-]+)*:\w+", path):
        raise Slip((key,), f"Write a module and a name in it, as in .blocks:GATE, in place of {path!r}.")
    return package + path if path.startswith(".") else path


def _full_name(paper: Paper, name: str, own: Mapping[str, str]) -> str:
    return f"{paper.name}.{name}" if name in own else name


def full_base(paper: Paper, base: str) -> str:
    """A model file lies in the paper's folder, and so gets its name too."""
    if paper.path and is_model_file(parts_of(base)[0]) and ":" not in base:
        return f"{paper.name}.{base}"
    return _full_name(paper, base, paper.bases)


def _settings(paper: Paper, recipe: Mapping[str, Any]) -> dict[str, Setting]:
    """A bare value, as in `epochs: 20`, is the paper's own."""
    return {
        option_key(paper, key): entry if isinstance(entry, Setting) else Setting(entry, "paper")
        for key, entry in recipe.items()
    }


def _require_own_runs(paper: Paper, label: str) -> None:
    if label not in paper.file.rows:
        raise unknown("row", label, paper.file.rows)
    if other := paper.rows[label].of:
        raise InputError(f"{label!r} has no runs of its own. Name a row that has, such as {other!r}.")


def _competitor(paper: Paper, label: str) -> Row:
    """One that is also among the rows is trained, until predictions are attached to it."""
    if label not in paper.rows:
        return Row(None, is_competitor=True)
    if label == paper.full_model:
        raise InputError(f"{label!r} is the full model, and cannot be a competitor too. Keep one.")
    _require_own_runs(paper, label)
    if rescorers := [other for other, row in paper.rows.items() if row.of == label]:
        raise InputError(f"{rescorers[0]!r} scores the runs of {label!r}, and attached predictions have none.")
    return replace(paper.rows[label], is_competitor=True)


def _row(paper: Paper, entry: RowEntry | list[str] | None, package: str) -> Row:
    if not isinstance(entry, RowEntry):
        entry = RowEntry(changes=entry)
    if entry.function is not None:
        return _function_row(paper, entry, _import_path("function", entry.function, package))
    if key := _first_given(entry, "arguments", "format"):
        raise Slip((key,), f"Only a row that a function trains has {key!r}. Add 'function: .module:NAME'.")
    if entry.of is not None:
        return _rescored_row(paper, entry, entry.of)
    if entry.iou is not None:
        raise Slip(("iou",), "Only a row that scores another's runs has an iou. Add 'of: ROW'.")

    changes = entry.changes or []
    refuse_repeats(changes)
    base = entry.base or paper.file.base
    parts = [full_base(paper, base), *(_full_name(paper, each, paper.changes) for each in changes)]
    shown = changes if base == paper.file.base else [base, *changes]
    return Row("+".join(parts), shown, _settings(paper, entry.recipe))


def _first_given(entry: RowEntry, *keys: str) -> str | None:
    return next((key for key in keys if getattr(entry, key) is not None), None)


def _function_row(paper: Paper, entry: RowEntry, path: str) -> Row:
    if key := _first_given(entry, "base", "changes", "of", "iou"):
        raise Slip((key,), f"A function trains this row, and builds its model. Remove {key!r} or 'function'.")
    if "weights" in entry.recipe:
        raise Slip(("recipe", "weights"), "A function loads its own starting weights. Name them under 'arguments'.")
    function = Function(path, entry.arguments or {}, entry.format or DEFAULT_FORMAT)
    return Row(None, recipe=_settings(paper, entry.recipe), function=function)


def _rescored_row(paper: Paper, entry: RowEntry, of: str) -> Row:
    if key := _first_given(entry, "base", "changes"):
        raise Slip((key,), f"This row scores the runs of {of!r}, and so has its model. Remove {key!r} or 'of'.")
    if of not in paper.rows:
        raise Slip(("of",), str(unknown("earlier row", of, paper.rows)))
    if entry.iou is not None and not 0 < entry.iou <= 1:
        raise Slip(("iou",), f"The iou must be above 0 and at most 1, not {entry.iou!r}.")
    row = paper.rows[of]
    if row.function:
        raise Slip(("of",), f"A function trains {of!r}, and bench cannot predict again with its model.")
    return replace(row, recipe=row.recipe | _settings(paper, entry.recipe), of=of, iou=entry.iou)


def _add_sweep(paper: Paper, key: str, entry: SweepEntry) -> None:
    varied = entry.row or paper.full_model
    with at("row"):
        _require_own_runs(paper, varied)
    if not 2 <= len(entry.values) <= MOST_VALUES:
        raise InputError(f"Give from 2 to {MOST_VALUES} values, as in [0.25, 0.5, 1].")
    refuse_repeats(entry.values)

    full_key = option_key(paper, key)
    row = paper.rows[varied]
    values = {}
    for value in entry.values:
        label = f"{key}={_as_label(value)}"
        if label in paper.rows:
            raise InputError(f"This sweep makes the row {label!r}, and there is one already. Keep one.")
        paper.rows[label] = replace(row, recipe=row.recipe | {full_key: Setting(value, "paper")}, swept=full_key)
        values[label] = value

    name = "sweep-" + re.sub(r"[^a-z0-9]+", "-", key.lower())
    if name in paper.tables:
        raise InputError(f"This sweep makes the table {name!r}, and there is one already. Rename that one.")
    metrics = list(dict.fromkeys([entry.metric, "mAP50", "mAP", "params", "gflops"]))
    paper.tables[name] = TableLayout(f"{varied} at each {key}", rows=list(values), metrics=metrics)
    paper.sweeps[name] = Sweep(key, varied, entry.metric, values)


def _as_label(value: Scalar) -> str:
    """In a model's name, `+` would start a change."""
    return str(value).lower() if isinstance(value, bool) else str(value).replace("+", "")
