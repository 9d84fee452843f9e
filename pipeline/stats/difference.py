"""The difference between two rates whose rows may share requests.

Rows with the same key form one unit, so fully shared keys give a paired t interval and distinct keys an
unpaired one. As in Bonett and Price (2012), one imagined disagreement each way keeps a run without any
from claiming certainty.

>>> holm([0.01, 0.04, 0.03])
[0.03, 0.06, 0.06]
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from pipeline.core.arrays import Floats, Ints, Mask, distinct


class Sample(NamedTuple):
    """The rows behind one rate."""

    hit: Mask
    keys: Ints  # equal for rows that are not independent, in this sample or across both
    weights: Floats | None = None


class Contrast(NamedTuple):
    """A difference of two rates, with its interval and its two-sided p-value."""

    difference: float
    low: float
    high: float
    p: float
    shared: int  # the number of keys that occur in both samples


def contrast(first: Sample, second: Sample, alpha: float) -> Contrast:
    """Return the first sample's rate minus the second's."""
    all_keys, unit_of_row = np.unique(np.concatenate([first.keys, second.keys]), return_inverse=True)
    units = len(all_keys)
    first_units = len(distinct(first.keys))
    second_units = len(distinct(second.keys))
    degrees_of_freedom = max(units - 1, 1)

    # The second sample's residuals are subtracted, so that what a pair has in common cancels within its unit.
    row_residuals = np.concatenate([_residuals(first), -_residuals(second)])
    unit_residuals = np.bincount(unit_of_row, weights=row_residuals)
    observed_variance = np.square(unit_residuals).sum() * units / degrees_of_freedom
    imagined_variance = 1 / (first_units + 2) ** 2 + 1 / (second_units + 2) ** 2
    standard_error = float(np.sqrt(observed_variance + imagined_variance))

    difference = _rate(first) - _rate(second)
    half_width = float(stdtrit(degrees_of_freedom, 1 - alpha / 2)) * standard_error
    return Contrast(
        difference=difference,
        low=max(-1.0, difference - half_width),
        high=min(1.0, difference + half_width),
        p=float(2 * stdtr(degrees_of_freedom, -abs(difference) / standard_error)),
        shared=first_units + second_units - units,
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values after Holm's (1979) step-down adjustment, in the order given."""
    adjusted = list(p_values)
    largest_so_far = 0.0
    for rank, position in enumerate(np.argsort(p_values)):
        tests_left = len(p_values) - rank
        # A larger p-value must never come out as the more significant one.
        largest_so_far = max(largest_so_far, tests_left * p_values[position])
        adjusted[position] = min(1.0, largest_so_far)
    return adjusted


def _weights(sample: Sample) -> Floats:
    if sample.weights is None:
        return np.ones(len(sample.hit))
    return sample.weights


def _rate(sample: Sample) -> float:
    return float(np.average(sample.hit, weights=_weights(sample)))


def _residuals(sample: Sample) -> Floats:
    """Return each row's distance from the sample's rate, scaled by the row's share of the weight."""
    weights = _weights(sample)
    return np.asarray(weights * (sample.hit - _rate(sample)) / weights.sum())
