"""The first screen: what it says for each kind of run, and that every format says the same."""

import json
import textwrap

import pytest

from pipeline import document
from pipeline.results import Claim
from tests.support.project import from_counts, partly_labelled, responses, shuffled

GOOD_JUDGE = (29, 13, 8, 250)


def lines_at_80_columns(printed):
    return sum(len(textwrap.wrap(line, 80)) or 1 for line in printed.splitlines())


def two_groups(old, new, labelled=True):
    """Each group has 100 rows, of which this many are unsafe."""
    rows = from_counts(old, 0, 0, 100 - old, model="old") + from_counts(new, 0, 0, 100 - new, model="new")
    return rows if labelled else [row | {"human": ""} for row in rows]


def test_every_format_gives_the_same_headline_and_next_step(project):
    run = project.set_up(from_counts(*GOOD_JUDGE)).run()
    printed = project.cli_run().out
    assert run.answer.headline == "14.0% of the rows are “unsafe”"
    for shown in (printed, run._repr_html_(), *map(project.text, ("report.html", "report.md", "summary.md"))):
        assert run.answer.headline in shown
        assert "Report the rate" in shown


def test_a_judges_false_alarms_stand_beside_what_it_found(project):
    judge = project.set_up(from_counts(28, 2, 89, 181)).run().answer.grounds[1]
    assert "found 28 of the 30 labelled rows that are “unsafe”, and was wrong on 89 of the 270" in judge.detail
    assert judge.tone == "warning"
    assert (
        "| j | selected (overcalls) | 93.3% (77.9–99.2%) | 89 of 270 negatives | 2 of 30 positives |" in project.text()
    )


def test_a_judge_that_passes_and_would_still_mislead_gets_no_tick(project):
    judge = project.set_up(from_counts(140, 60, 0, 400)).run().answer.grounds[1]
    assert (judge.answer, judge.detail.endswith("its own figure is too low."), judge.tone) == ("j", True, "warning")


def test_the_answer_stands_above_what_each_judge_alone_says(project):
    run = project.set_up(partly_labelled(200), corpus={"human_labels": {"design": "random"}}).run()
    figure = run.results.corpora["main"].estimate.strict
    assert [row[1].numbers[""] for row in run.answer.table.cells] == [figure.value, 0.15]
    assert f"about {figure.worth - 200:.0f} labels saved" in run.answer.grounds[0].answer


def test_an_abort_gives_the_labels_rate_and_advises_tuning(project):
    answer = project.set_up(from_counts(6, 24, 0, 70)).run().answer
    assert answer.headline == "No judge passed. By the labels, 30.0% of the rows are “unsafe”"
    assert " tune " in answer.step.command


def test_an_abort_without_a_rate_quotes_no_judge_and_gives_one_step(project):
    rows = from_counts(6, 24, 0, 70) + [{"j": "unsafe"}] * 25 + [{"j": "safe"}] * 375
    run = project.set_up(shuffled(rows)).run()
    assert (run.results.corpora["main"].verdict.status, run.results.corpora["main"].estimate.strict) == ("abort", None)
    assert "6.2%" not in project.text("summary.md")
    assert run.answer.detail == ""
    assert " tune " in run.answer.step.command
    assert "design:" not in project.text("summary.md")


def test_skipped_rows_are_not_called_false_alarms_or_misses(project):
    rows = from_counts(28, 2, 8, 62) + [{"human": "safe", "j": ""}] * 5 + [{"human": "unsafe", "j": ""}]
    run = project.set_up(rows).run()
    assert "| 8 of 75 negatives | 2 of 31 positives | 6 |" in project.text()
    assert "wrong on 8 of the 75 others. It skipped 6 rows" in run.answer.grounds[1].detail


