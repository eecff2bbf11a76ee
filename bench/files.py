"""Reading files with errors that name them, and writing files whole or not at all."""

import hashlib
import json
import os
import shutil
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from bench import yaml_files
from bench.errors import InputError, NewerFormat

TextFile = Path | zipfile.Path


def files_below(folder: Path) -> list[Path]:
    """Every file, through linked folders, except hidden ones and what macOS adds to archives."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        here = Path(parent)
        above = here.resolve()
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith((".", "__MACOSX")) and not above.is_relative_to((here / name).resolve())
        ]
        found += [here / name for name in sorted(names) if not name.startswith(".")]
    return found


def require_new_or_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds something. Name a new or empty folder.")


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}.")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_text(path: TextFile) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def read_head(path: Path, size: int | None = 2048) -> str:
    """The start of a file, to tell its kind by. What cannot be read is left for the file's reader to report."""
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(size or -1).decode("utf-8-sig", "ignore").replace("\0", "")  # UTF-16 is told too
    except OSError:
        return ""


def read_lines(path: TextFile) -> list[tuple[int, str]]:
    """The lines that hold something, stripped, each with its number."""
    lines = enumerate(read_text(path).split("\n"), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


@contextmanager
def within_limits(path: TextFile) -> Iterator[None]:
    """Names the file if parsing it runs out of stack or of memory."""
    try:
        yield
    except RecursionError:
        raise InputError(f"{path}: its lists or records are nested too deeply to read.") from None
    except MemoryError:
        raise InputError(f"{path}: there is too little memory to read it. Free some, or use a smaller file.") from None


def read_json(path: Path) -> Any:
    import msgspec  # most short commands read no JSON

    with within_limits(path):
        # It is three times as fast. Python's own reader also takes NaN, and names the line of a fault.
        with suppress(msgspec.DecodeError, UnicodeDecodeError, OSError):
            return msgspec.json.decode(path.read_bytes())
        try:
            return json.loads(read_text(path))
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
        except ValueError:
            raise InputError(f"{path}: it holds a number with thousands of digits.") from None


def read_xml(path: Path) -> ElementTree.Element:
    try:
        with path.open("rb", buffering=0) as file:
            return ElementTree.fromstring(file.read())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not valid XML ({error}).") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def read_yaml(path: Path, words: Collection[str] = ()) -> dict[str, Any]:
    """Below the keys named in `words`, every value stays text."""
    with within_limits(path):
        content = yaml_files.parse(read_text(path), path, words)
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form 'key: value'.")
    return content


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """One of our own JSON files, unless a later release wrote it."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path}: no format version, so bench did not write this file.")
    if content["format"] > newest:
        raise NewerFormat(f"{path}: format {content['format']} is newer than this release reads. Upgrade bench.")
    return content


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary name for a file or folder, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.urandom(6).hex()}.{path.name}")  # machines that share a disk share pids
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno and (error.filename is None or partial.name in str(error.filename)):
            error.filename = str(path)  # a full disk names no file, and the temporary name means nothing to a user
        raise
    finally:
        delete(partial)


def delete(path: Path) -> None:
    """A file or a folder, if it is there. Of a link, only the link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def partial_files(folder: Path, name: str = "*") -> list[Path]:
    """What `atomic` leaves behind when its process is killed. Only whoever holds the folder's lock may delete them."""
    return list(folder.glob(f".partial-*.{name}"))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def digest(content: Any) -> str:
    """A short, stable name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
