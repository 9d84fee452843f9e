import numpy as np
import pytest
from scipy import stats

from pipeline.stats.intervals import bonett_price_bounds
from pipeline.stats.means import Column, mean_of
from pipeline.stats.significance import holm


@pytest.fixture
def before_and_after():
    rng = np.random.default_rng(1)
    before = rng.random(2000) < 0.3
    return before, before ^ (rng.random(2000) < 0.08)


def rate(hit, keys, weights=None):
    return mean_of(Column.known(1.0 * hit, keys, np.ones(len(hit)) if weights is None else weights))


def sample(hits, n):
    return rate(np.arange(n) < hits, np.arange(n))


def test_shared_keys_give_the_paired_t_interval(before_and_after):
    before, after = before_and_after
    keys = np.arange(2000)
    change = bonett_price_bounds(rate(after, keys), rate(before, keys), 0.05)
    expected = stats.ttest_rel(after * 1, before * 1).confidence_interval()
    assert [change.low, change.high] == pytest.approx(list(expected), abs=2e-4)


def test_distinct_keys_give_the_unpaired_t_interval(before_and_after):
    before, after = before_and_after
    keys = np.arange(2000)
    change = bonett_price_bounds(rate(after, keys), rate(before, keys + 2000), 0.05)
    expected = stats.ttest_ind(after * 1, before * 1).confidence_interval()
    assert [change.low, change.high] == pytest.approx(list(expected), abs=2e-4)


def test_identical_samples_keep_the_doubt_of_one_disagreement_each_way():
    change = bonett_price_bounds(sample(6, 20), sample(6, 20), 0.05)
    assert change.high == pytest.approx(stats.t.ppf(0.975, 19) * np.sqrt(2) / 22)


@pytest.mark.parametrize(("first", "second"), [(12, 6), (6, 12)])
def test_the_p_value_is_the_two_sided_paired_t_tests_with_that_doubt_added(first, second):
    standard_error = np.sqrt(stats.sem([1] * 6 + [0] * 14) ** 2 + 2 / 22**2)
    change = bonett_price_bounds(sample(first, 20), sample(second, 20), 0.05)
    assert change.p == pytest.approx(2 * stats.t.sf(0.3 / standard_error, 19))


def test_a_single_pair_shows_nothing():
    change = bonett_price_bounds(sample(1, 1), sample(0, 1), 0.05)
    assert [change.low, change.high] == [-1, 1]


def test_a_row_of_weight_three_counts_as_three_copies():
    weighted = rate(np.arange(20) < 5, np.arange(20), np.array([3.0] * 5 + [1.0] * 15))
    copies = np.repeat(np.arange(20), [3] * 5 + [1] * 15)
    copied = rate(copies < 5, copies)
    assert bonett_price_bounds(weighted, sample(4, 20), 0.05) == pytest.approx(
        bonett_price_bounds(copied, sample(4, 20), 0.05)
    )


def test_holm_multiplies_each_p_value_by_the_number_that_are_at_least_as_large():
    assert holm([0.2, 0.001, 0.03]) == pytest.approx([0.2, 0.003, 0.06])


def test_holm_keeps_the_order_of_the_p_values():
    assert holm([0.02, 0.03]) == pytest.approx([0.04, 0.04])


def test_holm_never_exceeds_one():
    assert holm([0.6, 0.7]) == [1, 1]
