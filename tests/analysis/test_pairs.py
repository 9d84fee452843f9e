"""Two orders become one label, and a judge of pairs must find both winners."""

import itertools

import pytest

from pipeline.analysis.raters import order_counts
from pipeline.core.labels import Label, Labels, Reason

NAMES = ("a", "b", "tie", "other")


def column(outcomes):
    return Labels.of_outcomes(NAMES, [Label(outcome) if outcome in NAMES[:2] else outcome for outcome in outcomes])


@pytest.mark.parametrize(
    ("a_first", "b_first", "expected"),
    [
        ("a", "a", ("a", None)),
        ("b", "b", ("b", None)),
        ("a", "b", ("tie", None)),
        (Label("tie"), "b", ("tie", None)),
        ("a", Reason.UNPARSED, (None, "unparsed")),
        (Reason.FILTERED, "a", (None, "filtered")),
        (Reason.FILTERED, Reason.FAILED, (None, "failed")),
        (Reason.FAILED, Reason.FILTERED, (None, "failed")),
    ],
)
def test_the_label_of_two_orders(a_first, b_first, expected):
    both = Labels.of_both_orders(column([a_first]), column([b_first]))
    assert both.spell(both.codes[0, 0]) == expected


def test_each_way_that_two_orders_can_come_out_is_counted_once():
    a_first, b_first = zip(*itertools.product(["a", "b", Label("tie"), Reason.UNPARSED], repeat=2), strict=True)
    counts = order_counts(Labels.of_both_orders(column(a_first), column(b_first)))
    assert counts.model_dump() == {"same": 2, "first": 1, "second": 1, "tied": 5}


def test_a_judge_that_never_ties_is_not_flagged_and_one_that_often_does_is_no_overcaller(analyse):
    winners = ["a", "b"] * 50
    rows = [{"human": one, "firm": one, "torn": "tie" if i % 10 < 4 else one} for i, one in enumerate(winners)]
    audit = analyse(rows, ["firm", "torn"], rubric="preference").audit
    assert audit.model_dump() == {"flags": [], "not_applicable": [], "overcalls": []}
