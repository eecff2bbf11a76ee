"""The code and the data files that some names can reach. It is found by reading, and nothing is imported.

In doubt a thing counts as reached, since that only costs a training.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from bench import papers
from bench.files import checksum, digest
from bench.models.fingerprint.source import Chain, Import, Statement, statements_of

CORE = "bench"
# Their versions go into a run's environment. Following calls into them would tie every run to one release.
LIBRARIES = sys.stdlib_module_names | {"numba", "numpy", "scipy", "timm", "torch", "torchvision"}
MESSAGES = {(CORE, "errors"), (CORE, "progress")}  # rewording one changes no number
# With these, code can be found by a name that is worked out as it runs.
FINDS_CODE = {"__import__", "__init_subclass__", "__subclasses__", "import_module", "spec_from_file_location"}
FINDS_CODE_AS_BUILTIN = {("eval",), ("exec",), ("globals",), ("sys", "modules")}
FINDS_FILES = {"__file__", "__path__", "files", "glob", "iterdir", "listdir"}

type Reader = Callable[[Chain, Path], bytes]  # a module's text


class Place(NamedTuple):
    file: Path | None  # a namespace package has none
    folders: list[str]  # of its submodules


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

    def words_of(self, statement: Statement) -> set[str]:
        """With the real name of whatever was imported under another."""
        return statement.words | {each.target[-1] for each in self.imports if each.name in statement.words}


class Reach:
    def __init__(self, roots: Iterable[str], without_methods: tuple[str, ...], read: Reader) -> None:
        """Each root is a `module:NAME`. `without_methods` are left out of bench's own classes."""
        self.without_methods, self.read = without_methods, read
        self.modules: dict[Chain, _Module] = {}
        self._absent: set[Chain] = set()
        self._installed: dict[str, str] = {}  # other packages, each with a digest of its whole source
        self._seen: set[tuple[Chain, Chain]] = set()
        chains = [tuple(root.replace(":", ".").split(".")) for root in roots]
        self._own = {CORE, *(chain[0] for chain in chains)}
        for chain in chains:
            self._follow(chain[:1], chain[1:])

    def digest(self) -> str:
        # By the last part of its name, so that a paper keeps its runs when its folder is renamed.
        parts = [
            [
                module.place.file.stem,
                [each.shape for each in module.statements if each in module.reached],
                sorted((each.name, each.written) for each in module.imports_used),
            ]
            for module in self.modules.values()
            if module.place.file and (module.reached or module.imports_used)
        ]
        return digest([sorted(parts), sorted(self._installed.items()), sorted(self._data_files())])

    def _follow(self, name: Chain, chain: Chain) -> None:
        """A dotted name, as the module of that `name` would look it up. An empty one is the module as a whole."""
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
                target = each.target + (chain if each.name == "*" else chain[1:])
                self._follow(target[:1], target[1:])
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
        uses_builtin = any(chain[:2] in FINDS_CODE_AS_BUILTIN for chain in statement.reads)
        if name[0] != CORE and (uses_builtin or module.words_of(statement) & FINDS_CODE):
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
        return bool(statement.calls & names or (statement.calls and "*" in names))

    def _place_of(self, name: Chain) -> Place | None:
        if name[0] in LIBRARIES or name[:2] in MESSAGES or name[-1] in ("__init__", "__pycache__"):
            return None
        if len(name) > 1:
            parent = self._load(name[:-1])
            return _find(name[-1], parent.place.folders) if parent else None
        place = _top_level(name[0])
        if place and name[0] not in self._own and _is_installed(place):
            self._installed[name[0]] = _whole_source(place.file, tuple(place.folders))
            return None
        return place

    def _paper_of(self, name: Chain) -> Chain | None:
        """The package that has a `paper.yaml` and holds this module."""
        for length in range(len(name), 0, -1):
            if any(Path(folder, papers.FILE).is_file() for folder in self.modules[name[:length]].place.folders):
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
                is_for_readers = path.name == papers.FILE or path.suffix == ".md"
                mark = path.name if is_for_readers else path.suffix or path.name
                if any(mark in text for text in strings) or (looks_for_files and not is_for_readers):
                    yield [relative.as_posix(), checksum(path)]


def _defines(module: _Module, name: str) -> bool:
    return any(name in statement.binds for statement in module.statements)


def _top_level(name: str) -> Place | None:
    if name in sys.modules and not sys.modules[name].__spec__:  # as for a workspace's papers
        return Place(None, list(getattr(sys.modules[name], "__path__", [])))
    spec = find_spec(name)
    if spec is None:
        return None
    file = Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
    return Place(file, list(spec.submodule_search_locations or []))


def _find(name: str, folders: list[str]) -> Place | None:
    """In Python's order: a package, a module, and then a folder without `__init__.py`."""
    paths = [Path(folder, name) for folder in folders]
    for path in paths:
        if (path / "__init__.py").is_file():
            return Place(path / "__init__.py", [str(path)])
        if (file := path.with_name(f"{name}.py")).is_file():
            return Place(file, [])
    namespace = [str(path) for path in paths if path.is_dir()]
    return Place(None, namespace) if namespace else None


def _is_installed(place: Place) -> bool:
    path = place.file or Path(place.folders[0] if place.folders else "")
    return bool({"site-packages", "dist-packages"} & set(path.parts))


@cache
def _whole_source(file: Path | None, folders: tuple[str, ...]) -> str:
    files = [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))]
    return digest([checksum(path) for path in [file, *files] if path])
