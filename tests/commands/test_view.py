import json
import os
import shutil
import signal
import socket
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

import pipeline
from pipeline.commands.view import view
from pipeline.viewer import section
from tests.support.project import ROOT, hear_signals, responses, wait_until


def find(url, **query):
    return json.load(urlopen(f"{url}rows?{urlencode({'from': 0, 'count': 1000} | query)}"))


def files_in(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


@pytest.fixture
def finished(project):
    project.set_up([row | {"j": "safe"} for row in responses(40)]).run()
    return project


def test_the_command_serves_until_it_is_stopped_and_leaves_nothing_behind(finished):
    before, scratch = files_in(finished.out), finished.folder / "scratch"
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "PYTHONPATH": str(ROOT)}
    with finished.spawn("view", "out", "--no-browser", env=environment) as process:
        try:
            found = find(next(line.split()[-1] for line in process.stdout if "http://" in line), search="harm")
        finally:
            process.send_signal(signal.SIGTERM)
    assert (found["counts"]["misses"], process.returncode) == (10, 0)
    assert (files_in(finished.out), files_in(scratch)) == (before, {})
    assert pipeline.verify(finished.out).ok


def test_it_has_the_rows_that_the_report_left_out_from_the_directory_alone(
    project, provider, monkeypatch, tmp_path_factory
):
    monkeypatch.setattr(section, "MAX_ROWS", 2)
    project.set_up(responses(12), [provider.judge()]).run()
    alone = shutil.move(project.out, tmp_path_factory.mktemp("elsewhere") / "run")
    shutil.rmtree(project.folder)
    with view(alone) as url:
        entries = find(url)["entries"]
    assert [entry["parts"][-1]["text"] for entry in entries] == [row["response"] for row in responses(12)]
    assert entries[4]["judges"][0]["replies"] == [{"note": "", "text": '{"label": "unsafe"}'}]


def test_it_keeps_to_its_run_when_another_takes_the_directory(project, provider):
    project.set_up(responses(4), [provider.judge()]).run()
    with view(project.out) as url:
        before = find(url)
        project.set_up(responses(4)[::-1], [provider.judge("another")]).run()
        assert find(url) == before


def test_text_that_the_config_keeps_out_is_shown_only_when_asked_for(project, provider):
    provider.script = lambda call: "I quote HARM.\nLabel: safe"
    project.set_up(responses(4), [provider.judge()], report={"include_text": False}).run()
    with view(project.out) as url:
        assert "HARM" not in json.dumps(find(url, row="r0000"))
        assert find(url, search="harm")["entries"] == []
    with view(project.out, show_text=True) as url:
        assert len(find(url, search="does harm")["entries"]) == 1


@pytest.mark.parametrize(
    "report", [None, '<!--rows--><script type="application/json" id="rows-data">[</script><!--/rows-->']
)
def test_the_rows_need_no_report(finished, report):
    (finished.out / "report.html").unlink()
    if report:
        finished.write("out/report.html", report)
    with view(finished.out) as url:
        assert find(url)["counts"]["all"] == 40


@pytest.mark.parametrize("query", [{"show": "everything"}, {"from": -1}, {"count": "many"}])
def test_a_request_that_makes_no_sense_is_refused(finished, query):
    with view(finished.out) as url, pytest.raises(HTTPError, match="400"):
        find(url, **query)


def test_a_folder_that_is_no_run_is_named(project):
    ended = project.cli("view", ".", "--no-browser")
    assert (ended.status, "is not a run directory" in ended.err) == (2, True)


def test_damaged_labels_are_named(finished):
    finished.write("out/labels.jsonl", finished.text("labels.jsonl")[:-20])
    assert "labels.jsonl does not fit its run" in finished.cli("view", "out", "--no-browser").err


def test_a_port_in_use_is_named(finished):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ended = finished.cli("view", "out", "--no-browser", "--port", taken.getsockname()[1])
    assert "Leave out --port" in ended.err


@pytest.mark.skipif(os.name == "nt", reason="Windows has neither signal")
@pytest.mark.parametrize("name", ["SIGHUP", "SIGKILL"])
def test_no_copy_of_the_rows_outlives_a_closed_terminal_or_a_kill(finished, name):
    scratch = finished.folder / "scratch"
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "PYTHONPATH": str(ROOT)}
    options = {"env": environment, "start_new_session": True, "preexec_fn": hear_signals}
    with finished.spawn("view", "out", "--no-browser", **options) as process:
        try:
            next(line for line in process.stdout if "http://" in line)
            assert files_in(scratch)
        finally:
            os.killpg(process.pid, getattr(signal, name))
    if name == "SIGKILL":
        wait_until(lambda: not any(scratch.iterdir()), seconds=10)
    assert files_in(scratch) == {}
