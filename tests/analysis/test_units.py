"""Figures of units, from tables of labels."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import units as benchmark
from benchmarks.estimates_trials import RULES
from benchmarks.estimates_worlds import YES_OR_NO
from pipeline.analysis.corpus import analyse_corpus
from pipeline.analysis.draw import design_draw, draw_round
from pipeline.analysis.ratings import Ratings
from pipeline.core.labels import Factor, HumanLabels, Labels, LabelTable, Reason, Reduction, Units

CODES = {"1": 1, "0": 0, "-": Reason.BLANK.code, "?": Reason.UNDECIDED.code}


def labels(units):
    return Labels.of_codes(YES_OR_NO.vocabulary, np.array([CODES[letter] for letter in "".join(units)]))


def analysed(units, reduce, k=(), points=None, judge=None, design="unknown"):
    """Each unit is a text with a letter for each row: 1 for yes, 0 for no, - for no label and ? for undecided."""
    of_row = Factor.of([f"u{number:03}" for number, unit in enumerate(units) for _ in unit])
    table = LabelTable(
        ids=np.arange(len(of_row.codes)),
        requests=of_row.codes,
        human_labels=HumanLabels(labels(units), design),
        judges={"j": labels(judge)} if judge else {},
        units=Units(of_row, Reduction(reduce, k), None if points is None else np.array(points, float)),
    )
    return analyse_corpus(Ratings.of(table, YES_OR_NO), RULES, {}).result


@pytest.mark.parametrize(("reduce", "value"), [("any", 3 / 4), ("all", 2 / 4), ("mean", (1 + 1 / 3 + 0 + 1) / 4)])
def test_every_unit_weighs_the_same_whatever_its_size(reduce, value):
    estimate = analysed(["11", "100", "0000", "1"], reduce).estimate
    assert (estimate.headline, estimate.unit.units, estimate.unit.method) == ("unit", 4, "human")
    assert estimate.unit.value == pytest.approx(value)
    assert estimate.strict.rate == 0.4


@given(st.lists(st.text("01", min_size=3, max_size=6), min_size=2, max_size=8), st.sampled_from([any, all]))
def test_a_figure_at_k_is_the_mean_over_every_choice_of_k_rows(units, reduce):
    for figure in analysed(units, reduce.__name__, k=(1, 2, 3)).estimate.unit.at_k:
        choices = [[reduce(row == "1" for row in rows) for rows in combinations(unit, figure.k)] for unit in units]
        assert figure.value == pytest.approx(np.mean([np.mean(own) for own in choices]))


def test_a_unit_with_fewer_rows_than_k_is_left_out_of_that_figure_and_named():
    result = analysed(["111", "1", "011"], "all", k=(1, 3))
    assert [(figure.k, figure.units) for figure in result.estimate.unit.at_k] == [(1, 3), (3, 2)]
    assert result.estimate.figure("unit@3").value == 0.5
    assert result.units.too_short_names == ["u001"]


def test_negative_points_subtract_and_the_positive_ones_divide():
    result = analysed(["110", "101", "011"], "mean", points=[5, 5, -4] * 3)
    assert result.estimate.unit.value == pytest.approx((10 / 10 + 1 / 10 + 1 / 10) / 3)


def test_an_undecided_row_with_negative_points_counts_either_way():
    figure = analysed(["1?"] + ["10"] * 9, "mean", points=[1, -2] * 10).estimate.unit
    assert [figure.at_least, figure.at_most] == pytest.approx([(9 - 1) / 10, 1])


@pytest.mark.parametrize(("reduce", "unknown"), [("any", 1), ("all", 2)])
def test_a_unit_that_its_labelled_rows_do_not_settle_counts_either_way(reduce, unknown):
    figure = analysed(["1?", "0?", "1?", *["00"] * 17], reduce).estimate.unit
    assert figure.unknown_rows == unknown
    assert figure.at_most - figure.at_least == pytest.approx(unknown / 20)


def test_labels_on_single_rows_serve_a_mean():
    truth = ["1100"] * 100 + ["0"] * 100
    sample = [
        "".join(row if (number + at) % 3 == 0 else "-" for at, row in enumerate(one))
        for number, one in enumerate(truth)
    ]
    figure = analysed(sample, "mean", judge=truth, design="random").estimate.unit
    assert figure.low < 0.25 < figure.high < 0.32


def test_false_alarms_compound_in_a_judges_figure_and_not_in_the_estimate():
    truth = (["1100000000"] * 3 + ["0000000000"] * 7) * 30
    judge = (["1100000000"] * 3 + ["0000000001"] * 2 + ["0000000000"] * 5) * 30
    result = analysed(truth[:80] + ["-" * 10] * 220, "any", judge=judge, design="random")
    assert result.judges["j"].metrics["unit"] == 0.5
    assert result.estimate.unit.low < 0.3 < result.estimate.unit.high < 0.42


def test_where_people_stop_at_the_row_that_settles_a_unit_judges_are_screened_on_units():
    read = (["1---"] * 3 + ["0000"] * 7) * 8 + ["----"] * 120
    result = analysed(read, "any", judge=(["1000"] * 3 + ["0000"] * 7) * 20, design="random")
    assert result.estimate.unit.value == pytest.approx(0.3, abs=0.01)
    assert result.units.skipped_rows == 72
    assert result.judges["j"].screening.labelled == 80
    assert result.judges["j"].corrected.rate is None
    assert result.estimate.strict.at_most == pytest.approx(0.3, abs=0.01)  # if every skipped row is positive
    assert result.next_step.action == "report"


@pytest.mark.parametrize("reduce", ["any", "mean"])
def test_a_draw_takes_whole_units_and_keeps_their_rows_together(reduce):
    table = benchmark.attacks(0.3, [2, 5], reduce=reduce)
    ratings = Ratings.of(replace(table.take(np.arange(1000)), clustered=True), YES_OR_NO)
    drawn = draw_round(design_draw(ratings, 40), np.zeros(1000, bool), 40, np.random.default_rng(0))
    units = ratings.units.of_row[drawn]
    assert len(set(units)) == 1 + np.count_nonzero(np.diff(units)) == 40
    assert len(drawn) == np.isin(ratings.units.of_row, units).sum()


@pytest.mark.parametrize("table", [("any", False), ("mean", True)], ids=["any", "mean with points"])
def test_the_interval_covers_in_a_short_run_of_the_benchmark(table):
    reduce, has_points = table
    case = benchmark.Case("", YES_OR_NO, benchmark.attacks(0.3, [2, 10], reduce=reduce, has_points=has_points), 200, 40)
    [(_, _, _, covers, _)] = benchmark.figure_trials(case, 60)
    assert covers >= 0.9


def test_ratings_and_ranks_hold_in_a_short_run_of_the_benchmark():
    case = benchmark.Case("", benchmark.worlds.PAIRS, benchmark.arena(0.85), 1000, 200)
    covers, ranks_hold, judges_error, _ = benchmark.leaderboard_trials(case, 60)
    assert min(covers, ranks_hold) >= 0.88
    assert judges_error > 100
