"""Tells whether a dataset's folder has changed, without parsing its labels or reading its images."""

import hashlib
import os
import time
from pathlib import Path

from bench.data.pixels.images import is_image
from bench.files import digest, files_below

CLOCK_STEP = 2 * 10**9  # nanoseconds, on the coarsest file systems
LARGEST_READ = 10**8  # bytes; the videos and archives beside a dataset count as its images do


def stamp(folder: Path) -> str:
    """Changes with any byte of a label, and with an image's name or length. It is the same for any copy."""
    return _stamp(folder, files_below(folder))


def state(folder: Path) -> str | None:
    """Also changes when an image is written to, even if its length and modification time are put back.

    It is None while an image is so new that a further write could get the same time.
    """
    now = time.time_ns()
    stats = {path: path.stat() for path in files_below(folder)}
    unread = {path: stat for path, stat in stats.items() if is_image(path) or stat.st_size > LARGEST_READ}
    if any(abs(now - stat.st_ctime_ns) < CLOCK_STEP for stat in unread.values()):
        return None
    times = [(str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in unread.items()]
    return digest([_stamp(folder, [path for path in stats if path not in unread]), times])


def _stamp(folder: Path, paths: list[Path]) -> str:
    summary = hashlib.sha256()
    depth = len(folder.parts)
    for path in paths:
        if is_image(path):
            content = hashlib.sha256(str(path.stat().st_size).encode())
        else:
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256")
        summary.update(os.fsencode("/".join(path.parts[depth:])) + content.digest())
    return summary.hexdigest()