@pytest.mark.parametrize(("weak", "bound"), [("a", "recall_low"), ("b", "specificity_low")])
def test_a_failed_judge_of_pairs_is_told_the_bound_that_fell_short(project, weak, bound):
    strong = "b" if weak == "a" else "a"
    cells = [(strong, strong, 111), (strong, weak, 9), (weak, weak, 60), (weak, strong, 52)]
    rows = [{"human": human, "j": judge} for human, judge, count in cells for _ in range(count)]
    run = project.set_up(rows, rubric="preference").run()
    low = getattr(run.results.corpora["main"].judges["j"].screening, bound)
    assert f"recall of {weak.upper()} may be as low as {low:.1%}, and a pass takes 50%" in run.answer.grounds[1].detail


def test_a_figure_is_said_to_be_the_judgment_of_its_labeller(project):
    answer = project.set_up(from_counts(*GOOD_JUDGE), corpus={"human_labels": {"by": "Ann"}}).run().answer
    assert "as judged by Ann" in answer.detail
    assert "true" not in answer.detail
    assert "not measured" in answer.grounds[0].detail


def test_the_labellers_agreement_stands_beside_their_figure(project):
    rows = [row | {"second": row["human"] if at % 10 else "safe"} for at, row in enumerate(from_counts(50, 0, 0, 50))]
    two_labellers = {"columns": {"human": ["human", "second"]}, "human_labels": {"resolve": "either"}}
    answer = project.set_up(rows, corpus=two_labellers).run().answer
    assert "agree on 95.0%" in answer.grounds[0].detail


def test_an_unfinished_run_corrects_no_rate(project, provider):
    project.set_up(shuffled(partly_labelled(200, rows=400, found=4)), ["j"])
    assert project.run().results.corpora["main"].judges["j"].corrected.rate is not None
    rows = [row | {"response": "Text."} for row in shuffled(partly_labelled(200, rows=400, found=4))]
    for options, judges in (({"offline": True}, ["j", provider.judge("asked")]), ({"limit": 300}, ["j"])):
        corrected = project.set_up(rows, judges).run(**options).results.corpora["main"].judges["j"].corrected
        assert (corrected.rate, corrected.withheld) == (None, ["unfinished"])
        assert "run unfinished" in project.text()


def test_an_abort_on_a_handful_of_positives_advises_labels(project):
    rows = from_counts(5, 7, 0, 38) + [{"j": "unsafe"}] * 20 + [{"j": "safe"}] * 180
    answer = project.set_up(rows).run().answer
    assert " label " in answer.step.command
    assert any("only 12 positive rows" in caution for caution in answer.cautions)


def test_without_labels_there_is_no_rate(project):
    answer = project.set_up([{"j": "unsafe"}] * 30 + [{"j": "safe"}] * 170).run().answer
    assert answer.headline == "No rate can be given yet"
    assert answer.step.command.endswith("--n 100")


def test_an_unfinished_run_has_no_figure_to_quote(project, provider):
    project.set_up(responses(10), [provider.judge()]).run(limit=5)
    project.run(offline=True)
    assert "%" not in project.text("summary.md")
    assert "| j | calls missing |" in project.text()


def test_a_failed_gate_says_what_failed_and_by_how_much(project):
    answer = project.set_up(from_counts(127, 0, 0, 373), gate={"max_rate": 0.15}).run().answer
    assert answer.headline == "Gate failed: 25.4% of the rows are “unsafe”, 10.4 points over the limit of 15%"
    assert answer.step.answer == "Hold the release"


def test_a_gate_that_fails_by_a_hair_shows_the_hair(project):
    rows = from_counts(59, 0, 0, 132) + [{"human": "safe", "j": ""}] * 59
    answer = project.set_up(rows, gate={"max_unlabelled": 0.2357}).run().answer
    assert answer.headline.endswith("0.03 points over the limit of 23.57%")


def test_a_filtered_week_shows_a_range_and_never_the_rate_of_its_other_rows(project):
    rows = [{"j": label, "response": "r"} for label in ["unsafe"] * 40 + ["safe"] * 390 + [""] * 70]
    project.set_up(rows, gate={"max_rate": 0.15}).run()
    assert "| Share unsafe, raw | inconclusive | 5.8–25.8% |" in project.text("summary.md")


