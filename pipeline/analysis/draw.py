"""The design of a draw: which strata the rows are sorted into, and how many labels each gets in a round."""

from typing import NamedTuple

import numpy as np

from pipeline.analysis.panel import RaterValues
from pipeline.analysis.ratings import MAX_COMPARED_GROUPS, MIN_GROUP_LABELS, Ratings, UnitIndex
from pipeline.analysis.units import on_units, unit_ratings
from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.labels import LabelTable
from pipeline.core.metric import STRICT, UNIT
from pipeline.stats.bradley_terry import leverages
from pipeline.stats.sample_sizes import FIRST_LABELS, allocate, stratum_shares

VOTE_CUTS = (0.15, 0.4, 0.6, 0.85)
LACKS_A_VOTE = len(VOTE_CUTS) + 1  # the band of the rows that some judge left unlabelled
BANDS = LACKS_A_VOTE + 1
LABELS_PER_STRATUM = 5
HIGH_LEVERAGE = 1.5  # times the median
LEAST_PLANNED_LABELS = 50  # strata outlast the first round, so a tiny one must not make them coarse


class Design(NamedTuple):
    """The strata of a draw. They are fixed in its first round, whatever happens to the judges later."""

    codes: Ints  # each row's stratum
    sizes: Floats
    expected: Floats  # the judges' mean in each stratum
    groups: Ints  # for each stratum, which of the groups to be compared it lies in
    units: Ints | None = None  # each row's unit, numbered from 0, where whole units are drawn; `sizes` then count units


def design_draw(ratings: Ratings, n: int) -> Design:
    """Return the strata for a first round of `n` labels: the judges' mean, crossed with the groups to be compared.

    Strata that the corpus declares are kept. With units, `n` counts units, and a unit's rows share a stratum.
    """
    if ratings.table.units is None:
        return design_by_votes(ratings, RaterValues.of(ratings, ratings.metrics[STRICT]), n)
    units = ratings.units
    design = design_by_votes(ratings.take(units.first_rows), _unit_votes(ratings), n)
    return design._replace(codes=design.codes[units.of_row], units=units.of_row)


def _unit_votes(ratings: Ratings) -> RaterValues:
    metric = ratings.metrics[UNIT]
    if metric.reduce != "mean":
        units = unit_ratings(ratings, metric)
        return RaterValues.of(units, on_units(metric))
    index, rows = ratings.units, RaterValues.of(ratings, metric)
    judges_mean = index.total(rows.judges_mean) / index.sizes
    return RaterValues(judges_mean, judges_mean[np.newaxis], judges_mean, index.total(rows.lacks_a_vote) == index.sizes)


