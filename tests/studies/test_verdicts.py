import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.studies.intervals import Estimate, estimate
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
