"""A family of detectors as a set of slots. A paper's model is a baseline with some slots filled differently."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from torch import Tensor, nn

from bench.errors import InputError, unknown

Refine = Callable[[int], nn.Module]  # (channels), which it keeps
type Augment = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # images and targets, as `Detector.loss` takes them


class Change:
    """New contents for some slots, such as `Change(levels=(2, 3, 4, 5))`. A dictionary fills only parts of a slot."""

    def __init__(self, **slots: Any) -> None:
        self.slots = slots


@dataclass(frozen=True)
class Design(ABC):
    depth: float
    width: float
    augment: Augment | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def detector(self) -> str:
        """The import path of the class, which takes the design, the classes, the loss settings and the input size."""

    @property
    def slots(self) -> list[str]:
        return [each.name for each in fields(self)]

    def watched(self, read: set[str]) -> Self:
        """A copy that adds to `read` the name of whatever is taken from it."""

        def noting(design: Self, name: str) -> Any:
            read.add(name)
            return object.__getattribute__(design, name)

        watched = copy.copy(self)
        object.__setattr__(watched, "__class__", type(type(self).__name__, (type(self),), {"__getattribute__": noting}))
        return watched

    def with_changes(self, changes: Mapping[str, Change]) -> Self:
        """This design with the named changes, no two of which may fill the same slot."""
        owners: dict[tuple[str, ...], str] = {}
        filled: dict[str, Any] = {}
        for name, change in changes.items():
            for slot, content in change.slots.items():
                if slot not in self.slots:
                    raise InputError(
                        f"The change {name!r} does not fit this model. {unknown('slot', slot, self.slots)}"
                    )
                is_partial = isinstance(content, dict)
                for path in [(slot, part) for part in content] if is_partial else [(slot,)]:
                    for other, owner in owners.items():
                        if other[: len(path)] == path[: len(other)]:
                            raise InputError(f"The changes {owner!r} and {name!r} both fill the slot {slot!r}.")
                    owners[path] = name
                filled[slot] = replace(filled.get(slot, getattr(self, slot)), **content) if is_partial else content
        return replace(self, **filled)
