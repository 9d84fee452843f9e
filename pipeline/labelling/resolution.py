"""Resolving several answers on a row into one. Each person's part decides, and never who came first."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from pipeline.core.labels import Label, Outcome, Reason
from pipeline.labelling.entries import Answer, Task
from pipeline.labelling.ledger import Ledger

# A second labeller is there to measure agreement, and only stands in until the first has answered.
PRECEDENCE: tuple[Task, ...] = ("adjudicate", "label", "second")


def resolve(answers: Sequence[Answer], ledger: Ledger) -> Outcome:
    """Settle a row. Among people with the same part the majority decides, and scores are averaged."""
    for task in PRECEDENCE:
        if outcomes := [ledger.outcome(answer) for answer in decided(answers, task)]:
            return _majority([outcome for outcome in outcomes if isinstance(outcome, Label)], ledger)
    return Reason.UNDECIDED


def decided(answers: Sequence[Answer], *tasks: Task) -> list[Answer]:
    return [answer for answer in answers if answer.is_decided and answer.who.task in tasks]


def needs_adjudication(answers: Sequence[Answer], ledger: Ledger) -> bool:
    """Tell whether labellers differ on a row, if only in their scores, or one of them could not decide it."""
    outcomes = {ledger.outcome(answer) for answer in decided(answers, "label", "second")}
    return len(outcomes) > 1 or Reason.UNDECIDED in outcomes


def is_adjudicated(answers: Sequence[Answer], ledger: Ledger) -> bool:
    return bool(decided(answers, "adjudicate")) and resolve(answers, ledger) is not Reason.TIE


def _majority(labels: Sequence[Label], ledger: Ledger) -> Outcome:
    if not labels:
        return Reason.UNDECIDED
    if scores := [label.score for label in labels if label.score is not None]:
        return ledger.rubric.require(f"{fmean(scores):.6f}", "the mean of the labellers' scores")
    (label, votes), *others = Counter(labels).most_common()
    return Reason.TIE if others and others[0][1] == votes else label
