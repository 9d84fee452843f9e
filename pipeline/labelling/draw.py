"""Drawing a round of the rows that tell most, with known probabilities."""

from collections.abc import Callable, Sequence

import numpy as np

from pipeline.analysis.draw import Design, compared_groups, design_draw, draw_round
from pipeline.analysis.ratings import Ratings
from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.hashing import digest
from pipeline.core.labels import LabelTable
from pipeline.errors import InputError
from pipeline.labelling.entries import Draw, DrawnRow, Labeller
from pipeline.labelling.frames import pack_frame
from pipeline.labelling.ledger import Ledger
from pipeline.labelling.strata import crossed, sized
from pipeline.labelling.workload import labelled_in_columns


def draw_rows(
    ledgers: Sequence[Ledger], table: LabelTable, votes: Callable[[], Ratings], who: Labeller, n: int, seed: int
) -> list[Draw]:
    """Draw up to `n` rows to be read once, and return the round as each rubric's ledger records it.

    Rows keep the strata of earlier rounds. `votes` is called only if there are other rows, to sort those.
    """
    # Each rubric's ledger has its own rows that are done. A row is taken only where all of them are done with it.
    in_columns = [labelled_in_columns(ledger, who) for ledger in ledgers]
    done = [labelled | ledger.is_drawn for ledger, labelled in zip(ledgers, in_columns, strict=True)]
    taken: Mask = np.logical_and.reduce(done)
    if taken.all():
        raise InputError(
            f"Every row of '{ledgers[0].corpus}' is drawn or has a human label. To learn more, add responses to the "
            "corpus, which keeps every label, or have someone check the drawn rows with --second."
        )
    # Labels that were not drawn at random speak only for their own rows, so no draw needs those.
    set_apart = [labelled & (table.human_labels.design == "unknown") for labelled in in_columns]
    can_be_drawn = ~np.logical_and.reduce(set_apart)
    by_id = table.by_id()
    rows = by_id[can_be_drawn[by_id]]  # their positions, in the order of their ids

    design = _design(ledgers, table, rows, votes, n)
    rounds = [max((draw.round for draw in ledger.draws), default=0) + 1 for ledger in ledgers]
    earlier_rounds = max(rounds) - 1
    picked = draw_round(design, taken[rows], n, np.random.default_rng([seed, earlier_rounds]))
    strata = np.full(len(taken), -1)
    strata[rows] = design.codes
    free_in_stratum = np.bincount(design.codes[~taken[rows]], minlength=len(design.sizes))
    picked_in_stratum = np.bincount(design.codes[picked], minlength=len(design.sizes))
    chances = picked_in_stratum / np.maximum(free_in_stratum, 1)

    draws = []
    frames = {draw.name: ledger.record.frame_of(draw) for ledger in ledgers for draw in ledger.draws[-1:]}
    for ledger, number, own_done, own_apart in zip(ledgers, rounds, done, set_apart, strict=True):
        new = [int(position) for position in rows[picked] if not own_done[position]]
        if not new:
            continue
        codes = np.where(own_apart, -1, strata).tolist()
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
    codes = crossed([earlier, of_new_rows, declared.codes if declared else groups], len(rows))
    _, first_rows = np.unique(codes, return_index=True)
    return Design(codes, sized(codes, declared).sizes, expected[first_rows], groups[first_rows])


def _earlier_strata(ledgers: Sequence[Ledger], rows: Ints) -> tuple[Ints, Floats]:
    """Return each row's stratum so far and the judges' mean in it, which is NaN for a row that no draw has had."""
    by_draw, expected = [], np.full(len(rows), np.nan)
    for ledger in ledgers:
        for draw in ledger.draws:
            codes = ledger.strata_in(draw)[rows]
            by_draw.append(codes)
            means = np.array([*draw.expected, np.nan])  # -1 picks the last
            expected = np.where(np.isnan(expected), means[codes], expected)
    return crossed(by_draw, len(rows)), expected
