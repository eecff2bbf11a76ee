"""All that a training function stands on: its code, the packages that it imports, and the files that it names.

It is found by reading. A framework patches torch and OpenCV as it loads, so only the function's own process imports it.
"""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, json, structs, to_builtins

from bench.errors import InputError
from bench.files import checksum, digest, files_below
from bench.models.fingerprint import Sources
from bench.models.fingerprint.places import top_level
from bench.models.fingerprint.reach import CORE, LIBRARIES, Reach
from bench.models.fingerprint.source import Chain
from bench.papers.library import Library
from bench.papers.paper import Function, Paper
from bench.workspace import PAPER_FILE

CODE_AND_CONFIGS = (".py", ".yaml", ".yml")
NAMES_OTHER_FILES = (*CODE_AND_CONFIGS, ".sh", ".json", ".toml")


class External(Struct):
    paper: str
    arguments: dict[str, Any]
    format: str
    packages: dict[str, str]  # each with its version, by the name under which it is imported
    files: str  # a digest of those that it names, and of its packages' code and configs


class FunctionCode(NamedTuple):
    sources: Sources
    external: External

    @classmethod
    def read(cls, paper: Paper, function: Function) -> "FunctionCode":
        reach = _reach_of(function.path)
        packages = _versions(reach)
        named = _named_files(reach, folder_of(paper), function.arguments)
        checksums = sorted((file.name, checksum(file)) for file in (*named, *_package_files(packages)))
        arguments = json.decode(json.encode(function.arguments))  # as a record gives them back
        external = External(paper.name, arguments, function.format, packages, digest(checksums))
        return cls(Sources([function.path], [], reach.digest()), external)

    @property
    def key(self) -> str:
        """The paper's name is no part of it."""
        function = self.sources.roots[0].partition(":")[2]
        return digest([function, self.sources.digest, to_builtins(structs.replace(self.external, paper=""))])


def has_changed(sources: Sources, external: External, library: Library) -> bool:
    """Where one of its packages is not installed, a function has not been seen to change."""
    if any(top_level(name) is None for name in external.packages):
        return False
    function = Function(sources.roots[0], external.arguments, external.format)
    try:
        today = FunctionCode.read(library.paper(external.paper), function)
    except InputError:
        return True
    return today != (sources, external)


def folder_of(paper: Paper) -> Path:
    assert paper.path is not None
    return paper.path.parent


def with_full_paths(value: Any, folder: Path) -> Any:
    """Wherever an argument names a file, from the paper's folder, it becomes that file's full path."""
    if isinstance(value, Mapping):
        return {key: with_full_paths(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [with_full_paths(item, folder) for item in value]
    file = _file_named(value, folder)
    return str(file) if file else value


def _file_named(value: Any, folder: Path) -> Path | None:
    if not isinstance(value, str):
        return None
    path = folder / Path(value).expanduser()
    return path if path.is_file() else None


class _UpToPackages(Reach):
    """Enters no package that pip installed, even as editable. Walking through a framework takes many seconds."""

    def __init__(self, path: str) -> None:
        self.own_package = re.split(r"[.:]", path)[0]
        self.distributions = packages_distributions()
        super().__init__([path], (), _checked_source)

    def _is_installed(self, package: str) -> bool:
        return package in self.distributions and package not in (CORE, self.own_package)

    def _follow(self, name: Chain, chain: Chain) -> None:
        if not self._is_installed(name[0]):
            super()._follow(name, chain)


def _checked_source(name: Chain, file: Path) -> bytes:
    source = file.read_bytes()
    try:
        ast.parse(source)
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}.") from None
    return source


def _reach_of(path: str) -> _UpToPackages:
    reach = _UpToPackages(path)
    module_name, _, name = path.partition(":")
    module = reach.modules.get(tuple(module_name.split(".")))
    if module is None:
        raise InputError(f"There is no module {module_name.rpartition('.')[2]!r} there. Check its name.")
    is_defined = any(name in statement.binds for statement in module.reached)
    is_imported = any(each.name in (name, "*") for each in module.imports)
    if not (is_defined or is_imported):
        raise InputError(f"{module.place.file} defines no {name!r}. Check the function's name.")
    return reach


def _versions(reach: _UpToPackages) -> dict[str, str]:
    """Of the installed packages that the code imports."""
    modules = [module for name, module in reach.modules.items() if name[0] != CORE]
    imported = {each.loads[0] for module in modules for each in module.imports}
    versions = {}
    for name in sorted(imported - {CORE, reach.own_package} - sys.stdlib_module_names):
        if top_level(name):  # a folder on the import path has no version, and counts by its files alone
            versions[name] = ", ".join(sorted({version(each) for each in reach.distributions.get(name, ())}))
    return versions


def _package_files(packages: Mapping[str, str]) -> Iterator[Path]:
    """Models are often edited within the framework's own folder, which leaves its version as it was."""
    for name in packages.keys() - LIBRARIES:
        place = top_level(name)
        assert place is not None
        if place.file:
            yield place.file
        for folder in place.folders:
            yield from (file for file in files_below(Path(folder)) if file.suffix in CODE_AND_CONFIGS)


def _named_files(reach: Reach, folder: Path, arguments: Mapping[str, Any]) -> set[Path]:
    """Those of the arguments, the scripts that the code names, and whichever files of the paper's these name."""
    unnamed = {file for file in files_below(folder) if file.name != PAPER_FILE and "__pycache__" not in file.parts}
    own_modules = [module for module in reach.modules.values() if module.place.file in unnamed]
    strings = [text for module in own_modules for statement in module.reached for text in statement.strings]
    waiting = [file for value in _leaves(arguments) if (file := _file_named(value, folder))]
    waiting += [file for file in unnamed if any(file.name in text for text in strings)]

    named = set()
    while waiting:
        file = waiting.pop()
        named.add(file)
        unnamed.discard(file)
        if file.suffix in NAMES_OTHER_FILES:
            words = set(re.findall(r"[\w-]+", file.read_text(encoding="utf-8", errors="replace")))
            mentioned = {other for other in unnamed if other.name.partition(".")[0] in words}
            waiting += mentioned
            unnamed -= mentioned
    return named


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
