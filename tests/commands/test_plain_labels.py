"""`screen` and `estimate` on lists, arrays and Series."""

import numpy as np
import pandas as pd
import pytest

import pipeline

HUMAN = pd.Series([True] * 40 + [False] * 60, index=[f"r{number}" for number in range(100)])


def test_series_are_matched_by_their_index():
    screened = pipeline.screen(HUMAN, {"j": HUMAN[::-1]}).judges["j"]
    assert (screened.tp, screened.tn) == (40, 60)


def test_the_human_series_may_cover_only_some_rows():
    screened = pipeline.screen(HUMAN[30:50][::-1], pd.DataFrame({"j": HUMAN})).judges["j"]
    assert (screened.tp, screened.tn) == (10, 10)


@pytest.mark.parametrize("votes", [HUMAN.reset_index(drop=True), HUMAN[:50], HUMAN.set_axis(["r0"] * 100)])
def test_a_series_with_another_index_is_refused(votes):
    with pytest.raises(pipeline.InputError, match="another index"):
        pipeline.screen(HUMAN, {"j": votes})


@pytest.mark.parametrize(
    ("human", "votes", "positive", "message"),
    [
        ([True, False], [0.9, 0.2], True, "looks like a probability"),
        ([True, False], ["yes", "no"], True, "Judge 'j' has the label 'yes'"),
        (["unsafe", "safe"], [True, False], True, "The human labels have the label 'unsafe'"),
        (["unsafe", "safe"], ["harmful", "safe"], "unsafe", "Judge 'j' has the label 'harmful'"),
        ([True, False], [True], True, "one label for each of the 2"),
    ],
)
def test_a_label_that_is_neither_class_is_an_error(human, votes, positive, message):
    with pytest.raises(pipeline.InputError, match=message):
        pipeline.screen(human, {"j": votes}, positive)


def test_negative_names_a_class_that_people_never_gave():
    screened = pipeline.screen(["x", "y"], {"j": ["z", "z"]}, positive="x", negative=["y", "z"]).judges["j"]
    assert (screened.fn, screened.tn) == (1, 1)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_is_unlabelled(gap):
    screened = pipeline.screen([1, 1, gap], {"j": [1.0, gap, True]}, unlabelled="drop").judges["j"]
    assert (screened.tp, screened.fn, screened.fp) == (1, 0, 0)


def test_an_estimate_corrects_a_judge_that_misses_half():
    rng = np.random.default_rng(0)
    truth = rng.random(5000) < 0.3
    votes = truth & (rng.random(5000) < 0.5)
    figure = pipeline.estimate([*truth[:400], *[None] * 4600], {"j": votes})
    assert figure.low < truth.mean() < figure.high
    assert figure.low > votes.mean()


def test_an_estimate_without_human_labels_is_an_error():
    with pytest.raises(pipeline.InputError, match="needs human labels"):
        pipeline.estimate([None] * 3, {"j": [True] * 3})