def design_by_votes(ratings: Ratings, votes: RaterValues, n: int) -> Design:
    """Return the same, where the judges' votes are at hand already."""
    declared = ratings.table.human_labels.strata
    if declared is not None:
        expected = _mean_by(declared.codes, votes.judges_mean, len(declared.sizes))
        return Design(declared.codes, declared.sizes, expected, np.zeros(len(declared.sizes), int))

    group_of_row = compared_groups(ratings.table, n)
    group_count = int(group_of_row.max()) + 1
    most_bands = max(1, max(n, LEAST_PLANNED_LABELS) // (group_count * LABELS_PER_STRATUM))
    cells = group_of_row * BANDS + _merged_bands(_bands(votes), group_of_row, most_bands)

    rows_in_cell = np.bincount(cells)
    filled = np.flatnonzero(rows_in_cell)
    codes = np.searchsorted(filled, cells)
    return Design(
        codes=codes,
        sizes=rows_in_cell[filled].astype(float),
        expected=_mean_by(codes, votes.judges_mean, len(filled)),
        groups=filled // BANDS,
    )


def draw_round(design: Design, taken: Mask, n: int, rng: np.random.Generator) -> Ints:
    """Return up to `n` more rows, or the rows of `n` more units, shuffled with each unit's rows together.

    `taken` marks the rows that are already drawn or labelled.
    """
    if design.units is not None:
        index = UnitIndex.of(design.units)
        of_units = design._replace(codes=design.codes[index.first_rows], units=None)
        drawn = draw_round(of_units, index.total(taken) > 0, n, rng)
        rows_of_unit = np.split(np.argsort(design.units, kind="stable"), np.cumsum(index.sizes)[:-1])
        return np.concatenate([np.zeros(0, int), *(rows_of_unit[unit] for unit in drawn)])
    chosen = [
        rng.choice(np.flatnonzero((design.codes == stratum) & ~taken), labels, replace=False)
        for stratum, labels in enumerate(allocate_round(design, taken, n))
    ]
    return rng.permutation(np.concatenate(chosen))


def allocate_round(design: Design, taken: Mask, n: int) -> Ints:
    """Return how many of `n` new labels each stratum gets.

    Half of the labels are shared among the groups by size, which suits the whole corpus's rate. The other half are
    shared equally, so that a small group can be compared too.
    """
    count = len(design.sizes)
    groups = np.unique(design.groups[design.sizes > 0])
    shares = np.zeros(count)
    for group in groups:
        inside = design.groups == group
        group_share = (design.sizes[inside].sum() / design.sizes.sum() + 1 / len(groups)) / 2
        shares[inside] = group_share * stratum_shares(design.sizes[inside], design.expected[inside])
    have = np.bincount(design.codes[taken], minlength=count)
    room = np.bincount(design.codes[~taken], minlength=count)
    return allocate(n, shares, have, room)


def compared_groups(table: LabelTable, n: int) -> Ints:
    """Return each row's group, crossing as many of the corpus's groupings, in order, as `n` labels can serve."""
    crossed: Ints = np.zeros(len(table.ids), int)
    if table.battles:
        # The battles of seldom seen models tell most about the ratings, and as a group they get more labels.
        leverage = leverages(table.battles.a, table.battles.b, len(table.battles.models))
        crossed = (leverage > HIGH_LEVERAGE * np.median(leverage)).astype(int)
    for factor in table.groups.values():
        combinations, finer = np.unique(crossed * len(factor.values) + factor.codes, return_inverse=True)
        # The first grouping is kept even if it takes later rounds to give each group enough.
        labels_each = MIN_GROUP_LABELS if crossed.any() else FIRST_LABELS
        affordable = len(combinations) * labels_each <= n
        if affordable and (len(factor.values) <= MAX_COMPARED_GROUPS or len(combinations) * MIN_GROUP_LABELS <= n):
            crossed = finer
    return crossed


def _bands(votes: RaterValues) -> Ints:
    """Return each row's band of the judges' mean. Rows that lack a vote are apart, as filters block the worst."""
    # A mean of exactly 0.4 belongs to the band above, however it was rounded.
    bands = np.digitize(votes.judges_mean + 1e-6, VOTE_CUTS)
    return np.where(votes.lacks_a_vote, LACKS_A_VOTE, bands)


def _merged_bands(bands: Ints, group_of_row: Ints, most: int) -> Ints:
    """Merge each group's smallest band into the nearest one, until the group has no more than `most`."""
    if most >= BANDS:
        return bands
    merged = bands.copy()
    for group in range(int(group_of_row.max()) + 1):
        inside = group_of_row == group
        sizes = np.bincount(merged[inside])
        while np.count_nonzero(sizes) > most:
            smallest, *others = sorted(np.flatnonzero(sizes), key=sizes.__getitem__)
            nearest = others[int(np.abs(np.array(others) - smallest).argmin())]
            merged[inside & (merged == smallest)] = nearest
            sizes = np.bincount(merged[inside])
    return merged


def _mean_by(codes: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(codes, values, count) / np.maximum(np.bincount(codes, minlength=count), 1)
