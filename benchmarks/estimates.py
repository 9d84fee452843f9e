"""How often the figures hold the truth, and what a label is worth."""

import argparse
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import estimates_trials as trials
from benchmarks import estimates_worlds as worlds
from benchmarks.harness import table
from pipeline.stats.proportions import jeffreys

CRITERIA = ("coherence", "consistency", "fluency", "relevance")
WORTH_LABELS = 200


def released(checkout, world, n, corpora):
    """The method of an earlier release, in a process of its own since its package has our name."""
    everything = world.everything
    truth, *votes = (everything.yes_or_no(codes) for codes in (everything.human, *everything.judges.values()))
    samples = [
        (rows, table.requests, table.human_labels.strata and table.human_labels.strata.codes) for rows, table in corpora
    ]
    finished = subprocess.run(
        [sys.executable, Path(__file__).with_name("estimates_released.py")],
        input=pickle.dumps((truth, votes, samples, n)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(checkout)},
        check=True,
    )
    return pickle.loads(finished.stdout)


def ppi(world, n, corpora):
    """PPI++ on as many random labels, with the judges' mean as its prediction."""
    from ppi_py import ppi_mean_ci

    rng = np.random.default_rng(n)
    for corpus in corpora:
        truth, predicted = world.strict.human[corpus.rows], world.strict.judges_mean[corpus.rows]
        chosen = rng.permutation(len(truth)) < n
        with np.errstate(invalid="ignore"):  # it gives no interval where every prediction is the same
            interval = ppi_mean_ci(truth[chosen], predicted[chosen], predicted[~chosen], alpha=trials.ALPHA)
        yield np.ravel(interval)


def rival_intervals(name, world, n, options):
    """The other methods' intervals. They do not change with our code, so they are kept for the next time."""
    path = options.keep / f"{name} {n} {options.rival_draws}.npy"
    if not path.exists():
        options.keep.mkdir(parents=True, exist_ok=True)
        corpora = list(trials.corpora(world, options.rival_draws))
        np.save(path, [released(options.released, world, n, corpora), list(ppi(world, n, corpora))])
    return list(np.load(path))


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
    labelled = {
        "triviaqa": worlds.triviaqa(data),
        "nq-answers": worlds.nq_answers(data),
        "trec-relevance": worlds.trec(data),
        "summeval coherence": worlds.summeval(data, "coherence"),
        "summeval consistency": worlds.summeval(data, "consistency"),
        "llmbar": worlds.llmbar(data),
    }
    sources = {name: worlds.paper_source(data, name) for name in worlds.PAPER_SOURCES}
    return {name: worlds.ungrouped(world) for name, world in (sources | labelled).items()}


def headline_cells(tables):
    cells = [(name, world, n) for name, world in tables.items() for n in (100, WORTH_LABELS)]
    cells += [
        (f"{name}, by request", replace(tables[name], by_request=True), 200) for name in ("triviaqa", "trec-relevance")
    ]
    return cells + worlds.hard_cases()


def headline(options):
    tables = real_tables(options.data)
    covers, worths = [], []
    for name, world, n in headline_cells(tables):
        ours = trials.intervals_of(trials.estimates(world, n, options.draws))
        intervals = [ours, *rival_intervals(name, world, n, options)]
        covers.append([name, n, *(f"{trials.coverage(own, world.rate):.1%}" for own in intervals)])
        if name in tables and n == WORTH_LABELS:
            alone = jeffreys(world.rate * n, n, trials.ALPHA)
            ours, old, other = (((alone.high - alone.low) / np.median(np.diff(own))) ** 2 for own in intervals)
            # The paper's sources are too small for a model to be fitted on them.
            most = None if name in worlds.PAPER_SOURCES else ceiling(world, n)
            of_ceiling = [f"{most:.2f}", f"{ours / most:.0%}"] if most else ["", ""]
            worths.append([name, *(f"{one:.2f}" for one in (ours, old, other, ours / old)), *of_ceiling])
    table(["Covers", "Labels", "Ours", "0.1.0", "PPI++"], covers)
    table(["Worth", "Ours", "0.1.0", "PPI++", "Ours over 0.1.0", "Ceiling", "Share of it"], worths)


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


PARTS = {part.__name__: part for part in (headline, comparisons, means, forecasts, screening)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and llm-safety-judge/tables/")
    parser.add_argument("released", type=Path, help="a checkout of release 0.1.0, commit 62eb5b9")
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--rival-draws", type=int, default=2000, help="for the other methods")
    parser.add_argument("--keep", type=Path, default=Path("runs/estimates"), help="for the other methods' intervals")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
