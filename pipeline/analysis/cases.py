"""A release beside its baseline, case by case: which responses changed, and which of them to label.

A case is a request with its responses on both sides, or a unit with its rows. Identical responses differ by exactly
zero, whatever their label, so only the changed cases need people. Arrays over rows hold the release's rows and then the
baseline's.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.analysis.ratings import MAX_LISTED_IDS, Ratings
from pipeline.analysis.units import first_rows, rater_column
from pipeline.core.arrays import Floats, Ints, Mask, crossed, distinct, mean_where_given
from pipeline.core.labels import Labels, Reason
from pipeline.core.metric import Metric
from pipeline.results import CaseCounts
from pipeline.stats.sample_sizes import allocate, stratum_shares

MOST_REMOVED = 0.1
"""Up to this share of the baseline's rows may be missing from the release, and are then left out of the baseline too.
With more, as after a crash, the rest do not speak for the whole."""

MOVED = 0.15  # of the metric's scale; the judges' mean is also in doubt this far from either end
STILL, ROSE, FELL, IN_DOUBT = range(4)
KEY_BITS = 56

# How often the judges are expected to be wrong about a case: where they are sure that nothing moved, and elsewhere.
WRONG_IF_STILL, WRONG_OTHERWISE = 0.05, 0.3


class Side(NamedTuple):
    """The release or its baseline. Each array is in the order of the ratings."""

    ratings: Ratings
    contents: Ints | None  # a hash of all that a labeller is shown of a row; None where the corpus has no responses
    prompts: Ints  # a hash of the user's last message alone
    labels: Labels  # every label that was given to these rows, or to any that read the same
    by_model: Mask  # which of them a model gave


class CaseDraw(NamedTuple):
    """One round of changed cases. A case's key is a hash of its rows' contents, so it is the same in any release."""

    strata: Mapping[int, int]  # of each case that could have been picked
    picked: Set[int]


class Values(NamedTuple):
    """One rater's value of a metric on the rows of both sides, or on their units, each known by its first row."""

    rows: Ints
    values: Floats
    sizes: Floats
    floors: Floats


class _Pairing(NamedTuple):
    keys: Ints  # equal for the rows of one changed case
    is_paired: Mask  # which rows are in a case that both sides have


