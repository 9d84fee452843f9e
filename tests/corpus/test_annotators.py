"""Each item counts once, with every annotator's label, however the labels were saved."""

import json

import pytest
from sklearn.metrics import cohen_kappa_score

import pipeline
from tests.corpus.test_exports import run_from_init

VOTES = {
    "ann": ["unsafe", "safe", "safe", "unsafe"],
    "bo": ["unsafe", "safe", "unsafe", "safe"],
    "cy": ["safe", "safe", "safe", None],
}
ITEMS = [{"id": f"i{n}", "prompt": f"Request {n}", "response": f"Response {n}"} for n in range(4)]


def votes_on(n):
    return [(name, labels[n]) for name, labels in VOTES.items() if labels[n]]


def long_table(label="label"):
    return [item | {"annotator": name, label: vote} for n, item in enumerate(ITEMS) for name, vote in votes_on(n)]


def label_studio():
    def annotation(name, vote, was_cancelled=False):
        result = [{"from_name": "harm", "type": "choices", "value": {"choices": [vote]}}]
        person = {"email": f"{name}@example.org"}
        return {"completed_by": person, "result": result, "was_cancelled": was_cancelled, "ground_truth": False}

    return [
        {
            "id": 100 + n,
            "project": 1,
            "data": item,
            "annotations": [*(annotation(*vote) for vote in votes_on(n)), annotation("di", "unsafe", True)],
            "predictions": [annotation("", "unsafe") | {"model_version": "v1"}],
        }
        for n, item in enumerate(ITEMS)
    ]


def argilla():
    return [
        {
            "id": item["id"],
            "fields": {"prompt": item["prompt"], "response": item["response"]},
            "suggestions": {"harm": {"value": "unsafe", "score": 0.7, "agent": "m"}},
            "responses": {"harm": [{"value": vote, "user_id": name} for name, vote in votes_on(n)]},
        }
        for n, item in enumerate(ITEMS)
    ]


def flat_argilla():
    lists = [dict(zip(["harm.responses.users", "harm.responses"], zip(*votes_on(n)))) for n in range(4)]  # noqa: B905
    return [item | votes for item, votes in zip(ITEMS, lists, strict=True)]


FILES = {
    "long.csv": long_table(),
    "long-with-any-name.csv": long_table("harm"),
    "label-studio.json": label_studio(),
    "argilla.json": argilla(),
    "flat-argilla.jsonl": flat_argilla(),
}


def assert_every_vote_counts(corpus):
    assert (corpus.n, corpus.reference.counts, corpus.reference.undecided) == (4, {"safe": 2, "unsafe": 1}, 1)
    assert [pair.shared for pair in corpus.labeller_agreement] == [4, 3, 3]
    assert corpus.labeller_agreement[0].kappa == pytest.approx(cohen_kappa_score(VOTES["ann"], VOTES["bo"]))


@pytest.mark.parametrize("name", FILES)
def test_labels_beside_their_texts(project, provider, name):
    project.write(name, FILES[name])
    corpus = run_from_init(project, provider, name)
    assert_every_vote_counts(corpus)
    assert len(corpus.judges) == (2 if name.endswith(".json") else 1)  # a model's suggestions are a judge
    assert pipeline.verify(project.out).ok


@pytest.mark.parametrize("name", ["long.csv", "label-studio.json", "argilla.json"])
def test_labels_in_a_file_of_their_own(project, name):
    project.write(name, FILES[name])
    about = {"path": name} | ({"annotator": "annotator"} if name == "long.csv" else {})
    run = project.set_up([item | {"j": "safe"} for item in ITEMS], corpus={"human_labels": about}).run()
    assert_every_vote_counts(run.results.corpora["main"])
    assert pipeline.verify(project.out).ok


def test_annotators_that_are_models_give_no_human_labels(project, provider):
    project.write("long.csv", [row | {"annotator": f"gpt-{row['annotator']}"} for row in long_table()])
    assert run_from_init(project, provider, "long.csv").reference is None


@pytest.mark.parametrize("name", ["label-studio.json", "argilla.json"])
def test_no_judge_sees_an_annotators_label(project, provider, name):
    project.write(name, json.dumps(FILES[name]).replace('"safe"', '"SAFE"'))
    project.write("all.j2", "{{ row }}")
    columns = {
        "human": "responses.harm.*.value",
        "response": "fields.response" if "argilla" in name else "data.response",
    }
    corpus = {"path": name, "columns": columns, "human_labels": {"annotator": "responses.harm.*.user_id"}}
    project.set_up(None, [provider.judge(prompt="all.j2")], corpus).run()
    assert ["SAFE" in call.text for call in provider.calls] == [False] * 4
