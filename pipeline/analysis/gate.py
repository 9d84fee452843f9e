"""The release check. Each limit is about a true figure, and is held against that figure's whole interval.

Only human labels on the rows themselves can pass a limit, and a response that has not changed needs none. Weaker
evidence can fail one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.analysis.cases import Cases
from pipeline.analysis.comparisons import Change, ComparisonArm, bounds_of, measured_change, shared_judges
from pipeline.analysis.estimate import SUGGESTED_LABELS, first_draw_size
from pipeline.analysis.panel import Means
from pipeline.analysis.planning import SampleSize, SampleSizeNeeded, needed_to_clear
from pipeline.analysis.settings import Gate, Limit
from pipeline.analysis.units import rater_column
from pipeline.analysis.worsening import TOLERANCE, change_by_judges, change_by_people, regressions, worse_cases
from pipeline.core.arrays import mean_where_given
from pipeline.core.metric import STRICT, Metric
from pipeline.core.rubric import Rubric
from pipeline.results import CorpusResult, GateCheck, GateResult
from pipeline.stats.intervals import Bounds, difference_bounds, independent_difference, mean_bounds
from pipeline.stats.means import Column, Mean, mean_of

WORST_FIRST = ("fail", "inconclusive", "pass")

FEW_LABELS = 20
"""A sample of fewer labels than this does not overrule judges who show that a limit is broken."""

MOST_PRACTICAL = SampleSizeNeeded(labels=2000, rows=10_000)
"""Where it would take more than this to decide a limit, the estimate is too near it."""


class GatedCorpus(NamedTuple):
    """A corpus that the gate tests under one rubric, with its baseline, if it has one."""

    name: str
    rubric: Rubric
    result: CorpusResult
    arm: ComparisonArm
    baseline: ComparisonArm | None
    cases: Cases | None = None  # None also where the baseline's rows were not kept

    @property
    def first_labels(self) -> SampleSizeNeeded:
        """The labels needed before this corpus can be estimated."""
        return SampleSizeNeeded(labels=first_draw_size(self.result))


class Outcome(NamedTuple):
    status: str  # pass | fail | inconclusive
    reason: str | None = None
    more: SampleSizeNeeded = SampleSizeNeeded()  # what would decide it
    more_in: str = "corpus"


def check_gate(gate: Gate, corpora: Sequence[GatedCorpus], complete: bool, alpha: float) -> GateResult:
    """Return every check of the gate. Its own status is the worst of theirs."""
    checks = [GateCheck(corpus=None, name="complete", passed=complete, status="pass" if complete else "fail")]
    for corpus in corpora:
        checks += _checks_of(corpus, gate, complete, alpha)
    status = min((check.status for check in checks), key=WORST_FIRST.index)
    if status == "fail":  # no more evidence would let this release out
        no_advice = {"more_labels": None, "more_rows": None, "more_in": None}
        checks = [check.model_copy(update=no_advice) for check in checks]
    blocks = status == "fail" or (status == "inconclusive" and gate.inconclusive == "fail")
    result = GateResult(status=status, passed=status == "pass", blocks=blocks, checks=checks)
    for corpus in corpora:
        if complete and corpus.cases and corpus.baseline:
            judges = _deciding_judges([corpus.arm, corpus.baseline], corpus.arm.metrics[STRICT])
            worse = worse_cases(corpus.cases, gate.compared(corpus.rubric.name, corpus.arm.metrics), judges)
            result.cases.append(corpus.cases.counts(corpus.rubric.name, corpus.name, len(worse)))
            result.regressions += regressions(corpus.cases, worse, corpus.name)
    return result


def _checks_of(corpus: GatedCorpus, gate: Gate, complete: bool, alpha: float) -> list[GateCheck]:
    if not complete:  # an unfinished run has no figures to test
        return [_verdict_check(corpus)]
    limits = [
        limit_check(corpus, limit, alpha)
        for limit in gate.limits(corpus.rubric.name, corpus.arm.metrics)
        if _is_testable(corpus, limit)
    ]
    most_unlabelled = gate.most_unlabelled(corpus.rubric.name)
    unlabelled = [] if most_unlabelled is None else [_unlabelled_check(corpus, most_unlabelled)]

    # A limit says itself where it lacks evidence, so the verdict holds it up only while a draw is half labelled.
    verdict = _verdict_check(corpus)
    if limits and not verdict.passed and not corpus.result.verdict.provisional:
        return [*limits, *unlabelled]
    return [verdict, *limits, *unlabelled]


def _is_testable(corpus: GatedCorpus, limit: Limit) -> bool:
    """Labels that give classes and no scores can never test the mean score that `max_worsening` implies."""
    return not (limit.is_implied and corpus.arm.means and limit.metric.name not in corpus.arm.means.by_metric)


def _verdict_check(corpus: GatedCorpus) -> GateCheck:
    """Check that a judge is selected on this corpus's own labels, and not just provisionally."""
    verdict, advice = corpus.result.verdict, corpus.result.advice
    if verdict.provisional:
        return _check(corpus, "verdict", Outcome("inconclusive", "unsettled"), value="provisional")
    if corpus.result.reference is None:
        outcome = Outcome("inconclusive", "needs_labels", corpus.first_labels)
    elif advice is not None and advice.action == "will_not_help":
        outcome = Outcome("fail")
    elif verdict.status == "selected":
        outcome = Outcome("pass")
    elif advice is not None and advice.more_rows:
        outcome = Outcome("inconclusive", "unsettled", SampleSizeNeeded(labels=advice.more_rows))
    else:
        outcome = Outcome("inconclusive", "unsettled", corpus.first_labels)
    return _check(corpus, "verdict", outcome, value=verdict.status)


