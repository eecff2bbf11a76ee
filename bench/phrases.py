"""Wording that several messages share."""

import errno
from collections.abc import Sequence

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MOST_NAMED = 20
MOST_CLASSES_IN_FULL = 200  # of a longer list, results leave out the classes that have no boxes


def listed(names: Sequence[str]) -> str:
    """All of them or, of thousands, the first few."""
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def lowered_mean(protocols: Sequence[str], classes: Sequence[str]) -> str:
    under = " and ".join(protocols)
    return f"Under {under}, a class with no ground truth to find scores 0 and lowers the mean: {listed(classes)}."


def error_message(error: Exception) -> str:
    """With the remedy, where the machine is the cause."""
    if isinstance(error, MemoryError):
        return "There is too little memory for this command. Free some, or run it where there is more."
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    is_copy = error.filename2 and error.errno in NO_ROOM  # which names its source first
    path = error.filename2 if is_copy else error.filename
    cause = f"{path}: {error.strerror}." if path else f"{error.strerror}."
    if error.errno in NO_ROOM:
        return f"{cause} Free some space on the disk, and repeat the command. data/cache may be deleted."
    return cause
