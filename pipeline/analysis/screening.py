"""Stage 1 holds each judge's bound on recall against the floor. Stage 2 names the best of those left."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.analysis.settings import Rules, Screening
from pipeline.core.arrays import Ints, Mask, weights_at
from pipeline.core.labels import Labels, Reason
from pipeline.results import CorpusResult, ErrorRates, Screened, SliceResult, Verdict
from pipeline.stats.agreement import mcc
from pipeline.stats.proportions import Interval, clopper_pearson, gamma_bound, rao_wu_interval
from pipeline.stats.significance import association_p

# Recall + specificity - 1 must be above 0.10; the excess keeps 0.6 + 0.5 - 1 from passing as a float.
MIN_YOUDEN = 0.10 + 1e-9

# A judge that is fitted to the labels can be tried again and again, so it must beat guessing at a level that leaves
# room for fifty tries. The test is two-sided, and only one side lets a judge through.
CHANCE_LEVEL = 2 * 0.05 / 50

# Figures are compared to this many decimals, so that floating-point error never decides a tie.
TIE_DECIMALS = 12


class Outcomes(NamedTuple):
    """Which rows fall in each cell of a judge's confusion matrix."""

    tp: Mask
    fn: Mask
    fp: Mask
    tn: Mask


class Accuracy(NamedTuple):
    """How often a column of labels is right, without bounds. A figure is None where no row measures it."""

    recall: float | None
    specificity: float | None
    balanced: float | None
    wrong: Mask
    counted: Mask


class _Bounded(NamedTuple):
    """A recall or a specificity with its bounds. All three are None where no row measures it."""

    rate: float | None = None
    low: float | None = None
    high: float | None = None


def error_level(settings: Screening, judges: int, labelling_round: int) -> float:
    """Return the error level of the screening bounds.

    Each further round of labels halves the level, so that looking again and again stays within it.
    """
    tests = judges if settings.correction == "bonferroni" else 1
    return (1 - settings.confidence) / tests / 2.0 ** (labelling_round - 1)


def outcomes_of(ratings: Ratings, judge: str, settings: Screening) -> Outcomes:
    """Sort the human-labelled rows into a judge's confusion matrix.

    A row that the judge left unlabelled is a wrong answer or is dropped, as the settings say. A row that it has
    learned from is dropped.
    """
    return _outcomes(ratings, ratings.judges[judge], _test_rows(ratings, judge), settings)


def accuracy_of(ratings: Ratings, labels: Labels, settings: Screening) -> Accuracy:
    """Measure a column of labels as screening would. It need not be one of the ratings' judges."""
    tp, fn, fp, tn = _outcomes(ratings, labels.settled(), ratings.has_human_label & ~labels.seen, settings)
    recall, specificity = _share_right(ratings, tp, fn), _share_right(ratings, tn, fp)
    return Accuracy(recall, specificity, _balanced_accuracy(recall, specificity), fn | fp, tp | fn | fp | tn)


def _outcomes(ratings: Ratings, codes: Ints, counted: Mask, settings: Screening) -> Outcomes:
    answered = codes >= 0
    if settings.unlabelled == "drop":
        counted = counted & answered
    truly_positive = ratings.positive(ratings.human)
    # Of pairs, a judge must find both winners, so "specificity" is its recall of b. A tie finds neither.
    ties = ratings.rubric.answer.ties
    counted = counted & ~ratings.within(ratings.human, ties)
    right = answered & ~ratings.within(codes, ties) & (ratings.positive(codes) == truly_positive)
    positives = counted & truly_positive
    negatives = counted & ~truly_positive
    return Outcomes(tp=positives & right, fn=positives & ~right, fp=negatives & ~right, tn=negatives & right)


