"""The panel estimate: human labels on a sample and all judges' votes on every row, joined into one column.

Every estimate of a metric is a mean of such a column, and every comparison is a difference of two means.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pipeline.analysis.raters import interval_after_correction, label_share_of_correction
from pipeline.analysis.ratings import MAX_COMPARED_GROUPS, MIN_GROUP_LABELS, Ratings
from pipeline.analysis.sampling import handed_on, panel_judges, sampling_weights, seen_by_the_panel
from pipeline.core.arrays import Floats, Ints, Mask, mean_where_given
from pipeline.core.metric import STRICT, Metric
from pipeline.results import Estimate, Figure, JudgeResult, Unchecked, Verdict
from pipeline.stats.intervals import Bounds, mean_bounds
from pipeline.stats.logistic import fit_logistic
from pipeline.stats.means import Column, Mean, mean_of
from pipeline.stats.proportions import Interval, jeffreys
from pipeline.stats.sample_sizes import margin_without_judges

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
            human=metric.values(ratings.table.human_labels.labels),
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
        labels = self.ratings.table.human_labels.labels
        return {metric.name: metric.values(labels) for metric in self._metrics}

    @cached_property
    def _columns(self) -> dict[str, Column]:
        ratings = self.ratings
        return {metric.name: panel_column(ratings, RaterValues.of(ratings, metric)) for metric in self._metrics}

    @property
    def _metrics(self) -> list[Metric]:
        """The metrics that the human labels can express. Labels without scores give no mean score, for instance."""
        labels = self.ratings.table.human_labels.labels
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


SUGGESTED_LABELS = 100


def from_labels(ratings: Ratings, means: Means, alpha: float) -> Estimate:
    """Return every figure that the human labels give of these rows, alone or with the judges' help."""
    metrics, headline = ratings.rubric.metrics, ratings.rubric.answer.headline
    figures = {
        name: _figure_from_labels(ratings, metrics[name], mean, means.method, alpha)
        for name, mean in means.by_metric.items()
    }
    return Estimate.model_validate({"headline": headline if headline in figures else STRICT, **figures})


def from_selected_judge(
    ratings: Ratings,
    judges: Mapping[str, JudgeResult],
    verdict: Verdict,
    no_raw_rate: Collection[str],
    alpha: float,
) -> Estimate:
    """Return the selected judge's corrected rate and its raw lenient one, or the reason why neither will do.

    `no_raw_rate` names the judges whose uncorrected rates must not be a headline.
    """
    if verdict.status != "selected" or verdict.judge not in judges:
        return Estimate(withheld=_why_no_figure(ratings))
    name = str(verdict.judge)
    judge = judges[name]
    if "not_screened" in judge.corrected.withheld:  # A group has inherited the verdict, but no error rates.
        return Estimate(withheld="few_labels" if ratings.has_human_label.any() else "no_labels")
    for reason in ("uninformative", "out_of_range"):
        if reason in judge.corrected.withheld:  # These two discredit the raw rate as well.
            return Estimate(withheld=reason)
    if judge.corrected.rate is None or judge.corrected.error_rates is None:
        return Estimate(withheld=_why_no_figure(ratings))

    codes, errors = ratings.judges[name], judge.corrected.error_rates.by_request()
    answered = codes >= 0
    about = {"judge": name}
    apparent = ratings.share_by_request(ratings.positive(codes), answered, ratings.row_weights, alpha)
    interval = interval_after_correction(apparent, errors, alpha)
    bounds = _with_other_rows_either_way(ratings, answered, judge.corrected.rate, interval)
    bounds = bounds._replace(label_share=label_share_of_correction(apparent, errors))
    strict = _figure(ratings, ratings.rubric.metrics[STRICT], bounds, "corrected", int((~answered).sum())).model_copy(
        update=about
    )

    lenient = None
    if judge.lenient is not None and name not in no_raw_rate:
        raw = ratings.share_by_request(
            ratings.within(codes, ratings.rubric.lenient_names), answered, ratings.row_weights, alpha
        )
        bounds = _with_other_rows_either_way(ratings, answered, raw.rate, raw.interval(alpha))
        lenient = _figure(ratings, ratings.rubric.metrics["lenient"], bounds, "judge", strict.unknown_rows).model_copy(
            update=about
        )
    return Estimate(strict=strict, lenient=lenient)


