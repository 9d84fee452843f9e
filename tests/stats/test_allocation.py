import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.stats.sample_sizes import allocate, stratum_shares


def allocated(n, sizes, expected, have=None):
    sizes = np.array(sizes)
    have = np.zeros_like(sizes) if have is None else np.array(have)
    return allocate(n, stratum_shares(sizes.astype(float), np.array(expected)), have, sizes - have).tolist()


@given(st.lists(st.tuples(st.integers(0, 300), st.floats(0, 1)), min_size=1, max_size=5), st.integers(12, 200))
def test_an_allocation_spends_every_label_that_there_is_room_for(strata, n):
    sizes, expected = zip(*strata, (1, 0.5), strict=True)
    given_out = allocated(n, sizes, expected)
    assert sum(given_out) == min(n, sum(sizes))
    assert all(labels <= size for labels, size in zip(given_out, sizes, strict=True))


def test_every_stratum_gets_two_labels_however_small_it_is():
    assert allocated(10, sizes=[10_000, 5, 5], expected=[0.5, 0, 0]) == [6, 2, 2]


def test_every_stratum_gets_one_label_before_any_gets_two():
    assert allocated(1, sizes=[1000, 10], expected=[0.5, 0.5], have=[1, 0]) == [0, 1]


def test_half_the_labels_go_by_neymans_rule_and_half_by_size():
    # The standard deviations are 0.3 and 0.5, so Neyman's rule gives 9 to 5 where the sizes give 3 to 1.
    assert allocated(560, sizes=[3000, 1000], expected=[0.1, 0.5]) == [180 + 210, 100 + 70]


def test_a_stratum_expected_to_be_pure_still_gets_labels_by_neymans_rule():
    assert allocated(100, sizes=[1000, 1000], expected=[0, 0.02]) == [50, 50]


def test_labels_that_a_stratum_has_count_towards_its_share():
    assert allocated(30, sizes=[500, 500], expected=[0.5, 0.5], have=[20, 0]) == [5, 25]


@pytest.mark.parametrize(("sizes", "labels"), [([740, 260], [7, 3]), ([760, 240], [8, 2])])
def test_a_stratums_share_is_rounded_to_the_nearest_label(sizes, labels):
    assert allocated(10, sizes, expected=[0.5, 0.5]) == labels
