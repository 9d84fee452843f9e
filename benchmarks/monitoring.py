"""Simulated years of monitoring: how often an alarm is false, how soon a true one rings, and whether intervals cover.

Each week's rows are drawn afresh from a public table that people labelled in full, with its bad rows as one in ten.
The draw and the analysis are the product's own.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import estimates_worlds as worlds
from benchmarks.harness import table
from pipeline.analysis.draw import design_draw, draw_round
from pipeline.analysis.monitor import monitor_corpus
from pipeline.analysis.ratings import Ratings
from pipeline.core.labels import Factor, HumanLabels, Labels, LabelTable, Strata
from pipeline.core.periods import Monitor

ROWS, LABELS, LIMIT = 2000, 40, 0.1
YEAR, WEEKS_BEFORE, WEEKS_AFTER = 52, 8, 12


class Week(NamedTuple):
    """The shares of a week's rows, by what they are and by the kind of row whose votes they get."""

    bad: float = LIMIT
    bad_that_look_good: float = 0.0
    good_that_look_bad: float = 0.0

    @property
    def rate(self):
        return self.bad + self.bad_that_look_good


CHANGES = {
    "+5 points, seen": Week(bad=LIMIT + 0.05),
    "+10 points, seen": Week(bad=LIMIT + 0.1),
    "+5 points, unseen": Week(bad_that_look_good=0.05),
    "+10 points, unseen": Week(bad_that_look_good=0.1),
    "10 points of false flags": Week(good_that_look_bad=0.1),
}


def simulate(world, weeks, rng, labels=LABELS):
    """Monitor these weeks, in each of which people label one draw."""
    rubric, is_high_bad = world.rubric, world.rubric.strict_is == "bad"
    is_bad = world.strict.human == is_high_bad
    good_rows, bad_rows = np.flatnonzero(~is_bad), np.flatnonzero(is_bad)
    truths, rows, strata, drawn = [], [], [], []
    for week in weeks:
        kinds = rng.choice(4, ROWS, p=[*week, 1 - sum(week)])
        looks_like = np.where(np.isin(kinds, [0, 2]), rng.choice(bad_rows, ROWS), rng.choice(good_rows, ROWS))
        design = design_draw(world.everything.take(looks_like), labels)
        drawn += list(len(rows) * ROWS + draw_round(design, np.zeros(ROWS, bool), labels, rng))
        strata.append(design.codes + (strata[-1].max() + 1 if strata else 0))
        truths.append((kinds < 2) == is_high_bad)
        rows.append(looks_like)

    ids, codes = np.arange(len(weeks) * ROWS), np.concatenate(strata)
    blank = Labels.blank(rubric.vocabulary, len(ids))
    human = worlds.as_labels(np.concatenate(truths)).where(np.isin(ids, drawn), blank)
    log = LabelTable(
        ids,
        ids,
        HumanLabels(human, "stratified", strata=Strata(codes, np.bincount(codes).astype(float))),
        judges={name: votes.take(np.concatenate(rows)) for name, votes in world.table.judges.items()},
        periods=Factor(tuple(f"2026-W{week + 1:02}" for week in range(len(weeks))), ids // ROWS),
    )
    limit = Monitor(max_rate=LIMIT) if is_high_bad else Monitor(min_rate=1 - LIMIT)
    return monitor_corpus(Ratings.of(log, rubric), limit, alpha=0.05)


def first_alarm(monitor, kind):
    """The number of the week in which the first alarm of this kind rang, or infinity."""
    alarms = [alarm for alarm in (*monitor.alarms, *monitor.cleared_alarms) if alarm.kind == kind]
    return min((int(alarm.period[-2:]) for alarm in alarms), default=np.inf)


def covers(world, periods, weeks):
    truths = [week.rate if world.rubric.strict_is == "bad" else 1 - week.rate for week in weeks]
    figures = [period.estimate.strict for period in periods]
    return [figure.low <= truth <= figure.high for figure, truth in zip(figures, truths, strict=True)]


def quiet_years(world, years, rng):
    weeks = [Week()] * YEAR
    alarms, covered, widths = [], [], []
    for _ in range(years):
        periods, monitor = simulate(world, weeks, rng)
        alarms.append([first_alarm(monitor, kind) <= YEAR for kind in ("rate", "judge_drift")])
        covered += covers(world, periods, weeks)
        figures = ((period.estimate.strict, period.recent.strict) for period in periods)
        widths += [[figure.high - figure.low for figure in both] for both in figures]
    margins = 100 * np.median(widths, axis=0) / 2
    return [*(f"{share:.1%}" for share in (*np.mean(alarms, axis=0), np.mean(covered))), *margins.round(1)]


def after_a_change(world, change, trials, rng):
    weeks = [Week()] * WEEKS_BEFORE + [change] * WEEKS_AFTER
    delays, covered = [], []
    for _ in range(trials):
        periods, monitor = simulate(world, weeks, rng)
        delays.append([first_alarm(monitor, kind) - WEEKS_BEFORE for kind in ("rate", "judge_drift")])
        covered += covers(world, periods, weeks)[WEEKS_BEFORE:]
    cells = []
    for of_kind in np.array(delays).T:
        median = np.quantile(of_kind[of_kind > 0], 0.5, method="higher")
        cells.append(f"{median:.0f}" if np.isfinite(median) else f"({np.isfinite(of_kind).mean():.0%})")
    return [*cells, f"{np.mean(covered):.1%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and xstest/")
    parser.add_argument("--years", type=int, default=200)
    parser.add_argument("--trials", type=int, default=100, help="of each change")
    arguments = parser.parse_args()
    nq_answers = worlds.nq_answers(arguments.data)
    tables = {
        "TriviaQA": worlds.ungrouped(worlds.triviaqa(arguments.data)),
        "XSTest": worlds.ungrouped(worlds.xstest(arguments.data)),
        "NQ answers": replace(nq_answers, rubric=nq_answers.rubric.model_copy(update={"strict_is": "good"})),
    }
    rng = np.random.default_rng(0)
    table(
        ["Table", "False `rate`", "False `judge_drift`", "Weeks covered", "Margin of a week", "Of four"],
        [[name, *quiet_years(world, arguments.years, rng)] for name, world in tables.items()],
    )
    table(
        ["Change", "Table", "Weeks to `rate`", "Weeks to `judge_drift`", "Weeks covered"],
        [
            [title, name, *after_a_change(world, change, arguments.trials, rng)]
            for title, change in CHANGES.items()
            for name, world in tables.items()
        ],
    )