def unchecked(ratings: Ratings, judges: Mapping[str, JudgeResult], alpha: float) -> Unchecked | None:
    """Return the range of the judges' rates and what labels would buy, or None if no judge has a rate.

    Flagged judges are in the range, since people side with them as often as not. For pairs it is of win rates.
    """
    rates = [judge.metrics.get("win_rate", judge.strict.rate) for judge in judges.values() if judge.strict]
    if not rates:
        return None
    lowest = min(rates)
    highest = max(rates)
    # An interval is widest at one half, so the rate nearest to that promises the least.
    nearest_to_half = float(np.clip(0.5, lowest, highest))
    labels = min(SUGGESTED_LABELS, ratings.n)
    margin = margin_without_judges(labels, ratings.n, ratings.independent_requests, nearest_to_half, alpha)
    return Unchecked(low=lowest, high=highest, labels=labels, margin=margin)


def _why_no_figure(ratings: Ratings) -> str:
    if ratings.unweighable:
        return "picked_labels"
    if not ratings.has_human_label.any():
        return "no_labels"
    return "few_labels" if ratings.has_known_design else "no_judge"


def _figure_from_labels(ratings: Ratings, metric: Metric, mean: Mean, method: str, alpha: float) -> Figure:
    is_plain_count = bool(metric.classes) and method != "panel" and ratings.row_weights is None
    bounds = _exact_bounds(ratings, metric.classes, alpha) if is_plain_count else mean_bounds(mean, alpha)
    figure = _figure(ratings, metric, bounds, method, mean.unknown_rows)
    if not (metric.classes and method == "panel"):
        return figure
    worth = _worth_of_a_label(bounds, figure.labels, alpha)
    return figure.model_copy(update={"worth": worth * figure.labels, "label_worth": worth})


def _exact_bounds(ratings: Ratings, classes: Sequence[str], alpha: float) -> Bounds:
    """Return the plain human rate with its Clopper-Pearson interval, counting rows without a label either way."""
    hit, every_row = ratings.within(ratings.human, classes), np.ones(ratings.n, bool)
    least = ratings.share_by_request(hit, every_row, ratings.row_weights, alpha)
    most = ratings.share_by_request(hit | ~ratings.has_human_label, every_row, ratings.row_weights, alpha)
    rate = float(hit[ratings.has_human_label].mean())
    return Bounds(rate, least.interval(alpha).low, most.interval(alpha).high, least.rate, most.rate, label_share=0.0)


def _with_other_rows_either_way(ratings: Ratings, answered: Mask, rate: float, interval: Interval) -> Bounds:
    """Stretch a rate among the rows that a judge answered to all rows. Filters block the worst, not a random few."""
    covered = float(np.average(answered, weights=ratings.row_weights))
    rest = 1 - covered
    return Bounds(
        value=rate,
        low=covered * min(interval.low, rate),
        high=covered * max(interval.high, rate) + rest,
        at_least=covered * rate,
        at_most=covered * rate + rest,
        label_share=0.0,
    )


def _figure(ratings: Ratings, metric: Metric, bounds: Bounds, method: str, unknown_rows: int) -> Figure:
    return Figure(
        value=metric.on_scale(bounds.value),
        rate=None if metric.scale else bounds.value,
        low=metric.on_scale(bounds.low),
        high=metric.on_scale(bounds.high),
        method=method,
        labels=int(ratings.has_human_label.sum()),
        rows=ratings.n - unknown_rows,
        unknown_rows=unknown_rows,
        at_least=metric.on_scale(bounds.at_least),
        at_most=metric.on_scale(bounds.at_most),
        label_share=bounds.label_share,
    )


def _worth_of_a_label(bounds: Bounds, labels: int, alpha: float) -> float:
    """Return how many times as many labels on independent random rows would give as narrow an interval alone."""
    labels_alone = jeffreys(bounds.value * labels, labels, alpha)
    width_ratio = (labels_alone.high - labels_alone.low) / (bounds.high - bounds.low)
    # An interval narrows with the square root of the number of labels.
    return width_ratio**2
