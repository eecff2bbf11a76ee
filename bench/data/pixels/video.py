"""Reads and writes video, as RGB frames."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from bench.errors import InputError

SUFFIXES = (".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".webm")
USUAL_FPS = 30  # for a file that states none


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def stated_length(path: Path) -> int | None:
    """The number of frames by the file's header. Some containers only allow an estimate."""
    with _opened(path) as capture:
        return max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT))) or None


def frame_rate(path: Path) -> float:
    with _opened(path) as capture:
        fps = capture.get(cv2.CAP_PROP_FPS)
        return fps if fps > 0 else USUAL_FPS


def read_frames(path: Path) -> Iterator[np.ndarray]:
    """One at a time, and upright."""
    with _opened(path) as capture:
        while True:
            is_read, frame = capture.read()
            if not is_read:
                return
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def write_mp4(path: Path, frames: Iterable[np.ndarray], size: tuple[int, int], fps: float) -> None:
    """`size` is the frames' width and height."""
    writer = cv2.VideoWriter(str(path.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), fps, size)
    written = 0
    try:
        for frame in frames:
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
            written += 1
    finally:
        writer.release()
    # OpenCV raises no error of its own, not even on a full disk.
    try:
        is_whole = stated_length(path) == written
    except InputError:
        is_whole = False
    if not is_whole:
        raise InputError(f"A video of {size[0]}×{size[1]} px could not be written. Is the disk full?")


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    capture = cv2.VideoCapture(str(path.absolute()))
    try:
        if not capture.isOpened():
            raise InputError(f"{path}: not a readable video.")
        yield capture
    finally:
        capture.release()
