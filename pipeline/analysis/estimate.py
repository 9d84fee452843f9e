"""The figures of a corpus or a group, by the best method that its labels support, or why there are none."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pipeline.analysis.panel import Means
from pipeline.analysis.raters import interval_after_correction, label_share_of_correction
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.units import first_rows
from pipeline.core.arrays import Mask
from pipeline.core.metric import STRICT, Metric
from pipeline.results import Estimate, Figure, JudgeResult, SliceResult, Unchecked, Verdict
from pipeline.stats.intervals import Bounds, mean_bounds
from pipeline.stats.means import Mean
from pipeline.stats.proportions import Interval, jeffreys
from pipeline.stats.sample_sizes import margin_without_judges

SUGGESTED_LABELS = 100
SUGGESTED_UNITS = 40


def from_labels(ratings: Ratings, means: Means, alpha: float) -> Estimate:
    """Return every figure that the human labels give of these rows, alone or with the judges' help."""
    figures = {
        name: _figure_from_labels(ratings, ratings.metrics[name], mean, means.method, alpha)
        for name, mean in means.by_metric.items()
    }
    headline = ratings.metrics.headline.name
    return Estimate.of(figures, headline if headline in figures else STRICT)


def from_selected_judge(
    ratings: Ratings,
    judges: Mapping[str, JudgeResult],
    verdict: Verdict,
    barred_from_raw_rate: Collection[str],
    alpha: float,
) -> Estimate:
    """Return the selected judge's corrected rate and its raw lenient one, or the reason why neither will do.

    `barred_from_raw_rate` names the judges whose uncorrected rates must not be a headline.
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
    unknown_rows = int((~answered).sum())
    apparent = ratings.share_by_request(ratings.positive(codes), answered, ratings.row_weights, alpha)
    interval = interval_after_correction(apparent, errors, alpha)
    bounds = _with_other_rows_either_way(ratings, answered, judge.corrected.rate, interval)
    bounds = bounds._replace(label_share=label_share_of_correction(apparent, errors))
    figures = {STRICT: _figure(ratings, ratings.metrics[STRICT], bounds, "corrected", unknown_rows)}

    if judge.lenient is not None and name not in barred_from_raw_rate:
        lenient = ratings.metrics["lenient"]
        raw = ratings.share_by_request(ratings.within(codes, lenient.classes), answered, ratings.row_weights, alpha)
        bounds = _with_other_rows_either_way(ratings, answered, raw.rate, raw.interval(alpha))
        figures[lenient.name] = _figure(ratings, lenient, bounds, "judge", unknown_rows)
    return Estimate.of({metric: figure.model_copy(update={"judge": name}) for metric, figure in figures.items()})


def unchecked(ratings: Ratings, judges: Mapping[str, JudgeResult], alpha: float) -> Unchecked | None:
    """Return the range of the judges' rates and what labels would buy, or None if no judge has a rate.

    Flagged judges are in the range, since people side with them as often as not. The range is of the headline's metric,
    unless that is a score.
    """
    metric = STRICT if ratings.metrics.headline.scale else ratings.metrics.headline.name
    rates = [judge.metrics[metric] for judge in judges.values() if metric in judge.metrics]
    if not rates:
        return None
    lowest = min(rates)
    highest = max(rates)
    # An interval is widest at one half, so the rate nearest to that promises the least.
    nearest_to_half = max(float(np.clip(0.5, lowest, highest)), 0.0)  # negative points can put a score below 0
    size = len(ratings.units.sizes) if ratings.table.units else ratings.n
    labels = min(SUGGESTED_UNITS if ratings.table.units else SUGGESTED_LABELS, size)
    margin = margin_without_judges(labels, size, min(ratings.independent_requests, size), nearest_to_half, alpha)
    return Unchecked(low=lowest, high=highest, labels=labels, margin=margin)


def first_draw_size(result: SliceResult) -> int:
    """Return how many rows to label first, or in a corpus with units, how many units."""
    return min(SUGGESTED_UNITS, result.units.n) if result.units else min(SUGGESTED_LABELS, result.n)


def _why_no_figure(ratings: Ratings) -> str:
    if ratings.unweighable:
        return "picked_labels"
    if not ratings.has_human_label.any():
        return "no_labels"
    return "few_labels" if ratings.has_known_design else "no_judge"


def _figure_from_labels(ratings: Ratings, metric: Metric, mean: Mean, method: str, alpha: float) -> Figure:
    is_plain_count = bool(metric.classes) and method != "panel" and ratings.row_weights is None
    if ratings.table.finite:  # more labels would remove all of a sample's error, and a full count has none
        bounds = mean_bounds(mean, alpha)._replace(label_share=1.0 if method == "panel" else 0.0)
    else:
        bounds = _exact_bounds(ratings, metric.classes, alpha) if is_plain_count else mean_bounds(mean, alpha)
    figure = _figure(ratings, metric, bounds, method, mean.unknown_rows)
    is_yes_or_no = metric.classes or (metric.reduce in ("any", "all") and metric.k is None)
    if not (is_yes_or_no and method == "panel"):
        return figure
    labels = figure.labelled_units or figure.labels
    worth = _worth_of_a_label(bounds, labels, alpha)
    return figure.model_copy(update={"worth": worth * labels, "label_worth": worth})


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
    units = len(first_rows(ratings, metric)) if metric.reduce else None
    unknowns_are_units = metric.reduce in ("any", "all")
    return Figure(
        value=metric.on_scale(bounds.value),
        rate=None if metric.scale else bounds.value,
        low=metric.on_scale(bounds.low),
        high=metric.on_scale(bounds.high),
        method=method,
        labels=int(ratings.has_human_label.sum()),
        units=units,
        labelled_units=ratings.labelled_units if metric.reduce else None,
        k=metric.k,
        rows=ratings.n - (0 if unknowns_are_units else unknown_rows),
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
