"""Evidence that a mean is over a limit, which stays valid however often it is looked at.

Each sample is a bet on the mean being over the limit. Where it is not, the bet multiplies the bettor's wealth by at
most 1 on average: the factor is an e-value. The wealth is topped up to 1 before each sample, as in a CUSUM chart, so
that a long good spell does not hide a later rise.

>>> half_of_40 = Column.known(np.arange(40) % 2.0, np.arange(40), np.ones(40))
>>> [Wealth().after(log_factors_over(half_of_40, limit)).mean > 300 for limit in (0.1, 0.5)]
[True, False]
"""

from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.stats.means import Column

STAKES = np.array([0.2, 0.4, 0.6, 0.8])
"""The share of the wealth that one outcome can lose. A small stake suits a small excess, and a large one a large."""

MOST_LOG_WEALTH = 100.0  # far past any threshold, and short of an overflow


class Wealth(NamedTuple):
    """What a bettor at each of the stakes has made of 1."""

    logs: Floats = np.zeros(len(STAKES))

    @property
    def mean(self) -> float:
        return float(np.exp(self.logs).mean())

    def after(self, log_factors: Floats) -> "Wealth":
        return Wealth(np.minimum(np.maximum(self.logs, 0) + log_factors, MOST_LOG_WEALTH))


def log_factors_over(column: Column, limit: float) -> Floats:
    """Return, for each stake, the log of the factor by which a sample pays a bet that the mean is over the limit.

    The predictions must be made without any of this sample's outcomes. An unknown outcome counts as 0. Rows that had
    no chance of being sampled are left out, so that rows which come late change no bet.
    """
    column = column.take(np.flatnonzero(np.isfinite(column.weights)))
    sampled = column.sampled
    shares = column.sizes / column.sizes.sum()
    predicted_mean = shares @ column.predicted
    leverage = sampled.sum() * column.weights * shares
    # Each outcome gives an estimate of the mean, and their average is unbiased.
    residuals = np.nan_to_num(column.observed[sampled]) - column.predicted[sampled]
    estimates = predicted_mean + leverage[sampled] * residuals
    least_estimate = predicted_mean - (leverage * column.predicted).max()
    gains = (estimates - limit) / max(limit - least_estimate, 1e-9)
    return np.asarray(np.log1p(np.outer(STAKES, gains)).sum(axis=1))


def log_factors_under(column: Column, limit: float) -> Floats:
    """Return the same for a bet that the mean is under the limit."""
    return log_factors_over(column._replace(observed=1 - column.observed, predicted=1 - column.predicted), 1 - limit)
