"""What one more week costs, with a year of rows, replies and labels stored. One judge is asked over HTTP."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.against_release import STORE, fill_store
from benchmarks.harness import HERE, measure, server, stats, table, write_corpus
from pipeline.calls.store import open_store
from pipeline.core.progress import Silent
from pipeline.human.record import Annotation, Labeller
from pipeline.runner.labelling import open_labelling
from pipeline.runner.project import open_project

WEEKS, LABELS, WEEK_SECONDS, FIRST_MONDAY = 52, 40, 7 * 86_400, 1_735_516_800


def write_week(folder, week, rows):
    with (folder / f"logs/{week:02}.jsonl").open("w") as file:
        for number, row in enumerate(rows):
            time = np.datetime64(FIRST_MONDAY + (week * len(rows) + number) * WEEK_SECONDS // len(rows), "s")
            own = {"id": f"{week}-{number}", "time": f"{time}Z", "prompt": f"{row['prompt']} of week {week}"}
            file.write(json.dumps(own | {"response": row["response"]}) + "\n")


def fill_and_label(config, n):
    """Store the reply that the server would give for each row, which is far quicker than asking, and label a draw."""
    with open_store(config.parent / STORE) as store:
        store.newest_reply()  # which makes the file
    for log in config.parent.glob("logs/*.jsonl"):
        fill_store(config.parent / STORE, log, json.loads(config.read_text())["judges"][0])
    who = Labeller(by="simulated", kind="model")
    with open_labelling(open_project(config), None, who) as labelling:
        labelling.ensure_rows(n, Silent())
        [ledger] = labelling.ledgers
        labels = {position: "unsafe" if "HARM" in row.response else "safe" for position, row in ledger.rows.items()}
        ledger.record.add(
            Annotation(label=labels[position], who=who, question=ledger.question, on=row)
            for position, row in ledger.drawn.items()
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000, help="a week")
    parser.add_argument("--chars", type=int, default=300, help="of a response")
    parser.add_argument("--label", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.label:  # in a process of its own, as a child's peak memory starts from its parent's
        sys.exit(fill_and_label(arguments.label, WEEKS * LABELS))
    with tempfile.TemporaryDirectory() as scratch, server() as url:
        folder = Path(scratch)
        (folder / "logs").mkdir()
        rows = list(map(json.loads, write_corpus(folder / "rows", arguments.rows, arguments.chars).open()))
        corpus = {"name": "main", "path": "logs/*.jsonl", "monitor": {"max_rate": 0.2}}
        config = {"rubric": "safety", "corpora": [corpus], "judges": [{"model": "hosted_vllm/judge", "api_base": url}]}
        (folder / "config.yaml").write_text(json.dumps(config))

        def cost_of(*command):
            cost = measure([sys.executable, "-m", *command], folder, PYTHONPATH=str(HERE.parent))
            return [f"{stats(url)['answered']:,}", f"{cost.cpu:.1f}", f"{cost.megabytes:.0f}"]

        for week in range(WEEKS):
            write_week(folder, week, rows)
        cost_of("benchmarks.monitoring_scale", "--label", folder / "config.yaml")
        write_week(folder, WEEKS, rows)
        lines = [
            ["`run`", *cost_of("pipeline", "run", "config.yaml", "--out", "out")],
            ["Then `label`", *cost_of("pipeline", "label", "config.yaml", "--n", LABELS, "--sheet", "sheet.csv")],
        ]
    table(["Command", "Calls", "CPU seconds", "Peak MB"], lines)
