"""Rows that a judge has learned from are no test of it, and its probabilities and cost are used."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.estimates_trials import RULES, coverage
from benchmarks.estimates_worlds import YES_OR_NO, as_labels, flags
from pipeline.analysis.corpus import analyse_corpus
from pipeline.analysis.draw import design_draw
from pipeline.analysis.estimate import from_labels
from pipeline.analysis.panel import Panel
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.settings import Screening
from pipeline.core.labels import Caveat, HumanLabels, Labels, LabelTable


def ratings_of(truth, labelled, judges, **more):
    ids = np.arange(len(truth))
    human = as_labels(truth).where(labelled, Labels.blank(YES_OR_NO.vocabulary, len(ids)))
    return Ratings(LabelTable(ids, ids, HumanLabels(human, "random"), judges=judges, **more), YES_OR_NO)


def estimate(ratings):
    return from_labels(ratings, Panel(ratings).means(), 0.05)


def memorising(votes, truth, seen):
    labels = as_labels(np.where(seen, truth, votes))
    return replace(labels, caveats=np.where(seen, Caveat.SEEN.value, 0)[np.newaxis])


def first(count, among):
    return among & (np.cumsum(among) <= count)


def test_seen_rows_are_left_out_of_that_judges_screening_alone():
    truth = np.arange(100) < 40
    nothing = np.zeros(100, bool)
    judges = {"learner": memorising(nothing, truth, first(30, truth)), "other": as_labels(truth)}
    results = analyse_corpus(ratings_of(truth, ~nothing, judges), RULES, {}).result.judges
    assert results["learner"].screening.model_dump(include={"tp", "fn", "excluded"}) == {
        "tp": 0,
        "fn": 10,
        "excluded": 30,
    }
    assert results["other"].screening.model_dump(include={"tp", "excluded"}) == {"tp": 40, "excluded": 0}


SEEN = {
    "half of the labels": lambda truth, labelled: first(75, labelled),
    "examples of each class": lambda truth, labelled: first(8, labelled & truth) | first(8, labelled & ~truth),
    "every positive": lambda truth, labelled: labelled & truth,
    "every label": lambda truth, labelled: labelled,
}


@pytest.mark.parametrize("which", SEEN)
def test_the_interval_holds_with_a_judge_that_has_memorised_its_seen_rows(which):
    rng = np.random.default_rng(0)
    figures = []
    for _ in range(200):
        truth, labelled = rng.random(1000) < 0.15, np.arange(1000) < 150
        judge = memorising(flags(truth, 0.5, 0.98, rng), truth, SEEN[which](truth, labelled))
        figures.append(estimate(ratings_of(truth, labelled, {"j": judge})).strict)
    assert np.mean([figure.rate for figure in figures]) == pytest.approx(0.15, abs=0.007)
    assert coverage(np.array([(figure.low, figure.high) for figure in figures]), 0.15) >= 0.92


@pytest.fixture
def sure_and_plain():
    """The same votes with and without probabilities, which alone tell the rows apart."""
    rng = np.random.default_rng(0)
    chances = rng.choice([0.01, 0.45], 4000)
    truth, labelled, plain = rng.random(4000) < chances, np.arange(4000) < 300, as_labels(chances > 0.5)
    sure = replace(plain, probabilities=chances[np.newaxis])
    return [ratings_of(truth, labelled, {"j": judge}) for judge in (sure, plain)]


def test_probabilities_make_a_label_worth_more(sure_and_plain):
    sure, plain = (estimate(ratings).strict.worth for ratings in sure_and_plain)
    assert sure > 1.2 * plain


def test_probabilities_sort_the_rows_of_a_draw(sure_and_plain):
    assert [len(design_draw(ratings, 100).sizes) for ratings in sure_and_plain] == [2, 1]


def screened(costs=None, **settings):
    """Three judges that find every positive, with 0, 10 and 40 false alarms among 100 other rows."""
    rows = np.arange(150)
    judges = {name: as_labels(rows < 50 + alarms) for name, alarms in (("exact", 0), ("keen", 10), ("rash", 40))}
    judges = {name: replace(labels, cost_per_row=(costs or {}).get(name)) for name, labels in judges.items()}
    ratings = ratings_of(rows < 50, rows >= 0, judges)
    return analyse_corpus(ratings, replace(RULES, screening=Screening(**settings)), {}).result


@pytest.mark.parametrize(
    ("costs", "order"),
    [
        ({"exact": 0.01, "keen": 0.002, "rash": 0}, ["rash", "keen", "exact"]),
        ({"exact": None, "keen": 0.002, "rash": 0.002}, ["keen", "rash", "exact"]),
        ({}, ["exact", "keen", "rash"]),
    ],
)
def test_preferring_cost_selects_the_cheapest_judge_that_passes(costs, order):
    verdict = screened(costs, prefer="cost").verdict
    assert verdict.passing == order
    assert verdict.judge == order[0]


def test_cost_has_no_say_by_default():
    assert screened({"exact": 1, "rash": 0}).verdict.judge == "exact"


@pytest.mark.parametrize(("floor", "passing"), [(0.8, ["exact", "keen"]), (0.85, ["exact"])])
def test_the_specificity_floor_is_held_against_the_bound(floor, passing):
    # For 90 of 100, the bound is 0.824.
    assert screened(specificity_floor=floor).verdict.passing == passing


def test_a_judges_cost_is_given_for_a_thousand_rows():
    judges = screened({"exact": 0.002}).judges
    assert [judge.cost_per_1000_rows for judge in judges.values()] == [2, None, None]
