"""No paid reply is lost, and none is paid for twice."""

import os
import random
import signal
import sqlite3
import sys
import threading
from contextlib import closing

import pytest

from pipeline.core.labels import Reason
from pipeline.judges.interpreter import Interpreter
from pipeline.migrations.store import STEPS
from tests.support.project import hear_signals, responses, wait_until
from tests.support.provider import Answer

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
RUN = ("run", "config.yaml", "--out", "out")


def test_a_rerun_calls_nothing_needs_no_key_and_imports_nothing_heavy(project, provider, monkeypatch):
    project.write(".env", "\ufeffMY_KEY=from-the-dotenv-file\r\n")
    project.set_up(responses(5), [provider.judge(wire="openai", api_key_env="MY_KEY")]).run()
    first = project.text("results.json")
    assert provider.calls[0].headers["Authorization"] == "Bearer from-the-dotenv-file"
    (project.folder / ".env").unlink()
    project.set_up(None, [provider.judge(wire="openai", api_key_env="MY_KEY", concurrency=2, timeout=5)])
    process = project.spawn(*RUN, python=["-X", "importtime"])
    imported = {line.split("|")[-1].strip() for line in process.communicate()[1].splitlines()}
    assert (process.returncode, len(provider.calls), project.text("results.json")) == (0, 5, first)
    assert "numpy" in imported
    assert not imported & {"litellm", "pandas", "torch", "aiohttp"}


def test_offline_makes_no_calls_and_is_partial(project, provider):
    assert (project.set_up(responses(3), [provider.judge()]).cli_run("--offline").status, provider.calls) == (1, [])
    assert "`--offline` makes no calls" in project.text()


def test_a_parser_change_causes_no_calls(project, provider, monkeypatch):
    project.set_up(responses(3), [provider.judge()]).run()
    monkeypatch.setattr(Interpreter, "outcome", lambda *arguments, **options: Reason.UNPARSED)
    assert (project.main()["judges"]["j"]["unlabelled"], len(provider.calls)) == ({"unparsed": 3}, 3)


def test_refresh_keeps_old_replies_resumes_and_warns_of_another_model(project, provider):
    project.set_up(responses(4), [provider.judge(retries=0)]).run()
    provider.script = lambda call: Answer(status=500) if call.number == 4 else Answer("unsafe", served="model-j-v2")
    assert project.cli_run("--refresh", "main").status == 1
    ended = project.cli_run()
    assert (ended.status, len(provider.calls)) == (0, 9)
    assert {line["label"] for line in project.labels()} == {"unsafe"}
    assert "model-j, model-j-v2" in ended.err
    with closing(sqlite3.connect(project.folder / "runs" / "cache.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM replies").fetchone() == (8,)


@pytest.mark.parametrize(
    "damage", [lambda data: b"not a database " * 99, lambda data: data[:8192] + b"\xff" * (len(data) - 8192)]
)
def test_a_damaged_store_is_named_and_left_in_place(project, provider, damage):
    project.set_up(responses(200), [provider.judge()]).run()
    path = project.folder / "runs" / "cache.sqlite"
    path.write_bytes(damaged := damage(path.read_bytes()))
    ended = project.cli_run()
    assert (ended.status != 0, f"{path} is damaged" in ended.err, path.read_bytes() == damaged) == (True, True, True)
    assert (len(provider.calls), project.results()["complete"]) == (200, True)


def test_a_store_is_migrated_forwards_and_refused_backwards(project, provider, monkeypatch):
    project.set_up(responses(2), [provider.judge()]).run()
    with monkeypatch.context() as later:
        steps = [*STEPS, lambda database: database.execute("ALTER TABLE jobs ADD COLUMN note TEXT")]
        later.setattr("pipeline.migrations.store.STEPS", steps)
        assert project.run(offline=True).complete
    assert "newer judge-pipeline" in project.cli_run().err


@posix_only
def test_a_full_disk_loses_nothing_stored(project, provider):
    import resource

    provider.script = lambda call: "x" * 20_000 + "\nLabel: safe"
    project.set_up(responses(100), [provider.judge(concurrency=4)])
    process = project.spawn(*RUN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)))
    errors = process.communicate()[1]
    assert (process.returncode, "Free some disk space" in errors, "Traceback" in errors) == (1, True, False)
    assert 10 < len(provider.calls) < 100
    assert project.run().complete
    assert len(provider.calls) <= 104


@posix_only
def test_ctrl_c_stores_the_calls_in_flight_and_says_how_to_go_on(project, provider):
    provider.script = lambda call: Answer(delay=0.3)
    process = project.set_up(responses(80), [provider.judge(concurrency=4)]).spawn(*RUN, preexec_fn=hear_signals)
    wait_until(lambda: len(provider.calls) > 5)
    process.send_signal(signal.SIGINT)
    printed, errors = process.communicate()
    assert (process.returncode, "Only the missing calls are made again" in printed, "Traceback" in errors) == (
        1,
        True,
        False,
    )
    assert project.results()["complete"] is False
    provider.script = lambda call: None
    assert (project.run().complete, len(provider.calls)) == (True, 80)


@posix_only
def test_twenty_kills_change_no_result_and_repeat_only_calls_in_flight(project, provider):
    def reply(call):
        return Answer("unsure" if "3 is" in call.text and "Reminder" not in call.text else None, delay=0.003)

    provider.script = reply
    project.set_up(
        responses(700, labelled=100), [provider.judge(concurrency=6)], {"human_labels": {"design": "random"}}
    )
    project.run(cache=project.folder / "unbroken.sqlite")
    unbroken, needed, rng = project.text("results.json"), len(provider.calls), random.Random(0)
    for kill in range(20):
        process, goal = project.spawn(*RUN), len(provider.calls) + rng.randint(1, 40)
        # Most kills land among the calls. Some land anywhere from start-up on.
        timer = threading.Timer(rng.uniform(0, 0.9) if kill % 4 == 0 else 60, process.kill)
        timer.start()
        wait_until(lambda: len(provider.calls) >= goal or process.poll() is not None)  # noqa: B023
        timer.cancel()
        if process.poll() is None:
            os.kill(process.pid, signal.SIGKILL)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    project.run()
    assert project.text("results.json") == unbroken
    assert len(provider.calls) - 2 * needed <= 20 * 6