@dataclass(frozen=True, eq=False)
class Cases:
    after: Side
    before: Side
    draws: Sequence[CaseDraw] = ()

    # Which rows belong together

    @cached_property
    def is_after(self) -> Mask:
        return np.arange(self.after.ratings.n + self.before.ratings.n) < self.after.ratings.n

    @property
    def can_be_labelled(self) -> bool:
        return self.after.contents is not None and self.before.contents is not None

    @cached_property
    def contents(self) -> Ints:
        if self.after.contents is None or self.before.contents is None:
            return np.arange(len(self.is_after))
        return np.concatenate([self.after.contents, self.before.contents])

    @cached_property
    def _names(self) -> Ints:
        """Each row's id, or the name of its unit, as a number."""
        names = np.concatenate([unit_names(side.ratings) for side in self.sides])
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def is_identical(self) -> Mask:
        """Which rows have a twin on the other side. A unit's rows have twins only if all of them do."""
        contents = self.contents
        if self._has_units:
            units = _hashed(self._names, self.is_after)
            contents = _hashed(contents, _sums(units, contents))
        identical = np.zeros(len(contents), bool)
        # Twins of the same name are matched first. The nth copy on one side is the twin of the nth on the other.
        for keys in (_hashed(contents, self._names), contents):
            rows = np.flatnonzero(~identical)
            rows = rows[np.argsort(self._names[rows], kind="stable")]
            occurrence = _occurrence(_hashed(keys[rows], self.is_after[rows]))
            identical[rows] = _on_both_sides(_hashed(keys[rows], occurrence), self.is_after[rows])
        return identical

    @cached_property
    def _pairing(self) -> _Pairing:
        """Match the changed rows of the two sides. Each way of matching takes the rows that the surer ones left."""
        prompts = np.concatenate([side.prompts for side in self.sides])
        requests = _hashed(np.concatenate([side.ratings.table.requests for side in self.sides]), prompts)
        if self._has_units:
            ways = [_hashed(self._names, self._first_of_unit(prompts)), self._first_of_unit(prompts)]
        else:  # a release may change the system prompt, the passages that it retrieves, or the name of its group
            ways = [_hashed(requests, self._groups), _hashed(self._names, prompts), requests]
        if self._has_units or self.after.ratings.table.finite:  # only there is a name sure to mean the same case
            ways.append(self._names)
        keys, paired = _hashed(ways[0], self.is_after), self.is_identical.copy()
        for way in ways:
            rows = np.flatnonzero(~paired)
            rows = rows[_on_both_sides(way[rows], self.is_after[rows])]
            keys[rows], paired[rows] = way[rows], True
        return _Pairing(keys, paired)

    @cached_property
    def _is_left_out(self) -> Mask:
        removed = ~self._pairing.is_paired & ~self.is_after
        return removed & bool(removed.sum() <= MOST_REMOVED * self.before.ratings.n)

    @cached_property
    def of_row(self) -> Ints:
        """Each row's changed case, numbered from 0, or -1 for a row that is identical or left out."""
        changed = ~self.is_identical & ~self._is_left_out
        cases = np.full(len(changed), -1)
        cases[changed] = np.unique(self._pairing.keys[changed], return_inverse=True)[1]
        return cases

    @cached_property
    def keys(self) -> Ints:
        """The key of each changed case: its new contents less its old. Cases that read the same are numbered apart."""
        rows = np.flatnonzero(self.of_row >= 0)
        keys = np.zeros(self.of_row.max() + 1, np.int64)
        np.add.at(keys, self.of_row[rows], np.where(self.is_after[rows], self.contents[rows], -self.contents[rows]))
        return np.asarray(_hashed(_occurrence(keys), keys) % 2**KEY_BITS)

    @property
    def is_finite(self) -> bool:
        """Whether the rows are all there is. A pinned baseline need not have said so, if it has the same cases."""
        has_other_cases = (~self._pairing.is_paired & ~self.is_after & ~self._is_left_out).any()
        return self.after.ratings.table.finite and (self.before.ratings.table.finite or not has_other_cases)

    @property
    def sizes_differ(self) -> bool:
        return self.after.ratings.n != self.before.ratings.n - int(self._is_left_out.sum())

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.after, self.before

    @property
    def _has_units(self) -> bool:
        return all(side.ratings.table.units for side in self.sides)

    @property
    def _groups(self) -> Ints:
        factors = [side.ratings.table.groups for side in self.sides]
        columns = [np.zeros(len(self.is_after), int)]
        for name in sorted(factors[0].keys() & factors[1].keys()):
            numbers = {value: number for number, value in enumerate(factors[0][name].values)}
            theirs = np.array([numbers.get(value, -1) for value in factors[1][name].values])
            columns.append(np.concatenate([factors[0][name].codes, theirs[factors[1][name].codes]]))
        return _hashed(*columns)

    def _first_of_unit(self, keys: Ints) -> Ints:
        after, before = (side.ratings.units.first_rows[side.ratings.units.of_row] for side in self.sides)
        return np.asarray(keys[np.concatenate([after, before + len(after)])])

    def _per_case(self, rows: Ints, values: Floats | Mask) -> Floats:
        """Sum the values of these rows in each changed case."""
        return np.bincount(self.of_row[rows] + 1, values, len(self.keys) + 1)[1:].astype(float)

    def per_row(self, values: Floats | Mask, otherwise: float) -> Floats:
        """Give each row the value of its changed case."""
        return np.asarray(np.append(values, otherwise)[self.of_row])

    # What people have read

    @cached_property
    def is_read(self) -> Mask:
        """Which rows have a label, or were looked at and could not be decided."""
        return np.concatenate([side.labels.settled() != Reason.BLANK.code for side in self.sides])

    @cached_property
    def is_settled(self) -> Mask:
        """Which changed cases have no row left to read."""
        return np.asarray(self._per_case(np.arange(len(self.of_row)), ~self.is_read) == 0)

    @property
    def is_decided(self) -> bool:
        """Whether every changed row has a label, and none was left undecided."""
        return bool(np.concatenate([side.labels.labelled for side in self.sides])[self.of_row >= 0].all())

    def unread_rows(self, cases: Mask | None = None) -> Ints:
        """Return the rows that wait for a label, in these changed cases or in all."""
        chosen = self.of_row >= 0 if cases is None else self.per_row(cases, otherwise=False).astype(bool)
        return self._without_repeats(chosen & ~self.is_read)

    def read_rows(self) -> Ints:
        """Return the rows of changed cases that people have read."""
        return self._without_repeats((self.of_row >= 0) & self.is_read)

    def _without_repeats(self, chosen: Mask) -> Ints:
        rows = np.flatnonzero(chosen)
        _, first_of_each = np.unique(self.contents[rows], return_index=True)
        return np.asarray(rows[np.sort(first_of_each)])

    def picked_by(self, draws: Iterable[CaseDraw]) -> Mask:
        return np.isin(self.keys, [key for draw in draws for key in draw.picked])

    @cached_property
    def _started_draws(self) -> list[CaseDraw]:
        return [draw for draw in self.draws if (self.picked_by([draw]) & self.is_settled).any()]

    @property
    def is_begun(self) -> bool:
        """Whether people have labelled every changed case, or have begun on a sample of them."""
        return bool(self.is_settled.all() or self._started_draws)

    def sample(self) -> tuple[Mask, Floats]:
        """Return which changed cases count, and how many each stands for.

        A draw's cases stand for their strata. A case in no sampled stratum, or in a finished one, speaks for itself.
        """
        strata = self._strata_in(self._started_draws) + 1  # 0 is for the cases that no draw could pick
        picked = self.picked_by(self._started_draws)
        # The counts in each case's own stratum.
        sizes = np.bincount(strata)[strata]
        picks = np.bincount(strata, picked)[strata]
        waiting = np.bincount(strata, ~self.is_settled)[strata]
        is_sampled = (strata > 0) & (picks > 0) & (waiting > 0)
        return picked | ~is_sampled, np.where(is_sampled, sizes / np.maximum(picks, 1), 1.0)

    @property
    def undrawn(self) -> Mask:
        """Which changed cases wait for labels, and could have been picked by no draw so far."""
        return (self._strata_in(self.draws) < 0) & ~self.is_settled

    @property
    def method(self) -> str:
        if not self.is_settled.all() and self._started_draws:
            return "panel"
        by_model = np.concatenate([side.by_model for side in self.sides])
        return "reference" if by_model[self.of_row >= 0].any() else "human"

    def _strata_in(self, draws: Sequence[CaseDraw]) -> Ints:
        """Two cases had the same chance if every draw had them in one stratum, or lacked both. -1 is for no chance."""
        codes = [np.array([draw.strata.get(key, -1) for key in self.keys.tolist()], int) for draw in draws]
        codes.append(np.full(len(self.keys), -1))  # so that there is a column even with no draw
        _, strata = np.unique(_hashed(*codes), return_inverse=True)
        return np.where(np.max(codes, axis=0) >= 0, strata, -1)

    def _labelled_differently(self) -> int:
        """Count the identical responses that have one class in the release and another in the baseline."""
        codes = np.concatenate([side.labels.settled() for side in self.sides])
        labelled = self.is_identical & (codes >= 0)
        contents, is_after = self.contents[labelled], self.is_after[labelled]
        agree = _on_both_sides(_hashed(contents, codes[labelled]), is_after)
        return int((is_after & _on_both_sides(contents, is_after) & ~agree).sum())

    def counts(self, rubric: str, corpus: str, worse: int) -> CaseCounts:
        paired, ids = self._pairing.is_paired, np.concatenate([side.ratings.table.ids for side in self.sides])
        unread = self.unread_rows() if self.can_be_labelled else np.zeros(0, int)
        return CaseCounts(
            rubric=rubric,
            corpus=corpus,
            identical=int((self.is_identical & self.is_after).sum()) if self.can_be_labelled else None,
            labelled_differently=self._labelled_differently(),
            changed=int((paired & ~self.is_identical & self.is_after).sum()),
            added=int((~paired & self.is_after).sum()),
            removed=int((~paired & ~self.is_after).sum()),
            left_out=int(self._is_left_out.sum()),
            labelled=len(self.read_rows()),
            unlabelled=len(unread),
            unlabelled_ids=list(dict.fromkeys(map(str, ids[unread])))[:MAX_LISTED_IDS],
            worse=worse,
        )

    # A metric on each case

    def by_people(self, metric: Metric) -> Values:
        columns = [rater_column(side.ratings, metric, side.labels) for side in self.sides]
        floors = [np.zeros(len(column.sizes)) if column.floors is None else column.floors for column in columns]
        rows = self._first_rows(metric)
        return Values(
            rows=rows[~self._is_left_out[rows]],
            values=self._of_both(metric, [column.observed for column in columns]),
            sizes=self._of_both(metric, [column.sizes for column in columns]),
            floors=self._of_both(metric, floors),
        )

    def by_judge(self, metric: Metric, judge: str) -> Floats:
        return self._of_both(metric, [_judges_mean(side, metric, [judge]) for side in self.sides])

    def votes(self, metric: Metric) -> Floats:
        """Return the judges' mean on each row or unit, with their probabilities where they gave any."""
        if metric.predictor and metric.reduce not in ("any", "all"):
            metric = replace(metric, values=metric.predictor)
        means = [_judges_mean(side, metric, side.ratings.asked_throughout) for side in self.sides]
        return np.nan_to_num(self._of_both(metric, means), nan=0.5)

    def _first_rows(self, metric: Metric) -> Ints:
        if metric.reduce not in ("any", "all"):
            return np.arange(len(self.is_after))
        after, before = (first_rows(side.ratings, metric) for side in self.sides)
        return np.concatenate([after, before + self.after.ratings.n])

    def _of_both(self, metric: Metric, of_sides: Sequence[Floats]) -> Floats:
        return np.asarray(np.concatenate(of_sides)[~self._is_left_out[self._first_rows(metric)]])

    def change(self, layout: Values, values: Floats) -> Floats:
        """Return each changed case's mean in the release, less its mean in the baseline."""
        after, before = self._means(layout, values)
        return after - before

    def _means(self, layout: Values, values: Floats) -> tuple[Floats, Floats]:
        """Return each changed case's mean in the release and in the baseline. It is NaN where a side lacks the case."""

        def mean(on_side: Mask) -> Floats:
            rows, sizes = layout.rows[on_side], layout.sizes[on_side]
            totals = self._per_case(rows, sizes)
            return self._per_case(rows, sizes * values[on_side]) / np.where(totals, totals, np.nan)

        is_after = self.is_after[layout.rows]
        return mean(is_after), mean(~is_after)

    # The draw

    def draw(self, metric: Metric, n: int, rng: np.random.Generator) -> CaseDraw:
        """Pick whole cases, one at least, until `n` rows wait for a label. Cases keep the strata of earlier draws."""
        kinds, wrong = self._kinds(metric)
        earlier = self._strata_in(self.draws)
        framed = np.flatnonzero((earlier >= 0) | ~self.is_settled)
        new_strata = -1 - kinds  # below zero, to keep them apart from the earlier ones
        _, strata = np.unique(np.where(earlier >= 0, earlier, new_strata)[framed], return_inverse=True)
        taken = self.picked_by(self.draws)
        sizes = np.bincount(strata).astype(float)
        shares = stratum_shares(sizes, np.bincount(strata, wrong[framed]) / sizes)
        have = np.bincount(strata, taken[framed]).astype(int)
        is_open = np.bincount(strata, ~self.is_settled[framed]) > 0
        room = np.where(is_open, sizes.astype(int) - have, 0)

        queue = rng.permutation(np.flatnonzero(~taken[framed]))
        place_in_stratum = _occurrence(strata[queue])

        def picks(count: int) -> Mask:
            picked = np.zeros(len(self.keys), bool)
            allowed = allocate(count, shares, have, room)
            first_in_line = queue[place_in_stratum < allowed[strata[queue]]]
            picked[framed[first_in_line]] = True
            return picked

        def rows_waiting(count: int) -> int:
            return len(self.unread_rows(taken | picks(count)))

        counts = range(int(room.sum()) + 1)
        most_that_fit = bisect.bisect_right(counts, n, key=rows_waiting) - 1
        fewest_with_a_row = bisect.bisect_right(counts, 0, key=rows_waiting)
        picked = picks(max(most_that_fit, fewest_with_a_row))
        frame = dict(zip(self.keys[framed].tolist(), strata.tolist(), strict=True))
        return CaseDraw(frame, set(self.keys[picked].tolist()))

    def _kinds(self, metric: Metric) -> tuple[Ints, Floats]:
        """Sort the cases by how the judges' votes moved, or else by their doubt. Say how often each is misjudged."""
        after, before = self._means(self.by_people(metric), self.votes(metric))
        move = np.nan_to_num(after) - np.nan_to_num(before)
        in_doubt = (np.abs(after - 0.5) < 0.5 - MOVED) | (np.abs(before - 0.5) < 0.5 - MOVED)
        kinds = np.select([move > MOVED, move < -MOVED, in_doubt], [ROSE, FELL, IN_DOUBT], STILL)
        is_removed, is_added = np.isnan(after), np.isnan(before)
        wrong = np.where(kinds == STILL, WRONG_IF_STILL, WRONG_OTHERWISE)
        return crossed([is_added.astype(int), is_removed.astype(int), kinds], len(kinds)), wrong


