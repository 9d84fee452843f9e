"""Labels on a monitored corpus, where each period has a draw of its own and none is a further round.

These draws know a row by its key in the log, which is a number. So a year of rows is matched without reading its text.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from pipeline.analysis.alarms import RECENT
from pipeline.analysis.monitor import MOST_NEW_ROWS, judges_rate
from pipeline.analysis.ratings import MIN_GROUP_LABELS, Ratings
from pipeline.core.arrays import Ints, Mask, crossed
from pipeline.core.labels import ArchivedPeriod, HumanLabels, LabelsBuilder, LabelTable, Reason, Strata
from pipeline.core.periods import are_of_one_kind
from pipeline.corpus.log import Log
from pipeline.errors import InputError
from pipeline.human.draw import draw_rows
from pipeline.human.ledger import Ledger, finished
from pipeline.human.record import Draw, Labeller, Record
from pipeline.human.row_keys import key_as_number, number_as_key, pack_frame, unpack_numbers
from pipeline.stats.sample_sizes import allocate

LEAST_LABELS = 30
"""A draw reaches back into as many periods without one as can each get this many labels."""


def drawn_keys(record: Record) -> set[int]:
    """Return the keys of all rows that were drawn from a log."""
    return {key_as_number(row.row) for draw in record.all(Draw) if draw.period for row in draw.drawn}


@dataclass(frozen=True, eq=False, kw_only=True)
class LogLedger(Ledger):
    """The ledger of a monitored corpus. Draws from before it was monitored are matched as in any other ledger."""

    log: Log

    @cached_property
    def draws(self) -> list[Draw]:
        by_name = {draw.name: draw for draw in self._entries(Draw) if draw.period}
        former_names = {draw.corpus for draw in by_name.values() if (self._find_drawn(draw) >= 0).any()}
        of_periods = [draw for draw in by_name.values() if draw.corpus in (self.corpus, *former_names)]
        return [*self._before_monitoring.draws, *of_periods]

    @cached_property
    def positions(self) -> dict[str, int]:
        """Only of the rows that were drawn."""
        positions: dict[str, int] = {}
        for draw in self.draws:
            keys = [row.row for row in draw.drawn]
            found = (
                self._find_drawn(draw)
                if draw.period
                else [self._before_monitoring.positions.get(key, -1) for key in keys]
            )
            positions |= {key: int(at) for key, at in zip(keys, found, strict=True) if at >= 0}
        return positions

    def frame_rows(self, draw: Draw) -> tuple[Ints, Ints]:
        """Return the positions of the rows that a draw could have picked, and their strata in it."""
        if draw.period:
            keys, strata = self.numbered_frame(draw)
            positions = self._find(keys)
        else:
            strata = self._before_monitoring.strata_in(draw)
            positions = np.where(strata >= 0, np.arange(len(strata)), -1)
        return positions[positions >= 0], strata[positions >= 0]

    def numbered_frame(self, draw: Draw) -> tuple[Ints, Ints]:
        try:
            return unpack_numbers(draw.frame)
        except ValueError:
            raise self.record.damaged(draw) from None

    def reached_by(self, draws: Sequence[Draw]) -> Ints:
        """Return a code for each row's strata in all these draws together, which is 0 where none could pick it."""
        codes, next_code = np.zeros(len(self.ids), int), 1
        for draw in draws:
            rows, strata = self.frame_rows(draw)
            within = crossed([codes[rows], strata], len(rows))
            codes[rows] = next_code + within
            next_code += int(within.max(initial=-1)) + 1
        return codes

    def in_period(self, code: int) -> "_PeriodLedger":
        in_period = self.log.periods.codes == code
        rows = np.flatnonzero(in_period)
        draws = [draw for draw in self.draws if draw.period and in_period[self.frame_rows(draw)[0]].any()]
        keys = [number_as_key(key) for key in self.log.keys[rows].tolist()]
        of_all_rows = _PeriodLedger(**self._as_a_ledger, draws=draws)
        ids, in_columns = [self.ids[row] for row in rows.tolist()], self.in_columns.take(rows)
        return replace(of_all_rows, ids=ids, read_keys=lambda: keys, in_columns=in_columns)

    @property
    def _as_a_ledger(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(Ledger)}

    @cached_property
    def _before_monitoring(self) -> Ledger:
        return Ledger(**self._as_a_ledger)

    @cached_property
    def _by_key(self) -> Ints:
        return np.argsort(self.log.keys)

    def _find(self, keys: Ints) -> Ints:
        """Return the position of the row that has each key, or -1."""
        places = np.searchsorted(self.log.keys, keys, sorter=self._by_key)
        positions = self._by_key[np.minimum(places, len(self._by_key) - 1)]
        return np.where(self.log.keys[positions] == keys, positions, -1)

    def _find_drawn(self, draw: Draw) -> Ints:
        return self._find(np.array([key_as_number(row.row) for row in draw.drawn]))


