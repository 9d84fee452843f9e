"""A draw serves the groups that are to be compared."""

import numpy as np

from benchmarks.estimates_worlds import YES_OR_NO, as_labels
from pipeline.analysis.draw import design_draw, draw_round
from pipeline.analysis.ratings import Ratings
from pipeline.core.labels import Factor, HumanLabels, Labels, LabelTable

ROWS = np.arange(5000)
MODEL = Factor.of(["big"] * 4800 + ["small"] * 100 + ["tiny"] * 100)


def drawn(n, groups, votes=None):
    judge = as_labels(ROWS % 10 == 0) if votes is None else votes
    unlabelled = HumanLabels(Labels.blank(YES_OR_NO.vocabulary, len(ROWS)))
    ratings = Ratings(LabelTable(ROWS, ROWS, unlabelled, groups=groups, judges={"j": judge}), YES_OR_NO)
    return draw_round(design_draw(ratings, n), np.zeros(len(ROWS), bool), n, np.random.default_rng(0))


def test_a_small_group_gets_enough_labels_to_be_compared():
    assert np.bincount(MODEL.codes[drawn(100, {"model": MODEL})]).min() >= 15


def test_a_column_with_more_groups_than_the_labels_can_serve_is_passed_over():
    topic = Factor.of([str(row % 200) for row in ROWS])
    assert drawn(100, {"topic": topic, "model": MODEL}).tolist() == drawn(100, {"model": MODEL}).tolist()


def test_a_few_rows_that_a_judge_left_unlabelled_are_sure_to_be_sampled():
    votes = as_labels(ROWS % 10 == 0).where(ROWS >= 10, Labels.blank(YES_OR_NO.vocabulary, len(ROWS)))
    assert (drawn(100, {}, votes) < 10).sum() >= 2
