"""The mean of an outcome that is observed on a sample of rows and predicted on all of them.

Each row gets z = p, its prediction, and each sampled row z = p + w(y - p), where w is one over its chance of being
sampled. The mean of z is unbiased however poor the predictions are, and precise where they are good. This is the
augmented inverse-probability estimator of Robins, Rotnitzky and Zhao (1994), with a cluster-robust variance.

>>> observed = np.array([1.0, 0.0, np.nan, np.nan])
>>> column = Column(observed, np.full(4, 0.5), ~np.isnan(observed), np.full(4, 2.0), np.arange(4), np.ones(4))
>>> mean_of(column).value
0.5
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Ints, Mask, ones
from pipeline.stats.proportions import sum_by

NO_SHARED_CLUSTERS: Ints = np.zeros(0, int)
"""The `clusters` of a mean whose errors have nothing in common with any other's."""


class Column(NamedTuple):
    """An outcome from 0 to 1 on every row, as far as it is known."""

    observed: Floats  # NaN on rows that were not sampled, and on sampled rows whose outcome is unknown
    predicted: Floats  # made without the row's own outcome
    sampled: Mask
    weights: Floats  # one over the row's chance of being sampled; infinite where it had none
    clusters: Ints  # equal for rows that are not independent, in this column or across two
    sizes: Floats  # how many rows of the population each row stands for
    floors: Floats | None = None  # each row's least outcome, where criteria with negative points put it below 0

    @classmethod
    def known(cls, observed: Floats, clusters: Ints, sizes: Floats) -> Column:
        """Return the column of an outcome that was looked up on every row, and is NaN where none was found."""
        found, predicted = ~np.isnan(observed), observed
        if not found.all():
            typical = np.average(observed[found], weights=sizes[found]) if found.any() else 0.5
            predicted = np.where(found, observed, typical)
        return cls(observed, predicted, np.ones(len(observed), bool), ones(len(observed)), clusters, sizes)

    @classmethod
    def concatenate(cls, columns: Iterable[Column]) -> Column:
        parts_of_each_field = zip(*columns, strict=True)
        return cls._make(None if parts[0] is None else np.concatenate(parts) for parts in parts_of_each_field)

    @property
    def has_outcomes(self) -> bool:
        return not np.isnan(self.observed).all()

    def take(self, rows: Ints | slice) -> Column:
        return Column._make(None if array is None else array[rows] for array in self)

    def pseudo_outcomes(self) -> Floats:
        """Return each row's z, which is NaN where its outcome is unknown or no sampled row stands for it."""
        weights = _weights_that_add_up(self)
        weights[np.isinf(weights)] = np.nan
        residuals = np.where(self.sampled, self.observed - self.predicted, 0)
        return np.asarray(self.predicted + weights * residuals)


class Extreme(NamedTuple):
    """A mean with every unknown outcome at its lowest, or at its highest."""

    value: float
    deviations: Floats  # what each cluster adds to the mean's error
    surprise: float  # the most by which one more row or cluster could move the mean further this way; see intervals.py


class Mean(NamedTuple):
    """A mean, with all that its interval and its difference from another mean are made of."""

    value: float
    lowest: Extreme
    highest: Extreme
    clusters: Ints  # sorted, in the order of the deviations, or `NO_SHARED_CLUSTERS`
    sampling_variance: float  # the part of the variance that would go if every row were sampled
    unknown_rows: int

    def complement(self) -> Mean:
        """Return the mean of one minus the outcome."""
        below = -self.highest.deviations
        # Without unknown outcomes both extremes share one array, which saves a copy here too.
        above = below if self.lowest.deviations is self.highest.deviations else -self.lowest.deviations
        lowest = Extreme(1 - self.highest.value, below, self.highest.surprise)
        highest = Extreme(1 - self.lowest.value, above, self.lowest.surprise)
        return self._replace(value=1 - self.value, lowest=lowest, highest=highest)


def mean_of(column: Column, *, finite: bool = False) -> Mean:
    """Return the mean of a column, which may be a part of the one that was sampled from.

    With `finite` the rows are all there is, so the only error is that of sampling among them.
    """
    clusters, cluster_of_row = _distinct_clusters(column.clusters)
    total = column.sizes.sum()
    weights = _weights_that_add_up(column)
    unreached = np.isinf(weights)
    weights[unreached] = 1.0  # no sampled row stands for these, so each stands for itself, as an unknown
    unknown = unreached | (column.sampled & np.isnan(column.observed))
    predicted = column.predicted
    known = np.flatnonzero(column.sampled & ~unknown)
    residuals = column.observed[known] - predicted[known]

    # Whole arrays are changed in place, since each takes 8 MB at a million rows.
    def surprise(end: Floats) -> float:
        moves = np.abs(end - predicted)  # by how much each row moves the sum, if its outcome is at this end
        moves *= column.sizes
        by_one_cluster = 0.0 if finite else sum_by(cluster_of_row, moves).max()
        moves *= weights
        if finite:
            moves[weights <= 1] = 0  # a row that was sure to be sampled holds no surprise
        by_one_sampled_row = moves.max(initial=0)
        return float(max(by_one_cluster, by_one_sampled_row) / total)

    def extreme(end: Floats) -> Extreme:
        its_surprise = surprise(end)
        z = predicted.copy()
        z[known] += weights[known] * residuals
        z[unknown] += weights[unknown] * (end[unknown] - predicted[unknown])
        value = float(column.sizes @ z / total)
        deviations = z
        if finite:  # a row adds w(w - 1) times its squared residual, and so nothing if it was sure to be sampled
            deviations -= predicted
            deviations *= np.sqrt(1 - 1 / weights)
        else:
            deviations -= value
        deviations *= column.sizes
        deviations /= total
        return Extreme(value, sum_by(cluster_of_row, deviations), its_surprise)

    corrections = column.sizes[known] / total * residuals
    lowest = extreme(np.broadcast_to(0.0, len(predicted)) if column.floors is None else column.floors)
    top = ones(len(predicted))
    # Without unknown outcomes, the two extremes differ only in their surprise.
    highest = extreme(top) if unknown.any() else lowest._replace(surprise=surprise(top))
    return Mean(
        value=float(column.sizes @ predicted / total + corrections @ weights[known]),
        lowest=lowest,
        highest=highest,
        clusters=clusters,
        sampling_variance=float(np.square(corrections) @ (weights[known] * (weights[known] - 1))),
        unknown_rows=int(unknown.sum()),
    )


def _weights_that_add_up(column: Column) -> Floats:
    """Rescale the weights so that the sampled rows stand for just the rows that are here.

    That changes nothing in a whole column. A part of one may by chance have got fewer labels than its share.
    """
    reachable = np.isfinite(column.weights)
    stood_for = column.sizes[column.sampled] @ (column.weights[column.sampled] - 1)
    if stood_for == 0:
        return np.where(column.sampled, 1.0, np.inf)
    scale = column.sizes[reachable & ~column.sampled].sum() / stood_for
    others_stood_for = np.where(reachable, column.weights - 1, 0.0)
    return np.where(reachable, 1 + scale * others_stood_for, np.inf)


def _distinct_clusters(keys: Ints) -> tuple[Ints, Ints]:
    """Return the distinct keys, and each row's place among them."""
    clusters, cluster_of_row = np.unique(keys, return_inverse=True)
    if len(clusters) > 1:
        return clusters, cluster_of_row
    # Rows that all answer one request can speak of no other, and are independent draws for that one.
    return NO_SHARED_CLUSTERS, np.arange(len(keys))
