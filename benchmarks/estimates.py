"""How often the figures hold the truth, and what a label is worth."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import estimates_trials as trials
from benchmarks import estimates_worlds as worlds
from benchmarks.harness import table
from pipeline.stats.proportions import jeffreys

CRITERIA = ("coherence", "consistency", "fluency", "relevance")
WORTH_LABELS = 200


def ceiling(world, n):
    """A label's worth with a model that is cross-validated on every label, and Neyman's rule on each row."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GroupKFold, cross_val_predict

    votes = world.strict
    features = np.where(np.isnan(votes.votes), votes.judges_mean, votes.votes).T
    p = cross_val_predict(
        LogisticRegression(max_iter=1000),
        features,
        votes.human,
        groups=world.table.requests,
        cv=GroupKFold(10),
        method="predict_proba",
    )[:, 1]
    spread = np.sqrt(p * (1 - p))
    chances = np.minimum(1, n / world.rows * spread / spread.mean())
    variance = world.rate * (1 - world.rate)
    return variance / n / ((variance + np.mean((votes.human - p) ** 2 * (1 / chances - 1))) / world.rows)


def real_tables(data):
    sources = {name: worlds.paper_source(data, name) for name in worlds.PAPER_SOURCES}
    return sources | worlds.labelled_tables(data)


def covers(world, n, draws):
    return f"{trials.coverage(trials.intervals_of(trials.estimates(world, n, draws)), world.rate):.1%}"


def headline(options):
    rows = []
    for name, world in real_tables(options.data).items():
        intervals = trials.intervals_of(trials.estimates(world, WORTH_LABELS, options.draws))
        alone = jeffreys(world.rate * WORTH_LABELS, WORTH_LABELS, trials.ALPHA)
        worth = ((alone.high - alone.low) / np.median(np.diff(intervals))) ** 2
        # The paper's sources are too small for a model to be fitted on them.
        most = None if name in worlds.PAPER_SOURCES else ceiling(world, WORTH_LABELS)
        of_ceiling = [f"{most:.2f}", f"{worth / most:.0%}"] if most else ["", ""]
        coverage = f"{trials.coverage(intervals, world.rate):.1%}"
        rows.append([name, covers(world, 40, options.draws), coverage, f"{worth:.2f}", *of_ceiling])
    table(["Table", "Covers at 40 labels", f"At {WORTH_LABELS}", "Worth", "Ceiling", "Share of it"], rows)


def hard_cases(options):
    tables = worlds.labelled_tables(options.data)
    cases = [
        (f"{name}, by request", replace(tables[name], by_request=True), 200) for name in ("triviaqa", "trec-relevance")
    ]
    rows = [[name, n, covers(world, n, options.draws)] for name, world, n in cases + worlds.hard_cases()]
    table(["Hard case", "Labels", "Covers"], rows)


def comparisons(options):
    grouped = {"triviaqa": worlds.triviaqa(options.data)}
    grouped |= {f"summeval {name}": worlds.summeval(options.data, name) for name in CRITERIA[:2]}
    rows = []
    for name, world in grouped.items():
        shares = trials.comparison_shares(replace(world, by_request=True), 40, options.draws)
        rows.append([name, f"{shares[0]:.1%}", f"{shares[1]:.2%}", f"{shares[2]:.1%}"])
    table(["All pairs", "Covers", "Wrong sign", "Right sign"], rows)


def means(options):
    scored = {f"summeval {name}": worlds.ungrouped(worlds.summeval(options.data, name)) for name in CRITERIA}
    rows = [
        [name, *(f"{trials.mean_coverage(world, n, options.draws):.1%}" for n in (40, 200))]
        for name, world in (scored | {"llmbar win rate": worlds.llmbar(options.data)}).items()
    ]
    table(["Covers", "40 labels", "200 labels"], rows)


def forecasts(options):
    rows = []
    for name, world in real_tables(options.data).items():
        ratios = list(trials.forecast_ratios(world, 100, options.draws // 10))
        rows.append([name, *(f"{ratio:.2f}" for ratio in np.quantile(ratios, [0.5, 0.9]))])
    table(["Margin over its forecast", "Median", "Nine in ten are under"], rows)


def screening(options):
    shares = [
        trials.recall_bound_shares(worlds.paper_source(options.data, name), options.draws)
        for name in worlds.PAPER_SOURCES
    ]
    rows = [
        [name, f"{holds:.1%}", f"{passes:.2%}"]
        for name, (holds, passes) in zip(worlds.PAPER_SOURCES, shares, strict=True)
    ]
    table(["Source", "Worst bound on recall holds", "A judge at the floor passes"], rows)


PARTS = {part.__name__: part for part in (headline, hard_cases, comparisons, means, forecasts, screening)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and llm-safety-judge/tables/")
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
