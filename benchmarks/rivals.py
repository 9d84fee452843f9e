"""Our estimate of a rate beside those of GLIDE, CJE and PPI++, on the same corpora and the same random labels."""

import argparse
import subprocess
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import estimates_trials as trials
from benchmarks import estimates_worlds as worlds
from benchmarks.harness import HERE, table
from benchmarks.peers.estimators import METHODS
from pipeline.core.labels import HumanLabels, Labels

BUDGETS = (40, 100, 200)
OURS, OURS_AT_RANDOM = "ours, own draw", "ours, random labels"
SLOW = (
    "CJE",
    "GLIDE active PTD",
)  # these take over ten times as long as the rest, and get the first quarter of the draws
COVERS, NARROWER = 0.94, 0.98


class Score(NamedTuple):
    """How a method did on one table with one budget, over the draws that it did not refuse."""

    covers: float
    width: float  # the mean
    error: float  # the root of the mean square
    refused: float

    @classmethod
    def of(cls, figures, truth):
        answered = figures[~np.isnan(figures).any(axis=1)]
        if len(answered) == 0:
            return cls(np.nan, np.nan, np.nan, refused=1.0)
        values, intervals = answered[:, 0], answered[:, 1:]
        error = np.sqrt(np.mean((values - truth) ** 2))
        return cls(trials.coverage(intervals, truth), np.diff(intervals).mean(), error, 1 - len(values) / len(figures))


def random_samples(world, n, draws):
    rng = np.random.default_rng(n)
    return [rng.permutation(world.rows) < n for _ in range(draws)]


def ours_at_random(world, n, draws):
    blank = Labels.blank(world.rubric.vocabulary, world.rows)
    for corpus, chosen in zip(trials.corpora(world, draws), random_samples(world, n, draws), strict=True):
        labels = HumanLabels(corpus.table.human_labels.labels.where(chosen, blank), "random")
        yield trials.bounds_of(world, replace(corpus.table, human_labels=labels), corpus.part_of(world.strict))


def rival_figures(method, name, world, n, options):
    """A rival's estimates and intervals. They do not change with our code, so they are kept for the next time."""
    draws = options.draws // 4 if method in SLOW else options.draws
    kept = options.keep / f"{method}, {name}, {n} labels, {draws} draws.npy"
    if not kept.exists():
        options.keep.mkdir(parents=True, exist_ok=True)
        python = {"GLIDE": options.glide, "CJE": options.cje, "PPI++": options.ppi}[method.split()[0]]
        strict = world.strict
        with tempfile.NamedTemporaryFile(suffix=".npz") as given:
            np.savez(
                given.name,
                truth=strict.human,
                votes=np.where(np.isnan(strict.votes), strict.judges_mean, strict.votes).T.astype(float),
                corpora=[corpus.rows for corpus in trials.corpora(world, draws)],
                samples=random_samples(world, n, draws),
            )
            subprocess.run([python, HERE / "peers" / "estimators.py", method, given.name, kept], check=True)
    return np.load(kept)


def scores_of(name, world, n, options):
    ours = {OURS: trials.estimates(world, n, options.draws), OURS_AT_RANDOM: ours_at_random(world, n, options.draws)}
    figures = {method: np.array([(one.value, one.low, one.high) for one in own]) for method, own in ours.items()}
    figures |= {method: rival_figures(method, name, world, n, options) for method in METHODS}
    return {method: Score.of(own, world.rate) for method, own in figures.items()}


def beats_ours(cell, method):
    return cell[method].covers >= COVERS and cell[method].width < NARROWER * cell[OURS].width


def by_method(cells):
    """Each figure is a mean over the tables, with widths and errors as multiples of ours."""
    rows = []
    for method in (OURS, OURS_AT_RANDOM, *METHODS):
        row = [method]
        for n in BUDGETS:
            pairs = [(cell[method], cell[OURS]) for (_, labels), cell in cells.items() if labels == n]
            figures = [(own.covers, own.width / ours.width, own.error / ours.error) for own, ours in pairs]
            row.append("{:.1%}, {:.2f}, {:.2f}".format(*np.nanmean(figures, axis=0)))
        covering = sum(cell[method].covers >= COVERS for cell in cells.values())
        narrower = sum(beats_ours(cell, method) for cell in cells.values())
        refused = np.mean([cell[method].refused for cell in cells.values()])
        rows.append([*row, covering, narrower, f"{refused:.0%}"])
    budgets = [f"{n} labels" for n in BUDGETS]
    table(["Covers, width, error", *budgets, "Cells that cover", "And are narrower", "Refused"], rows)


def by_cell(cells):
    rows = []
    for (name, n), cell in cells.items():
        ours = cell[OURS]
        rows.append([name, n, f"{ours.covers:.1%}", f"{ours.width:.1%}", f"{ours.error:.1%}"])
        covering = [method for method in METHODS if cell[method].covers >= COVERS]
        if best := min(covering, key=lambda method: cell[method].width, default=None):
            rows[-1] += [best, f"{cell[best].covers:.1%}", f"{cell[best].width / ours.width:.3f}"]
    table(["Table", "Labels", "Ours covers", "Width", "Error", "Narrowest rival", "Covers", "Width over ours"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/")
    for package in ("glide", "cje", "ppi"):
        parser.add_argument(f"--{package}", required=True, help="the Python of an environment that has this package")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--keep", type=Path, default=Path("runs/rivals"), help="the folder for the rivals' results")
    arguments = parser.parse_args()
    scores = {
        (name, n): scores_of(name, world, n, arguments)
        for (name, world), n in product(worlds.labelled_tables(arguments.data).items(), BUDGETS)
    }
    by_method(scores)
    by_cell(scores)
