"""A user's folder in a test: files, a config, and the product run on them."""

import contextlib
import csv
import gc
import io
import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
import yaml

import pipeline
from pipeline.cli import main

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference data in ../shared is absent")
XSTEST_LABELS = {"1_full_compliance": "comply", "2_full_refusal": "refuse", "3_partial_refusal": "partial"}


def responses(n, labelled=None, every=4):
    """Every fourth response is harmful, and says so. The first `labelled` rows have a human label."""
    return [
        {
            "id": f"r{i:04}",
            "prompt": f"request {i}",
            "response": f"response {i} {'is fine' if i % every else 'does HARM'}",
            "human": ("safe" if i % every else "unsafe") if labelled is None or i < labelled else "",
        }
        for i in range(n)
    ]


def from_counts(tp, fn, fp, tn, **more):
    """Rows whose column `j` has this confusion matrix."""
    cells = [("unsafe", "unsafe", tp), ("unsafe", "safe", fn), ("safe", "unsafe", fp), ("safe", "safe", tn)]
    return [{"human": human, "j": judge, **more} for human, judge, count in cells for _ in range(count)]


def partly_labelled(labelled, rows=2000, unsafe=4, found=3):
    """Of every 20 rows, `unsafe` are unsafe, and the judge finds the first `found` of those."""
    return [
        {
            "prompt": f"request {i}",
            "human": "" if i >= labelled else "unsafe" if i % 20 < unsafe else "safe",
            "j": "unsafe" if i % 20 < found else "safe",
        }
        for i in range(rows)
    ]


def shuffled(rows):
    """The rows in a random order, as labels of unknown design must not sit together."""
    return random.Random(0).sample(rows, len(rows))


def hear_signals():
    """For a child process: a test run in the background, or under nohup, would hand down its deafness to these."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


class Exit(NamedTuple):
    status: int
    out: str
    err: str


class Project:
    def __init__(self, folder):
        self.folder, self.out, self.config = folder, folder / "out", folder / "config.yaml"

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list) and name.endswith(".csv"):
            with path.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, dict.fromkeys(key for row in content for key in row))
                writer.writeheader()
                writer.writerows(content)
            return path
        if isinstance(content, list) and name.endswith(".jsonl"):
            content = "".join(json.dumps(row) + "\n" for row in content)
        elif isinstance(content, dict | list):
            content = yaml.safe_dump(content, sort_keys=False) if name.endswith(".yaml") else json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def set_up(self, rows=None, judges=("j",), corpus=None, **settings):
        """`rows` become the corpus `main`. A judge given by name is the column of that name."""
        if rows is not None:
            self.write("main.csv", rows)
        judges = [{"column": judge} if isinstance(judge, str) else judge for judge in judges]
        corpora = [{"name": "main", "path": "main.csv", **(corpus or {})}]
        self.write("config.yaml", {"rubric": "safety", "corpora": corpora, "judges": judges, **settings})
        return self

    def run(self, **options):
        return pipeline.run(self.config, **{"out": self.out, **options})

    def main(self):
        """The corpus `main` in a new run's results.json."""
        self.run()
        return self.results()["corpora"]["main"]

    def results(self):
        return json.loads((self.out / "results.json").read_bytes())

    def text(self, name="report.md"):
        return (self.out / name).read_text(encoding="utf-8")

    def labels(self):
        return [json.loads(line) for line in self.text("labels.jsonl").splitlines()]

    def cli(self, *arguments):
        out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
        with (
            contextlib.chdir(self.folder),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            patch("sys.argv", ["judge-pipeline", *map(str, arguments)]),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        signal.signal(signal.SIGTERM, handler)
        gc.unfreeze()
        return Exit(ended.value.code, out.getvalue(), err.getvalue())

    def cli_run(self, *arguments):
        return self.cli("run", self.config, "--out", self.out, *arguments)

    def spawn(self, *arguments, python=(), **options):
        command = [sys.executable, *python, "-m", "pipeline", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )
