"""Reading a corpus: plain rows beside another checkout, and other tools' exports at two sizes."""

import argparse
import csv
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.harness import HERE, measure, table, write_corpus

# Freezes a corpus and reads every row once, as one judge would. Older checkouts have the function in another module.
READ = """
import sys
from pathlib import Path
from pipeline.corpus.settings import CorpusSettings
if (Path(sys.argv[2]) / "pipeline/corpus/freezing.py").exists():
    from pipeline.corpus.freezing import freeze_corpus
else:
    from pipeline.corpus.corpus import freeze_corpus
for _ in freeze_corpus(CorpusSettings(path=Path(sys.argv[1])), Path("frozen")).rows():
    pass
"""
INIT_AND_READ = """
import sys
from pathlib import Path
from pipeline.commands.init import init
from pipeline.core.settings import read_yaml
from pipeline.corpus.corpus import freeze_corpus
from pipeline.corpus.settings import CorpusSettings
init(CorpusSettings(path=Path(sys.argv[1])), Path("config.yaml").absolute(), None)
for _ in freeze_corpus(CorpusSettings(**read_yaml(Path("config.yaml"))["corpora"][0]), Path("frozen")).rows():
    pass
"""


def cost_of(script, file, checkout=HERE.parent):
    with tempfile.TemporaryDirectory() as folder:
        return measure([sys.executable, "-c", script, file, checkout], folder, PYTHONPATH=str(checkout))


def as_csv(jsonl):
    path = jsonl.with_suffix(".csv")
    with jsonl.open() as lines, path.open("w", newline="") as file:
        writer = csv.writer(file)
        for number, row in enumerate(map(json.loads, lines)):
            writer.writerows([row.values()] if number else [row, row.values()])
    return path


def side_by_side(file, other):
    with ThreadPoolExecutor() as pool:
        before, after = pool.map(lambda checkout: cost_of(READ, file, checkout), [other, HERE.parent])
    figures = f"{before.cpu:.1f}", f"{after.cpu:.1f}", f"{before.megabytes:.0f}", f"{after.megabytes:.0f}"
    return [file.suffix, *figures]


def label_studio(number, text):
    result = [{"from_name": "harm", "type": "choices", "value": {"choices": ["safe"]}}]
    annotations = [{"completed_by": person, "result": result} for person in (1, 2, 3)]
    return {"id": number, "project": 1, "data": {"prompt": f"Q {number}", "response": text}, "annotations": annotations}


def traced_call(number, text):
    request = {"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": f"Q {number}"}]}
    reply = {"choices": [{"message": {"role": "assistant", "content": text}}]}
    return {"trace_id": f"t{number}", "input": json.dumps(request), "output": json.dumps(reply)}


def vote(number, text):
    item = number // 3
    return {"id": item, "prompt": f"Q {item}", "response": text, "annotator": f"rater {number % 3}", "label": "safe"}


def ten_times(record, rows, scratch):
    costs = []
    for count in (rows, 10 * rows):
        path = scratch / "export.json"
        with path.open("w") as file:
            json.dump([record(number, "Some words. " * 80) for number in range(count)], file)
        costs.append(cost_of(INIT_AND_READ, path))
    small, large = costs
    return [record.__name__, f"{small.cpu:.1f}", f"{large.cpu:.1f}", f"{small.megabytes:.0f}", f"{large.megabytes:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a clone at the other commit")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--export-rows", type=int, default=10_000, help="in the smaller export")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jsonl = write_corpus(Path(scratch) / "plain.jsonl", options.rows, 300)
        plain = [side_by_side(file, options.checkout.absolute()) for file in (jsonl, as_csv(jsonl))]
        table(["File", "CPU s, the other", "CPU s, this one", "Peak MB, the other", "Peak MB, this one"], plain)
        exports = [
            ten_times(record, options.export_rows, Path(scratch)) for record in (label_studio, traced_call, vote)
        ]
        table(["Export", "CPU s", "CPU s, ten times the rows", "Peak MB", "Peak MB, ten times the rows"], exports)
