"""A fingerprint of some values and of all the code that they can reach, blind to comments, docstrings and annotations.

A run's key holds one. Whether the run is stale is then decided by the same walk, from the roots that the run recorded.
"""

import inspect
import sys
from collections.abc import Iterable
from dataclasses import dataclass, is_dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from bench.errors import InputError
from bench.files import digest
from bench.models.fingerprint.reach import LIBRARIES, Reach
from bench.models.fingerprint.source import Chain

_texts: WeakKeyDictionary[ModuleType, bytes] = WeakKeyDictionary()  # as each was when it was first walked


@dataclass(frozen=True)
class Sources:
    roots: list[str]  # each a `module:NAME`
    without_methods: list[str]
    digest: str

    def are_unchanged(self) -> bool:
        """As the files are now. Nothing is imported."""
        try:
            return Reach(self.roots, tuple(self.without_methods), _on_disk).digest() == self.digest
        except (OSError, SyntaxError, ValueError):
            return False


@dataclass(frozen=True)
class Fingerprint:
    key: str
    sources: Sources


def fingerprint_of(values: Any, paths: Iterable[str] = (), without_methods: tuple[str, ...] = ()) -> Fingerprint:
    """Covers the values, the functions and classes among them, and the names at any `module:NAME` paths."""
    roots = set(paths)
    description = _describe(values, roots)
    reach = Reach(sorted(roots), without_methods, _as_loaded)
    if patch := next(reach.patches(), None):
        raise InputError(f"{patch} for every row, the baseline too. Put a subclass into a slot, and restart Python.")
    code = reach.digest()
    return Fingerprint(digest([description, code]), Sources(sorted(roots), list(without_methods), code))


def fingerprint(values: Any) -> str:
    return fingerprint_of(values).key


def _on_disk(name: Chain, file: Path) -> bytes:
    return file.read_bytes()


def _as_loaded(name: Chain, file: Path) -> bytes:
    """A key describes the code that this process runs, even if the file is edited while a study trains."""
    module = sys.modules.get(".".join(name))
    if module is None:
        return file.read_bytes()
    if module not in _texts:
        _texts[module] = file.read_bytes()
    return _texts[module]


def _describe(value: Any, roots: set[str]) -> Any:
    """As plain values. The paths of the functions and classes in it are added to `roots`."""
    describe = partial(_describe, roots=roots)
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(repr(describe(item)) for item in value)
    if isinstance(value, partial):
        return describe([value.func, value.args, value.keywords])
    if inspect.isclass(value) or inspect.isroutine(value):
        code = inspect.unwrap(value)
        if _is_library(code.__module__):
            return code.__name__
        roots.add(f"{code.__module__}:{code.__qualname__.partition('.')[0]}")
        cells = getattr(code, "__closure__", None) or ()
        return [code.__qualname__, describe([cell.cell_contents for cell in cells if cell.cell_contents is not code])]
    if is_dataclass(value):
        return describe([type(value), vars(value)])
    if _is_library(type(value).__module__):
        return repr(value)
    return describe([type(value), getattr(value, "__dict__", None)])


def _is_library(module: str | None) -> bool:
    return module is None or module.partition(".")[0] in LIBRARIES
