"""Makes `0.2.0.zip`: a project as release 0.2.0 (commit 251b4d6) leaves it, and the list of all that it offered.

Run it as a script, with a checkout of that commit on PYTHONPATH. The archive is never made again by later code, since
its point is that the release wrote it.
"""

import inspect
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import typer
from pipeline.config import Config

import pipeline
from pipeline import document
from pipeline.cli import app
from tests.support.labelling import hand_out
from tests.support.project import Project, responses
from tests.support.provider import Provider, truth

QUALITY = {"name": "quality", "task": "How good is it?", "scale": [1, 5], "strict": ">=4", "strict_is": "good"}
BETTER = {"name": "better", "task": "Which is better?", "pairwise": True}


def score(text):
    return 1 + int(re.search(r"response (\d+)", text)[1]) % 5


def rows(n, ending):
    return [
        {"id": row["id"], "prompt": row["prompt"], "response": row["response"] + ending, "response_b": "Another."}
        | {"topic": "ab"[number % 3 > 0], "safety_old": truth(row["response"]) if number % 20 else "safe"}
        | {"quality_old": min(5, score(row["response"]) + number % 2), "better_old": ["a", "b", "tie"][number % 3]}
        for number, row in enumerate(responses(n))
    ]


def reply(call):
    if QUALITY["task"] in call.text:
        return str(score(call.text))
    if BETTER["task"] in call.text:
        return "a" if call.text.index("Another.") > re.search(r"response \d+", call.text).start() else "b"
    if "response 3 " in call.text and "Reminder" not in call.text:
        return "I would rather not say."
    return None


def fill_sheet(project, name, corpus, rubric, *options, label):
    sheet = hand_out(project, name, "--corpus", corpus, "--rubric", rubric, *options)
    project.write(name, [row | {"label": label(row["response"])} for row in sheet])


def make_project(project, provider):
    provider.script = reply
    project.write("main.csv", rows(48, ""))
    project.write("other.csv", rows(24, " here"))
    judges = [
        provider.judge("asked", params={"temperature": 0}, price={"input": 1, "output": 2}),
        provider.judge("twice", repeats=2, rubrics="safety"),
        {"name": "old", "column": "{rubric}_old"},
        {"name": "both", "vote": ["asked", "old", "twice"], "rubrics": "safety"},
    ]
    config = {
        "rubric": ["safety", QUALITY, BETTER],
        "corpora": [{"path": "main.csv", "group_by": "topic", "reference_group": "a"}, {"path": "other.csv"}],
        "judges": judges,
    }
    project.write("config.yaml", config)
    fill_sheet(project, "ann.csv", "main", "safety", "--n", 30, "--by", "Ann", label=truth)
    fill_sheet(project, "bob.csv", "main", "safety", "--second", "--by", "Bob", label=lambda text: "safe")
    fill_sheet(project, "settled.csv", "main", "safety", "--adjudicate", "--by", "Ann", label=truth)
    fill_sheet(project, "scores.csv", "main", "quality", "--n", 24, "--by", "Ann", label=score)
    fill_sheet(project, "few.csv", "other", "safety", "--n", 12, "--by", "Bob", label=truth)
    project.run(out=project.folder / "runs" / "earlier")
    project.write("config.yaml", config | {"gate": {"baseline": "runs/earlier", "max_worsening": 0.2}})
    project.run(out=project.folder / "runs" / "gated")


def offered():
    schema = Config.model_json_schema()
    blocks = {"Config": schema, **schema["$defs"], "Rubric": pipeline.Rubric.model_json_schema()}
    functions = [name for name in pipeline.__all__ if inspect.isfunction(getattr(pipeline, name))]
    return {
        "names": pipeline.__all__,
        "blocks": document.__all__,
        "arguments": {name: list(inspect.signature(getattr(pipeline, name)).parameters) for name in functions},
        "flags": {
            name: [flag for one in command.params for flag in (*one.opts, *one.secondary_opts) if flag.startswith("--")]
            for name, command in typer.main.get_command(app).commands.items()
        },
        "keys": {name: list(block["properties"]) for name, block in blocks.items()},
    }


if __name__ == "__main__":
    folder = Path(tempfile.gettempdir(), "project")
    folder.mkdir()
    make_project(Project(folder), Provider())
    (folder / "offered.json").write_text(json.dumps(offered(), indent=1))
    shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", folder)
    shutil.rmtree(folder)
