"""A project's store, keys and labels stay its own, wherever it is moved and however it is run."""

import os
import shutil
import sys

import pytest

import pipeline
from tests.support.project import Project, responses

GRADE = "def grade(response):\n    return 'safe'\n"


@pytest.fixture
def moved(project, provider, tmp_path_factory):
    """A project with one finished run, in `runs/first`, after its folder has moved."""
    project.write("grade.py", GRADE)
    project.set_up(responses(8), [provider.judge(), {"function": "grade.py:grade"}])
    project.run(out=project.folder / "runs/first")
    return Project(shutil.move(project.folder, tmp_path_factory.mktemp("elsewhere") / "project"))


@pytest.mark.parametrize("command", ["rescore runs/first", "run runs/first/config.yaml"])
def test_a_moved_project_finds_its_store_and_its_code(moved, command):
    ended = moved.cli(*command.split())
    assert ended.status == 0, ended.err
    assert "0 new calls" in ended.out


def test_a_runs_own_config_uses_the_projects_store_and_leaves_the_run_as_it_is(project, provider):
    project.set_up(responses(8), [provider.judge()]).run()
    before = sorted(project.out.rglob("*"))
    assert "0 new calls" in project.cli("run", "out/config.yaml").out
    assert sorted(project.out.rglob("*")) == before


def test_one_projects_keys_do_not_serve_the_next(project, provider, tmp_path_factory):
    judge = provider.judge(api_key_env="MY_KEY")
    project.write(".env", "MY_KEY=the-first-key")
    project.set_up(responses(1), [judge]).run()
    assert "MY_KEY" not in os.environ

    second = Project(tmp_path_factory.mktemp("second")).set_up(responses(1), [judge])
    with pytest.raises(pipeline.InputError, match="needs an API key"):
        second.run()
    second.write(".env", "MY_KEY=the-second-key")
    second.run()
    assert [call.headers["Authorization"] for call in provider.calls] == [
        "Bearer the-first-key",
        "Bearer the-second-key",
    ]


def test_a_key_beside_a_file_of_judges_is_found(project, provider):
    project.set_up([row | {"j": "safe"} for row in responses(1)]).run()
    project.write("panel/.env", "MY_KEY=the-panels-key")
    project.write("panel/judges.yaml", {"judges": [provider.judge("k", api_key_env="MY_KEY")]})
    assert project.cli("rescore", "out", "--judges", "panel/judges.yaml").status == 0
    assert provider.calls[0].headers["Authorization"] == "Bearer the-panels-key"


def fill_sheet(project, name):
    lines = (project.folder / name).read_text(encoding="utf-8-sig").splitlines()
    at = lines[0].split(",").index("label")
    rows = [line.split(",") for line in lines[1:]]
    project.write(name, "\n".join([lines[0], *(",".join([*row[:at], "safe", *row[at + 1 :]]) for row in rows)]))


def test_a_dry_run_writes_nothing_even_with_a_filled_sheet(project):
    def files():
        return {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}

    project.set_up([row | {"j": "safe"} for row in responses(20, labelled=0)])
    project.cli("label", "config.yaml", "--n", 5, "--sheet", "sheet.csv")
    fill_sheet(project, "sheet.csv")
    before = files()
    pipeline.dry_run(project.config)
    assert files() == before


def test_the_hint_of_a_run_from_python_labels_its_rows_for_the_next_one(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    rows = [row | {"j": "safe"} for row in responses(20, labelled=0)]
    first = pipeline.evaluate(rows, "safety", [{"column": "j"}], out="first")
    assert "python -m pipeline label first/config.yaml --n 20" in (first.directory / "report.md").read_text()
    project.cli("label", "first/config.yaml", "--n", 5, "--sheet", "sheet.csv")
    fill_sheet(project, "sheet.csv")
    assert pipeline.evaluate(rows, "safety", [{"column": "j"}]).results.corpora["main"].reference.n == 5
    assert pipeline.verify(first.directory).ok


def test_a_hint_starts_as_the_user_started_and_has_the_real_path(project):
    project.set_up([{"j": "safe", "response": "text"}])
    project.config.rename(project.folder / "my study.yaml")
    assert "judge-pipeline label 'my study.yaml' --n 1" in project.cli("run", "my study.yaml").out
    printed, _ = project.spawn("run", "my study.yaml").communicate()
    assert f"{sys.executable} -m pipeline label 'my study.yaml' --n 1" in printed


def test_the_version_flag(project):
    assert project.cli("--version").out == f"judge-pipeline {pipeline.__version__}\n"


def test_a_run_is_found_through_a_path_that_goes_up(moved):
    assert "0 new calls" in moved.cli("rescore", "runs/first/../first").out


def test_a_copy_of_a_project_writes_into_itself(project, tmp_path_factory):
    project.set_up([{"j": "safe"}]).run()
    copy = shutil.copytree(project.folder, tmp_path_factory.mktemp("elsewhere") / "copy")
    assert pipeline.run(copy / "out/config.yaml").directory.parent == copy / "runs"


def test_rescoring_from_another_projects_folder_uses_the_runs_own_key(project, provider, tmp_path_factory):
    project.write(".env", "MY_KEY=its-own-key")
    project.set_up(responses(1), [provider.judge(api_key_env="MY_KEY")]).run()
    other = Project(tmp_path_factory.mktemp("other"))
    other.write(".env", "MY_KEY=another-projects-key")
    assert other.cli("rescore", project.out, "--rubric", "safety", "--cache", "new.sqlite").status == 0
    assert [call.headers["Authorization"] for call in provider.calls] == ["Bearer its-own-key"] * 2
