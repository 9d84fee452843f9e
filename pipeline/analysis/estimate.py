"""The headline: the first of human, panel, corrected and judge that the evidence supports, or why there is none."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pipeline.analysis.correction import interval_after_correction, label_share_of_correction
from pipeline.analysis.panel import Means
from pipeline.analysis.ratings import Ratings
from pipeline.core.arrays import Mask
from pipeline.core.metric import STRICT, Metric
from pipeline.results import Estimate, Figure, JudgeResult, Unchecked, Verdict
from pipeline.stats.assisted import Mean
from pipeline.stats.assisted_bounds import Bounds, mean_bounds
from pipeline.stats.binomial import Interval, jeffreys
from pipeline.stats.power import margin_without_judges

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
