"""What the examples in the public functions' docstrings take for granted."""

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
