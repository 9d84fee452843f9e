"""Every figure of a corpus and its groups. A slice is either the whole corpus or one group of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.analysis.audit import audit_ratings, overcalls, spread
from pipeline.analysis.comparisons import ComparisonArm, compare_arms, ranks, raw_differences
from pipeline.analysis.estimate import from_labels, from_selected_judge, unchecked
from pipeline.analysis.leaderboard import leaderboard, raw_ratings
from pipeline.analysis.panel import Means, Panel
from pipeline.analysis.planning import advise, next_step, outlook
from pipeline.analysis.raters import agreements, judge_result, reference_summary, unused_labels
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.sampling import allow_for_picking, check_for_bunching
from pipeline.analysis.screening import (
    Calibration,
    Evidence,
    borrowed_evidence,
    screen_all,
    screening_alpha,
    screenings_in,
    survives_bonferroni,
    verdict_on,
)
from pipeline.analysis.settings import Rules
from pipeline.analysis.stability import stability
from pipeline.analysis.units import unit_ratings, unit_summary, with_skipped_rows
from pipeline.core.arrays import Ints
from pipeline.core.metric import UNIT
from pipeline.results import (
    Advice,
    AuditResult,
    CorpusResult,
    Corrected,
    Difference,
    Estimate,
    JudgeResult,
    SliceResult,
    TrueDifference,
    Verdict,
)


class Analysed(NamedTuple):
    """A corpus's figures, and what it takes to compare it with another."""

    result: CorpusResult
    arm: ComparisonArm


class _Grouping(NamedTuple):
    """The figures of the groups of one column."""

    groups: list[SliceResult]
    differences: list[Difference]
    comparisons: list[TrueDifference]


@dataclass(frozen=True)
class _Context:
    """What every slice of a corpus is analysed under."""

    rules: Rules
    calibration: Calibration | None
    complete: bool


def analyse_corpus(
    ratings: Ratings,
    rules: Rules,
    reference_groups: Mapping[str, str],
    calibration: Calibration | None = None,
    *,
    complete: bool = True,
) -> Analysed:
    """Return every figure of a corpus.

    Args:
        ratings: The labels of the whole corpus.
        rules: The settings of the analysis.
        reference_groups: For a column that the corpus is grouped by, the group that the others are compared with.
        calibration: The corpus whose screening stands in for this one's while this one has no human label.
        complete: Whether the run is finished. One that is not has no headline and no comparisons.
    """
    ratings = check_for_bunching(allow_for_picking(with_skipped_rows(ratings)))
    if ratings.has_human_label.any():
        calibration = None
    context = _Context(rules, calibration, complete)
    panel = Panel(ratings)
    means = panel.means() if complete else None
    whole = _analyse_slice(ratings, means, context, by={}, corpus_verdict=None)
    arm = ComparisonArm.of(ratings, means, whole)._replace(means_if_random=panel.means_if_random)
    groupings = [
        _analyse_groups(panel, column, reference_groups.get(column), whole, arm, context)
        for column in ratings.table.groups
    ]

    for name in ratings.asked_throughout if complete else ():
        whole.judges[name].ratings = raw_ratings(ratings, ratings.table.judges[name])
    alpha = screening_alpha(ratings, rules)
    confidence = calibration.result.confidence if calibration else 1 - alpha
    human_labels = ratings.table.human_labels
    result = CorpusResult(
        **dict(whole),
        groups=[group for grouping in groupings for group in grouping.groups],
        repeats=ratings.repeats,
        confidence=confidence,
        advice=_advice(ratings, rules, whole.verdict, calibration.result if calibration else whole, confidence),
        outlook=outlook(whole.estimate.figure(), ratings.n, ratings.metrics[whole.estimate.headline].span),
        agreement=agreements(ratings, ratings.table.judges | {ratings.human_name: human_labels.labels}),
        labeller_agreement=agreements(ratings, human_labels.labellers, human_labels.adjudicated),
        unused_labels=unused_labels(ratings),
        differences=[difference for grouping in groupings for difference in grouping.differences],
        comparisons=[comparison for grouping in groupings for comparison in grouping.comparisons],
        **leaderboard(panel, means, rules.alpha)._asdict(),
        stability=stability(screened_ratings(ratings), screenings_in(whole, ratings), rules, alpha),
    )
    return Analysed(result.model_copy(update={"next_step": next_step(result)}), arm)


def _analyse_groups(
    panel: Panel,
    column: str,
    reference_group: str | None,
    whole: SliceResult,
    whole_arm: ComparisonArm,
    context: _Context,
) -> _Grouping:
    ratings, alpha = panel.ratings, context.rules.alpha
    groups, results, arms = {}, {}, {}
    for value, rows in _rows_by_group(ratings, column).items():
        groups[value] = check_for_bunching(ratings.take(rows))
        means = panel.means(rows) if context.complete else None
        by = ratings.table.groups[column].by(column, value)
        results[value] = _analyse_slice(groups[value], means, context, by, corpus_verdict=whole.verdict)
        arms[value] = ComparisonArm.of(groups[value], means, results[value])
        if arms[value].errors is None:
            # A group on which no judge has passed is compared through the whole corpus's judge and error rates.
            arms[value] = arms[value]._replace(strict=None, judge=whole_arm.judge, errors=whole_arm.errors)

    differences = []
    if reference_group in groups:
        differences = raw_differences(column, groups, reference_group, whole.judges, alpha)
    comparisons = compare_arms(column, arms, reference_group, alpha) if context.complete else []
    places = ranks(arms, comparisons)
    ranked = [result.model_copy(update={"rank": places.get(value)}) for value, result in results.items()]
    return _Grouping(ranked, differences, comparisons)


