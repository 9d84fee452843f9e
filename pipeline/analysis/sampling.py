"""How the human labels were sampled, and so how many rows each one stands for."""

from dataclasses import replace

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.core.arrays import Floats, Ints, Mask, crossed, distinct
from pipeline.core.labels import Strata
from pipeline.stats.proportions import sum_by
from pipeline.stats.significance import association_p, sit_together_p

PICKING_ALPHA = 0.01
"""The chance that labels which were drawn at random are taken for picked ones."""

MIN_PATTERN_LABELS = 10
MANY_EXPECTED_LABELS = 10  # a group that should have got so many, and has none, was skipped
MAX_SHARE_LACKING_LABELS = 0.05
"""The share of the rows that may have a pattern of votes with too few labels. The interval allows for so many."""

LONG_RUN = 10
"""Labels that come in runs this many times as long as chance would give are blocks of the file."""


def check_for_bunching(ratings: Ratings) -> Ratings:
    """Return the ratings, marked if their labels of unknown design sit together in the file or skip a group."""
    if ratings.table.human_labels.design != "unknown" or ratings.sampled.all() or not ratings.sampled.any():
        return replace(ratings, bunched=False) if ratings.bunched else ratings
    in_file_order = np.arange(ratings.n) if ratings.positions is None else np.argsort(ratings.positions)
    sampled, requests = ratings.sampled[in_file_order], ratings.table.requests[in_file_order]
    # Labels that are weighted by the judges' votes need be spread only among the rows with the same votes.
    strata = ratings.table.human_labels.strata
    patterns = np.zeros(ratings.n, int) if strata is None else strata.codes[in_file_order]
    rows_by_pattern = [patterns == pattern for pattern in distinct(patterns)]
    level = PICKING_ALPHA / len(rows_by_pattern)
    bunched = any(_sit_together(sampled[rows], requests[rows], level) for rows in rows_by_pattern)
    return replace(ratings, bunched=bunched or _skip_a_group(ratings))


def _sit_together(sampled: Mask, requests: Ints, level: float) -> bool:
    """Test for labels at one end of the file, and for blocks of them all through it."""
    if (requests == requests[0]).all():
        requests = np.arange(len(requests))
    if sit_together_p(sampled, len(distinct(requests[sampled]))) < level:
        return True
    # A runs test: labelled and unlabelled stretches meet at an edge, and blocks have few edges. A request's rows are
    # often neighbours and labelled together, so runs are counted in requests.
    by_request = sampled[np.concatenate([[True], requests[1:] != requests[:-1]])]
    edges = int((by_request[1:] != by_request[:-1]).sum())
    edges_by_chance = 2 * by_request.sum() * (1 - by_request.mean())
    return bool(edges_by_chance > LONG_RUN * max(edges, 1))


def _skip_a_group(ratings: Ratings) -> bool:
    """Return whether some group has no label, although a random sample would have given it many."""
    for factor in ratings.table.groups.values():
        rows = np.bincount(factor.codes)
        labels = np.bincount(factor.codes[ratings.sampled], minlength=len(rows))
        if ((labels == 0) & (rows * ratings.sampled.mean() >= MANY_EXPECTED_LABELS)).any():
            return True
    return False


def allow_for_picking(ratings: Ratings) -> Ratings:
    """Return the ratings with the labels weighted by vote pattern, if the votes show that they were picked."""
    human_labels = ratings.table.human_labels
    if human_labels.design != "unknown" or ratings.picked_by or ratings.sampled.all() or not ratings.sampled.any():
        return ratings
    picked_by, patterns = _votes_that_picked(ratings)
    if not picked_by:
        return ratings

    rows = np.bincount(patterns)
    labels = np.bincount(patterns[ratings.sampled], minlength=len(rows))
    lacks_labels = labels < np.minimum(rows, MIN_PATTERN_LABELS)
    # Weights by each row's votes would tear units apart.
    if rows[lacks_labels].sum() > MAX_SHARE_LACKING_LABELS * ratings.n or ratings.table.units:
        return replace(ratings, picked_by=picked_by, unweighable=True)
    strata = Strata(
        patterns, sum_by(patterns, ratings.row_sizes), unreached=tuple(np.flatnonzero(labels == 0).tolist())
    )
    return replace(ratings.weighted(strata), picked_by=picked_by)


def _votes_that_picked(ratings: Ratings) -> tuple[tuple[str, ...], Ints]:
    """Return the judges whose votes explain which rows were labelled, and each row's pattern of those votes.

    Judges agree, so labels picked by one seem picked by all. Each is therefore tested within the patterns of those
    already found, which keeps the patterns few.
    """
    untested = {name: ratings.yes_or_no(codes) for name, codes in ratings.asked_throughout.items()}
    level = PICKING_ALPHA / max(2 * len(untested), 1)  # each judge is tested on its positives and its missing votes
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
        patterns = crossed([patterns, untested.pop(judge)], ratings.n)
    return tuple(picked_by), patterns


