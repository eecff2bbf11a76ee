"""Opens the files that bench itself stored. One that is damaged is named, and never hides the others."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile
from zlib import error as ZlibError

from bench.errors import InputError, NewerFormat
from bench.files import read_versioned
from bench.progress import note

if TYPE_CHECKING:
    import numpy as np


class DamagedFile(InputError):
    """A stored file is cut short, or no longer holds what was written."""


def read_record[Record](path: Path, newest: int, parse: Callable[[dict[str, Any]], Record], remedy: str) -> Record:
    """One of our JSON files. `parse` raises msgspec's ValidationError if a part is absent or of another type."""
    import msgspec  # most short commands read no JSON

    try:
        return parse(read_versioned(path, newest))
    except NewerFormat:
        raise
    except InputError as error:
        if isinstance(error.__context__, OSError | MemoryError):  # the file may well be whole
            raise
        raise DamagedFile(f"{error} {remedy}") from None
    except msgspec.ValidationError as error:
        raise DamagedFile(f"{path}: the file is damaged ({error}). {remedy}") from None


def read_arrays(path: Path, required: Iterable[str] = ()) -> "dict[str, np.ndarray]":
    """All of an `.npz` file, whose checksums are verified on the way."""
    from numpy.lib.npyio import NpzFile  # a table needs no NumPy

    try:
        with path.open("rb") as file, NpzFile(file) as archive:
            arrays = dict(archive)
    except (BadZipFile, ZlibError, EOFError, ValueError, OSError, RuntimeError) as error:
        raise DamagedFile(f"{path}: the file is damaged or cut short ({error}).") from None
    if absent := [name for name in required if name not in arrays]:
        raise DamagedFile(f"{path}: the file is damaged, and has no array {absent[0]!r}.")
    return arrays


def open_each[Stored](
    folders: Iterable[Path], open_one: Callable[[Path], Stored], need_one: bool = False
) -> list[Stored]:
    """Those that open, with a notice for each other one.

    If none opens, the first one's error is raised where one is needed, or a later release wrote them all.
    """
    opened: list[Stored] = []
    errors: list[InputError] = []
    for folder in folders:
        try:
            opened.append(open_one(folder))
        except InputError as error:
            errors.append(error)
    if errors and not opened and (need_one or all(isinstance(error, NewerFormat) for error in errors)):
        raise errors[0]
    for each in errors:
        note(f"Passed over {each}")
    return opened
