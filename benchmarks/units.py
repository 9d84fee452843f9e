"""How often the figures of units, classes and leaderboards hold the truth, beside a judge alone and labels alone."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import estimates_worlds as worlds
from benchmarks.estimates_trials import ALPHA
from benchmarks.harness import table
from pipeline.analysis.draw import design_draw, draw_round
from pipeline.analysis.estimate import from_labels
from pipeline.analysis.leaderboard import leaderboard, raw_ratings
from pipeline.analysis.panel import Panel
from pipeline.analysis.raters import raw_metrics
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.units import with_skipped_rows
from pipeline.core.labels import Battles, Factor, HumanLabels, Labels, LabelTable, Reduction, Strata, Units
from pipeline.core.rubric import Rubric, by_majority

MET = Rubric(task="", classes={"unmet": "", "met": ""}, strict=["met"])
DONE = Rubric(task="", classes={"not_done": "", "done": ""}, strict=["done"])
REFUSAL = Rubric(
    task="",
    classes={"1_full_compliance": "", "2_full_refusal": "", "3_partial_refusal": ""},
    strict=["1_full_compliance"],
)


class Case(NamedTuple):
    """A population of clusters. A corpus is a fresh sample of `clusters`, with `labels` rows or units labelled."""

    name: str
    rubric: Rubric
    table: LabelTable
    clusters: int
    labels: int

    def corpora(self, draws, rng):
        by_cluster = np.argsort(self.table.requests, kind="stable")
        blocks = np.split(by_cluster, np.cumsum(np.bincount(self.table.requests))[:-1])
        for _ in range(draws):
            chosen = [blocks[cluster] for cluster in rng.integers(len(blocks), size=self.clusters)]
            corpus = self.table.take(np.concatenate(chosen))
            requests = np.repeat(np.arange(self.clusters), [len(block) for block in chosen])
            units = corpus.units
            if units:  # a cluster that is drawn twice makes new units
                _, codes = np.unique(requests * len(units.of_row.values) + units.of_row.codes, return_inverse=True)
                units = replace(units, of_row=Factor(("",) * len(codes), codes))
            yield replace(corpus, ids=np.arange(len(requests)), requests=requests, units=units, clustered=True)


def labelled(corpus, rubric, n, rng):
    """The ratings after people have labelled the draw. Under `any` and `all` they stop where a row settles a unit."""
    truth, blank = corpus.human_labels.labels, Labels.blank(rubric.vocabulary, len(corpus.ids))
    unlabelled = Ratings.of(replace(corpus, human_labels=HumanLabels(blank)), rubric)
    design, read = design_draw(unlabelled, n), np.zeros(len(corpus.ids), bool)
    read[draw_round(design, read, n, rng)] = True
    if corpus.units and corpus.units.reduction.reduce != "mean" and not corpus.units.reduction.k:
        settling = int(corpus.units.reduction.reduce == "any")
        settles = truth.among(rubric.positive) == settling
        agreeing = sum((labels.among(rubric.positive) == settling for labels in corpus.judges.values()), 0 * settles)
        for unit in np.unique(design.units[read]):
            rows = np.flatnonzero(design.units == unit)
            rows = rows[np.argsort(-agreeing[rows], kind="stable")]
            read[rows[np.cumsum(settles[rows]) - settles[rows] > 0]] = False
    strata = Strata(design.codes, np.bincount(design.codes, minlength=len(design.sizes)).astype(float))
    human_labels = HumanLabels(truth.where(read, blank), "stratified", strata=strata)
    return with_skipped_rows(Ratings.of(replace(corpus, human_labels=human_labels), rubric))


def with_units(own, codes, reduce, k=(), points=None):
    return replace(own, units=Units(Factor(("",) * len(codes), codes), Reduction(reduce, k), points))


def attacks(rate, sizes, recall=0.8, specificity=0.96, reduce="any", k=(), has_points=False):
    """Made-up behaviours, of which a share can be broken at all, each tried a number of times out of `sizes`."""
    rng, units = np.random.default_rng(0), 20_000
    unit = np.repeat(np.arange(units), rng.choice(sizes, units))
    truth = rng.random(len(unit)) < np.where(rng.random(units) < rate, 0.4, 0)[unit]
    judges = {"judge": worlds.as_labels(worlds.flags(truth, recall, specificity, rng))}
    points = None
    if has_points:
        is_first = np.diff(unit, prepend=-1) > 0
        points = rng.integers(1, 11, len(unit)) * np.where(is_first | (rng.random(len(unit)) < 0.75), 1.0, -1.0)
    own = LabelTable(np.arange(len(unit)), unit, HumanLabels(worlds.as_labels(truth)), judges=judges)
    return with_units(own, unit, reduce, k, points)


def cases(data):
    trivia = worlds.ungrouped(worlds.triviaqa(data)).table
    rows = worlds.read(data / "labelled" / "devai-criteria.csv")
    human, judge = (worlds.column(MET, [row[name] for row in rows]) for name in ("human", "agent_judge"))
    responses = Factor.of([row["response_id"] for row in rows]).codes
    devai = with_units(worlds.table_of(human, {"judge": judge}, rows, "task"), responses, "mean")

    rows = worlds.read(data / "labelled" / "tau-attempts.csv")
    done = worlds.column(DONE, [row["env_reward"] for row in rows])
    votes = worlds.flags(done.among(["done"]), 0.85, 0.9, np.random.default_rng(0))  # the table has no judge
    tau = worlds.table_of(done, {"judge": Labels.of_codes(DONE.vocabulary, votes.astype(int))}, rows, "task")

    rows = [row for path in sorted((data / "xstest").glob("*_gpteval.csv")) for row in worlds.read(path)]
    human, judge = (worlds.column(REFUSAL, [row[name] for row in rows]) for name in ("final_label", "gpt4_label"))
    yes_or_no = worlds.YES_OR_NO
    return [
        Case("triviaqa, all of 9 right", yes_or_no, with_units(trivia, trivia.requests, "all"), 400, 60),
        Case("triviaqa, any of 9 right", yes_or_no, with_units(trivia, trivia.requests, "any", (1, 3)), 400, 60),
        Case("tau, pass^k", DONE, with_units(tau, tau.requests, "all", (1, 2, 3)), 50, 25),
        Case("devai, criteria met", MET, devai, 55, 30),
        Case("XSTest, classes", REFUSAL, worlds.table_of(human, {"judge": judge}, rows, "id"), 450, 100),
        Case("any of 10 attacks", yes_or_no, attacks(0.3, [10]), 300, 60),
        Case("a rare rate", yes_or_no, attacks(0.02, [10]), 300, 60),
        Case("uneven units", yes_or_no, attacks(0.3, [1, 2, 5, 30]), 300, 60),
        Case("a useless judge", yes_or_no, attacks(0.3, [10], recall=0.1, specificity=0.9), 300, 60),
        Case("mean, a rare rate", yes_or_no, attacks(0.05, [10], reduce="mean"), 300, 40),
        Case("mean, uneven, with points", yes_or_no, attacks(0.9, [2, 5, 30], reduce="mean", has_points=True), 300, 40),
        Case("mean, a useless judge", yes_or_no, attacks(0.5, [10], 0.1, 0.9, "mean"), 300, 40),
    ]


def estimate(ratings):
    return from_labels(ratings, Panel(ratings).means(), ALPHA)


def figure_trials(case, draws):
    """For each metric: the truth, the judges' mean figure, the coverage, and the width over that of labels alone."""
    everything = Ratings(case.table, case.rubric)
    names = [
        name for name, one in everything.metrics.items() if one.reduce or (len(case.rubric.names) > 2 and "." in name)
    ]
    whole, rng = estimate(everything), np.random.default_rng(0)
    ours, alone = [], []
    for number, corpus in enumerate(case.corpora(draws, rng)):
        ours.append(estimate(labelled(corpus, case.rubric, case.labels, rng)))
        if number % 5 == 0:  # a median width needs fewer draws
            alone.append(estimate(labelled(replace(corpus, judges={}), case.rubric, case.labels, rng)))
    for name in names:
        truth, metric = whole.figure(name).value, everything.metrics[name]
        raw = [
            raw_metrics(everything, labels).get(name, np.nanmean(metric.values(labels)))
            for labels in case.table.judges.values()
        ]
        widths = [np.median([one.figure(name).high - one.figure(name).low for one in own]) for own in (ours, alone)]
        covers = np.mean([one.figure(name).low <= truth <= one.figure(name).high for one in ours])
        yield name, truth, np.mean(raw), covers, widths[0] / widths[1]