def _unlabelled_check(corpus: GatedCorpus, limit: float) -> GateCheck:
    """Check the share of rows that the selected judge left unlabelled, or without one, that every judge did."""
    arm = corpus.arm
    columns = arm.judge_columns(arm.metrics[STRICT])
    lacks_a_label = [np.isnan(columns[judge].observed) for judge in ([arm.judge] if arm.judge else columns)]
    share = float(np.all(lacks_a_label, axis=0).mean()) if lacks_a_label else 0.0
    outcome = Outcome("pass" if share <= limit else "fail")
    return _check(corpus, "unlabelled", outcome, value=share, estimate=share, limit=limit, side="upper")


def limit_check(corpus: GatedCorpus, limit: Limit, alpha: float) -> GateCheck:
    """Hold one limit against the corpus's metric, or against its worsening from the baseline.

    The evidence, best first: labels on the changed cases; each side's own labels; and weaker evidence, which can only
    fail the limit. Where none decides, the outcome says what would.
    """
    arms = {"corpus": corpus.arm}
    if limit.kind == "max_worsening":
        assert corpus.baseline is not None, "the config has checked that there is one"
        arms["baseline"] = corpus.baseline

    cases, by_labels = corpus.cases, _by_labels(corpus, limit, alpha)
    by_cases = _by_cases(cases, limit, by_labels, alpha) if cases else None
    evidence = by_cases or by_labels
    if evidence and (status := _status(evidence.bounds, limit)) != "inconclusive":
        return _limit_result(corpus, limit, Outcome(status), evidence, rests_on_cases=by_cases is not None)

    labels_overrule = cases and by_cases and (cases.is_settled.all() or len(cases.read_rows()) >= FEW_LABELS)
    weaker = None if labels_overrule else _by_weaker_evidence(list(arms.values()), cases, limit, alpha)
    if weaker and _status(weaker.bounds, limit) == "fail":
        return _limit_result(corpus, limit, Outcome("fail"), weaker)

    if cases and by_cases:
        return _limit_result(
            corpus, limit, _to_decide_by_cases(cases, by_cases, limit, alpha), by_cases, rests_on_cases=True
        )
    if by_labels:
        outcome = _to_decide_by_labels(by_labels, limit, arms, alpha)
    else:
        lacking = [name for name, arm in arms.items() if _mean_in(arm.means, limit.metric) is None]
        outcome = Outcome(
            "inconclusive", "needs_labels" if weaker else "no_figure", corpus.first_labels, _side(lacking)
        )
    waiting = len(cases.unread_rows()) if cases and cases.can_be_labelled and limit.kind == "max_worsening" else 0
    # Labels on the changed rows tell more. They are advised, unless adding to each side's own would be less work.
    own_labels_are_less_work = by_labels and waiting > max(SUGGESTED_LABELS, outcome.more.labels)
    if cases and waiting and not own_labels_are_less_work:
        outcome = _label_changes("too_wide" if by_labels else outcome.reason, _rows_to_start_on(cases) or waiting)
    return _limit_result(corpus, limit, outcome, by_labels or weaker)