THIN_STRATUM = 3
"""A stratum whose share of the labels comes to fewer than this may have got none by chance. A larger one was passed
over, and no other stratum can speak for it."""


def sampling_weights(ratings: Ratings, judges_mean: Floats) -> Floats:
    """Return one over each row's chance of being sampled. It is infinite where no sampled row stands for the row."""
    strata = ratings.table.human_labels.strata
    codes = np.zeros(ratings.n, int) if strata is None else strata.codes
    count = 1 if strata is None else len(strata.sizes)
    rows = np.bincount(codes, minlength=count)
    labels = np.bincount(codes[ratings.sampled], minlength=count)

    expected_labels = rows * labels.sum() / rows.sum()
    thin = (labels == 0) & (rows > 0) & (expected_labels < THIN_STRATUM)
    if strata is not None:
        thin[list(strata.unreached)] = False
    # A stratum that was labelled whole may have been picked by hand, so it takes in no other.
    hosts = (labels > 0) & (labels < rows)
    mean_vote = np.bincount(codes, judges_mean, count) / np.maximum(rows, 1)
    pool = _pools(thin, hosts, mean_vote)

    pooled_rows, pooled_labels = np.bincount(pool, rows, count), np.bincount(pool, labels, count)
    weights = np.divide(pooled_rows, pooled_labels, out=np.full(count, np.inf), where=pooled_labels > 0)
    return np.asarray(weights[pool][codes])


def _pools(thin: Mask, hosts: Mask, mean_vote: Floats) -> Ints:
    """Return the stratum that each is counted in: itself, or for a thin one the host with the nearest votes."""
    pool = np.arange(len(thin))
    candidates = np.flatnonzero(hosts)
    if len(candidates) > 0:
        for stratum in np.flatnonzero(thin):
            pool[stratum] = candidates[np.abs(mean_vote[candidates] - mean_vote[stratum]).argmin()]
    return pool


# A judge's votes on rows that it has learned from say nothing of how it errs elsewhere. Such rows cannot simply be left
# out, because examples are chosen by class: take four of ten positives away, and the rest of the sample shows too low a
# rate. So their labels keep counting for the rate, and other labelled rows of the same class stand in for them as
# evidence of the judge's errors.

MIN_STAND_INS = 5
"""With fewer unseen rows of a class than this, and than were seen, too little is known of the errors on it."""


def panel_judges(ratings: Ratings) -> list[str]:
    """Return the judges whose votes mean the same on the labelled rows as on the rest, or can be made to."""
    judges = list(ratings.asked_throughout)
    seen = _seen_by_any(ratings, judges)
    if not seen.any():
        return judges
    classes = len(ratings.rubric.vocabulary)
    seen_in_class = np.bincount(ratings.human[seen], minlength=classes)
    stand_ins = np.bincount(ratings.human[ratings.has_human_label & ~seen], minlength=classes)
    if (stand_ins >= np.minimum(seen_in_class, MIN_STAND_INS)).all():
        return judges
    return [judge for judge in judges if not ratings.seen_by(judge).any()]


def learned_from_by_the_panel(ratings: Ratings) -> Mask:
    """Return which labelled rows some judge of the panel has learned from."""
    return _seen_by_any(ratings, panel_judges(ratings))


def moved_to_unseen_rows(weights: Floats, seen: Mask, ratings: Ratings) -> Floats:
    """Move the seen rows' weights to the other labelled rows of their class, within their stratum where it has any."""
    if not seen.any():
        return weights
    strata = ratings.table.human_labels.strata
    classes = np.maximum(ratings.human, 0).astype(int)
    classes_by_stratum = classes if strata is None else strata.codes * len(ratings.rubric.vocabulary) + classes
    stands_in = ratings.has_human_label & ~seen
    spare, kept = np.where(seen, weights, 0.0), np.where(stands_in, weights, 0.0)
    spare, kept = _shared_out(spare, kept, within=classes_by_stratum)
    _, kept = _shared_out(spare, kept, within=classes)
    return np.where(ratings.has_human_label, kept, weights)


def _shared_out(spare: Floats, kept: Floats, within: Ints) -> tuple[Floats, Floats]:
    """Add each cell's spare weights to its kept ones, in proportion. They stay spare in a cell that keeps none."""
    spare_in_cell, kept_in_cell = np.bincount(within, spare), np.bincount(within, kept)
    has_takers = kept_in_cell > 0
    growth = np.divide(spare_in_cell, kept_in_cell, out=np.zeros(len(kept_in_cell)), where=has_takers)
    return np.where(has_takers[within], 0.0, spare), kept * (1 + growth[within])


def _seen_by_any(ratings: Ratings, judges: list[str]) -> Mask:
    seen = np.zeros(ratings.n, bool)
    for judge in judges:
        seen |= ratings.seen_by(judge)
    return seen
