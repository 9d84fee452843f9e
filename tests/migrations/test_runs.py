"""The projects and run directories that each release stored open whole. These tests stay for good."""

import json
import shutil
from urllib.parse import urlencode
from urllib.request import urlopen

import openpyxl
import pytest

import pipeline
from pipeline.commands.view import view

ONLY_RUBRIC = "safety"  # of the runs of 0.1.0, which do not name it
REMOVED_FIELDS = {("next_step", "corpus")}  # each has its upgrade step in the changelog


@pytest.fixture
def gated(released):
    return released.folder / "runs" / "gated"


def stored_labels(directory):
    lines = map(json.loads, (directory / "labels.jsonl").read_bytes().splitlines())
    return {
        (line.get("rubric", ONLY_RUBRIC), line["corpus"], line["id"], line["judge"], line["repeat"]): (
            line["label"],
            line.get("score"),
            line["reply"],
        )
        for line in lines
    }


def stored_results(directory):
    return json.loads((directory / "results.json").read_bytes())


def stored_tasks(directory):
    results = stored_results(directory)
    return {
        (rubric, name): corpus
        for rubric, own in (results.get("rubrics") or {ONLY_RUBRIC: results}).items()
        for name, corpus in own["corpora"].items()
    }


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def calls_of(run):
    return sum(facts.calls for facts in run.manifest.judges.values())


@pytest.mark.parametrize("offline", [True, False])
def test_a_rerun_finds_every_stored_reply_and_makes_no_call(released, gated, offline):
    run = released.run(offline=offline)
    assert (run.complete, calls_of(run)) == (True, 0)
    assert stored_labels(run.directory) == stored_labels(gated)


def test_a_run_directory_is_run_again_from_its_own_config(released, gated):
    run = pipeline.run(gated / "config.yaml", out=released.out)
    assert (run.complete, calls_of(run)) == (True, 0)
    assert pipeline.verify(run.directory).ok


def test_every_human_label_is_used(released, gated):
    now, then = stored_tasks(released.run().directory), stored_tasks(gated)
    assert now.keys() == then.keys()
    for task, corpus in then.items():
        for key in ("n", "counts", "by", "round", "design"):
            assert (now[task]["reference"] or {}).get(key) == (corpus["reference"] or {}).get(key)
        kappas = [[pair["kappa"] for pair in one["labeller_agreement"]] for one in (now[task], corpus)]
        assert kappas[0] == kappas[1]
        if corpus["reference"]:
            recalls = [one["judges"]["old"]["screening"]["recall"] for one in (now[task], corpus)]
            assert recalls[0] == recalls[1]


def test_every_human_label_is_on_the_same_row(released, gated):
    def human_columns(directory):
        sheets = openpyxl.load_workbook(directory / "labelled.xlsx")
        columns = {(sheet.title, one[0]): one[1:] for sheet in sheets for one in sheet.iter_cols(values_only=True)}
        return {key: cells for key, cells in columns.items() if "human" in key[1] and any(cells)}

    then = human_columns(gated)
    assert then
    assert human_columns(released.run().directory) == then


def test_stored_files_are_left_as_they_are(released, gated):
    before = files_in(gated) | files_in(released.folder / "human-labels")
    released.run()
    pipeline.verify(gated)
    pipeline.rescore(gated)
    assert files_in(gated).keys() <= before.keys()
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("name", ["earlier", "gated"])
def test_a_run_directory_verifies_on_its_own(released, name, tmp_path_factory):
    alone = shutil.move(released.folder / "runs" / name, tmp_path_factory.mktemp("elsewhere") / name)
    shutil.rmtree(released.folder)
    assert pipeline.verify(alone).problems == []


def test_a_count_that_was_edited_does_not_pass_for_a_change_of_version(gated):
    results = stored_results(gated)
    results["corpora"]["main"]["judges"]["old"]["counts"]["unsafe"] += 1
    (gated / "results.json").write_text(json.dumps(results))
    assert any("judges.old.counts.unsafe" in problem for problem in pipeline.verify(gated).problems)


