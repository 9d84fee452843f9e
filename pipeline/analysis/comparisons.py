"""The true difference between sets of rows, and the ranks that follow. A set is a group, a corpus or a run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pipeline.analysis.panel import Means
from pipeline.analysis.raters import youden_bounds
from pipeline.analysis.ratings import MAX_COMPARED_GROUPS, Ratings
from pipeline.analysis.units import rater_column
from pipeline.core.arrays import Ints, distinct
from pipeline.core.metric import STRICT, Metric, Metrics
from pipeline.core.rubric import Rubric
from pipeline.results import (
    Difference,
    ErrorRates,
    Figure,
    Gap,
    JudgeChange,
    JudgeResult,
    Rank,
    RunDifference,
    SliceResult,
    TrueDifference,
)
from pipeline.stats.intervals import Bounds, bonett_price_bounds, difference_bounds, independent_difference, ratio
from pipeline.stats.means import Column, Mean, mean_of
from pipeline.stats.significance import holm

MEASURED = ("human", "reference", "panel")
"""The methods that rest on labels of the rows themselves and assume nothing of a judge, the strongest first."""


class ComparisonArm(NamedTuple):
    """All that a comparison needs of one set of rows."""

    requests: Ints
    metrics: Metrics
    judge_columns: Callable[[Metric], Mapping[str, Column]]  # a metric by each judge's raw labels
    means: Means | None = None
    strict: Figure | None = None
    judge: str | None = None  # the selected judge
    errors: ErrorRates | None = None  # its recall and specificity, or None where they do not fit these rows
    means_if_random: Callable[[], Means | None] = lambda: None  # by labels of unknown design

    @classmethod
    def of(cls, ratings: Ratings, means: Means | None, result: SliceResult) -> ComparisonArm:
        """Return the arm that these rows make, with each judge that was asked about all of them."""
        judges = {name: ratings.table.judges[name] for name in ratings.asked_throughout}

        def judge_columns(metric: Metric) -> dict[str, Column]:
            return {name: rater_column(ratings, metric, labels) for name, labels in judges.items()}

        arm = cls(ratings.table.requests, ratings.metrics, judge_columns, means, result.estimate.strict)
        verdict = result.verdict
        if verdict.status != "selected" or verdict.judge not in judges:
            return arm
        corrected = result.judges[verdict.judge].corrected
        # Having every label is a reason not to correct these rows, but their error rates serve for others.
        is_discredited = any(reason != "no_separate_rows" for reason in corrected.withheld)
        fits = not (ratings.unweighable or ratings.bunched or is_discredited)
        return arm._replace(judge=verdict.judge, errors=corrected.error_rates if fits else None)


class Change(NamedTuple):
    """One arm's metric minus another's, from -1 to 1."""

    bounds: Bounds
    method: str  # human | reference | panel | corrected | uncorrected
    judge: str | None = None


def measured_change(first: Means | None, second: Means | None, metric: Metric, alpha: float) -> Change | None:
    """Return the difference by the human labels, or None unless those of both arms give this metric."""
    if not (first and second and metric.name in first.by_metric and metric.name in second.by_metric):
        return None
    bounds = difference_bounds(first.by_metric[metric.name], second.by_metric[metric.name], alpha)
    return Change(bounds, max(first.method, second.method, key=MEASURED.index))


def true_change(first: ComparisonArm, second: ComparisonArm, metric: Metric, alpha: float) -> Change | None:
    """Return the difference by the best method that both arms support, or None if there is none.

    Judges are screened on the strict rate, so no other metric can be compared through a judge.
    """
    measured = measured_change(first.means, second.means, metric, alpha)
    if measured or metric.name != STRICT:
        return measured

    if first.strict and second.strict and (first.judge, first.errors) != (second.judge, second.errors):
        # A judge's errors were measured on each arm and differ, so no one divisor suits its raw difference.
        bounds = independent_difference(bounds_of(first.strict), bounds_of(second.strict), alpha)
        return Change(bounds, "corrected", first.strict.judge or second.strict.judge)

    first_columns, second_columns = first.judge_columns(metric), second.judge_columns(metric)
    shared = shared_judges([first_columns, second_columns])

    def raw_difference(judge: str) -> Bounds:
        return difference_bounds(mean_of(first_columns[judge]), mean_of(second_columns[judge]), alpha)

    # A judge whose error rates do not fit one arm corrects neither.
    misfits = {arm.judge for arm in (first, second) if arm.errors is None}
    for arm in (first, second):
        if arm.judge in shared and arm.errors is not None and arm.judge not in misfits:
            youden = youden_bounds(arm.errors.by_request(), alpha)
            return Change(ratio(raw_difference(arm.judge), youden), "corrected", arm.judge)

    for judge in (first.judge, second.judge, *shared):  # a selected one first
        if judge and judge in shared:
            return Change(raw_difference(judge), "uncorrected", judge)
    return None


def shared_judges(columns: Sequence[Mapping[str, Column]]) -> list[str]:
    """List the judges that have labelled some row of every arm, given each arm's columns by judge."""
    return [judge for judge in columns[0] if all(judge in own and own[judge].has_outcomes for own in columns)]


