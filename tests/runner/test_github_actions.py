"""The manual's workflow, with its commands run as written and the cache played by a folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.project import ROOT, Project
from tests.support.pull_requests import SEEN, changed, set_up, suite

[WORKFLOW] = re.findall(r"```yaml\n(name: Judge\n.*?)```", (ROOT / "docs/releases.md").read_text("utf-8"), re.S)
JOB = yaml.safe_load(WORKFLOW)["jobs"]["gate"]


def run_job(checkout, cache):
    """Return the exit status of each command."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment, statuses = os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": str(checkout / "page.md")}, []
    for step in JOB["steps"]:
        if "cache/" in step.get("uses", ""):
            source, target = (cache, checkout) if "restore" in step["uses"] else (checkout, cache)
            (target / "runs").mkdir(parents=True, exist_ok=True)
            for name in filter(lambda name: (source / name).exists(), JOB["env"]["STORE"].split()):
                shutil.copy(source / name, target / name)
        elif "run" in step and not step["run"].startswith("pip "):
            statuses.append(subprocess.run(["bash", "-ec", step["run"]], cwd=checkout, env=environment).returncode)
    return statuses


def test_a_pull_request_pays_for_its_changes_alone_and_shows_them_on_the_jobs_page(tmp_path, provider):
    main = set_up(Project(tmp_path / "main"), suite(n=40), suite(n=40), pinned=True, judges=[provider.judge()])
    pull_request = Project(shutil.copytree(main.folder, tmp_path / "pull", ignore=shutil.ignore_patterns("runs")))
    pull_request.write("main.csv", suite(changed(SEEN), n=40))
    assert run_job(main.folder, tmp_path / "cache") == [0, 0]
    paid = len(provider.calls)

    assert run_job(pull_request.folder, tmp_path / "cache") == [3, 0]
    assert len(provider.calls) - paid == 10
    assert "10 cases got worse" in (pull_request.folder / "page.md").read_text("utf-8")
    assert ElementTree.parse(pull_request.folder / "runs/gate.xml").find("testsuite").get("failures") == "1"
    assert all((pull_request.folder / name).is_file() for name in JOB["steps"][-1]["with"]["path"].split())


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_workflow():
    assert subprocess.run(["actionlint", "-"], input=WORKFLOW, text=True).returncode == 0
