"""Intervals for a `Mean`, for the difference of two, and for differences and ratios of independent estimates.

A small sample may have met no surprise, such as a positive that no judge flagged. Its variance then looks smaller
than it is. So each end of an interval imagines a part of one more surprise in its own direction: a whole one where
none was met, which gives about the Clopper-Pearson bound, and less the more were met. Where the surprises that were
met lie on one side, a term for skew widens that side.

>>> from pipeline.stats.means import Column, mean_of
>>> none_in_100 = Column.known(np.zeros(100), np.arange(100), np.ones(100))
>>> bounds = mean_bounds(mean_of(none_in_100), 0.05)
>>> bounds.low, round(bounds.high, 2)
(0.0, 0.04)
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from pipeline.core.arrays import Floats, Ints
from pipeline.stats.means import Extreme, Mean
from pipeline.stats.proportions import beta_quantile, clip

LEAST_SURPRISE = 1 / 8  # for a difference, where each end is a test that must keep its own level
NO_VARIANCE = 1e-200  # stands in for zero as a divisor


class Bounds(NamedTuple):
    """An estimate with its interval, and what the interval's width is owed to."""

    value: float
    low: float
    high: float
    at_least: float  # the estimate with every unknown outcome at its lowest
    at_most: float
    label_share: float  # the share of the variance that more labels on the same rows would remove
    p: float = 1.0  # of a difference: two-sided, against no difference

    def scaled(self, factor: float, shift: float = 0.0) -> "Bounds":
        """Return the bounds of the figure times `factor`, plus `shift`."""
        low, high = sorted(factor * end + shift for end in (self.low, self.high))
        at_least, at_most = sorted(factor * end + shift for end in (self.at_least, self.at_most))
        return self._replace(value=factor * self.value + shift, low=low, high=high, at_least=at_least, at_most=at_most)


class _End(NamedTuple):
    """The mean and variance from which the upper end of an interval is worked out."""

    mean: float
    variance: float


class _Lead(NamedTuple):
    """How far one mean is ahead of another, with every unknown outcome in its favour."""

    value: float
    variance: float
    third_moment: float
    surprise: float


def mean_bounds(mean: Mean, alpha: float) -> Bounds:
    """Return a mean's interval, which spans its unknown outcomes counted either way."""
    # The lower end of a mean is the upper end of its complement.
    low = 1 - _upper_end_of_mean(mean.complement().highest, alpha)
    high = _upper_end_of_mean(mean.highest, alpha)
    value = clip(mean.value)
    return Bounds(
        value=value,
        low=min(low, value),
        high=max(high, value),
        at_least=clip(mean.lowest.value),
        at_most=clip(mean.highest.value),
        label_share=_label_share([mean], [(_variance(end), end.surprise) for end in (mean.lowest, mean.highest)]),
    )


def difference_bounds(first: Mean, second: Mean, alpha: float) -> Bounds:
    """Return the first mean minus the second. What the rows of one cluster have in common cancels."""
    shared_first, shared_second = _shared_clusters(first, second)
    degrees_of_freedom = max(min(len(first.lowest.deviations), len(second.lowest.deviations)) - 1, 1)
    # The lower end of a difference is the upper end of its opposite.
    down, up = (
        _lead(second.highest, first.lowest, shared_second, shared_first),
        _lead(first.highest, second.lowest, shared_first, shared_second),
    )
    t = float(stdtrit(degrees_of_freedom, 1 - alpha / 2))
    one_sided = min(float(stdtr(degrees_of_freedom, -_t_to_reach_zero(lead))) for lead in (down, up))
    return Bounds(
        value=clip(first.value) - clip(second.value),
        low=max(-1.0, -_upper_end(down, t)),
        high=min(1.0, _upper_end(up, t)),
        at_least=-down.value,
        at_most=up.value,
        label_share=_label_share([first, second], [(lead.variance, lead.surprise) for lead in (down, up)]),
        p=min(1.0, 2 * one_sided),
    )


def bonett_price_bounds(first: Mean, second: Mean, alpha: float) -> Bounds:
    """Return the same difference for two fully observed rates, with the plain t interval that papers report.

    As in Bonett and Price (2012), one imagined disagreement each way keeps a sample with none from claiming certainty.
    """
    shared_first, shared_second = _shared_clusters(first, second)
    deviations = _paired_deviations(first.lowest, second.lowest, shared_first, shared_second)
    clusters = len(deviations) - len(shared_first)
    degrees_of_freedom = max(clusters - 1, 1)
    imagined_variance = sum(1 / (len(mean.lowest.deviations) + 2) ** 2 for mean in (first, second))
    standard_error = math.sqrt(deviations @ deviations * clusters / degrees_of_freedom + imagined_variance)
    value = first.value - second.value
    margin = float(stdtrit(degrees_of_freedom, 1 - alpha / 2)) * standard_error
    p = float(2 * stdtr(degrees_of_freedom, -abs(value) / standard_error))
    return Bounds(value, max(-1.0, value - margin), min(1.0, value + margin), value, value, label_share=0.0, p=p)


