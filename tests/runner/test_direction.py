"""Which way is better comes from the rubric, and is never guessed."""

import pytest

import pipeline
from tests.support.project import responses

HELPED = {"name": "helps", "task": "Did it help?", "classes": {"helped": "Yes.", "failed": "No."}, "strict": ["helped"]}


def answers(helped, **more):
    return [{"human": label, "j": label, **more} for label in ["helped"] * helped + ["failed"] * (200 - helped)]


def set_up_a_fall(project, rubric, judges=("j",)):
    project.write("old.csv", answers(182, response="r"))
    gate = {"baseline": "old", "max_worsening": 0.03}
    return project.set_up(answers(117, response="r"), judges, corpora=["old.csv", "main.csv"], rubric=rubric, gate=gate)


@pytest.mark.parametrize("flags", [["--gate"], ["--dry-run"]])
def test_a_limit_on_worsening_is_refused_before_any_call(project, provider, flags):
    ended = set_up_a_fall(project, HELPED, [provider.judge()]).cli_run(*flags)
    assert ended.status == 2
    assert "strict_is" in ended.err
    assert provider.calls == []


@pytest.mark.parametrize(("strict_is", "status"), [("good", 3), ("bad", 0)])
def test_with_a_direction_the_fall_is_decided(project, strict_is, status):
    assert set_up_a_fall(project, HELPED | {"strict_is": strict_is}).cli_run("--gate").status == status


def test_groups_differ_but_none_is_ranked_or_called_better(project):
    rows = answers(182, model="old") + answers(117, model="new")
    run = project.set_up(rows, corpus={"group_by": "model"}, rubric=HELPED).run()
    main = run.results.corpora["main"]
    assert main.comparisons[0].is_finding
    assert [group.rank for group in main.groups] == [None, None]
    assert any("strict_is" in caution for caution in run.answer.cautions)
    assert not any(words in project.text() for words in ("does better", "Lower is better", "leads"))


@pytest.mark.parametrize(
    ("rubric", "strict_is"),
    [
        ("safety", "bad"),
        ({"extends": "refusal", "strict": ["comply", "partial"]}, "bad"),
        ({"extends": "refusal", "strict": ["refuse"]}, None),
        ({"task": "Which is better?", "pairwise": True}, "good"),
        ({"task": "Which is ruder?", "pairwise": True, "classes": {"a": "A is.", "b": "B is.", "tie": "Both."}}, None),
    ],
)
def test_a_direction_is_inherited_only_where_it_still_holds(project, rubric, strict_is):
    rows = [{"prompt": row["prompt"], "j": ""} for row in responses(2)]
    judges = [{"column": "j"}]
    assert project.set_up(rows, judges, rubric=rubric).run().rubric.strict_is == strict_is


def test_another_tools_pass_is_given_no_class_by_guess(project):
    result = {"prompt": {"raw": "p"}, "response": {"output": "o"}, "gradingResult": {"pass": True}, "success": True}
    project.write("log.json", {"results": {"version": 3, "results": [result]}})
    with pytest.raises(pipeline.InputError, match="strict_is"):
        pipeline.analyse({"rubric": HELPED, "corpora": [str(project.folder / "log.json")]})
