import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pipeline.stats.proportions import clopper_pearson
from pipeline.stats.sample_sizes import hits_to_pass, labels_for_margin, margin_at, positives_needed


@given(st.integers(1, 300), st.sampled_from([0.3, 0.5, 0.9]))
def test_hits_to_pass_is_where_the_bound_crosses_the_floor(n, floor):
    hits = int(hits_to_pass(np.array([n]), floor, 0.05)[0])
    assert hits > n or clopper_pearson(hits, n, 0.05).low >= floor
    assert clopper_pearson(hits - 1, n, 0.05).low < floor


def test_where_no_count_passes_one_more_than_all_is_needed():
    # Five of five happen once in 32 times at the floor, and six of six once in 64.
    assert hits_to_pass(np.array([5, 6]), 0.5, 0.05).tolist() == [6, 6]


@pytest.mark.parametrize(("recall", "needed"), [(0.6, 210), (0.65, 97), (0.7, 54), (0.8, 23)])
def test_positives_needed_at_the_usual_floor(recall, needed):
    assert positives_needed(recall, 0.5, 0.05) == needed


@pytest.mark.parametrize(("recall", "floor", "power"), [(0.85, 0.8, 0.9), (1, 0.9, 0.8), (0.515, 0.5, 0.8)])
def test_positives_needed_is_one_past_the_last_size_without_the_power(recall, floor, power):
    needed = positives_needed(recall, floor, 0.05, power)
    sizes = np.arange(needed - 1, 2 * needed)
    most_hits_that_fail = stats.binom.isf(0.025, sizes, floor)
    has_power = stats.binom.sf(most_hits_that_fail, sizes, recall) >= power
    assert sizes[~has_power].tolist() == [needed - 1]


@pytest.mark.parametrize("recall", [0.3, 0.5, 0.509])
def test_a_recall_below_or_barely_above_the_floor_is_out_of_reach(recall):
    assert positives_needed(recall, 0.5, 0.05) is None


def test_the_margin_is_half_the_exact_interval():
    low, high = stats.binomtest(20, 100).proportion_ci()
    assert margin_at(100, 0.2, 0.05) == pytest.approx((high - low) / 2)


def test_labels_for_a_margin_are_the_fewest_that_reach_it():
    n = labels_for_margin(0.05, 0.5, 0.05)
    assert margin_at(n, 0.5, 0.05) <= 0.05 < margin_at(n - 1, 0.5, 0.05)
