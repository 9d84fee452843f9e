"""The figures of each rater: a judge's counts, raw and corrected rates and biases, the human labels, and agreement."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from pipeline.analysis.ratings import MAX_LISTED_IDS, Ratings
from pipeline.analysis.screening import MIN_YOUDEN
from pipeline.analysis.units import rater_column
from pipeline.core.answers import PAIR_CLASSES
from pipeline.core.arrays import Floats, Ints, Mask, weights_at
from pipeline.core.labels import OTHER, REASONS, Caveat, Labels, Reason
from pipeline.results import (
    Agreement,
    Corrected,
    ErrorRates,
    JudgeResult,
    LengthBias,
    OrderCounts,
    Rate,
    ReferenceSummary,
    ScoreAgreement,
    Screened,
    UnusedLabels,
)
from pipeline.stats.agreement import confusion, kappa, quadratic_kappa, spearman
from pipeline.stats.intervals import Bounds
from pipeline.stats.means import Column
from pipeline.stats.proportions import (
    Interval,
    Proportion,
    clip,
    corrected_interval,
    corrected_rate,
    error_rates_share,
    youden_index,
)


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
        scores=score_agreement(labels, ratings.table.human_labels.labels, ratings.label_weights),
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
    means = {metric: _raw_mean(rater_column(ratings, metric, labels)) for metric in ratings.metrics.compared}
    return {metric.name: metric.on_scale(mean) for metric, mean in means.items() if mean is not None}


def _raw_mean(column: Column) -> float | None:
    given = ~np.isnan(column.observed) & (column.sizes > 0)
    total = (column.observed * column.sizes).sum(where=given)
    return float(total / column.sizes.sum(where=given)) if given.any() else None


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


CLIP_SLACK = 0.05
"""How far outside 0 to 1 noise alone may put a corrected rate. Further out, the error rates do not fit."""


def correct(
    apparent: Proportion | None, calibration: Screened | None, alpha: float, *, borrowed: bool, fully_labelled: bool
) -> Corrected:
    """Return the corrected rate with its interval, or every reason for withholding it.

    `apparent` is the judge's raw rate, if it has one. `calibration` is the screening that supplies the error
    rates, and `borrowed` says whether that was done on another corpus.
    """
    errors = calibration.error_rates if calibration else None
    withheld = _reasons_to_withhold(apparent, calibration, fully_labelled)
    if withheld or apparent is None or errors is None:
        return Corrected(withheld=withheld, borrowed=borrowed, error_rates=errors)

    unclipped = _unclipped_rate(apparent, errors)
    rate = clip(unclipped)
    interval = interval_after_correction(apparent, errors, alpha)
    return Corrected(
        rate=rate,
        # The interval is not centred on the rate, and is stretched where it would leave the rate out.
        low=min(interval.low, rate),
        high=max(interval.high, rate),
        clipped=rate != unclipped,
        borrowed=borrowed,
        error_rates=errors,
    )


def interval_after_correction(apparent: Proportion, errors: ErrorRates, alpha: float) -> Interval:
    """Return the interval of the true rate behind an apparent one."""
    return corrected_interval(apparent, _recall(errors), _specificity(errors), alpha)


def label_share_of_correction(apparent: Proportion, errors: ErrorRates) -> float:
    """Return the share of a corrected rate's variance that is owed to the error rates, and so to the labels."""
    return error_rates_share(apparent, _recall(errors), _specificity(errors))


def youden_bounds(errors: ErrorRates, alpha: float) -> Bounds:
    """Return recall + specificity - 1, which is the factor by which a judge's errors shrink a true difference."""
    youden = youden_index(errors.recall, errors.specificity)
    recall, specificity = _recall(errors).interval(alpha), _specificity(errors).interval(alpha)
    below = math.hypot(errors.recall - recall.low, errors.specificity - specificity.low)
    above = math.hypot(recall.high - errors.recall, specificity.high - errors.specificity)
    return Bounds(youden, youden - below, youden + above, at_least=youden, at_most=youden, label_share=1.0)


