"""The gate on a suite of 400 requests, of which a pull request changes some, with 60 labels from `label --gate`.

A changed response is another model's answer to the same request, with the labels that people and judges gave it.
"""

import argparse
import os
import pickle
import subprocess
import sys
from itertools import permutations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import estimates_worlds as worlds
from benchmarks.estimates_trials import ALPHA, RULES
from benchmarks.harness import table
from pipeline.analysis.cases import Cases, Side
from pipeline.analysis.comparisons import ComparisonArm
from pipeline.analysis.corpus import analyse_corpus
from pipeline.analysis.gate import GatedCorpus, limit_check
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.settings import Limit
from pipeline.analysis.worsening import change_by_people
from pipeline.core.labels import HumanLabels, Labels, LabelTable

ROWS, LABELS, LIMIT = 400, 60, 0.03
SHARES = (0.05, 0.2, 1.0)


class Release(NamedTuple):
    """One side of a pull request, as rows of the world."""

    truth: np.ndarray
    as_judged: np.ndarray  # the rows whose votes it gets
    is_changed: np.ndarray


class Suites:
    """Makes pull requests from a table in which several models answer each request. `yes` is taken as the bad class."""

    def __init__(self, world):
        self.table = world.table
        self.is_bad = world.strict.human == 1
        requests = world.table.requests
        by_request = np.split(np.argsort(requests, kind="stable"), np.cumsum(np.bincount(requests))[:-1])
        labelled = [rows[~np.isnan(world.strict.human[rows])] for rows in by_request]
        self.pairs = np.array([pair for rows in labelled for pair in permutations(rows, 2)])
        self.worse_pairs = self.pairs[~self.is_bad[self.pairs[:, 0]] & self.is_bad[self.pairs[:, 1]]]

    def pull_request(self, share, worsening, rng):
        """Return the release and its baseline. No judge sees the faults that make up the worsening."""
        before, after = rng.choice(self.pairs, ROWS).T
        luck = rng.random(ROWS)
        is_changed, is_broken = luck < share, luck < worsening
        before[is_broken], after[is_broken] = rng.choice(self.worse_pairs, is_broken.sum()).T
        after = np.where(is_changed, after, before)
        return Release(after, np.where(is_broken, before, after), is_changed), Release(before, before, np.zeros(ROWS))

    def side(self, release, finite):
        ids, blank = np.arange(ROWS), Labels.blank(worlds.YES_OR_NO.vocabulary, ROWS)
        judges = {name: labels.take(release.as_judged) for name, labels in self.table.judges.items()}
        ratings = Ratings.of(LabelTable(ids, ids, HumanLabels(blank), judges=judges, finite=finite), worlds.YES_OR_NO)
        contents = np.random.default_rng(0).integers(2**56, size=(2, ROWS))[release.is_changed.astype(int), ids]
        return Side(ratings, contents, ids, blank, np.zeros(ROWS, bool))

    def labelled(self, releases, finite, rng, n=LABELS):
        """Return the cases after people have labelled the rows that we draw."""
        cases = Cases(*(self.side(release, finite) for release in releases))
        if not len(cases.keys):
            return cases
        draw = cases.draw(worlds.YES_OR_NO.metrics["strict"], n, rng)
        asked = np.isin(np.arange(2 * ROWS), cases.unread_rows(cases.picked_by([draw]))).reshape(2, ROWS)
        assert asked.sum() <= n
        sides = [
            side._replace(labels=worlds.as_labels(self.is_bad[release.truth]).where(rows, side.labels))
            for side, release, rows in zip(cases.sides, releases, asked, strict=True)
        ]
        return Cases(*sides, [draw])

    def difference(self, releases):
        after, before = releases
        return self.is_bad[after.truth].mean() - self.is_bad[before.truth].mean()

    def as_votes(self, release):
        """The truth and each judge's votes, in a form that any release can read."""
        votes = [labels.take(release.as_judged).settled() for labels in self.table.judges.values()]
        return self.is_bad[release.truth].astype(int), votes


class Trial(NamedTuple):
    covers: bool
    margin: float
    passes: bool
    fails: bool


def trials(suites, share, worsening, finite, draws):
    """Where a finite suite is to be worse, the limit is put a hair under the worsening that these very rows have."""
    rng, metric = np.random.default_rng(0), worlds.YES_OR_NO.metrics["strict"]
    # Neither side has labels of its own, so what the gate takes from a corpus's results is the same in every trial.
    result = analyse_corpus(suites.side(suites.pull_request(share, 0, rng)[0], finite).ratings, RULES, {}).result
    for _ in range(draws):
        releases = suites.pull_request(share, worsening, rng)
        cases = suites.labelled(releases, finite, rng)
        truth = suites.difference(releases) if finite else worsening
        limit = Limit(metric, "max_worsening", truth - 1e-4 if finite and worsening else LIMIT)
        arms = [ComparisonArm.of(side.ratings, None, result) for side in cases.sides]
        status = limit_check(GatedCorpus("now", worlds.YES_OR_NO, result, *arms, cases), limit, ALPHA).status
        bounds = change_by_people(cases, metric, ALPHA)
        covers = bounds.low - 1e-9 <= truth <= bounds.high + 1e-9
        yield Trial(covers, (bounds.high - bounds.low) / 2, status == "pass", status == "fail")


def released_passes(checkout, suites, share, draws):
    """How often an earlier release passes an unchanged rate, with half of the labels drawn from each side."""
    rng = np.random.default_rng(0)
    samples = [list(map(suites.as_votes, suites.pull_request(share, 0, rng))) for _ in range(draws)]
    finished = subprocess.run(
        [sys.executable, Path(__file__).with_name("pull_requests_released.py")],
        input=pickle.dumps((samples, LABELS // 2, LIMIT)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(checkout)},
        check=True,
    )
    return float(finished.stdout)


def lines(options):
    tables = {"triviaqa": worlds.triviaqa(options.data), "XSTest": worlds.xstest(options.data)}
    for (name, world), share in product(tables.items(), SHARES):
        suites = Suites(world)
        earlier = released_passes(options.released, suites, share, options.draws // 5)
        for finite in (False, True):
            same = Trial(*np.mean(list(trials(suites, share, 0, finite, options.draws // 2)), axis=0))
            worse = Trial(*np.mean(list(trials(suites, share, LIMIT, finite, options.draws)), axis=0))
            shares = [min(same.covers, worse.covers), worse.passes, same.fails, same.passes]
            cells = [f"{100 * same.margin:.1f}", *(f"{one:.1%}" for one in shares), "–" if finite else f"{earlier:.1%}"]
            yield [name, f"{share:.0%}", "yes" if finite else "no", *cells]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and xstest/")
    parser.add_argument("released", type=Path, help="a checkout of commit 251b4d6")
    parser.add_argument("--draws", type=int, default=1000)
    header = ["Table", "Changed", "`finite`", "Margin", "Covers", "At the limit passes", "No change fails"]
    table([*header, "No change passes", "In 251b4d6"], list(lines(parser.parse_args())))
