"""Where a module's source lies, found without importing it or any package above it."""

import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from bench.files import checksum, digest


class Place(NamedTuple):
    file: Path | None  # a namespace package has none
    folders: list[str]  # of its submodules


def top_level(name: str) -> Place | None:
    if name in sys.modules and not sys.modules[name].__spec__:  # as for a workspace's papers
        return Place(None, list(getattr(sys.modules[name], "__path__", [])))
    spec = find_spec(name)
    if spec is None:
        return None
    file = Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
    return Place(file, list(spec.submodule_search_locations or []))


def submodule(name: str, folders: list[str]) -> Place | None:
    """In Python's order: a package, a module, and then a folder without `__init__.py`."""
    paths = [Path(folder, name) for folder in folders]
    for path in paths:
        if (path / "__init__.py").is_file():
            return Place(path / "__init__.py", [str(path)])
        if (file := path.with_name(f"{name}.py")).is_file():
            return Place(file, [])
    namespace = [str(path) for path in paths if path.is_dir()]
    return Place(None, namespace) if namespace else None


@cache
def whole_source(package: str) -> str:
    place = top_level(package)
    assert place is not None
    files = [path for folder in place.folders for path in sorted(Path(folder).rglob("*.py"))]
    return digest([checksum(path) for path in [place.file, *files] if path])
