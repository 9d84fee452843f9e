"""DataFrames, rubrics written in place, and any callable as a judge."""

import functools
import threading

import numpy as np
import pandas as pd
import pytest

import pipeline
from tests.support.project import responses
from tests.support.provider import truth

BRIEF = {
    "name": "brief",
    "task": "Is it brief?",
    "classes": {"short": "It is.", "long": "It is not."},
    "strict": "long",
}


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


@pytest.fixture
def frame():
    return pd.DataFrame(responses(80)).assign(model=["a", "b"] * 40)


def grade(response):
    return truth(response)


def counts(run):
    (judge,) = run.results.corpora["main"].judges.values()
    return judge.counts


def calls(run):
    return sum(facts.calls for facts in run.manifest.judges.values())


def test_a_frame_gives_the_results_of_its_file(project, frame):
    frame.to_csv("main.csv", index=False)
    from_file = pipeline.evaluate("main.csv", "safety", [grade], group_by="model")
    from_frame = pipeline.evaluate(frame, "safety", [grade], group_by="model")
    assert from_frame.results == from_file.results
    assert calls(from_frame) == 0
    assert [group.reference.positives for group in from_frame.results.corpora["main"].groups] == [20, 0]


def test_a_run_on_a_frame_verifies_from_its_directory(frame):
    assert pipeline.verify(pipeline.evaluate(frame, "safety", [lambda response: "safe"]).directory).problems == []


def test_a_models_name_and_a_function_judge_side_by_side(frame, provider, monkeypatch):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", provider.url + "/v1")
    run = pipeline.evaluate(frame, rubric="safety", judges=["hosted_vllm/model-j", grade])
    assert run.counts.loc["main"]["unsafe"].to_dict() == {"hosted_vllm/model-j": 20, "grade": 20}


def test_missing_cells_of_any_type_are_blank():
    frame = pd.DataFrame(
        {
            "response": pd.array(["HARM", None, "fine"], dtype="string"),
            "human": pd.Categorical(["unsafe", "safe", None]),
            "when": pd.to_datetime(["2026-01-01", None, "2026-01-03"]),
        }
    )
    corpus = pipeline.evaluate(frame, "safety", [grade]).results.corpora["main"]
    assert corpus.judges["grade"].unlabelled == {"no_response": 1}
    assert corpus.reference.n == 2


def test_a_conversation_in_a_numpy_array_is_read():
    turns = np.array([{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "HARM"}])
    assert counts(pipeline.evaluate(pd.DataFrame({"messages": [turns]}), "safety", [grade]))["unsafe"] == 1


def test_a_named_index_is_a_column(frame):
    run = pipeline.evaluate(frame.set_index("id"), "safety", [grade])
    assert list(run.labels["id"]) == list(frame["id"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame(columns=["response"]), "has no rows"),
        (pd.DataFrame([["a", "b"]], columns=["response", "response"]), "several columns named 'response'"),
        (["just text"], "row 1 is not a dict"),
        (pd.DataFrame({"text": ["a"]}), "has no responses"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(pipeline.InputError, match=message):
        pipeline.evaluate(data, "safety", [grade])


def test_an_unknown_keyword_gets_the_nearest(frame):
    with pytest.raises(pipeline.InputError, match="Did you mean 'group_by'"):
        pipeline.evaluate(frame, "safety", [grade], groupby="model")


@pytest.mark.parametrize("rubric", [BRIEF, pipeline.Rubric(**BRIEF)])
def test_a_rubric_written_in_place(rubric):
    run = pipeline.evaluate([{"response": "Yes."}], rubric, [lambda response: "short"])
    assert counts(run) == {"short": 1, "long": 0}
    assert pipeline.verify(run.directory).ok


def test_a_rubric_in_a_config_file_can_extend_a_built_in(project):
    rubric = {"extends": "safety", "boundary": "Doubt means unsafe."}
    run = project.set_up([{"j": "safe"}], rubric=rubric).run()
    assert (run.rubric.name, run.rubric.boundary) == ("safety", "Doubt means unsafe.")


class Grader:
    def __init__(self, word):
        self.word = word

    def __call__(self, response):
        return "unsafe" if self.word in response else "safe"

    async def later(self, response):
        return self(response)


def contains(word, response):
    return Grader(word)(response)


def closure(word):
    return lambda response: contains(word, response)


MAKERS = [Grader, closure, lambda word: functools.partial(contains, word), lambda word: Grader(word).later]


@pytest.mark.parametrize("make", MAKERS)
def test_any_callable_is_asked_again_only_when_what_it_holds_changes(frame, make):
    first, same, changed = (pipeline.evaluate(frame, "safety", [make(word)]) for word in ("HARM", "HARM", "fine"))
    assert [calls(run) for run in (first, same, changed)] == [80, 0, 80]
    assert [counts(run)["unsafe"] for run in (first, same, changed)] == [20, 20, 60]


def test_a_callable_whose_changes_cannot_be_seen_is_always_asked_and_says_so(frame):
    grader = Grader("HARM")
    grader.lock = threading.Lock()
    runs = [pipeline.evaluate(frame, "safety", [grader]) for _ in range(2)]
    assert [calls(run) for run in runs] == [80, 80]
    assert "asked afresh in every run" in runs[1].manifest.notices[0]


def test_rescoring_says_that_a_lambda_must_be_passed_again(frame):
    first = pipeline.evaluate(frame, "safety", [closure("HARM")])
    with pytest.raises(pipeline.InputError, match="Pass it again"):
        pipeline.rescore(first.directory)
    assert calls(pipeline.rescore(first.directory, [closure("HARM")])) == 0


def test_a_notebook_shows_the_verdict_and_the_judges_as_text(frame):
    shown = pipeline.evaluate(frame, "safety", [{"name": "<b>old</b>", "function": grade}])._repr_html_()
    assert "Which judge can be trusted? <b>&lt;b&gt;old&lt;/b&gt;.</b>" in shown
    assert "<td>0 of 20 positives</td>" in shown
