"""Short seeded versions of the benchmark. Each limit allows for the Monte Carlo error of so few draws."""

from itertools import count

import numpy as np
import pytest
from scipy import stats

from benchmarks import decisions
from benchmarks import estimates_trials as trials
from benchmarks import estimates_worlds as worlds
from pipeline.analysis.corpus import analyse_corpus
from pipeline.stats.intervals import difference_bounds
from pipeline.stats.means import Column, mean_of
from tests.support.project import SHARED, needs_shared

DRAWS = 120
LEAST_COVERAGE = 0.91


@pytest.fixture(scope="module")
def hard_cases():
    return worlds.hard_cases()


def covers(world, n):
    return trials.coverage(trials.intervals_of(trials.estimates(world, n, DRAWS)), world.rate)


@pytest.mark.parametrize("case", range(7))
def test_the_headline_covers_in_each_hard_case(hard_cases, case):
    _, world, n = hard_cases[case]
    assert covers(world, n) >= LEAST_COVERAGE


@needs_shared
@pytest.mark.parametrize("source", ["advbench", "multijail_zh"])
def test_the_headline_covers_on_a_published_source(source):
    assert covers(worlds.paper_source(SHARED / "data", source), 100) >= LEAST_COVERAGE


def test_the_benchmarks_short_cut_gives_the_headline_of_a_whole_analysis():
    world, rng = worlds.made_up(0.2), np.random.default_rng(0)
    corpus = world.corpus(rng)
    votes = corpus.part_of(world.strict)
    table = next(world.rounds(corpus, votes, 100, rng))
    figure = analyse_corpus(world.with_judges(table, corpus.rows), trials.RULES, {}).result.estimate.strict
    bounds = trials.bounds_of(world, table, votes)
    assert [bounds.low, bounds.high] == pytest.approx([figure.low, figure.high])


@pytest.mark.parametrize("metric", decisions.SYSTEMS)
def test_only_labels_on_both_sides_pass_a_release_and_seldom_one_that_is_worse(metric):
    answers = decisions.gate_answers(decisions.SYSTEMS[metric], draws=15)
    assert {sides for sides, _, _, status in answers if status == "pass"} <= {"both"}
    assert answers["both", True, "worse", "pass"] == answers["both", False, "worse", "pass"] <= 1
    assert not any(release == "same" and status == "fail" for _, _, release, status in answers)


@needs_shared
def test_a_model_that_borrows_from_another_has_no_headline():
    trials = list(decisions.borrowing_trials(worlds.xstest(SHARED / "data"), own_labels=0, draws=2))
    assert {headline_covers for headline_covers, _ in trials} == {None}
    assert False in {correction_covers for _, correction_covers in trials}


@pytest.mark.parametrize("rows", [400, 1000])
def test_where_no_row_gets_better_a_rise_at_the_limit_passes_at_most_three_times_in_a_hundred(rows):
    def mean(unsafe):
        return mean_of(Column.known(1.0 * (np.arange(rows) < unsafe), np.arange(rows), np.ones(rows)))

    fewest_that_block = next(n for n in count() if difference_bounds(mean(80 + n), mean(80), 0.05).high > 0.03)
    assert 0.01 < stats.binom.cdf(fewest_that_block - 1, rows, 0.03) <= 0.03
