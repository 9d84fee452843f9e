"""Drawing rows to label with known probabilities, and the strata that weight their labels."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from pipeline.analysis.draw import Design, compared_groups, design_draw, draw_round
from pipeline.analysis.panel import RaterValues
from pipeline.analysis.ratings import Ratings, UnitIndex
from pipeline.core.arrays import Floats, Ints, Mask, crossed
from pipeline.core.hashing import digest
from pipeline.core.labels import LabelTable, Strata
from pipeline.core.metric import STRICT
from pipeline.errors import InputError
from pipeline.human.ledger import Ledger
from pipeline.human.record import Draw, DrawnRow, Labeller
from pipeline.human.row_keys import pack_frame, short_key

# The levels of the two tests in `is_biased_by_edits`.
LABELLED_ROWS_ALPHA = 0.001
LABEL_ALPHA = 0.05


def draw_rows(
    ledgers: Sequence[Ledger], table: LabelTable, votes: Callable[[], Ratings], labeller: Labeller, n: int, seed: int
) -> list[Draw]:
    """Draw up to `n` rows or units of one corpus for all its rubrics, and return the round's entry under each.

    Rows keep their strata from earlier rounds. `votes` is called only where they are needed, and must be cached.
    """
    came_labelled = [ledger.all_in_unit(ledger.came_labelled_for(labeller)) for ledger in ledgers]
    done = [ledger.all_in_unit(ledger.done_for(labeller) | ledger.is_drawn) for ledger in ledgers]
    is_done: Mask = np.logical_and.reduce(done)  # under every rubric
    if is_done.all():
        raise InputError(
            f"Every {ledgers[0].noun} of '{ledgers[0].corpus}' is drawn or has a human label. To learn more, add "
            "responses to the corpus, which keeps every label, or have someone check the drawn rows with --second."
        )
    # Labels that were not drawn at random count only for their own rows, so those rows stay out of the frame.
    hand_picked = [labelled & (table.human_labels.design == "unknown") for labelled in came_labelled]
    can_be_drawn = ~np.logical_and.reduce(hand_picked)
    by_id = table.by_id()
    rows = by_id[can_be_drawn[by_id]]  # their positions, in the order of their ids

    design = _design(ledgers, table, rows, votes, n)
    rounds = [max((draw.round for draw in ledger.draws), default=0) + 1 for ledger in ledgers]
    earlier_rounds = max(rounds) - 1
    picked = draw_round(design, is_done[rows], n, np.random.default_rng([seed, earlier_rounds]))
    chances = _chances(design, is_done[rows], picked)
    strata = np.full(len(is_done), -1)
    strata[rows] = design.codes
    positions = rows[picked]
    if ledgers[0].stops_early:
        positions = _likeliest_to_settle_first(positions, table, votes())

    draws = []
    # A frame is stored as its difference from a recent one, which keeps the file small.
    last_draws = [(ledger, ledger.draws[-1]) for ledger in ledgers if ledger.draws]
    frames = {draw.name: ledger.record.frame_of(draw) for ledger, draw in last_draws}
    for ledger, number, own_done, own_hand_picked in zip(ledgers, rounds, done, hand_picked, strict=True):
        new = [int(position) for position in positions if not own_done[position]]
        if not new:
            continue
        codes = np.where(own_hand_picked, -1, strata).tolist()
        frame = {key: code for key, code in zip(ledger.short_keys, codes, strict=True) if code >= 0}
        name = digest(ledger.rubric.name, number, [ledger.keys[position] for position in new], frame)[:10]
        drawn = [
            DrawnRow(
                row=ledger.keys[position],
                id=ledger.ids[position],
                draw=name,
                chance=round(chances[strata[position]], 9),
                item=ledger.item_of(position),
            )
            for position in new
        ]
        draws.append(
            Draw(
                name=name,
                corpus=ledger.corpus,
                rubric=ledger.rubric.name,
                task=ledger.rubric.task,
                round=number,
                n=n,
                drawn=drawn,
                expected=design.expected.round(6).tolist(),
                frame=pack_frame(frame, frames),
            )
        )
        frames[name] = frame
    return draws


def _chances(design: Design, is_done: Mask, picked: Ints) -> Floats:
    """Return the share of each stratum's free rows or units that was picked."""
    first_rows = _first_rows(design.units, len(is_done))
    free, taken = first_rows[~is_done[first_rows]], np.intersect1d(first_rows, picked)
    free_counts = np.bincount(design.codes[free], minlength=len(design.sizes))
    taken_counts = np.bincount(design.codes[taken], minlength=len(design.sizes))
    return np.asarray(taken_counts / np.maximum(free_counts, 1))


