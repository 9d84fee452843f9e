"""The sets of rows that have had the same chance of a label, through all draws and all changes to the corpus."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from pipeline.core.arrays import Ints, Mask
from pipeline.core.labels import HumanLabels, Reason, Strata
from pipeline.labelling.entries import Draw
from pipeline.labelling.ledger import Ledger
from pipeline.labelling.row_keys import short_key

# The levels of the two tests in `is_spoiled`.
LABELLED_ROWS_ALPHA = 0.001
LABEL_ALPHA = 0.05


def crossed(columns: Iterable[Ints], rows: int) -> Ints:
    """Number the combinations of these codes, each of which is -1 or more."""
    codes: Ints = np.zeros(rows, int)
    for column in columns:
        _, codes = np.unique(codes * (int(column.max()) + 2) + column + 1, return_inverse=True)
    return codes


def looked_at(reference: HumanLabels) -> Mask:
    codes = reference.labels.settled()
    return np.asarray((codes >= 0) | (codes == Reason.TIE.code))


def sized(codes: Ints, declared: Strata | None) -> Strata:
    """Count the rows of each stratum. Where the corpus is itself a sample, each stands for several."""
    if declared is None:
        return Strata(codes, np.bincount(codes).astype(float))
    rows_present = np.maximum(np.bincount(declared.codes, minlength=len(declared.sizes)), 1)
    return Strata(codes, np.bincount(codes, (declared.sizes / rows_present)[declared.codes]).astype(float))


def strata_of_labels(ledger: Ledger, draws: Sequence[Draw], in_columns: Mask) -> Strata:
    """Return the strata that weight the labels of these draws, and those `in_columns` beside them.

    Two rows had the same chance if every draw had them in the same stratum, or lacked both. So rows that were added
    or edited after a draw are apart from the rest. The labels of a spoiled draw speak only for their own rows.
    """
    by_draw = [ledger.strata_in(draw) for draw in draws]
    declared = ledger.in_columns.strata
    picked = _picked_by_hand(ledger, by_draw, in_columns).copy()
    spoiled = {draw.name for draw in draws if is_spoiled(ledger, draw)}
    picked[[position for position in ledger.answers() if ledger.drawn[position].draw in spoiled]] = True
    by_draw = [codes for draw, codes in zip(draws, by_draw, strict=True) if draw.name not in spoiled]
    by_draw = by_draw or [np.full(len(picked), -1)]
    parts = [np.where(picked, -1, codes) for codes in by_draw]
    codes = crossed([*parts, picked.astype(int), *([declared.codes] if declared else [])], len(ledger.ids))
    # The first draw's strata may speak for each other where one has no label. None may speak for later rows.
    later = np.unique(codes[(by_draw[0] < 0) & ~picked])
    return Strata(codes, sized(codes, declared).sizes, unreached=tuple(later.tolist()))


def is_spoiled(ledger: Ledger, draw: Draw) -> bool:
    """Tell whether rows were changed or removed for the labels that this draw gave them.

    That happens when someone mends just the faults that labellers found. The labels that remain are then no random
    sample, and would flatter the rows that nobody read. Two things must both show: labelled rows went more often than
    the other rows of their strata, and which of them went depends on the label.
    """
    frame = ledger.record.frame_of(draw)
    gone = frame.keys() - set(ledger.short_keys)
    drawn = {row.row for row in draw.drawn}
    labels = {short_key(one.on.row): one.label for one in ledger.recorded() if one.label and one.on.row in drawn}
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
        label = ledger.rubric.label(text) or ledger.rubric.label(text, ledger.spellings)
        gone_by_label[int(key in gone), int(label is not None and label.name in ledger.rubric.positive)] += 1
    return bool(fisher_exact(gone_by_label).pvalue < LABEL_ALPHA)


def has_new_rows(ledger: Ledger) -> bool:
    """Tell whether the corpus has rows without a label that no unspoiled draw could have picked."""
    draws = [draw for draw in ledger.draws if not is_spoiled(ledger, draw)]
    reached = np.logical_or.reduce([looked_at(ledger.in_columns), *(ledger.strata_in(one) >= 0 for one in draws)])
    return not reached.all()


def _picked_by_hand(ledger: Ledger, by_draw: Sequence[Ints], in_columns: Mask) -> Mask:
    """Return the rows whose labels were not drawn at random, and so speak only for themselves."""
    if ledger.in_columns.design != "unknown":
        return np.zeros(len(in_columns), bool)
    could_be_drawn = np.max(by_draw, axis=0) >= 0
    only_drawn_rows_were_filled_in = not (in_columns & could_be_drawn & ~ledger.is_drawn).any()
    return in_columns & ~could_be_drawn if only_drawn_rows_were_filled_in else in_columns
