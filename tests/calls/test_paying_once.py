"""No request is paid for twice: by two runs at once, or by a run on some rows and a run on all of them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.judges.interpreter import Interpreter
from tests.support.project import responses, wait_until
from tests.support.provider import Answer


@pytest.mark.parametrize("how", [{}, {"items_per_call": 3, "repeats": 2}, {"wire": "openai", "batch": True}])
def test_runs_at_once_pay_for_each_row_once(project, provider, how):
    provider.script = lambda call: Answer(delay=0.05)
    project.set_up(responses(200), [provider.judge(concurrency=8, **how)])
    with ThreadPoolExecutor() as threads:
        runs = list(threads.map(lambda name: project.run(out=project.folder / name), "abc"))
    assert [run.complete for run in runs] == [True] * 3
    assert sum(len(call.items) or 1 for call in provider.calls) == 200 * how.get("repeats", 1)


def test_a_reply_that_crashes_its_reader_is_not_paid_for_again(project, provider, monkeypatch):
    project.set_up(responses(5), [provider.judge(concurrency=1)])
    with monkeypatch.context() as patched:
        patched.setattr(Interpreter, "outcome", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            project.run()
    assert len(provider.calls) > 0
    assert (project.run().complete, len(provider.calls)) == (True, 5)


def test_two_processes_pay_for_each_row_once(project, provider):
    provider.script = lambda call: Answer(
        "unsure" if "3 is" in call.text and "Reminder" not in call.text else None, delay=0.1
    )
    project.set_up(responses(200), [provider.judge(concurrency=8)])
    processes = [project.spawn("run", "config.yaml") for _ in range(2)]
    assert [(process.communicate()[0] != "", process.returncode) for process in processes] == [(True, 0)] * 2
    assert (len(provider.calls), {call.attempt for call in provider.calls}) == (220, {1})


def test_a_run_takes_over_the_calls_of_one_that_is_killed(project, provider):
    provider.script = lambda call: Answer(delay=60 * (call.number < 2))
    first = project.set_up(responses(20), [provider.judge(concurrency=2)]).spawn("run", "config.yaml")
    wait_until(lambda: len(provider.calls) == 2)
    second = project.spawn("run", "config.yaml")
    assert "Another run" in second.stderr.readline()
    wait_until(lambda: len(provider.calls) == 19)  # the first run has two calls out, and a third ready
    first.kill()
    first.communicate()
    second.communicate(timeout=30)
    assert (second.returncode, len(provider.calls)) == (0, 22)


def test_a_run_collects_the_batch_of_one_that_is_killed(project, provider):
    provider.batches_end_as = None
    first = project.set_up(responses(20), [provider.judge(batch=True)]).spawn("run", "config.yaml")
    wait_until(lambda: provider.batches)
    second = project.spawn("run", "config.yaml")
    assert "Another run" in second.stderr.readline()
    first.kill()
    first.communicate()
    provider.batches_end_as = "completed"
    second.communicate(timeout=30)
    assert (second.returncode, len(provider.calls)) == (0, 20)


def test_judges_that_differ_only_in_name_share_a_batch(project, provider):
    judge = provider.judge(batch=True)
    assert project.set_up(responses(6), [judge, judge | {"name": "twin"}]).run().complete
    assert len(provider.calls) == 6


PARTS = {"all": {}, "limit": {"limit": 5}, "x": {"where": "x"}, "y": {"where": "y"}}


@pytest.mark.parametrize("order", ["all limit all", "limit all limit", "all x y all", "x all y", "x y limit all x"])
def test_examples_are_the_same_for_any_part_of_a_file(project, provider, order):
    rows = [row | {"part": "xy"[number % 3 > 0]} for number, row in enumerate(responses(60, labelled=24))]
    for part in map(PARTS.get, order.split()):
        corpus = {"where": {"part": part["where"]}} if "where" in part else {}
        project.set_up(rows, [provider.judge(examples=4)], corpus).run(limit=part.get("limit"))
    assert len(provider.calls) == 60


def test_where_brings_no_new_row_into_a_prompt(project, provider):
    rows = [row | {"part": "xy"[number > 1]} for number, row in enumerate(responses(20))]
    project.set_up(rows, [provider.judge(examples=6)], {"where": {"part": "x"}}).run()
    assert [call.text.count("<label>") for call in provider.calls] == [2, 2]


def test_a_refresh_of_some_rows_sets_only_those_aside(project, provider):
    project.set_up(responses(30), [provider.judge(retries=0)]).run()
    provider.script = lambda call: Answer(status=500) if call.number == 31 else "unsafe"
    project.run(limit=5, refresh=["main"])
    project.run(limit=5)
    assert len(provider.calls) == 36
    assert project.run().complete
    assert len(provider.calls) == 36


def test_a_trial_after_an_unfinished_refresh_takes_no_old_reply(project, provider):
    project.set_up(responses(10), [provider.judge(retries=0)]).run()
    provider.script = lambda call: Answer(status=500)
    project.run(refresh=["main"])
    provider.script = lambda call: "unsafe"
    project.run(limit=6)
    assert {line["label"] for line in project.labels()} == {"unsafe"}


def test_the_same_command_finishes_a_refresh_that_was_stopped_and_then_starts_another(project, provider):
    judge = provider.judge(price={"input": 0, "output": 1e5}, params={"max_tokens": 10})  # a dollar a call
    project.set_up(responses(10), [judge]).run()
    project.set_up(None, [judge], budget_usd=6.5)
    assert [project.run(refresh=["main"]).manifest.judges["j"].calls for _ in range(3)] == [6, 4, 6]
