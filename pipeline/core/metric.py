"""What is measured. Estimates, comparisons, ranks and the gate each take a `Metric`, and know no figure by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.core.arrays import Floats, mean_where_given
from pipeline.core.labels import REASONS, Labels

STRICT = "strict"
"""The metric that every rubric has: the share of rows in a strict class. Judges are screened on it."""

RowValues = Callable[[Labels], Floats]
"""Turns one rater's labels into a number from 0 to 1 for each row, with NaN where the rater gave none."""


@dataclass(frozen=True)
class Metric:
    """The mean over rows of a number from 0 to 1."""

    name: str  # its key in results.json and under `gate.metrics`
    title: str
    values: RowValues
    higher_is_better: bool | None = None  # None where the rubric does not say
    scale: tuple[int, int] | None = None  # what 0 and 1 are shown as; without it, the metric is a share
    classes: tuple[str, ...] = ()  # set where it is the plain share of these classes, which has an exact interval
    predictor: RowValues | None = None  # how to read a judge when predicting the human value, if not by `values`

    @property
    def span(self) -> int:
        """The length of the scale, by which a difference in the metric is multiplied to be shown."""
        return self.scale[1] - self.scale[0] if self.scale else 1

    def on_scale(self, value: float) -> float:
        """Turn a value from 0 to 1 into the one that users see."""
        return value * self.span + (self.scale[0] if self.scale else 0)


def class_share(
    name: str, title: str, classes: Sequence[str], higher_is_better: bool | None, predictor: RowValues | None = None
) -> Metric:
    """Return the share of rows in these classes."""
    worth = dict.fromkeys(classes, 1.0)
    return Metric(
        name,
        title,
        values=lambda labels: class_values(labels, worth),
        higher_is_better=higher_is_better,
        classes=tuple(classes),
        predictor=predictor or (lambda labels: mean_class_values(labels, worth)),
    )


def class_values(labels: Labels, worth: Mapping[str, float]) -> Floats:
    """Return the worth of each row's class, which is 0 unless stated. Repeats are settled by majority."""
    return _worth_by_code(labels, worth).take(labels.settled())


def mean_class_values(labels: Labels, worth: Mapping[str, float]) -> Floats:
    """Return the same, averaged over the repeats, so that a split vote shows the judge's doubt."""
    return mean_where_given(_worth_by_code(labels, worth).take(labels.codes))


def _worth_by_code(labels: Labels, worth: Mapping[str, float]) -> Floats:
    # A reason's code is negative, so it picks one of the NaNs at the end.
    return np.array([worth.get(name, 0.0) for name in labels.names] + [np.nan] * len(REASONS))
