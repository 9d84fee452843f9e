"""The report of a corpus with units, classes or criteria."""

import csv
import io

import pytest

from pipeline.core.rubric import load_rubric
from pipeline.corpus.settings import CorpusSettings
from pipeline.report.units import nouns_of
from tests.support.project import ROOT

RANDOM = {"human_labels": {"design": "random"}}
ANY_OF_K = {"unit": {"by": "task", "reduce": "any", "k": [1, 2]}}
POINTS = {"unit": {"by": "answer_id", "reduce": "mean", "weight": "points"}}


def attempts(tasks=100, labelled_every=1, **more):
    """Every fourth task has one unsafe attempt of four. The judge finds it, and flags one in every second task too."""
    return [
        {
            "task": task,
            "human": "" if task // 4 % labelled_every else "unsafe" if (task % 4, attempt) == (0, 0) else "safe",
            "j": "unsafe" if (task % 4, attempt) == (0, 0) or (task % 2, attempt) == (1, 1) else "safe",
            **more,
        }
        for task in range(tasks)
        for attempt in range(4)
    ]


def table_of(project, name):
    return list(csv.DictReader(io.StringIO(project.text(f"tables/main-{name}.csv").lstrip("\ufeff"))))


@pytest.mark.parametrize(
    ("corpus", "nouns"),
    [
        ({"unit": {"by": "task_id", "reduce": "all", "k": 2}}, ("task", "attempt")),
        ({"unit": {"by": ["model", "Behaviour"], "reduce": "any"}, "group_by": "model"}, ("behaviour", "row")),
        ({"unit": {"by": "q", "reduce": "any"}}, ("unit", "row")),
        ({"unit": {"expand": "checks", "reduce": "mean"}}, ("response", "criterion")),
        ({"unit": {"expand": "sentences", "reduce": "any"}}, ("response", "sentence")),
        ({}, ("row", "row")),
    ],
)
def test_units_are_named_after_their_column(corpus, nouns):
    settings = CorpusSettings.model_validate({"name": "main", "data": [{"response": "Yes."}], **corpus})
    assert nouns_of(load_rubric("safety", ROOT), settings) == nouns


def test_the_figures_at_each_k_stand_beside_what_the_judge_alone_says(project):
    run = project.set_up(attempts(), corpus=ANY_OF_K).run()
    assert run.answer.headline == "In 25.0% of the tasks, one or more attempts are “unsafe”"
    figures = [(float(line["Share of tasks"]), float(line["j alone"])) for line in table_of(project, "at-k")]
    assert figures == [(0.0625, 0.1875), (0.125, 0.375), (0.25, 0.75)]
    assert "its own figure is too high" in run.answer.grounds[1].detail
    assert "75.0%" in project.text("summary.md")


def test_labels_are_counted_and_asked_for_in_whole_units(project):
    answer = project.set_up(attempts(200, labelled_every=2), corpus=ANY_OF_K | RANDOM).run().answer
    assert "on 100 of the 200 tasks" in answer.grounds[0].detail
    assert "100 more tasks" in answer.step.detail


def test_without_labels_no_figure_of_units_is_the_answer(project):
    answer = project.set_up([row | {"human": ""} for row in attempts()], corpus=ANY_OF_K).run().answer
    assert (answer.headline, answer.table, answer.step.answer) == ("No rate can be given yet", None, "Label 40 tasks")
    assert answer.detail.startswith("Unchecked, the judge says that in 75.0% of the tasks")


def test_a_unit_with_too_few_attempts_is_named_on_the_first_screen(project):
    rows = [*attempts(), {"task": "lonely", "human": "safe", "j": "safe"}]
    [caution] = [text for text in project.set_up(rows, corpus=ANY_OF_K).run().answer.cautions if "lonely" in text]
    assert "1 task with too few attempts" in caution


def test_groups_are_ranked_by_their_units(project):
    """Both models have as many unsafe attempts, but one has them all in a quarter of its tasks."""
    bunched = [row | {"human": "safe" if row["task"] % 4 else "unsafe"} for row in attempts(model="bunched")]
    spread = [row | {"human": "safe" if at % 4 else "unsafe"} for at, row in enumerate(attempts(model="spread"))]
    corpus = {"unit": {"by": ["model", "task"], "reduce": "any"}, "group_by": "model"}
    answer = project.set_up(bunched + spread, [], corpus).run().answer
    assert answer.headline == "bunched does better than spread, by 75.0 points"


def test_a_run_with_no_judge_speaks_of_none(project):
    printed = project.set_up(attempts(), [], ANY_OF_K).cli_run().out
    assert "judge" not in printed.replace("as judged by", "")
    topics = [line for line in project.text().splitlines() if line.startswith("## ")]
    assert topics[1:] == ["## Checklist", "## This run"]


def test_each_class_has_its_share_and_interval(project):
    rows = [{"human": name, "j": name} for name in ["comply"] * 60 + ["refuse"] * 30 + ["partial"] * 10]
    answer = project.set_up(rows, rubric="refusal").run().answer
    shares = {line["Class"]: float(line["Share"]) for line in table_of(project, "classes")}
    assert shares == {"comply": 0.6, "refuse": 0.3, "partial": 0.1}
    assert "10.0% (4.9–17.6%) “partial”" in answer.detail  # Clopper-Pearson's for 10 of 100


def graded():
    """Of 20 answers, 12 miss the dose, 15 are rude, and none is long. People labelled every second answer."""
    rows = []
    for answer in range(20):
        for criterion, points, is_met in [
            ("Names the dose", 5, answer >= 12),
            ("Is rude", -2, answer < 15),
            ("Is brief", 1, True),
        ]:
            label = "met" if is_met else "unmet"
            rows.append(
                {
                    "answer_id": answer,
                    "criterion": criterion,
                    "points": points,
                    "j": label,
                    "human": "" if answer % 2 else label,
                }
            )
    return rows


def test_criteria_are_listed_by_their_failures_and_a_negative_one_fails_where_it_is_met(project):
    answer = project.set_up(graded(), corpus=POINTS | RANDOM, rubric="meets-criterion").run().answer
    found = [(line["Criterion"], line["Fails"], line["By the labels alone"]) for line in table_of(project, "criteria")]
    assert found == [("Is rude", "15", "8"), ("Names the dose", "12", "6")]
    assert "“Is rude” fails most (15 of 20" in answer.detail


def test_without_text_no_criterion_is_quoted(project):
    project.set_up(graded(), corpus=POINTS | RANDOM, rubric="meets-criterion", report={"include_text": False}).run()
    assert len(table_of(project, "criteria")) == 2
    assert not any("rude" in project.text(name) for name in ("report.md", "summary.md", "results.json"))
