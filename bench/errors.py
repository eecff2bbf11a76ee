"""The failures that users are told about in a sentence, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_KNOWN = 30  # of more names, a message shows only the nearest few
NEAREST_FEW = 5


class InputError(Exception):
    """A file, name or setting cannot be used. The message says which, where and why."""


class NewerFormat(InputError):
    """A later release wrote this file. It is not damaged, so it must not be replaced."""


class TrainingError(Exception):
    """A run could not finish, although its inputs were accepted."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest as a suggestion."""
    names = list(known)
    nearest = [each for each in names if each.lower() == str(name).lower()] or get_close_matches(str(name), names, 1)
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    if len(names) > MOST_KNOWN:
        few = ", ".join(get_close_matches(str(name), names, NEAREST_FEW, cutoff=0))
        return InputError(f"Unknown {kind} {name!r}.{suggestion} The nearest of {len(names):,}: {few}.")
    return InputError(f"Unknown {kind} {name!r}.{suggestion} Known: {', '.join(names) or 'none'}.")