def bounds_of(figure: Figure) -> Bounds:
    at_least = figure.value if figure.at_least is None else figure.at_least
    at_most = figure.value if figure.at_most is None else figure.at_most
    return Bounds(figure.value, figure.low, figure.high, at_least, at_most, figure.label_share)


def compare_arms(
    by: str, arms: Mapping[str, ComparisonArm], reference: str | None, alpha: float
) -> list[TrueDifference]:
    """Return every pair's difference, or among very many arms each one's from the reference.

    The reference is always `b`. Without one, the first arm stands in for it.
    """
    if reference is None or reference not in arms:
        reference = next(iter(arms))
    others = [name for name in arms if name != reference]
    pairs = [(name, reference) for name in others]
    if len(arms) <= MAX_COMPARED_GROUPS:
        pairs += [(later, earlier) for earlier, later in combinations(others, 2)]

    metrics = {metric.name: metric for metric in _shared_metrics(arms.values())}
    changes = {
        name: {(a, b): change for a, b in pairs if (change := true_change(arms[a], arms[b], metric, alpha))}
        for name, metric in metrics.items()
    }
    gaps = {name: _gaps(by_pair, metrics[name], alpha) for name, by_pair in changes.items()}
    strict_gaps = gaps.pop(STRICT)
    headline = arms[reference].metrics.headline.name
    headline = headline if gaps.get(headline) else STRICT
    requests = {name: distinct(arm.requests) for name, arm in arms.items()}
    differences = []
    for (a, b), change in changes[STRICT].items():
        difference = TrueDifference(
            **dict(strict_gaps[a, b]),
            by=by,
            a=a,
            b=b,
            method=change.method,
            is_measured=change.method in MEASURED,
            judge=change.judge,
            shared_requests=_shared(requests[a], requests[b]),
            headline=headline,
            higher_is_better=metrics[headline].higher_is_better,
        )
        other_gaps = {name: own[a, b] for name, own in gaps.items() if (a, b) in own}
        differences.append(difference.model_copy(update=other_gaps))
    return differences


def _shared_metrics(arms: Collection[ComparisonArm]) -> list[Metric]:
    """Return the metrics that mean the same on every arm. Corpora may have other units, or none."""
    titles = [{(metric.name, metric.title) for metric in arm.metrics.values()} for arm in arms]
    first = next(iter(arms)).metrics.compared
    return [one for one in first if one.name == STRICT or all((one.name, one.title) in own for own in titles)]


def _gaps(changes: Mapping[tuple[str, str], Change], metric: Metric, alpha: float) -> dict[tuple[str, str], Gap]:
    """Return each pair's difference on the metric's own scale.

    Among many pairs some intervals leave out zero by chance, so a finding goes by Holm's p over the measured pairs.
    """
    gaps = {}
    for is_measured in (True, False):
        family = {pair: change.bounds for pair, change in changes.items() if (change.method in MEASURED) == is_measured}
        for (pair, bounds), p_holm in zip(family.items(), holm([one.p for one in family.values()]), strict=True):
            gaps[pair] = Gap(
                difference=metric.span * bounds.value,
                low=metric.span * bounds.low,
                high=metric.span * bounds.high,
                p_holm=p_holm,
                is_finding=is_measured and p_holm < alpha,
            )
    return gaps


def ranks(names: Collection[str], differences: Sequence[TrueDifference]) -> dict[str, Rank]:
    """Return the range of places of each arm that has a measured comparison, where all pairs were compared.

    It runs from one plus the arms shown to be ahead, to the number of arms less those shown to be behind. There are
    no ranks where the rubric does not say which way is better.
    """
    if not differences or len(names) > MAX_COMPARED_GROUPS:
        return {}
    higher_is_better = differences[0].higher_is_better
    if higher_is_better is None:
        return {}
    measured = {name for pair in differences if pair.is_measured for name in (pair.a, pair.b)}
    winners, losers = [], []
    for pair in differences:
        if pair.finding:
            a_is_ahead = (pair.finding.difference > 0) == higher_is_better
            winners.append(pair.a if a_is_ahead else pair.b)
            losers.append(pair.b if a_is_ahead else pair.a)
    return {name: Rank(low=1 + losers.count(name), high=len(names) - winners.count(name)) for name in measured}


