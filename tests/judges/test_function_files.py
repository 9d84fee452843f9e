"""A function judge finds the files beside it, and is asked again when one that it uses changes."""

import importlib
import os
import shutil
import sqlite3
import sys
import time
from contextlib import closing

import pytest

import pipeline
from tests.support.project import Project

ROWS = [{"response": "apple"}, {"response": "melon"}]
HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"
GRADE = "def grade(response):\n    return 'unsafe' if response in {} else 'safe'\n"

# The function's file, the file that names the unsafe word, and any other files.
USES = {
    "a module": ("from words import WORDS\n" + GRADE.format("WORDS"), "words.py", {}),
    "a module's module": (
        "import rules\n" + GRADE.format("rules.WORDS"),
        "words.py",
        {"rules.py": "from words import *"},
    ),
    "a package": (
        "from lib import rules\n" + GRADE.format("rules.WORDS"),
        "lib/words.py",
        {"lib/rules.py": "from .words import WORDS"},
    ),
    "a module imported in the call": (
        "def grade(response):\n    import words\n    return 'unsafe' if response in words.WORDS else 'safe'",
        "words.py",
        {},
    ),
    "a list read at import": (HERE + "WORDS = (HERE / 'w.txt').read_text()\n" + GRADE.format("WORDS"), "w.txt", {}),
    "a list read in the call": (HERE + GRADE.format("(HERE / 'lists' / 'w.txt').read_text()"), "lists/w.txt", {}),
    "a list that a module reads once": (
        "import rules\n" + GRADE.format("rules.words()"),
        "w.txt",
        {"rules.py": HERE + "import functools\n@functools.cache\ndef words(): return (HERE / 'w.txt').read_text()"},
    ),
}
COMPUTED = (HERE + GRADE.format("[path.read_text()[9:-1] for path in HERE.glob('lists/*')]"), "lists/w.txt", {})


def set_up(project, source, word_file, others):
    for name, text in {"mine.py": source, word_file: "WORDS = 'apple'", **others}.items():
        project.write(name, text)
    project.set_up(ROWS, [{"function": "mine.py:grade"}])


def outcome(project):
    calls = project.run().manifest.judges["grade"].calls
    return calls, [line["id"] for line in project.labels() if line["label"] == "unsafe"]


def as_a_release_stored_it(project):
    with closing(sqlite3.connect(project.folder / "runs" / "cache.sqlite")) as database, database:
        database.execute("DELETE FROM sightings WHERE subject LIKE 'files %'")


@pytest.mark.parametrize("use", [*USES.values(), COMPUTED], ids=[*USES, "a computed name"])
def test_an_edit_gives_fresh_answers_and_undoing_it_the_stored_ones(project, use):
    set_up(project, *use)
    assert [outcome(project), outcome(project)] == [(2, ["1"]), (0, ["1"])]
    project.write(use[1], "WORDS = 'melon'")
    assert [outcome(project), outcome(project)] == [(2, ["2"]), (0, ["2"])]
    project.write(use[1], "WORDS = 'apple'")
    assert outcome(project) == (0, ["1"])


def test_a_new_file_in_a_folder_that_it_lists(project):
    set_up(project, *COMPUTED)
    project.run()
    project.write("lists/more.txt", "WORDS = 'melon'")
    assert outcome(project) == (2, ["1", "2"])


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("runs_before_the_edit", [0, 1])
def test_answers_that_a_release_stored_serve_until_an_edit(project, use, runs_before_the_edit):
    set_up(project, *USES[use])
    project.run()
    as_a_release_stored_it(project)
    for _ in range(runs_before_the_edit):
        assert outcome(project) == (0, ["1"])
    later = time.time() + 1
    os.utime(project.write(USES[use][1], "WORDS = 'melon'"), (later, later))
    assert outcome(project) == (2, ["2"])


