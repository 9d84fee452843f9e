"""Runs the commands of the manual's worked pages, to test the output that they show or to write it anew.

A code block whose first line is a comment with a file's name is saved as that file. In a `console` block, each line
that starts with `$` is run, and the lines under it are its output.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).parent
NAMES = ("tutorial", "rag", "agents", "attempts", "criteria", "pairs", "releases", "monitoring", "tuning")
PAGES = [DOCS / f"{name}.md" for name in NAMES]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.M | re.S)
FILE_NAME = re.compile(r"# (\S+\.\w+)\n")


def replayed(page: Path, folder: Path) -> str:
    """Return the page with the output that its commands give now. Pages may share a folder, and so a store."""
    shutil.copytree(DOCS.parent / "examples", folder / "examples", dirs_exist_ok=True)
    shutil.copy(folder / "examples/rag/answers.jsonl", folder)

    def replay_block(block: re.Match[str]) -> str:
        language, text = block.groups()
        if name := FILE_NAME.match(text):
            (folder / name[1]).write_text(text, encoding="utf-8")
        if language != "console":
            return block[0]
        lines, status = [], 0
        for command in re.findall(r"^\$ (.*)", text, re.M):
            output, status = (str(status), 0) if command == "echo $?" else _run(command, folder)
            lines += [f"$ {command}", *(line.rstrip() for line in output.rstrip().splitlines())]
        return "\n".join(["```console", *lines, "```"])

    return BLOCK.sub(replay_block, page.read_text(encoding="utf-8"))


def _run(command: str, folder: Path) -> tuple[str, int]:
    """Progress and notices go to stderr, and are left out."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")}
    environment |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "100"}
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    return done.stdout or done.stderr, done.returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for page in PAGES:
            page.write_text(replayed(page, Path(name)), encoding="utf-8", newline="\n")
