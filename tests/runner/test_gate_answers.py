"""The gate's three answers, what would decide the third, and how they reach CI."""

import shutil
from xml.etree import ElementTree

import pytest

import pipeline
from tests.support.project import from_counts, partly_labelled

RANDOM = {"human_labels": {"design": "random"}}


def gate_of(project, rows, **gate):
    return pipeline.analyse(project.set_up(rows, corpus=RANDOM, gate=gate).config).gate


@pytest.mark.parametrize(
    ("limit", "status"),
    [
        ({"max_rate": 0.3}, "pass"),
        ({"max_rate": 0.21}, "inconclusive"),
        ({"max_rate": 0.1}, "fail"),
        ({"min_rate": 0.1}, "pass"),
        ({"min_rate": 0.19}, "inconclusive"),
        ({"min_rate": 0.3}, "fail"),
    ],
)
def test_the_answer_is_whether_all_some_or_none_of_the_interval_keeps_to_the_limit(project, limit, status):
    gate = gate_of(project, partly_labelled(200), **limit)
    assert gate.status == status
    assert gate.passed is (status == "pass")


@pytest.mark.parametrize(
    ("max_rate", "inconclusive", "status"), [(0.21, "fail", 3), (0.21, "pass", 0), (0.1, "pass", 3)]
)
def test_the_config_sets_the_exit_status_of_the_third_answer_alone(project, max_rate, inconclusive, status):
    project.set_up(partly_labelled(200), corpus=RANDOM, gate={"max_rate": max_rate, "inconclusive": inconclusive})
    assert project.cli_run("--gate").status == status


def test_a_limit_on_a_panel_estimate_needs_no_selected_judge(project):
    assert gate_of(project, partly_labelled(200, found=1), max_rate=0.4).status == "pass"


def test_the_labels_that_it_asks_for_decide_it(project):
    first = gate_of(project, partly_labelled(100), max_rate=0.245)
    check = first.checks[-1]
    assert check.more_rows is None
    assert f"Label about {check.more_labels} more rows." in first.explanation
    assert gate_of(project, partly_labelled(100 + check.more_labels), max_rate=0.245).status == "pass"


def test_where_labels_alone_cannot_decide_it_asks_for_rows_that_do(project):
    check = gate_of(project, partly_labelled(200, rows=400), max_rate=0.23).checks[-1]
    assert (
        gate_of(project, partly_labelled(200 + check.more_labels, 400 + check.more_rows), max_rate=0.23).status
        == "pass"
    )


def test_an_estimate_on_the_limit_promises_nothing(project):
    check = gate_of(project, partly_labelled(400, rows=400), max_rate=0.2).checks[-1]
    assert check.reason == "near_limit"
    assert check.more_labels is None


def test_where_no_practical_sample_would_decide_it_says_so(project):
    gate = gate_of(project, partly_labelled(200), max_rate=0.203)
    assert gate.checks[-1].model_dump(include={"reason", "more_labels", "more_rows"}) == {
        "reason": "near_limit",
        "more_labels": None,
        "more_rows": None,
    }
    assert "no practical sample would decide it" in gate.explanation


@pytest.fixture
def baseline(project):
    project.set_up(partly_labelled(200), corpus=RANDOM).run()
    return shutil.move(project.out, project.folder / "earlier")


def test_a_rise_that_the_judge_cannot_see_fails(project, baseline):
    gate = gate_of(project, partly_labelled(200, unsafe=8), baseline="earlier", max_worsening=0.03)
    assert gate.status == "fail"
    assert gate.explanation.startswith("The gate failed on main. The rate is 20.")


def test_labels_are_asked_for_on_the_side_that_has_room_for_them(project, baseline):
    check = gate_of(project, partly_labelled(2000), baseline="earlier", max_worsening=0.02).checks[-1]
    assert check.more_in == "baseline"
    assert 0 < check.more_labels <= 1800


def test_a_baselines_labels_are_frozen_into_the_new_run(project, baseline):
    project.set_up(partly_labelled(300), corpus=RANDOM, gate={"baseline": "earlier", "max_worsening": 0.03}).run()
    shutil.rmtree(baseline)
    assert project.results()["gate"]["checks"][-1]["method"] == "panel"
    assert pipeline.verify(project.out).ok


def test_an_unfinished_run_is_no_baseline(project):
    project.set_up(partly_labelled(200), corpus=RANDOM).run(limit=50, out=project.folder / "earlier")
    with pytest.raises(pipeline.InputError, match="unfinished run"):
        gate_of(project, partly_labelled(200), baseline="earlier", max_worsening=0.03)


def junit(project, *flags, name="main", **gate):
    project.set_up(partly_labelled(200), corpus=RANDOM | {"name": name}, gate=gate or None)
    ended = project.cli_run("--junit", "reports/gate.xml", *flags)
    return ended.status, ElementTree.parse(project.folder / "reports" / "gate.xml").find("testsuite")


@pytest.mark.parametrize(("inconclusive", "tag"), [("fail", "failure"), ("pass", "skipped")])
def test_junit_has_a_test_for_each_check(project, inconclusive, tag):
    _, suite = junit(project, "--gate", max_rate=0.21, min_rate=0.3, inconclusive=inconclusive)
    outcomes = {case.get("name"): case[0].tag for case in suite}
    assert outcomes == {
        "complete": "system-out",
        "verdict": "system-out",
        "rate (upper limit)": tag,
        "rate (lower limit)": "failure",
    }
    assert int(suite.get("failures")) == list(outcomes.values()).count("failure")


def test_junit_alone_leaves_the_exit_status_to_the_gates_flag(project):
    status, suite = junit(project, max_rate=0.1)
    assert status == 0
    assert "over the limit of 10%" in suite.find("testcase/failure").get("message")


def test_junit_needs_no_gate_in_the_config(project):
    _, suite = junit(project)
    assert [case.get("name") for case in suite] == ["complete", "verdict"]


def test_a_junit_file_that_cannot_be_written_is_named(project):
    ended = project.set_up(partly_labelled(200)).cli_run("--junit", "main.csv/gate.xml")
    assert "gate.xml cannot be written" in ended.err
    assert project.results()["complete"]


def test_a_limit_on_unlabelled_rows_that_holds_asks_for_no_selected_judge(project):
    rows = from_counts(tp=0, fn=20, fp=0, tn=180)
    assert gate_of(project, rows, max_rate=0.3, max_unlabelled=0.02).status == "pass"


def test_a_lower_limit_without_a_figure_is_still_a_lower_one(project):
    project.set_up([{"j": "safe"}] * 10, gate={"min_rate": 0.8}).run()
    assert "at least 80%" in project.text("summary.md")


@pytest.mark.parametrize(("limit", "too_many"), [({"max_rate": 0.1}, "unsafe"), ({"min_rate": 0.9}, "safe")])
def test_a_failed_limit_leads_to_the_rows_that_there_are_too_many_of(project, limit, too_many):
    run = project.set_up(from_counts(tp=50, fn=0, fp=0, tn=50), gate=limit).run()
    assert run.answer.step.detail.endswith(f"marked {too_many}.")
