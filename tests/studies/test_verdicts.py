import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.studies.intervals import Estimate, estimate, seeds_to_settle
from bench.studies.verdicts import judge_count, judge_score

samples = st.lists(st.integers(0, 1000), min_size=3, max_size=8, unique=True).map(lambda s: [n / 1000 for n in s])


@given(samples, samples)
def test_intervals_agree_with_scipy(values, baseline):
    references = stats.ttest_1samp(values, 0), stats.ttest_ind(values, baseline, equal_var=False)
    for (mean, margin), reference in zip((estimate(values), estimate(values, baseline)), references, strict=True):
        assert (mean - margin, mean + margin) == pytest.approx(tuple(reference.confidence_interval()), abs=1e-9)


def test_two_seeds_give_no_interval():
    assert estimate([0.5, 0.6, 0.7], [0.1, 0.3]) == (pytest.approx(0.4), None)


@pytest.mark.parametrize(
    ("mean", "margin", "claim", "kind", "verdict"),
    [
        (0.028, None, "2.8", "gain", "inconclusive"),
        (0.025, 0.01, "2.8", "gain", "matches"),
        (0.025, 0.03, "2.8", "gain", "inconclusive"),
        (0.005, 0.002, "2.8", "gain", "differs"),
        (-0.003, 0.002, "0.5", "gain", "differs"),
        (-0.004, 0.002, "-0.4", "gain", "matches"),
        (0.01, 0.005, "higher", "gain", "matches"),
        (-0.01, 0.005, "higher", "gain", "differs"),
        (-0.01, 0.005, "lower", "gain", "matches"),
        (0.01, 0.005, "lower", "gain", "differs"),
        (0.002, 0.005, "0.0", "gain", "matches"),
        (0.03, 0.005, "0.0", "gain", "differs"),
        (0.89, 0.005, "89.9", "value", "matches"),
        (0.89, 0.05, "89.9", "value", "inconclusive"),
        (0.85, 0.005, "89.9", "value", "differs"),
    ],
)
def test_scores(mean, margin, claim, kind, verdict):
    assert judge_score(Estimate(mean, margin), claim, kind)[0] == verdict


def test_counts_are_judged_in_the_printed_digits():
    claims = [(74_000, "0.07"), (76_000, "0.07"), (76_000, "0.1"), (1, "higher"), (0, "higher"), (-1, "lower")]
    assert [judge_count(count, claim, 1e6)[0] == "matches" for count, claim in claims] == [1, 0, 1, 1, 0, 1]


def share_that_match(true_gain, claim, seeds=3, spread=0.005, trials=4000):
    runs = np.random.default_rng(0).normal([[0.5 + true_gain], [0.5]], spread, (trials, 2, seeds)).tolist()
    return np.mean([judge_score(estimate(*pair), claim, "gain")[0] == "matches" for pair in runs])


def test_a_gain_that_is_not_there_seldom_matches_and_a_large_one_mostly_does():
    assert max(share_that_match(0, claim) for claim in ("0.5", "2.0", "higher")) <= 0.05
    assert min(share_that_match(0.02, claim) for claim in ("2.0", "higher")) >= 0.8


def test_the_seeds_that_would_settle_a_gain_do_so_four_times_in_five():
    seeds = seeds_to_settle([0.495, 0.5, 0.505], [0.495, 0.5, 0.505], 0.005)
    assert seeds == 17  # the textbook's number for an effect of one standard deviation
    assert share_that_match(0.005, "0.5", seeds, trials=1500) == pytest.approx(0.8, abs=0.03)
    assert seeds_to_settle([0.4, 0.5, 0.6], [0.4, 0.5, 0.6], 0.001) is None
