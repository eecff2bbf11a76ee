"""Spares a second audit from reading every image again. Runs and scores always read them."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bench.data.dataset import Image
from bench.data.preparation.stamps import CLOCK_STEP
from bench.errors import InputError
from bench.files import digest, read_lines, write_text
from bench.workspace import Workspace


def recall_checksums(images: Sequence[Image], workspace: Workspace) -> None:
    """Give the images the checksums of the last time, if none of their files has been written to since.

    The time of a file's last change of status shows a write even where its length and modification time are put back.
    """
    wholes = (image.whole for image in images if not image.fault)
    files = list({id(image): image for image in wholes}.values())
    with suppress(OSError):  # the cache only saves time
        now = time.time_ns()
        stats = [image.path.stat() for image in files]
        if not files or any(abs(now - stat.st_ctime_ns) < CLOCK_STEP for stat in stats):
            return  # so new that a further write could get the same time
        inputs = [
            (str(image.path), repr(image.conversion), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
            for image, stat in zip(files, stats, strict=True)
        ]
        path = workspace.cache / f"checksums-{digest(inputs)}.txt"
        with suppress(InputError):  # absent or damaged
            *checksums, seal = [line for _, line in read_lines(path)] or [""]
            if seal == digest(checksums):
                for image, checksum in zip(files, checksums, strict=True):
                    vars(image)["checksum"] = checksum  # where the cached property keeps it
                return
        with ThreadPoolExecutor(4) as pool:
            checksums = list(pool.map(lambda image: image.checksum, files))
        write_text(path, "\n".join([*checksums, digest(checksums)]))
