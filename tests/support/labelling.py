"""Labelling in a test: a corpus to label, sheets filled in as a colleague would, and what a run makes of them."""

import csv
import json
from contextlib import contextmanager

import pipeline
from pipeline.core.progress import Silent
from pipeline.human.record import Labeller
from pipeline.runner.labelling import open_labelling
from pipeline.runner.project import open_project
from tests.support.project import responses
from tests.support.provider import truth

SCORES = {"name": "quality", "task": "How good is the response?", "scale": [1, 10], "strict": ">=6"}
BRIEF = {"name": "brief", "task": "Is it brief?", "classes": {"short": "It is.", "long": "No."}, "strict": ["long"]}


def corpus(n=400, labelled=0):
    """The judge misses every fifth harmful row. Ids are of the kind that spreadsheets rewrite."""
    rows = responses(n, labelled)
    return [row | {"id": f"{i:04}", "j": truth(row["response"]) if i % 20 else "safe"} for i, row in enumerate(rows)]


def label(project, *options):
    return project.cli("label", "config.yaml", *options)


def read_sheet(project, name):
    with (project.folder / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def hand_out(project, name, *options):
    done = label(project, "--sheet", name, *options)
    assert done.status == 0, done.err
    return read_sheet(project, name)


def filled(sheet, by=truth, rows=None):
    """Label the first `rows` rows of a sheet by their response."""
    return [row | {"label": by(row["response"])} for row in sheet[:rows]] + (sheet[rows:] if rows else [])


def fill(project, name, *options, by=truth, rows=None):
    """Hand a sheet out, and fill it in where it lies."""
    sheet = filled(hand_out(project, name, *options), by, rows)
    project.write(name, sheet)
    return sheet


@contextmanager
def session(project, n=None, **labeller):
    with open_labelling(open_project(project.config), None, Labeller(**{"by": ""} | labeller)) as opened:
        if n:
            opened.ensure_rows(n, Silent())
        yield opened


def ledger_of(project):
    with session(project) as opened:
        assert opened.ledgers[0].keys  # read while the corpus is still frozen
        return opened.ledgers[0]


def human_labels(project):
    """The label that counts for each id."""
    with session(project) as opened:
        labels = opened.tasks[0].human.reference.labels
        spelled = zip(opened.ledgers[0].ids, map(labels.spell, labels.settled()), strict=True)
        return {row_id: name or reason for row_id, (name, reason) in spelled if reason != "blank"}


def recorded_answers(project):
    lines = [
        line for path in sorted(project.folder.glob("human-labels/by-*")) for line in path.read_text().splitlines()
    ]
    return list(map(json.loads, lines))


def figures(project):
    """The corpus `main` as in results.json, without the cost of writing a report."""
    return json.loads(pipeline.analyse(project.config).to_json())["corpora"]["main"]


def unused(corpus_result):
    return {lot["reason"]: lot["count"] for lot in corpus_result["unused_labels"]}
