"""Tells whether a dataset's folder has changed, without parsing its labels or reading its images."""

import hashlib
import os
import time
from pathlib import Path

from bench.data.images import is_image
from bench.files import digest, files_below

CLOCK_STEP = 2 * 10**9  # nanoseconds, on the coarsest file systems


def stamp(folder: Path) -> str:
    """Changes with any byte of a label, and with an image's name or length. It is the same for any copy."""
    return _stamp(folder, files_below(folder))


def state(folder: Path) -> str | None:
    """Also changes when an image is written to, even if its length and modification time are put back.

    It is None while an image is so new that a further write could get the same time.
    """
    now = time.time_ns()
    paths = files_below(folder)
    stats = [path.stat() for path in paths if is_image(path)]
    if any(abs(now - stat.st_ctime_ns) < CLOCK_STEP for stat in stats):
        return None
    return digest([_stamp(folder, paths), [(stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for stat in stats]])


def _stamp(folder: Path, paths: list[Path]) -> str:
    summary, depth = hashlib.sha256(), len(folder.parts)
    for path in paths:
        if is_image(path):
            content = hashlib.sha256(str(path.stat().st_size).encode())
        else:
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256")
        summary.update(os.fsencode("/".join(path.parts[depth:])) + content.digest())
    return summary.hexdigest()
