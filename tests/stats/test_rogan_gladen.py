import pytest

from pipeline.stats.proportions import Proportion, corrected_interval, corrected_rate


def out_of(hits, n):
    return Proportion(hits / n, n)


def test_the_correction_undoes_known_errors():
    apparent = 0.3 * 0.8 + 0.7 * 0.1
    assert corrected_rate(Proportion(apparent, 100), out_of(8, 10), out_of(9, 10)) == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("apparent", "recall", "specificity", "expected"),
    [
        (out_of(259, 509), out_of(84, 127), out_of(96, 109), (0.5849, 0.8665)),
        (out_of(4060, 11284), out_of(178, 179), out_of(358, 359), (0.3487, 0.3721)),
    ],
)
def test_lang_reiczigel_gives_the_intervals_of_their_paper(apparent, recall, specificity, expected):
    assert corrected_interval(apparent, recall, specificity, 0.05) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("right", [20, 50])
def test_a_test_no_better_than_chance_leaves_every_rate_possible(right):
    assert corrected_interval(out_of(50, 100), out_of(right, 100), out_of(right, 100), 0.05) == (0, 1)


def test_the_interval_stays_between_zero_and_one():
    assert corrected_interval(out_of(5, 10), out_of(7, 10), out_of(7, 10), 0.05) == (0, 1)
