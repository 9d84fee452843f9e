"""A run replaces an earlier run's files, and nothing else."""

import json

import pytest

import pipeline
from tests.support.project import responses, wait_until
from tests.support.provider import Answer, truth


def rows(edited=""):
    return [row | {"j": truth(row["response"]), "response": row["response"] + edited} for row in responses(40, 0)]


def label_some_rows(project, config):
    assert project.cli("label", config, "--n", 10, "--sheet", "sheet.csv").status == 0
    lines = (project.folder / "sheet.csv").read_text(encoding="utf-8-sig").splitlines()
    project.write("filled.csv", "\n".join([lines[0], *(line + "safe" for line in lines[1:])]))
    assert project.cli("label", config, "--sheet", "filled.csv").status == 0


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def run_in_the_project_folder(project):
    project.set_up(rows()).config.rename(project.folder / "c.yaml")
    return lambda: project.cli("run", "c.yaml", "--out", ".")


def test_the_projects_labels_outlive_runs_in_the_projects_folder(project, run_in_the_project_folder):
    assert run_in_the_project_folder().status == 0
    label_some_rows(project, "c.yaml")
    labels = contents(project.folder / "human-labels")
    assert run_in_the_project_folder().status == 0
    assert pipeline.verify(project.folder).ok
    project.write("main.csv", rows(edited="!"))
    assert run_in_the_project_folder().status == 0
    assert contents(project.folder / "human-labels") == labels


@pytest.mark.parametrize("folder", ["corpora", "prompts", "tables", "charts"])
def test_the_users_files_beside_a_runs_are_kept(project, run_in_the_project_folder, folder):
    run_in_the_project_folder()
    mine = project.write(f"{folder}/mine.txt", "my work")
    assert run_in_the_project_folder().status == 0
    assert mine.read_text() == "my work"


def test_labels_given_inside_a_run_directory_outlive_the_next_run_there(project):
    project.set_up(rows()).run()
    label_some_rows(project, "config.yaml")
    (project.folder / "human-labels").rename(project.out / "human-labels")  # where release 0.1.0 would put them
    labels = contents(project.out / "human-labels")
    project.run()
    assert labels
    assert contents(project.out / "human-labels") == labels


def test_an_earlier_runs_files_are_removed_with_its_copy_of_the_labels(project):
    label_some_rows(project.set_up(rows()), "config.yaml")
    project.run()
    project.set_up(rows(edited="!"), corpus={"name": "renamed"}).run()
    listed = json.loads(project.text("manifest.json"))["files"]
    assert set(contents(project.out)) == {project.out / name for name in (*listed, "manifest.json")}


@pytest.mark.parametrize("name", ["report.md", "corpora/main.jsonl", "manifest.json"])
def test_a_run_that_would_overwrite_a_users_file_is_refused_before_any_call(project, provider, name):
    mine = project.write(f"out/{name}", "my work")
    ended = project.set_up(rows(), [provider.judge()]).cli_run()
    assert ended.status == 2
    assert str(mine) in ended.err
    assert contents(project.out) == {mine: b"my work"}
    assert provider.calls == []


def test_a_manifest_cannot_have_files_outside_its_directory_removed(project):
    project.set_up(rows()).run()
    manifest = json.loads(project.text("manifest.json"))
    manifest["files"]["../main.csv"] = "0"
    project.write("out/manifest.json", manifest)
    project.run()
    assert (project.folder / "main.csv").exists()


def test_a_second_run_on_one_directory_is_refused_and_the_first_finishes(project, provider):
    provider.script = lambda call: Answer(delay=0.2 if not refused else 0)
    refused = None
    first = project.set_up(responses(200), [provider.judge(concurrency=1)]).spawn("run", "config.yaml", "--out", "out")
    wait_until(lambda: provider.calls)
    refused = project.cli_run()
    first.communicate()
    assert refused.status == 2
    assert "Another run is writing" in refused.err
    assert first.returncode == 0
    assert pipeline.verify(project.out).ok
