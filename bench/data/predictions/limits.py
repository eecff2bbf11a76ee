"""Refuses predictions that are too large before they are read. Past its memory, a process is killed without a word."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from bench.errors import InputError
from bench.files import TextFile

GIB = 2**30
MAX_BYTES = 8 * GIB  # AI-TOD's test split with 1,500 detections in every image takes 3.3 GB
MEMORY_A_DETECTION = 200  # bytes; the least that scoring takes in any format
SAMPLE = 2**16  # bytes
REMEDY = "Score it where there is more, or save fewer detections, with a higher confidence or a lower cap."


def check_size(path: Path, lengths: Mapping[TextFile, int]) -> None:
    """`lengths` are those of its files. The start of the longest shows how many detections they hold."""
    if not any(lengths.values()):  # a pipe has no length, and can be read only once
        return
    longest = max(lengths, key=lengths.__getitem__)
    length = sum(lengths.values())
    with longest.open("rb") as file:
        sample = file.read(SAMPLE)
    if longest.suffix.lower() == ".gz":
        with suppress(zlib.error):  # the reader names the damage
            unpacked = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(sample)
            length = length * len(unpacked) // len(sample)
            sample = unpacked
    if length > MAX_BYTES:
        raise InputError(f"{path}: {length / GIB:.1f} GiB of predictions is past the limit of {MAX_BYTES // GIB} GiB.")

    detections = length * (sample.count(b'"score"') or sample.count(b"\n")) // max(1, len(sample))
    needed = max(length, detections * MEMORY_A_DETECTION)
    free = free_memory()
    if needed > free:
        raise InputError(
            f"{path}: its {detections:,} or so detections need at least {needed / GIB:.1f} GiB of memory, "
            f"and {free / GIB:.1f} GiB are free. {REMEDY}"
        )


def out_of_memory(path: Path) -> InputError:
    return InputError(f"{path}: there is too little memory for it. {REMEDY}")


def free_memory() -> int:
    """The machine's, or the limit of a container or Slurm job where that is less."""
    amounts = [psutil.virtual_memory().available + psutil.swap_memory().free]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().strip().rpartition(":")[2])
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # it has no limit
                amounts.append(int(Path(f"/sys/fs/cgroup{folder}/memory.max").read_text()))
    return min(amounts)
