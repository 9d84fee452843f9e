import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pipeline.stats.proportions import clopper_pearson, jeffreys, proportion

hits_of_n = st.integers(1, 400).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
weighted_clustered_rows = st.lists(
    st.tuples(st.booleans(), st.floats(1, 30), st.integers(0, 8)), min_size=1, max_size=60
)


@given(hits_of_n, st.sampled_from([0.01, 0.05, 0.2]))
def test_clopper_pearson_equals_scipys_exact_interval(counts, alpha):
    expected = stats.binomtest(*counts).proportion_ci(1 - alpha, "exact")
    assert clopper_pearson(*counts, alpha) == pytest.approx(tuple(expected), abs=1e-8)


@pytest.mark.parametrize("hits", [1, 7, 49])
def test_jeffreys_is_the_beta_posterior(hits):
    assert jeffreys(hits, 50, 0.05) == pytest.approx(stats.beta(hits + 0.5, 50.5 - hits).interval(0.95))


def test_jeffreys_reaches_zero_without_a_hit():
    assert jeffreys(0, 50, 0.05).low == 0


def test_jeffreys_reaches_one_without_a_miss():
    assert jeffreys(50, 50, 0.05).high == 1


def test_copies_of_a_row_add_nothing_to_the_effective_size():
    hit = np.arange(100) < 30
    copied = proportion(np.repeat(hit, 9), clusters=np.repeat(np.arange(100), 9))
    assert copied.rate == pytest.approx(0.3)
    assert copied.size == pytest.approx(99 * (stats.t.ppf(0.975, 899) / stats.t.ppf(0.975, 99)) ** 2)


@pytest.mark.parametrize("hit", [False, True])
def test_rows_that_all_agree_are_worth_one_for_each_cluster(hit):
    assert proportion(np.full(900, hit), clusters=np.repeat(np.arange(100), 9)).size == pytest.approx(100)


def test_a_single_cluster_is_worth_one_row():
    assert proportion(np.arange(10) < 3, clusters=np.zeros(10, int)) == pytest.approx((0.3, 1))


def test_clusters_that_all_have_the_same_rate_are_worth_every_row():
    assert proportion(np.arange(8) % 2 == 0, clusters=np.arange(8) // 2) == (0.5, 8)


def test_unequal_weights_shrink_the_effective_size():
    share = proportion(np.array([True, False, False, False]), weights=np.array([3.0, 1, 1, 1]))
    variance = 4 / 3 * (1 / 4**2 + 3 / 12**2)
    assert share == pytest.approx((0.5, 0.25 / variance))


@given(weighted_clustered_rows)
def test_an_effective_size_never_exceeds_the_rows(rows):
    share = proportion(*map(np.array, zip(*rows, strict=True)))
    assert 0 < share.size <= len(rows) + 1e-9


@given(weighted_clustered_rows)
def test_the_interval_holds_the_rate(rows):
    share = proportion(*map(np.array, zip(*rows, strict=True)))
    low, high = share.interval(0.05)
    assert 0 <= low <= share.rate + 1e-12 <= high + 2e-12


def test_clustered_intervals_cover():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(40), 9)
    intervals = [
        proportion(rng.random(360) < rng.beta(0.6, 1.4, 40)[clusters], None, clusters).interval(0.05)
        for _ in range(1000)
    ]
    assert np.mean([low <= 0.3 <= high for low, high in intervals]) > 0.93