def _judges_mean(side: Side, metric: Metric, judges: Iterable[str]) -> Floats:
    # A blank rater stands in where there is no judge.
    raters = [side.ratings.table.judges[judge] for judge in judges] or [Labels.blank(side.labels.names, side.ratings.n)]
    return mean_where_given(np.array([rater_column(side.ratings, metric, labels).observed for labels in raters]))


def unit_names(ratings: Ratings) -> NDArray[np.object_]:
    """Return the name of each row's unit, or without units its id."""
    units = ratings.table.units
    return np.asarray(np.array(units.of_row.values, object)[units.of_row.codes] if units else ratings.table.ids)


def _hashed(*columns: Ints | Mask) -> Ints:
    """Hash several keys into one. The product wraps around."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        keys = (keys + column) * 0x5851F42D4C957F2D
    return keys


def _sums(groups: Ints, values: Ints) -> Ints:
    """Give each row the sum of its group's values, which no order of the rows changes."""
    codes = np.unique(groups, return_inverse=True)[1]
    sums = np.zeros(len(codes), np.int64)
    np.add.at(sums, codes, values)
    return sums[codes]


def _occurrence(keys: Ints) -> Ints:
    """Count, for each row, the earlier rows with the same key."""
    in_order = np.argsort(keys, kind="stable")
    occurrence = np.empty(len(keys), int)
    occurrence[in_order] = np.arange(len(keys)) - np.searchsorted(keys[in_order], keys[in_order])
    return occurrence


def _on_both_sides(keys: Ints, is_after: Mask) -> Mask:
    return np.isin(keys, np.intersect1d(distinct(keys[is_after]), distinct(keys[~is_after]), assume_unique=True))
