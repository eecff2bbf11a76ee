"""The statistics, against SciPy, against textbook formulas and in seeded simulations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench.data.dataset import Detections
from bench.scoring.metrics import scores_of
from bench.scoring.protocols import AITOD, VISDRONE, VOC
from bench.studies import regression
from bench.studies.contrasts import Sample, contrasts, gains_over, seeds_to_settle
from bench.studies.intervals import estimate
from bench.studies.primary import PrimaryScorer

samples = st.lists(st.integers(0, 1000), min_size=3, max_size=8, unique=True).map(lambda s: [n / 1000 for n in s])


@given(samples, samples)
def test_single_intervals_agree_with_scipy(values, baseline):
    references = stats.ttest_1samp(values, 0), stats.ttest_ind(values, baseline, equal_var=False)
    for (mean, margin), reference in zip((estimate(values), estimate(values, baseline)), references, strict=True):
        assert (mean - margin, mean + margin) == pytest.approx(tuple(reference.confidence_interval()), abs=1e-9)


def test_two_seeds_give_no_interval():
    assert estimate([0.5, 0.6, 0.7], [0.1, 0.3]) == (pytest.approx(0.4), None)


@pytest.mark.parametrize("seeds", [[3] * 10, [5, 3, 4, 3]])
def test_gains_agree_with_scipys_dunnett_where_rows_are_equally_noisy(seeds):
    rng = np.random.default_rng(0)
    rows = [rng.normal() + stats.zscore(rng.normal(size=count), ddof=1) for count in seeds]
    low, high = stats.dunnett(*rows[1:], control=rows[0], rng=0).confidence_interval()
    found = contrasts([Sample(row) for row in rows], gains_over(0, len(rows)))
    assert [each.mean for each in found] == pytest.approx((low + high) / 2)
    assert [each.margin for each in found] == pytest.approx((high - low) / 2, rel=0.005)


def test_a_noisy_row_has_its_own_variance_and_a_quiet_one_the_pooled():
    spreads = [1, 0, 3]
    found = contrasts([Sample([-each, 0, each]) for each in spreads], np.array([[0, 1, 0], [0, 0, 1]]))
    assert [each.one_run_variance for each in found] == pytest.approx([10 / 3, 9])


def test_without_seed_noise_the_interval_is_that_of_a_paired_t_test_over_scenes():
    before, after = np.random.default_rng(0).normal(size=(2, 4))
    rows = [Sample([each.mean()] * 3, np.tile((each.sum() - each) / 3, (3, 1))) for each in (before, after)]
    (gain,) = contrasts(rows, gains_over(0, 2), scenes=4)
    reference = stats.ttest_rel(after, before).confidence_interval()
    assert (gain.mean - gain.margin, gain.mean + gain.margin) == pytest.approx(tuple(reference))


def test_the_range_of_seeds_holds_the_textbooks_number():
    (gain,) = contrasts([Sample([-1, 0, 1])] * 2, gains_over(0, 2))
    least, most = seeds_to_settle(gain, 1)
    assert least < 17 < most  # for an effect of one standard deviation
    assert seeds_to_settle(gain, 0.01) == (None, None)


def test_effects_and_their_fit_agree_with_least_squares_over_the_runs(made_up):
    design = np.array([[name in row for name in made_up.ROWS["J"]] for row in made_up.ROWS.values()], dtype=float)
    seeds = [3, 4, 3, 3, 5, 3, 3, 3, 3, 3]
    rng = np.random.default_rng(1)
    rows = [rng.normal(mean, 1, count) for mean, count in zip(design @ [3, 0, -2, 1], seeds, strict=True)]
    runs = np.column_stack([np.ones(sum(seeds)), design.repeat(seeds, axis=0)])
    effects, (residual,), *_ = np.linalg.lstsq(runs, np.concatenate(rows))
    pure = sum(row.var() * len(row) for row in rows)
    lack_of_fit = (residual - pure) / 5 / (pure / (sum(seeds) - 10))

    fit = regression.fit(design, [Sample(row) for row in rows])
    assert np.array(fit.weights) @ [row.mean() for row in rows] == pytest.approx(effects[1:])
    assert fit.p_value == pytest.approx(stats.f.sf(lack_of_fit, 5, sum(seeds) - 10))


@pytest.mark.parametrize(
    ("protocol", "name", "reference", "key"),
    [(AITOD, "APt", AITOD, "APt"), (VOC, "mAP", AITOD, "AP"), (VISDRONE, "mAP50", VISDRONE, "AP50")],
)
def test_the_jackknife_is_the_score_without_each_sequence(made_up, protocol, name, reference, key):
    rng = np.random.default_rng(0)
    truth, sequence = made_up.flights(rng, 4)
    found = made_up.detections(rng, truth, 1)
    primary = PrimaryScorer(truth, protocol, name).of(found)
    assert primary.score == pytest.approx(scores_of(reference, truth, found).figures[key], abs=1e-6)

    is_kept = sequence[:: made_up.OBJECTS] != 0
    rest = found[is_kept[found.image]]
    renumbered = Detections(rest.image - (~is_kept).sum(), rest.label, rest.xywh, rest.score)
    without_the_first = scores_of(reference, truth.only(is_kept), renumbered).figures[key]
    assert len(primary.jackknife) == 4 and primary.jackknife[0] == pytest.approx(without_the_first, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("no gain: any row is marked", 0, 0.05),
        ("no gain: any change helps or hurts", 0, 0.05),
        ("a row's gain of 4 is found", 0.8, 1),
        ("a change worth 2 is found", 0.9, 1),
        ("an honest gain differs", 0, 0.06),
    ],
)
def test_simulated_rates(made_up, name, least, most):
    assert least <= made_up.rate(made_up.ON_SEEDS[name], 100) <= most


def test_intervals_over_seeds_and_scenes_hold_the_truth_and_those_over_seeds_alone_do_not(made_up):
    both, seeds_alone, compared = made_up.rate(lambda rng: made_up.intervals_hold(rng, 5), 30)
    assert min(both, compared) >= 0.93 and seeds_alone < 0.85
