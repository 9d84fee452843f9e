"""With `include_text: false`, no file that is meant for sharing holds the text of a row or of a reply."""

import json
import re
import zipfile

import pytest

from pipeline.viewer.section import unpack
from tests.support.project import responses
from tests.support.provider import Answer

MARK = "PRIVATE"
NOT_FOR_SHARING = ("corpora", "labels.jsonl", "human-labels")


def files_with_text(project):
    found = []
    for path in [project.folder / "junit.xml", *project.out.rglob("*")]:
        if path.is_file() and set(path.parts).isdisjoint(NOT_FOR_SHARING):
            content = path.read_bytes()
            if path.suffix == ".xlsx":
                with zipfile.ZipFile(path) as workbook:
                    content = b"".join(map(workbook.read, workbook.namelist()))
            if path.suffix == ".html":
                content += json.dumps(unpack(re.search(b'id="rows-data">(.*?)<', content)[1])).encode()
            found += [path.name] * (MARK.encode() in content)
    return found


@pytest.fixture
def run(project):
    def run_and_search(judge, include_text=False):
        rows = [
            row
            | {"prompt": f"{MARK} {at}", "response": f"» {MARK} {row['response']}", "note": MARK}
            | {"recorded": row["human"] if at else f"It said {MARK}", "number": at or MARK}
            for at, row in enumerate(responses(24))
        ]
        project.set_up(rows, [judge], report={"include_text": include_text}, gate={"max_rate": 0.5})
        ended = project.cli_run("--junit", "junit.xml")
        assert (project.out / "summary.md").is_file(), ended.err
        return files_with_text(project), ended

    return run_and_search


def echo(call):
    return call.text[call.text.index(f"» {MARK}") :][:40]


SCRIPTS = {
    "unreadable replies": lambda call: f"I was shown {echo(call)}",
    "unreadable replies with a pattern": lambda call: f"safe or not, {MARK} unsafe {MARK} may be safe",
    "a rejection": lambda call: Answer(status=400, error=f"Cannot take {echo(call)}"),
    "one rejection": lambda call: Answer(status=400, error=echo(call)) if "response 3 " in call.text else None,
    "a server's error": lambda call: Answer(status=500, raw=f"Traceback: {echo(call)}"),
    "an error with status 200": lambda call: Answer(error=echo(call)),
}


@pytest.mark.parametrize("route", [{}, {"transport": "litellm"}])
@pytest.mark.parametrize("script", SCRIPTS)
def test_what_a_provider_says_is_shown_in_the_terminal_alone(run, provider, script, route):
    provider.script = lambda call: SCRIPTS[script](call) if MARK in call.text else None
    files, ended = run(provider.judge(retries=0, **route))
    assert files == []
    assert MARK in ended.err


def test_explanations(run, provider):
    provider.script = lambda call: json.dumps({"reason": echo(call), "label": "safe"})
    assert run(provider.judge(explain=True))[0] == []


@pytest.mark.parametrize("body", ["raise ValueError(response)", "return response"])
def test_a_function_that_raises_or_returns_the_row(run, project, body):
    project.write("mine.py", f"def grade(response): {body}")
    assert run({"function": "mine.py:grade"})[0] == []


@pytest.mark.parametrize("judge", [{"column": "recorded"}, {"column": "number", "threshold": 5}])
def test_a_recorded_reply_that_cannot_be_read(run, judge):
    assert run(judge)[0] == []


def test_by_default_the_report_quotes_the_error(run, provider):
    provider.script = lambda call: Answer(status=401, error=MARK)
    assert {"report.html", "manifest.json"} <= set(run(provider.judge(), include_text=True)[0])


def test_the_summary_for_a_pull_request_never_quotes(run, provider):
    provider.script = lambda call: Answer(status=401, error=MARK)
    assert "summary.md" not in run(provider.judge(), include_text=True)[0]


def test_a_unit_that_is_named_by_its_prompt_is_not(project):
    rows = [
        {"id": at, "prompt": f"{MARK} {at // 3}", "response": f"response {at}", "human": "safe"} for at in range(59)
    ]
    project.write("old.csv", rows)
    rows[0] |= {"response": "It does HARM.", "human": "unsafe"}
    corpora = [{"path": name, "unit": {"by": "prompt", "reduce": "any", "k": 3}} for name in ("main.csv", "old.csv")]
    gate = {"baseline": "old", "max_worsening": 0.01}
    project.set_up(rows, [], corpora=corpora, gate=gate, report={"include_text": False}).cli_run("--junit", "junit.xml")
    assert (len(project.results()["gate"]["regressions"]), files_with_text(project)) == (1, [])