def _first_rows(units: Ints | None, rows: int) -> Ints:
    return np.arange(rows) if units is None else UnitIndex.of(units).first_rows


def _likeliest_to_settle_first(positions: Ints, table: LabelTable, ratings: Ratings) -> Ints:
    """Order each unit's rows by the judges' mean: the highest first for `any`, and the lowest for `all`."""
    assert table.units is not None
    mean = RaterValues.of(ratings, ratings.metrics[STRICT]).judges_mean[_place_in_ratings(table)[positions]]
    order_in_unit = -mean if table.units.reduction.reduce == "any" else mean
    starts_a_unit = np.diff(table.units.of_row.codes[positions], prepend=-1) != 0
    order_of_units = np.cumsum(starts_a_unit)
    return positions[np.lexsort((order_in_unit, order_of_units))]  # the last key sorts first


def _place_in_ratings(table: LabelTable) -> Ints:
    """Ratings are sorted by id, so each position in the corpus has another place there."""
    return np.argsort(table.by_id())


def _design(ledgers: Sequence[Ledger], table: LabelTable, rows: Ints, votes: Callable[[], Ratings], n: int) -> Design:
    """Return the strata of these rows, which are in the order of their ids."""
    earlier, judges_mean = _earlier_strata(ledgers, rows)
    is_new = np.isnan(judges_mean)
    new_strata = np.full(len(rows), -1)
    if is_new.any():
        fresh = design_draw(votes().take(_place_in_ratings(table)[rows[is_new]]), n)
        new_strata[is_new] = fresh.codes
        judges_mean[is_new] = fresh.expected[fresh.codes]

    table = table.take(rows)
    declared = table.human_labels.strata
    if declared:  # the strata that the user sampled by take the place of groups
        groups = np.zeros(len(rows), int)
        codes = crossed([earlier, new_strata, declared.codes], len(rows))
    else:
        groups = compared_groups(table, n)
        codes = crossed([earlier, new_strata, groups], len(rows))
    units = UnitIndex.of(table.units.of_row.codes).of_row if table.units else None
    counted = _first_rows(units, len(rows))
    sizes = _with_sizes(codes[counted], table.take(counted).human_labels.strata).sizes
    _, first_of_each_stratum = np.unique(codes, return_index=True)
    return Design(codes, sizes, judges_mean[first_of_each_stratum], groups[first_of_each_stratum], units)


def _earlier_strata(ledgers: Sequence[Ledger], rows: Ints) -> tuple[Ints, Floats]:
    """Return each row's stratum so far and the judges' mean in it, which is NaN for a row that no draw has had."""
    by_draw, expected = [], np.full(len(rows), np.nan)
    for ledger in ledgers:
        for draw in ledger.draws:
            if ledger.units and draw.name not in ledger.unit_draws:
                continue  # its strata would cut through units
            codes = ledger.strata_in(draw)[rows]
            by_draw.append(codes)
            means = np.array([*draw.expected, np.nan])  # -1 picks the last
            expected = np.where(np.isnan(expected), means[codes], expected)
    return crossed(by_draw, len(rows)), expected


# The strata after all draws and all changes to the corpus


