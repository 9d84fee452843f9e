"""One judge's counts and rates."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from pipeline.analysis.correction import correct
from pipeline.analysis.pairs import length_bias, order_counts
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.scores import score_agreement
from pipeline.core.arrays import Ints
from pipeline.core.labels import OTHER, REASONS, Caveat, Labels
from pipeline.results import JudgeResult, Rate, Screened


def judge_result(
    ratings: Ratings, name: str, screened: Screened | None, calibration: Screened | None, alpha: float
) -> JudgeResult:
    """Return every figure of one judge.

    `screened` is its screening on these rows. `calibration` supplies the error rates that correct its rate:
    it is either that same screening or one from another corpus.
    """
    codes = ratings.judges[name]
    labels = ratings.table.judges[name]
    can_give = ratings.can_give[name]
    cost = ratings.table.costs.get(name)
    rubric = ratings.rubric

    # A judge that was asked about only some of the rows cannot speak for the corpus.
    has_rate = name in ratings.asked_throughout and bool((codes >= 0).any())
    has_lenient_rate = has_rate and tells_lenient_apart(ratings, can_give)
    apparent = ratings.share(ratings.positive(codes), codes >= 0, ratings.row_weights, alpha) if has_rate else None
    borrowed = calibration is not None and calibration is not screened
    metrics = raw_metrics(ratings, labels) if has_rate else {}
    return JudgeResult(
        counts=ratings.count(codes, can_give),
        unlabelled=_unlabelled_counts(codes),
        strict=rate_of(ratings, codes, rubric.positive, alpha) if has_rate else None,
        lenient=rate_of(ratings, codes, rubric.lenient_names, alpha) if has_lenient_rate else None,
        screening=screened,
        corrected=correct(apparent, calibration, alpha, borrowed=borrowed, fully_labelled=ratings.fully_labelled),
        metrics=metrics,
        mean_score=metrics.get("mean"),
        self_disagreement=_self_disagreement(labels),
        caveats=_caveat_counts(labels),
        unlabelled_by_reference_class=_human_classes_of_unlabelled(ratings, codes),
        win_rate=metrics.get("win_rate"),
        order=order_counts(labels),
        length=length_bias(ratings, codes) if has_rate else None,
        scores=score_agreement(labels, ratings.table.reference.labels, ratings.label_weights) if rubric.scale else None,
        cost_per_1000_rows=None if cost is None else 1000 * cost,
    )


def tells_lenient_apart(ratings: Ratings, can_give: Sequence[str]) -> bool:
    """Return whether a rater with these classes has a lenient rate. A yes-or-no rater's `other` hides it."""
    return bool(ratings.rubric.lenient_names) and OTHER not in can_give


def rate_of(ratings: Ratings, codes: Ints, classes: Sequence[str], alpha: float) -> Rate:
    """Return the rate of these classes among the labelled rows, and the range that the unlabelled ones allow."""
    hit = ratings.within(codes, classes)
    labelled = codes >= 0
    share = ratings.share(hit, labelled, ratings.row_weights, alpha)
    low, high = share.interval(alpha)
    return Rate(
        rate=share.rate,
        low=low,
        high=high,
        count=int(hit.sum()),
        n=int(labelled.sum()),
        at_least=float(np.average(hit, weights=ratings.row_weights)),
        at_most=float(np.average(hit | ~labelled, weights=ratings.row_weights)),
    )


def raw_metrics(ratings: Ratings, labels: Labels) -> dict[str, float]:
    """Return each metric that a rater's labels give, on its own scale and over the rows that have a value."""
    found = {}
    for name, metric in ratings.rubric.metrics.items():
        values = metric.values(labels)
        given = ~np.isnan(values)
        if given.any():
            found[name] = metric.on_scale(float(np.average(values[given], weights=ratings.row_sizes[given])))
    return found


def _unlabelled_counts(codes: Ints) -> dict[str, int]:
    """Return how many rows have no label, for each reason that occurs."""
    counts = {}
    for reason in REASONS:
        count = int((codes == reason.code).sum())
        if count > 0:
            counts[reason.value] = count
    return counts


def _human_classes_of_unlabelled(ratings: Ratings, codes: Ints) -> dict[str, dict[str, int]]:
    """Return, for each reason, the human labels of the rows that the judge left unlabelled."""
    counts = {}
    for reason in REASONS:
        skipped = (codes == reason.code) & ratings.has_human_label
        if skipped.any():
            counts[reason.value] = ratings.count(ratings.human[skipped], ratings.human_can_give)
    return counts


def _caveat_counts(labels: Labels) -> dict[str, int]:
    """Return, for each caveat that occurs, how many rows have it in any of their repeats."""
    counts = {}
    for caveat in Caveat:
        has_caveat = (labels.caveats & caveat.value).any(axis=0)
        if has_caveat.any():
            counts[str(caveat.name).lower()] = int(has_caveat.sum())
    return counts


def _self_disagreement(labels: Labels) -> float | None:
    """Return the share of pairs of repeats that differ, or None if no row was labelled twice."""
    pairs = 0
    differing_pairs = 0
    for first, second in combinations(labels.codes, 2):
        both_labelled = (first >= 0) & (second >= 0)
        pairs += int(both_labelled.sum())
        differing_pairs += int((both_labelled & (first != second)).sum())
    if pairs == 0:
        return None
    return differing_pairs / pairs
