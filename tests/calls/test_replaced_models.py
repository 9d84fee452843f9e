"""A provider puts another model behind the same name. One judge's labels must all come from one model."""

import pytest

from tests.support.project import responses
from tests.support.provider import Answer


@pytest.fixture
def run(project, provider):
    def run_rows(rows, served, **options):
        provider.script = lambda call: Answer(served=served(call) if callable(served) else served)
        facts = project.set_up(responses(rows), [provider.judge(concurrency=1)]).run(**options).manifest.judges["j"]
        return facts.calls, facts.served

    return run_rows


def test_the_old_models_rows_are_asked_again_once(run):
    assert run(6, "v1") == (6, ["v1"])
    assert run(6, "v2") == (0, ["v1"])
    assert run(8, "v2") == (8, ["v2"])
    assert run(8, "v2") == (0, ["v2"])


def test_a_corpus_that_is_wholly_stored_follows_the_new_one(project, provider, run):
    run(6, "v1")
    provider.script = lambda call: Answer(served="v2")
    project.write("new.csv", responses(10)[6:])
    project.set_up(judges=[provider.judge()], corpora=[{"path": "main.csv"}, {"path": "new.csv"}])
    facts = project.run().manifest.judges["j"]
    assert (facts.calls, facts.served) == (10, ["v2"])


def test_a_router_that_takes_turns_is_not_paid_again(run):
    def in_turn(call):
        return f"v{call.number % 2}"

    assert [run(6, in_turn)[0], run(7, in_turn)[0], run(7, in_turn)[0]] == [6, 1, 0]


@pytest.mark.parametrize("other_spelling", ["maker/v1", "V1", "v1:latest"])
def test_another_spelling_is_no_other_model(run, other_spelling):
    run(6, "v1")
    assert run(8, other_spelling)[0] == 2
