"""The change that a sample of the changed cases gives, against the truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import estimates_worlds as worlds
from benchmarks.pull_requests import Suites, trials
from pipeline.analysis.cases import Cases, Side
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.worsening import change_by_people
from pipeline.core.labels import HumanLabels, Labels, LabelTable, Reason

STRICT = worlds.YES_OR_NO.metrics["strict"]
ROWS = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)), min_size=1, max_size=12)


def side(rows, is_read=lambda row: True):
    """Each row is a request and a response. An odd response is bad."""
    requests, responses = np.array(rows).T
    codes = np.where(list(map(is_read, rows)), responses % 2, Reason.BLANK.code)
    labels = Labels.of_codes(worlds.YES_OR_NO.vocabulary, codes)
    table = LabelTable(np.arange(len(rows)), requests, HumanLabels(labels), finite=True)
    contents = np.random.default_rng(0).integers(2**56, size=(6, 4))[requests, responses]
    return Side(Ratings.of(table, worlds.YES_OR_NO), contents, requests, labels, np.zeros(len(rows), bool))


@given(ROWS, ROWS.filter(lambda rows: len(rows) < 10), st.sets(st.tuples(st.integers(0, 5), st.integers(0, 3))))
def test_a_finite_change_is_exact_with_every_label_and_within_its_bounds_with_any(after, before, read):
    truth = np.mean([response % 2 for _, response in after]) - np.mean([response % 2 for _, response in before])
    exact = change_by_people(Cases(side(after), side(before)), STRICT, 0.05)
    assert (exact.low, exact.high) == pytest.approx((truth, truth), abs=1e-9)
    bounds = change_by_people(Cases(side(after, read.__contains__), side(before, read.__contains__)), STRICT, 0.05)
    assert bounds.low - 1e-9 <= truth <= bounds.high + 1e-9


@given(ROWS, ROWS, st.integers(1, 30))
def test_a_draw_takes_whole_cases_and_all_of_them_where_the_labels_suffice(after, before, n):
    cases = Cases(*(side(rows, lambda row: False) for rows in (after, before)))
    if len(cases.keys):
        picked = cases.picked_by([cases.draw(STRICT, n, np.random.default_rng(0))])
        assert picked.any()
        assert picked.all() or len(cases.unread_rows()) > n
        assert len(cases.unread_rows(picked)) <= n or picked.sum() == 1


@pytest.mark.parametrize("finite", [True, False])
def test_a_worsening_at_the_limit_that_no_judge_sees_seldom_passes(finite):
    suites = Suites(worlds.made_up(0.3, samples=4))
    covers, _, passes, _ = np.mean(list(trials(suites, 0.2, 0.03, finite, draws=120)), axis=0)
    assert covers >= 0.92
    assert passes <= 0.05
