"""The release check. Each limit is about the true rate, and is held against that rate's whole interval."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.analysis.comparisons import ComparisonArm, bounds_of, true_change
from pipeline.analysis.estimate import SUGGESTED_LABELS
from pipeline.analysis.gate_sentences import check_sentences, gate_sentences
from pipeline.analysis.limits import Answer, at_least, at_most, negated
from pipeline.analysis.outlook import More, Stock
from pipeline.analysis.settings import Gate
from pipeline.core.rubric import Rubric
from pipeline.results import CorpusResult, GateCheck, GateResult
from pipeline.stats.assisted_bounds import Bounds, mean_bounds

WORST_FIRST = ("fail", "inconclusive", "pass")
FROM_LABELS = ("human", "reference", "panel")


class GatedCorpus(NamedTuple):
    """A corpus that the gate tests under one rubric, with the baseline that it is held against, if any."""

    name: str
    rubric: Rubric
    result: CorpusResult
    side: ComparisonArm
    baseline: ComparisonArm | None

    @property
    def first_labels(self) -> More:
        """The round of labels that would give it a figure of its own."""
        return More(labels=min(SUGGESTED_LABELS, self.result.n), rows=0)


def check_gate(gate: Gate, corpora: Sequence[GatedCorpus], complete: bool, alpha: float) -> GateResult:
    """Return every check of the gate. Its own answer is the worst of theirs."""
    checks = [GateCheck(corpus=None, name="complete", passed=complete, status="pass" if complete else "fail")]
    for corpus in corpora:
        # An unfinished run has no figures to test.
        limits = _limit_checks(gate.for_rubric(corpus.rubric.name), corpus, alpha) if complete else []
        verdict = _verdict_check(corpus)
        # Where no limit needs a judge, the lack of one blocks nothing. Unfinished labelling does in any case.
        if verdict.passed or corpus.result.verdict.provisional or _rest_on_a_judge(limits):
            checks.append(verdict)
        checks += limits
    checks = [check.model_copy(update={"explanation": check_sentences(check)}) for check in checks]
    status = min((check.status for check in checks), key=WORST_FIRST.index)
    outcome = gate.inconclusive if status == "inconclusive" else status
    return GateResult(
        status=status,
        passed=status == "pass",
        blocks=outcome == "fail",
        explanation=gate_sentences(status, checks),
        checks=checks,
    )


def _rest_on_a_judge(limits: Sequence[GateCheck]) -> bool:
    """Return whether a judge must be selected. None need be, where each rate has labels of its own corpus."""
    on_rates = [check for check in limits if check.name != "unlabelled"]
    return not on_rates or any(check.method not in FROM_LABELS for check in on_rates)


def _verdict_check(corpus: GatedCorpus) -> GateCheck:
    """Check that a judge is selected, and not just provisionally."""
    verdict, advice = corpus.result.verdict, corpus.result.advice
    if verdict.provisional:
        return _check(corpus, "verdict", Answer("inconclusive", "unsettled"), value="provisional")
    if verdict.status == "selected":
        answer = Answer("pass")
    elif advice is not None and advice.action == "will_not_help":
        answer = Answer("fail")
    elif advice is not None and advice.more_rows:
        answer = Answer("inconclusive", "unsettled", More(labels=advice.more_rows, rows=0))
    else:
        answer = Answer("inconclusive", "unsettled", corpus.first_labels)
    more_in = "calibration" if verdict.borrowed_from else "corpus"
    return _check(corpus, "verdict", answer, more_in, value=verdict.status)


def _limit_checks(gate: Gate, corpus: GatedCorpus, alpha: float) -> list[GateCheck]:
    """Return the checks of each limit that the gate sets."""
    checks = []
    if gate.max_rate is not None:
        checks += _rate_checks(corpus, gate.max_rate, alpha, is_upper=True)
    if gate.min_rate is not None:
        checks += _rate_checks(corpus, gate.min_rate, alpha, is_upper=False)
    if gate.max_unlabelled is not None:
        checks.append(_unlabelled_check(corpus, gate.max_unlabelled))
    if gate.max_worsening is not None:
        checks.append(worsening_check(corpus, gate.max_worsening, alpha))
    return checks


def _rate_checks(corpus: GatedCorpus, limit: float, alpha: float, *, is_upper: bool) -> list[GateCheck]:
    """Check the headline, and where that rests on borrowed error rates, the judge's raw rate too."""
    headline = corpus.result.estimate.strict
    if headline is None:
        answer = Answer("inconclusive", "no_figure", corpus.first_labels)
        return [_check(corpus, "rate", answer, limit=limit, side="upper" if is_upper else "lower")]

    test = at_most if is_upper else at_least
    bounds = bounds_of(headline)
    answer = test(bounds, limit, Stock(corpus.result.n, headline.labels, headline.method), alpha)
    checks = [
        _check(
            corpus,
            "rate",
            answer,
            "calibration" if headline.borrowed else "corpus",
            **_figures(bounds, limit, headline.method, is_upper),
        )
    ]
    if headline.borrowed and headline.judge:
        # Borrowed error rates may not fit this corpus, and could correct a real rise away. The raw rate is not the
        # true one, though, so it can cast doubt but fail nothing.
        raw = mean_bounds(
            corpus.side.raw_mean(corpus.side.judge_values(corpus.rubric.metrics["strict"])[headline.judge]), alpha
        )
        answer = test(raw, limit, Stock(corpus.result.n, 0, "judge"), alpha)
        is_past_the_limit = raw.value > limit if is_upper else raw.value <= limit
        if is_past_the_limit and answer.status != "pass":
            answer = Answer("inconclusive", "needs_labels", corpus.first_labels)
        checks.append(_check(corpus, "raw_rate", answer, **_figures(raw, limit, "judge", is_upper)))
    return checks


