"""Tests of whether rows were chosen at random, and Holm's correction for many tests.

>>> first, second = np.arange(100) < 40, np.arange(100) < 30
>>> association_p(first, second, np.zeros(100, int)) < 0.001, sit_together_p(first, 40) < 0.001
(True, True)
>>> holm([0.01, 0.04, 0.03])
[0.03, 0.06, 0.06]
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import kolmogorov, ndtr

from pipeline.core.arrays import Ints, Mask
from pipeline.stats.proportions import sum_by


def association_p(first: Mask, second: Mask, strata: Ints) -> float:
    """Test whether two yes-or-no traits go together within strata, as Mantel and Haenszel (1959) do.

    The p-value is two-sided, with a continuity correction.
    """
    rows = np.maximum(sum_by(strata, None), 1)
    with_first, with_second = sum_by(strata, first), sum_by(strata, second)
    expected = with_first * with_second / rows
    variance = expected * (rows - with_first) * (rows - with_second) / (rows * np.maximum(rows - 1, 1))
    if variance.sum() == 0:
        return 1.0
    excess = abs(float((first & second).sum() - expected.sum()))
    return float(2 * ndtr(-max(excess - 0.5, 0) / math.sqrt(variance.sum())))


def sit_together_p(chosen: Mask, independent: int) -> float:
    """Test whether the chosen rows lie elsewhere in the order than the others, by Kolmogorov and Smirnov.

    `independent` is how many separate choices there were, which is fewer than the rows where clusters were chosen.
    """
    count, others = int(chosen.sum()), int((~chosen).sum())
    if count == 0 or others == 0:
        return 1.0
    distance = np.abs(np.cumsum(chosen) / count - np.cumsum(~chosen) / others).max()
    return float(kolmogorov(distance * math.sqrt(independent * others / (count + others))))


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
