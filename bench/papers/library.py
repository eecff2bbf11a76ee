"""Finds papers, through the `bench.papers` entry points and in a workspace, without importing their blocks."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import invalidate_caches
from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import Any

from bench.errors import InputError, unknown
from bench.files import digest
from bench.models.model_files.finder import FileFinder, PaperFolder
from bench.models.registry import BUILT_IN, Baseline, Registry, parts_of
from bench.papers.checks import check
from bench.papers.paper import Paper
from bench.papers.reading import check_name, read_paper
from bench.papers.row_recipes import paper_naming, stated_for
from bench.progress import note
from bench.training.recipe import Recipe, Setting
from bench.workspace import PAPER_FILE, Location, Workspace

# Each workspace's papers/ is a package of its own. Runs store this name for it, so that the workspace can be moved.
STORED_PACKAGE = "bench_workspace"
STUDY = "study"  # the name of the paper that `bench study` makes up

# Read by `Library.knowing` alone. By package, with the latest last; no workspace displaces another.
_opened: dict[str, "Library"] = {}


@dataclass(frozen=True)
class Library:
    """The installed papers and those of one workspace, as they were when it was opened."""

    papers: Mapping[str, Paper]
    package: str = STORED_PACKAGE

    @classmethod
    def installed(cls) -> "Library":
        return cls(_from_entry_points())

    @classmethod
    def open(cls, workspace: Location) -> "Library":
        library, slips = _read(workspace)
        if slips:
            raise slips[0]
        return library

    @classmethod
    def open_for_results(cls, workspace: Location) -> "Library":
        """A slip must not hide stored results. It is named, and its paper is left out."""
        library, slips = _read(workspace)
        for slip in slips:
            note(f"{slip}\nUntil that is mended, the results of that paper are not held against its code.")
        return library

    @classmethod
    def knowing(cls, model: str, workspace: Location | None = None) -> "Library":
        """For a call that need not name a workspace: the latest that has the model or, before any, the current one."""
        if workspace is not None or not _opened:
            return cls.open(workspace or ".")
        latest_first = [replace(each) for each in reversed(_opened.values())]  # copies read their model files anew
        for library in latest_first:
            with suppress(InputError):
                library.registry.spell_out(model)
                return library
        return latest_first[0]

    def paper(self, name: str) -> Paper:
        if name not in self.papers:
            raise unknown("paper", name, self.papers)
        check(self.papers[name], self.registry)  # an installed one is not checked until it is used
        return self.papers[name]

    @cached_property
    def registry(self) -> Registry:
        """A paper's own bases and changes carry its name, as in `fmcm-yolo.casa`."""
        baselines = dict(BUILT_IN.baselines)
        changes = dict(BUILT_IN.changes)
        models = dict(BUILT_IN.models)
        folders = {}
        for name, paper in self.papers.items():
            for base, path in paper.bases.items():
                baselines[f"{name}.{base}"] = Baseline(path, family=path.partition(":")[0], recipe={})
                models[f"{name}.{base}"] = [f"{name}.{base}"]
            changes |= {f"{name}.{change}": path for change, path in paper.changes.items()}
            own = paper.models
            models |= {model: parts_of(own[label]) for model, label in paper.model_names.items()}
            if paper.path:
                bases = [parts_of(model)[0] for model in (paper.base, *own.values())]
                folders[name] = PaperFolder(paper.path.parent.resolve(), paper.modules, bases)
        return Registry(baselines, changes, models, FileFinder(folders))

    def paper_of(self, model: str) -> Paper | None:
        """The paper that a name such as `fmcm-yolo:B+eiou` starts with."""
        return paper_naming(model, self.papers)

    def stated_recipe(self, model: str) -> dict[str, Setting]:
        """What a paper's recipe, and that of the row, give to the model of this name."""
        self.registry.spell_out(model)
        paper = self.paper_of(model)
        if paper is None:
            return {}
        return stated_for(paper, paper.row_named(model), self.papers, self.registry)

    def stated_options(self, model: str) -> dict[str, Any]:
        stated = self.registry.with_full_keys(self.stated_recipe(model))
        return {key: setting.value for key, setting in stated.items() if "." in key}

    def recipe(self, model: str, settings: Mapping[str, Setting]) -> Recipe:
        """That of the model's baseline, with these settings."""
        recipe = Recipe().with_values(self.registry.trains_like(model).recipe, "baseline")
        return recipe.with_settings(self.registry.with_full_keys(settings))

    def to_stored(self, paths: list[str]) -> list[str]:
        return _renamed(paths, self.package, STORED_PACKAGE)

    def from_stored(self, paths: list[str]) -> list[str]:
        return _renamed(paths, STORED_PACKAGE, self.package)


def _renamed(paths: list[str], old: str, new: str) -> list[str]:
    return [new + path.removeprefix(old) if path.startswith(f"{old}.") else path for path in paths]


@cache
def _from_entry_points() -> dict[str, Paper]:
    papers = {}
    for point in sorted(entry_points(group="bench.papers"), key=lambda point: point.name):
        path = Path(str(files(point.module))) / PAPER_FILE
        papers[point.name] = read_paper(point.name, path, point.module)
    return papers


def _read(workspace: Location) -> tuple[Library, list[InputError]]:
    """The library of the papers that have no slip, and the first slip of each other one."""
    folder = Workspace(workspace).papers.resolve()
    package = f"{STORED_PACKAGE}_{digest(str(folder))[:8]}"
    installed = _from_entry_points()
    own: dict[str, Paper] = {}
    slips = []
    for path in sorted(folder.glob(f"[!.]*/{PAPER_FILE}")):
        name = path.parent.name.replace("_", "-")
        try:
            check_name(name, f"paper, as in {path.parent}")
            if name in (*installed, STUDY):
                raise InputError(f"{path.parent}: the name {name!r} is taken. Rename the folder.")
            own[name] = read_paper(name, path, f"{package}.{path.parent.name}")
        except InputError as slip:
            slips.append(slip)

    registry = Library(installed | own).registry
    for name, paper in list(own.items()):
        try:
            check(paper, registry)
        except InputError as slip:
            slips.append(slip)
            del own[name]

    _make_importable(folder, package)
    library = Library(installed | own, package)
    if not slips:
        _opened.pop(package, None)
        _opened[package] = library
    return library, slips


def _make_importable(folder: Path, package: str) -> None:
    """In a notebook, a block that was edited since the last call must be imported again."""
    sources = [path for path in sorted(folder.rglob("*")) if path.is_file() and path.suffix != ".pyc"]
    stamps = [(path, path.stat().st_mtime_ns) for path in sources]
    if getattr(sys.modules.get(package), "__stamps__", None) == stamps:
        return
    invalidate_caches()
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]
    sys.modules[package] = ModuleType(package)
    vars(sys.modules[package]).update(__path__=[str(folder)], __stamps__=stamps)
