"""A module's top-level statements: what each binds, what it reads, and whether it acts on anything else."""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import resolve_name
from typing import Any, NamedTuple

type Chain = tuple[str, ...]  # a dotted name, as in ("helpers", "gates", "soft")

# These return a new function or class, and register it nowhere.
PURE_DECORATORS = {"cache", "compile", "contextmanager", "dataclass", "lru_cache", "no_grad", "total_ordering"}
NEVER_RUN = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")


class Import(NamedTuple):
    name: str  # that it binds, or "*"
    module: Chain  # that the name stands for, or is taken from
    taken: Chain  # the name in that module, if any
    loads: Chain  # with each package above it
    written: str  # as in the source, where it may be relative

    @property
    def target(self) -> Chain:
        return self.module + self.taken


@dataclass(frozen=True, eq=False)
class Statement:
    node: ast.stmt
    package: str
    without_methods: tuple[str, ...]

    @cached_property
    def bare(self) -> ast.stmt:
        """Without docstrings and annotations."""
        bare = _unannotated(copy.deepcopy(self.node))
        for node in list(ast.walk(bare)):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                node.body = [each for each in node.body if not (_is_text(each) or isinstance(each, ast.Pass))]
            if isinstance(node, ast.FunctionDef):
                node.body = [_unannotated(each) for each in node.body]
            if isinstance(node, ast.ClassDef):
                node.body = [each for each in node.body if getattr(each, "name", None) not in self.without_methods]
            elif isinstance(node, ast.FunctionDef):
                node.returns = None
            elif isinstance(node, ast.arg):
                node.annotation = None
            elif isinstance(node, ast.AnnAssign):
                node.annotation = ast.Constant(...)
        return bare

    @cached_property
    def shape(self) -> str:
        return str(_shape(self.bare))

    @cached_property
    def binds(self) -> set[str]:
        if isinstance(self.node, ast.FunctionDef | ast.ClassDef):
            return {self.node.name}
        names = (node for node in ast.walk(self.node) if isinstance(node, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Store)}

    @cached_property
    def imports(self) -> list[Import]:
        """At any depth."""
        return [each for node in ast.walk(self.node) for each in _imports(node, self.package)]

    @cached_property
    def reads(self) -> set[Chain]:
        return set(_chains(self.bare))

    @cached_property
    def words(self) -> set[str]:
        """Every name of a variable, an attribute, an argument or a function in it."""
        values = (getattr(node, field, None) for node in ast.walk(self.bare) for field in ("id", "attr", "name", "arg"))
        return {value for value in values if isinstance(value, str)}

    @cached_property
    def strings(self) -> set[str]:
        constants = (node.value for node in ast.walk(self.bare) if isinstance(node, ast.Constant))
        return {each for each in constants if isinstance(each, str)}

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @cached_property
    def only_binds(self) -> bool:
        """Unlike `CFG["gain"] = 3`, a loop or a registering decorator. What it `calls` may still have effects."""
        is_in_place = any(call[-1].endswith("_") for call in self.calls)  # as torch names such functions
        return _only_binds(self.node) and "__getattr__" not in self.binds and not is_in_place

    @cached_property
    def calls(self) -> set[Chain]:
        """All that is called as the module loads."""
        return {chain for node in _run_on_load(self.node) if isinstance(node, ast.Call) for chain in _chains(node.func)}

    @cached_property
    def patches(self) -> set[Chain]:
        """Whatever has an attribute set as the module loads."""
        owners = []
        for node in _run_on_load(self.node):
            match node:
                case ast.Attribute(value=owner, ctx=ast.Store()) | ast.Call(ast.Name("setattr"), [owner, *_]):
                    owners.append(owner)
        return {chain for owner in owners for chain in _chains(owner)}


@cache
def statements_of(text: bytes, package: str, without_methods: tuple[str, ...]) -> list[Statement]:
    runs = (node for node in ast.parse(text).body if not (_is_text(node) or _never_runs(node)))
    return [Statement(node, package, without_methods) for node in runs]


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _unannotated(node: ast.stmt) -> ast.stmt:
    """Not for a class's body, where an annotation makes a field."""
    return ast.Assign([node.target], node.value) if isinstance(node, ast.AnnAssign) and node.value else node


def _never_runs(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) in NEVER_RUN


def _only_binds(node: ast.stmt) -> bool:
    match node:
        case ast.FunctionDef():
            return all(map(_is_pure_decorator, node.decorator_list))
        case ast.ClassDef():
            is_plain = not node.keywords and all(map(_is_pure_decorator, node.decorator_list))
            return is_plain and all(isinstance(each, ast.FunctionDef) or _only_binds(each) for each in node.body)
        case ast.Assign():
            return all(map(_is_names, node.targets))
        case ast.AnnAssign():
            return _is_names(node.target)
    return _is_text(node) or isinstance(node, ast.Import | ast.ImportFrom | ast.Pass | ast.TypeAlias)


def _is_names(target: ast.expr) -> bool:
    return not any(isinstance(node, ast.Attribute | ast.Subscript) for node in ast.walk(target))


def _is_pure_decorator(node: ast.expr) -> bool:
    named = node.func if isinstance(node, ast.Call) else node
    return ast.unparse(named).rpartition(".")[2] in PURE_DECORATORS


def _run_on_load(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    children = [node.args] if isinstance(node, ast.FunctionDef | ast.Lambda) else ast.iter_child_nodes(node)
    for child in children:
        yield from _run_on_load(child)


def _chains(node: ast.AST) -> Iterator[Chain]:
    """Each dotted name in it, whole."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        yield (node.id, *attributes)
    for child in ast.iter_child_nodes(node):
        yield from _chains(child)


def _imports(node: ast.AST, package: str) -> Iterator[Import]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            path = tuple(alias.name.split("."))
            yield Import(alias.asname or path[0], path if alias.asname else path[:1], (), path, alias.name)
    elif isinstance(node, ast.ImportFrom):
        written = "." * node.level + (node.module or "")
        try:
            module = tuple(resolve_name(written, package).split("."))
        except ImportError:  # it fails when it runs, too
            return
        for alias in node.names:
            taken = () if alias.name == "*" else (alias.name,)
            yield Import(alias.asname or alias.name, module, taken, module + taken, f"{written}:{alias.name}")


def _shape(node: Any) -> Any:
    """The same in every version of Python, which neither `ast.unparse` nor `ast.dump` is."""
    if isinstance(node, ast.AST):
        fields = ((key, each) for key, each in ast.iter_fields(node) if key != "is_lazy")
        return [type(node).__name__, {key: _shape(each) for key, each in fields if each not in (None, [])}]
    return [_shape(each) for each in node] if isinstance(node, list) else node