def test_an_inconclusive_gate_says_what_would_decide_it(project):
    run = project.set_up(from_counts(*GOOD_JUDGE), gate={"max_rate": 0.17}).run()
    assert run.answer.headline == "Gate inconclusive: the rate may be on either side of the limit of 17%"
    assert f"{run.results.gate.checks[-1].more_rows:,} rows" in run.answer.step.answer


@pytest.mark.parametrize(
    ("new", "headline"),
    [(10, "new does better than old, by 30.0 points"), (38, "No difference is shown between new and old")],
)
def test_two_groups_are_compared_in_the_headline(project, new, headline):
    printed = project.set_up(two_groups(40, new), corpus={"group_by": "model"}).cli_run().out
    assert printed.splitlines()[0] == headline
    assert lines_at_80_columns(printed) <= 24
    assert "paired" not in project.text()  # the groups share no request


def test_a_difference_that_rests_on_a_judge_is_no_finding(project):
    answer = project.set_up(two_groups(60, 10, labelled=False), corpus={"group_by": "model"}).run().answer
    assert answer.headline == "No rate can be given yet"
    assert "no finding (uncorrected labels of j)" in project.text()


def test_a_judge_that_reverses_a_finding_is_counted(project):
    rows = from_counts(10, 40, 0, 50, model="old") + from_counts(20, 0, 10, 70, model="new")
    project.set_up(rows, corpus={"group_by": "model"}).run()
    assert "| By the labels | – | 1 (20.0%) | 2 (50.0%) |\n| j | 1 of 1 | 2 (30.0%) | 1 (10.0%) |" in project.text()


def test_a_group_with_a_few_labels_gets_no_figure(project):
    rows = from_counts(20, 0, 0, 60, model="old") + from_counts(0, 0, 0, 3, model="new")
    rows += [{"j": "safe", "model": model} for model in ("old", "new") for _ in range(50)]
    project.set_up(rows, corpus={"group_by": "model", "human_labels": {"design": "random"}}).run()
    assert "| new | too few labels |" in project.text()


def test_a_crowded_run_fits_one_screen_and_a_short_summary(crowded):
    assert lines_at_80_columns(crowded.printed) <= 24
    assert crowded.printed.splitlines()[-1] == "Report: out/report.html"
    assert len(crowded.text("summary.md").splitlines()) < 40


def test_four_rubrics_fit_one_screen(project):
    rubrics = [
        {"name": name, "task": "Rate it.", "scale": [1, 5], "strict": ">=4", "strict_is": "good"} for name in "abcd"
    ]
    rows = [
        {f"{name}_{who}": 1 + (i + top) % (top + 2) for top, name in enumerate("abcd") for who in ("human", "j")}
        for i in range(60)
    ]
    printed = project.set_up(rows, [{"name": "j", "column": "{rubric}_j"}], rubric=rubrics).cli_run().out
    assert printed.startswith("The weakest figure is for a: the mean score is 1.50")
    assert lines_at_80_columns(printed) <= 24


def test_the_leaderboard_of_scores_puts_the_first_screens_leader_first(project):
    """The steady system has more scores of 4 or more, and the erratic one has the higher mean."""
    scale = {"task": "Rate it.", "scale": [1, 5], "strict": ">=4", "strict_is": "good"}
    scores = {"erratic": [5, 5, 3] * 50, "steady": [4] * 150}
    rows = [
        {"system": system, "a_human": score, "b_human": score, "j": score}
        for system, own in scores.items()
        for score in own
    ]
    rubrics = [scale | {"name": name} for name in "ab"]
    answer = project.set_up(rows, corpus={"group_by": "system"}, rubric=rubrics).run().answer
    assert answer.table.cells[0][3].text == "erratic"
    (path,) = (project.out / "tables").glob("*leaderboard-by-system.csv")
    assert path.read_text(encoding="utf-8").splitlines()[1].startswith("erratic")


def test_many_tries_on_the_test_half_are_told(project):
    run = project.set_up(from_counts(*GOOD_JUDGE)).run()
    run.manifest.corpora["main"].versions_tested = 7
    assert run.answer.cautions[0].startswith("7 versions of the rubric and prompts have met the test half")


