"""The record's draws and annotations for one corpus under one rubric, matched to the rows that the corpus has now."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from statistics import fmean
from typing import TypeVar

import numpy as np

from pipeline.core.arrays import Ints, Mask
from pipeline.core.hashing import digest
from pipeline.core.labels import HumanLabels, Label, Labels, LabelsBuilder, Outcome, Reason, Units
from pipeline.core.row import Row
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

WHOLE_RESPONSE = "whole response"
"""The input in which `Ledger.rows` has the response that a row of one sentence is from."""

MIN_SHARE_IN_WHOLE_UNITS = 0.9  # of a draw's rows; not all, since rows with one text may swap keys as ids change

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
    read_rows: Callable[[Mask], Iterable[tuple[int, Row]]]
    units: Units | None = None

    # Draws and rows

    @cached_property
    def draws(self) -> list[Draw]:
        """The draws from this corpus, under its present name or another, oldest first."""
        by_corpus: dict[str, dict[str, Draw]] = defaultdict(dict)
        for draw in self._entries(Draw):
            if draw.period is None and draw.cases is None:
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
        return self.mask(self.drawn)

    @cached_property
    def rows(self) -> dict[int, Row]:
        """The text of the drawn rows, by position."""
        return dict(self.read_rows(self.is_drawn)) if self.drawn else {}

    def mask(self, positions: Iterable[int]) -> Mask:
        rows = np.zeros(len(self.ids), bool)
        rows[list(positions)] = True
        return rows

    def rows_of(self, draw: Draw) -> dict[int, DrawnRow]:
        """Return the rows of one draw that the corpus still has, by position and in the draw's order.

        A row that has joined a drawn unit since counts as drawn with that unit.
        """
        rows = self._as_recorded(draw)
        if self.units is None:
            return rows
        if not self.can_use(draw):
            return {}
        if (in_units := self.unit_draws.get(draw.name)) is not None:
            unit_of = self.units.of_row.codes
            rows = {position: row for position, row in rows.items() if in_units[position]}
            row_of_unit = {unit_of[position]: row for position, row in rows.items()}
            for position in np.flatnonzero(in_units & ~self.mask(rows)).tolist():
                own = {"row": self.keys[position], "id": self.ids[position]}
                rows[position] = row_of_unit[unit_of[position]].model_copy(update=own)
        return {position: row.model_copy(update={"item": self.item_of(position)}) for position, row in rows.items()}

    def strata_in(self, draw: Draw) -> Ints:
        """Return each row's stratum in a draw, or -1 where the draw could not have picked the row."""
        if not self.can_use(draw):
            return np.full(len(self.ids), -1)
        strata = self._strata_as_recorded(draw)
        if self.units is None or draw.name not in self.unit_draws:
            return strata
        # A unit's rows share a stratum, so one that was added or edited since, at -1, takes that of the others.
        of_unit = np.full(len(self.units.of_row.values), -1)
        np.maximum.at(of_unit, self.units.of_row.codes, strata)
        return of_unit[self.units.of_row.codes]

    def _as_recorded(self, draw: Draw) -> dict[int, DrawnRow]:
        return {self.positions[row.row]: row for row in draw.drawn if row.row in self.positions}

    def _strata_as_recorded(self, draw: Draw) -> Ints:
        frame = self.record.frame_of(draw)
        return np.array([frame.get(key, -1) for key in self.short_keys], int)

    def _keys_in_frames(self, draws: Collection[Draw]) -> set[str]:
        return set().union(*map(self.record.frame_of, draws))

    def _shares_most_rows_with(self, draws: Collection[Draw]) -> bool:
        """Recognise a renamed corpus. A few rows in common, such as stock refusals, do not make two corpora one."""
        then, now = set(map(content_of, self._keys_in_frames(draws))), set(map(content_of, self.read_keys()))
        return 2 * len(then & now) > min(len(then), len(now))

    # Units

    @property
    def noun(self) -> str:
        """What is drawn and counted."""
        return "unit" if self.units else "row"

    @property
    def needs_whole_units(self) -> bool:
        """Whether labels on single rows are of no use. They serve a `mean`, but neither `any` nor `all`."""
        return self.units is not None and self.units.reduction.reduce != "mean"

    @property
    def stops_early(self) -> bool:
        """Whether a unit is done once one row settles it. Figures at `k` need every row's label."""
        return self.units is not None and self.needs_whole_units and not self.units.reduction.k

    @cached_property
    def unit_draws(self) -> dict[str, Mask]:
        """The draws that took whole units as the corpus now has them, each with the rows of those units."""
        if self.units is None:
            return {}
        unit_of, found = self.units.of_row.codes, {}
        for draw in self.draws:
            picked, in_frame = self.mask(self._as_recorded(draw)), self._strata_as_recorded(draw) >= 0
            is_mostly_picked = np.bincount(unit_of, picked) > np.bincount(unit_of, in_frame) / 2
            in_units = is_mostly_picked[unit_of]
            drew_units = bool(draw.drawn[0].item)
            if drew_units and (picked & in_units).sum() >= MIN_SHARE_IN_WHOLE_UNITS * picked.sum():
                found[draw.name] = in_units
        return found

    def can_use(self, draw: Draw) -> bool:
        return not self.needs_whole_units or draw.name in self.unit_draws

    def item_of(self, position: int) -> str | None:
        """Name a row's unit without its text, which the record must not hold."""
        return digest(self.units.of_row.values[self.units.of_row.codes[position]])[:12] if self.units else None

    def any_in_unit(self, rows: Mask) -> Mask:
        """Without units, each row is its own."""
        return rows if self.units is None else self.units.any_in_unit(rows)

    def all_in_unit(self, rows: Mask) -> Mask:
        """Keep those of these rows whose unit has no other row."""
        return ~self.any_in_unit(~rows)

    def in_settled_unit(self, labels: Labels) -> Mask:
        """Return the rows of the units that one label settles: a strict one for `any`, and any other for `all`."""
        if self.units is None or not self.needs_whole_units:
            return self.mask([])
        is_strict = labels.among(self.rubric.positive)
        return self.any_in_unit(is_strict if self.units.reduction.reduce == "any" else labels.labelled & ~is_strict)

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
        both_are_named = self._unnamed_wordings.isdisjoint([question.wording, self.question.wording])
        return self.has_rubric(question.rubric) and (both_are_named or question.wording in self._same_wordings)

    @cached_property
    def _unnamed_wordings(self) -> set[str]:
        return {entry.wording for entry in self._entries(UnnamedWording)}

    @cached_property
    def _same_wordings(self) -> set[str]:
        """The present wording, and those that the user has declared the same, directly or through a third."""
        pairs = [entry.wordings for entry in self._entries(Rewording)]
        same = {self.question.wording}
        while linked := {wording for pair in pairs if not same.isdisjoint(pair) for wording in pair} - same:
            same |= linked
        return same

    def _entries(self, kind: type[OfARubric]) -> list[OfARubric]:
        return [entry for entry in self.record.all(kind) if self.has_rubric(entry.rubric)]

    # Annotations

    def recorded(self, asked: Callable[[Question], bool] | None = None) -> list[Annotation]:
        """List the current annotations of drawn rows, usable or not. By default, those of this rubric's question."""
        keys = {row.row for row in chain(self.drawn.values(), *(draw.drawn for draw in self.draws))}
        names = {draw.name for draw in self.draws}
        return [one for one in self.record.current(asked or self.asks) if one.on.row in keys or one.on.draw in names]

    def annotations(self) -> AnnotationsByRow:
        """Return the usable annotations: the row is still in the corpus, and a score is on the present scale."""
        by_row = defaultdict(list)
        for annotation in self.recorded():
            if annotation.on.row in self.positions and annotation.question.scale == self.question.scale:
                by_row[self.positions[annotation.on.row]].append(annotation)
        return dict(by_row)

    def annotations_for(self, labeller: Labeller) -> AnnotationsByRow:
        """Return the annotations that bear on a labeller's work. People redo a model's rows."""
        return {
            position: [one for one in annotations if one.who.kind in ("people", labeller.kind)]
            for position, annotations in self.annotations().items()
        }

    def done_for(self, labeller: Labeller) -> Mask:
        """Return the rows that need no answer from a labeller, since they have one or their unit is settled.

        First labellers share the work. Anyone else goes by their own answers.
        """
        is_first, answers = labeller.role == "label", {}
        for position, annotations in self.annotations_for(labeller).items():
            own = [one for one in annotations if one.who.identity == labeller.identity]
            counted = finished(annotations, "label", "adjudicate") if is_first else finished(own)
            if counted:
                answers[position] = counted
        is_answered, came_labelled = self.mask(answers), self.came_labelled_for(labeller) & is_first
        if not self.stops_early or labeller.role == "adjudicate":
            return is_answered | came_labelled
        labels = self.as_column({position: self.resolve(counted) for position, counted in answers.items()})
        labels = self.in_columns.labels.where(came_labelled & ~labels.labelled, labels)
        return is_answered | came_labelled | self.in_settled_unit(labels)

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

    def as_column(self, outcomes: Mapping[int, Outcome]) -> Labels:
        builder = LabelsBuilder(self.rubric.vocabulary, len(self.ids), Reason.BLANK)
        for position, outcome in outcomes.items():
            builder.set(position, outcome)
        return builder.build()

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