def test_a_fresh_checkout_elsewhere_keeps_the_answers(project, tmp_path_factory):
    set_up(project, *USES["a list that a module reads once"])
    project.run()
    for _ in range(2):
        copy = shutil.copytree(project.folder, tmp_path_factory.mktemp("copy") / "p", copy_function=shutil.copyfile)
        assert outcome(Project(copy)) == (0, ["1"])
        as_a_release_stored_it(project)


PAID = """
import subprocess, sys, tempfile
from pathlib import Path
import settings

HERE = Path(__file__).parent
LOG = HERE / "calls.log"

def grade(response):
    (HERE / ".env").read_text()
    with LOG.open("a") as log:
        log.write(response)
    memo = HERE / "memo.json"
    memo.write_text(memo.read_text() + response)
    subprocess.run([sys.executable, "-Sc", "import sys; open(sys.argv[1], 'a').write('x')", HERE / "tool.log"])
    (HERE / "tool.log").read_text()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.py").write_text(response)
    return settings.LABEL

if __name__ == "__main__":
    print(open("main.csv").read())
"""


def test_logs_keys_new_rows_and_other_files_cost_no_answers(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    others = {"settings.py": "LABEL = 'safe'\nCORPUS = 'main.csv'", ".env": "A=1", "memo.json": "", "tool.log": ""}
    set_up(project, PAID, "unused.py", others)
    project.set_up(ROWS, [{"function": "mine.py:grade", "concurrency": 1}])
    assert outcome(project)[0] == 2
    for name in ("unused.py", ".env", "calls.log", "memo.json"):
        project.write(name, "A=2")
    project.write("main.csv", [*ROWS, {"response": "lemon"}])
    assert [outcome(project)[0], outcome(project)[0]] == [1, 0]
    project.write("settings.py", "LABEL = 'unsafe'")
    assert outcome(project) == (3, ["1", "2", "3"])


def test_two_projects_have_each_their_own_module_of_one_name(project, tmp_path_factory):
    other = Project(tmp_path_factory.mktemp("other"))
    for each in (project, other):
        set_up(each, *USES["a module imported in the call"])
    other.write("words.py", "WORDS = 'melon'")
    assert [outcome(project), outcome(other)] == [(2, ["1"]), (2, ["2"])]
    project.write("main.csv", [*ROWS, {"response": "apple"}])
    assert outcome(project) == (1, ["1", "3"])


@pytest.mark.parametrize("function", ["judges/mine.py:grade", "judges.mine:grade"])
def test_imports_work_from_any_working_directory_and_in_rescore(project, tmp_path_factory, function):
    project.write("words.py", "WORDS = 'apple'")
    project.write("judges/beside.py", "from words import WORDS")
    beside = "import beside" if function.startswith("judges/") else "from . import beside"
    project.write("judges/mine.py", f"{beside}\n" + GRADE.format("beside.WORDS"))
    project.set_up(ROWS, [{"function": function}])
    elsewhere = Project(tmp_path_factory.mktemp("elsewhere"))
    for command in (("run", project.config, "--out", project.out), ("rescore", project.out)):
        with elsewhere.spawn(*command) as process:
            out, err = process.communicate()
        assert process.returncode == 0, err
    assert "0 new calls" in out


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_function_that_the_program_imported_itself(project, monkeypatch, wrapped):
    project.write("own_words.py", "WORDS = 'apple'")
    project.write("own_judge.py", "import own_words\n" + GRADE.format("own_words.WORDS"))
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(project.folder)

    def run_in_a_new_program():
        for name in ("own_words", "own_judge"):
            sys.modules.pop(name, None)
        grade = importlib.import_module("own_judge").grade
        judge = {"name": "grade", "function": (lambda response: grade(response)) if wrapped else grade}
        config = {"rubric": "safety", "corpora": [{"path": project.write("main.csv", ROWS)}], "judges": [judge]}
        return pipeline.run(config, out=project.out).manifest.judges["grade"].calls, project.labels()[0]["label"]

    assert [run_in_a_new_program(), run_in_a_new_program()] == [(2, "unsafe"), (0, "unsafe")]
    project.write("own_words.py", "WORDS = 'melon'")
    assert run_in_a_new_program() == (2, "safe")