def _reasons_to_withhold(apparent: Proportion | None, calibration: Screened | None, fully_labelled: bool) -> list[str]:
    reasons = []
    if calibration is None or calibration.status != "pass":
        reasons.append("not_screened")
    if calibration is not None:
        errors = calibration.error_rates
        if errors is None or youden_index(errors.recall, errors.specificity) <= MIN_YOUDEN:
            reasons.append("uninformative")
        elif apparent is not None and not -CLIP_SLACK <= _unclipped_rate(apparent, errors) <= 1 + CLIP_SLACK:
            reasons.append("out_of_range")
    if fully_labelled:
        # The formula would only give the human rate back.
        reasons.append("no_separate_rows")
    if apparent is None:
        reasons.append("no_rate")
    return reasons


def _unclipped_rate(apparent: Proportion, errors: ErrorRates) -> float:
    return corrected_rate(apparent, _recall(errors), _specificity(errors))


def _recall(errors: ErrorRates) -> Proportion:
    return Proportion(errors.recall, errors.positives)


def _specificity(errors: ErrorRates) -> Proportion:
    return Proportion(errors.specificity, errors.negatives)


def order_counts(labels: Labels) -> OrderCounts | None:
    """Count the pairs by how their two orders came out, or return None if they were judged in one order only."""
    if labels.orders is None:
        return None
    a, b, tie = (labels.names.index(name) for name in PAIR_CLASSES)
    a_first, b_first = (order.settled() for order in labels.orders)
    judged_twice = (a_first >= 0) & (b_first >= 0)
    return OrderCounts(
        same=int(((a_first == b_first) & np.isin(a_first, [a, b])).sum()),
        first=int(((a_first == a) & (b_first == b)).sum()),
        second=int(((a_first == b) & (b_first == a)).sum()),
        tied=int((judged_twice & ((a_first == tie) | (b_first == tie))).sum()),
    )


def length_bias(ratings: Ratings, codes: Ints) -> LengthBias | None:
    """Return how often the longer response won, by this judge and by people, or None where that is unknown."""
    longer = ratings.table.longer
    if longer is None:
        return None
    winners = _winners(ratings, codes)
    decided = (winners != 0) & (longer != 0)
    if not decided.any():
        return None
    human_winners = _winners(ratings, ratings.human)
    checked = decided & (human_winners != 0)
    reference = None
    if checked.any():
        reference = float(
            np.average((human_winners == longer)[checked], weights=weights_at(ratings.label_weights, checked))
        )
    longer_won = float(np.average((winners == longer)[decided], weights=weights_at(ratings.row_weights, decided)))
    return LengthBias(longer_won=longer_won, n=int(decided.sum()), reference=reference)


def _winners(ratings: Ratings, codes: Ints) -> Ints:
    """Return 1 where response a won, -1 where b did, and 0 for a tie or no label."""
    return np.select([ratings.within(codes, ["a"]), ratings.within(codes, ["b"])], [1, -1], 0)


def score_agreement(first: Labels, second: Labels, weights: Floats | None = None) -> ScoreAgreement | None:
    """Return how the first rater's scores stand to the second's, or None if no row has a score from both."""
    if np.isnan(first.scores).all():
        return None
    first_scores, second_scores = first.score, second.score
    both = ~np.isnan(first_scores) & ~np.isnan(second_scores)
    if not both.any():
        return None
    first_scores, second_scores = first_scores[both], second_scores[both]
    weights = np.ones(len(first_scores)) if weights is None else weights[both]
    return ScoreAgreement(
        n=len(first_scores),
        same=float(np.average(first_scores == second_scores, weights=weights)),
        bias=float(np.average(first_scores - second_scores, weights=weights)),
        weighted_kappa=quadratic_kappa(first_scores, second_scores, weights),
        spearman=spearman(first_scores, second_scores, weights),
    )


