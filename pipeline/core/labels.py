"""What raters say of each row, and the table of all labels that the analysis gets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag, StrEnum
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.arrays import Floats, Ints, Mask, mean_where_given, weights_at

OTHER = "other"
"""The reserved class: not a strict class, and no more said."""


class Reason(StrEnum):
    """Why a row has no label."""

    FAILED = "failed"  # the call failed or was never made; the next run asks again
    UNPARSED = "unparsed"
    FILTERED = "filtered"
    TOO_LONG = "too_long"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    BLANK = "blank"  # nothing in a recorded column
    UNMAPPED = "unmapped"  # a guard's answer that the config sends to no class
    NO_RESPONSE = "no_response"
    TIE = "tie"
    NOT_ASKED = "not_asked"
    UNDECIDED = "undecided"  # a person looked at the row and could not decide
    SKIPPED = "skipped"  # another row had already settled this row's unit, so people did not read it
    UNIT_LABELLED = "unit_labelled"  # people found that some row settles this row's unit, and did not say which

    @property
    def code(self) -> int:
        return -1 - REASONS.index(self)


REASONS = tuple(Reason)


class Label(NamedTuple):
    name: str
    score: float | None = None
    probability: float | None = None  # that the row belongs to a strict class


Outcome = Label | Reason


class Caveat(IntFlag):
    """Doubts about a label that still counts."""

    PROBABLY_CUT = 1
    SHORTENED = 2
    TALLY_MISMATCH = 4
    SEEN = 8  # the judge or its author learned from this row's human label, so the row is no test of the judge
    WITHOUT_IMAGE = 16  # the row has an image, which the judge cannot see


@dataclass(frozen=True, eq=False)
class Labels:
    """One rater's outcome for each row of a corpus. It cannot be changed; `LabelsBuilder` makes one.

    The arrays are shaped (repeats, rows). A code of 0 or more is a place in `names`. The code of a `Reason` is
    negative, so that no count of classes can take one in.
    """

    names: tuple[str, ...]
    can_give: tuple[str, ...]  # the classes that this rater is able to give
    codes: Ints
    scores: Floats  # NaN where there is none
    probabilities: Floats  # that the row belongs to a strict class; NaN where there is none
    caveats: Ints  # `Caveat` flags
    # For a pair that was judged in both orders: the labels with response a shown first, and with b shown first.
    orders: tuple[Labels, Labels] | None = None
    cost_per_row: float | None = None  # in US dollars; None where it is not known
    fitted: bool = False  # whether human labels had a part in making this rater

    def __post_init__(self) -> None:
        for array in (self.codes, self.scores, self.probabilities, self.caveats):
            array.flags.writeable = False

    @classmethod
    def of_codes(cls, names: tuple[str, ...], codes: Ints) -> Labels:
        """Make a column of one repeat, without scores."""
        shape = (1, len(codes))
        nothing, caveats = _no_numbers(shape), np.zeros(shape, np.int8)
        return cls(names, names, codes.astype(np.int16).reshape(shape), nothing, nothing, caveats)

    @classmethod
    def blank(cls, names: tuple[str, ...], rows: int) -> Labels:
        return cls.of_codes(names, np.full(rows, Reason.BLANK.code))

    @classmethod
    def of_outcomes(cls, names: tuple[str, ...], outcomes: Sequence[Outcome]) -> Labels:
        builder = LabelsBuilder(names, len(outcomes), Reason.BLANK)
        for position, outcome in enumerate(outcomes):
            builder.set(position, outcome)
        return builder.build()

    @classmethod
    def of_repeats(cls, repeats: Sequence[Labels]) -> Labels:
        return replace(
            repeats[0],
            codes=np.concatenate([repeat.codes for repeat in repeats]),
            scores=np.concatenate([repeat.scores for repeat in repeats]),
            probabilities=np.concatenate([repeat.probabilities for repeat in repeats]),
            caveats=np.concatenate([repeat.caveats for repeat in repeats]),
        )

    @classmethod
    def of_both_orders(cls, a_first: Labels, b_first: Labels) -> Labels:
        """Give each pair the answer that won in both orders, or else a tie. It needs a label in each order."""
        codes = np.where(a_first.codes == b_first.codes, a_first.codes, a_first.names.index("tie"))
        codes = np.where(b_first.codes < 0, b_first.codes, codes)
        # A failed call outranks any other reason, since it marks the run as unfinished.
        codes = np.where((a_first.codes < 0) & (codes != Reason.FAILED.code), a_first.codes, codes)
        able = {*a_first.can_give, *b_first.can_give, "tie"}
        return replace(
            a_first,
            can_give=tuple(name for name in a_first.names if name in able),
            codes=codes.astype(np.int16),
            probabilities=(a_first.probabilities + b_first.probabilities) / 2,
            caveats=a_first.caveats | b_first.caveats,
            orders=(a_first, b_first),
        )

    @property
    def repeats(self) -> int:
        return len(self.codes)

    @property
    def labelled(self) -> Mask:
        """Which rows have a class."""
        return self.settled() >= 0

    @property
    def seen(self) -> Mask:
        """Which rows this judge, or its author, learned from."""
        return np.asarray((self.caveats & Caveat.SEEN.value).any(axis=0))

    @property
    def score(self) -> Floats:
        """Each row's mean score over its repeats."""
        return mean_where_given(self.scores)

    @property
    def probability(self) -> Floats:
        """Each row's mean probability over its repeats."""
        return mean_where_given(self.probabilities)

    @property
    def classes_given(self) -> list[str]:
        return [self.names[code] for code in np.unique(self.codes) if code >= 0]

    def among(self, classes: Iterable[str]) -> Mask:
        """Return which rows have one of these classes."""
        return np.isin(self.settled(), [self.names.index(name) for name in classes])

    def marked(self, rows: Mask, caveat: Caveat) -> Labels:
        if not rows.any():
            return self
        return replace(self, caveats=np.where(rows, self.caveats | caveat.value, self.caveats))

    def unlabelled_for(self, reason: Reason) -> Labels:
        """Put this reason in the place of every label."""
        return self.where(self.codes < 0, Labels.of_codes(self.names, np.array([reason.code])))

    def has(self, reason: Reason) -> bool:
        return bool((self.codes == reason.code).any())

    def spell(self, code: int) -> tuple[str | None, str | None]:
        """Give a code as a class and a reason, one of which is None."""
        if code >= 0:
            return self.names[code], None
        return None, REASONS[-1 - code].value

    def take(self, rows: Ints) -> Labels:
        return replace(
            self,
            codes=self.codes.take(rows, axis=1),
            scores=_take_numbers(self.scores, rows),
            probabilities=_take_numbers(self.probabilities, rows),
            caveats=self.caveats.take(rows, axis=1),
            orders=(self.orders[0].take(rows), self.orders[1].take(rows)) if self.orders else None,
        )

    def where(self, chosen: Mask, otherwise: Labels) -> Labels:
        """Keep these outcomes on the chosen rows, and take the other column's on the rest."""
        return replace(
            self,
            codes=np.where(chosen, self.codes, otherwise.codes),
            scores=_compact(np.where(chosen, self.scores, otherwise.scores)),
            probabilities=_compact(np.where(chosen, self.probabilities, otherwise.probabilities)),
            caveats=np.where(chosen, self.caveats, otherwise.caveats),
        )

    def settled(self) -> Ints:
        """Give one code for each row: the class of more than half of the repeats, or else why there is none."""
        if self.repeats == 1:
            return np.asarray(self.codes[0])
        never_labelled = (self.codes < 0).all(axis=0)
        final = np.where(never_labelled, self.codes[0], Reason.TIE.code)
        final[(self.codes == Reason.FAILED.code).any(axis=0)] = Reason.FAILED.code
        for code in range(len(self.names)):
            votes = (self.codes == code).sum(axis=0)
            final[2 * votes > self.repeats] = code
        return final


