"""The records of COCO-style JSON, for labels and predictions alike. They are read by type, and checked as columns."""

import gc
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bench.data.formats.findings import Faults
from bench.errors import InputError
from bench.files import read_json, within_limits

Id = int | float | str
Place = Callable[[int], str]  # says where a row was read

LARGEST = 1e18  # the square of more would overflow a float32
WANTED = {
    "bbox": "[left, top, width, height]",
    **dict.fromkeys(("score", "area", "width", "height"), "a number"),
    "points": "a list of [x, y]",
}


class Located(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]


@contextmanager
def without_gc() -> Iterator[None]:
    """Records hold no cycles, and searching them for garbage is a quarter of the time that a large file takes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def decode(path: Path, schema: Any, misfit: Callable[[Any], str], sections: Mapping[str, Any] | None = None) -> Any:
    """`misfit` says what is wrong with content that is not even the right kind of file.

    Given the type of the records in each of its `sections`, the error holds every bad record and not just the first.
    """
    try:
        with within_limits(path):
            return msgspec.json.decode(path.read_bytes(), type=schema)
    except (msgspec.DecodeError, UnicodeDecodeError, OSError):
        content = read_json(path)  # slower, but it takes all that Python writes, and names the line of a fault
    try:
        return msgspec.convert(content, schema)
    except UnicodeEncodeError as error:
        raise InputError(f"{path}: the text {error.object!a:.200} holds half of a Unicode character.") from None
    except msgspec.ValidationError as error:
        at = re.search(r" - at `\$(?:\.(\w+))?\[(\d+)\]", str(error))
        if not at:
            raise InputError(f"{path}: {misfit(content)}") from None
        section, row = at[1], int(at[2])
        place = f"{path}, {section + ' ' if section else ''}record {row + 1}"
        first = _bad_record(place, (content[section] if section else content)[row], error)
    faults = [first]
    for section, kind in (sections or {}).items():
        records = content.get(section)
        for row, record in enumerate(records if isinstance(records, list) else ()):
            try:
                msgspec.convert([record], list[kind])  # type: ignore[valid-type]
            except UnicodeEncodeError:
                continue  # reported once the other faults are mended
            except msgspec.ValidationError as error:
                faults.append(_bad_record(f"{path}, {section} record {row + 1}", record, error))
    raise Faults(list(dict.fromkeys(faults)))


def _bad_record(place: str, record: Any, error: msgspec.ValidationError) -> str:
    if key := re.search(r" - at `\$(?:\.\w+)?\[\d+\]\.(\w+)", str(error)):
        return (
            f"{place}: {key[1]} should be {WANTED.get(key[1], 'a number or a name')}, but is {record[key[1]]!r:.200}."
        )
    absent = re.search(r"field `(\w+)`", str(error))
    return f"{place}: " + (f"it has no {absent[1]!r}." if absent else "it is not a record.")


def finite(values: np.ndarray, place: Place, meaning: str) -> np.ndarray:
    if not np.abs(values).max(initial=0) < LARGEST:
        at = np.argwhere(~(np.abs(values) < LARGEST))[0]
        raise InputError(f"{place(at[0])}: {meaning} should be a number, but is {values[tuple(at)]}.")
    return values


def boxes_of(records: Sequence[Located]) -> np.ndarray:
    values = chain.from_iterable([record.bbox for record in records])
    return np.fromiter(values, float, 4 * len(records)).reshape(-1, 4)


class UnknownImage(InputError):
    pass


class Ids:
    """Finds the positions of ids. "000123" and 123 are the same id, unless that could mean two."""

    def __init__(self, kind: str, ids: Sequence[Any], hint: str = "", error: type[InputError] = InputError) -> None:
        self.kind = kind
        self.ids = ids
        self.hint = hint
        self.error = error
        self.exact = self._index(str)

    @cached_property
    def numeric(self) -> dict[str, list[int]]:
        return self._index(self._number)

    def _index(self, key: Callable[[Any], str]) -> dict[str, list[int]]:
        index = defaultdict(list)
        for position, value in enumerate(self.ids):
            index[key(value)].append(position)
        return index

    @staticmethod
    def _number(value: Any) -> str:
        text = unicodedata.normalize("NFC", str(value)).removesuffix(".0")  # macOS stores accents apart
        return text.lstrip("0") if text.isdecimal() else text

    def _fitting(self, value: Any) -> list[int]:
        return self.exact.get(str(value)) or self.numeric.get(self._number(value), [])

    def find(self, values: Sequence[Any]) -> np.ndarray:
        """With -1 where none fits, or several."""
        known = {}
        for value in set(values):
            fits = self._fitting(value)
            known[value] = fits[0] if len(fits) == 1 else -1
        return np.fromiter(map(known.__getitem__, values), int, len(values))

    def positions(
        self, values: Sequence[Any], place: Place, settled: np.ndarray | None = None, faults: list[str] | None = None
    ) -> np.ndarray:
        """Refuses a value that does not fit exactly one, unless its row has a position in `settled`.

        Given a list of `faults`, each such value goes there and gets -1.
        """
        found = self.find(values) if settled is None else np.where(settled < 0, self.find(values), settled)
        known = ", ".join(map(str, self.ids[:20])) + (", …" if len(self.ids) > 20 else ".")
        for row in np.flatnonzero(found < 0).tolist():
            if fits := self._fitting(values[row]):
                error = InputError(
                    f"{place(row)}: the {self.kind} {values[row]!r} fits {len(fits)} in the ground truth."
                )
            else:
                error = self.error(
                    f"{place(row)}: unknown {self.kind} {values[row]!r:.200}. The ground truth has: {known}{self.hint}"
                )
            if faults is None:
                raise error
            faults.append(str(error))
        return found
