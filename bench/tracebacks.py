"""An error in a user's code, told by the user's own lines."""

import sysconfig
import traceback
from pathlib import Path

MOST_FRAMES = 5


def own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Those that are neither bench's, nor Python's, nor an installed package's."""
    not_own = [Path(__file__).parent, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))]
    return [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_file() and not any(Path(frame.filename).is_relative_to(each) for each in not_own)
    ]


def with_own_frames(error: BaseException) -> str:
    """The error, after the last few of the user's lines that led to it."""
    lines = [f"{each.filename}, line {each.lineno}, in {each.name}: {each.line}" for each in own_frames(error)]
    return "\n    ".join([*lines[-MOST_FRAMES:], f"{type(error).__name__}: {error}"])