def _by_cases(cases: Cases, limit: Limit, rival: Change | None, alpha: float) -> Change | None:
    """Return the limited figure by the changed cases, where it says more than `rival`, by each side's own labels.

    Before people have begun on those cases it says nothing, unless so few changed that no label could matter.
    """
    has_identical_rows = cases.is_identical.any()
    adds_nothing = rival and not has_identical_rows and not cases.draws
    if not cases.can_be_labelled or adds_nothing:
        return None
    metric = limit.metric
    if limit.kind == "max_worsening":
        bounds = _as_worsening(change_by_people(cases, metric, alpha), metric)
        has_enough_labels, method = cases.is_begun, cases.method
    else:  # the baseline's labels serve the release's identical rows, and the unread rows count either way
        ratings = cases.after.ratings
        mean = mean_of(rater_column(ratings, metric, cases.after.labels), finite=ratings.table.finite)
        bounds = _limited_figure([mean], metric, alpha)
        is_nearly_read = cases.is_read[cases.is_identical].all() and len(cases.unread_rows()) <= SUGGESTED_LABELS
        has_enough_labels = bool(has_identical_rows and is_nearly_read)
        method = "reference" if cases.after.by_model.any() else "human"
    counts_unread_rows_either_way = method != "panel"  # so what it decides, no further label can undo
    if has_identical_rows and counts_unread_rows_either_way and _status(bounds, limit) != "inconclusive":
        return Change(bounds, method)
    is_narrower = rival is None or bounds.high - bounds.low <= rival.bounds.high - rival.bounds.low + TOLERANCE
    return Change(bounds, method) if has_enough_labels and is_narrower else None


def _by_labels(corpus: GatedCorpus, limit: Limit, alpha: float) -> Change | None:
    """Return the limited figure on its own scale, where the labels of the rows themselves give it."""
    metric, arm, baseline = limit.metric, corpus.arm, corpus.baseline
    if limit.kind != "max_worsening" or baseline is None:
        figure = corpus.result.estimate.figure(metric.name)
        return Change(bounds_of(figure), figure.method) if figure and figure.method != "judge" else None
    if change := measured_change(arm.means, baseline.means, metric, alpha):
        return change._replace(bounds=_as_worsening(change.bounds, metric))
    if metric.name == STRICT and arm.strict and baseline.strict:
        bounds = independent_difference(bounds_of(arm.strict), bounds_of(baseline.strict), alpha)
        return Change(_as_worsening(bounds, metric), "corrected")
    return None


