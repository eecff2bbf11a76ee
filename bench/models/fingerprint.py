"""A fingerprint of the code that some objects use, blind to comments, docstrings, annotations and layout."""

import ast
import copy
import inspect
import sys
from dataclasses import is_dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from bench.files import digest

# Their versions go into a run's environment. Following calls into them would tie every run to one release.
LIBRARIES = sys.stdlib_module_names | {"numba", "numpy", "scipy", "timm", "torch", "torchvision"}
# Rewording a message changes no number.
MESSAGES = ("bench.errors", "bench.progress")


def fingerprint(roots: Any, without_methods: tuple[str, ...] = ()) -> str:
    """Covers the roots' values, their source, and the source of every function, class and constant that they name."""
    walk = _Walk(without_methods)
    description = walk.describe(roots)
    return digest([description, sorted(walk.sources.values())])


def sources(roots: Any, paths: list[str], without_methods: tuple[str, ...] = ()) -> dict[str, Any]:
    """What a fingerprint covers, and the statements at some `module:NAME` paths, as `is_unchanged` takes them."""
    walk = _Walk(without_methods)
    walk.describe(roots)
    for module, name in ((sys.modules[path.split(":")[0]], path.split(":")[1]) for path in paths):
        walk.modules |= {each: module for each in _statements(module) if name in _defined_by(each)}
    found: dict[str, Any] = {}
    for statement, module in walk.modules.items():
        entry = found.setdefault(module.__name__, {"file": digest(inspect.getsource(module)), "statements": []})
        entry["statements"].append(digest(_essence(statement, without_methods)[0]))
    return {"without_methods": without_methods, "modules": found}


def is_unchanged(recorded: dict[str, Any]) -> bool:
    """Whether every recorded statement is still in its module. The modules are read, and not imported."""
    for name, entry in recorded["modules"].items():
        try:
            spec = find_spec(name)
            text = Path(str(spec and spec.origin)).read_text(encoding="utf-8")
            if digest(text) != entry["file"] and not _digests(text, tuple(recorded["without_methods"])) >= {
                *entry["statements"]
            }:
                return False
        except (ImportError, OSError, SyntaxError, ValueError):
            return False
    return True


@cache
def _digests(text: str, without_methods: tuple[str, ...]) -> set[str]:
    return {digest(_essence(statement, without_methods)[0]) for statement in ast.parse(text).body}


class _Walk:
    def __init__(self, without_methods: tuple[str, ...]) -> None:
        self.without_methods = without_methods
        self.sources: dict[object, str] = {}
        self.modules: dict[ast.stmt, ModuleType] = {}

    def describe(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, dict):
            return {str(key): self.describe(item) for key, item in value.items()}
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(item)) for item in value)
        if isinstance(value, partial):
            return self.describe([value.func, value.args, value.keywords])
        if inspect.isclass(value) or inspect.isroutine(value):
            return self._describe_code(inspect.unwrap(value))
        if is_dataclass(value):
            return self.describe(vars(value))
        if _is_followed(type(value).__module__):
            return self.describe([type(value), getattr(value, "__dict__", None)])
        return repr(value)

    def _describe_code(self, code: Any) -> Any:
        if not _is_followed(code.__module__):
            return code.__name__
        module = sys.modules[code.__module__]
        if inspect.isclass(code):
            self._follow_name(module, code.__qualname__.split(".")[0])
            return code.__qualname__
        line = code.__code__.co_firstlineno
        statement = next(each for each in _statements(module) if line <= (each.end_lineno or 0))
        self._follow(module, statement)
        captured = [cell.cell_contents for cell in code.__closure__ or () if cell.cell_contents is not code]
        return [code.__qualname__, self.describe(captured)]

    def _follow(self, module: ModuleType, statement: ast.stmt) -> None:
        if statement in self.sources:
            return
        self.modules[statement] = module
        self.sources[statement], names = _essence(statement, self.without_methods)
        for name, attribute in names:
            self._follow_name(module, name, attribute)

    def _follow_name(self, module: ModuleType, name: str, attribute: str | None = None) -> None:
        if name not in vars(module):
            return
        value = getattr(module, name)  # which, unlike `vars`, resolves a lazy import
        if isinstance(value, ModuleType):
            if attribute and _is_followed(value.__name__):
                self._follow_name(value, attribute)
        elif definitions := [each for each in _statements(module) if name in _defined_by(each)]:
            for statement in definitions:
                self._follow(module, statement)
        elif type(value).__module__ not in ("typing", "types"):  # imported, and not a mere type alias
            self.sources[module, name] = f"{name} = {self.describe(value)}"


def _is_followed(module: str | None) -> bool:
    return module is not None and module not in MESSAGES and module.split(".")[0] not in LIBRARIES


@cache
def _statements(module: ModuleType) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(module)).body


@cache
def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


@cache
def _essence(statement: ast.stmt, without_methods: tuple[str, ...]) -> tuple[str, list[tuple[str, str | None]]]:
    """The statement as bare code, and the names that it reads, each with any attribute taken from it."""
    bare = copy.deepcopy(statement)
    for node in list(ast.walk(bare)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
        if isinstance(node, ast.ClassDef):
            node.body = [each for each in node.body if getattr(each, "name", None) not in without_methods]
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.AnnAssign):
            node.annotation = ast.Constant(...)
    names: list[tuple[str, str | None]] = []
    for node in ast.walk(bare):
        if isinstance(node, ast.Name):
            names.append((node.id, None))
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            names.append((node.value.id, node.attr))
    return str(_shape(bare)), names


def _shape(node: Any) -> Any:
    """The same in every version of Python, which neither `ast.unparse` nor `ast.dump` is."""
    if isinstance(node, ast.AST):
        return [
            type(node).__name__,
            {key: _shape(each) for key, each in ast.iter_fields(node) if each not in (None, [])},
        ]
    return [_shape(each) for each in node] if isinstance(node, list) else node