def screen_judge(ratings: Ratings, judge: str, settings: Screening, alpha: float, seed: int) -> Screened:
    """Return the Stage 1 figures and status of a judge."""
    outcomes = outcomes_of(ratings, judge, settings)
    tp = int(outcomes.tp.sum())
    fn = int(outcomes.fn.sum())
    fp = int(outcomes.fp.sum())
    tn = int(outcomes.tn.sum())
    if _is_unfinished(ratings, judge):
        # Calls that failed would pass for the judge's own mistakes.
        recall, specificity, status = _Bounded(), _Bounded(), "incomplete"
    else:
        recall = _bounded_share(ratings, outcomes.tp, outcomes.fn, settings, alpha, seed)
        specificity = _bounded_share(ratings, outcomes.tn, outcomes.fp, settings, alpha, seed)
        status = stage_one_status(tp + fn, recall.low, specificity.low, settings.for_rubric(ratings.rubric))
    balanced_accuracy = _balanced_accuracy(recall.rate, specificity.rate)
    bound = _bound_name(ratings, settings)
    is_weighted = bound != "clopper_pearson" and status != "incomplete"
    may_be_chance = ratings.table.judges[judge].fitted and not _beats_guessing(ratings, outcomes)
    unanswered = (ratings.judges[judge] < 0) & ~lacks_a_call(ratings.judges[judge])
    return Screened(
        tp=tp,
        fn=fn,
        fp=fp,
        tn=tn,
        recall=recall.rate,
        recall_low=recall.low,
        recall_high=recall.high,
        unweighted_recall_low=clopper_pearson(tp, tp + fn, alpha).low if is_weighted else None,
        specificity=specificity.rate,
        specificity_low=specificity.low,
        balanced_accuracy=balanced_accuracy,
        mcc=float(mcc(float(tp), float(fn), float(fp), float(tn))),
        informative=balanced_accuracy is not None and 2 * balanced_accuracy - 1 > MIN_YOUDEN and not may_be_chance,
        may_be_chance=may_be_chance,
        bound=bound,
        status=status,
        error_rates=_error_rates(ratings, judge, alpha),
        skipped_positives=int((outcomes.fn & unanswered).sum()),
        skipped_negatives=int((outcomes.fp & unanswered).sum()),
        excluded=int(ratings.seen_by(judge).sum()),
    )


def stage_one_status(
    positives: int, recall_low: float | None, specificity_low: float | None, settings: Screening
) -> str:
    """Return `underpowered`, `pass` or `fail`."""
    if positives < settings.min_positives:
        return "underpowered"
    if not _reaches(recall_low, settings.recall_floor):
        return "fail"
    if settings.specificity_floor and not _reaches(specificity_low, settings.specificity_floor):
        return "fail"
    return "pass"


def decide(screenings: Mapping[str, Screened], settings: Screening, costs: Mapping[str, float | None]) -> Verdict:
    """Return the Stage 2 verdict: the best or the cheapest judge that passed, or why none can be selected."""
    if not screenings:
        return Verdict(status="unscreened")
    finished = {name: screened for name, screened in screenings.items() if screened.status != "incomplete"}
    provisional = len(finished) < len(screenings)
    ranked = _informative_best_first(finished)

    passing = [name for name in ranked if finished[name].status == "pass"]
    if settings.prefer == "cost":
        # The sort is stable, so among equal costs the more accurate judge stays ahead.
        passing.sort(key=lambda name: math.inf if (cost := costs.get(name)) is None else cost)
    if passing:
        return Verdict(status="selected", judge=passing[0], passing=passing, provisional=provisional)

    floor = settings.recall_floor - 10**-TIE_DECIMALS
    promising = [name for name in ranked if _reaches(finished[name].recall, floor)]
    if promising:
        return Verdict(status="low_confidence", judge=promising[0], provisional=provisional)

    # Abort blames the judges, which neither an outage nor labels of one class alone can justify.
    has_both_classes = any(screened.balanced_accuracy is not None for screened in finished.values())
    if provisional or not has_both_classes:
        return Verdict(status="low_confidence", provisional=provisional)
    return Verdict(status="abort")


def _informative_best_first(screenings: Mapping[str, Screened]) -> list[str]:
    """Return the names of the informative judges by falling balanced accuracy, with ties in order of name."""
    accuracies = {
        name: round(screened.balanced_accuracy or 0, TIE_DECIMALS)
        for name, screened in screenings.items()
        if screened.informative
    }
    return sorted(accuracies, key=lambda name: (-accuracies[name], name))


def _reaches(figure: float | None, floor: float) -> bool:
    return figure is not None and figure >= floor


