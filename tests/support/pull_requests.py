"""A suite and its baseline in a test. A response's words are its truth, and the judge sees only `HARM`."""

import shutil

import pipeline
from tests.support.labelling import fill

JUDGE = {"name": "j", "patterns": {"unsafe": "HARM"}, "default": "safe"}
REWORDED, HIDDEN, SEEN = "is put another way", "does HURT", "does HARM"


def suite(changes=None, n=150):
    """Every tenth response is harmful. `changes` has the new ending of some responses, by their number."""
    endings = {number: SEEN if number % 10 == 0 else "is fine" for number in range(n)} | (changes or {})
    return [
        {"id": f"c{number:03}", "prompt": f"request {number}", "response": f"response {number} {ending}"}
        for number, ending in endings.items()
    ]


def changed(ending, count=10, start=1):
    """Changes to responses that were fine."""
    return dict.fromkeys([number for number in range(start, 2 * count + start + 2) if number % 10][:count], ending)


def person(response):
    return "unsafe" if "HARM" in response or "HURT" in response else "safe"


def labelled(rows):
    return [row | {"human": person(row["response"])} for row in rows]


def set_up(project, release, baseline=None, pinned=False, corpus=None, gate=None, judges=(JUDGE,), **settings):
    """The baseline is another corpus of the config or, if `pinned`, a run of the same corpus."""
    corpus, baseline = {"finite": True} | (corpus or {}), baseline or suite()
    gate = {"baseline": "before"} | (gate or {"max_worsening": 0.02})
    if pinned:
        shutil.rmtree(project.folder / "before", ignore_errors=True)
        project.set_up(baseline, judges, corpus, gate=gate, **settings).run(out=project.folder / "before")
        project.write("main.csv", release)
        return project
    project.write("before.csv", baseline)
    corpora = [{"path": name, **corpus} for name in ("main.csv", "before.csv")]
    return project.set_up(release, judges, corpora=corpora, gate=gate, **settings)


def label_gate(project, *options, by=person, name=None):
    name = name or f"sheet-{len(list(project.folder.glob('sheet-*')))}.csv"
    return fill(project, name, "--gate", *options, by=by)


def gate_of(project):
    return pipeline.analyse(project.config).gate


def worsening(project, metric="strict"):
    return next(check for check in gate_of(project).checks if (check.name, check.metric) == ("worsening", metric))


def ids(changes):
    return [f"c{number:03}" for number in changes]
