"""The panel estimate: human labels on a sample and all judges' votes on every row, joined into one column.

Every estimate of a metric is a mean of such a column, and every comparison is a difference of two means.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pipeline.analysis.ratings import MAX_COMPARED_GROUPS, MIN_GROUP_LABELS, Ratings
from pipeline.analysis.sampling import learned_from_by_the_panel, moved_to_unseen_rows, panel_judges, sampling_weights
from pipeline.analysis.units import first_rows, on_units, rater_column, unit_ratings, weighted_by_unit
from pipeline.core.arrays import Floats, Ints, Mask, mean_where_given
from pipeline.core.metric import CLASS_PREFIX, STRICT, Metric
from pipeline.stats.logistic import fit_logistic
from pipeline.stats.means import NO_SHARED_CLUSTERS, Column, Mean, mean_of

MIN_LABELS = 2

NEARLY_ALL = 0.9
"""From this share of labelled rows on, counting the rest either way gives a useful interval under any design."""

ROWS_AT_ONCE = 50_000
FEW_JUDGES = 10


class Prior(NamedTuple):
    """What a coefficient of the prediction is pulled towards, and how hard."""

    mean: float
    strength: float


INTERCEPT = Prior(0.0, strength=0.1)
JUDGES_MEAN = Prior(4.0, strength=0.1)  # before any label is seen, unanimous votes give odds of about 7 to 1
MISSING_VOTE = Prior(0.0, strength=1.0)
ONE_JUDGE = Prior(0.0, strength=0.5)
ONE_GROUP = Prior(0.0, strength=2.0)


class RaterValues(NamedTuple):
    """A metric's value on each row, by people and by each judge. It is NaN where a rater gave none."""

    human: Floats
    votes: Floats  # shaped (judges, rows)
    judges_mean: Floats  # of the votes that were cast; a row without any is in full doubt, at one half
    lacks_a_vote: Mask

    @classmethod
    def of(cls, ratings: Ratings, metric: Metric) -> RaterValues:
        judges = panel_judges(ratings)
        votes = np.empty((len(judges), ratings.n), np.float32)
        votes_of = metric.predictor or metric.values
        for place, judge in enumerate(judges):
            votes[place] = votes_of(ratings.table.judges[judge])
        return cls(
            human=metric.values(ratings.table.human_labels.labels),
            votes=votes,
            judges_mean=np.nan_to_num(mean_where_given(votes), nan=0.5),
            lacks_a_vote=np.asarray(np.isnan(votes).any(axis=0)),
        )


class Means(NamedTuple):
    """The mean that people would give a set of rows, from 0 to 1, under each metric that their labels can express."""

    method: str  # human | reference | panel
    by_metric: dict[str, Mean]


class Panel:
    """A corpus's columns, which are fitted once and serve the whole corpus and every group."""

    def __init__(self, ratings: Ratings) -> None:
        self.ratings = ratings
        self._columns: dict[str, Column] = {}

    def means(self, rows: Ints | None = None) -> Means | None:
        """Return the means of a group, or of all rows. They need nearly every label, or a sample of known design."""
        ratings = self.ratings
        chosen = slice(None) if rows is None else rows
        label_count = int(ratings.has_human_label[chosen].sum())
        labelled_share = ratings.sampled[chosen].mean()
        min_labels = MIN_LABELS if rows is None else MIN_GROUP_LABELS
        if labelled_share < 1 and label_count >= min_labels and ratings.has_known_design:
            return self._predicted(rows, min_labels)
        if label_count > 0 and labelled_share >= NEARLY_ALL:
            return self._counted(ratings if rows is None else ratings.take(rows))
        return None

    def means_if_random(self) -> Means | None:
        """Return the means that labels of unknown design give if they are a random sample, where they could be one."""
        if not self.ratings.could_be_random or self.ratings.has_human_label.sum() < MIN_GROUP_LABELS:
            return None
        return self._predicted(None, MIN_GROUP_LABELS)

    def column(self, metric: Metric) -> Column:
        """Return what is known of a metric on each of its rows or units, by the labels and the judges together."""
        if metric.name not in self._columns:
            self._columns[metric.name] = self._fitted(metric)
        return self._columns[metric.name]

    def _fitted(self, metric: Metric) -> Column:
        ratings = self.ratings
        if metric.reduce == "mean":
            return weighted_by_unit(self.column(ratings.metrics[ratings.rubric.answer.headline]), ratings)
        if metric.reduce in ("any", "all"):
            units = unit_ratings(ratings, metric)
            return panel_column(units, RaterValues.of(units, on_units(metric)))
        if metric.name.startswith(CLASS_PREFIX):
            return self._class_columns[metric.name]
        return panel_column(ratings, RaterValues.of(ratings, metric))

    @cached_property
    def _class_columns(self) -> dict[str, Column]:
        """The classes on each side divide that side's predicted share among them, so that all shares add up to one."""
        strict = self.column(self.ratings.metrics[STRICT]).predicted
        columns = {}
        for is_strict, side in ((True, strict), (False, 1 - strict)):
            metrics = self._classes_on_side(is_strict)
            if len(metrics) > 1:
                own = [panel_column(self.ratings, RaterValues.of(self.ratings, metric)) for metric in metrics]
                total = np.sum([column.predicted for column in own], axis=0)
                for metric, column in zip(metrics, own, strict=True):
                    columns[metric.name] = column._replace(predicted=side * column.predicted / total)
        return columns

    def _predicted(self, rows: Ints | None, min_labels: int) -> Means:
        def mean(metric: Metric) -> Mean | None:
            column = self.column(metric)
            if rows is not None:
                column = column.take(self._units_among(rows, metric) if metric.reduce in ("any", "all") else rows)
            needed = min(min_labels, len(column.sampled))  # a group of few units needs them all
            return self._mean_of(column) if 0 < needed <= column.sampled.sum() else None

        return Means("panel", self._each_metric(mean))

    def _counted(self, ratings: Ratings) -> Means:
        """Return the plain means of the human labels, with the rows that have none counted either way."""

        def mean(metric: Metric) -> Mean | None:
            column = rater_column(ratings, metric, ratings.table.human_labels.labels)
            return self._mean_of(column) if len(column.observed) else None

        return Means(ratings.human_name, self._each_metric(mean))

    def _mean_of(self, column: Column) -> Mean:
        if not self.ratings.table.finite:
            return mean_of(column)
        # Groups and corpora are sampled apart, so sharing requests cancels none of their sampling errors.
        return mean_of(column, finite=True)._replace(clusters=NO_SHARED_CLUSTERS)

    def _each_metric(self, mean: Callable[[Metric], Mean | None]) -> dict[str, Mean]:
        means: dict[str, Mean] = {}
        for metric in self._expressible:
            is_strict = set(metric.classes) <= set(self.ratings.rubric.positive)
            if self._classes_on_side(is_strict) == [metric]:  # the only class on its side needs no work of its own
                means[metric.name] = means[STRICT] if is_strict else means[STRICT].complement()
            elif (found := mean(metric)) is not None:
                means[metric.name] = found
        return means

    def _classes_on_side(self, is_strict: bool) -> list[Metric]:
        classes = [metric for metric in self._expressible if metric.name.startswith(CLASS_PREFIX)]
        return [metric for metric in classes if (metric.classes[0] in self.ratings.rubric.positive) == is_strict]

    def _units_among(self, rows: Ints, metric: Metric) -> Ints:
        """Return the places, in a column of units, of the units that these rows make up."""
        firsts = first_rows(self.ratings, metric)
        return np.flatnonzero(np.isin(firsts, rows, kind="table"))

    @cached_property
    def _expressible(self) -> list[Metric]:
        """The metrics that the human labels can express. Labels without scores give no mean score, for instance."""
        labels = self.ratings.table.human_labels.labels
        return [metric for metric in self.ratings.metrics.values() if not np.isnan(metric.values(labels)).all()]