def _shared_clusters(first: Mean, second: Mean) -> tuple[Ints, Ints]:
    """Return the places, in each mean, of the clusters that both have."""
    _, in_first, in_second = np.intersect1d(first.clusters, second.clusters, assume_unique=True, return_indices=True)
    return in_first, in_second


def _paired_deviations(ahead: Extreme, behind: Extreme, shared_ahead: Ints, shared_behind: Ints) -> Floats:
    """Return what each cluster adds to the difference's error. A shared cluster's second entry is zero."""
    deviations = np.concatenate([ahead.deviations, -behind.deviations])
    deviations[shared_ahead] -= behind.deviations[shared_behind]
    deviations[len(ahead.deviations) + shared_behind] = 0
    return deviations


def _lead(ahead: Extreme, behind: Extreme, shared_ahead: Ints, shared_behind: Ints) -> _Lead:
    covariance = float(ahead.deviations[shared_ahead] @ behind.deviations[shared_behind])
    deviations = _paired_deviations(ahead, behind, shared_ahead, shared_behind)
    return _Lead(
        value=clip(ahead.value) - clip(behind.value),
        variance=max(0.0, _variance(ahead) + _variance(behind) - 2 * covariance),
        third_moment=float((deviations * deviations) @ deviations),
        surprise=max(ahead.surprise, behind.surprise),
    )


def _upper_end(lead: _Lead, t: float) -> float:
    constant, linear, quadratic = _end_as_a_quadratic(lead)
    return constant + linear * t + quadratic * t**2


def _t_to_reach_zero(lead: _Lead) -> float:
    """Return the t at which the upper end is zero, so that a p-value always agrees with its interval."""
    constant, linear, quadratic = _end_as_a_quadratic(lead)
    if constant >= 0:
        return 0.0
    # The positive root, in the form that holds even where the quadratic term is zero.
    return -2 * constant / (linear + math.sqrt(linear**2 - 4 * quadratic * constant))


def _end_as_a_quadratic(lead: _Lead) -> tuple[float, float, float]:
    """Return the upper end's coefficients of 1, t and t squared.

    Where a few rows got worse and none got better, a sample with too few of them also has too small a variance.
    Johnson's (1978) term for skew pays for that. It is used only to widen.
    """
    end = _with_surprise(lead.value, lead.variance, lead.surprise)
    skew = max(lead.third_moment, 0.0) / (6 * end.variance)
    return end.mean + skew, math.sqrt(end.variance), 2 * skew


def _variance(extreme: Extreme) -> float:
    count = len(extreme.deviations)
    return float(extreme.deviations @ extreme.deviations) * count / max(count - 1, 1)


def _upper_end_of_mean(highest: Extreme, alpha: float) -> float:
    """Return the upper end of a mean's interval.

    Johnson's term for skew is (1 + 2z²) times the third moment, over six times the variance. Half of it is added, since
    the Beta distribution has some skew of its own. That pays for the surprises that were met, so the part of the
    imagined one is squared, and fades faster than a difference's.
    """
    variance, deviations = _variance(highest), highest.deviations
    part = _part_of_a_surprise(variance, highest.surprise) ** 2
    variance = max(variance + part * highest.surprise**2, NO_VARIANCE)
    third_moment = float((deviations * deviations) @ deviations)
    z = float(ndtri(1 - alpha / 2))
    skew = max(third_moment, 0.0) / (6 * variance) * (1 + 2 * z**2)
    centre = clip(highest.value) + part * highest.surprise + skew / 2
    return _beta_end(_End(centre, variance), len(deviations), alpha)


def _with_surprise(mean: float, variance: float, surprise: float) -> _End:
    part = max(LEAST_SURPRISE, _part_of_a_surprise(variance, surprise))
    return _End(mean + part * surprise, max(variance + part * surprise**2, NO_VARIANCE))


def _part_of_a_surprise(variance: float, surprise: float) -> float:
    """Return 1 / (1 + k), where the variance amounts to k such surprises."""
    return surprise**2 / (surprise**2 + variance + NO_VARIANCE)


def _beta_end(end: _End, clusters: int, alpha: float) -> float:
    """Return the upper quantile of the Beta distribution with these moments."""
    if end.variance <= NO_VARIANCE:
        return end.mean
    z = float(ndtri(1 - alpha / 2))
    # A variance measured on few clusters is itself uncertain, which the ratio of t to z pays for.
    variance = end.variance * (float(stdtrit(max(clusters - 1, 1), 1 - alpha / 2)) / z) ** 2
    size = end.mean * (1 - end.mean) / variance - 1  # the sum of the Beta's two parameters
    if size <= 0:
        return 1.0
    quantile = beta_quantile(1 - alpha / 2, end.mean * size, (1 - end.mean) * size)
    if end.mean < 0.5:
        # A Beta whose mean is tiny beside its spread piles up at zero, and its quantile would fall with it.
        return clip(max(quantile, end.mean + z * math.sqrt(variance)))
    return quantile


