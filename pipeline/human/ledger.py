"""What the record holds for one corpus under one rubric, laid against the rows that the corpus has now."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from pipeline.core.arrays import Ints, Mask
from pipeline.core.labels import HumanLabels, Label, Outcome, Reason
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import fold
from pipeline.errors import InputError
from pipeline.human.record import FOLDER, Answer, Draw, DrawnRow, Question, Record, Rewording, Task, UnnamedWording
from pipeline.human.row_keys import as_recorded, content_of, short_key

AnswersByRow = dict[int, list[Answer]]
"""The answers that stand on each row, by its position."""


@dataclass(frozen=True, eq=False)
class Ledger:
    """It sees every answer as it is added, but only the draws that there were when it was first used."""

    record: Record
    corpus: str
    ids: Sequence[str]
    read_keys: Callable[[], list[str]]  # a pass over the corpus, which a project without labels is spared
    rubric: Rubric
    spellings: Mapping[str, str]  # as `Rubric.spellings` gives them
    in_columns: HumanLabels  # the labels that the corpus came with

    @cached_property
    def draws(self) -> list[Draw]:
        """The draws that were made from this corpus, under its present name or another, oldest first."""
        by_corpus: dict[str, dict[str, Draw]] = defaultdict(dict)
        for draw in self.record.all(Draw):
            if fold(draw.rubric) == fold(self.rubric.name):
                by_corpus[draw.corpus].setdefault(draw.name, draw)  # two people may have made the very same draw
        own = [
            draw
            for corpus, draws in by_corpus.items()
            if corpus == self.corpus or self._has_much_the_same_rows(draws.values())
            for draw in draws.values()
        ]
        return sorted(own, key=lambda draw: (draw.round, draw.name))

    @cached_property
    def keys(self) -> list[str]:
        """Each row's key in the record."""
        return as_recorded(self.read_keys(), self.rows_in_frames(self.draws))

    @cached_property
    def short_keys(self) -> list[str]:
        return list(map(short_key, self.keys))

    @cached_property
    def positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.keys)}

    @cached_property
    def drawn(self) -> dict[int, DrawnRow]:
        """The drawn rows that the corpus still has, by position."""
        rows = [row for draw in reversed(self.draws) for row in draw.drawn]
        return {self.positions[row.row]: row for row in rows if row.row in self.positions}

    @property
    def is_drawn(self) -> Mask:
        return np.isin(np.arange(len(self.ids)), list(self.drawn))

    def strata_in(self, draw: Draw) -> Ints:
        """Return each row's stratum in a draw, or -1 where the draw could not have picked it."""
        frame = self.record.frame_of(draw)
        return np.array([frame.get(key, -1) for key in self.short_keys], int)

    def rows_in_frames(self, draws: Collection[Draw]) -> set[str]:
        """Return the short keys of the rows that any of these draws could have picked."""
        return set().union(*map(self.record.frame_of, draws))

    def asks(self, question: Question) -> bool:
        """Tell whether a question is this rubric's. A name makes all wordings one question, unless either had none."""
        if fold(question.rubric) != fold(self.rubric.name):
            return False
        return question.wording in self._same_wordings or self._unnamed.isdisjoint([question.wording, self.wording])

    @cached_property
    def wording(self) -> str:
        return Question.of(self.rubric).wording

    def recorded(self) -> list[Answer]:
        """List the answers to this question that stand on these draws, whether or not they can be used."""
        return self._on_drawn_rows(self.record.standing(self.asks))

    def under_other_wordings(self) -> dict[str, list[Answer]]:
        """Return the answers on these draws to other questions that had this rubric's name, by their wording."""
        asked = dict.fromkeys(answer.question for answer in self.record.all(Answer))
        others = [one for one in asked if fold(one.rubric) == fold(self.rubric.name) and not self.asks(one)]
        by_wording = defaultdict(list)
        for question in others:
            for answer in self._on_drawn_rows(self.record.standing(question.__eq__)):
                by_wording[question.wording].append(answer)
        return dict(by_wording)

    def answers(self) -> AnswersByRow:
        """Return those whose rows are still there, and whose scores are on the rubric's present scale."""
        by_row = defaultdict(list)
        for answer in self.recorded():
            if answer.on.row in self.positions and answer.question.scale == self.rubric.scale:
                by_row[self.positions[answer.on.row]].append(answer)
        return dict(by_row)

    def outcome(self, answer: Answer) -> Outcome:
        """Read an answer under the rubric as it is now. A row that was put off is as unknown as an undecided one."""
        if answer.label is None:
            return Reason.UNDECIDED
        # A class that the rubric has means itself, whatever the corpus's own column means by that word.
        label: Label | None = self.rubric.label(answer.label) or self.rubric.label(answer.label, self.spellings)
        if label is None:
            raise InputError(
                f"{FOLDER}/ has the label '{answer.label}' under the rubric '{self.rubric.name}', whose classes are "
                f"now {', '.join(self.rubric.choices)}. If the class was renamed, map its old name under corpus "
                f"'{self.corpus}': `labels: {{{answer.label}: NEW_NAME}}`. If this is another question, give the "
                "rubric a `name:` of its own."
            )
        return label

    @cached_property
    def _unnamed(self) -> set[str]:
        return {one.wording for one in self.record.all(UnnamedWording) if fold(one.rubric) == fold(self.rubric.name)}

    @cached_property
    def _same_wordings(self) -> set[str]:
        """The present wording, and those that the user has joined to it, directly or through others."""
        pairs = [one.wordings for one in self.record.all(Rewording) if fold(one.rubric) == fold(self.rubric.name)]
        same = {self.wording}
        for _ in pairs:
            same.update(*(pair for pair in pairs if not same.isdisjoint(pair)))
        return same

    def _on_drawn_rows(self, answers: Sequence[Answer]) -> list[Answer]:
        rows = {row.row for draw in self.draws for row in draw.drawn}
        return [answer for answer in answers if answer.on.row in rows]

    def _has_much_the_same_rows(self, draws: Collection[Draw]) -> bool:
        """A few rows in common, such as stock refusals, do not make two corpora one."""
        theirs, ours = set(map(content_of, self.rows_in_frames(draws))), set(map(content_of, self.read_keys()))
        return 2 * len(theirs & ours) > min(len(theirs), len(ours))


def looked_at(reference: HumanLabels) -> Mask:
    codes = reference.labels.settled()
    return np.asarray((codes >= 0) | (codes == Reason.TIE.code))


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
