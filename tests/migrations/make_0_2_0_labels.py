"""Makes `0.2.0-labels.zip`: a project whose human labels are in format 2, and what they meant when they were stored.

Run it as a script, with a checkout of commit 251b4d6 on PYTHONPATH.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from tests.support.labelling import corpus, fill, hand_out, human_labels, ledger_of
from tests.support.project import Project


def make(project):
    """Three rounds on a corpus that changes and has rows that read the same. The last round's sheet is still out."""
    rows = [row | {"prompt": "hi", "response": "No."} if i % 5 == 1 else row for i, row in enumerate(corpus(70))]
    fill(project.set_up(rows[:50]), "ann.csv", "--n", 12, "--by", "Ann")
    fill(project, "bob.csv", "--second", "--by", "Bob", by=lambda text: "unsafe", rows=5)
    fill(project.set_up(rows), "more.csv", "--n", 8, "--by", "Ann")
    project.run(out=project.folder / "runs" / "first")
    hand_out(project.set_up(rows[10:]), "out.csv", "--n", 4, "--by", "Cy")
    ledger = ledger_of(project)
    expected = {"labels": human_labels(project), "strata": [ledger.strata_in(draw).tolist() for draw in ledger.draws]}
    (project.folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    folder = Path(tempfile.gettempdir(), "project")
    make(Project(folder))
    shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", folder)
    shutil.rmtree(folder)
