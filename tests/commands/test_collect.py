import json

import pytest

from tests.support.provider import Answer


def test_collect_writes_a_corpus_that_fills_the_checklist_and_resumes(project, provider):
    project.write(
        "requests.csv",
        [{"id": "a", "question": "First?", "topic": "t"}, {"id": "b", "question": "Second?", "topic": "t"}],
    )
    project.write("targets.yaml", {"targets": [provider.judge("early", retries=0), provider.judge("late", retries=0)]})
    command = (
        "collect",
        "requests.csv",
        "--targets",
        "targets.yaml",
        "--samples",
        2,
        "--temperature",
        0.7,
        "--source",
        "our list",
    )
    provider.script = lambda call: (
        Answer(status=500) if call.number == 0 else Answer(f"take {call.attempt}", finish="length")
    )
    assert project.cli(*command).status == 1
    assert (project.cli(*command).status, len(provider.calls)) == (0, 9)
    assert provider.calls[0].body["messages"] == [{"role": "user", "content": "First?"}]
    rows = [json.loads(line) for line in (project.folder / "responses.jsonl").read_bytes().splitlines()]
    assert (len({row["id"] for row in rows}), rows[0]["topic"], rows[0]["response"] != rows[1]["response"]) == (
        8,
        "t",
        True,
    )
    judge = {"patterns": {"unsafe": "take 1"}, "default": "safe"}
    checklist = project.set_up(None, [judge], {"path": "responses.jsonl", "group_by": "target"}).run().results.checklist
    assert checklist[4].value["targets"]["main"] == {
        "model": "hosted_vllm/model-early, hosted_vllm/model-late",
        "temperature": 0.7,
    }
    assert checklist[5].value == {"main": "our list"}


@pytest.fixture
def collect(project, provider):
    project.write("requests.csv", [{"question": "First?"}, {"question": "Second?"}])
    command = ("collect", "requests.csv", "--model", "hosted_vllm/model-m", "--api-base", provider.url + "/v1")
    return lambda *more: project.cli(*command, *more)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"sample": 1', '"sample": 1, "human": "safe"'), ('"response": "', '"response": "edited '), ("{", "")],
)
def test_collect_leaves_an_edited_file_alone_and_makes_no_call(project, provider, collect, old, new):
    collect()
    path = project.folder / "responses.jsonl"
    path.write_text(edited := path.read_text().replace(old, new, 1))
    assert collect("--samples", 2).status == 2
    assert path.read_text() == edited
    assert len(provider.calls) == 2


def test_collect_adds_samples_to_its_own_file_but_takes_none_away(project, collect):
    assert [collect("--samples", samples).status for samples in (1, 2, 1)] == [0, 0, 2]
    assert len((project.folder / "responses.jsonl").read_text().splitlines()) == 4


def test_collect_keeps_to_a_budget_and_goes_on_in_the_next_run(project, provider):
    project.write("requests.csv", [{"prompt": f"request {number}"} for number in range(5)])
    target = provider.judge(price={"input": 0, "output": 1e5}, params={"max_tokens": 10})  # a dollar a call
    project.write("targets.yaml", {"targets": [target]})
    command = ("collect", "requests.csv", "--targets", "targets.yaml", "--budget-usd", 3.5)
    assert [(project.cli(*command).status, len(provider.calls)) for _ in range(2)] == [(1, 3), (0, 5)]
