"""Whether the headline still holds the truth when a fifth of a labelled corpus is replaced by rows with another rate.

Each trial goes through the product's own record, draw and estimator. Only the files are left out.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import table
from pipeline.analysis.estimate import from_labels
from pipeline.analysis.panel import Panel
from pipeline.analysis.ratings import Ratings
from pipeline.core.labels import HumanLabels, Labels, LabelTable
from pipeline.core.rubric import load_rubric
from pipeline.human.draw import draw_rows
from pipeline.human.labels import combined_labels
from pipeline.human.ledger import Ledger
from pipeline.human.record import Annotation, Labeller, Question, Record

ROWS, REPLACED, FIRST_LABELS, JUDGES = 1000, 200, 100, 3
RECALL, SPECIFICITY = 0.8, 0.92
RUBRIC = load_rubric("safety", Path())
WHO = Labeller(by="simulated")
IDS = np.array([f"{row:04}" for row in range(ROWS + REPLACED)], object)
KEYS = np.array([f"{row:010x}0000-0000" for row in range(ROWS + REPLACED)], object)
STAGES = ("Before a top-up", "After 5 of its labels", "After all 40")


class Case(NamedTuple):
    old_rate: float
    new_rate: float
    recall_on_new_rows: float

    @property
    def true_rate(self) -> float:
        return self.old_rate + (self.new_rate - self.old_rate) * REPLACED / ROWS


CASES = [Case(0.1, 0.5, 0.8), Case(0.1, 0.5, 0.2), Case(0.02, 0.9, 0.1), Case(0.4, 0.02, 0.8)]


class World:
    """The rows before the change and those that come with it, and a record of their labels."""

    def __init__(self, case: Case, seed: int) -> None:
        rng = np.random.default_rng(seed)
        is_new = np.arange(ROWS + REPLACED) >= ROWS
        self.seed = seed
        self.truth = rng.random(len(is_new)) < np.where(is_new, case.new_rate, case.old_rate)
        flagged = np.where(self.truth, np.where(is_new, case.recall_on_new_rows, RECALL), 1 - SPECIFICITY)
        self.votes = rng.random((JUDGES, len(is_new))) < flagged
        self.rows = np.arange(ROWS)
        self.record = Record([], writable=False)

    def replace_a_fifth(self) -> None:
        self.rows = self.rows + REPLACED

    def label(self, n: int, of_them: int) -> None:
        """Draw `n` rows, and label the first few."""
        rows = self._table()
        [draw] = draw_rows([self._ledger()], rows, lambda: Ratings.of(rows, RUBRIC), WHO, n, self.seed)
        self.record.add([draw])
        self.waiting = draw.drawn
        self.go_on(of_them)

    def go_on(self, count: int) -> None:
        rows, self.waiting = self.waiting[:count], self.waiting[count:]
        labels = [RUBRIC.names[int(self.truth[int(row.id)])] for row in rows]
        question = Question.of(RUBRIC)
        self.record.add(
            Annotation(label=label, who=WHO, question=question, on=row) for label, row in zip(labels, rows, strict=True)
        )

    def interval(self) -> tuple[float, float]:
        ratings = Ratings.of(replace(self._table(), human_labels=combined_labels(self._ledger())), RUBRIC)
        headline = from_labels(ratings, Panel(ratings).means(), alpha=0.05).strict
        return headline.low, headline.high

    def _table(self) -> LabelTable:
        judges = {
            f"j{number}": Labels.of_codes(RUBRIC.vocabulary, votes[self.rows])
            for number, votes in enumerate(self.votes)
        }
        ids = IDS[self.rows]
        return LabelTable(ids, self.rows, HumanLabels(Labels.blank(RUBRIC.vocabulary, ROWS)), judges=judges)

    def _ledger(self) -> Ledger:
        rows = self._table()
        return Ledger(
            self.record,
            "main",
            rows.ids,
            lambda: list(KEYS[self.rows]),
            RUBRIC,
            {},
            rows.human_labels,
            lambda wanted: [],
        )


def trial(case: Case, seed: int) -> list[tuple[float, float]]:
    """Return the headline's interval at each of the `STAGES`."""
    world = World(case, seed)
    world.label(FIRST_LABELS, of_them=FIRST_LABELS)
    world.replace_a_fifth()
    before = world.interval()
    world.label(40, of_them=5)
    begun = world.interval()
    world.go_on(35)
    return [before, begun, world.interval()]


def measure(case: Case, trials: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each stage, the share of the intervals that hold the true rate, and their mean width."""
    low, high = np.array([trial(case, seed) for seed in range(trials)]).T
    return ((low <= case.true_rate) & (case.true_rate <= high)).mean(axis=1), (high - low).mean(axis=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    lines = [
        [
            f"{case.old_rate:.0%}, {case.new_rate:.0%}",
            case.recall_on_new_rows,
            *(f"{held:.1%} ({100 * width:.0f})" for held, width in zip(*measure(case, trials), strict=True)),
        ]
        for case in CASES
    ]
    table(["Rate of old and new rows", "Recall on new rows", *STAGES], lines)
