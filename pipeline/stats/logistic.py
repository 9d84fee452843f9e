"""Ridge logistic regression, with each row also predicted as if it had been left out.

The held-out predictions take one Newton step away from the full fit, as in Rad and Maleki (2020), so they cost
no more than the fit itself.

>>> features = np.ones((4, 1))
>>> fit = fit_logistic(features, np.array([1.0, 1, 1, 0]), prior=np.zeros(1), strength=np.full(1, 1e-6))
>>> round(float(expit(fit.coefficients[0])), 2)
0.75
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pipeline.core.arrays import Floats, Mask

MAX_STEPS = 50
LONGEST_STEP = 2.0  # in log odds; a longer Newton step can overshoot and never settle
SETTLED = 1e-4


class Fit(NamedTuple):
    coefficients: Floats
    held_out: Floats  # each row's expected outcome by a fit on the other rows


def fit_logistic(features: Floats, outcomes: Floats, prior: Floats, strength: Floats) -> Fit:
    """Fit outcomes from 0 to 1. Each coefficient is pulled towards its `prior` with its `strength`."""
    coefficients = prior.astype(float)
    for _ in range(MAX_STEPS):
        expected = expit(features @ coefficients)
        gradient = features.T @ (outcomes - expected) - strength * (coefficients - prior)
        step = np.linalg.solve(_curvature(features, expected, strength), gradient)
        length = np.abs(step).max()
        coefficients = coefficients + step * LONGEST_STEP / max(length, LONGEST_STEP)
        if length < SETTLED:
            break

    log_odds = features @ coefficients
    expected = expit(log_odds)
    uncertainty = ((features @ np.linalg.inv(_curvature(features, expected, strength))) * features).sum(axis=1)
    leverage = uncertainty * expected * (1 - expected)
    own_pull = (outcomes - expected) * uncertainty / (1 - leverage)
    return Fit(coefficients, expit(log_odds - own_pull))


def _curvature(features: Floats, expected: Floats, strength: Floats) -> Floats:
    """Return the second derivatives of the penalised loss."""
    return np.asarray((features.T * (expected * (1 - expected))) @ features + np.diag(strength))


NO_EVIDENCE = 0.5


def best_cut(values: Floats, is_positive: Mask, weights: Floats) -> float:
    """Return the cut with the highest balanced accuracy, when values from it up are called positive.

    It lies midway between two neighbouring values.

    >>> best_cut(np.array([0.0, 0.25, 0.5, 1.0]), np.array([False, False, True, True]), np.ones(4))
    0.375
    """
    distinct, place = np.unique(values, return_inverse=True)
    if len(distinct) < 2 or is_positive.all() or not is_positive.any():
        return NO_EVIDENCE
    positives = np.bincount(place, weights * is_positive)
    negatives = np.bincount(place, weights * ~is_positive)
    # For the cut above each distinct value: specificity, less the share of positives that it misses.
    gain = np.cumsum(negatives) / negatives.sum() - np.cumsum(positives) / positives.sum()
    best = int(np.argmax(gain[:-1]))
    return (float(distinct[best]) + float(distinct[best + 1])) / 2
