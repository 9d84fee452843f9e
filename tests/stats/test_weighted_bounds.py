import numpy as np
import pytest
from scipy import stats

from pipeline.stats.proportions import gamma_bound, rao_wu_interval


def bootstrapped(*strata):
    """Each stratum is a weight and its rows as text: `h` for a hit, `m` for a miss and `-` for neither."""
    rows = np.array([row for _, text in strata for row in text])
    sizes = [len(text) for _, text in strata]
    codes = np.repeat(np.arange(len(strata)), sizes)
    weights = np.repeat([float(weight) for weight, _ in strata], sizes)
    return rao_wu_interval(rows == "h", rows == "m", codes, weights, 0.05, np.random.default_rng(0))


@pytest.mark.parametrize(("hits", "misses"), [(0, 9), (1, 0), (29, 13), (300, 1)])
@pytest.mark.parametrize("weight", [0.5, 7.0])
def test_gamma_bound_with_equal_weights_is_clopper_pearson(hits, misses, weight):
    bound = gamma_bound(np.full(hits, weight), np.full(misses, weight), weight, 0.05)
    assert bound == pytest.approx(stats.binomtest(hits, hits + misses).proportion_ci().low)


def test_gamma_bound_imagines_a_miss_at_the_heaviest_weight():
    quantile = stats.beta.ppf(0.025, 20, 1)
    odds = quantile / (1 - quantile) / 10
    assert gamma_bound(np.ones(20), np.ones(0), 10.0, 0.05) == pytest.approx(odds / (1 + odds))


def test_a_design_effect_of_two_halves_the_counts_of_the_gamma_bound():
    assert gamma_bound(np.ones(30), np.ones(9), 1.0, 0.05, inflation=2) == pytest.approx(stats.beta.ppf(0.025, 15, 5))


def test_rao_wu_has_no_doubt_about_a_stratum_that_was_sampled_whole():
    assert bootstrapped((1, "hhhm--")) == pytest.approx((0.75, 0.75))


def test_rao_wu_keeps_a_stratum_of_one_row_as_it_is():
    assert bootstrapped((1, "hhhm"), (6, "m")) == pytest.approx((0.3, 0.3))


def test_rao_wu_rescales_draws_of_all_rows_but_one():
    # Two rows are drawn, so over a tenth of the draws have no hit and over a tenth no miss.
    scale = np.sqrt(1 - 1 / 4)
    assert bootstrapped((4, "hhm")) == pytest.approx((2 / 3 * (1 - scale), 2 / 3 + scale / 3))


def test_rao_wu_on_a_large_sample_is_the_normal_interval_with_a_finite_population_correction():
    interval = bootstrapped((2, "h" * 300 + "m" * 100 + "-" * 600))
    standard_error = np.sqrt((1 - 1 / 2) * 0.75 * 0.25 / 400)
    assert interval == pytest.approx(stats.norm(0.75, standard_error).interval(0.95), abs=0.003)
