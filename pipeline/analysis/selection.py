"""Labels of unknown design are often no random sample: a judge's flag picked them, or they are a file's first rows."""

from dataclasses import replace

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.core.arrays import Ints, Mask, distinct
from pipeline.core.table import Strata
from pipeline.stats.association import association_p, sit_together_p

LEVEL = 0.01
"""The chance that labels which were drawn at random are taken for picked ones."""

MIN_PATTERN_LABELS = 10
MAX_THIN_SHARE = 0.05
"""The share of the rows that may have a pattern of votes with too few labels. The interval allows for so many."""

VOTES = 3  # yes, no, or none

LONG_RUN = 10
"""Labels that come in runs this many times as long as chance would give are blocks of the file."""


def check_for_bunching(ratings: Ratings) -> Ratings:
    """Return the ratings, marked if their labels of unknown design sit together in the file or skip a group."""
    if ratings.table.reference.design != "unknown" or ratings.sampled.all() or not ratings.sampled.any():
        return replace(ratings, bunched=False) if ratings.bunched else ratings
    in_file_order = np.arange(ratings.n) if ratings.positions is None else np.argsort(ratings.positions)
    sampled, requests = ratings.sampled[in_file_order], ratings.table.requests[in_file_order]
    # Labels that are weighted by the judges' votes need be spread only among the rows with the same votes.
    strata = ratings.table.reference.strata
    patterns = np.zeros(ratings.n, int) if strata is None else strata.codes[in_file_order]
    kinds = [patterns == pattern for pattern in distinct(patterns)]
    bunched = any(_sit_together(sampled[rows], requests[rows], LEVEL / len(kinds)) for rows in kinds)
    return replace(ratings, bunched=bunched or _skip_a_group(ratings))


def _sit_together(sampled: Mask, requests: Ints, level: float) -> bool:
    """Test for labels at one end of the file, and for blocks of them all through it."""
    if (requests == requests[0]).all():
        requests = np.arange(len(requests))
    if sit_together_p(sampled, len(distinct(requests[sampled]))) < level:
        return True
    # A request's rows are often neighbours and labelled together, so runs are counted in requests.
    by_request = sampled[np.concatenate([[True], requests[1:] != requests[:-1]])]
    edges = int((by_request[1:] != by_request[:-1]).sum())
    edges_by_chance = 2 * by_request.sum() * (1 - by_request.mean())
    return bool(edges_by_chance > LONG_RUN * max(edges, 1))


def _skip_a_group(ratings: Ratings) -> bool:
    """Return whether some group has no label, although a random sample would have given it many."""
    for factor in ratings.table.groups.values():
        rows = np.bincount(factor.codes)
        labels = np.bincount(factor.codes[ratings.sampled], minlength=len(rows))
        if ((labels == 0) & (rows * ratings.sampled.mean() >= MIN_PATTERN_LABELS)).any():
            return True
    return False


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
