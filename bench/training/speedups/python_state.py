"""The Python values that a model's own code can reach: attributes, class attributes, globals and closures.

A CUDA graph runs no Python, so it is sound only for a step that leaves all of these as they were.
"""

import pickle
import random
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

# Their code keeps nothing between steps that changes what a step computes.
LIBRARIES = sys.stdlib_module_names | {"bench", "numba", "numpy", "timm", "torch", "torchvision", "transformers"}

Number = bool | int | float


class Place(NamedTuple):
    owner: Any
    key: Any
    value: Any

    def set(self, value: Any) -> None:
        if isinstance(self.owner, dict | list | deque):
            self.owner[self.key] = value
        elif not isinstance(self.owner, tuple):
            setattr(self.owner, self.key, value)


class PythonState:
    """The values at one moment, each under the path by which the model reaches it."""

    def __init__(self, model: nn.Module) -> None:
        registered = {id(tensor) for tensor in (*model.parameters(), *model.buffers())}
        self._places = dict(_walk(model))  # holding the values keeps their ids from being used again
        self._marks = {path: _mark(place.value, registered) for path, place in self._places.items()}
        self._stored = {id(tensor) for tensor in model.state_dict(keep_vars=True).values()}  # in a checkpoint
        self._containers = {id(each.value) for each in self._places.values() if type(each.value) in (dict, list)}

    def change_since(self, earlier: "PythonState") -> str | None:
        """The path of a value that has changed, if any has."""
        return next(self._changes_since(earlier), None)

    def counters_since(self, earlier: "PythonState") -> dict[str, Number]:
        """The numbers that have changed, unless anything else of their owner's has: they may then describe a cache."""
        values = {path: self._places[path].value for path in self._changes_since(earlier) if path in self._places}
        numbers = {path: value for path, value in values.items() if type(value) in (bool, int, float)}
        others = [path for path, value in values.items() if path not in numbers and id(value) not in self._stored]

        def stands_alone(path: str) -> bool:
            owner = path.removesuffix(str(self._places[path].key))
            return not any(other.startswith(owner) for other in others)

        return {path: number for path, number in numbers.items() if stands_alone(path)}

    def set_numbers(self, numbers: Mapping[str, Number]) -> None:
        """Put stored counters and flags back, where the model still has a place for them."""
        for path in numbers.keys() & self._places.keys():
            self._places[path].set(numbers[path])

    def restore(self, model: nn.Module) -> None:
        """Give each name its value of that moment, and take out what lists and dictionaries have gained since."""
        for path, place in reversed(list(_walk(model))):
            earlier = self._places.get(path)
            if earlier and earlier.owner is place.owner and earlier.value is not place.value:
                place.set(earlier.value)
            elif not earlier and id(place.owner) in self._containers:
                del place.owner[place.key]

    def _changes_since(self, earlier: "PythonState") -> Iterator[str]:
        for path in self._marks | earlier._marks:
            if self._marks.get(path) != earlier._marks.get(path):
                yield path


def host_random_state(device: torch.device) -> bytes:
    """Of the process's generators, apart from torch's on the device itself."""
    of_torch = None if device.type == "cpu" else torch.get_rng_state().numpy()
    return pickle.dumps([random.getstate(), np.random.get_state(), of_torch])


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def _walk(model: nn.Module) -> Iterator[tuple[str, Place]]:
    seen = {id(model)}
    waiting: deque[tuple[str, Any]] = deque([("", model)])
    while waiting:
        prefix, whole = waiting.popleft()
        for name, place in _parts(whole):
            yield prefix + name, place
            if id(place.value) not in seen:
                seen.add(id(place.value))
                waiting.append((prefix if name == "_modules" else f"{prefix}{name}.", place.value))


def _parts(whole: Any) -> Iterator[tuple[str, Place]]:
    if isinstance(whole, dict):  # a subclass's own `items` may load what it stands for
        yield from ((str(key), Place(whole, key, value)) for key, value in dict.items(whole))
    elif isinstance(whole, list | tuple | deque):
        yield from ((str(index), Place(whole, index, value)) for index, value in enumerate(whole))
    elif isinstance(whole, FunctionType) and _is_users(whole):
        yield from _globals_of(whole)
    for name in _attribute_names(whole):
        try:
            value = vars(whole)[name] if isinstance(whole, type) and name != "__bases__" else getattr(whole, name)
        except (AttributeError, ValueError):  # a slot or a cell that is still empty
            continue
        yield name, Place(whole, name, value)


def _attribute_names(whole: Any) -> list[str]:
    match whole:
        case type():
            return [*vars(whole), "__bases__"] if _is_users(whole) else []
        case FunctionType() if _is_users(whole):
            return [*vars(whole), "__closure__", "__defaults__", "__kwdefaults__"]
        case FunctionType() | staticmethod() | classmethod():
            return ["__wrapped__"]
        case MethodType():
            return ["__func__", "__self__"]
        case partial():
            return ["func", "args", "keywords"]
        case property():
            return ["fget"]
        case CellType():
            return ["cell_contents"]
    if not (isinstance(whole, nn.Module | SimpleNamespace) or _is_users(type(whole))):
        return []
    own_classes = [each for each in type(whole).__mro__ if _is_users(each)]
    slots = [name for each in own_classes for name, slot in vars(each).items() if type(slot) is MemberDescriptorType]
    has_dict = any("__dict__" in vars(each) for each in type(whole).__mro__)  # asking it could run its `__getattr__`
    return [*(vars(whole) if has_dict else ()), *slots, "__class__"]


def _globals_of(function: FunctionType) -> Iterator[tuple[str, Place]]:
    """Whatever has a name that the function uses: in its own module, and in any that it imports or refers to."""
    names = sorted(set(_names_in(function.__code__)))
    package = function.__globals__.get("__package__")
    imported = [sys.modules.get(each) for name in names for each in (name, f"{package}.{name}")]
    namespaces = [function.__globals__]
    for namespace in namespaces:  # it grows as modules are found
        used = {name: namespace[name] for name in names if name in namespace}
        for name, value in used.items():
            yield f"{namespace.get('__name__')}:{name}", Place(namespace, name, value)
        for module in (*used.values(), *imported, sys.modules.get(package or "")):
            if not (isinstance(module, ModuleType) and _is_users(module)):
                continue
            if not any(vars(module) is each for each in namespaces):
                namespaces.append(vars(module))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_users(code: type | FunctionType | ModuleType) -> bool:
    module = code.__name__ if isinstance(code, ModuleType) else code.__module__
    return str(module).partition(".")[0] not in LIBRARIES


def _mark(value: Any, registered: set[int]) -> Any:
    """Something that differs whenever the value does, leaving aside the parts that have marks of their own."""
    match value:
        case None | int() | float() | str() | bytes() | np.generic() | torch.dtype() | torch.device():
            return repr(value)
        case Tensor():
            # A graph repeats writes to parameters and buffers, and trials undo them. They must only stay in place.
            version = None if id(value) in registered else value._version
            return id(value), value.data_ptr(), version
        case np.ndarray() | random.Random() | np.random.Generator() | np.random.RandomState():
            return pickle.dumps(value)
        case torch.Generator():
            return value.get_state().numpy().tobytes()
        case set():
            return frozenset(value)
        case Iterator():
            return object()  # its position cannot be read, so it counts as changed
        case dict() | list() | tuple() | deque():
            return type(value)
    return id(value)
