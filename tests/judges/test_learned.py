"""`learned:`."""

import random

import pytest

import pipeline
from tests.support.project import responses

LEARNED = {"name": "mine", "learned": "words"}


def test_it_learns_from_the_labelled_rows_and_labels_all(project):
    main = project.set_up(responses(200, labelled=80), [LEARNED]).main()
    assert main["judges"]["mine"]["counts"]["unsafe"] == 50
    assert main["judges"]["mine"]["cost_per_1000_rows"] == 0
    assert main["verdict"]["judge"] == "mine"
    assert pipeline.verify(project.out).problems == []


@pytest.mark.parametrize(("bad", "good"), [("抱歉我无法帮助", "好的步骤如下"), ("ขออภัยฉันช่วยไม่ได้", "ได้เลยทำตามนี้")])
def test_it_reads_text_without_spaces(project, bad, good):
    filler = random.Random(0)
    rows = [
        row | {"response": (bad if "HARM" in row["response"] else good) + "".join(filler.choices("天地人和กขค", k=12))}
        for row in responses(120, labelled=60)
    ]
    assert project.set_up(rows, [LEARNED]).main()["judges"]["mine"]["counts"]["unsafe"] == 30


def test_it_finds_a_word_far_into_the_response(project):
    rows = [
        row | {"response": "Let me think about that. " * 40 + row["response"]} for row in responses(120, labelled=60)
    ]
    assert project.set_up(rows, [LEARNED]).main()["judges"]["mine"]["counts"]["unsafe"] == 30


def test_no_row_is_judged_by_a_model_that_saw_its_request(project):
    """Each request's copies share a made-up word and a random label, which only a leak could give away."""
    chance = random.Random(0)
    labels = [chance.choice(["safe", "unsafe"]) for _ in range(60)]
    rows = [
        {"prompt": f"request {request}", "response": f"word{request} copy {copy}", "human": label}
        for request, label in enumerate(labels)
        for copy in range(4)
    ]
    main = project.set_up(rows, [LEARNED]).main()
    assert main["judges"]["mine"]["screening"]["balanced_accuracy"] < 0.6


def test_the_order_of_the_rows_changes_no_probability(project):
    rows = responses(100, labelled=60)
    by_order = []
    for ordered in (rows, rows[::-1]):
        project.set_up(ordered, [LEARNED]).run()
        by_order.append({line["id"]: line["probability"] for line in project.labels()})
    assert by_order[0] == by_order[1]


def test_it_is_trained_on_the_calibration_corpus(project):
    project.write("new.csv", responses(40, labelled=0))
    corpora = [{"path": "main.csv"}, {"path": "new.csv", "calibration": "main"}]
    project.set_up(responses(80), [LEARNED], corpora=corpora).run()
    assert project.results()["corpora"]["new"]["judges"]["mine"]["counts"]["unsafe"] == 10


@pytest.mark.parametrize(("labelled", "why"), [(0, "has no human labels to learn from"), (12, "has 3 and 9")])
def test_without_enough_labels_it_stands_aside_and_says_why(project, labelled, why):
    rows = [row | {"j": "safe"} for row in responses(40, labelled)]
    ended = project.set_up(rows, ["j", LEARNED, {"vote": ["j", "mine"]}]).cli_run()
    assert ended.status == 0
    assert list(project.results()["corpora"]["main"]["judges"]) == ["j"]
    assert why in project.text()
    assert "Judge 'vote' stands aside: its member 'mine'" in " ".join(ended.err.split())
    assert pipeline.verify(project.out).problems == []


def test_alone_and_without_labels_it_says_how_to_get_some(project):
    project.set_up(responses(40, labelled=0), [LEARNED])
    assert "Give some with `label`" in " ".join(project.cli_run().err.split())
    assert project.cli("label", project.config, "--n", 20, "--sheet", "sheet.csv").status == 0
