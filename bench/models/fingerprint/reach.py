"""The code and the data files that some names can reach. It is found by reading, and nothing is imported.

In doubt a thing counts as reached, since that only costs a training.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.files import checksum, digest
from bench.models.fingerprint.places import Place, submodule, top_level, whole_source
from bench.models.fingerprint.source import Chain, Import, Statement, statements_of
from bench.workspace import PAPER_FILE

CORE = "bench"
# Their versions go into a run's environment. Following calls into them would tie every run to one release.
LIBRARIES = sys.stdlib_module_names | {"numba", "numpy", "scipy", "timm", "torch", "torchvision"}
MESSAGES = {(CORE, "errors"), (CORE, "progress")}  # rewording one changes no number
# With these, code can be found by a name that is worked out as it runs.
FINDS_CODE = {"__import__", "__init_subclass__", "__subclasses__", "metaclass", "getmodule", "import_module"}
FINDS_CODE |= {"resolve_name", "run_module", "run_path", "spec_from_file_location"}
FINDS_CODE_BY_FULL_NAME = {("eval",), ("exec",), ("globals",), ("locals",), ("vars",), ("sys", "modules")}
SHARED_BY_ROWS = ((CORE,), ("torch", "nn"), ("torchvision",))
FINDS_FILES = {"__file__", "__path__", "files", "glob", "iterdir", "listdir"}

type Reader = Callable[[Chain, Path], bytes]  # a module's text


@dataclass
class _Module:
    place: Place
    statements: list[Statement]
    reached: set[Statement] = field(default_factory=set)
    imports_used: set[Import] = field(default_factory=set)

    @cached_property
    def imports(self) -> list[Import]:
        """A function's own import may be made global, so all count."""
        return [each for statement in self.statements for each in statement.imports]

    def full_names(self, chain: Chain) -> list[Chain]:
        """What a dotted name may stand for, through this module's imports."""
        return [each.target + chain[1:] for each in self.imports if each.name == chain[0]] or [chain]

    def words_of(self, statement: Statement) -> set[str]:
        """With the real name of whatever was imported under another."""
        return statement.words | {each.target[-1] for each in self.imports if each.name in statement.words}


