"""What is measured. Estimates, comparisons, ranks and the gate each take a `Metric`, and know no figure by name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.core.arrays import Floats, mean_where_given
from pipeline.core.labels import OTHER, REASONS, Labels, Reduction

STRICT = "strict"
"""The metric that every rubric has: the share of rows in a strict class. Judges are screened on it."""

UNIT = "unit"
CLASS_PREFIX = "classes."

RowValues = Callable[[Labels], Floats]
"""Turns one rater's labels into a number from 0 to 1 for each row, with NaN where the rater gave none."""


@dataclass(frozen=True)
class Metric:
    """The mean, over rows or over units, of a number from 0 to 1."""

    name: str  # its key in results.json and under `gate.metrics`
    title: str
    values: RowValues
    higher_is_better: bool | None = None  # None where the rubric does not say
    scale: tuple[int, int] | None = None  # what 0 and 1 are shown as; without it, the metric is a share
    classes: tuple[str, ...] = ()  # set where it is the plain share of these classes, which has an exact interval
    predictor: RowValues | None = None  # how to read a judge when predicting the human value, if not by `values`
    reduce: str | None = None  # for a metric of units, how their rows' values are joined: any | all | mean
    k: int | None = None  # for `any` and `all`: on a random k of a unit's rows, rather than on all of them
    phrase: tuple[str, str] | None = None  # the words before and after its value, if not "the <title> is"

    @property
    def span(self) -> int:
        """The length of the scale, by which a difference in the metric is multiplied to be shown."""
        return self.scale[1] - self.scale[0] if self.scale else 1

    def on_scale(self, value: float) -> float:
        """Turn a value from 0 to 1 into the one that users see."""
        return value * self.span + (self.scale[0] if self.scale else 0)


class Metrics(dict[str, Metric]):
    """All that is measured of one corpus under one rubric, by name."""

    def __init__(self, metrics: Iterable[Metric], headline: str) -> None:
        super().__init__({metric.name: metric for metric in metrics})
        self.headline = self[headline]

    @property
    def compared(self) -> list[Metric]:
        """The metrics in which groups are compared. Each class's share is only estimated."""
        return [metric for name, metric in self.items() if not name.startswith(CLASS_PREFIX)]


def unit_metrics(reduction: Reduction, strict: Metric, headline: Metric, counted: str) -> list[Metric]:
    """Return the metrics of units. `any` and `all` reduce the strict classes, and `mean` the rows' headline."""
    if reduction.reduce == "mean":
        return [
            replace(headline, name=UNIT, title=f"{headline.title} per unit", classes=(), reduce="mean", phrase=None)
        ]
    of_rows = replace(strict, classes=(), reduce=reduction.reduce, phrase=None)
    how_many = {"any": "any row", "all": "every row"}[reduction.reduce]
    return [
        replace(of_rows, name=UNIT, title=f"Share of units with {how_many} {counted}"),
        *(
            replace(of_rows, name=f"{UNIT}@{k}", title=f"Share of units with {reduction.reduce} of {k} {counted}", k=k)
            for k in reduction.k
        ),
    ]


def each_class(names: Sequence[str], strict: Metric) -> list[Metric]:
    """Return the share of each class. Only a strict class, or the only other one, is known to be good or bad."""
    others = [name for name in names if name not in strict.classes]
    opposite = None if strict.higher_is_better is None or len(others) > 1 else not strict.higher_is_better
    shares = []
    for name in names:
        direction = opposite if name in others else strict.higher_is_better
        share = class_share(CLASS_PREFIX + name, f"Share {name}", [name], direction)
        shares.append(unless_yes_or_no(share) if name in others else share)
    return shares


def unless_yes_or_no(share: Metric) -> Metric:
    """Return the metric with no value from a yes-or-no rater, whose `other` may be any class that is not strict."""

    def values(labels: Labels) -> Floats:
        return np.full(labels.codes.shape[1], np.nan) if labels.among([OTHER]).any() else share.values(labels)

    return replace(share, values=values)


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
