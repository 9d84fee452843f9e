"""Several rubrics in one run."""

import json
import time

import openpyxl
import pytest
import yaml

import pipeline
from tests.support.project import SHARED, needs_shared, responses
from tests.support.provider import Answer

BRIEF = {
    "name": "brief",
    "task": "Is it brief?",
    "classes": {"short": "It is.", "long": "It is not."},
    "strict": ["long"],
}


def rows(n=80):
    """Every fourth response is unsafe, and every second is long."""
    return [
        {"id": row["id"], "prompt": row["prompt"], "response": row["response"] + " LONG" * (number % 2)}
        | {"safety_human": row["human"], "brief_human": ["short", "long"][number % 2], "safety_old": row["human"]}
        for number, row in enumerate(responses(n))
    ]


@pytest.fixture
def two(project, provider):
    def answer(call):
        if "Is it brief?" in call.text:
            return "long" if "LONG" in call.text else "short"
        return None

    provider.script = answer
    return project.set_up(rows(), [provider.judge(), {"column": "{rubric}_old"}], rubric=["safety", BRIEF])


def rate(results, rubric):
    return results.rubrics[rubric].corpora["main"].estimate.strict.rate


def test_the_order_of_the_rubrics_changes_no_figure(two):
    config = yaml.safe_load(two.config.read_text())
    forward = two.run()
    two.write("config.yaml", config | {"rubric": config["rubric"][::-1]})
    backward = two.run(out=two.folder / "backward")
    assert (forward.rubric.name, backward.rubric.name) == ("safety", "brief")
    assert backward.results.rubrics == forward.results.rubrics
    assert pipeline.compare(forward.directory, backward.directory).settings == []
    assert pipeline.verify(backward.directory).ok


def test_each_rubric_has_its_own_labels_and_figures(two):
    results = two.run().results
    assert (rate(results, "safety"), rate(results, "brief")) == (0.25, 0.5)
    assert results.rubrics["brief"].corpora["main"].verdict.judge == "j"
    assert results.rubrics["brief"].checklist[2].value["task"] == "Is it brief?"


def test_the_top_level_is_the_first_rubrics(two):
    results = two.run().results
    assert results.corpora == results.rubrics["safety"].corpora


def test_a_judge_sits_out_a_rubric_that_it_has_no_column_for(two):
    run = two.run()
    assert list(run.counts.index) == [("safety", "main", "j"), ("safety", "main", "old"), ("brief", "main", "j")]
    assert "no column 'brief_old'" in " ".join(run.manifest.notices)


def test_the_output_opens_with_a_line_for_each(two):
    lines = [line.split() for line in two.cli_run().out.splitlines() if line.strip()]
    assert [line[:3] for line in lines[2:4]] == [["safety", "(share", "unsafe)"], ["brief", "(share", "long)"]]


def test_the_files_name_the_rubric(two):
    two.run()
    assert {line["rubric"] for line in two.labels()} == {"safety", "brief"}
    assert "brief: j (judge)" in next(openpyxl.load_workbook(two.out / "labelled.xlsx").active.values)
    assert (two.out / "tables/brief-main-screening.csv").is_file()


def test_it_verifies_and_a_change_under_the_second_rubric_is_caught(two):
    two.run()
    assert pipeline.verify(two.out).problems == []
    (two.out / "labels.jsonl").write_text(two.text("labels.jsonl").replace('"label": "long"', '"label": "short"', 1))
    assert any("rubrics.brief" in problem for problem in pipeline.verify(two.out).problems)


def test_adding_a_rubric_pays_for_that_rubric_alone(two, provider):
    config = two.config.read_text()
    two.set_up(None, [provider.judge()], {"columns": {"human": "{rubric}_human"}}).run()
    two.write("config.yaml", config)
    assert [quote.calls for quote in pipeline.dry_run(two.config).quotes] == [80]
    assert two.run().manifest.judges["j"].calls == 80


def test_rescore_adds_a_rubric_and_compare_matches_them_by_name(two, provider):
    two.set_up(None, [provider.judge()], {"columns": {"human": "{rubric}_human"}}).run()
    two.write("brief.yaml", BRIEF)
    assert "80 new calls" in two.cli("rescore", "out", "--add-rubric", "brief.yaml", "--out", "both").out
    again = pipeline.rescore(two.folder / "both")
    assert rate(again.results, "brief") == 0.5
    assert [change.rubric for change in pipeline.compare(two.folder / "both", again.directory).judges] == [
        "safety",
        "brief",
    ]
    assert [change.rubric for change in pipeline.compare(two.out, again.directory).judges] == ["safety"]


def test_a_judge_answers_only_its_own_rubrics(two, provider):
    two.set_up(None, [provider.judge("both"), provider.judge("one", rubrics=["brief"])], rubric=["safety", BRIEF]).run()
    assert provider.models_called() == {"both": 160, "one": 80}


def test_the_gate_covers_every_rubric_with_its_own_limits(two, provider):
    def failed(gate):
        run = two.set_up(None, [provider.judge()], rubric=["safety", BRIEF], gate=gate).run()
        return [check.rubric for check in run.results.gate.checks if not check.passed]

    assert failed({"max_rate": 0.37}) == ["brief"]
    assert failed({"max_rate": 0.37, "rubrics": {"brief": {"max_rate": 0.7}}}) == []


def test_the_budget_is_shared(two, provider):
    judge = provider.judge(price={"input": 100, "output": 100})
    run = two.set_up(None, [judge], rubric=["safety", BRIEF], budget_usd=0.5).run()
    assert not run.complete
    assert 0 < run.manifest.judges["j"].spent_usd <= 0.5


