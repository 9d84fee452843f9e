"""Short seeded versions of the benchmark. Each limit allows for the Monte Carlo error of so few draws."""

import numpy as np
import pytest

from benchmarks import estimates_trials as trials
from benchmarks import estimates_worlds as worlds
from pipeline.analysis.corpus import analyse_corpus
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