@dataclass(frozen=True, eq=False)
class _PeriodLedger(Ledger):
    """One period, taken as a corpus of its own."""

    draws: list[Draw] = field(default_factory=list)

    @cached_property
    def keys(self) -> list[str]:
        return self.read_keys()


# Drawing


def draw_periods(ledgers: Sequence[LogLedger], table: LabelTable, labeller: Labeller, n: int, seed: int) -> list[Draw]:
    """Draw `n` rows in all from the periods that are due. `table` has the judges' votes."""
    log, record, draws = ledgers[0].log, ledgers[0].record, []
    for code, labels in _labels_by_period(ledgers, labeller, n).items():
        own = table.take(np.flatnonzero(log.periods.codes == code))
        votes = cache(partial(Ratings.of, own, ledgers[0].rubric))
        own_seed = seed + int(log.keys[log.periods.codes == code].min())
        for draw in draw_rows([ledger.in_period(code) for ledger in ledgers], own, votes, labeller, labels, own_seed):
            # Stored whole, and not as a difference from another, a frame can be read as numbers.
            frame = pack_frame(record.frame_of(draw), {})
            rate = judges_rate(votes()) if draw.rubric == ledgers[0].rubric.name else None
            of_period = {"period": log.periods.values[code], "n": n, "frame": frame, "judges_rate": rate}
            draws.append(draw.model_copy(update=of_period))
    return draws


def last_period_is_due(ledgers: Sequence[LogLedger]) -> bool:
    """Tell whether too many of the last period's rows came after its draws, if it has any."""
    in_last = ledgers[0].log.periods.codes == len(ledgers[0].log.periods.values) - 1
    return bool(_new_rows(ledgers, _reached_rows(ledgers))[in_last].mean() > MOST_NEW_ROWS)


def _reached_rows(ledgers: Sequence[LogLedger]) -> list[Mask]:
    """Return, for each rubric, the rows that one of its draws could have picked."""
    return [ledger.reached_by(ledger.draws) > 0 for ledger in ledgers]


def _new_rows(ledgers: Sequence[LogLedger], reached: Sequence[Mask]) -> Mask:
    """Return the rows that have no label under some rubric, and that none of its draws could have picked."""
    by_rubric = [~own & ~ledger.came_labelled for ledger, own in zip(ledgers, reached, strict=True)]
    return np.asarray(np.logical_or.reduce(by_rubric))


def _labels_by_period(ledgers: Sequence[LogLedger], labeller: Labeller, n: int) -> dict[int, int]:
    """Share a draw among the periods that are due, by their numbers of new rows. If none is, the last gets more."""
    periods = ledgers[0].log.periods

    def in_each_period(counted: Mask) -> Ints:
        return np.bincount(periods.codes[counted], minlength=len(periods.values))

    is_done = np.logical_and.reduce([ledger.is_drawn | ledger.came_labelled_for(labeller) for ledger in ledgers])
    room = in_each_period(~is_done)
    if not room.any():
        raise InputError(f"Every row of '{ledgers[0].corpus}' is drawn or has a human label. Wait for more rows.")
    rows = np.bincount(periods.codes, minlength=len(periods.values))
    reached = _reached_rows(ledgers)
    new = in_each_period(_new_rows(ledgers, reached))
    is_reached = np.logical_and.reduce(reached)
    is_served = (in_each_period(is_reached) > 0) | (new == 0)  # by a draw, or by labels on every row
    due = list(_due_periods(rows, np.minimum(new, room), is_served, n))
    if not due:
        return {int(np.flatnonzero(room)[-1]): n}

    # Without a minimum, a period that has just begun would get too few labels to be checked.
    minimums = np.where(is_served, 0, np.minimum(room, MIN_GROUP_LABELS))[due]
    if minimums.sum() > n:
        minimums[:] = 0
    labels = minimums + allocate(n - int(minimums.sum()), new[due] / new[due].sum(), minimums, room[due] - minimums)
    return {code: count for code, count in sorted(zip(due, labels.tolist(), strict=True)) if count}