def _label_share(means: list[Mean], ends: list[tuple[float, float]]) -> float:
    """Return the share of an interval's squared width that would go if every row were sampled.

    `ends` holds the variance and the surprise of each end. Labels shrink both.
    """
    sampling_variance = sum(mean.sampling_variance for mean in means)
    if sampling_variance == 0:
        return 0.0
    one_cluster = 1 / min(len(mean.lowest.deviations) for mean in means)
    now = sum(_reach(variance, surprise) for variance, surprise in ends)
    at_best = sum(
        _reach(max(variance - sampling_variance, 0.0), min(surprise, one_cluster)) for variance, surprise in ends
    )
    return 1 - (at_best / now) ** 2


def _reach(variance: float, surprise: float) -> float:
    """Return roughly how far one end of a 95% interval lies from the estimate, with 2 for z."""
    end = _with_surprise(0.0, variance, surprise)
    return end.mean + 2 * math.sqrt(end.variance)


def independent_difference(first: Bounds, second: Bounds, alpha: float) -> Bounds:
    """Return the first estimate minus the second, by Zou and Donner's (2008) recovery of variances from intervals.

    Each end takes its variances from the ends that bear on it, so skew is kept.
    """
    at_least, at_most = first.at_least - second.at_most, first.at_most - second.at_least
    below = math.hypot(first.at_least - first.low, second.high - second.at_most)
    above = math.hypot(first.high - first.at_most, second.at_least - second.low)
    # An end has no margin where one estimate is exact and the other is at 0 or 1.
    margins_from_zero = max(at_least / max(below, NO_VARIANCE), -at_most / max(above, NO_VARIANCE), 0.0)
    return Bounds(
        value=first.value - second.value,
        low=max(-1.0, at_least - below),
        high=min(1.0, at_most + above),
        at_least=at_least,
        at_most=at_most,
        label_share=_joint_label_share(first, _noise(first), second, _noise(second)),
        p=float(2 * ndtr(ndtri(alpha / 2) * margins_from_zero)),
    )


def ratio(difference: Bounds, divisor: Bounds) -> Bounds:
    """Return a difference of two rates over a positive divisor, after Donner and Zou (2012).

    Dividing changes no sign, so `p` stays.

    >>> exact = Bounds(0.5, 0.5, 0.5, 0.5, 0.5, label_share=0)
    >>> doubled = ratio(Bounds(0.1, 0.05, 0.15, 0.1, 0.1, label_share=0), exact)
    >>> [round(number, 3) for number in (doubled.value, doubled.low, doubled.high)]
    [0.2, 0.1, 0.3]
    """
    value = difference.value / divisor.value
    return Bounds(
        value=_within_one(value),
        low=-_upper_ratio(-difference.at_least, -difference.low, divisor),
        high=_upper_ratio(difference.at_most, difference.high, divisor),
        at_least=_within_one(difference.at_least / divisor.value),
        at_most=_within_one(difference.at_most / divisor.value),
        label_share=_joint_label_share(difference, _noise(difference), divisor, abs(value) * _noise(divisor)),
        p=difference.p,
    )


def _upper_ratio(centre: float, high: float, divisor: Bounds) -> float:
    """Return the largest r at which the interval of the numerator less r times the divisor still reaches zero."""
    if divisor.low <= 0:
        return 1.0
    # A positive ratio is largest over a small divisor, and a negative one over a large divisor.
    divisor_end = divisor.low if high > 0 else divisor.high
    # r solves (centre - r * divisor)² = (high - centre)² + r² (divisor - divisor_end)², which is a r² - 2 b r + c = 0.
    a = divisor_end * (2 * divisor.value - divisor_end)
    b = centre * divisor.value
    c = high * (2 * centre - high)
    root = math.sqrt(max(0.0, b * b - a * c))
    # The two forms are the same root. The second stays exact where a is near zero.
    return _within_one((b + root) / a if b >= 0 else c / (b - root))


def _noise(bounds: Bounds) -> float:
    """Return the width of an interval without the part that unknown rows add."""
    return (bounds.high - bounds.low) - (bounds.at_most - bounds.at_least)


def _joint_label_share(first: Bounds, first_noise: float, second: Bounds, second_noise: float) -> float:
    total = first_noise**2 + second_noise**2
    if total == 0:
        return 0.0
    return (first.label_share * first_noise**2 + second.label_share * second_noise**2) / total


def _within_one(difference: float) -> float:
    return max(-1.0, min(1.0, difference))
