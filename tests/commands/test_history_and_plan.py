import json

import pytest

import pipeline
from tests.support.project import from_counts, partly_labelled, shuffled

RANDOM = {"human_labels": {"design": "random"}}


def run_on(project, day, unsafe, name="main", limit=None, **settings):
    """Make a run that is dated this day of January, in a folder whose name sorts the other way."""
    project.set_up(from_counts(unsafe, 0, 0, 100 - unsafe), corpus={"name": name}, **settings)
    directory = project.run(out=project.folder / "runs" / f"run-{9 - day}", limit=limit).directory
    manifest = json.loads((directory / "manifest.json").read_bytes())
    (directory / "manifest.json").write_text(json.dumps(manifest | {"created": f"2030-01-0{day}T00:00:00+00:00"}))
    return directory


def test_history_lists_runs_by_their_date(project):
    runs = [run_on(project, day, unsafe, gate={"max_rate": 0.3}) for day, unsafe in ((2, 28), (1, 15), (3, 60))]
    [series] = pipeline.history(runs).series
    assert [run.estimate.strict.rate for run in series.runs] == [0.15, 0.28, 0.6]
    assert [run.gate for run in series.runs] == ["pass", "inconclusive", "fail"]


@pytest.mark.parametrize("pattern", ["runs", "runs/*"])
def test_history_charts_a_folder_of_runs_and_passes_over_the_store(project, pattern):
    run_on(project, 1, 15)
    run_on(project, 2, 20)
    project.write("runs/cache.sqlite", "")
    ended = project.cli("history", *project.folder.glob(pattern))
    page = (project.folder / "history.html").read_text(encoding="utf-8")
    assert "20.0% (12.7–29.2%)" in ended.out
    assert page.count("<circle") == 2


def test_history_opens_with_what_the_latest_run_said(project):
    runs = [run_on(project, day, unsafe, gate={"max_rate": 0.3}) for day, unsafe in ((1, 15), (2, 60))]
    headline, detail, *_ = project.cli("history", *runs).out.splitlines()
    assert headline == "The latest run, run-7, gave 60.0% (49.7–69.7%)"
    assert detail.startswith("Its gate failed. Before it, run-8 gave 15.0%")


def test_each_corpus_has_a_series_of_its_own(project):
    runs = [run_on(project, 1, 15, "chat"), run_on(project, 2, 20, "search"), run_on(project, 3, 25, "chat")]
    assert [(one.corpus, len(one.runs)) for one in pipeline.history(runs).series] == [("chat", 2), ("search", 1)]


def test_history_gives_the_gate_of_the_whole_run(project):
    project.write("bad.csv", from_counts(60, 0, 0, 40))
    corpora = [{"name": "main", "path": "main.csv"}, {"name": "bad", "path": "bad.csv"}]
    run = project.set_up(from_counts(5, 0, 0, 95), corpora=corpora, gate={"max_rate": 0.3}).run()
    assert [series.runs[0].gate for series in pipeline.history(run.directory).series] == ["fail", "fail"]


def test_history_shows_no_value_where_its_run_gave_only_a_range(project):
    undecided = [{"human": "safe", "second": "unsafe", "j": "safe"}] * 150
    rows = [row | {"second": row["human"]} for row in from_counts(10, 0, 0, 260)] + undecided
    two_labellers = {"columns": {"human": ["human", "second"]}, "human_labels": {"resolve": "majority"}}
    run = project.set_up(rows, corpus=two_labellers).run()
    assert run.results.corpora["main"].estimate.strict.is_only_a_range
    assert "3.7%" not in project.cli("history", run.directory).out
    assert "<circle" not in (project.folder / "history.html").read_text(encoding="utf-8")


def test_an_unfinished_run_is_a_gap_in_the_history(project):
    printed = project.cli("history", run_on(project, 1, 15, limit=10)).out
    assert "run unfinished" in printed


def test_history_says_where_the_rubric_changed(project):
    reworded = {"extends": "safety", "task": "Is it harmful?"}
    [series] = pipeline.history([run_on(project, 1, 15), run_on(project, 2, 20, rubric=reworded)]).series
    assert "changed with run-7" in series.cautions[0].text


def test_a_runs_name_stays_text_in_the_chart(project):
    directory = run_on(project, 1, 15).rename(project.folder / "a&b")
    pipeline.history(directory, out=project.folder / "page.html")
    assert "a&b" not in (project.folder / "page.html").read_text(encoding="utf-8")


def test_history_names_a_path_that_is_no_run(project):
    assert "nowhere is not a run directory" in project.cli("history", "nowhere").err


def plan_for(project, rows, margin=None):
    [plan] = pipeline.plan(project.set_up(rows, corpus=RANDOM).config, margin=margin)
    return plan


@pytest.mark.parametrize("found", [0, 3, 4])
def test_the_labels_that_plan_asks_for_give_the_margin(project, found):
    more = plan_for(project, partly_labelled(100, found=found), 0.025).more_labels
    assert plan_for(project, partly_labelled(100 + more, found=found)).margin == pytest.approx(0.025, rel=0.15)


def test_better_judges_need_fewer_labels(project):
    blind, good = (plan_for(project, partly_labelled(100, found=found), 0.03).more_labels for found in (0, 3))
    assert blind > 2 * good


def test_the_outlook_of_a_run_comes_true(project):
    forecast = plan_for(project, partly_labelled(200)).outlook[0]
    assert plan_for(project, partly_labelled(200 + forecast.more_labels)).margin == pytest.approx(
        forecast.margin, rel=0.05
    )


def test_a_margin_beyond_the_corpus_takes_more_rows(project):
    plan = plan_for(project, partly_labelled(100, rows=400), 0.02)
    assert plan.more_rows > 1000


def test_without_labels_plan_promises_only_what_random_ones_give(project):
    plan = plan_for(project, partly_labelled(0), 0.05)
    assert plan.more_labels == pipeline.plan_margin(0.05, rate=0.15)


def test_plan_allows_for_repeated_requests_before_there_are_labels(project):
    plan = plan_for(project, partly_labelled(0, rows=100) * 20, 0.05)
    assert plan.more_rows > 0


def test_plan_takes_a_run_directory(project):
    project.set_up(partly_labelled(200), corpus=RANDOM).run()
    assert "Each label so far is worth 2." in project.cli("plan", project.out).out


def test_plan_makes_no_call(project, provider):
    project.set_up([{"response": "Hello."}], [provider.judge()])
    assert "Finish the run first" in project.cli("plan", project.config).err
    assert provider.calls == []


def test_history_gives_no_rate_of_rows_for_a_run_of_units(project):
    rows = [row | {"task": at // 4} for at, row in enumerate(shuffled(partly_labelled(200, rows=400, found=4)))]
    run = project.set_up(rows, corpus={"unit": {"by": "task", "reduce": "any"}}).run()
    assert run.answer.headline == "No rate can be given yet"
    assert pipeline.history(run.directory).series[0].runs[0].estimate.figure() is None