def _rows_by_group(ratings: Ratings, column: str) -> dict[str, Ints]:
    """Return the rows of each group of a column, under the group's value."""
    factor = ratings.table.groups[column]
    # One sort serves every group, which matters where a column has thousands of values.
    rows_by_group = np.argsort(factor.codes, kind="stable")
    codes, group_starts = np.unique(factor.codes[rows_by_group], return_index=True)
    rows_of_groups = np.split(rows_by_group, group_starts[1:])
    return {factor.values[code]: rows for code, rows in zip(codes, rows_of_groups, strict=True)}


def _analyse_slice(
    ratings: Ratings, means: Means | None, context: _Context, by: dict[str, str], corpus_verdict: Verdict | None
) -> SliceResult:
    """Return the figures of the group that `by` names, or of the whole corpus if `by` is empty."""
    rules = context.rules
    screened = screened_ratings(ratings)
    screenings = screen_all(screened, rules)
    if context.calibration is None:
        evidence = Evidence(screenings, provisional=ratings.table.human_labels.unfinished or ratings.unweighable)
    else:
        evidence = borrowed_evidence(ratings, context.calibration, by)
    verdict = verdict_on(ratings, evidence, rules, corpus_verdict)
    if context.calibration is None and not verdict.inherited:
        verdict = verdict.model_copy(update={"survives_bonferroni": survives_bonferroni(screened, verdict, rules)})
    lender_units = context.calibration.result.units if context.calibration else None
    is_screened_on_units = screened is not ratings or (lender_units and lender_units.skipped_rows)
    error_rates = {} if is_screened_on_units else evidence.screenings  # errors on units cannot correct a rate of rows
    judges = {
        name: judge_result(ratings, name, screenings.get(name), error_rates.get(name), rules.alpha)
        for name in ratings.judges
    }
    if not context.complete:  # the rows that are judged so far may not be like the rest
        for judge in judges.values():
            judge.corrected = Corrected(withheld=["unfinished"], error_rates=judge.corrected.error_rates)

    audit = audit_ratings(ratings, rules.audit).model_copy(update={"overcalls": overcalls(screened, rules.alpha)})
    flagged = {flag.judge for flag in audit.flags if flag.class_ in ratings.rubric.positive}
    headline = _headline(ratings, means, judges, verdict, audit, context, by)
    return SliceResult(
        by=by,
        n=ratings.n,
        requests=ratings.independent_requests,
        judges=judges,
        verdict=verdict,
        audit=audit,
        estimate=headline,
        reference=reference_summary(ratings),
        units=unit_summary(ratings),
        spread=spread(ratings, judges, flagged),
        unchecked=None if headline.strict else unchecked(ratings, judges, rules.alpha),
    )


def screened_ratings(ratings: Ratings) -> Ratings:
    """Return what the judges are tested on: rows, or units where people read only as far as the row that settled each.

    Those rows are read in the judges' order, so they would flatter the judges' recall.
    """
    if ratings.table.units and ratings.skipped.any():
        return unit_ratings(ratings, ratings.metrics[UNIT])
    return ratings


def _headline(
    ratings: Ratings,
    means: Means | None,
    judges: Mapping[str, JudgeResult],
    verdict: Verdict,
    audit: AuditResult,
    context: _Context,
    by: dict[str, str],
) -> Estimate:
    if not context.complete:
        return Estimate(withheld="unfinished")
    if means is not None:
        return from_labels(ratings, means, context.rules.alpha)
    if context.calibration:
        # A judge errs differently on each model's answers, so a rate corrected by borrowed errors often misses.
        is_corrected = verdict.status == "selected" and judges[str(verdict.judge)].corrected.rate is not None
        return Estimate(withheld="borrowed" if is_corrected else "no_labels")
    if ratings.unweighable:
        return Estimate(withheld="picked_labels")
    if ratings.bunched:
        return Estimate(withheld="bunched_labels")
    # A judge errs differently in each group, so no group's headline is a raw rate.
    barred_from_raw_rate = set(judges) if by else {overcall.judge for overcall in audit.overcalls}
    return from_selected_judge(ratings, judges, verdict, barred_from_raw_rate, context.rules.alpha)


def _advice(
    ratings: Ratings, rules: Rules, verdict: Verdict, screened_corpus: SliceResult, confidence: float
) -> Advice | None:
    """Return the advice on labelling more of the corpus on which the verdict rests."""
    next_alpha = (1 - confidence) / 2  # Each round of labels is tested at half the error level of the last.
    screenings = screenings_in(screened_corpus, ratings)
    return advise(verdict, screenings, rules.screening.for_rubric(ratings.rubric), next_alpha)