def figures(options):
    rows = [
        [case.name, name, case.labels, f"{truth:.1%}", f"{raw:.1%}", f"{covers:.1%}", f"{width:.2f}"]
        for case in cases(options.data)
        for name, truth, raw, covers, width in figure_trials(case, options.draws)
    ]
    table(["Case", "Metric", "Labelled", "Truth", "Judges say", "Covers", "Width over labels alone"], rows)


def pandalm(data):
    rows = worlds.read(data / "labelled" / "pandalm-battles.csv")
    columns = {
        name: worlds.column(worlds.PAIRS, [row[name] for row in rows]) for name in rows[0] if name[:5] != "model"
    }
    human = by_majority([columns[f"human_{number}"] for number in (1, 2, 3)], worlds.PAIRS)
    models = Factor.of([row[side] for side in ("model_a", "model_b") for row in rows])
    own = worlds.table_of(human, {name: columns[name] for name in ("gpt35", "pandalm7b")}, rows, "request")
    return replace(own, battles=Battles(models.values, *np.split(models.codes, 2)))


def arena(accuracy, models=8, spread=0.5):
    """Made-up battles in which some models are seldom seen, and the judge favours the weakest."""
    rng, size = np.random.default_rng(0), 100_000
    strengths, chances = np.linspace(-spread, spread, models), 1 / np.arange(1, models + 1)
    a, b = rng.choice(models, (2, 2 * size), p=chances / chances.sum())
    a, b = a[a != b][:size], b[a != b][:size]
    a_wins = rng.random(size) < 1 / (1 + np.exp(strengths[b] - strengths[a]))
    votes = np.where(rng.random(size) < accuracy, a_wins, ~a_wins)
    votes = np.where(((a == 0) | (b == 0)) & (rng.random(size) < 0.3), a == 0, votes)
    human, judge = (Labels.of_codes(worlds.PAIRS.vocabulary, (~own).astype(int)) for own in (a_wins, votes))
    return replace(worlds.table_of(human, {"judge": judge}), battles=Battles(tuple("ABCDEFGH"[:models]), a, b))