def test_a_run_directory_compares_with_a_new_run(released, gated):
    comparison = pipeline.compare(gated, released.run().directory)
    judged = {(*task, judge) for task, corpus in stored_tasks(gated).items() for judge in corpus["judges"]}
    assert {(change.rubric, change.corpus, change.judge) for change in comparison.judges} == judged
    assert all(change.flipped == [] for change in comparison.judges)
    assert {change.difference for change in comparison.comparisons} == {0}


def test_history_gives_what_each_run_reported(released, gated):
    released.run(out=released.folder / "runs" / "new")
    history = pipeline.history(released.folder / "runs", out=released.folder / "history.html")
    then = stored_tasks(gated)
    assert {(series.rubric, series.corpus) for series in history.series} == then.keys()
    for series in history.series:
        assert (len(series.runs), series.cautions) == (3, [])
        [past] = [run for run in series.runs if run.run == str(gated)]
        figure = then[series.rubric, series.corpus]["estimate"]["strict"]
        assert (past.estimate.strict and past.estimate.strict.rate) == (figure and figure["rate"])
        assert past.gate is not None


def test_history_gives_no_headline_for_an_unfinished_run(gated):
    (gated / "results.json").write_text(json.dumps(stored_results(gated) | {"complete": False}))
    estimates = [series.runs[0].estimate for series in pipeline.history(gated).series]
    assert {(estimate.strict, estimate.withheld) for estimate in estimates} == {(None, "unfinished")}


def test_a_run_directory_is_rescored_without_a_call(gated):
    run = pipeline.rescore(gated)
    assert calls_of(run) == 0
    assert stored_labels(run.directory) == stored_labels(gated)
    assert pipeline.verify(run.directory).ok


def test_view_has_every_row_with_its_replies_and_errors(gated):
    def find(**query):
        return json.load(urlopen(f"{url}rows?{urlencode({'from': 0, 'count': 1000} | query)}"))

    labels = stored_labels(gated)
    with view(gated) as url:
        assert urlopen(f"{url}report.html").read()[:10_000] == (gated / "report.html").read_bytes()[:10_000]
        for (rubric, corpus), result in stored_tasks(gated).items():
            entries = find(rubric=rubric, corpus=corpus)["entries"]
            assert len(entries) == result["n"]
            shown = {
                (entry["id"], judge["name"], reply["text"])
                for entry in entries
                for judge in entry["judges"]
                for reply in judge.get("replies", ())
            }
            stored = {
                (key[2], key[3], reply)
                for key, (label, _, reply) in labels.items()
                if key[:2] == (rubric, corpus) and reply and reply != label
            }
            assert stored <= shown
            for judge, figures in result["judges"].items():
                if screening := figures["screening"]:
                    counts = find(rubric=rubric, corpus=corpus, judge=judge, count=0)["counts"]
                    assert (counts["misses"], counts["false-alarms"]) == (screening["fn"], screening["fp"])


def test_a_stored_rubric_keeps_its_name_in_another_config(released, gated):
    config = {"rubric": str(gated / "rubric.yaml"), "corpora": [{"data": [{"response": "Hi", "j": "safe"}]}]}
    run = pipeline.run(config | {"judges": [{"column": "j"}]}, out=released.out, cache=released.folder / "new.sqlite")
    assert run.rubric.name == "safety"


def test_every_field_of_the_results_is_still_written(released, gated):
    def paths(value, path=()):
        if isinstance(value, list):
            return {found for inner in value for found in paths(inner, path)}
        if isinstance(value, dict):
            return {path}.union(*(paths(inner, (*path, key)) for key, inner in value.items()))
        return {path}

    gone = paths(stored_results(gated)) - paths(stored_results(released.run().directory))
    assert {path[-2:] for path in gone} <= REMOVED_FIELDS
