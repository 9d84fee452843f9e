"""The assisted mean and its intervals, against values that are worked out another way."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score

from pipeline.stats.agreement import quadratic_kappa, spearman
from pipeline.stats.intervals import Bounds, difference_bounds, independent_difference, mean_bounds, ratio
from pipeline.stats.logistic import fit_logistic
from pipeline.stats.means import Column, mean_of
from pipeline.stats.significance import association_p


def known(values, clusters=None):
    values = np.array(values, float)
    return mean_of(Column.known(values, np.arange(len(values)) if clusters is None else clusters, np.ones(len(values))))


def sampled_mean(truth, predicted, sampled):
    weights = np.full(len(truth), len(truth) / sampled.sum())
    rows = np.arange(len(truth))
    return mean_of(Column(np.where(sampled, truth, np.nan), predicted, sampled, weights, rows, np.ones(len(rows))))


def test_over_all_possible_samples_the_mean_is_the_truth_however_poor_the_predictions():
    truth, predicted = np.array([1.0, 0, 0, 1, 0, 0]), np.array([0.1, 0.9, 0.3, 0.2, 0.8, 0.5])
    samples = [np.isin(np.arange(6), rows) for rows in combinations(range(6), 2)]
    assert np.mean([sampled_mean(truth, predicted, sample).value for sample in samples]) == pytest.approx(1 / 3)


@pytest.mark.parametrize(("hits", "n"), [(3, 200), (40, 400), (500, 1000)])
def test_a_plain_rate_gets_about_jeffreys_interval(hits, n):
    bounds = mean_bounds(known(np.arange(n) < hits), 0.05)
    assert (bounds.low, bounds.high) == pytest.approx(stats.beta(hits + 0.5, n - hits + 0.5).interval(0.95), abs=0.003)


def test_without_a_hit_a_plain_rate_gets_about_the_exact_bound():
    assert mean_bounds(known(np.zeros(200)), 0.05).high == pytest.approx(1 - 0.025 ** (1 / 200), abs=0.001)


@pytest.mark.parametrize("labels", [40, 200])
def test_where_the_judges_see_no_positive_few_rates_are_covered_under_94_percent_of_the_time(labels):
    rows, hits, rates = np.arange(3000), np.arange(41), np.linspace(0.1, 15, 300) / labels
    means = [sampled_mean(rows < count, np.full(3000, max(count / labels, 0.01)), rows < labels) for count in hits]
    holds = [(bounds.low <= rates) & (rates <= bounds.high) for bounds in (mean_bounds(mean, 0.05) for mean in means)]
    coverage = (stats.binom.pmf(hits[:, np.newaxis], labels, rates) * holds).sum(axis=0)
    assert coverage.mean() > 0.955
    assert np.mean(coverage < 0.94) < 0.05  # counts are whole, so coverage is a sawtooth in the rate


def test_a_few_surprises_each_way_leave_about_the_normal_interval():
    rows = np.arange(20_000)
    flagged = rows % 2 == 0
    mean = sampled_mean((flagged ^ (rows < 6)) * 1.0, flagged * 1.0, rows < 100)
    standard_error = np.sqrt(0.06 / 100 + 0.25 / 20_000)
    assert mean_bounds(mean, 0.05).high - 0.5 == pytest.approx(1.96 * standard_error, rel=0.02)


def test_copies_within_a_cluster_add_nothing():
    values = np.arange(100) < 30
    once, copied = known(values), known(np.tile(values, 5), np.tile(np.arange(100), 5))
    assert mean_bounds(copied, 0.05) == pytest.approx(mean_bounds(once, 0.05))


def test_an_unknown_outcome_counts_either_way():
    bounds = mean_bounds(known([1] * 20 + [0] * 70 + [np.nan] * 10), 0.05)
    assert [bounds.at_least, bounds.at_most] == pytest.approx([0.2, 0.3])
    assert bounds.low == pytest.approx(mean_bounds(known(np.arange(100) < 20), 0.05).low, abs=0.002)
    assert bounds.high == pytest.approx(mean_bounds(known(np.arange(100) < 30), 0.05).high, abs=0.002)


@pytest.mark.parametrize("paired", [True, False])
def test_a_difference_gets_about_the_t_interval(paired):
    rng = np.random.default_rng(0)
    first = rng.random(2000) < 0.4
    second = (first ^ (rng.random(2000) < 0.1)) * 1.0
    bounds = difference_bounds(known(first), known(second, np.arange(2000) + (0 if paired else 2000)), 0.05)
    test = (stats.ttest_rel if paired else stats.ttest_ind)(first * 1.0, second)
    assert [bounds.low, bounds.high] == pytest.approx(test.confidence_interval(), abs=2e-4)
    assert bounds.p == pytest.approx(test.pvalue, rel=0.1)


def test_a_rise_on_a_few_rows_is_bounded_about_as_an_exact_rate_of_them_is():
    rows = np.arange(400)
    bounds = difference_bounds(known(rows < 86), known(rows < 80), 0.05)
    assert bounds.high == pytest.approx(stats.binomtest(6, 400).proportion_ci().high, abs=0.0015)


@pytest.mark.parametrize("risen", [8, 12, 20])
def test_at_the_level_of_its_p_value_an_interval_just_reaches_zero(risen):
    rows = np.arange(400)
    first, second = known(rows < 80), known((rows >= 2) & (rows < 80 + risen))
    assert difference_bounds(first, second, difference_bounds(first, second, 0.05).p).high == pytest.approx(0, abs=1e-6)


def test_rows_that_all_answer_one_request_are_not_paired_by_their_order():
    values, one_request = np.arange(100) < 30, np.zeros(100, int)
    bounds = difference_bounds(known(values, one_request), known(values, one_request), 0.05)
    assert bounds.high > 0.12


def test_where_no_label_has_met_a_surprise_the_width_is_still_owed_to_the_labels():
    truth = (np.arange(10_000) % 100 == 0) * 1.0
    assert (
        mean_bounds(sampled_mean(truth, np.clip(truth, 0.001, 0.999), np.arange(10_000) < 100), 0.05).label_share > 0.9
    )


ROWS = st.lists(
    st.tuples(st.sampled_from([0, 0.5, 1, np.nan]), st.floats(0, 1), st.booleans()), min_size=2, max_size=30
)


@given(ROWS, ROWS)
def test_any_interval_holds_its_estimate_and_keeps_to_its_range(first_rows, second_rows):
    means = []
    for rows in (first_rows, second_rows):
        truth, predicted, sampled = map(np.array, zip(*[(1, 0.5, True), *rows], strict=True))
        means.append(sampled_mean(truth, predicted, sampled))
    one, change = mean_bounds(means[0], 0.05), difference_bounds(*means, 0.05)
    assert 0 <= one.low <= one.value <= one.high <= 1
    assert -1 <= change.low <= change.value <= change.high <= 1
    assert 0 <= change.label_share <= 1


@pytest.fixture
def logistic_case():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 3))
    outcomes = (rng.random(80) < 1 / (1 + np.exp(-features[:, 0]))) * 1.0
    return features, outcomes, fit_logistic(features, outcomes, prior=np.zeros(3), strength=np.full(3, 0.5))


def by_scikit_learn(features, outcomes):
    return LogisticRegression(C=2, fit_intercept=False, tol=1e-8).fit(features, outcomes)


def test_the_logistic_fit_is_scikit_learns(logistic_case):
    features, outcomes, fit = logistic_case
    assert fit.coefficients == pytest.approx(by_scikit_learn(features, outcomes).coef_[0], abs=1e-4)


def test_a_held_out_prediction_is_that_of_a_fit_without_the_row(logistic_case):
    features, outcomes, fit = logistic_case
    for row in range(10):
        without = by_scikit_learn(np.delete(features, row, axis=0), np.delete(outcomes, row))
        assert fit.held_out[row] == pytest.approx(without.predict_proba(features[[row]])[0, 1], abs=0.003)


def around(value, low, high):
    return Bounds(value, low, high, value, value, label_share=0)


def test_a_difference_of_two_intervals_is_newcombes():
    # Newcombe (1998), table II: 56/70 minus 48/80, from their Wilson intervals.
    first, second = (
        around(k / n, *stats.binomtest(k, n).proportion_ci(method="wilson")) for k, n in ((56, 70), (48, 80))
    )
    bounds = independent_difference(first, second, 0.05)
    assert [bounds.low, bounds.high] == pytest.approx([0.0524, 0.3339], abs=1e-4)


def test_a_rate_of_zero_against_an_exact_one_keeps_its_own_margin():
    zero, exact = around(0.0, 0.0, 0.05), around(0.1, 0.1, 0.1)
    down, up = independent_difference(zero, exact, 0.05), independent_difference(exact, zero, 0.05)
    assert [down.low, down.high, up.low, up.high] == pytest.approx([-0.1, -0.05, 0.05, 0.1])
    assert down.p == up.p == pytest.approx(2 * stats.norm.sf(2 * stats.norm.ppf(0.975)))


@pytest.mark.parametrize("numerator", [0.1, 0.01, -0.1])
def test_a_ratio_of_symmetric_intervals_is_fiellers(numerator):
    bounds = ratio(around(numerator, numerator - 0.03, numerator + 0.03), around(0.6, 0.5, 0.7))
    roots = np.roots([0.6**2 - 0.1**2, -2 * numerator * 0.6, numerator**2 - 0.03**2])
    assert [bounds.low, bounds.high] == pytest.approx(sorted(roots))


def test_association_in_one_stratum_is_about_the_corrected_chi_square_test():
    first, second = np.arange(1000) < 300, np.arange(1000) % 290 < 60
    table = [[np.sum((first == row) & (second == column)) for column in (0, 1)] for row in (0, 1)]
    assert association_p(first, second, np.zeros(1000, int)) == pytest.approx(
        stats.chi2_contingency(table).pvalue, rel=0.02
    )


def test_agreement_on_scores_is_scikit_learns_and_scipys_with_a_weight_as_so_many_copies():
    rng = np.random.default_rng(0)
    first, copies = rng.integers(1, 6, 200), rng.integers(1, 4, 200)
    second = np.clip(first + rng.integers(-1, 3, 200), 1, 5)
    weighted, copied = (first * 1.0, second * 1.0, copies * 1.0), (np.repeat(first, copies), np.repeat(second, copies))
    assert quadratic_kappa(*weighted) == pytest.approx(cohen_kappa_score(*copied, weights="quadratic"))
    assert spearman(*weighted) == pytest.approx(stats.spearmanr(*copied).statistic)
