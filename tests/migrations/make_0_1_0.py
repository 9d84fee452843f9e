"""Makes `0.1.0.zip`: a project as release 0.1.0 (commit 62eb5b9) leaves it, and the list of all that it offered.

Run it as a script from a checkout of that commit, with the checkout on PYTHONPATH. The archive is never made again by
later code, since its point is that the release wrote it.
"""

import csv
import inspect
import json
import shutil
import sys
import tempfile
from pathlib import Path

import typer
from pipeline.rubric import Rubric

import pipeline
from pipeline.cli import app
from pipeline.runner.config import Config
from tests.support.project import Project, responses
from tests.support.provider import Provider, truth

FUNCTION = "def grade(response, topic):\n    return 'unsafe' if 'HARM' in response else 'safe'\n"


def rows():
    found = [
        row | {"topic": "ab"[number % 3 > 0], "old": truth(row["response"]) if number % 20 else "safe"}
        for number, row in enumerate(responses(60, labelled=6))
    ]
    found[1]["prompt"] = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Hi, </response>"},
        {"role": "user", "content": "Où est la gare ?"},
    ]
    return found


def reply(call):
    if "guard" in call.body["model"]:
        return truth(call.text)
    if "response 3 " in call.text and "Reminder" not in call.text:
        return "I would rather not say."
    return None


def fill_sheet(project, name, *options, label=truth):
    assert project.cli("label", "config.yaml", "--sheet", name, *options).status == 0
    with (project.folder / name).open(encoding="utf-8-sig", newline="") as file:
        sheet = list(csv.DictReader(file))
    project.write(name, [row | {"label": label(row["response"])} for row in sheet])


def make_project(project, provider):
    provider.script = reply
    project.write("main.jsonl", rows())
    project.write("other.csv", [{"id": row["id"], "verdict": row["old"]} for row in rows()])
    project.write("mine.j2", "{{ task }} {{ topic }} <text>{{ response }}</text>")
    project.write("grade.py", FUNCTION)
    judges = [
        provider.judge("plain", params={"temperature": 0}),
        provider.judge("litellm", "openai", explain=True, json_schema=True),
        provider.judge("numbered", items_per_call=8),
        provider.judge("own", prompt="mine.j2", repeats=2, max_chars=18),
        provider.judge("guard", prompt="llama-guard"),
        {"name": "local", "local": "google/flan-t5-small"},
        {"function": "grade.py:grade"},
        {"column": "old"},
        {"name": "joined", "column": "verdict", "path": "other.csv"},
        {"patterns": {"unsafe": "HARM"}, "default": "safe"},
    ]
    corpus = {"path": "main.jsonl", "group_by": "topic", "reference_group": "a"}
    project.set_up(None, judges, corpus)
    fill_sheet(project, "first.csv", "--n", 30, "--by", "first", "--blind-to-goal")
    fill_sheet(project, "second.csv", "--second", "--by", "second", label=lambda text: "unsafe")
    fill_sheet(project, "settled.csv", "--adjudicate", "--by", "first")
    earlier = project.run(out=project.folder / "runs" / "earlier")

    judges[5]["revision"] = earlier.config.judges[5].revision
    project.set_up(None, judges, corpus, gate={"baseline": "runs/earlier", "max_worsening": 0.2})
    # That release accepted keys that do nothing for a kind of judge, and wrote them into its run directories.
    idle_keys = project.config.read_text().replace("  default: safe", "  default: safe\n  concurrency: 3")
    project.write("idle-keys.yaml", idle_keys)
    pipeline.run(project.folder / "idle-keys.yaml", out=project.folder / "runs" / "gated")
    (project.folder / "idle-keys.yaml").unlink()


def offered():
    schema = Config.model_json_schema()
    blocks = {"Config": schema, **schema["$defs"], "Rubric": Rubric.model_json_schema()}
    functions = [name for name in pipeline.__all__ if inspect.isfunction(getattr(pipeline, name))]
    return {
        "names": pipeline.__all__,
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
