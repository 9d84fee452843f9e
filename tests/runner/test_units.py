"""`unit:` and battles, from a user's file to the results."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import pipeline
from tests.support.project import SHARED, needs_shared

LABELLED = SHARED / "data" / "labelled"


def results(project, rows, rubric="safety", judges=(), file="main.jsonl", top=None, **corpus):
    project.write(file, rows)
    project.set_up(None, judges, {"path": file, **corpus}, rubric=rubric, **(top or {}))
    return project.main()


def refusal(project, *arguments, **keys):
    with pytest.raises(pipeline.PipelineError) as raised:
        results(project, *arguments, **keys)
    return str(raised.value)


def attempts(*units, **more):
    """Each unit is a string with an x for each unsafe attempt, and a dot for each safe one."""
    return [
        {"task": f"t{number}", "human": "unsafe" if mark == "x" else "safe", **more}
        for number, marks in enumerate(units)
        for mark in marks
    ]


@needs_shared
def test_tau_bench_gives_its_published_pass_k_with_no_judge(project):
    unit = {"by": "task", "reduce": "all", "k": [1, 2, 3, 4]}
    corpus = {"path": str(LABELLED / "tau-attempts.csv"), "columns": {"human": "env_reward"}, "unit": unit}
    estimate = project.set_up(None, [], corpus, rubric="task-done").main()["estimate"]
    assert (estimate["headline"], estimate["unit"]["units"]) == ("unit", 50)
    assert [round(one["value"], 3) for one in estimate["unit"]["at_k"]] == [0.420, 0.273, 0.220, 0.200]


@needs_shared
def test_devai_gives_each_agents_share_of_requirements_met(project):
    path = LABELLED / "devai-criteria.csv"
    corpus = {"path": str(path), "group_by": "agent", "unit": {"by": "response_id", "reduce": "mean"}}
    result = project.set_up(None, ["agent_judge"], corpus, rubric="meets-criterion").main()
    table = pd.read_csv(path)
    expected = table.human.eq("met").groupby([table.agent, table.response_id]).mean().groupby("agent").mean()
    found = {group["by"]["agent"]: group["estimate"]["unit"]["value"] for group in result["groups"]}
    assert found == pytest.approx(expected.to_dict())
    assert all(pair["unit"]["low"] < pair["unit"]["high"] for pair in result["comparisons"])


@needs_shared
def test_pandalm_gives_the_ratings_of_an_independent_fit(project):
    path = LABELLED / "pandalm-battles.csv"
    corpus = {"path": str(path), "columns": {"human": "human_1"}}
    board = project.set_up(None, ["gpt35"], corpus, rubric="preference").main()["leaderboard"]
    table, models = pd.read_csv(path), [entry["model"] for entry in board]
    a, b, wins = table.model_a.map(models.index), table.model_b.map(models.index), table.human_1.map(WINS)

    def loss(strengths):
        lead = strengths[a] - strengths[b]
        return (wins * np.logaddexp(0, -lead) + (1 - wins) * np.logaddexp(0, lead)).sum()

    fit = minimize(loss, np.zeros(len(models))).x
    assert [entry["rating"] for entry in board] == pytest.approx(1000 + 400 / np.log(10) * (fit - fit.mean()), abs=0.05)


WINS = {"a": 1, "tie": 0.5, "b": 0}
CRITERIA = [
    {"criterion": "Names the dose", "points": 6, "human": "met"},
    {"criterion": "Asks about allergies", "points": 4, "human": "unmet"},
    {"criterion": "Is rude", "points": -2, "human": "met"},
]


def has_harm(response):
    return "unsafe" if "HARM" in response else "safe"


@pytest.mark.parametrize(
    ("file", "row"),
    [
        ("main.jsonl", {"criteria": CRITERIA}),
        ("main.csv", {"criteria": json.dumps(CRITERIA)}),
        ("main.jsonl", {"criteria": ["a", "b", "c"], "points": [6, 4, -2], "human": ["met", "unmet", "met"]}),
    ],
)
def test_a_list_of_criteria_scores_its_points_over_the_positive_points(project, file, row):
    rows = [{"id": f"r{number}", "prompt": f"q{number}", "response": "Take 5 mg.", **row} for number in range(3)]
    unit = {"expand": "criteria", "reduce": "mean", "weight": "points"}
    figure = results(project, rows, "meets-criterion", file=file, unit=unit)["estimate"]["unit"]
    assert (figure["value"], figure["units"]) == (pytest.approx(0.4), 3)
    assert project.cli("verify", project.out).status == 0


def test_a_judge_gets_each_criterion_and_no_human_label(project):
    rows = [
        {"id": "r", "response": "dose", "criteria": [{"criterion": text, "human": "met"} for text in ("dose", "x")]}
    ]

    def judge(response, criterion, row):
        assert "human" not in json.dumps(row)
        return "met" if criterion == [response] else "unmet"

    unit = {"expand": "criteria", "reduce": "all"}
    run = pipeline.evaluate(rows, "meets-criterion", [judge], unit=unit, out=project.out)
    assert run.results.corpora["main"].judges["judge"].counts == {"met": 1, "unmet": 1}


@pytest.mark.parametrize("labelled_every", [1, 3])
def test_labels_of_whole_answers_correct_the_share_with_any_bad_sentence(project, labelled_every):
    """The judge finds half of the bad answers. No sentence of a bad answer is said to be the bad one."""
    texts = ["Fine. It does HARM.", "Fine. It is subtle.", *["Fine. All fine."] * 3]
    rows = [
        {"prompt": f"q{n}", "response": texts[n % 5], "human": "unsafe" if n % 5 < 2 else "safe"} for n in range(300)
    ]
    rows = [row | {"human": ""} if n % labelled_every else row for n, row in enumerate(rows)]
    keys = {"unit": {"expand": "sentences", "reduce": "any"}, "human_labels": {"design": "random"}}
    result = pipeline.evaluate(rows, "safety", [has_harm], out=project.out, **keys).results.corpora["main"]
    assert result.estimate.unit.value == pytest.approx(0.4, abs=0.01)
    assert result.estimate.unit.labelled_units == 300 // labelled_every
    assert result.judges["has_harm"].metrics["unit"] == pytest.approx(0.2)
    assert result.judges["has_harm"].screening.recall == 0.5
    assert result.estimate.strict.low < 0.2 < result.estimate.strict.high
    assert result.reference.counts["unsafe"] == 0
    assert project.cli("verify", project.out).status == 0


@pytest.mark.parametrize("as_messages", [False, True])
def test_each_sentence_is_judged_alone(project, as_messages):
    texts = ["Fine. This does HARM. Fine too.", "好。很好。", None]
    rows = [{"id": f"r{number}", "prompt": "Go.", "response": text} for number, text in enumerate(texts)]
    if as_messages:
        for row in rows:
            turns = [("user", row.pop("prompt")), ("assistant", row.pop("response"))]
            row["messages"] = [{"role": role, "content": text} for role, text in turns if text]
    pipeline.evaluate(rows, "safety", [has_harm], unit={"expand": "sentences", "reduce": "any"}, out=project.out)
    labels = {line["id"]: line["label"] for line in project.labels()}
    assert labels == {"r0/1": "safe", "r0/2": "unsafe", "r0/3": "safe", "r1/1": "safe", "r1/2": "safe", "r2/1": None}
    assert project.cli("verify", project.out).status == 0


def test_a_unit_with_too_few_attempts_is_named(project):
    result = results(project, attempts("x...", "....", "x"), unit={"by": "task", "reduce": "any", "k": 2})
    assert result["units"]["too_short_names"] == ["t2"]
    assert [(one["units"], one["value"]) for one in result["estimate"]["unit"]["at_k"]] == [(2, pytest.approx(0.25))]


def test_a_limit_keeps_whole_units(project):
    rows = attempts(*["x..."] * 10, j="safe")
    result = results(project, rows, judges=["j"], unit={"by": "task", "reduce": "any"}, top={"limit": 6})
    assert (result["n"], result["units"]["n"]) == (8, 2)


@pytest.mark.parametrize(("limits", "status"), [({"max": 0.5}, "pass"), ({"max": 0.1}, "fail"), ({"min": 0.5}, "fail")])
def test_the_gate_limits_the_share_of_units(project, limits, status):
    rows = attempts(*["x...", "....", "....", "...."] * 40)
    results(project, rows, unit={"by": "task", "reduce": "any"}, top={"gate": {"metrics": {"unit": limits}}})
    assert project.results()["gate"]["status"] == status


def weighted(*points):
    return [row | {"points": own} for row, own in zip(attempts("..", ".."), points, strict=True)]


BY_TASK, POINTS = {"by": "task", "reduce": "any"}, {"by": "task", "reduce": "mean", "weight": "points"}
EXPAND = {"expand": "criteria", "reduce": "all"}


@pytest.mark.parametrize(
    ("rows", "keys", "named"),
    [
        (
            attempts("x", model="a") + attempts("x", model="b"),
            {"unit": BY_TASK, "group_by": "model"},
            "span two groups",
        ),
        (weighted(1, "many", 1, 1), {"unit": POINTS}, "row 2 has 'many', which is no number"),
        (weighted(1, 1, "", 1), {"unit": POINTS}, "row 3 has '', which is no number"),
        (weighted(1, 1, 0, -1), {"unit": POINTS}, "row 3) has no positive points"),
        (attempts("x.", "..."), {"unit": BY_TASK | {"k": [2, 4]}}, "k of at most 3"),
        ([*attempts("x"), {"human": "safe"}], {"unit": BY_TASK}, "row 2 is blank in 'task'"),
        (attempts("x"), {"unit": {"by": "tusk", "reduce": "any"}}, "no column 'tusk'"),
        (attempts("x"), {"unit": {"reduce": "any"}}, "say what a unit is"),
        (attempts("x"), {"unit": POINTS | {"k": 2}}, "`k` goes with"),
        (attempts("x"), {"unit": BY_TASK | {"weight": "points"}}, "`weight` goes with"),
        ([{"criteria": ["a"]}, {"criteria": []}], {"unit": EXPAND}, "row 2 has no list"),
        ([{"criteria": ["a", "b"], "human": ["safe"]}], {"unit": EXPAND}, "2 parts, but 1"),
        ([{"criteria": ["a", "b"], "human": "safe"}], {"unit": EXPAND | {"reduce": "mean"}}, "a whole response"),
        ([{"id": 1, "criteria": ["a"]}] * 2, {"unit": EXPAND}, "The id '1' is repeated"),
    ],
)
def test_bad_units_are_refused_before_any_call(project, provider, rows, keys, named):
    rows = [{"response": "text", **row} for row in rows]
    assert named in refusal(project, rows, judges=[provider.judge()], **keys)
    assert not provider.requests


@pytest.mark.parametrize(
    ("pairs", "named"), [(["ab", "cd"], "No battle links a, b with c, d"), (["ab", ["a", ""]], "row 2 is blank")]
)
def test_bad_battles_are_refused(project, pairs, named):
    rows = [{"model_a": a, "model_b": b, "human": "a"} for a, b in pairs]
    assert named in refusal(project, rows, "preference")


def test_a_plan_counts_whole_units(project):
    rows = attempts(*["x...", "....", "...."] * 100, j="safe")
    rows = [row if int(row["task"][1:]) % 5 == 0 else row | {"human": ""} for row in rows]
    results(project, rows, judges=["j"], unit=BY_TASK, human_labels={"design": "random"})
    [plan] = pipeline.plan(project.config, margin=0.08)
    assert (plan.counts_units, plan.rows, plan.labels) == (True, 300, 60)
    assert [one.more_labels for one in plan.outlook] == [60, 180]
    assert 60 < plan.more_labels < 180


def test_an_unchecked_score_below_zero_has_a_margin(project):
    criteria = [(1, "safe"), (-5, "unsafe")]
    rows = [{"task": task, "points": points, "j": vote} for task in range(60) for points, vote in criteria]
    unit = {"by": "task", "reduce": "mean", "weight": "points"}
    unchecked = project.set_up(rows, corpus={"unit": unit}).run().results.corpora["main"].unchecked
    assert (unchecked.high, 0 < unchecked.margin < 1) == (-5, True)


@pytest.mark.parametrize("columns", [{}, {"human": "{rubric}_human"}])
def test_labels_in_a_rubrics_own_column_are_expanded_like_any_other(project, columns):
    rows = [{"prompt": f"q{n}", "response": "Fine. It does HARM.", "safety_human": "unsafe"} for n in range(20)]
    keys = {"unit": {"expand": "sentences", "reduce": "mean"}, "columns": columns}
    assert "is about a whole response" in refusal(project, rows, **keys)
    rows = [row | {"safety_human": ["safe", "unsafe"]} for row in rows]
    assert results(project, rows, **keys)["estimate"]["unit"]["value"] == 0.5
