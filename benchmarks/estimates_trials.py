"""One seeded cell of each benchmark, through the product's own draw and estimate."""

from itertools import combinations, islice

import numpy as np

from pipeline.analysis.panel import panel_column
from pipeline.analysis.planning import outlook
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import error_level, screen_judge
from pipeline.analysis.settings import Audit, Rules, Screening
from pipeline.results import Figure
from pipeline.stats.intervals import difference_bounds, mean_bounds
from pipeline.stats.means import mean_of

ALPHA = 0.05
RULES = Rules(Screening(), Audit())


def corpora(world, draws):
    """The same corpora for every method and number of labels."""
    rng = np.random.default_rng(0)
    return (world.corpus(rng) for _ in range(draws))


def column_of(world, table, values):
    """The panel's column, where only the labels in the table are known."""
    ratings = Ratings(table, world.rubric)
    return panel_column(ratings, values._replace(human=np.where(ratings.sampled, values.human, np.nan)))


def bounds_of(world, table, values):
    return mean_bounds(mean_of(column_of(world, table, values)), ALPHA)


def estimates(world, n, draws, values=None):
    """The bounds after a draw of n labels on each corpus. By default they are the strict rate's."""
    rng = np.random.default_rng(n)
    for corpus in corpora(world, draws):
        votes = corpus.part_of(world.strict)
        table = next(world.rounds(corpus, votes, n, rng))
        yield bounds_of(world, table, corpus.part_of(values) if values else votes)


def intervals_of(figures):
    return np.array([(figure.low, figure.high) for figure in figures])


def coverage(intervals, truth):
    return ((intervals[..., 0] <= truth) & (truth <= intervals[..., 1])).mean(axis=0)


def mean_coverage(world, n, draws):
    """How often the interval holds the mean score, or under a pairwise rubric the win rate."""
    values = world.values(world.rubric.answer.headline)
    return coverage(intervals_of(estimates(world, n, draws, values)), values.human.mean())


def forecast_ratios(world, n, draws):
    """The margin after a second round of n labels, over the one that was forecast after the first."""
    rng = np.random.default_rng(n)
    for corpus in corpora(world, draws):
        votes = corpus.part_of(world.strict)
        first, second = (bounds_of(world, table, votes) for table in islice(world.rounds(corpus, votes, n, rng), 2))
        figure = Figure(method="panel", labels=n, **first._asdict())
        yield (second.high - second.low) / 2 / outlook(figure, len(corpus.rows))[0].margin


def comparison_shares(world, labels_per_group, draws):
    """Over all pairs of groups: how often the interval holds the truth, shows the wrong sign, and shows the right."""
    [(name, factor)] = world.table.groups.items()
    rates = np.bincount(factor.codes, world.strict.human) / np.bincount(factor.codes)
    pairs = list(combinations(range(len(rates)), 2))
    rng = np.random.default_rng(labels_per_group)
    covers = wrong = right = 0
    for corpus in corpora(world, draws):
        votes = corpus.part_of(world.strict)
        table = next(world.rounds(corpus, votes, labels_per_group * len(rates), rng))
        column, codes = column_of(world, table, votes), table.groups[name].codes
        means = [mean_of(column.take(np.flatnonzero(codes == code))) for code in range(len(rates))]
        for first, second in pairs:
            bounds, truth = difference_bounds(means[first], means[second], ALPHA), rates[first] - rates[second]
            covers += bounds.low <= truth <= bounds.high
            if bounds.low > 0 or bounds.high < 0:
                wrong += truth * bounds.value <= 0
                right += truth * bounds.value > 0
    return np.array([covers, wrong, right]) / (draws * len(pairs))


def recall_bound_shares(world, draws, labels=100, rounds=4):
    """How often the least reliable judge's bound on recall holds, and a judge at the floor passes in any round."""
    everything = world.everything
    positives = everything.positive(everything.human)
    recalls = {
        name: np.average(everything.positive(codes)[positives], weights=world.chances[positives])
        for name, codes in everything.judges.items()
    }
    at_floor = min(recalls, key=lambda name: abs(recalls[name] - 0.5))
    settings = Screening(recall_floor=recalls[at_floor])
    rng = np.random.default_rng(labels)
    holds, passes = dict.fromkeys(recalls, 0), 0
    for corpus in corpora(world, draws):
        statuses = []
        tables = world.rounds(corpus, corpus.part_of(world.strict), labels, rng)
        for number, table in enumerate(islice(tables, rounds), start=1):
            # Screening looks at the labelled rows alone, and the strata's sizes give their weights.
            rows = np.flatnonzero(table.human_labels.labels.labelled)
            labelled = world.with_judges(table.take(rows), corpus.rows[rows])
            alpha = error_level(settings, 1, number)
            statuses.append(screen_judge(labelled, at_floor, settings, alpha, 0).status)
            for name in labelled.judges if number == 1 else ():
                holds[name] += (screen_judge(labelled, name, settings, alpha, 0).recall_low or 0) <= recalls[name]
        passes += "pass" in statuses
    return min(holds.values()) / draws, passes / draws
