"""Does the paper's number hold? The rules for a count, a score and a speed."""

import math
from typing import NamedTuple

from bench.papers.paper import DIRECTIONS

VERDICTS = ("matches", "differs", "inconclusive", "not comparable", "not run")
NARROW = 0.02  # a score matches only if its interval reaches at most two points either way


class Verdict(NamedTuple):
    name: str | None  # None where there is no claim to judge
    reason: str


class Range(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, middle: float, margin: float) -> "Range":
        return cls(middle - margin, middle + margin)

    @property
    def sign(self) -> int:
        """0 if it holds zero."""
        return (self.low > 0) - (self.high < 0)


def sign_of(claim: str) -> int:
    return DIRECTIONS.get(claim) or Range.around(float(claim), 0).sign


def _rounding(claim: str, unit: float) -> float:
    """Half of the last printed digit."""
    return unit * 10.0 ** -len(claim.partition(".")[2]) / 2


def judge_count(measured: float, claim: str, unit: float, is_gain: bool = False) -> Verdict:
    if claim in DIRECTIONS:
        is_so = measured * DIRECTIONS[claim] > 0
        return Verdict("matches", f"it is {claim}") if is_so else Verdict("differs", f"it is not {claim}")
    reported = float(claim) * unit
    allowed = _rounding(claim, unit) * (2 if is_gain else 1)  # a gain may be the difference of two rounded counts
    if abs(measured - reported) <= allowed * (1 + 1e-9):
        return Verdict("matches", "it agrees, allowing for the paper's rounding")
    if measured * reported < 0:
        return Verdict("differs", "ours has the opposite sign")
    return Verdict("differs", f"ours is {'smaller' if abs(measured) < abs(reported) else 'larger'}")


def judge_score(interval: Range, one_run: Range, claim: str, unit: float, is_gain: bool) -> Verdict:
    """`interval` holds the true mean, and `one_run` what a single run would give. The paper had one."""
    sign = sign_of(claim) if is_gain else 0
    if claim in DIRECTIONS:
        claimed = Range(0, math.inf) if sign > 0 else Range(-math.inf, 0)
    else:
        claimed = Range.around(float(claim) * unit, _rounding(claim, unit))

    is_opposite = sign != 0 and interval.sign == -sign
    if claimed.low > one_run.high or claimed.high < one_run.low:
        is_smaller = (claimed.low > one_run.high) == (sign >= 0)
        how = "opposite" if is_opposite else "smaller" if is_smaller else "larger"
        return Verdict("differs", f"ours is {how}, by more than one run would vary")
    if sign == 0:
        if interval.high - interval.low > 2 * NARROW:
            return Verdict("inconclusive", "the interval is too wide")
        return Verdict("matches", "one run could give it")
    if interval.sign == sign:
        size = "" if claim in DIRECTIONS else ", and one run could give the size"
        return Verdict("matches", f"the direction is shown{size}")
    if is_opposite:
        return Verdict("inconclusive", "ours is opposite on average, but one run could give it")
    return Verdict("inconclusive", "the direction is not shown")


def judge_speed(gain: Range, claim: str) -> Verdict:
    """Only its direction, as the size depends on the hardware. `gain` spans the quartiles of both rows' times."""
    if gain.sign == 0 or sign_of(claim) == 0:
        return Verdict("inconclusive", "the rows' times overlap" if gain.sign == 0 else "only a direction is judged")
    if gain.sign == sign_of(claim):
        return Verdict("matches", "the direction is the same on our hardware")
    return Verdict("differs", "the direction is opposite on our hardware")


def allowing_for_guesses(verdict: Verdict, guesses: list[str]) -> Verdict:
    """Another reading would give another count, so ours neither confirms nor refutes the paper's."""
    if not guesses:
        return verdict
    return Verdict("inconclusive", f"{verdict.reason}, but it rests on our guess at {', '.join(guesses)}")
