"""Wording that several messages share."""

from collections.abc import Sequence

MOST_NAMED = 20
MOST_CLASSES_IN_FULL = 200  # of a longer list, results leave out the classes that have no boxes


def listed(names: Sequence[str]) -> str:
    """All of them or, of thousands, the first few."""
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def lowered_mean(protocols: Sequence[str], classes: Sequence[str]) -> str:
    under = " and ".join(protocols)
    return f"Under {under}, a class without truths that count scores 0 and lowers the mean: {listed(classes)}."
