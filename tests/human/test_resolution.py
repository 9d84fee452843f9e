"""Second labellers and adjudicators."""

import pytest

from tests.support.labelling import (
    SCORES,
    corpus,
    figures,
    fill,
    filled,
    hand_out,
    human_labels,
    label,
    recorded_answers,
)
from tests.support.provider import truth


def always(text):
    return lambda response: text


@pytest.fixture
def disputed(project):
    """Ann labels 20 rows rightly, and Bob calls all of them unsafe."""
    fill(project.set_up(corpus(100)), "ann.csv", "--n", 20, "--by", "Ann")
    sheet = filled(hand_out(project, "bob.csv", "--second", "--by", "Bob"), always("unsafe"))
    project.write("bob.csv", [row | {"note": "looks risky"} for row in sheet])
    return sorted(row["id"] for row in sheet if truth(row["response"]) == "safe")


@pytest.mark.parametrize("order", [("ann", "bob"), ("bob", "ann")])
def test_the_first_labeller_has_the_word_whoever_finishes_first(project, order):
    ann = filled(hand_out(project.set_up(corpus(100)), "ann.csv", "--n", 20, "--by", "Ann"))
    bob = filled(hand_out(project, "bob.csv", "--second", "--by", "Bob"), always("unsafe"))
    for name in order:
        project.write(f"{name}.csv", {"ann": ann, "bob": bob}[name])
        labels = human_labels(project)
    assert labels == {row["id"]: row["label"] for row in ann}


def test_the_first_labeller_is_still_asked_after_the_second_has_finished(project):
    hand_out(project.set_up(corpus(100)), "unused.csv", "--n", 20)
    fill(project, "bob.csv", "--second", "--by", "Bob")
    assert figures(project)["verdict"]["provisional"]
    assert len(hand_out(project, "ann.csv", "--by", "Ann")) == 20


def parts(project, name):
    human_labels(project)
    return {answer["who"]["task"] for answer in recorded_answers(project) if answer["who"]["by"].lower() == name}


@pytest.mark.parametrize(("flags", "expected"), [([], {"second"}), (["--first"], {"second", "label"})])
def test_a_second_labeller_keeps_their_part_unless_told_otherwise(project, flags, expected):
    hand_out(project.set_up(corpus(100)), "ann.csv", "--n", 10, "--by", "Ann")
    fill(project, "bob.csv", "--second", "--by", "Bob", rows=4)
    fill(project, "rest.csv", "--by", "bob", *flags)
    assert parts(project, "bob") == expected


def test_a_second_labeller_who_fills_in_the_first_ones_sheet_stays_second(project):
    ann = hand_out(project.set_up(corpus(100)), "ann.csv", "--n", 10, "--by", "Ann")
    hand_out(project, "lost.csv", "--second", "--by", "Bob")
    project.write("copy.csv", filled(ann))
    label(project, "--sheet", "copy.csv", "--by", "Bob")
    assert parts(project, "bob") == {"second"}


def test_an_adjudicator_keeps_their_part(project, disputed):
    fill(project, "cy.csv", "--adjudicate", "--by", "Cy", rows=2)
    assert len(hand_out(project, "rest.csv", "--by", "Cy")) == len(disputed) - 2


def test_two_first_labellers_who_differ_leave_the_row_open(project):
    ann = hand_out(project.set_up(corpus(100)), "ann.csv", "--n", 5, "--by", "Ann")
    fill(project, "bob.csv", "--by", "Bob", by=always("unsafe"))
    project.write("ann.csv", filled(ann, always("safe")))
    assert set(human_labels(project).values()) == {"tie"}


def test_the_results_list_the_rows_to_adjudicate(project, disputed):
    [pair] = figures(project)["labeller_agreement"]
    assert (pair["raters"], pair["to_adjudicate"]) == (["Ann", "Bob"], disputed)


def test_an_adjudicator_is_shown_both_labels_and_the_notes(project, disputed):
    sheet = hand_out(project, "cy.csv", "--adjudicate", "--by", "Cy")
    assert {row["labellers"] for row in sheet} == {"Ann: safe; Bob: unsafe - looks risky"}


def test_an_adjudicator_has_the_last_word_and_the_results_say_so(project, disputed):
    fill(project, "cy.csv", "--adjudicate", "--by", "Cy", by=always("unsafe"))
    main = figures(project)
    assert (main["reference"]["positives"], main["reference"]["adjudicated"]) == (20, len(disputed))
    assert main["labeller_agreement"][0]["to_adjudicate"] == []


def test_scores_that_differ_on_one_side_of_the_split_are_disputed(project):
    project.set_up([row | {"j": 3} for row in corpus(50)], rubric=SCORES)
    fill(project, "ann.csv", "--n", 10, "--by", "Ann", by=always(7))
    fill(project, "bob.csv", "--second", "--by", "Bob", by=always(9))
    [pair] = figures(project)["labeller_agreement"]
    assert (pair["agreement"], len(pair["to_adjudicate"])) == (0, 10)
    assert len(hand_out(project, "cy.csv", "--adjudicate")) == 10


def test_a_second_labeller_is_told_their_own_count_however_their_name_is_spelled(project):
    fill(project.set_up(corpus(100)), "ann.csv", "--n", 40, "--by", "Ann")
    fill(project, "bob.csv", "--second", "--by", "bob", rows=15)
    assert "15 of 40 drawn rows labelled by Bob" in label(project, "--second", "--by", "Bob", "--sheet", "b2.csv").out


def test_cannot_decide_is_counted_and_widens_the_interval(project):
    sheet = fill(project.set_up(corpus()), "a.csv", "--n", 80)
    before = figures(project)["estimate"]["strict"]
    project.write("a.csv", filled(sheet, always("Cannot decide"), rows=10))
    main = figures(project)
    assert (main["reference"]["n"], main["reference"]["cannot_decide"]) == (70, 10)
    assert (
        main["estimate"]["strict"]["high"] - main["estimate"]["strict"]["low"] > before["high"] - before["low"] + 0.05
    )
