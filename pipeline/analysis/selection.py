"""Labels of unknown design were often picked by a judge's flag. This finds that out, and weights them to match."""

from dataclasses import replace

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.core.arrays import Ints
from pipeline.core.table import Strata
from pipeline.stats.association import association_p

LEVEL = 0.01
"""The chance that labels which were drawn at random are taken for picked ones."""

MIN_PATTERN_LABELS = 10
MAX_THIN_SHARE = 0.05
"""The share of the rows that may have a pattern of votes with too few labels. The interval allows for so many."""

VOTES = 3  # yes, no, or none


def allow_for_picking(ratings: Ratings) -> Ratings:
    """Return the ratings with the labels weighted by vote pattern, if the votes show that they were picked."""
    reference = ratings.table.reference
    if reference.design != "unknown" or ratings.picked_by or ratings.sampled.all() or not ratings.sampled.any():
        return ratings
    picked_by, patterns = _votes_that_picked(ratings)
    if not picked_by:
        return ratings

    rows = np.bincount(patterns)
    labels = np.bincount(patterns[ratings.sampled], minlength=len(rows))
    thin = labels < np.minimum(rows, MIN_PATTERN_LABELS)
    if rows[thin].sum() > MAX_THIN_SHARE * ratings.n:
        return replace(ratings, picked_by=picked_by, unweighable=True)
    strata = Strata(patterns, rows.astype(float), unreached=tuple(np.flatnonzero(labels == 0).tolist()))
    return replace(ratings.weighted(strata), picked_by=picked_by)


def _votes_that_picked(ratings: Ratings) -> tuple[tuple[str, ...], Ints]:
    """Return the judges whose votes explain which rows were labelled, and each row's pattern of those votes.

    Judges agree, so labels picked by one seem picked by all. Each is therefore tested within the patterns of those
    already found, which keeps the patterns few.
    """
    untested = {name: ratings.yes_or_no(codes) for name, codes in ratings.asked_throughout.items()}
    level = LEVEL / max(2 * len(untested), 1)  # each judge is tested on its flags and on its gaps
    picked_by: list[str] = []
    patterns: Ints = np.zeros(ratings.n, int)
    while untested:
        p_values = {
            name: min(association_p(ratings.sampled, trait, patterns) for trait in (votes == 1, votes < 0))
            for name, votes in untested.items()
        }
        judge = min(p_values, key=p_values.__getitem__)
        if p_values[judge] >= level:
            break
        picked_by.append(judge)
        _, patterns = np.unique(patterns * VOTES + untested.pop(judge), return_inverse=True)
    return tuple(picked_by), patterns