def strata_of_labels(ledger: Ledger, draws: Sequence[Draw], outside_draws: Mask, are_a_sample: bool) -> Strata:
    """Return the strata that weight the labels of these draws, and the labels `outside_draws` beside them.

    Two rows had the same chance if every draw had them in the same stratum, or lacked both. So rows that were added
    or edited after a draw form strata of their own. The labels of a biased draw count only for their own rows, as do
    those `outside_draws` unless they `are_a_sample` of known design.
    """
    by_draw = [ledger.strata_in(draw) for draw in draws]
    declared = ledger.in_columns.strata
    biased = {draw.name for draw in draws if is_biased_by_edits(ledger, draw)}
    of_biased_draws = {position for position, row in ledger.drawn.items() if row.draw in biased}
    stands_alone = ledger.mask(of_biased_draws & ledger.annotations().keys())
    if not are_a_sample:
        stands_alone |= _picked_by_hand(ledger, by_draw, outside_draws)
    if ledger.needs_whole_units:
        stands_alone = ledger.any_in_unit(stands_alone)
    by_draw = [codes for draw, codes in zip(draws, by_draw, strict=True) if draw.name not in biased]
    by_draw = by_draw or [np.full(len(stands_alone), -1)]
    parts = [np.where(stands_alone, -1, codes) for codes in by_draw]
    codes = crossed([*parts, stands_alone.astype(int), *([declared.codes] if declared else [])], len(ledger.ids))
    # A stratum of the first draw that has no label may borrow from the others. Rows that came later may not.
    later = np.unique(codes[(by_draw[0] < 0) & ~stands_alone])
    return Strata(codes, _with_sizes(codes, declared).sizes, unreached=tuple(later.tolist()))


def is_biased_by_edits(ledger: Ledger, draw: Draw) -> bool:
    """Tell whether rows were changed or removed for the labels that this draw gave them.

    That happens when someone mends just the faults that labellers found. The labels that remain are then no random
    sample, and would flatter the rows that nobody read. Two tests must both be significant: labelled rows changed more
    often than the other rows of their strata, and which of them changed depends on the label.
    """
    frame = ledger.record.frame_of(draw)
    gone = frame.keys() - set(ledger.short_keys)
    given = {annotation.on.row: annotation.label for annotation in ledger.recorded() if annotation.label}
    # A unit's rows come and go together, so only one counts: the last that was labelled, which may have settled it.
    one_of_each = {row.item or row.row: row.row for row in draw.drawn if row.row in given}
    labels = {short_key(key): given[key] for key in one_of_each.values()}
    if gone.isdisjoint(labels):
        return False
    from scipy.stats import fisher_exact, hypergeom  # here, since it takes a second to load

    sizes, gone_in = Counter(frame.values()), Counter(frame[key] for key in gone)
    chances = np.ones(1)  # of each number of labelled rows among those gone, had the draw played no part
    for stratum, count in Counter(frame[key] for key in labels).items():
        chances = np.convolve(chances, hypergeom.pmf(np.arange(count + 1), sizes[stratum], gone_in[stratum], count))
    if chances[len(gone & labels.keys()) :].sum() >= LABELLED_ROWS_ALPHA:
        return False

    gone_by_label = np.zeros((2, 2), int)
    for key, text in labels.items():
        label = ledger.read_label(text)
        gone_by_label[int(key in gone), int(label is not None and label.name in ledger.rubric.positive)] += 1
    return bool(fisher_exact(gone_by_label).pvalue < LABEL_ALPHA)


def has_new_rows(ledger: Ledger) -> bool:
    """Tell whether the corpus has rows without a label that no unbiased draw could have picked."""
    draws = [draw for draw in ledger.draws if not is_biased_by_edits(ledger, draw)]
    reached = np.logical_or.reduce([ledger.came_labelled, *(ledger.strata_in(draw) >= 0 for draw in draws)])
    return not reached.all()


def _picked_by_hand(ledger: Ledger, by_draw: Sequence[Ints], in_columns: Mask) -> Mask:
    """Return the rows whose labels were not drawn at random, and so stand for no other row."""
    could_be_drawn = np.zeros(len(in_columns), bool)
    for codes in by_draw:
        could_be_drawn |= codes >= 0
    only_drawn_rows_were_filled_in = not (in_columns & could_be_drawn & ~ledger.is_drawn).any()
    return np.asarray(in_columns & ~could_be_drawn) if only_drawn_rows_were_filled_in else in_columns


def _with_sizes(codes: Ints, declared: Strata | None) -> Strata:
    """Count the rows of each stratum. Where the corpus is itself a sample, each row stands for several."""
    if declared is None:
        return Strata(codes, np.bincount(codes).astype(float))
    rows_present = np.maximum(np.bincount(declared.codes, minlength=len(declared.sizes)), 1)
    return Strata(codes, np.bincount(codes, (declared.sizes / rows_present)[declared.codes]).astype(float))