class Reach:
    def __init__(self, roots: Iterable[str], without_methods: tuple[str, ...], read: Reader) -> None:
        """Each root is a `module:NAME`. `without_methods` are left out of bench's own classes."""
        self.without_methods = without_methods
        self.read = read
        self.modules: dict[Chain, _Module] = {}
        self._absent: set[Chain] = set()
        self._installed: dict[str, str] = {}  # other packages, each with a digest of its whole source
        self._seen: set[tuple[Chain, Chain]] = set()
        paths = [root.split(":") for root in roots]
        self._own = {CORE, *(module.partition(".")[0] for module, _ in paths)}
        for module, name in paths:
            self._follow(tuple(module.split(".")), (name,))

    def digest(self) -> str:
        # By the last part of its name, so that a paper keeps its runs when its folder is renamed.
        parts = [
            [
                module.place.file.stem,
                list(self._in_order(module)),
                sorted((each.name, each.written) for each in module.imports_used),
            ]
            for module in self.modules.values()
            if module.place.file and (module.reached or module.imports_used)
        ]
        return digest([sorted(parts), sorted(self._installed.items()), sorted(self._data_files())])

    def patches(self) -> Iterator[str]:
        """Where a paper alters classes that other rows use too, whose keys know nothing of it."""
        for name, module in self.modules.items():
            if name[0] == CORE:
                continue
            for statement in module.reached:
                for owner in (full for chain in statement.patches for full in module.full_names(chain)):
                    if any(owner[: len(shared)] == shared for shared in SHARED_BY_ROWS):
                        yield f"{module.place.file}, line {statement.node.lineno}: this alters {'.'.join(owner)}"

    def _in_order(self, module: _Module) -> Iterator[str]:
        """The reached statements, and each import whose place among them can matter."""
        for statement in module.statements:
            if statement in module.reached:
                yield statement.shape
            elif statement.is_import:
                yield from (each.written for each in statement.imports if self._has_a_place(module, each))

    def _has_a_place(self, module: _Module, imported: Import) -> bool:
        loaded = [self.modules.get(name) for name in (imported.module, imported.loads) if name[0] != CORE]
        if any(each and any(not statement.only_binds for statement in each.reached) for each in loaded):
            return True
        rivals = [each for each in module.imports if each.name in (imported.name, "*") and each != imported]
        is_rebound = imported.name == "*" or bool(rivals) or _defines(module, imported.name)
        return imported in module.imports_used and is_rebound

    def _follow(self, name: Chain, chain: Chain) -> None:
        """A dotted name, as the module of that `name` would look it up. An empty one is the module as a whole."""
        if self._is_installed(name[0]):
            self._installed[name[0]] = whole_source(name[0])
            return
        if (name, chain) in self._seen or not (module := self._load(name)):
            return
        self._seen.add((name, chain))
        if not chain:
            self._include_whole(name)
            return
        for statement in module.statements:
            if chain[0] in statement.binds:
                self._include(name, statement)
        for each in module.imports:
            if each.name in (chain[0], "*"):
                module.imports_used.add(each)
                if each.name == "*":
                    self._follow(each.module, chain)
                    self._follow(each.module, ("__all__",))
                else:
                    self._follow(each.module, each.taken + chain[1:])
        if module.place.folders and not _defines(module, chain[0]):
            self._follow((*name, chain[0]), chain[1:])

    def _include(self, name: Chain, statement: Statement) -> None:
        module = self.modules[name]
        if statement in module.reached:
            return
        module.reached.add(statement)
        self._load_all(name, statement.imports)
        for chain in statement.reads:
            if _defines(module, chain[0]) or any(each.name in (chain[0], "*") for each in module.imports):
                self._follow(name, chain)
        full_names = {full[:2] for chain in statement.reads for full in module.full_names(chain)}
        if name[0] != CORE and (full_names & FINDS_CODE_BY_FULL_NAME or module.words_of(statement) & FINDS_CODE):
            self._follow(self._paper_of(name) or name, ())

    def _include_whole(self, name: Chain) -> None:
        module = self.modules[name]
        for statement in module.statements:
            if not statement.is_import:
                self._include(name, statement)
        for each in module.imports:
            self._follow(name, (each.name,))
        if name != (CORE,):
            for path in (path for folder in module.place.folders for path in sorted(Path(folder).glob("[!.]*"))):
                if path.suffix == ".py" or path.is_dir():
                    self._follow((*name, path.stem), ())

    def _load(self, name: Chain) -> _Module | None:
        """As importing it would: with its statements that have effects, and those of the modules that it imports."""
        if name in self.modules or name in self._absent:
            return self.modules.get(name)
        place = self._place_of(name)
        if place is None:
            self._absent.add(name)
            return None
        package = ".".join(name if place.folders else name[:-1])
        without_methods = self.without_methods if name[0] == CORE else ()
        text = self.read(name, place.file) if place.file and name != (CORE,) else b""
        statements = statements_of(text, package, without_methods)
        module = self.modules[name] = _Module(place, statements)
        for statement in statements:
            if statement.is_import:
                self._load_all(name, statement.imports)
            elif not statement.only_binds or (name[0] != CORE and self._calls_users_code(module, statement)):
                self._include(name, statement)
        return module

    def _load_all(self, importer: Chain, imports: list[Import]) -> None:
        """Loading one of bench's own modules has no effect on any other."""
        for each in imports:
            if CORE not in (importer[0], each.loads[0]):
                for length in range(1, len(each.loads) + 1):
                    self._load(each.loads[:length])

    def _calls_users_code(self, module: _Module, statement: Statement) -> bool:
        """As in `gain = CFG.pop("gain")`, and unlike `GATE = Change(lateral=partial(Gate, 3))`."""
        imported = (each for each in module.imports if each.target[0] not in LIBRARIES | {CORE})
        names = {each.name for each in imported}.union(*(each.binds for each in module.statements))
        return any(call[0] in names or "*" in names for call in statement.calls)

    def _place_of(self, name: Chain) -> Place | None:
        if name[0] in LIBRARIES or name[:2] in MESSAGES or name[-1] in ("__init__", "__pycache__"):
            return None
        if len(name) > 1:
            parent = self._load(name[:-1])
            return submodule(name[-1], parent.place.folders) if parent else None
        return None if self._is_installed(name[0]) else top_level(name[0])

    def _is_installed(self, package: str) -> bool:
        place = None if package in LIBRARIES or package in self._own else top_level(package)
        paths = [place.file or "", *place.folders] if place else []
        return any({"site-packages", "dist-packages"} & set(Path(path).parts) for path in paths)

    def _paper_of(self, name: Chain) -> Chain | None:
        """The package that has a `paper.yaml` and holds this module."""
        for length in range(len(name), 0, -1):
            if any(Path(folder, PAPER_FILE).is_file() for folder in self.modules[name[:length]].place.folders):
                return name[:length]
        return None

    def _data_files(self) -> Iterator[list[Any]]:
        """Those in a paper's folder, if its reached code looks for files or has a string with their suffix."""
        reached: dict[Chain, list[tuple[_Module, Statement]]] = defaultdict(list)
        for name, module in self.modules.items():
            if paper := self._paper_of(name):
                reached[paper] += [(module, statement) for statement in module.reached]
        for paper, statements in reached.items():
            folder = Path(self.modules[paper].place.folders[0])
            strings = [text for _, statement in statements for text in statement.strings]
            looks_for_files = any(module.words_of(statement) & FINDS_FILES for module, statement in statements)
            for path in folder.rglob("*"):
                relative = path.relative_to(folder)
                is_hidden = any(part.startswith((".", "__pycache__")) for part in relative.parts)
                if is_hidden or path.suffix == ".py" or not path.is_file():
                    continue
                is_for_readers = path.name == PAPER_FILE or path.suffix == ".md"
                mark = path.name if is_for_readers else path.suffix or path.name
                if any(mark in text for text in strings) or (looks_for_files and not is_for_readers):
                    yield [relative.as_posix(), checksum(path)]


def _defines(module: _Module, name: str) -> bool:
    return any(name in statement.binds for statement in module.statements)
