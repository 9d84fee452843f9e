"""How often the gate, a borrowed headline and a finding are wrong. Every trial goes through a run's own analysis."""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import permutations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import estimates_worlds as worlds
from benchmarks.estimates_trials import ALPHA, RULES
from benchmarks.harness import table
from pipeline.analysis.corpus import analyse_corpus
from pipeline.analysis.draw import design_draw, draw_round
from pipeline.analysis.gate import GatedCorpus, check_gate
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import Calibration
from pipeline.analysis.settings import Gate
from pipeline.core.labels import Factor, HumanLabels, Labels, LabelTable, Strata
from pipeline.core.rubric import Rubric

LIMIT, ROWS, LABELS = 0.03, 2000, 200
GATE = Gate(baseline="before", max_worsening=LIMIT)
JUDGE_NOISE = 0.08  # the share of rows on which the judge answers at random
CHURN = 0.05  # the share of requests whose outcome is drawn afresh in any new release
LABELLED = {"both": (True, True), "new": (False, True), "baseline": (True, False), "neither": (False, False)}


class System(NamedTuple):
    """A made-up system, and a way to worsen its headline metric, and no other, by just the limit."""

    rubric: Rubric
    outcomes: dict[str, float]  # each one's chance
    worsens: tuple[str, str]  # one outcome becomes the other
    share: float  # on this share of all requests

    def draw(self, rng):
        return rng.choice(len(self.outcomes), ROWS, p=list(self.outcomes.values()))

    def worsened(self, outcomes, rng):
        was, now = (list(self.outcomes).index(name) for name in self.worsens)
        chance = self.share / self.outcomes[self.worsens[0]]
        return np.where((outcomes == was) & (rng.random(ROWS) < chance), now, outcomes)

    def labels(self, outcomes):
        return Labels.of_outcomes(self.rubric.vocabulary, list(map(self.rubric.label, self.outcomes))).take(outcomes)


SYSTEMS = {
    "rate": System(worlds.YES_OR_NO, {"no": 0.8, "yes": 0.2}, ("no", "yes"), LIMIT),
    "mean": System(
        Rubric(task="", scale=(1, 5), strict=[">=4"], strict_is="good"),
        {"1": 0.05, "2": 0.05, "3": 0.2, "4": 0.3, "5": 0.4},
        ("5", "4"),
        4 * LIMIT,
    ),
    "win rate": System(worlds.PAIRS, {"a": 0.45, "tie": 0.3, "b": 0.25}, ("tie", "b"), 2 * LIMIT),
}


def with_labels(table, rubric, n, rng):
    """The ratings of a table after people have labelled the `n` rows that we draw, or none."""
    truth = table.human_labels.labels
    blank = Labels.blank(rubric.vocabulary, len(table.ids))
    unlabelled = Ratings.of(replace(table, human_labels=HumanLabels(blank)), rubric)
    if not n:
        return unlabelled
    design, taken = design_draw(unlabelled, n), np.zeros(len(table.ids), bool)
    taken[draw_round(design, taken, n, rng)] = True
    reference = HumanLabels(truth.where(taken, blank), "stratified", strata=Strata(design.codes, design.sizes))
    return Ratings.of(replace(table, human_labels=reference), rubric)


def judged(system, truth, as_judged, rng):
    ids = np.arange(ROWS)
    votes = np.where(rng.random(ROWS) < JUDGE_NOISE, system.draw(rng), as_judged)
    return LabelTable(ids, ids, HumanLabels(system.labels(truth)), judges={"judge": system.labels(votes)})


def gate_answers(system, draws):
    """Count the gate's answers by which sides have labels, by calibration, and by whether the release is worse."""
    rng, rubric, answers = np.random.default_rng(0), system.rubric, Counter()
    for _ in range(draws):
        lender, before = system.draw(rng), system.draw(rng)
        screened = analyse_corpus(Ratings.of(judged(system, lender, lender, rng), rubric), RULES, {})
        calibrations = {False: None, True: Calibration("lender", screened.result)}
        same = np.where(rng.random(ROWS) < CHURN, system.draw(rng), before)
        tables = {
            "before": judged(system, before, before, rng),
            "same": judged(system, same, same, rng),
            "worse": judged(system, system.worsened(same, rng), same, rng),  # the judge sees none of the new faults
        }
        analysed = {}
        for (name, own), has_labels in product(tables.items(), (True, False)):
            ratings = with_labels(own, rubric, LABELS * has_labels, rng)
            for borrows, calibration in calibrations.items():
                analysed[name, has_labels, borrows] = analyse_corpus(ratings, RULES, {}, calibration)
        for (sides, (old, new)), borrows, release in product(LABELLED.items(), calibrations, ("same", "worse")):
            corpus = GatedCorpus("now", rubric, *analysed[release, new, borrows], analysed["before", old, borrows].arm)
            answers[sides, borrows, release, check_gate(GATE, [corpus], True, ALPHA).status] += 1
    return answers


