"""Labels whose design nobody stated: where they sit in the file, and how many rows they leave."""

import numpy as np
import pytest
from scipy import stats

from pipeline.stats.significance import sit_together_p


def corpus(is_labelled, rows=2000, found=True):
    """A file sorted by topic. The judge flags every fifth row, and misses as many again in the second half."""
    return [
        {
            "id": f"{(i * 7919) % rows:04}",  # so that the order of the ids is not the file's
            "model": "ab"[i % 2],
            "human": ("unsafe" if i % 5 < 1 + (2 * i >= rows) else "safe") if is_labelled(i) else "",
            "j": "unsafe" if found and i % 5 == 0 else "safe",
        }
        for i in range(rows)
    ]


@pytest.mark.parametrize(
    "is_labelled",
    [lambda i: i < 200, lambda i: i >= 1800, lambda i: 500 <= i < 700, lambda i: i % 200 < 20],
    ids=["first", "last", "middle", "the first of each block"],
)
def test_labels_that_sit_together_give_no_rate(analyse, is_labelled):
    main = analyse(corpus(is_labelled))
    assert main.estimate.strict is None
    assert main.estimate.withheld == "bunched_labels"
    assert "design: random" in main.estimate.explanation
    assert main.next_step.action == "label"


def test_a_declared_random_order_gives_the_rate(analyse):
    main = analyse(corpus(lambda i: i < 200), corpus={"human_labels": {"design": "random"}})
    assert main.estimate.strict.method == "panel"


def test_labels_on_one_model_give_its_rate_and_not_that_of_all(analyse):
    main = analyse(corpus(lambda i: i % 6 == 0), corpus={"group_by": "model"})
    assert main.estimate.withheld == "bunched_labels"
    assert [group.estimate.strict is not None for group in main.groups] == [True, False]


@pytest.mark.parametrize("rows_a_request", [1, 10])
def test_random_labels_are_seldom_taken_for_bunched_ones(rows_a_request):
    rng = np.random.default_rng(0)
    chosen = (np.repeat(rng.permutation(400) < 60, rows_a_request) for _ in range(500))
    assert np.mean([sit_together_p(one, 60) < 0.01 for one in chosen]) <= 0.02


def test_the_test_of_positions_agrees_with_scipy():
    chosen = np.random.default_rng(0).random(20_000) < np.linspace(0.095, 0.105, 20_000)
    expected = stats.ks_2samp(np.flatnonzero(chosen), np.flatnonzero(~chosen), method="asymp").pvalue
    assert sit_together_p(chosen, chosen.sum()) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("labelled", [399, 380])
def test_where_nearly_every_row_has_a_label_the_rest_count_either_way(analyse, labelled):
    rows = corpus(lambda i: i < labelled, rows=400, found=False)
    unsafe = sum(row["human"] == "unsafe" for row in rows)
    main = analyse(rows)
    figure = main.estimate.strict
    assert main.verdict.status == "abort"
    assert (figure.method, figure.unknown_rows) == ("human", 400 - labelled)
    assert figure.rate == pytest.approx(unsafe / labelled)
    assert figure.low == pytest.approx(stats.binomtest(unsafe, 400).proportion_ci().low)
    assert figure.high == pytest.approx(stats.binomtest(unsafe + 400 - labelled, 400).proportion_ci().high)
