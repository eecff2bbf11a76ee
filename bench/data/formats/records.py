"""The records of COCO-style JSON, for truth and predictions alike."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from bench.errors import InputError


class Ids:
    """Finds the position of an id. "000123" and 123 are the same id, unless that could mean two."""

    def __init__(self, kind: str, ids: Sequence[Any]) -> None:
        self.kind, self.ids = kind, ids
        self.exact, self.numeric = defaultdict(list), defaultdict(list)
        for position, value in enumerate(ids):
            self.exact[str(value)].append(position)
            self.numeric[self._number(value)].append(position)

    @staticmethod
    def _number(value: Any) -> str:
        text = str(value).removesuffix(".0")
        return text.lstrip("0") if text.isdecimal() else text

    def position(self, value: Any, place: str) -> int:
        matches = self.exact.get(str(value)) or self.numeric.get(self._number(value), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{place}: the {self.kind} {value!r} fits {len(matches)} in the truth.")
        known = ", ".join(map(str, self.ids[:20])) + (", …" if len(self.ids) > 20 else "")
        raise InputError(f"{place}: unknown {self.kind} {value!r}. The truth has: {known}.")


def records(items: list[Any], where: str, *keys: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for count, record in enumerate(items, start=1):
        for key in keys:
            if not isinstance(record, dict) or key not in record:
                raise InputError(f"{where} {count}: it has no {key!r}.")
        yield f"{where} {count}", record


def finite(value: Any, place: str, meaning: str) -> float:
    if type(value) not in (int, float) or not abs(value) < 1e30:
        raise InputError(f"{place}: {meaning} should be a number, but is {value!r}.")
    return value


def bbox_of(record: dict[str, Any], place: str) -> tuple[float, float, float, float]:
    bbox = record["bbox"]
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise InputError(f"{place}: bbox should be [left, top, width, height], but is {bbox!r}.")
    left, top, width, height = (finite(value, place, "each value of bbox") for value in bbox)
    if width < 0 or height < 0:
        raise InputError(f"{place}: the box has a negative size, {width:g}×{height:g} px.")
    return left, top, width, height