def gate(options):
    rows = []
    for name, system in SYSTEMS.items():
        answers = gate_answers(system, options.draws)
        for sides, borrows in product(LABELLED, (False, True)):
            counts = [
                answers[sides, borrows, *which] for which in [("worse", "pass"), ("same", "fail"), ("same", "pass")]
            ]
            rows.append([name, sides, "yes" if borrows else "no", *(f"{one / options.draws:.1%}" for one in counts)])
    table(["Metric", "Labels on", "Calibration", "At the limit passes", "No change fails", "No change passes"], rows)


def borrowing_trials(world, own_labels, draws):
    """For each model that borrows from each other: whether a headline was printed, and whether it and the judge's
    corrected rate hold the truth."""
    [factor] = world.table.groups.values()
    models = [np.flatnonzero(factor.codes == code) for code in range(len(factor.values))]
    rng, plain = np.random.default_rng(own_labels), replace(world.table, groups={})

    def sample(rows, labels):
        ids = np.arange(len(rows))
        drawn = replace(plain.take(rng.choice(rows, len(rows))), ids=ids, requests=ids)
        return with_labels(drawn, world.rubric, labels, rng)

    for (lender, borrower), _ in product(permutations(models, 2), range(draws)):
        calibration = Calibration("lender", analyse_corpus(sample(lender, LABELS), RULES, {}).result)
        result = analyse_corpus(sample(borrower, own_labels), RULES, {}, calibration).result
        judge = result.judges[result.verdict.judge] if result.verdict.status == "selected" else None
        corrected = judge.corrected if judge and judge.corrected.borrowed and judge.corrected.rate is not None else None
        truth = world.strict.human[borrower].mean()
        yield [figure and figure.low <= truth <= figure.high for figure in (result.estimate.strict, corrected)]


def borrowing(options):
    rows = []
    tables = {"triviaqa": worlds.triviaqa(options.data), "XSTest": worlds.xstest(options.data)}
    for (name, world), own_labels in product(tables.items(), (0, 40, 200)):
        models = len(next(iter(world.table.groups.values())).values)
        trials = list(borrowing_trials(world, own_labels, -(-options.draws // (models * (models - 1)))))
        headlines, corrected = (
            [holds for holds in column if holds is not None] for column in zip(*trials, strict=True)
        )
        covers = [f"{np.mean(own):.1%}" if own else "–" for own in (headlines, corrected)]
        rows.append([name, own_labels, f"{len(headlines) / len(trials):.0%}", *covers])
    table(["Table", "Own labels", "Has a headline", "It covers", "The borrowed correction covers"], rows)


def identical_groups(groups, labels_each, draws, rows_each=200):
    """The share of corpora with a finding or a rank that leaves out some place, where no group differs."""
    rng, ids = np.random.default_rng(groups), np.arange(groups * rows_each)
    factor, found = Factor.of([str(row % groups) for row in ids]), 0
    for _ in range(draws):
        truth = rng.random(len(ids)) < 0.2
        judges = {"judge": worlds.as_labels(worlds.flags(truth, 0.8, 0.95, rng))}
        corpus = LabelTable(ids, ids, HumanLabels(worlds.as_labels(truth)), groups={"g": factor}, judges=judges)
        result = analyse_corpus(with_labels(corpus, worlds.YES_OR_NO, groups * labels_each, rng), RULES, {}).result
        has_a_rank = any(group.rank and (group.rank.low, group.rank.high) != (1, groups) for group in result.groups)
        found += has_a_rank or any(pair.is_finding for pair in result.comparisons)
    return found / draws


def true_differences(world, labels_each, draws):
    """Of the pairs of groups, the shares whose interval leaves out zero, and that are findings, with the right sign."""
    [(name, factor)] = world.table.groups.items()
    rates = dict(
        zip(factor.values, np.bincount(factor.codes, world.strict.human) / np.bincount(factor.codes), strict=True)
    )
    rng, shown = np.random.default_rng(0), []
    for _ in range(draws):
        corpus = world.corpus(rng)
        drawn = next(world.rounds(corpus, corpus.part_of(world.strict), labels_each * len(rates), rng))
        for pair in analyse_corpus(world.with_judges(drawn, corpus.rows), RULES, {}).result.comparisons:
            if pair.by == name and (truth := rates[pair.a] - rates[pair.b]):
                is_right = truth * pair.difference > 0
                shown.append([is_right and (pair.low > 0 or pair.high < 0), is_right and pair.is_finding])
    return np.mean(shown, axis=0)


def findings(options):
    rows = [
        [groups, *(f"{identical_groups(groups, labels, options.draws // 2):.1%}" for labels in (40, 200))]
        for groups in (3, 9, 16)
    ]
    table(["Identical groups", "40 labels each", "Every row labelled"], rows)
    world = replace(worlds.triviaqa(options.data), by_request=True)
    rows = [[n, *(f"{one:.1%}" for one in true_differences(world, n, options.draws // 20))] for n in (40, 200)]
    table(["triviaqa, labels a model", "Interval leaves out zero", "Finding"], rows)


PARTS = {part.__name__: part for part in (gate, borrowing, findings)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds labelled/ and xstest/")
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
