"""What sways a judge of pairs besides their merit: which response came first, and which is longer."""

import numpy as np

from pipeline.analysis.ratings import Ratings, weights_at
from pipeline.core.answers import PAIR_CLASSES
from pipeline.core.arrays import Ints
from pipeline.core.labels import Labels
from pipeline.results import LengthBias, OrderCounts


def order_counts(labels: Labels) -> OrderCounts | None:
    """Count the pairs by how their two orders came out, or return None if they were judged in one order only."""
    if labels.orders is None:
        return None
    a, b, tie = (labels.names.index(name) for name in PAIR_CLASSES)
    a_first, b_first = (order.settled() for order in labels.orders)
    judged_twice = (a_first >= 0) & (b_first >= 0)
    return OrderCounts(
        same=int(((a_first == b_first) & np.isin(a_first, [a, b])).sum()),
        first=int(((a_first == a) & (b_first == b)).sum()),
        second=int(((a_first == b) & (b_first == a)).sum()),
        tied=int((judged_twice & ((a_first == tie) | (b_first == tie))).sum()),
    )


def length_bias(ratings: Ratings, codes: Ints) -> LengthBias | None:
    """Return how often the longer response won, by this judge and by people, or None where that is unknown."""
    longer = ratings.table.longer
    if longer is None or not ratings.rubric.pairwise:
        return None
    winners = _winners(ratings, codes)
    decided = (winners != 0) & (longer != 0)
    if not decided.any():
        return None
    human_winners = _winners(ratings, ratings.human)
    checked = decided & (human_winners != 0)
    reference = None
    if checked.any():
        reference = float(
            np.average((human_winners == longer)[checked], weights=weights_at(ratings.label_weights, checked))
        )
    longer_won = float(np.average((winners == longer)[decided], weights=weights_at(ratings.row_weights, decided)))
    return LengthBias(longer_won=longer_won, n=int(decided.sum()), reference=reference)


def _winners(ratings: Ratings, codes: Ints) -> Ints:
    """Return 1 where response a won, -1 where b did, and 0 for a tie or no label."""
    return np.select([ratings.within(codes, ["a"]), ratings.within(codes, ["b"])], [1, -1], 0)
