"""The record's draws and annotations for one corpus under one rubric, matched to the rows that the corpus has now."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import TypeVar

import numpy as np

from pipeline.core.arrays import Ints, Mask
from pipeline.core.labels import HumanLabels, Label, Outcome, Reason
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import fold
from pipeline.errors import InputError
from pipeline.human.record import (
    FOLDER,
    Annotation,
    Draw,
    DrawnRow,
    Labeller,
    Question,
    Record,
    Rewording,
    Role,
    UnnamedWording,
)
from pipeline.human.row_keys import content_of, match_to_record, short_key

# A second labeller is there to measure agreement, and counts only until a first labeller has answered.
PRECEDENCE: tuple[Role, ...] = ("adjudicate", "label", "second")

AnnotationsByRow = dict[int, list[Annotation]]
"""Each labeller's current annotation of a row, by the row's position in the corpus."""

OfARubric = TypeVar("OfARubric", Draw, UnnamedWording, Rewording)


@dataclass(frozen=True, eq=False)
class Ledger:
    """A view of the record. Annotations are always up to date, but draws are read once: a new draw needs a copy."""

    record: Record
    corpus: str
    ids: Sequence[str]
    read_keys: Callable[[], list[str]]  # takes a pass over the corpus, so it is called only where there are draws
    rubric: Rubric
    spellings: Mapping[str, str]  # as `Rubric.spellings` gives them
    in_columns: HumanLabels  # the labels that the corpus came with

    # Draws and rows

    @cached_property
    def draws(self) -> list[Draw]:
        """The draws from this corpus, under its present name or another, oldest first."""
        by_corpus: dict[str, dict[str, Draw]] = defaultdict(dict)
        for draw in self._entries(Draw):
            by_corpus[draw.corpus].setdefault(draw.name, draw)  # two people may have made the very same draw
        draws = [
            draw
            for corpus, by_name in by_corpus.items()
            if corpus == self.corpus or self._shares_most_rows_with(by_name.values())
            for draw in by_name.values()
        ]
        return sorted(draws, key=lambda draw: (draw.round, draw.name))

    @cached_property
    def keys(self) -> list[str]:
        """Each row's key in the record."""
        return match_to_record(self.read_keys(), self._keys_in_frames(self.draws))

    @cached_property
    def short_keys(self) -> list[str]:
        return list(map(short_key, self.keys))

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each row's position in the corpus, by its key."""
        return {key: position for position, key in enumerate(self.keys)}

    @cached_property
    def drawn(self) -> dict[int, DrawnRow]:
        """The drawn rows that the corpus still has, by position."""
        return {position: row for draw in reversed(self.draws) for position, row in self.rows_of(draw).items()}

    @property
    def is_drawn(self) -> Mask:
        return np.isin(np.arange(len(self.ids)), list(self.drawn))

    def rows_of(self, draw: Draw) -> dict[int, DrawnRow]:
        """Return the rows of one draw that the corpus still has, by position."""
        return {self.positions[row.row]: row for row in draw.drawn if row.row in self.positions}

    def strata_in(self, draw: Draw) -> Ints:
        """Return each row's stratum in a draw, or -1 where the draw could not have picked the row."""
        frame = self.record.frame_of(draw)
        return np.array([frame.get(key, -1) for key in self.short_keys], int)

    def _keys_in_frames(self, draws: Collection[Draw]) -> set[str]:
        return set().union(*map(self.record.frame_of, draws))

    def _shares_most_rows_with(self, draws: Collection[Draw]) -> bool:
        """Recognise a renamed corpus. A few rows in common, such as stock refusals, do not make two corpora one."""
        then, now = set(map(content_of, self._keys_in_frames(draws))), set(map(content_of, self.read_keys()))
        return 2 * len(then & now) > min(len(then), len(now))

    # Questions

    @cached_property
    def question(self) -> Question:
        return Question.of(self.rubric)

    def has_rubric(self, name: str) -> bool:
        return fold(name) == fold(self.rubric.name)

    def asks(self, question: Question) -> bool:
        """Tell whether a recorded question is this rubric's.

        All wordings of a named rubric are one question. The wordings of an unnamed rubric are different questions,
        unless the user has declared them the same.
        """
        is_named = self._unnamed_wordings.isdisjoint([question.wording, self.question.wording])
        return self.has_rubric(question.rubric) and (is_named or question.wording in self._same_wordings)

    @cached_property
    def _unnamed_wordings(self) -> set[str]:
        return {entry.wording for entry in self._entries(UnnamedWording)}

    @cached_property
    def _same_wordings(self) -> set[str]:
        """The present wording, and those that the user has declared the same, directly or through a third."""
        pairs = [entry.wordings for entry in self._entries(Rewording)]
        same = {self.question.wording}
        for _ in pairs:
            same.update(*(pair for pair in pairs if not same.isdisjoint(pair)))
        return same

    def _entries(self, kind: type[OfARubric]) -> list[OfARubric]:
        return [entry for entry in self.record.all(kind) if self.has_rubric(entry.rubric)]

    # Annotations

    def recorded(self, asked: Callable[[Question], bool] | None = None) -> list[Annotation]:
        """List the current annotations of drawn rows, usable or not. By default, those of this rubric's question."""
        keys = {row.row for draw in self.draws for row in draw.drawn}
        return [annotation for annotation in self.record.current(asked or self.asks) if annotation.on.row in keys]

    def annotations(self) -> AnnotationsByRow:
        """Return the usable annotations: the row is still in the corpus, and a score is on the present scale."""
        by_row = defaultdict(list)
        for annotation in self.recorded():
            if annotation.on.row in self.positions and annotation.question.scale == self.question.scale:
                by_row[self.positions[annotation.on.row]].append(annotation)
        return dict(by_row)

    def under_other_wordings(self) -> dict[str, list[Annotation]]:
        """Return the annotations of other questions that had this rubric's name, by wording."""
        by_wording = defaultdict(list)
        for question in dict.fromkeys(annotation.question for annotation in self.record.all(Annotation)):
            if self.has_rubric(question.rubric) and not self.asks(question):
                for annotation in self.recorded(question.__eq__):
                    by_wording[question.wording].append(annotation)
        return dict(by_wording)

    def read_label(self, text: str) -> Label | None:
        """Read a class or a score. A class's own name comes before any meaning that the corpus's `labels:` gives it."""
        return self.rubric.label(text) or self.rubric.label(text, self.spellings)

    def outcome(self, annotation: Annotation) -> Outcome:
        """Read an annotation under the present rubric. A row that was put off counts as undecided."""
        if annotation.label is None:
            return Reason.UNDECIDED
        if label := self.read_label(annotation.label):
            return label
        raise InputError(
            f"{FOLDER}/ has the label '{annotation.label}' under the rubric '{self.rubric.name}', whose classes are "
            f"now {', '.join(self.rubric.choices)}. If the class was renamed, map its old name under corpus "
            f"'{self.corpus}': `labels: {{{annotation.label}: NEW_NAME}}`. If this is another question, give the "
            "rubric a `name:` of its own."
        )

    # Several annotations of one row

    def resolve(self, annotations: Sequence[Annotation]) -> Outcome:
        """Return a row's final label, from the labellers whose role has precedence. Who came first does not matter.

        Among those labellers the majority decides, and scores are averaged.
        """
        deciding = next(filter(None, (finished(annotations, role) for role in PRECEDENCE)), [])
        labels = [label for label in map(self.outcome, deciding) if isinstance(label, Label)]
        if not labels:
            return Reason.UNDECIDED
        if scores := [label.score for label in labels if label.score is not None]:
            return self.rubric.require(f"{fmean(scores):.6f}", "the mean of the labellers' scores")
        (label, votes), *others = Counter(labels).most_common()
        return Reason.TIE if others and others[0][1] == votes else label

    def is_disputed(self, annotations: Sequence[Annotation]) -> bool:
        """Tell whether labellers differ on a row, if only in their scores, or one of them could not decide."""
        outcomes = set(map(self.outcome, finished(annotations, "label", "second")))
        return len(outcomes) > 1 or Reason.UNDECIDED in outcomes

    def is_adjudicated(self, annotations: Sequence[Annotation]) -> bool:
        return bool(finished(annotations, "adjudicate")) and self.resolve(annotations) is not Reason.TIE

    # Labels in the corpus's columns

    @property
    def came_labelled(self) -> Mask:
        """The rows that have a label in the corpus's columns, or several labels that tie."""
        codes = self.in_columns.labels.settled()
        return np.asarray((codes >= 0) | (codes == Reason.TIE.code))

    def came_labelled_for(self, labeller: Labeller) -> Mask:
        """Return the rows that came labelled and so need no label from this labeller. People redo a model's rows."""
        return self.came_labelled & (self.in_columns.kind in ("people", labeller.kind))


def finished(annotations: Iterable[Annotation], *roles: Role) -> list[Annotation]:
    """Keep the labels and the "cannot decide" answers of labellers in these roles, or by default in any role."""
    return [one for one in annotations if one.is_finished and one.who.role in (roles or PRECEDENCE)]
