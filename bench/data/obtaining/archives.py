"""Copies archives and folders into a folder of ours. Nothing is written outside it, and the source is only read."""

import errno
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from bench.errors import InputError
from bench.files import delete, files_below
from bench.progress import note, track

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_FILES = 5_000_000
MAX_NESTING = 3

Member = tuple[str, int, IO[bytes]]  # name, length, content


def is_archive(path: Path) -> bool:
    return zipfile.is_zipfile(path) or tarfile.is_tarfile(path)


def stem(path: Path) -> str:
    return next((path.name[: -len(suffix)] for suffix in SUFFIXES if path.name.lower().endswith(suffix)), path.name)


def unpack(source: Path, target: Path, only: str | None = None, nesting: int = 0) -> None:
    """Archives within are unpacked in turn. If there is a folder named `only`, it alone is taken."""
    if not source.is_dir() and not is_archive(source):
        raise InputError(
            f"{source}: not a zip or tar archive. If it is a .rar or .7z, unpack it and import the folder."
        )
    if nesting > MAX_NESTING:
        raise InputError(f"{source.name}: archives are nested more than {MAX_NESTING} deep.")
    target.mkdir(parents=True, exist_ok=True)
    try:
        for count, (name, length, content) in enumerate(_members(source)):
            if count == MAX_FILES:
                raise InputError(f"{source} holds more than the limit of {MAX_FILES:,} files.")
            _write(source, name, length, content, target)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RuntimeError) as error:
        raise InputError(f"{source}: the archive is damaged, cut short or locked ({error}).") from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise _no_room(source) from None
        raise

    for inner in [path for path in files_below(target) if path.name.lower().endswith(SUFFIXES)]:
        if (folder := inner.with_name(stem(inner))).exists():  # and perhaps edited since
            note(f"{inner.name} lies beside its unpacked folder. The folder is imported, and the archive is not.")
        else:
            unpack(inner, folder, nesting=nesting + 1)
        inner.unlink()
    if only and (wanted := next((path for path in sorted(target.rglob(only)) if path.is_dir()), None)):
        kept = wanted.rename(target / f".{only}")
        for other in set(target.iterdir()) - {kept}:
            delete(other)
        kept.rename(target / only)


def _write(source: Path, name: str, length: int, content: IO[bytes], target: Path) -> None:
    inside = PureWindowsPath(name)  # splits at either kind of slash, and knows drives
    if inside.anchor or ".." in inside.parts:
        raise InputError(f"{source}: {name!r} would be written outside the dataset's folder.")
    if any(part.startswith((".", "__MACOSX")) for part in inside.parts):
        return
    if length > shutil.disk_usage(target).free:
        raise _no_room(source)
    path = target.joinpath(*inside.parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)


def _members(source: Path) -> Iterator[Member]:
    title = f"Importing {source.name}"
    if source.is_dir():
        paths = files_below(source)
        for path in track(paths, title, len(paths)):
            with path.open("rb") as file:
                yield path.relative_to(source).as_posix(), path.stat().st_size, file
    elif zipfile.is_zipfile(source) and not source.name.lower().endswith(".tar"):
        with zipfile.ZipFile(source) as archive:
            entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
            if (total := sum(entry.file_size for entry in entries)) > 2e12:
                raise InputError(f"{source} unpacks to {total / 1e12:.1f} TB, over the limit of 2 TB.")
            for entry in track(entries, title, len(entries)):
                if stat.S_ISLNK(entry.external_attr >> 16):
                    raise _not_a_file(source, entry.filename)
                with archive.open(entry) as content:
                    yield entry.filename, entry.file_size, content
    else:
        with tarfile.open(source) as bundle:
            for member in track(bundle, title, None):
                if member.isfile() and (stream := bundle.extractfile(member)):
                    yield member.name, member.size, stream
                elif not member.isdir():
                    raise _not_a_file(source, member.name)


def _no_room(source: Path) -> InputError:
    return InputError(
        f"The workspace's disk has no room for {source}, and none of it was kept. Free some space (data/cache may be "
        "deleted), or choose another disk with --workspace."
    )


def _not_a_file(source: Path, name: str) -> InputError:
    return InputError(f"{source}: {name!r} is a link or a device. Unpack the archive yourself, and import the folder.")
