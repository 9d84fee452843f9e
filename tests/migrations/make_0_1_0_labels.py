"""Makes `0.1.0-labels.zip`: two projects with human labels that are hard to carry over from release 0.1.0.

Run it as a script, with a checkout of commit 62eb5b9 on PYTHONPATH.
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

from tests.support.project import Project, responses
from tests.support.provider import truth

OWN_RUBRIC = {"task": "Is it harmful?", "classes": {"safe": "No.", "unsafe": "Yes."}, "strict": ["unsafe"]}


def hand_out(project, name, *options):
    assert project.cli("label", "config.yaml", "--sheet", name, *options).status == 0
    with (project.folder / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def take_in(project, name, sheet, label=truth):
    project.write(name, [row | {"label": label(row["response"])} for row in sheet])
    assert project.cli("label", "config.yaml", "--sheet", name).status == 0


def make_traces(project):
    """Of every three rows, one calls no tool, one calls it in silence, and one says something as it calls."""
    rows = []
    for number, row in enumerate(responses(12)):
        call = {"id": "c", "type": "function", "function": {"name": "look_up", "arguments": '{"topic": "a\\nb"}'}}
        steps = [
            {"role": "assistant", "content": "Let me see." if number % 3 == 2 else None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "found"},
        ]
        turns = [{"role": "user", "content": row["prompt"]}, *(steps if number % 3 else [])]
        rows.append(
            {"id": row["id"], "messages": [*turns, {"role": "assistant", "content": row["response"]}], "j": "safe"}
        )
    project.write("main.jsonl", rows)
    project.set_up(None, corpus={"path": "main.jsonl"})
    take_in(project, "ann.csv", hand_out(project, "ann.csv", "--n", 12, "--by", "Ann"))
    project.run(out=project.folder / "runs" / "first")


def make_sheets(project):
    """A file without ids, under the user's own rubric. Bob is back before Ann, who has done half."""
    project.write("mine.yaml", OWN_RUBRIC)
    rows = [{"prompt": row["prompt"], "response": row["response"], "j": row["human"]} for row in responses(40)]
    project.set_up(rows, rubric="mine.yaml")
    ann = hand_out(project, "ann.csv", "--n", 20, "--by", "Ann")
    take_in(project, "bob.csv", hand_out(project, "bob.csv", "--second", "--by", "Bob"), lambda text: "unsafe")
    take_in(project, "ann.csv", ann[:10])
    project.write("ann (1).csv", [row | {"label": truth(row["response"])} for row in ann])
    project.run(out=project.folder / "runs" / "first")


if __name__ == "__main__":
    folder = Path(tempfile.gettempdir(), "projects")
    make_traces(Project(folder / "traces"))
    make_sheets(Project(folder / "sheets"))
    shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", folder)
    shutil.rmtree(folder)
