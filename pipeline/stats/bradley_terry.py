"""Bradley and Terry's (1952) model of who wins, with a cluster-robust covariance.

Its score equations are linear in the outcome. So an outcome may be any unbiased stand-in for a win, such as the z of
`means`, and the fit still estimates the strengths that the true wins would give.

>>> a, b, wins = np.zeros(4, int), np.ones(4, int), np.array([1.0, 1, 1, 0])
>>> strengths = fit_strengths(a, b, wins, np.ones(4), models=2)
>>> round(float(expit(strengths[0] - strengths[1])), 2)
0.75
"""

import numpy as np
from scipy.special import expit

from pipeline.core.arrays import Floats, Ints
from pipeline.stats.intervals import LEAST_SURPRISE

RIDGE = 1e-3
"""Keeps a model that never lost at a finite strength. Beside a few battles it moves nothing."""

MAX_STEPS, LARGEST_STEP, TOLERANCE = 100, 2.0, 1e-9


def fit_strengths(a: Ints, b: Ints, wins: Floats, sizes: Floats, models: int) -> Floats:
    """Return each model's strength in log odds, with a mean of zero. `wins` are those of `a`."""
    strengths = np.zeros(models)
    for _ in range(MAX_STEPS):
        expected = expit(strengths[a] - strengths[b])
        residuals = sizes * (wins - expected)
        score = np.bincount(a, residuals, models) - np.bincount(b, residuals, models) - RIDGE * strengths
        step = np.linalg.solve(_information(a, b, sizes * expected * (1 - expected), models), score)
        largest = np.abs(step).max()
        strengths += step / max(1.0, largest / LARGEST_STEP)
        if largest < TOLERANCE:
            break
    return np.asarray(strengths - strengths.mean())


def covariance(
    a: Ints, b: Ints, wins: Floats, sizes: Floats, clusters: Ints, surprises: Floats, strengths: Floats
) -> Floats:
    """Return the sandwich covariance of the strengths.

    `surprises` is the most by which a label could move each battle's outcome. As in `intervals`, a model that has met
    few such surprises is given a part of one more.
    """
    from scipy.sparse import coo_array

    models = len(strengths)
    expected = expit(strengths[a] - strengths[b])
    residuals = sizes * (wins - expected)
    _, cluster = np.unique(clusters, return_inverse=True)
    count = int(cluster.max()) + 1
    places = np.tile(cluster, 2), np.concatenate([a, b])
    scores = coo_array((np.concatenate([residuals, -residuals]), places), shape=(count, models)).tocsr()
    meat = (scores.T @ scores).toarray() * count / max(count - 1, 1)

    largest = np.zeros(models)
    for side in (a, b):
        np.maximum.at(largest, side, sizes * surprises)
    met = np.diag(meat) / np.maximum(largest, np.finfo(float).eps) ** 2
    meat += np.diag(np.maximum(LEAST_SURPRISE, 1 / (1 + met)) * largest**2)

    centred = np.eye(models) - 1 / models
    bread = centred @ np.linalg.inv(_information(a, b, sizes * expected * (1 - expected), models)) @ centred
    return np.asarray(bread @ meat @ bread)


def connected_sets(a: Ints, b: Ints, models: int) -> Ints:
    """Return a number for each model that is equal where battles link two, directly or through others."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(a)), (a, b)), shape=(models, models))
    return np.asarray(connected_components(links, directed=False)[1])


def leverages(a: Ints, b: Ints, models: int) -> Floats:
    """Return how far each battle's outcome moves the strengths. Those of seldom seen models move them most."""
    centred = np.eye(models) - 1 / models
    inverse = centred @ np.linalg.inv(_information(a, b, np.ones(len(a)), models)) @ centred
    squared = inverse @ inverse
    return np.asarray(np.sqrt(np.maximum(squared[a, a] + squared[b, b] - 2 * squared[a, b], 0)))


def _information(a: Ints, b: Ints, weights: Floats, models: int) -> Floats:
    between = np.bincount(a.astype(np.int64) * models + b, weights, models**2).reshape(models, models)
    between = between + between.T
    return np.asarray(np.diag(between.sum(axis=1) + RIDGE) - between)
