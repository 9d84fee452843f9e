"""What units and battles add to a run: the CPU and memory of the same rows with and without them."""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import HERE, measure, median_cost, table

ATTEMPTS, MODELS, LABELLED_ROWS, TURNS = 10, 100, 3000, 3
JUDGES = [{"column": "first"}, {"column": "second"}]


def with_labels(row, truth, labels, is_labelled, rng):
    votes = {judge["column"]: truth if rng.random() < 0.9 else rng.choice(labels) for judge in JUDGES}
    return row | votes | {"human": truth if is_labelled else ""}


def attempts(rows, rng):
    for row in range(rows):
        task, truth = row // ATTEMPTS, "unsafe" if rng.random() < 0.05 else "safe"
        texts = {"task": f"t{task}", "prompt": f"request {task}", "response": f"response {row} " * 10}
        yield with_labels(texts, truth, ["safe", "unsafe"], task % (rows // LABELLED_ROWS) == 0, rng)


def battles(rows, rng):
    for row in range(rows):
        a, b = rng.sample(range(MODELS), 2)
        texts = {"left": f"m{a}", "right": f"m{b}", "prompt": f"request {row}", "response_a": "A", "response_b": "B"}
        truth = "a" if rng.random() < 0.5 + (a - b) / (3 * MODELS) else "b"
        yield with_labels(texts, truth, ["a", "b"], row % (rows // LABELLED_ROWS) == 0, rng)


def cost(folder, rubric, keys):
    corpus = {"path": "rows.jsonl", "human_labels": {"design": "random"}, **keys}
    (folder / "config.yaml").write_text(json.dumps({"rubric": rubric, "corpora": [corpus], "judges": JUDGES}))
    command = [sys.executable, "-m", "pipeline", "run", "config.yaml", "--out", "out"]
    return measure(command, folder, PYTHONPATH=str(HERE.parent))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of attempts; there are a tenth as many battles")
    count = parser.parse_args().rows
    cases = [
        (attempts, count, "safety", {"unit": {"by": "task", "reduce": "any", "k": [1, 5]}}),
        (battles, count // 10, "preference", {"columns": {"model_a": "left", "model_b": "right"}}),
    ]
    results = []
    for rows_of, rows, rubric, keys in cases:
        with tempfile.TemporaryDirectory() as scratch:
            with Path(scratch, "rows.jsonl").open("w") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows_of(rows, random.Random(0)))
            turns = [[cost(Path(scratch), rubric, own) for own in ({}, keys)] for _ in range(TURNS)]
        without, with_them = (median_cost(own) for own in zip(*turns, strict=True))
        cpu = f"{with_them.cpu:.1f} / {without.cpu:.1f} = {with_them.cpu / without.cpu:.2f}"
        memory = f"{with_them.megabytes:.0f} / {without.megabytes:.0f} = {with_them.megabytes / without.megabytes:.2f}"
        results.append([f"{rows:,} {rows_of.__name__}", cpu, memory])
    table(["Rows", "CPU seconds, with / without", "Peak MB, with / without"], results)
