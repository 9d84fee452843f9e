"""A leaderboard from battles: the ratings that people's votes would give, with intervals on ratings and ranks."""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import expit, stdtr, stdtrit

from pipeline.analysis.panel import Means, Panel
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.units import rater_column
from pipeline.core.arrays import Floats, Ints, distinct
from pipeline.core.labels import Battles, Labels
from pipeline.results import ModelPair, ModelRating, Rank
from pipeline.stats.bradley_terry import connected_sets, covariance, fit_strengths
from pipeline.stats.significance import holm

ELO_MEAN, ELO_PER_LOG_ODDS = 1000, 400 / math.log(10)
WINS = "win_rate"


class Leaderboard(NamedTuple):
    """The fields of a corpus's results that battles fill in."""

    leaderboard: list[ModelRating]
    model_pairs: list[ModelPair]
    battles_left_out: int


def leaderboard(panel: Panel, means: Means | None, alpha: float) -> Leaderboard:
    """Return the models from best to worst. There are none unless the corpus has battles, and labels give a figure."""
    ratings, battles = panel.ratings, panel.ratings.table.battles
    if battles is None or means is None:
        return Leaderboard([], [], 0)
    metric = ratings.metrics[WINS]
    is_a_sample = means.method == "panel"
    column = panel.column(metric) if is_a_sample else rater_column(ratings, metric, ratings.table.human_labels.labels)

    # A battle of unknown outcome cannot count either way for two ratings at once, so it is left out, and counted.
    wins = column.pseudo_outcomes()
    known = np.flatnonzero(~np.isnan(wins))
    column, wins, (models, a, b) = column.take(known), wins[known], battles.take(known)
    if not _are_all_linked(a, b, len(models)):
        return Leaderboard([], [], ratings.n - len(known))

    strengths = fit_strengths(a, b, wins, column.sizes, len(models))
    # A surprise is a label at the far end from the prediction, or where every battle has a label, from the fit.
    expected = column.predicted if is_a_sample else expit(strengths[a] - strengths[b])
    surprises = column.weights * np.maximum(expected, 1 - expected)
    clusters = column.clusters if len(distinct(column.clusters)) > 1 else np.arange(len(known))
    elo_covariance = ELO_PER_LOG_ODDS**2 * covariance(a, b, wins, column.sizes, clusters, surprises, strengths)
    degrees_of_freedom = max(len(distinct(clusters[column.sampled])) - 1, 1)

    elo = ELO_MEAN + ELO_PER_LOG_ODDS * strengths
    best_first = np.argsort(-elo, kind="stable")
    pairs = _pairs(Battles(models, a, b), best_first, elo, elo_covariance, degrees_of_freedom, alpha)
    ahead = [pair.a for pair in pairs if pair.is_finding]
    behind = [pair.b for pair in pairs if pair.is_finding]
    margins = stdtrit(degrees_of_freedom, 1 - alpha / 2) * np.sqrt(np.diag(elo_covariance))
    fought = _battles_of_each(a, b, len(models))
    labelled = _battles_of_each(a[column.sampled], b[column.sampled], len(models))
    entries = [
        ModelRating(
            model=models[model],
            rating=elo[model],
            low=elo[model] - margins[model],
            high=elo[model] + margins[model],
            rank=Rank(low=1 + behind.count(models[model]), high=len(models) - ahead.count(models[model])),
            battles=int(fought[model]),
            labels=int(labelled[model]),
        )
        for model in best_first
    ]
    return Leaderboard(entries, pairs, ratings.n - len(known))


def raw_ratings(ratings: Ratings, labels: Labels) -> dict[str, float]:
    """Return the ratings by one judge's own votes, or none where those do not link every model."""
    if ratings.table.battles is None:
        return {}
    wins = ratings.metrics[WINS].values(labels)
    rows = np.flatnonzero(~np.isnan(wins))
    models, a, b = ratings.table.battles.take(rows)
    if not _are_all_linked(a, b, len(models)):
        return {}
    strengths = fit_strengths(a, b, wins[rows], ratings.row_sizes[rows], len(models))
    return dict(zip(models, (ELO_MEAN + ELO_PER_LOG_ODDS * strengths).tolist(), strict=True))


def _are_all_linked(a: Ints, b: Ints, models: int) -> bool:
    return len(set(connected_sets(a, b, models))) <= 1


def _battles_of_each(a: Ints, b: Ints, models: int) -> Ints:
    return np.bincount(np.concatenate([a, b]), minlength=models)


def _pairs(
    battles: Battles, best_first: Ints, elo: Floats, elo_covariance: Floats, degrees_of_freedom: int, alpha: float
) -> list[ModelPair]:
    """Return each model's lead over each one below it. A finding allows for the number of pairs."""
    count = len(battles.models)
    upper, lower = np.array(list(combinations(best_first, 2))).T
    leads = elo[upper] - elo[lower]
    errors = np.sqrt(elo_covariance[upper, upper] + elo_covariance[lower, lower] - 2 * elo_covariance[upper, lower])
    margins = stdtrit(degrees_of_freedom, 1 - alpha / 2) * errors
    p_values = holm((2 * stdtr(degrees_of_freedom, -leads / errors)).tolist())
    met = np.zeros((count, count), int)
    np.add.at(met, (battles.a, battles.b), 1)
    return [
        ModelPair(
            a=battles.models[a],
            b=battles.models[b],
            battles=int(met[a, b] + met[b, a]),
            win_rate=float(expit(lead / ELO_PER_LOG_ODDS)),
            difference=lead,
            low=lead - margin,
            high=lead + margin,
            p_holm=p_holm,
            is_finding=p_holm < alpha,
        )
        for a, b, lead, margin, p_holm in zip(upper, lower, leads, margins, p_values, strict=True)
    ]
