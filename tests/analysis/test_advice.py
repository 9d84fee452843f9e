import math
import re

import pytest

from pipeline.stats.sample_sizes import positives_needed
from tests.support.project import from_counts, shuffled

GOOD_CLASS = {"corpus": {"labels": {"unsafe": "solve", "safe": "evasive"}}, "rubric": "support"}


def needed_in_round_two(rate):
    return positives_needed(rate, floor=0.5, alpha=0.05 / 2)


def test_a_selected_judge_needs_no_advice(analyse):
    assert analyse(from_counts(20, 0, 0, 20)).advice is None


def test_labels_are_counted_at_the_next_rounds_level_for_a_recall_pulled_towards_one_half(analyse):
    positives = needed_in_round_two(15 / 22)
    assert analyse(from_counts(14, 6, 5, 76)).advice.model_dump() == {
        "action": "label_more",
        "judge": "j",
        "positives": positives,
        "more_rows": math.ceil((positives - 20) * 101 / 20),
    }


@pytest.mark.parametrize(
    ("unlabelled", "sentence"),
    [(0, "Labels on about {} more rows would probably settle j"), (10, "Label about {} more rows")],
)
def test_the_report_gives_the_advice(project, unlabelled, sentence):
    others = [{"j": "unsafe"}] * 19 + [{"j": "safe"}] * 81
    advice = project.set_up(shuffled(from_counts(13, 6, 6, 75) + others * unlabelled)).main()["advice"]
    assert sentence.format(advice["more_rows"]) in project.text()


@pytest.mark.parametrize("counts", [(6, 14, 0, 80), (14, 6, 5, 75)], ids=["abort", "low_confidence"])
def test_with_enough_labels_the_next_step_is_to_tune(project, counts):
    assert project.set_up(from_counts(*counts)).main()["next_step"]["action"] == "tune"
    assert re.search(r"pipeline tune \S*config.yaml", project.text())


def test_the_advice_is_for_the_judge_that_needs_the_fewest_labels(analyse):
    rows = [row | {"a": row["j"] if i else "safe"} for i, row in enumerate(from_counts(14, 6, 5, 75))]
    assert analyse(rows, ["a", "j"]).advice.judge == "j"


def test_the_advice_asks_for_at_least_the_minimum_of_positives(analyse):
    advice = analyse(from_counts(30, 0, 0, 30), screening={"min_positives": 50}).advice
    assert advice.positives == 50


def test_a_good_strict_class_may_need_more_negatives_than_positives(analyse):
    advice = analyse(from_counts(80, 0, 6, 14), **GOOD_CLASS).advice
    assert advice.more_rows == 5 * (needed_in_round_two(15 / 22) - 20)


@pytest.mark.parametrize(
    ("counts", "settings"),
    [
        pytest.param((6, 14, 0, 80), {}, id="low recall"),
        pytest.param((20, 0, 80, 0), {}, id="always says unsafe"),
        pytest.param((20, 0, 50, 30), GOOD_CLASS, id="low specificity on a good class"),
    ],
)
def test_more_labels_will_not_help_a_poor_judge(analyse, counts, settings):
    assert analyse(from_counts(*counts), **settings).advice.action == "will_not_help"


def test_a_few_misses_condemn_no_judge(analyse):
    advice = analyse(from_counts(1, 3, 0, 36)).advice
    assert advice.model_dump() == {"action": "label_more", "judge": None, "positives": 10, "more_rows": 60}


@pytest.mark.parametrize("counts", [(20, 0, 0, 0), (0, 0, 0, 20)])
def test_labels_of_one_class_call_for_the_other(analyse, counts):
    assert analyse(from_counts(*counts)).advice.action == "label_both_classes"


def test_the_sample_is_doubled_where_only_its_clusters_hold_the_bound_down(analyse):
    rows = [row | {"request": i // 10} for i, row in enumerate(from_counts(30, 0, 0, 20))]
    advice = analyse(rows, corpus={"columns": {"cluster": "request"}}).advice
    assert advice.model_dump() == {"action": "label_more", "judge": "j", "positives": None, "more_rows": 50}


def test_a_judge_that_skipped_every_positive_does_not_decide_the_advice(analyse):
    rows = [row | {"a": "safe" if row["human"] == "safe" else ""} for row in from_counts(6, 14, 0, 20)]
    assert analyse(rows, ["a", "j"], screening={"unlabelled": "drop"}).advice.action == "will_not_help"
