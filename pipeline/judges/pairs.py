"""Judging a pair in both orders, since many judges favour whichever response comes first."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipeline.calls.asking import ReadRows
from pipeline.calls.spend import add_cost
from pipeline.core.arrays import Mask
from pipeline.core.labels import Labels
from pipeline.core.row import Row
from pipeline.judges.base import Judgement
from pipeline.judges.transcript import BothOrders


def swapped_rows(read_rows: ReadRows) -> ReadRows:
    def read(wanted: Mask) -> Iterator[tuple[int, Row]]:
        for position, row in read_rows(wanted):
            yield position, row.swapped()

    return read


def swapped_back(labels: Labels) -> Labels:
    """A judge that was shown response b first calls it "a". Name each winner as the corpus does."""
    a, b = labels.names.index("a"), labels.names.index("b")
    codes = np.select([labels.codes == a, labels.codes == b], [b, a], labels.codes)
    # The probability is that of "a", and whatever is left of it is b's or a tie's, which cannot be told apart.
    return replace(labels, codes=codes.astype(labels.codes.dtype), probabilities=1 - labels.probabilities)


def combined(a_first: Judgement, b_first: Judgement) -> Judgement:
    """Make one judgement of two orders. Both name the winner as the corpus does."""
    cost = add_cost(a_first.labels.cost_per_row, b_first.labels.cost_per_row)
    return Judgement(
        labels=replace(Labels.of_both_orders(a_first.labels, b_first.labels), cost_per_row=cost),
        transcript=BothOrders(a_first.transcript, b_first.transcript),
        usage=a_first.usage + b_first.usage,
        notices=list(dict.fromkeys([*a_first.notices, *b_first.notices])),
    )