def _beats_guessing(ratings: Ratings, outcomes: Outcomes) -> bool:
    """Test whether the judge's flags go with people's. Rows of one request and one class count once."""
    requests = ratings.table.requests
    all_share_one_request = (requests == requests[:1]).all()
    keys = np.arange(ratings.n) if all_share_one_request else requests
    flags, truths = [], []
    for flagged, passed, truth in ((outcomes.tp, outcomes.fn, True), (outcomes.fp, outcomes.tn, False)):
        rows = np.flatnonzero(flagged | passed)
        _, firsts = np.unique(keys[rows], return_index=True)
        flags += flagged[rows[firsts]].tolist()
        truths += [truth] * len(firsts)
    one_stratum = np.zeros(len(flags), int)
    return bool(flags) and association_p(np.array(flags), np.array(truths), one_stratum) < CHANCE_LEVEL


def _test_rows(ratings: Ratings, judge: str) -> Mask:
    return ratings.has_human_label & ~ratings.seen_by(judge)


def _is_unfinished(ratings: Ratings, judge: str) -> bool:
    """Return whether a call on some human-labelled row failed or was never made."""
    return bool(lacks_a_call(ratings.judges[judge][_test_rows(ratings, judge)]).any())


def lacks_a_call(codes: Ints) -> Mask:
    """Return where a call failed or was never made, which is no mistake of the judge."""
    lacking: Mask = (codes == Reason.FAILED.code) | (codes == Reason.NOT_ASKED.code)
    return lacking


def _balanced_accuracy(recall: float | None, specificity: float | None) -> float | None:
    if recall is None or specificity is None:
        return None
    return (recall + specificity) / 2


def _bound_name(ratings: Ratings, settings: Screening) -> str:
    """Return the name of the method that `_bounds` uses on these ratings."""
    if ratings.label_weights is not None:
        return settings.weighted_bound
    if ratings.table.clustered:
        return "korn_graubard"
    return "clopper_pearson"


def _bounded_share(
    ratings: Ratings, right: Mask, wrong: Mask, settings: Screening, alpha: float, seed: int
) -> _Bounded:
    """Return the weighted share of right answers among the right and the wrong ones, with its bounds."""
    rate = _share_right(ratings, right, wrong)
    if rate is None:
        return _Bounded()
    return _Bounded(rate, *_bounds(ratings, right, wrong, settings, alpha, seed))


def _share_right(ratings: Ratings, right: Mask, wrong: Mask) -> float | None:
    counted = right | wrong
    if not counted.any():
        return None
    return float(np.average(right[counted], weights=weights_at(ratings.label_weights, counted)))


def _bounds(ratings: Ratings, right: Mask, wrong: Mask, settings: Screening, alpha: float, seed: int) -> Interval:
    """Return the bounds on the share of right answers, by the method that suits how the labels were sampled."""
    weights = ratings.label_weights
    strata = ratings.table.human_labels.strata
    if weights is None or strata is None:
        return ratings.share(right, right | wrong, weights=None, alpha=alpha).interval(alpha)

    if settings.weighted_bound == "rao_wu":
        sampled = ratings.has_human_label
        rng = np.random.default_rng(seed)
        return rao_wu_interval(right[sampled], wrong[sampled], strata.codes[sampled], weights[sampled], alpha, rng)

    cluster_effect = ratings.cluster_effect(right, right | wrong, weights, alpha)
    least_right = gamma_bound(weights[right], weights[wrong], ratings.heaviest, alpha, cluster_effect)
    least_wrong = gamma_bound(weights[wrong], weights[right], ratings.heaviest, alpha, cluster_effect)
    return Interval(least_right, 1 - least_wrong)


def _error_rates(ratings: Ratings, judge: str, alpha: float) -> ErrorRates | None:
    """Return recall and specificity on the rows that the judge answered, or None if those lack either class.

    They correct a rate that leaves the unanswered rows out, so they do the same whatever Stage 1 does.
    """
    codes = ratings.judges[judge]
    checked = (codes >= 0) & _test_rows(ratings, judge)
    positives = checked & ratings.positive(ratings.human)
    negatives = checked & ~positives
    flagged = ratings.positive(codes)
    if not positives.any() or not negatives.any():
        return None
    recall = ratings.share(flagged, positives, ratings.label_weights, alpha)
    specificity = ratings.share(~flagged, negatives, ratings.label_weights, alpha)
    return ErrorRates(
        recall=recall.rate,
        positives=recall.size,
        specificity=specificity.rate,
        negatives=specificity.size,
        positive_requests=ratings.share_by_request(flagged, positives, ratings.label_weights, alpha).size,
        negative_requests=ratings.share_by_request(~flagged, negatives, ratings.label_weights, alpha).size,
    )