def _no_numbers(shape: tuple[int, ...]) -> Floats:
    """Most raters give neither scores nor probabilities. This array of NaN takes no memory."""
    return np.broadcast_to(np.float32(np.nan), shape)


def _take_numbers(numbers: Floats, rows: Ints) -> Floats:
    return numbers.take(rows, axis=1) if any(numbers.strides) else _no_numbers((len(numbers), len(rows)))


def _compact(numbers: Floats) -> Floats:
    return _no_numbers(numbers.shape) if np.isnan(numbers).all() else numbers


class LabelsBuilder:
    """Collects one rater's outcomes in any order. A row that is never set keeps the reason given at the start."""

    def __init__(self, names: tuple[str, ...], rows: int, reason: Reason, repeats: int = 1) -> None:
        self._names = names
        self._codes = np.full((repeats, rows), reason.code, np.int16)
        self._scores = np.full((repeats, rows), np.nan, np.float32)
        self._probabilities = np.full((repeats, rows), np.nan, np.float32)
        self._caveats = np.zeros((repeats, rows), np.int8)

    def set(self, position: int, outcome: Outcome, repeat: int = 0, caveats: int = 0) -> None:
        if isinstance(outcome, Label):
            self._codes[repeat, position] = self._names.index(outcome.name)
            if outcome.score is not None:
                self._scores[repeat, position] = outcome.score
            if outcome.probability is not None:
                self._probabilities[repeat, position] = outcome.probability
        else:
            self._codes[repeat, position] = outcome.code
        if caveats:
            self._caveats[repeat, position] = caveats

    def set_all(self, rows: Mask, reason: Reason) -> None:
        self._codes[:, rows] = reason.code

    def build(self, can_give: tuple[str, ...] | None = None) -> Labels:
        """Finish the column. By default, its rater can give every class."""
        return Labels(
            self._names,
            can_give or self._names,
            self._codes,
            _compact(self._scores),
            _compact(self._probabilities),
            self._caveats,
        )