def _by_weaker_evidence(
    arms: Sequence[ComparisonArm], cases: Cases | None, limit: Limit, alpha: float
) -> Change | None:
    """Return the limited figure by labels of unknown design, or where an arm has few labels or none, by the judges."""
    metric = limit.metric
    means = [_mean_in(arm.means or arm.means_if_random(), metric) for arm in arms]
    if None not in means and not any(map(_has_few_labels, arms)):
        if all(arm.means for arm in arms):
            return None  # enough labels of known design have been heard already, and overrule the judges
        return Change(_limited_figure(list(filter(None, means)), metric, alpha), "sample")

    judges = _deciding_judges(arms, metric)
    if not judges:
        return None
    if cases and limit.kind == "max_worsening":
        bounds = _as_worsening(change_by_judges(cases, metric, judges, alpha), metric)
    else:
        columns = [arm.judge_columns(metric) for arm in arms]
        bounds = _limited_figure([mean_of(_averaged([own[one] for one in judges])) for own in columns], metric, alpha)
    return Change(bounds, "judge", judges[0] if len(judges) == 1 else None)


def _deciding_judges(arms: Sequence[ComparisonArm], metric: Metric) -> list[str]:
    """Return the selected judge, or else all that have labelled every arm."""
    shared = shared_judges([arm.judge_columns(metric) for arm in arms])
    for arm in arms:
        if arm.judge and arm.judge in shared:
            return [arm.judge]
    return shared


def _mean_in(means: Means | None, metric: Metric) -> Mean | None:
    return means.by_metric.get(metric.name) if means else None


def _has_few_labels(arm: ComparisonArm) -> bool:
    return arm.strict is not None and arm.strict.method == "panel" and arm.strict.labels < FEW_LABELS


def _averaged(columns: Sequence[Column]) -> Column:
    observed = mean_where_given(np.array([column.observed for column in columns]))
    return Column.known(observed, columns[0].clusters, columns[0].sizes)._replace(floors=columns[0].floors)


def _limited_figure(means: Sequence[Mean], metric: Metric, alpha: float) -> Bounds:
    """Given the corpus's mean alone, return it on the metric's scale. Given the baseline's too, the worsening."""
    if len(means) == 1:
        return mean_bounds(means[0], alpha).scaled(metric.span, metric.on_scale(0))
    return _as_worsening(difference_bounds(means[0], means[1], alpha), metric)


def _as_worsening(change: Bounds, metric: Metric) -> Bounds:
    return change.scaled(-metric.span if metric.higher_is_better else metric.span)


def _excess(figure: Bounds, limit: Limit) -> Bounds:
    """Return by how much a figure breaks its limit. Below zero, it keeps to it."""
    return figure.scaled(-1, limit.value) if limit.kind == "min" else figure.scaled(1, -limit.value)


def _status(figure: Bounds, limit: Limit) -> str:
    """Return `pass` if the whole interval keeps to the limit, and `fail` if none of it does."""
    excess = _excess(figure, limit)
    if excess.high <= TOLERANCE:  # an exact figure may be the limit itself
        return "pass"
    return "fail" if excess.low > TOLERANCE else "inconclusive"


def _needed(figure: Bounds, limit: Limit, size: SampleSize, alpha: float) -> Outcome:
    """Return what would narrow an interval until it clears the limit, or why nothing would."""
    excess = _excess(figure, limit)
    # The gap runs from the limit to the estimate, with unknown rows counted towards the limit. The reach is the margin
    # on that side, which must shrink to the gap.
    if excess.at_most < 0:
        gap, reach = -excess.at_most, excess.high - excess.at_most
    elif excess.at_least > 0:
        gap, reach = excess.at_least, excess.at_least - excess.low
    else:
        return Outcome("inconclusive", "unknown_rows" if excess.at_least < excess.at_most else "near_limit")
    more = needed_to_clear(gap, reach, excess.label_share, size, alpha)
    if more.labels > MOST_PRACTICAL.labels or more.rows > MOST_PRACTICAL.rows:
        return Outcome("inconclusive", "near_limit")
    return Outcome("inconclusive", "too_wide", more)