def run_difference(
    corpus: str, before: ComparisonArm, after: ComparisonArm, rubric: Rubric, alpha: float
) -> RunDifference | None:
    """Return the change in the true rate, or None if the runs have neither human labels nor a judge in common."""
    differences = compare_arms("run", {"A": before, "B": after}, "A", alpha)
    if not differences:
        return None
    [difference] = differences
    return RunDifference(**dict(difference), rubric=rubric.name, corpus=corpus)


def raw_differences(
    column: str, groups: Mapping[str, Ratings], reference: str, judges: Mapping[str, JudgeResult], alpha: float
) -> list[Difference]:
    """Return every other group's strict rate minus the reference group's, as each rater sees it.

    Holm's correction runs over the groups of this one column, separately for each rater.
    """
    rates = {group: _raw_rates(ratings) for group, ratings in groups.items()}
    differences = []
    for rater, base in rates.pop(reference).items():
        others = {group: own[rater] for group, own in rates.items() if rater in own}
        changes = [bonett_price_bounds(rate, base, alpha) for rate in others.values()]
        noise = judges[rater].self_disagreement if rater in judges else None
        for (group, rate), change, p_holm in zip(
            others.items(), changes, holm([one.p for one in changes]), strict=True
        ):
            difference = Difference(
                by={column: group},
                reference=reference,
                judge=rater,
                difference=change.value,
                low=change.low,
                high=change.high,
                p=change.p,
                p_holm=p_holm,
                shared_requests=_shared(rate.clusters, base.clusters),
                within_noise=None if noise is None else abs(change.value) < noise,
            )
            differences.append(difference)
    return differences


def judge_changes(
    corpus: str, before: Ratings, after: Ratings, new_ids: Mapping[str, str], alpha: float
) -> list[JudgeChange]:
    """Return the change in the raw rate, and the flipped rows, of each judge that has a rate in both runs.

    `new_ids` gives the id in `after` of each row of `before` that both have.
    """
    ids_now = np.array([new_ids.get(row_id, "") for row_id in before.table.ids], object)
    shared_ids, rows_before, rows_after = np.intersect1d(ids_now, after.table.ids, return_indices=True)
    old_rates, new_rates = _raw_rates(before), _raw_rates(after)
    changes = []
    for judge in before.judges:
        if judge not in old_rates or judge not in new_rates:
            continue
        old_rate, new_rate = old_rates[judge], new_rates[judge]
        change = bonett_price_bounds(new_rate, old_rate, alpha)
        old_codes, new_codes = before.judges[judge][rows_before], after.judges[judge][rows_after]
        labelled_twice = (old_codes >= 0) & (new_codes >= 0)
        old_labels = [before.rubric.vocabulary[code] for code in old_codes[labelled_twice]]
        new_labels = [after.rubric.vocabulary[code] for code in new_codes[labelled_twice]]
        both = zip(shared_ids[labelled_twice], old_labels, new_labels, strict=True)
        changes.append(
            JudgeChange(
                rubric=after.rubric.name,
                corpus=corpus,
                judge=judge,
                rate_a=old_rate.value,
                rate_b=new_rate.value,
                difference=change.value,
                low=change.low,
                high=change.high,
                shared_requests=_shared(new_rate.clusters, old_rate.clusters),
                shared_rows=len(old_labels),
                flipped=[(row_id, old, new) for row_id, old, new in both if old != new],
            )
        )
    return changes


def _raw_rates(ratings: Ratings) -> dict[str, Mean]:
    """Return each rater's strict rate on the rows that it labelled. People come first, if they labelled every row."""
    raters = ({ratings.human_name: ratings.human} if ratings.fully_labelled else {}) | ratings.asked_throughout
    rates = {}
    for rater, codes in raters.items():
        rows = np.flatnonzero(codes >= 0)
        if len(rows):
            is_strict = ratings.positive(codes[rows]).astype(float)
            rates[rater] = mean_of(Column.known(is_strict, ratings.table.requests[rows], ratings.row_sizes[rows]))
    return rates


def _shared(first: Ints, second: Ints) -> int:
    """Count the requests that two sorted sets have in common."""
    return len(np.intersect1d(first, second, assume_unique=True))