def _unlabelled_check(corpus: GatedCorpus, limit: float) -> GateCheck:
    """Check the share of rows that the selected judge left unlabelled, or without one, that every judge did."""
    side = corpus.side
    values = side.judge_values(corpus.rubric.metrics["strict"])
    judges = [side.judge] if side.judge else list(values)
    lacks_a_label = [np.isnan(values[judge]) for judge in judges]
    share = float(np.all(lacks_a_label, axis=0).mean())
    return _check(
        corpus,
        "unlabelled",
        Answer("pass" if share <= limit else "fail"),
        value=share,
        estimate=share,
        limit=limit,
        side="upper",
    )


def worsening_check(corpus: GatedCorpus, limit: float, alpha: float) -> GateCheck:
    """Check by how much the true rate is worse than the baseline's."""
    sides = {"corpus": corpus.side} | ({"baseline": corpus.baseline} if corpus.baseline else {})
    change = (
        true_change(corpus.side, corpus.baseline, corpus.rubric.metrics["strict"], alpha) if corpus.baseline else None
    )
    if change is None or change.method == "uncorrected":
        # A judge's errors shrink a difference by an unknown factor, so its raw one can pass no limit.
        unlabelled = [name for name, side in sides.items() if side.means is None]
        answer = Answer("inconclusive", "no_figure", corpus.first_labels)
        return _check(corpus, "worsening", answer, _one_or_both(unlabelled), limit=limit, side="upper")

    # A side that people labelled in full has no room for more labels.
    sampled = {name: side for name, side in sides.items() if side.means is None or side.means.method == "panel"}
    could_grow = sampled or sides  # where both are labelled in full, only more rows can help, on both
    largest = max(could_grow.values(), key=lambda side: side.labels)
    worsening = change.bounds if corpus.rubric.strict_is == "bad" else negated(change.bounds)
    answer = at_most(worsening, limit, Stock(len(largest.requests), largest.labels, change.method), alpha)
    borrowed = change.method == "corrected" and any(side.strict and side.strict.borrowed for side in sides.values())
    more_in = "calibration" if borrowed else _one_or_both(list(could_grow))
    return _check(corpus, "worsening", answer, more_in, **_figures(worsening, limit, change.method, is_upper=True))


def _one_or_both(sides: Sequence[str]) -> str:
    return sides[0] if len(sides) == 1 else "both"


def _figures(bounds: Bounds, limit: float, method: str, is_upper: bool) -> dict[str, Any]:
    return {
        "value": bounds.high if is_upper else bounds.low,
        "limit": limit,
        "side": "upper" if is_upper else "lower",
        "estimate": bounds.value,
        "low": bounds.low,
        "high": bounds.high,
        "method": method,
    }


def _check(corpus: GatedCorpus, name: str, answer: Answer, more_in: str = "corpus", **figures: Any) -> GateCheck:
    more = answer.more or More(labels=0, rows=0)
    return GateCheck(
        rubric=corpus.rubric.name,
        corpus=corpus.name,
        name=name,
        status=answer.status,
        passed=answer.status == "pass",
        reason=answer.reason,
        more_labels=more.labels or None,
        more_rows=more.rows or None,
        more_in=more_in if more.labels else None,
        **figures,
    )
