"""What the examples in the public functions' docstrings take for granted, and the last line of a test run."""

from collections import Counter

import pytest

import pipeline
from tests.support.project import Project, responses
from tests.support.provider import Provider


@pytest.fixture(autouse=True)
def example_project(request):
    if not isinstance(request.node, pytest.DoctestItem) or not request.node.name.startswith("pipeline.commands"):
        return
    import pandas as pd

    project, server = Project(request.getfixturevalue("tmp_path")), Provider()
    request.addfinalizer(server.close)
    request.getfixturevalue("monkeypatch").chdir(project.folder)
    rows = [row | {"model": "ab"[number // 40]} for number, row in enumerate(responses(80))]
    project.write("replies.csv", [row | {"old": row["human"]} for row in rows])
    project.write("config.yaml", {"rubric": "safety", "corpora": ["replies.csv"], "judges": [{"column": "old"}]})
    request.getfixturevalue("doctest_namespace").update(
        pipeline=pipeline, replies=pd.DataFrame(rows), server_url=server.url + "/v1"
    )


def pytest_unconfigure(config):
    """End with one line on the tests that were skipped."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped") if reporter else None
    if not skipped or hasattr(config, "workerinput"):
        return
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    listed = "; ".join(f"{reason} ({count})" for reason, count in reasons.most_common())
    lacks_a_program = any("../shared" not in reason for reason in reasons)
    remedy = " To add the programs on Debian, run .ci/install (actionlint and the model servers need micromamba)."
    reporter.write_line(f"Skipped {len(skipped)}: {listed}.{remedy if lacks_a_program else ''}")
