"""Imports the designs and changes that the registry names. An error in a user's module keeps its traceback."""

import inspect
from collections.abc import Mapping
from typing import Any

import msgspec

from bench.errors import InputError, unknown
from bench.models.design import Change, Design
from bench.models.model_files.design import design_of
from bench.models.model_files.finder import PaperModule
from bench.models.model_files.modules import Rule
from bench.models.registry import Registry, object_at

_MEND = "Check the names of the module and of what it defines."


def load_design(name: str, registry: Registry) -> Design:
    if name not in registry.baselines:
        file = registry.files.read(name)
        modules = registry.files.modules_of(file)
        return design_of(file, {each: load_module(each, module) for each, module in modules.items()})
    path = registry.baselines[name].design
    design = object_at(path)
    if not isinstance(design, Design):
        raise InputError(f"The base {name!r} has a path, and no Design is there. {_MEND}")
    return design


def load_module(name: str, module: PaperModule) -> Rule:
    make = object_at(module.code)
    if not callable(make):
        raise InputError(f"The module {name!r} has a path, and no class or function is there. {_MEND}")
    return Rule(make, module.takes, is_built_in=False)


def load_change(name: str, registry: Registry, options: Mapping[str, Any]) -> tuple[Change, dict[str, Any]]:
    """The change, and those of the options that are its own and not its defaults, in their types.

    A change with options is a function that returns one. Each parameter has a default, and perhaps an annotation.
    """
    path = registry.changes[name]
    change = object_at(path)
    parameters = inspect.signature(change, eval_str=True).parameters if inspect.isfunction(change) else {}
    arguments = {}
    for key, value in options.items():
        owner, _, option = key.rpartition(".")
        if owner != name:
            continue
        if option not in parameters:
            raise unknown(f"option of {name}:", option, parameters)
        if (typed := _typed(key, value, parameters[option])) != parameters[option].default:
            arguments[option] = typed

    if inspect.isfunction(change) and all(each.default is not each.empty for each in parameters.values()):
        change = change(**arguments)
    if not isinstance(change, Change):
        raise InputError(
            f"The change {name!r} has a path, and no Change is there, "
            f"nor a function that returns one and has a default for each option. {_MEND}"
        )
    return change, {f"{name}.{option}": value for option, value in arguments.items()}


def _typed(key: str, value: Any, parameter: inspect.Parameter) -> Any:
    kind = type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{key} cannot be {value!r}. {error}.") from None
