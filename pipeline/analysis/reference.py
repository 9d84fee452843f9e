"""What the results say of the human labels themselves."""

import numpy as np

from pipeline.analysis.rates import raw_metrics
from pipeline.analysis.ratings import MAX_LISTED_IDS, Ratings
from pipeline.core.labels import Reason
from pipeline.results import ReferenceSummary, UnusedLabels


def reference_summary(ratings: Ratings) -> ReferenceSummary | None:
    """Return who gave the human labels and what they say, or None if there are none."""
    if not ratings.sampled.any():
        return None
    reference = ratings.table.reference
    return ReferenceSummary(
        n=int(ratings.has_human_label.sum()),
        kind=reference.kind,
        design=reference.design,
        by=reference.by,
        knew_goal=reference.knew_goal,
        round=reference.round,
        counts=ratings.count(ratings.human, ratings.human_can_give),
        positives=int(ratings.positive(ratings.human).sum()),
        mean_score=raw_metrics(ratings, reference.labels).get("mean") if ratings.fully_labelled else None,
        undecided=int(ratings.undecided.sum()),
        cannot_decide=int((ratings.human == Reason.UNDECIDED.code).sum()),
        adjudicated=len(reference.adjudicated.intersection(ratings.table.ids)) if reference.adjudicated else 0,
        unreached=_unreached_rows(ratings),
        picked_by=list(ratings.picked_by),
        reweighted=bool(ratings.picked_by) and not ratings.unweighable,
        could_be_random=ratings.could_be_random,
    )


def unused_labels(ratings: Ratings) -> list[UnusedLabels]:
    return [
        UnusedLabels(reason=reason, why=why, count=len(ids), ids=list(dict.fromkeys(ids))[:MAX_LISTED_IDS])
        for reason, why, ids in ratings.table.reference.unused
    ]


def _unreached_rows(ratings: Ratings) -> int:
    """Return how many rows lie in strata that no draw could have sampled, and that still have no label."""
    strata = ratings.table.reference.strata
    if strata is None:
        return 0
    without_labels = np.setdiff1d(strata.unreached, strata.codes[ratings.sampled])
    return int(np.isin(strata.codes, without_labels).sum())