def _to_decide_by_cases(cases: Cases, evidence: Change, limit: Limit, alpha: float) -> Outcome:
    if first := _rows_to_start_on(cases):
        return _label_changes("too_wide", first)
    waiting, read = len(cases.unread_rows()), len(cases.read_rows())
    if waiting:
        outcome = _needed(evidence.bounds, limit, SampleSize(read + waiting, read, "panel"), alpha)
        if outcome.more.labels and not outcome.more.rows:
            return _label_changes("too_wide", min(outcome.more.labels, waiting))
        return _label_changes("too_wide", waiting) if waiting <= MOST_PRACTICAL.labels else outcome

    rows = cases.after.ratings.n
    outcome = _needed(evidence.bounds, limit, SampleSize(rows, rows, "human"), alpha)
    if outcome.reason == "unknown_rows":
        # With every changed row labelled, what is unknown is the identical rows' part where the sides differ in size.
        return outcome._replace(reason="other_rows") if cases.sizes_differ and cases.is_decided else outcome
    return Outcome("inconclusive", "few_rows", SampleSizeNeeded(rows=outcome.more.rows))


def _rows_to_start_on(cases: Cases) -> int:
    """Count the changed rows to label before an estimate can say how many it takes. A few are all worth labelling."""
    waiting, drawn = len(cases.unread_rows()), len(cases.unread_rows(cases.picked_by(cases.draws)))
    undrawn = len(cases.unread_rows(cases.undrawn))
    if drawn and not undrawn:
        return drawn
    return waiting if waiting <= SUGGESTED_LABELS else drawn + min(undrawn, SUGGESTED_LABELS)


def _label_changes(reason: str | None, rows: int) -> Outcome:
    return Outcome("inconclusive", reason, SampleSizeNeeded(labels=rows), "changes")


def _to_decide_by_labels(evidence: Change, limit: Limit, arms: dict[str, ComparisonArm], alpha: float) -> Outcome:
    # An arm that people labelled in full has no room for more labels. Where both are, only more rows can help.
    figures = {name: arm.strict for name, arm in arms.items() if arm.strict}
    could_grow = [name for name in figures if figures[name].method not in ("human", "reference")] or list(figures)
    largest = max(could_grow, key=lambda name: figures[name].labels)
    size = SampleSize.of(figures[largest], len(arms[largest].requests))._replace(method=evidence.method)
    return _needed(evidence.bounds, limit, size, alpha)._replace(more_in=_side(could_grow))


def _side(arms: Sequence[str]) -> str:
    return arms[0] if len(arms) == 1 else "both"


def _limit_result(
    corpus: GatedCorpus, limit: Limit, outcome: Outcome, evidence: Change | None, *, rests_on_cases: bool = False
) -> GateCheck:
    fields = {"metric": limit.metric.name, "limit": limit.value, "side": "lower" if limit.kind == "min" else "upper"}
    if evidence:
        bounds = evidence.bounds
        width_from_unknown_rows = bounds.at_most - bounds.at_least
        fields |= {
            "value": bounds.low if limit.kind == "min" else bounds.high,
            "estimate": bounds.value,
            "low": bounds.low,
            "high": bounds.high,
            "is_only_a_range": width_from_unknown_rows > (bounds.high - bounds.low) / 2,
            "method": evidence.method,
            "judge": evidence.judge,
            "by_cases": rests_on_cases,
        }
    return _check(corpus, "worsening" if limit.kind == "max_worsening" else "rate", outcome, **fields)


def _check(corpus: GatedCorpus, name: str, outcome: Outcome, **fields: Any) -> GateCheck:
    return GateCheck(
        rubric=corpus.rubric.name,
        corpus=corpus.name,
        name=name,
        status=outcome.status,
        passed=outcome.status == "pass",
        reason=outcome.reason,
        more_labels=outcome.more.labels or None,
        more_rows=outcome.more.rows or None,
        more_in=outcome.more_in if outcome.more.labels else None,
        **fields,
    )