def _due_periods(rows: Ints, new: Ints, is_served: Mask, n: int) -> Iterator[int]:
    """Yield the latest periods that need a draw, back to one that has had some, and the recent ones with late rows."""
    usual_rows = float(np.median(rows[rows > 0]))
    # Half a period short, so that periods a little smaller than usual do not bring in one more.
    rows_to_reach = (max(n // LEAST_LABELS, 1) - 0.5) * usual_rows
    reached, reaches_back = 0, True
    for code in reversed(np.flatnonzero(rows).tolist()):
        is_recent = code >= len(rows) - RECENT
        has_late_rows = is_served[code] and new[code] > 0
        lacks_a_draw = new[code] > MOST_NEW_ROWS * rows[code]
        if (has_late_rows and is_recent) or (lacks_a_draw and reaches_back):
            yield code
            reached += new[code]
        if reached >= rows_to_reach or (is_served[code] and reached):
            reaches_back = False


# The labels that count


def over_time(ledger: LogLedger, labels: HumanLabels, started: Sequence[Draw], in_columns: Mask) -> HumanLabels:
    """Return the labels with strata that keep the periods apart, and with the periods that have left the log."""
    log, declared, reached = ledger.log, ledger.in_columns.strata, ledger.reached_by(started)
    labels = replace(labels, round=1, archived=tuple(_archived_periods(ledger, reached > 0, labels.kind)))
    if labels.design == "unknown" and in_columns.any():
        return replace(labels, row_weights=log.sizes)
    # Labels that were not drawn at random count only for their own rows.
    stands_alone = in_columns & ~ledger.is_drawn & (ledger.in_columns.design == "unknown")
    # Those have code 0. Then come each period's rows that no draw reached, and then the draws' strata.
    combined = np.where(reached > 0, len(log.periods.values) + reached, 1 + log.periods.codes)
    combined[stands_alone] = 0
    sizes = log.sizes
    if declared:
        combined = combined * len(declared.sizes) + declared.codes
        rows_present = np.maximum(np.bincount(declared.codes, minlength=len(declared.sizes)), 1)
        sizes = (declared.sizes / rows_present)[declared.codes] * (1 if sizes is None else sizes)
    is_used = np.bincount(combined) > 0
    codes = (np.cumsum(is_used) - 1).astype(np.int32)[combined]  # numbered with no gaps, and with no sort
    unreached = np.flatnonzero(np.bincount(codes[(reached == 0) & ~stands_alone]))
    return replace(labels, strata=Strata(codes, np.maximum(np.bincount(codes, sizes), 1.0), tuple(unreached.tolist())))


def _archived_periods(ledger: LogLedger, is_reached: Mask, kind: str) -> Iterator[ArchivedPeriod]:
    """Yield the periods whose labelled rows have left the log, wholly or in part, each as its last draw saw it."""
    annotations = defaultdict(list)
    for annotation in finished(ledger.recorded()):
        if annotation.who.kind == kind and annotation.question.scale == ledger.question.scale:
            annotations[annotation.on.row].append(annotation)
    periods = ledger.log.periods
    rows, new = np.bincount(periods.codes), np.bincount(periods.codes, ~is_reached)
    # A period whose rows were replaced is still in the log. Its new rows count, and not the old draw.
    rewritten = {periods.values[code] for code in np.flatnonzero(new > MOST_NEW_ROWS * rows)}
    last_draws = {}
    labelled: dict[str, list[str]] = defaultdict(list)
    for draw in ledger.draws:
        keys = [row.row for row in draw.drawn if row.row in annotations]
        if keys and draw.period and are_of_one_kind(draw.period, periods.values[0]):  # `every` may have changed since
            last_draws[draw.period] = draw
            labelled[draw.period] += keys
    for period, draw in sorted(last_draws.items()):
        if period in rewritten or all(key in ledger.positions for key in labelled[period]):
            continue
        frame, strata = ledger.numbered_frame(draw)
        builder = LabelsBuilder(ledger.rubric.vocabulary, len(frame), Reason.BLANK)
        for key in labelled[period]:
            for place in np.flatnonzero(frame == key_as_number(key)).tolist():
                builder.set(place, ledger.resolve(annotations[key]))
        yield ArchivedPeriod(period, strata, np.array(draw.expected), draw.judges_rate, builder.build())
