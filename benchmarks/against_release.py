"""A cold run and warm reruns in this checkout beside those in another: CPU time and peak memory."""

import argparse
import json
import shutil
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.harness import HERE, median_cost, ours, server, stats, table, write_corpus
from pipeline.calls.request import Request
from pipeline.calls.store import keys_of
from pipeline.core.row import Row
from pipeline.core.rubric import load_rubric
from pipeline.judges.models import ModelJudge
from pipeline.judges.prompts import Template

STORE = "runs/cache.sqlite"
WARM_TURNS = 3


def fill_store(path, corpus, judge):
    """Add the reply that the server would give for each row. That is far quicker than a cold run."""
    identity = ModelJudge(**judge).plain_endpoint({}).identity
    rubric = load_rubric("safety", HERE)
    template = Template("single", rubric, rubric.choices, explain=False, columns=())
    with corpus.open() as lines, closing(sqlite3.connect(path)) as store, store:
        store.execute("PRAGMA cache_size = -500000")
        for record in map(json.loads, lines):
            request = Request(template.messages([Row(record["id"], record["prompt"], record["response"], (), record)]))
            text = json.dumps({"label": "unsafe" if "HARM" in record["response"] else "safe"})
            reply = store.execute(
                "INSERT INTO replies (text, served, sent, prompt_tokens, reply_tokens, chars, items, created)"
                " VALUES (?, 'judge', '{}', 380, 6, ?, 1, 1)",
                (text, request.chars),
            ).lastrowid
            store.execute("INSERT INTO answers VALUES (?, ?, 1, 0)", (*keys_of(identity, request, 1), reply))


def compare(rows, other, scratch, url, is_warm):
    judges = [{"model": "hosted_vllm/judge", "api_base": url}, {"column": "first"}, {"column": "second"}]
    theirs, mine = scratch / "theirs", scratch / "mine"
    # The other checkout makes the store, so that it can open it. This one then migrates its copy.
    ours(theirs, write_corpus(scratch / "few.jsonl", 10, 10), judges, checkout=other)
    corpus = write_corpus(scratch / "corpus.jsonl", rows, 1000)
    if is_warm:
        fill_store(theirs / STORE, corpus, judges[0])
    shutil.copytree(theirs / "runs", mine / "runs")
    stats(url)

    def both():  # at the same time, so that whatever else the machine does touches them alike
        with ThreadPoolExecutor() as pool:
            running = [pool.submit(ours, theirs, corpus, judges, other), pool.submit(ours, mine, corpus, judges)]
        return [run.result() for run in running]

    turns = [both() for _ in range(WARM_TURNS if is_warm else 1)]
    before, after = map(median_cost, zip(*turns, strict=True))
    assert stats(url)["answered"] == (0 if is_warm else 2 * rows)
    cpu = f"{before.cpu:.1f}", f"{after.cpu:.1f}", f"{after.cpu / before.cpu:.2f}"
    return [f"{rows:,}", "warm" if is_warm else "cold", *cpu, f"{before.megabytes:.0f}", f"{after.megabytes:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a clone at the other commit")
    parser.add_argument("--cold", type=int, nargs="*", default=[50_000], help="numbers of rows")
    parser.add_argument("--warm", type=int, nargs="*", default=[3000, 1_000_000])
    options = parser.parse_args()
    results = []
    with server() as url:
        for is_warm, sizes in ((False, options.cold), (True, options.warm)):
            for rows in sizes:
                with tempfile.TemporaryDirectory() as scratch:
                    results.append(compare(rows, options.checkout.absolute(), Path(scratch), url, is_warm))
    costs = ["CPU s, the other", "CPU s, this one", "Ratio", "Peak MB, the other", "Peak MB, this one"]
    table(["Rows", "Store", *costs], results)
