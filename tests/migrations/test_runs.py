"""What users stored with release 0.1.0 opens whole. These tests stay for good."""

import json

import pytest

import pipeline


def stored_labels(directory):
    lines = map(json.loads, (directory / "labels.jsonl").read_bytes().splitlines())
    return {(line["id"], line["judge"], line["repeat"]): (line["label"], line["reply"]) for line in lines}


def stored_corpus(directory):
    return json.loads((directory / "results.json").read_bytes())["corpora"]["main"]


def test_every_stored_reply_is_found(released):
    run = released.run(offline=True)
    assert run.complete
    assert stored_labels(run.directory) == stored_labels(released.folder / "runs/gated")


def test_a_run_that_may_call_makes_no_call(released):
    run = released.run()
    assert run.complete
    assert {facts.calls for facts in run.manifest.judges.values()} == {0}


def test_every_human_label_is_used(released):
    now, then = released.main(), stored_corpus(released.folder / "runs/gated")
    for key in ("n", "counts", "by", "round", "design"):
        assert now["reference"][key] == then["reference"][key]
    assert now["labeller_agreement"][0]["kappa"] == then["labeller_agreement"][0]["kappa"]
    assert now["judges"]["old"]["screening"]["recall"] == then["judges"]["old"]["screening"]["recall"]


def test_the_files_of_human_labels_are_left_as_they_are(released):
    files = {path: path.read_bytes() for path in released.folder.glob("human-labels/*/*")}
    released.run()
    assert len(files) == 2
    assert {path: path.read_bytes() for path in files} == files


@pytest.mark.parametrize("name", ["earlier", "gated"])
def test_a_run_directory_verifies(released, name):
    assert pipeline.verify(released.folder / "runs" / name).problems == []


def test_a_run_directory_compares_with_a_new_run(released):
    comparison = pipeline.compare(released.folder / "runs/gated", released.run().directory)
    assert len(comparison.judges) == 10
    assert all(change.flipped == [] for change in comparison.judges)


def test_every_field_of_the_results_is_still_written(released):
    def paths(value, path=()):
        if isinstance(value, list):
            return {found for inner in value for found in paths(inner, path)}
        if isinstance(value, dict):
            return {path}.union(*(paths(inner, (*path, key)) for key, inner in value.items()))
        return {path}

    released.run()
    then = json.loads((released.folder / "runs/gated/results.json").read_bytes())
    assert paths(then) - paths(released.results()) == set()


def test_a_run_directory_is_rescored_without_a_call(released):
    run = pipeline.rescore(released.folder / "runs/gated")
    assert {facts.calls for facts in run.manifest.judges.values()} == {0}
    assert stored_labels(run.directory) == stored_labels(released.folder / "runs/gated")