def agreements(
    ratings: Ratings, raters: Mapping[str, Labels], adjudicated: frozenset[str] | None = None
) -> list[Agreement]:
    """Return the agreement of each pair of raters that labelled some row in common.

    `adjudicated` holds the ids of the disputes that are settled. If it is given, each pair lists its open ones.
    """
    codes = {name: labels.settled() for name, labels in raters.items()}
    results = []
    for first_name, second_name in combinations(raters, 2):
        first, second = _made_comparable(ratings, codes[first_name], codes[second_name])
        counts = confusion(first, second, len(ratings.rubric.vocabulary))
        shared_rows = int(counts.sum())
        if shared_rows == 0:
            continue
        scores = score_agreement(raters[first_name], raters[second_name])
        # A comparison with NaN, which stands where there is no score, is false.
        scores_differ = np.abs(raters[first_name].scores[0] - raters[second_name].scores[0]) > 0
        disputed = (first >= 0) & (second >= 0) & ((first != second) | scores_differ)
        agreement = Agreement(
            raters=(first_name, second_name),
            shared=scores.n if scores else shared_rows,
            agreement=scores.same if scores else float(np.trace(counts)) / shared_rows,
            kappa=scores.weighted_kappa if scores else kappa(counts),
            scores=scores,
            to_adjudicate=_open_disputes(ratings, disputed, adjudicated),
        )
        results.append(agreement)
    return results


def _made_comparable(ratings: Ratings, first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Return both raters' codes, reduced to yes or no if that is all that one of them says."""
    other = ratings.rubric.vocabulary.index(OTHER)
    if other in first or other in second:
        return ratings.yes_or_no(first), ratings.yes_or_no(second)
    return first, second


def _open_disputes(ratings: Ratings, disputed: Mask, adjudicated: frozenset[str] | None) -> list[str]:
    """Return the ids of the rows on which two raters differ and nobody has decided between them."""
    if adjudicated is None:
        return []
    still_open = np.array([row_id not in adjudicated for row_id in ratings.table.ids])
    return ratings.ids(disputed & still_open)


def reference_summary(ratings: Ratings) -> ReferenceSummary | None:
    """Return who gave the human labels and what they say, or None if there are none."""
    if not ratings.sampled.any():
        return None
    human_labels = ratings.table.human_labels
    return ReferenceSummary(
        n=int(ratings.has_human_label.sum()),
        kind=human_labels.kind,
        design=human_labels.design,
        by=human_labels.by,
        knew_goal=human_labels.knew_goal,
        round=human_labels.round,
        counts=ratings.count(ratings.human, ratings.human_can_give),
        positives=int(ratings.positive(ratings.human).sum()),
        mean_score=raw_metrics(ratings, human_labels.labels).get("mean") if ratings.fully_labelled else None,
        undecided=int((ratings.undecided & ~ratings.skipped).sum()),
        cannot_decide=int((ratings.human == Reason.UNDECIDED.code).sum()),
        adjudicated=len(human_labels.adjudicated.intersection(ratings.table.ids)) if human_labels.adjudicated else 0,
        unreached=_unreached_rows(ratings),
        picked_by=list(ratings.picked_by),
        reweighted=bool(ratings.picked_by) and not ratings.unweighable,
        could_be_random=ratings.could_be_random,
    )


def unused_labels(ratings: Ratings) -> list[UnusedLabels]:
    return [
        UnusedLabels(reason=reason, why=why, count=len(ids), ids=list(dict.fromkeys(ids))[:MAX_LISTED_IDS])
        for reason, why, ids in ratings.table.human_labels.unused
    ]


def _unreached_rows(ratings: Ratings) -> int:
    """Return how many rows lie in strata that no draw could have sampled, and that still have no label."""
    strata = ratings.table.human_labels.strata
    if strata is None:
        return 0
    without_labels = np.setdiff1d(strata.unreached, strata.codes[ratings.sampled])
    return int(np.isin(strata.codes, without_labels).sum())