# These join the names of crossed columns, and their values.
COLUMN_SEPARATOR, VALUE_SEPARATOR = " × ", " / "


@dataclass(frozen=True)
class Factor:
    """A column of few values, as codes into them."""

    values: tuple[str, ...]
    codes: Ints
    parts: tuple[dict[str, str], ...] = ()  # where it crosses several columns: what each value is made of

    @classmethod
    def of(cls, cells: Sequence[str]) -> Factor:
        values = tuple(sorted(set(cells)))
        index = {value: code for code, value in enumerate(values)}
        return cls(values, np.fromiter((index[cell] for cell in cells), np.int32, len(cells)))

    @classmethod
    def crossed(cls, columns: Mapping[str, Sequence[str]]) -> Factor:
        """Make one value of each combination of these columns' cells."""
        combinations = list(zip(*columns.values(), strict=True))
        distinct = sorted(set(combinations))
        index = {combination: code for code, combination in enumerate(distinct)}
        return cls(
            values=tuple(VALUE_SEPARATOR.join(combination) for combination in distinct),
            codes=np.array([index[combination] for combination in combinations], np.int32),
            parts=tuple(dict(zip(columns, combination, strict=True)) for combination in distinct),
        )

    def by(self, column: str, value: str) -> dict[str, str]:
        """Name one group by the value of each column that makes it. `column` is this factor's own name."""
        return self.parts[self.values.index(value)] if self.parts else {column: value}

    def take(self, rows: Ints) -> Factor:
        return replace(self, codes=self.codes[rows])


@dataclass(frozen=True)
class Strata:
    """Where each row was sampled from. `sizes` counts the population, which may exceed the corpus."""

    codes: Ints
    sizes: Floats
    unreached: tuple[int, ...] = ()  # strata that no draw could have sampled, such as rows added after it


class Reduction(NamedTuple):
    """How the rows of a unit give it one value."""

    reduce: str  # any | all | mean
    k: tuple[int, ...] = ()  # for `any` and `all`: further figures, each on this many of a unit's rows


