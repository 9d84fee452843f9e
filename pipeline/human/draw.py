"""Drawing rows to label with known probabilities, and the strata that weight their labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pipeline.analysis.draw import Design, compared_groups, design_draw, draw_round
from pipeline.analysis.ratings import Ratings
from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.hashing import digest
from pipeline.core.labels import LabelTable, Strata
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
    """Draw up to `n` rows of one corpus for all of its rubrics, and return the round's entry under each rubric.

    Rows keep their strata from earlier rounds. `votes` is called only if there are new rows to stratify.
    """
    came_labelled = [ledger.came_labelled_for(labeller) for ledger in ledgers]
    done = [labelled | ledger.is_drawn for ledger, labelled in zip(ledgers, came_labelled, strict=True)]
    is_done: Mask = np.logical_and.reduce(done)  # under every rubric
    if is_done.all():
        raise InputError(
            f"Every row of '{ledgers[0].corpus}' is drawn or has a human label. To learn more, add responses to the "
            "corpus, which keeps every label, or have someone check the drawn rows with --second."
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
    strata = np.full(len(is_done), -1)
    strata[rows] = design.codes
    free_in_stratum = np.bincount(design.codes[~is_done[rows]], minlength=len(design.sizes))
    picked_in_stratum = np.bincount(design.codes[picked], minlength=len(design.sizes))
    chances = picked_in_stratum / np.maximum(free_in_stratum, 1)

    draws = []
    frames = {draw.name: ledger.record.frame_of(draw) for ledger in ledgers for draw in ledger.draws[-1:]}
    for ledger, number, own_done, own_hand_picked in zip(ledgers, rounds, done, hand_picked, strict=True):
        new = [int(position) for position in rows[picked] if not own_done[position]]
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


def _design(ledgers: Sequence[Ledger], table: LabelTable, rows: Ints, votes: Callable[[], Ratings], n: int) -> Design:
    """Return the strata of these rows, which are in the order of their ids."""
    earlier, expected = _earlier_strata(ledgers, rows)
    is_new = np.isnan(expected)
    of_new_rows = np.full(len(rows), -1)
    if is_new.any():
        ratings = votes()
        # Ratings are sorted by id, so each position in the corpus has another place there.
        place_in_ratings = np.argsort(table.by_id())
        fresh = design_draw(ratings.take(place_in_ratings[rows[is_new]]), n)
        of_new_rows[is_new], expected[is_new] = fresh.codes, fresh.expected[fresh.codes]

    declared = table.take(rows).human_labels.strata
    groups = np.zeros(len(rows), int) if declared else compared_groups(table.take(rows), n)
    codes = _crossed([earlier, of_new_rows, declared.codes if declared else groups], len(rows))
    _, first_rows = np.unique(codes, return_index=True)
    return Design(codes, _with_sizes(codes, declared).sizes, expected[first_rows], groups[first_rows])


def _earlier_strata(ledgers: Sequence[Ledger], rows: Ints) -> tuple[Ints, Floats]:
    """Return each row's stratum so far and the judges' mean in it, which is NaN for a row that no draw has had."""
    by_draw, expected = [], np.full(len(rows), np.nan)
    for ledger in ledgers:
        for draw in ledger.draws:
            codes = ledger.strata_in(draw)[rows]
            by_draw.append(codes)
            means = np.array([*draw.expected, np.nan])  # -1 picks the last
            expected = np.where(np.isnan(expected), means[codes], expected)
    return _crossed(by_draw, len(rows)), expected


# The strata after all draws and all changes to the corpus


def strata_of_labels(ledger: Ledger, draws: Sequence[Draw], in_columns: Mask) -> Strata:
    """Return the strata that weight the labels of these draws, and those `in_columns` beside them.

    Two rows had the same chance if every draw had them in the same stratum, or lacked both. So rows that were added
    or edited after a draw form strata of their own. The labels of a biased draw count only for their own rows.
    """
    by_draw = [ledger.strata_in(draw) for draw in draws]
    declared = ledger.in_columns.strata
    picked = _picked_by_hand(ledger, by_draw, in_columns).copy()
    biased = {draw.name for draw in draws if is_biased_by_edits(ledger, draw)}
    picked[[position for position in ledger.annotations() if ledger.drawn[position].draw in biased]] = True
    by_draw = [codes for draw, codes in zip(draws, by_draw, strict=True) if draw.name not in biased]
    by_draw = by_draw or [np.full(len(picked), -1)]
    parts = [np.where(picked, -1, codes) for codes in by_draw]
    codes = _crossed([*parts, picked.astype(int), *([declared.codes] if declared else [])], len(ledger.ids))
    # A stratum of the first draw that has no label may borrow from the others. Rows that came later may not.
    later = np.unique(codes[(by_draw[0] < 0) & ~picked])
    return Strata(codes, _with_sizes(codes, declared).sizes, unreached=tuple(later.tolist()))


def is_biased_by_edits(ledger: Ledger, draw: Draw) -> bool:
    """Tell whether rows were changed or removed for the labels that this draw gave them.

    That happens when someone mends just the faults that labellers found. The labels that remain are then no random
    sample, and would flatter the rows that nobody read. Two tests must both be significant: labelled rows changed more
    often than the other rows of their strata, and which of them changed depends on the label.
    """
    frame = ledger.record.frame_of(draw)
    gone = frame.keys() - set(ledger.short_keys)
    drawn = {row.row for row in draw.drawn}
    labels = {
        short_key(annotation.on.row): annotation.label
        for annotation in ledger.recorded()
        if annotation.label and annotation.on.row in drawn
    }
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
    if ledger.in_columns.design != "unknown":
        return np.zeros(len(in_columns), bool)
    could_be_drawn = np.max(by_draw, axis=0) >= 0
    only_drawn_rows_were_filled_in = not (in_columns & could_be_drawn & ~ledger.is_drawn).any()
    return in_columns & ~could_be_drawn if only_drawn_rows_were_filled_in else in_columns


def _crossed(columns: Iterable[Ints], rows: int) -> Ints:
    """Give each row a code for its combination of codes in these columns. Codes are -1 or more."""
    codes: Ints = np.zeros(rows, int)
    for column in columns:
        _, codes = np.unique(codes * (int(column.max()) + 2) + column + 1, return_inverse=True)
    return codes


def _with_sizes(codes: Ints, declared: Strata | None) -> Strata:
    """Count the rows of each stratum. Where the corpus is itself a sample, each row stands for several."""
    if declared is None:
        return Strata(codes, np.bincount(codes).astype(float))
    rows_present = np.maximum(np.bincount(declared.codes, minlength=len(declared.sizes)), 1)
    return Strata(codes, np.bincount(codes, (declared.sizes / rows_present)[declared.codes]).astype(float))
