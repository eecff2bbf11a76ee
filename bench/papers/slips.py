"""Turns YAML into typed structures, and names the file, the line and the key of a slip."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec
import yaml

from bench.errors import InputError, unknown
from bench.files import read_text
from bench.yaml_files import LOADER

type Keys = tuple[object, ...]  # from the top of the file to a value, with a list's item by its position

_IN_WORDS = {
    dict: "lines of the form 'key: value'",
    list: "a list, as in [a, b]",
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
}


class Slip(InputError):
    def __init__(self, keys: Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


@contextmanager
def at(*keys: object) -> Iterator[None]:
    """An InputError in the block is a slip at these keys, or below them."""
    try:
        yield
    except Slip as slip:
        raise Slip((*keys, *slip.keys), str(slip)) from None
    except InputError as error:
        raise Slip(keys, str(error)) from None


@contextmanager
def located_in(path: Path | None) -> Iterator[None]:
    try:
        yield
    except Slip as slip:
        if path is None:
            raise
        place = f"{path}, line {_line_of(path, slip.keys)}"
        if names := [key for key in slip.keys if isinstance(key, str)]:
            place += f", at {' > '.join(names)}"
        raise InputError(f"{place}: {slip}") from None


def _line_of(path: Path, keys: Keys) -> int:
    """Of the last of the keys that the file has."""
    node = yaml.compose(read_text(path), LOADER)
    if node is None:
        return 1
    line = node.start_mark.line
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            matches = [(name, value) for name, value in node.value if name.value == str(key)]
        elif isinstance(node, yaml.SequenceNode):
            matches = [(item, item) for index, item in enumerate(node.value) if index == key]
        else:
            break
        if not matches:
            break
        name, node = matches[0]
        line = name.start_mark.line
    return line + 1


def typed(value: Any, kind: Any) -> Any:
    """As `msgspec.convert`, whose errors leave out the keys of a dictionary and suggest no fix."""
    if kind is Any:
        return value
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise unknown("value", value, get_args(kind))
        return value

    kind = _fitting(value, kind)
    if get_origin(kind) is list:
        (item_kind,) = get_args(kind)
        return [_typed_at(index, item, item_kind) for index, item in enumerate(value)]
    if get_origin(kind) is dict:
        _require_text_keys(value)
        _, item_kind = get_args(kind)
        return {key: _typed_at(key, item, item_kind) for key, item in value.items()}
    if issubclass(kind, msgspec.Struct):
        return _struct(value, kind)
    return value


def _typed_at(key: object, value: Any, kind: Any) -> Any:
    with at(key):
        return typed(value, kind)


def _fitting(value: Any, kind: Any) -> Any:
    """The member of a union, or the type itself, that has the value's shape."""
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    shapes = {_shape_of(member): member for member in members}
    if type(value) in shapes:
        return shapes[type(value)]
    if type(value) is int and float in shapes:
        return float
    if str in shapes and isinstance(value, int | float):
        raise InputError(f'Text is expected here, so a number is quoted, as in "{value}".')
    expected = ", or ".join(_IN_WORDS[shape] for shape in shapes if shape is not NoneType)
    raise InputError(f"Write {expected}, in place of {'nothing' if value is None else repr(value)}.")


def _shape_of(kind: Any) -> type:
    origin = get_origin(kind) or kind
    return dict if issubclass(origin, msgspec.Struct) else origin


def _require_text_keys(mapping: dict[Any, Any]) -> None:
    for key in mapping:
        if not isinstance(key, str):
            raise Slip((key,), f'The name {key} is not text. Quote it wherever it stands, as in "{key}".')


@cache
def _fields_of(kind: type) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


def _struct(content: dict[Any, Any], kind: type[msgspec.Struct]) -> msgspec.Struct:
    """A key that is left empty keeps its default."""
    fields = _fields_of(kind)
    values = {}
    for key, value in content.items():
        with at(key):
            if key not in fields:
                raise unknown("key", key, fields)
            if value is not None or fields[key].required:
                values[key] = typed(value, fields[key].type)
    for name, field in fields.items():
        if field.required and name not in values:
            raise InputError(f"The key {name!r} is missing. Add it.")
    return kind(**values)