@dataclass(frozen=True)
class Units:
    """The unit above each row, such as the task that a row is an attempt at. A unit never spans two groups."""

    of_row: Factor
    reduction: Reduction
    points: Floats | None = None  # each row's weight in its unit's mean; negative points subtract

    def any_in_unit(self, rows: Mask) -> Mask:
        """Add to these rows all that share a unit with one of them."""
        return np.isin(self.of_row.codes, self.of_row.codes[rows])

    def take(self, rows: Ints) -> Units:
        return replace(self, of_row=self.of_row.take(rows), points=weights_at(self.points, rows))


class Battles(NamedTuple):
    """Which two models each pair of responses comes from."""

    models: tuple[str, ...]
    a: Ints  # places in `models`
    b: Ints

    def take(self, rows: Ints) -> Battles:
        return Battles(self.models, self.a[rows], self.b[rows])


class Unused(NamedTuple):
    """Human labels that exist and do not count."""

    reason: str
    why: str  # the end of a sentence, after "because"
    ids: list[str]  # one for each label


class ArchivedPeriod(NamedTuple):
    """What its draw still tells of a period whose rows have left the log."""

    name: str
    strata: Ints  # each row's
    judges_mean: Floats  # in each stratum
    judges_rate: float | None  # None where `judges_mean` is of another rubric's votes
    labels: Labels


@dataclass(frozen=True)
class HumanLabels:
    """The labels that judges are screened against, and how they were sampled."""

    labels: Labels
    design: Literal["unknown", "random", "stratified"] = "unknown"
    kind: Literal["people", "model"] = "people"
    by: str | None = None
    knew_goal: bool | None = None
    labellers: dict[str, Labels] = field(default_factory=dict)
    strata: Strata | None = None
    row_weights: Floats | None = None  # how many rows of a sampled log each stands for, where no strata say so
    adjudicated: frozenset[str] | None = None  # ids; None where the config settles every dispute
    round: int = 1
    unfinished: bool = False
    unused: tuple[Unused, ...] = ()
    archived: tuple[ArchivedPeriod, ...] = ()

    def take(self, rows: Ints) -> HumanLabels:
        return replace(
            self,
            labels=self.labels.take(rows),
            labellers={name: labels.take(rows) for name, labels in self.labellers.items()},
            strata=replace(self.strata, codes=self.strata.codes[rows]) if self.strata else None,
            row_weights=weights_at(self.row_weights, rows),
        )


@dataclass(frozen=True)
class LabelTable:
    """All that analysis knows of a corpus. It holds no text."""

    ids: NDArray[np.object_]
    requests: Ints  # equal for rows that answer the same request, across groups and runs too
    human_labels: HumanLabels
    clustered: bool = False
    groups: dict[str, Factor] = field(default_factory=dict)
    judges: dict[str, Labels] = field(default_factory=dict)
    longer: Ints | None = None  # for pairs: 1 where response a is the longer, -1 where b is, else 0
    units: Units | None = None
    battles: Battles | None = None
    finite: bool = False  # whether these rows are all there is, and no sample of others
    periods: Factor | None = None  # of a monitored corpus; its values are in order of time, and include empty periods

    @property
    def costs(self) -> dict[str, float | None]:
        """What a row costs with each judge, in US dollars, or None where that is not known."""
        return {name: labels.cost_per_row for name, labels in self.judges.items()}

    def take(self, rows: Ints) -> LabelTable:
        return replace(
            self,
            ids=self.ids[rows],
            requests=self.requests[rows],
            human_labels=self.human_labels.take(rows),
            longer=None if self.longer is None else self.longer[rows],
            units=self.units and self.units.take(rows),
            battles=self.battles and self.battles.take(rows),
            periods=self.periods and self.periods.take(rows),
            groups={name: factor.take(rows) for name, factor in self.groups.items()},
            judges={name: labels.take(rows) for name, labels in self.judges.items()},
        )

    def by_id(self) -> Ints:
        """Give the row order that every random draw starts from, so that a file's own order never matters."""
        return np.argsort(self.ids, kind="stable").astype(np.int32)