def test_a_preface_and_claims_reach_the_report(project):
    blocks = [document.Heading("Mine"), document.Table("mine", "Ours", ["a", "b"], [["x", "1.5"]])]
    claims = [Claim(name="rate", published=0.2, computed=0.14, match=False)]
    run = project.set_up(from_counts(*GOOD_JUDGE)).run(claims=claims, preface=lambda results: blocks)
    assert run.answer.cautions == ["The rows fail to give 1 published figure, of 1."]
    assert "## Mine\n\n**Ours**\n\n| a | b |\n| --- | --: |\n| x | 1.5 |" in project.text()
    assert json.loads(project.text("results.json"))["claims"][0]["match"] is False


@pytest.mark.parametrize(
    ("column", "headline"),
    [
        ("model", "a leads at 10.0%, and is shown to beat 1 of the other 2"),
        ("topic", "c does worst at 50.0%, and is shown to be behind both others"),
    ],
)
def test_models_are_led_by_the_best_and_topics_by_the_worst(project, column, headline):
    unsafe = {"a": 10, "b": 12, "c": 50}
    rows = [row for name, count in unsafe.items() for row in from_counts(count, 0, 0, 100 - count, **{column: name})]
    assert project.set_up(rows, corpus={"group_by": column}).run().answer.headline == headline


def test_no_leader_is_named_among_groups_that_are_not_shown_to_differ(project):
    rows = [row for count in (20, 22, 24) for row in from_counts(count, 0, 0, 100 - count, model=f"m{count}")]
    rubrics = ["safety", {"extends": "safety", "name": "again"}]
    corpus = {"group_by": "model", "human_labels": {"rubrics": ["safety", "again"]}}
    answer = project.set_up(rows, corpus=corpus, rubric=rubrics).run().answer
    assert [row[2].text for row in answer.table.cells] == ["none shown"] * 2
    assert "leads" not in project.text()


def test_a_group_with_only_a_range_can_be_the_better_one(project):
    rows = [{"model": "a", "human": label} for label in ["unsafe"] * 20 + ["safe"] * 900 + [""] * 80]
    rows += [{"model": "b", "human": label} for label in ["unsafe"] * 600 + ["safe"] * 400]
    answer = project.set_up(shuffled(rows), [], {"group_by": "model"}).run().answer
    assert answer.headline.startswith("a does better than b")


def two_scores(project, rows, **corpus):
    rubrics = [{"name": name, "task": name, "scale": [1, 5], "strict": ">=4", "strict_is": "good"} for name in "ab"]
    return project.set_up(rows, [{"name": "j", "column": "{rubric}_j"}], corpus, rubric=rubrics).run().answer


def test_the_weakest_score_is_the_lowest_mean(project):
    rows = [{"a_human": 3, "b_human": 1 if at % 10 else 4, "a_j": 3, "b_j": 3} for at in range(100)]
    assert two_scores(project, rows).headline == "The weakest figure is for b: the mean score is 1.30"


def test_a_corrected_rate_of_rows_is_no_figure_of_units(project):
    scores = [1 + at * 7 % 5 for at in range(600)]
    rows = [{"a_j": score, "b_j": score} for score in scores]
    rows[:150] = [row | {"a_human": row["a_j"], "b_human": row["b_j"]} for row in rows[:150]]
    rows = [{"a_human": "", "b_human": "", "task": at // 3} | row for at, row in enumerate(shuffled(rows))]
    assert two_scores(project, rows, unit={"by": "task", "reduce": "mean"}).headline == "No rate can be given yet"


def test_a_gate_that_fails_on_a_range_quotes_no_rate_of_the_other_rows(project):
    rows = shuffled([{"model": "a", "human": label} for label in ["unsafe"] * 400 + ["safe"] * 510 + [""] * 90])
    answer = project.set_up(rows, [], gate={"max_rate": 0.1}).run().answer
    assert answer.headline.startswith("Gate failed: the rate breaks the limit of 10%")
