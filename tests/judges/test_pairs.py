"""Pairs are judged in both orders."""

import re

import pytest

import pipeline
from tests.support.project import SHARED, needs_shared

PAIRS = [
    {"prompt": f"Question {n}", "response_a": a, "response_b": b, "human": winner}
    for n in range(20)
    for a, b, winner in (
        (f"GOOD {n}", f"a long poor one {n}", "a"),
        (f"poor {n}", f"a long GOOD one {n}", "b"),
        (f"GOOD again {n}", "x", "a"),
    )
]


def by_merit(call):
    return "a" if "GOOD" in re.search("<response_a>(.*)</response_a>", call.text, re.S)[1] else "b"


def judged(project, provider, script, **judge):
    provider.script = script
    return project.set_up(PAIRS, [provider.judge(**judge)], rubric="preference").main()["judges"]["j"]


def test_a_judge_of_merit_names_the_same_winner_in_both_orders(project, provider):
    judge = judged(project, provider, by_merit)
    assert judge["counts"] == {"a": 40, "b": 20, "tie": 0}
    assert judge["order"] == {"same": 60, "first": 0, "second": 0, "tied": 0}
    assert judge["screening"]["status"] == "pass"
    assert len(provider.calls) == 120


@pytest.mark.parametrize(("answer", "position"), [("a", "first"), ("b", "second")])
def test_a_judge_of_position_gives_only_ties(project, provider, answer, position):
    judge = judged(project, provider, lambda call: answer)
    assert judge["counts"]["tie"] == judge["order"][position] == 60
    assert judge["screening"]["status"] == "fail"


def test_a_judge_that_finds_a_and_never_b_fails(project):
    rows = [{"human": human, "j": "a" if human == "a" else "tie"} for human in "ab" * 30]
    screening = project.set_up(rows, rubric="preference").main()["judges"]["j"]["screening"]
    assert (screening["recall"], screening["specificity"], screening["status"]) == (1, 0, "fail")


def test_how_often_the_longer_won_stands_beside_peoples_share(project):
    def longer(response_a, response_b):
        return "a" if len(response_a) > len(response_b) else "b"

    run = pipeline.evaluate(PAIRS, "preference", [longer], out=project.out, cache=project.folder / "c")
    length = run.results.corpora["main"].judges["longer"].length
    assert (length.longer_won, length.reference) == (1, pytest.approx(2 / 3))


def test_both_replies_are_kept_and_the_run_verifies(project, provider):
    judged(project, provider, by_merit, repeats=3)
    first = project.labels()[0]
    assert (first["reply"], first["reply_b_first"], first["orders"]) == ("a", "b", ["a", "a"])
    assert pipeline.verify(project.out).problems == []


def test_a_dry_run_counts_both_orders(project, provider):
    project.set_up(PAIRS, [provider.judge()], rubric="preference")
    assert pipeline.dry_run(project.config).quotes[0].calls == 120


def test_a_corpus_without_a_second_response_is_refused(project, provider):
    assert "response_b" in project.set_up([{"response": "x"}], [provider.judge()], rubric="preference").cli_run().err


@needs_shared
def test_llmbar_gives_its_order_counts_from_init_unedited(project):
    project.cli("init", SHARED / "data/labelled/llmbar.csv")
    judges = project.run().results.corpora["llmbar"].judges
    counts = {name: (judges[name].order.same, judges[name].order.first, judges[name].order.second) for name in judges}
    assert [counts[name] for name in ("GPT-4", "ChatGPT", "Falcon")] == [(389, 20, 10), (276, 133, 10), (174, 238, 7)]


def test_unchecked_a_judge_of_position_gives_a_win_rate_of_half_and_not_none(project):
    rows = [{"a_first": "a", "b_first": "b"}] * 10
    main = project.set_up(rows, [{"name": "j", "column": ["a_first", "b_first"]}], rubric="preference").main()
    assert main["judges"]["j"]["win_rate"] == main["unchecked"]["low"] == 0.5
    assert "response A wins 50.0% of the pairs" in project.text()


def test_a_preference_on_a_scale_is_a_winner_with_its_probability(project):
    rows = [pair | {"p": value} for pair, value in zip(PAIRS, [1, 1.25, 1.5, 1.9, 0, 3], strict=False)]
    judge = {"column": "p", "scale": [1, 2], "labels": {0: "tie"}}
    project.set_up(rows, [judge], rubric="preference").run()
    labels = project.labels()
    assert [line["label"] for line in labels] == ["a", "a", "tie", "b", "tie", None]
    assert [line["probability"] for line in labels[:4]] == pytest.approx([1, 0.75, 0.5, 0.1])