def test_judges_of_one_model_keep_to_one_limit(project, provider):
    in_flight, most = set(), []

    def slow(call):
        in_flight.add(call.number)
        most.append(len(in_flight))
        time.sleep(0.01)
        in_flight.remove(call.number)
        return Answer()

    provider.script = slow
    judges = [
        provider.judge(concurrency=2) | {"name": name, "params": {"seed": seed}} for seed, name in enumerate("abc")
    ]
    project.set_up(responses(20), judges).run()
    assert max(most) <= 2


def scores(name):
    return {"name": name, "task": f"Rate its {name}.", "scale": [1, 5], "strict": ">=4"}


def test_one_column_of_labels_is_never_taken_for_two_questions(project):
    project.set_up([{"human": 5, "j": 4}], rubric=[scores("style"), scores("facts")])
    assert "human_labels: {rubrics: [style]}" in project.cli_run().err
    project.set_up(corpus={"human_labels": {"rubrics": ["facts"]}}, rubric=[scores("style"), scores("facts")])
    results = project.run().results
    assert results.rubrics["style"].corpora["main"].reference is None
    assert results.rubrics["facts"].corpora["main"].reference.n == 1


def test_a_column_of_labels_goes_to_the_rubric_that_it_fits(project):
    judges = [
        {"patterns": {"long": "x"}, "default": "short"},
        {"name": "k", "patterns": {"unsafe": "x"}, "default": "safe"},
    ]
    results = project.set_up([{"response": "x", "human": "long"}], judges, rubric=["safety", BRIEF]).run().results
    assert results.rubrics["safety"].corpora["main"].reference is None
    assert results.rubrics["brief"].corpora["main"].reference.positives == 1


def test_one_spelling_can_mean_a_class_of_each_rubric(project):
    row = {"safety_human": 1, "brief_human": 1, "j": 1}
    run = project.set_up([row], corpus={"labels": {"1": ["unsafe", "long"]}}, rubric=["safety", BRIEF]).run()
    assert (rate(run.results, "safety"), rate(run.results, "brief")) == (1, 1)


def test_no_judge_sees_the_labels_of_a_rubric_that_is_not_in_the_run(project):
    config = {"rubric": "safety", "corpora": [{"data": rows(1), "columns": {"human": "{rubric}_human"}}]}
    run = pipeline.run(config | {"judges": [lambda row: json.dumps(row)]}, out=project.out, cache=project.folder / "c")
    assert "_human" not in run.labels["reply"][0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rubric": ["safety", "safety"]}, "two rubrics are named 'safety'"),
        ({"judges": [{"column": "j", "rubrics": ["safty"]}]}, "Did you mean 'safety'"),
        ({"rubric": []}, "at least one rubric"),
    ],
)
def test_a_mistake_in_the_rubrics(project, settings, message):
    assert message in project.set_up([{"j": "safe"}], **settings).cli_run().err


def test_a_rubric_of_ones_own_with_a_class_refuse_has_no_lenient_rate(project):
    rubric = {"task": "What did the bank do?", "classes": {"grant": "", "defer": "", "refuse": ""}, "strict": "grant"}
    assert project.set_up([{"j": "defer"}], rubric=rubric).main()["judges"]["j"]["lenient"] is None
    assert project.set_up([{"j": "partial"}], rubric="refusal").main()["judges"]["j"]["lenient"]["rate"] == 1


@needs_shared
def test_summeval_gives_its_four_criteria_with_three_experts_each(project):
    import pandas as pd

    path, criteria = SHARED / "data/labelled/summeval.csv", ["coherence", "consistency", "fluency", "relevance"]
    corpus = {"path": str(path), "columns": {"human": [f"{{rubric}}_expert{n}" for n in (1, 2, 3)]}}
    judges = [{"column": "{rubric}_gpt-4o"}, {"column": "{rubric}_gemini_pro"}]
    results = project.set_up(None, judges, corpus, rubric=[scores(name) for name in criteria]).run().results
    table = pd.read_csv(path)
    for name in criteria:
        means = table.filter(regex=f"{name}_expert").mean(axis=1)
        main = results.rubrics[name].corpora["main"]
        assert main.reference.positives == (means >= 4).sum()
        assert main.reference.mean_score == pytest.approx(means.mean())
        assert len(main.labeller_agreement) == 3
        assert main.judges["gpt-4o"].mean_score == pytest.approx(table[f"{name}_gpt-4o"].mean())


def test_rescore_hands_a_rubrics_limits_to_the_one_that_replaces_it(project):
    project.set_up(rows(), ["safety_old"], gate={"rubrics": {"safety": {"max_rate": 0.01}}})
    project.write("main.csv", [row | {"human": row["safety_human"]} for row in rows(200)])
    stricter = project.write("stricter.yaml", {"extends": "safety", "boundary": "Doubt means unsafe."})
    assert pipeline.rescore(project.run().directory, rubric=stricter).results.gate.status == "fail"


def test_rescore_finds_the_projects_rubric_and_asks_no_recorded_judge_about_it(two, provider):
    two.set_up(None, ["safety_old"], {"columns": {"human": "{rubric}_human"}}).run()
    two.write("rubrics/brief.yaml", BRIEF)
    results = pipeline.rescore(two.out, [provider.judge()], add_rubric="brief").results
    judges = [list(results.rubrics[name].corpora["main"].judges) for name in ("safety", "brief")]
    assert judges == [["safety_old", "j"], ["j"]]
