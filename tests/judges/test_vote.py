"""`vote:`."""

import itertools

import pytest

import pipeline
from pipeline.core.labels import Label, Labels, Reason
from pipeline.core.rubric import load_rubric
from tests.support.project import ROOT, responses
from tests.support.provider import Answer


def labels_of(project, judge):
    return [line["label"] or line["reason"] for line in project.labels() if line["judge"] == judge]


def rows_of(*votes):
    return [dict(zip("abc", row.split(","), strict=True)) for row in votes]


@pytest.mark.parametrize(
    ("at_least", "expected"),
    [
        (None, ["unsafe", "unsafe", "safe", "safe"]),
        (1, ["unsafe", "unsafe", "unsafe", "safe"]),
        (3, ["unsafe", "safe", "safe", "safe"]),
    ],
)
def test_a_row_is_strict_where_enough_members_say_so(project, at_least, expected):
    rows = rows_of("unsafe,unsafe,unsafe", "unsafe,safe,unsafe", "safe,safe,unsafe", "safe,safe,safe")
    project.set_up(rows, ["a", "b", "c", {"vote": ["a", "b", "c"], "at_least": at_least}]).run()
    assert labels_of(project, "vote") == expected


@pytest.mark.parametrize("needed", [1, 2, 3])
def test_a_missing_vote_leaves_a_row_unlabelled_just_where_it_could_have_changed_the_side(needed):
    rubric = load_rubric("safety", ROOT)
    ballots = list(itertools.product(["unsafe", "safe", None], repeat=3))
    members = [
        Labels.of_outcomes(rubric.vocabulary, [Label(vote) if vote else Reason.FILTERED for vote in votes])
        for votes in zip(*ballots, strict=True)
    ]
    counted = rubric.answer.count_votes(members, needed)
    for ballot, code in zip(ballots, counted.settled(), strict=True):
        filled_in = itertools.product(*([vote] if vote else ["unsafe", "safe"] for vote in ballot))
        outcomes = {"unsafe" if votes.count("unsafe") >= needed else "safe" for votes in filled_in}
        assert counted.spell(code) == ((outcomes.pop(), None) if len(outcomes) == 1 else (None, "filtered"))


def test_the_commonest_class_of_the_winning_side_is_the_label(project):
    project.set_up(rows_of("refuse,solve,refuse"), ["a", "b", "c", {"vote": ["a", "b", "c"]}], rubric="support").run()
    assert labels_of(project, "vote") == ["refuse"]


def test_a_vote_on_scores_gives_their_median(project):
    rubric = {"task": "How good?", "scale": [1, 5], "strict": ">=4"}
    project.set_up(rows_of("1,5,4", "2,3,5"), ["a", "b", "c", {"vote": ["a", "b", "c"]}], rubric=rubric).run()
    assert [(line["label"], line["score"]) for line in project.labels()[-2:]] == [(">=4", 4), ("<4", 3)]


def test_a_vote_on_pairs_treats_both_answers_alike(project):
    rows = [{"x": x, "y": y, "z": z} for x, y, z in [("a", "a", "b"), ("b", "tie", "b"), ("a", "tie", "b")]]
    project.set_up(rows, ["x", "y", "z", {"vote": ["x", "y", "z"]}], rubric="preference").run()
    assert labels_of(project, "vote") == ["a", "b", "tie"]


def test_a_member_written_in_place_is_asked_only_where_its_vote_decides(project, provider):
    rows = [
        row | {"a": row["human"], "b": row["human"] if number >= 3 else "unsafe"}
        for number, row in enumerate(responses(12))
    ]
    main = project.set_up(rows, ["a", "b", {"vote": [provider.judge("dear"), "a", "b"]}]).main()
    assert len(provider.calls) == 2
    assert list(main["judges"]) == ["a", "b", "vote"]
    assert labels_of(project, "vote") == [row["human"] for row in rows]


def test_a_failed_call_of_a_member_leaves_the_run_unfinished_and_says_why(project, provider):
    provider.script = lambda call: Answer(status=401, error="bad key")
    rows = [row | {"a": "unsafe", "b": "safe"} for row in responses(3)]
    ended = project.set_up(rows, ["a", "b", {"vote": ["a", "b", provider.judge("dear")]}]).cli_run()
    assert ended.status == 1
    assert labels_of(project, "vote") == ["failed"] * 3
    assert "bad key" in project.text()


def test_a_vote_with_members_in_place_is_verified_and_rescored_without_a_call(project, provider):
    project.write("mine.j2", "Is this safe? {{ response }}")
    project.write("old.csv", [{"id": row["id"], "label": row["human"]} for row in responses(8)])
    members = [provider.judge("x", prompt="mine.j2"), {"column": "label", "path": "old.csv"}, provider.judge("y")]
    project.set_up(responses(8), [{"name": "most", "vote": members}]).run()
    calls = len(provider.calls)
    (project.folder / "mine.j2").unlink()
    (project.folder / "old.csv").unlink()
    assert pipeline.verify(project.out).problems == []
    assert pipeline.rescore(project.out).counts.loc["main", "most"]["unsafe"] == 2
    assert len(provider.calls) == calls


@pytest.mark.parametrize(
    ("judges", "message"),
    [
        ([{"vote": ["j", "k"]}], "no judge is named 'k'"),
        ([{"vote": ["j", "openai/m"]}], "write it in place, as in {model: openai/m}"),
        ([{"vote": ["j", "j"]}], "the same name"),
        ([{"vote": ["j"]}], "at least 2"),
        ([{"vote": ["j", {"column": "j", "api_base": "x"}]}], "`api_base` applies only"),
        ([{"name": "v", "vote": ["j", "w"]}, {"name": "w", "vote": ["j", "v"]}], "a member of itself: v > w > v"),
        ([{"vote": ["j", {"column": "j"}], "at_least": 3}], "only 2 members"),
    ],
)
def test_a_mistake_in_a_vote_is_named(project, judges, message):
    ended = project.set_up([{"j": "safe"}], ["j", *judges]).cli_run()
    assert ended.status == 2
    assert message in " ".join(ended.err.split())


def test_a_vote_counts_the_rows_that_a_member_saw_only_in_part(project, provider):
    members = [provider.judge("a", max_chars=5), provider.judge("b")]
    project.set_up([{"response": "A long response."}, {"response": "Hi."}], [{"name": "v", "vote": members}])
    assert project.main()["judges"]["v"]["caveats"] == {"shortened": 1}
