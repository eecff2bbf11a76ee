"""The last words of a command that the machine stopped."""

import errno
import os
import sys

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is too little memory for this command. Free some, or run it where there is more."
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if error.errno in NO_ROOM:
        return f"{cause} Free some space on the disk, and repeat the command. data/cache may be deleted."
    return cause


def drop_unwritable_output() -> None:
    """Python would try it again at exit, and fail with a message of its own."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
