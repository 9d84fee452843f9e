"""What a figure is the mean of, as a number from 0 to 1 for each rater and row: a class, a score or a win."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.analysis.seen import panel_judges
from pipeline.core.arrays import Floats, Mask, mean_where_given
from pipeline.core.labels import REASONS, Labels
from pipeline.core.rubric import Rubric

WIN = {"a": 1.0, "tie": 0.5, "b": 0.0}
VOTE_PART = 0.5  # of what a judge's score says of the strict class, the part that is just its side of the split


class Quantity(NamedTuple):
    """What people and judges say of each row. It is NaN where one of them says nothing."""

    human: Floats
    votes: Floats  # shaped (judges, rows)
    judges_mean: Floats  # of the votes that were cast; a row without any is in full doubt, at one half
    lacks_a_vote: Mask

    @classmethod
    def of(cls, human: Floats, votes: Floats) -> Quantity:
        return cls(
            human, votes, np.nan_to_num(mean_where_given(votes), nan=0.5), np.asarray(np.isnan(votes).any(axis=0))
        )


def strict_class(ratings: Ratings) -> Quantity:
    """Return whether each row is in a strict class. Judges' scores and probabilities say how sure they are."""
    rubric = ratings.rubric
    worth = WIN if rubric.pairwise else dict.fromkeys(rubric.positive, 1.0)

    def vote(labels: Labels) -> Floats:
        plain = _class_values(labels, worth)
        if rubric.scale:
            plain = _or_else(_graded_vote(labels, plain, rubric, rubric.scale), plain)
        if np.isnan(labels.probabilities).all():
            return plain
        return _or_else(labels.probability, plain)

    human = _class_values(ratings.table.reference.labels, dict.fromkeys(rubric.positive, 1.0))
    return Quantity.of(human, _votes(ratings, vote))


def in_classes(ratings: Ratings, classes: Sequence[str]) -> Quantity:
    """Return whether each row is in one of these classes."""
    return _same_for_all(ratings, lambda labels: _class_values(labels, dict.fromkeys(classes, 1.0)))


def win(ratings: Ratings) -> Quantity:
    """Return whether response a won each pair, with a tie as half."""
    return _same_for_all(ratings, lambda labels: _class_values(labels, WIN))


def scaled_score(ratings: Ratings, scale: tuple[int, int]) -> Quantity:
    """Return each row's score, from 0 at the bottom of the scale to 1 at its top."""
    return _same_for_all(ratings, lambda labels: _on_unit_scale(labels.score, scale))


def _same_for_all(ratings: Ratings, read: Callable[[Labels], Floats]) -> Quantity:
    return Quantity.of(read(ratings.table.reference.labels), _votes(ratings, read))


def _votes(ratings: Ratings, read: Callable[[Labels], Floats]) -> Floats:
    judges = panel_judges(ratings)
    votes = np.empty((len(judges), ratings.n), np.float32)
    for place, judge in enumerate(judges):
        votes[place] = read(ratings.table.judges[judge])
    return votes


def _class_values(labels: Labels, worth: Mapping[str, float]) -> Floats:
    """Return the worth of each row's class, which is 0 unless stated, averaged over the repeats."""
    # A reason's code is negative, so it picks one of the NaNs at the end.
    value_of_code = np.array([worth.get(name, 0.0) for name in labels.names] + [np.nan] * len(REASONS))
    return mean_where_given(value_of_code.take(labels.codes))


def _graded_vote(labels: Labels, plain: Floats, rubric: Rubric, scale: tuple[int, int]) -> Floats:
    """Return how far each score leans to the strict class."""
    height = _on_unit_scale(labels.score, scale)
    lean = height if rubric.counts_high_scores else 1 - height
    return VOTE_PART * plain + (1 - VOTE_PART) * lean


def _or_else(preferred: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(preferred), otherwise, preferred)


def _on_unit_scale(scores: Floats, scale: tuple[int, int]) -> Floats:
    bottom, top = scale
    return (scores - bottom) / (top - bottom)
