"""The panel estimate: human labels on a sample and all judges' votes on every row, joined into one column.

Every estimate of a metric is a mean of such a column, and every comparison is a difference of two means.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pipeline.analysis.chances import sampling_weights
from pipeline.analysis.ratings import MAX_COMPARED_GROUPS, MIN_GROUP_LABELS, Ratings
from pipeline.analysis.seen import handed_on, panel_judges, seen_by_the_panel
from pipeline.core.arrays import Floats, Ints, Mask, mean_where_given
from pipeline.core.metric import Metric
from pipeline.stats.assisted import Column, Mean, mean_of
from pipeline.stats.logistic import fit_logistic

MIN_LABELS = 2

NEARLY_ALL = 0.9
"""From this share of labelled rows on, counting the rest either way gives a useful interval under any design."""

# Before any label is seen, the judges' mean is believed: unanimous votes give odds of about 7 to 1.
MEAN_SLOPE = 4.0
WEAK = 0.1
JUDGE_STRENGTH = 0.5
GROUP_STRENGTH = 2.0
ROWS_AT_ONCE = 50_000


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
        for place, judge in enumerate(judges):
            votes[place] = (metric.predictor or metric.values)(ratings.table.judges[judge])
        return cls(
            human=metric.values(ratings.table.reference.labels),
            votes=votes,
            judges_mean=np.nan_to_num(mean_where_given(votes), nan=0.5),
            lacks_a_vote=np.asarray(np.isnan(votes).any(axis=0)),
        )


class Means(NamedTuple):
    """The mean that people would give a set of rows, from 0 to 1, under each metric that their labels can express."""

    method: str  # human | reference | panel
    by_metric: dict[str, Mean]


@dataclass(frozen=True)
class Panel:
    """A corpus's columns, which are fitted once and serve the whole corpus and every group."""

    ratings: Ratings

    def means(self, rows: Ints | None = None) -> Means | None:
        """Return the means of a group, or of all rows. They need nearly every label, or a sample of known design."""
        ratings = self.ratings
        chosen = slice(None) if rows is None else rows
        labels = int(ratings.has_human_label[chosen].sum())
        if labels > 0 and ratings.sampled[chosen].all():
            return self._counted(chosen)
        if labels >= (MIN_LABELS if rows is None else MIN_GROUP_LABELS) and ratings.has_known_design:
            return Means("panel", {name: mean_of(column.take(chosen)) for name, column in self._columns.items()})
        if labels > 0 and ratings.sampled[chosen].mean() >= NEARLY_ALL:
            return self._counted(chosen)
        return None

    def means_if_random(self) -> Means | None:
        """Return the means that labels of unknown design give if they are a random sample, where they could be one."""
        if not self.ratings.could_be_random or self.ratings.has_human_label.sum() < MIN_GROUP_LABELS:
            return None
        return Means("panel", {name: mean_of(column) for name, column in self._columns.items()})

    def _counted(self, rows: Ints | slice) -> Means:
        """Return the plain means of the human labels, with the rows that have none counted either way."""
        requests, sizes = self.ratings.table.requests[rows], self.ratings.row_sizes[rows]
        means = {name: mean_of(Column.known(values[rows], requests, sizes)) for name, values in self._human.items()}
        return Means(self.ratings.human_name, means)

    @cached_property
    def _human(self) -> dict[str, Floats]:
        labels = self.ratings.table.reference.labels
        return {metric.name: metric.values(labels) for metric in self._metrics}

    @cached_property
    def _columns(self) -> dict[str, Column]:
        ratings = self.ratings
        return {metric.name: panel_column(ratings, RaterValues.of(ratings, metric)) for metric in self._metrics}

    @property
    def _metrics(self) -> list[Metric]:
        """The metrics that the human labels can express. Labels without scores give no mean score, for instance."""
        labels = self.ratings.table.reference.labels
        return [metric for metric in self.ratings.rubric.metrics.values() if not np.isnan(metric.values(labels)).all()]


def panel_column(ratings: Ratings, values: RaterValues) -> Column:
    """Return what is known of a metric on each row. The human labels must be a sample of known design."""
    seen = seen_by_the_panel(ratings)
    other_rows_stood_for = sampling_weights(ratings, values.judges_mean) - 1
    return Column(
        observed=values.human,
        predicted=_predict(ratings, values, seen),
        sampled=ratings.sampled,
        weights=1 + handed_on(other_rows_stood_for, seen, ratings),
        clusters=ratings.table.requests,
        sizes=ratings.row_sizes,
    )


def _predict(ratings: Ratings, values: RaterValues, seen: Mask) -> Floats:
    """Return the human label to expect on each row. No row's own label has a part in its prediction."""
    labelled = np.flatnonzero(~np.isnan(values.human) & ~seen)
    prior, strength = _priors(ratings, judges=len(values.votes))
    fit = fit_logistic(_features(ratings, values, labelled), values.human[labelled], prior, strength)

    predicted = np.empty(ratings.n)
    for start in range(0, ratings.n, ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        predicted[rows] = expit(_features(ratings, values, rows) @ fit.coefficients)
    predicted[labelled] = fit.held_out
    return predicted


def _features(ratings: Ratings, values: RaterValues, rows: Ints | slice) -> Floats:
    """Return, for each row: 1, the judges' mean, whether a vote is missing, each judge's own lean, and its groups."""
    mean = values.judges_mean[rows]
    votes = values.votes[:, rows]
    leans = np.where(np.isnan(votes), 0.0, votes - mean)
    memberships = [codes[rows] == np.arange(count)[:, np.newaxis] for codes, count in _groupings(ratings)]
    return np.vstack([np.ones(len(mean)), mean - 0.5, values.lacks_a_vote[rows], leans, *memberships]).T


def _priors(ratings: Ratings, judges: int) -> tuple[Floats, Floats]:
    """Return what each feature's coefficient is pulled towards, and how hard."""
    groups = sum(count for _, count in _groupings(ratings))
    # The more judges there are, the likelier it is that one of them fits a few labels by chance.
    judge_strength = JUDGE_STRENGTH * max(1.0, judges / 10)
    prior = [0.0, MEAN_SLOPE, 0.0] + [0.0] * (judges + groups)
    strength = [WEAK, WEAK, 1.0] + [judge_strength] * judges + [GROUP_STRENGTH] * groups
    return np.array(prior), np.array(strength)


def _groupings(ratings: Ratings) -> list[tuple[Ints, int]]:
    """Return the codes and the number of groups of each column with few. Judges err differently in each group."""
    factors = ratings.table.groups.values()
    return [(factor.codes, len(factor.values)) for factor in factors if 1 < len(factor.values) <= MAX_COMPARED_GROUPS]
