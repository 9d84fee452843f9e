"""Where the rows are all there is, only the labels' uncertainty remains."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import estimates_worlds as worlds
from benchmarks.decisions import with_labels
from benchmarks.estimates_trials import RULES
from pipeline.analysis.corpus import analyse_corpus
from pipeline.analysis.ratings import Ratings
from pipeline.core.labels import Factor, Labels, Reason

TRUTH = np.arange(200) % 5 == 0


def suite(human=None, **more):
    judge = worlds.as_labels(worlds.flags(TRUTH, 0.7, 0.9, np.random.default_rng(0)))
    return replace(worlds.table_of(human or worlds.as_labels(TRUTH), {"j": judge}), **({"finite": True} | more))


def analysed(table):
    return analyse_corpus(Ratings.of(table, worlds.YES_OR_NO), RULES, {}).result


def test_with_every_label_the_rate_and_the_differences_are_exact():
    result = analysed(suite(groups={"half": Factor.of(["a"] * 101 + ["b"] * 99)}))
    figure, [pair] = result.estimate.strict, result.comparisons
    assert (figure.low, figure.value, figure.high) == pytest.approx((0.2, 0.2, 0.2))
    assert (pair.low, pair.high) == pytest.approx((19 / 99 - 21 / 101,) * 2)


def test_a_few_rows_without_a_label_count_either_way_and_no_further():
    codes = np.where(np.isin(np.arange(200), [0, 71, 152]), Reason.BLANK.code, TRUTH)
    figure = analysed(suite(Labels.of_codes(worlds.YES_OR_NO.vocabulary, codes))).estimate.strict
    assert (figure.low, figure.high) == pytest.approx((39 / 200, 42 / 200))


@pytest.mark.parametrize("labels", [40, 150])
def test_a_sample_covers_the_rate_of_these_very_rows_with_a_narrower_interval(labels):
    def figures(finite, draws):
        rng = np.random.default_rng(labels)
        drawn = (with_labels(suite(finite=finite), worlds.YES_OR_NO, labels, rng) for _ in range(draws))
        return [analyse_corpus(ratings, RULES, {}).result.estimate.strict for ratings in drawn]

    finite = figures(True, 100)
    assert np.mean([figure.low <= 0.2 <= figure.high for figure in finite]) >= 0.93
    for own, of_a_process in zip(finite, figures(False, 5), strict=False):
        assert own.high - own.low < of_a_process.high - of_a_process.low
