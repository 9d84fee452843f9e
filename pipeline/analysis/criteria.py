"""Which criteria fail most, where each row holds a response against one criterion."""

from typing import NamedTuple

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.core.arrays import Floats, Ints, Mask, mean_where_given
from pipeline.core.metric import STRICT

MOST_CRITERIA = 50


class CriterionFailures(NamedTuple):
    """Plain counts of one criterion's rows. A row goes by its human label, or without one by most of the judges."""

    row: int  # the position of one row that has the criterion
    rows: int  # those that somebody labelled
    failures: int
    labelled: int  # by people
    labelled_failures: int


def failing_rows(ratings: Ratings) -> tuple[Mask, Mask]:
    """Return which rows fail, and which have any label. Where the rubric is silent, the strict classes are failures."""
    strict, table = ratings.metrics[STRICT], ratings.table
    votes: Floats = strict.values(table.human_labels.labels)
    if table.judges:
        by_judges = mean_where_given(np.array([strict.values(labels) for labels in table.judges.values()]))
        votes = np.where(np.isnan(votes), by_judges, votes)
    strict_is_good = np.full(ratings.n, bool(strict.higher_is_better))
    if table.units and table.units.points is not None:
        strict_is_good ^= table.units.points < 0
    return np.where(strict_is_good, votes <= 0.5, votes >= 0.5), ~np.isnan(votes)


def most_failed(ratings: Ratings, criteria: Ints) -> list[CriterionFailures]:
    """Return the criteria with the most failures. `criteria` is equal for the rows that share one."""
    fails, is_judged = failing_rows(ratings)
    _, first_rows, of_row = np.unique(criteria, return_index=True, return_inverse=True)
    by_people = ratings.has_human_label
    counts = [np.bincount(of_row, mask).astype(int) for mask in (is_judged, fails, by_people, fails & by_people)]
    rows, failures = counts[:2]
    worst_first = np.lexsort((first_rows, rows, -failures))[:MOST_CRITERIA]
    return [
        CriterionFailures(int(first_rows[one]), *(int(count[one]) for count in counts))
        for one in worst_first
        if failures[one]
    ]