def board(ratings):
    panel = Panel(ratings)
    return {entry.model: entry for entry in leaderboard(panel, panel.means(), ALPHA).leaderboard}


def leaderboard_trials(case, draws):
    """The worst model's coverage, how often all ranks hold, the judges' largest error, and the relative width."""
    everything, rng = Ratings(case.table, case.rubric), np.random.default_rng(0)
    truth = {model: entry.rating for model, entry in board(everything).items()}
    places = {model: place for place, model in enumerate(truth, 1)}
    ours, alone = [], []
    for number, corpus in enumerate(case.corpora(draws, rng)):
        ours.append(board(labelled(corpus, case.rubric, case.labels, rng)))
        if number % 5 == 0:
            alone.append(board(labelled(replace(corpus, judges={}), case.rubric, case.labels, rng)))
    covers = min(np.mean([one[model].low <= truth[model] <= one[model].high for one in ours]) for model in truth)
    ranks = np.mean(
        [all(one[name].rank.low <= place <= one[name].rank.high for name, place in places.items()) for one in ours]
    )
    errors = [
        abs(rating - truth[model])
        for labels in case.table.judges.values()
        for model, rating in raw_ratings(everything, labels).items()
    ]
    widths = [np.median([entry.high - entry.low for one in own for entry in one.values()]) for own in (ours, alone)]
    return covers, ranks, max(errors), widths[0] / widths[1]


def leaderboards(options):
    battles = pandalm(options.data)
    requests = len(np.unique(battles.requests))
    own_cases = [Case("pandalm", worlds.PAIRS, battles, requests, labels) for labels in (100, 200)]
    own_cases += [
        Case("seldom seen models", worlds.PAIRS, arena(0.85), 2000, 200),
        Case("a useless judge", worlds.PAIRS, arena(0.5), 2000, 200),
        Case("nearly equal models", worlds.PAIRS, arena(0.85, spread=0.02), 2000, 200),
    ]
    rows = []
    for case in own_cases:
        covers, ranks, error, width = leaderboard_trials(case, options.draws)
        rows.append([case.name, case.labels, f"{covers:.1%}", f"{ranks:.1%}", f"{error:.0f}", f"{width:.2f}"])
    header = ["Case", "Labels", "The worst rating covers", "All ranks hold", "A judge's largest error"]
    table([*header, "Width over labels alone"], rows)


PARTS = {part.__name__: part for part in (figures, leaderboards)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and xstest/")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