def panel_column(ratings: Ratings, values: RaterValues) -> Column:
    """Return what is known of a metric on each row. The human labels must be a sample of known design."""
    learned_from = learned_from_by_the_panel(ratings)
    other_rows_stood_for = sampling_weights(ratings, values.judges_mean) - 1
    return Column(
        observed=values.human,
        predicted=_predict(ratings, values, learned_from),
        sampled=ratings.sampled,
        weights=1 + moved_to_unseen_rows(other_rows_stood_for, learned_from, ratings),
        clusters=ratings.table.requests,
        sizes=ratings.row_sizes,
    )


def _predict(ratings: Ratings, values: RaterValues, learned_from: Mask) -> Floats:
    """Return the human label to expect on each row. No row's own label has a part in its prediction."""
    labelled = np.flatnonzero(~np.isnan(values.human) & ~learned_from)
    prior, strength = _priors(ratings, judges=len(values.votes))
    fit = fit_logistic(_features(ratings, values, labelled), values.human[labelled], prior, strength)

    predicted = np.empty(ratings.n)
    for start in range(0, ratings.n, ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        predicted[rows] = expit(_features(ratings, values, rows) @ fit.coefficients)
    predicted[labelled] = fit.held_out
    return predicted


def _features(ratings: Ratings, values: RaterValues, rows: Ints | slice) -> Floats:
    """Return, for each row: 1, the judges' mean, whether a vote is missing, each vote less the mean, and its groups."""
    mean = values.judges_mean[rows]
    votes = values.votes[:, rows]
    votes_less_mean = np.where(np.isnan(votes), 0.0, votes - mean)
    memberships = [codes[rows] == np.arange(count)[:, np.newaxis] for codes, count in _groupings(ratings)]
    return np.vstack([np.ones(len(mean)), mean - 0.5, values.lacks_a_vote[rows], votes_less_mean, *memberships]).T


def _priors(ratings: Ratings, judges: int) -> tuple[Floats, Floats]:
    """Return the priors' means and strengths, in the order of `_features`."""
    groups = sum(count for _, count in _groupings(ratings))
    # The more judges there are, the likelier it is that one of them fits a few labels by chance.
    one_judge = ONE_JUDGE._replace(strength=ONE_JUDGE.strength * max(1.0, judges / FEW_JUDGES))
    priors = [INTERCEPT, JUDGES_MEAN, MISSING_VOTE] + [one_judge] * judges + [ONE_GROUP] * groups
    return np.array([prior.mean for prior in priors]), np.array([prior.strength for prior in priors])


def _groupings(ratings: Ratings) -> list[tuple[Ints, int]]:
    """Return the codes and the number of groups of each column with few. Judges err differently in each group."""
    factors = ratings.table.groups.values()
    return [(factor.codes, len(factor.values)) for factor in factors if 1 < len(factor.values) <= MAX_COMPARED_GROUPS]
