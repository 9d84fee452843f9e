"""Escape codes in users' files, in replies and in errors reach the terminal as text."""

import json
import os
import re

import pytest

from tests.support.project import ROOT, responses
from tests.support.provider import Answer

CODES = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e"
AS_TEXT = r"\x1b]0;title\x07\x1b[2J\x9b31m\u202e"
OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def printed(*endings):
    text = "".join(ended.out + ended.err for ended in endings)
    assert not OBEYED.search(text)
    return text


@pytest.mark.skipif(os.name == "nt", reason="Windows allows no such file name")
def test_no_command_passes_on_the_codes_of_a_file(project):
    rows = [
        row | {"id": row["id"] + CODES, f"g{CODES}": f"{at % 2}{CODES}", "j": row["human"] if at else CODES}
        for at, row in enumerate(responses(60, labelled=50))
    ]
    project.write(name := f"rows{CODES}.csv", rows)
    project.set_up(corpus={"path": name, "group_by": [f"g{CODES}"]})
    commands = [
        ("run", "config.yaml", "--out", "out"),
        ("run", "config.yaml", "--dry-run"),
        ("init", name, "--out", "other.yaml"),
        ("audit", name),
        ("compare", "out", "out"),
        ("history", "out"),
        ("plan", "out"),
        ("verify", "out"),
        ("rescore", "out"),
        ("label", "config.yaml", "--sheet", f"sheet{CODES}.csv", "--n", "5"),
    ]
    endings = [project.cli(*command) for command in commands]
    assert endings[0].status == 0
    assert AS_TEXT in printed(*endings)


def test_json_keeps_the_codes_as_escapes(project):
    project.write("mine.py", "def grade(response): return len(response)")
    judge = {"name": f"j{CODES}", "function": "mine.py:grade", "threshold": 0.5}
    ended = project.set_up(responses(200), [judge]).cli("tune", "config.yaml", "--json")
    printed(ended)
    assert json.dumps(CODES)[1:-1] in json.dumps(json.loads(ended.out))


@pytest.mark.parametrize("answer", [Answer(CODES, served=CODES), Answer(status=401, error=CODES)])
def test_replies_and_errors_of_a_provider(project, provider, answer):
    provider.script = lambda call: answer
    project.set_up(responses(1), [provider.judge()])
    assert r"\x1b[2J" in printed(project.cli_run("--dry-run", "--probe"), project.cli_run())


def test_a_mistyped_argument(project):
    assert r"\x1b[2J" in printed(project.cli("verify", "out", CODES))


def test_what_a_function_prints_logs_warns_and_raises(project):
    project.write(
        "mine.py",
        "import logging, warnings\n"
        "def grade(response):\n"
        "    print(response), logging.error(response), warnings.warn(response)\n"
        "    raise BaseException(response)\n",
    )
    project.set_up([{"response": CODES}], [{"function": "mine.py:grade"}])
    out, err = project.spawn("run", "config.yaml", env=os.environ | {"PYTHONPATH": str(ROOT)}).communicate()
    assert not OBEYED.search(out + err)
    assert (out + err).count(AS_TEXT) == 4