HANDFUL = 20
"""With fewer positives than this, an `abort` may be bad luck."""


class Calibration(NamedTuple):
    """Another corpus, whose verdict and error rates are borrowed."""

    name: str
    result: CorpusResult


class Evidence(NamedTuple):
    """The screenings on which a slice's verdict and corrections rest."""

    screenings: Mapping[str, Screened]
    provisional: bool  # whether the labelling behind them is unfinished, or too one-sided to go by
    borrowed_from: str | None = None


def screen_all(ratings: Ratings, rules: Rules) -> dict[str, Screened]:
    """Return each judge's screening on these rows, or nothing if none of them has a human label."""
    if not ratings.has_human_label.any():
        return {}
    alpha = screening_alpha(ratings, rules)
    return {name: screen_judge(ratings, name, rules.screening, alpha, rules.seed) for name in ratings.judges}


def screening_alpha(ratings: Ratings, rules: Rules) -> float:
    return error_level(rules.screening, len(ratings.judges), ratings.table.human_labels.round)


def matching_slice(calibration: CorpusResult, by: dict[str, str]) -> SliceResult | None:
    """Return the calibration corpus itself, or its group of the same values, if it has one."""
    # A calibration corpus is also grouped by the columns of those that borrow from it.
    return next((part for part in [calibration, *calibration.groups] if part.by == by), None)


def borrowed_evidence(ratings: Ratings, calibration: Calibration, by: dict[str, str]) -> Evidence:
    """Return the screenings of the matching slice of the calibration corpus, or none if it has no such slice."""
    part = matching_slice(calibration.result, by)
    if part is None:
        return Evidence({}, ratings.table.human_labels.unfinished, calibration.name)
    return Evidence(screenings_in(part, ratings), part.verdict.provisional, calibration.name)


def screenings_in(result: SliceResult, ratings: Ratings) -> dict[str, Screened]:
    """Return the screenings that a result holds of the judges in these ratings."""
    return {
        name: judge.screening
        for name, judge in result.judges.items()
        if judge.screening is not None and name in ratings.judges
    }


def verdict_on(ratings: Ratings, evidence: Evidence, rules: Rules, corpus_verdict: Verdict | None) -> Verdict:
    """Return a slice's verdict. A group with too few positives for one of its own inherits the corpus's."""
    positives = max((screened.tp + screened.fn for screened in evidence.screenings.values()), default=0)
    if corpus_verdict is not None and positives < rules.screening.min_positives:
        return corpus_verdict.model_copy(update={"inherited": True})
    floor = rules.screening.recall_floor
    # A judge that `screen_first` spared has no rate, and its cost is known only on the labelled rows.
    costs = {name: cost for name, cost in ratings.table.costs.items() if name in ratings.asked_throughout}
    verdict = decide(evidence.screenings, rules.screening, costs)
    may_reach_floor = any(
        (screened.recall or 0) < floor <= (screened.recall_high or 0) for screened in evidence.screenings.values()
    )
    return verdict.model_copy(
        update={
            "provisional": verdict.provisional or evidence.provisional,
            "borrowed_from": evidence.borrowed_from,
            "tried": len(evidence.screenings),
            "few_positives": verdict.status == "abort" and positives < HANDFUL and may_reach_floor,
        }
    )


def survives_bonferroni(ratings: Ratings, verdict: Verdict, rules: Rules) -> bool | None:
    """Return whether the selected judge still passes once the level is shared among all that were tried."""
    if verdict.status != "selected" or verdict.judge is None or verdict.tried < 2 or verdict.inherited:
        return None
    settings = rules.screening.model_copy(update={"correction": "bonferroni"})
    alpha = error_level(settings, verdict.tried, ratings.table.human_labels.round)
    return screen_judge(ratings, verdict.judge, settings, alpha, rules.seed).status == "pass"
