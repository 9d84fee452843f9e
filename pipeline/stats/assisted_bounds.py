"""Intervals for the means of `assisted`, and for the difference of two.

A small sample may have met no surprise, such as a positive that no judge flagged. Its variance then looks smaller
than it is. So each end of an interval imagines a part of one more surprise in its own direction: a whole one where
none was met, which gives about the Clopper-Pearson bound, and less the more were met, down to an eighth.

>>> from pipeline.stats.assisted import Column, mean_of
>>> none_in_100 = Column.known(np.zeros(100), np.arange(100), np.ones(100))
>>> bounds = mean_bounds(mean_of(none_in_100), 0.05)
>>> bounds.low, round(bounds.high, 2)
(0.0, 0.04)
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from pipeline.core.arrays import Ints
from pipeline.stats.assisted import Extreme, Mean
from pipeline.stats.binomial import beta_quantile
from pipeline.stats.rogan_gladen import clip

LEAST_SURPRISE = 1 / 8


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
    count = len(mean.lowest.deviations)
    below, above = _variance(mean.lowest), _variance(mean.highest)
    # The lower end of a mean is the upper end of its complement.
    low = 1 - _beta_end(_with_surprise(1 - clip(mean.lowest.value), below, mean.lowest.surprise), count, alpha)
    high = _beta_end(_with_surprise(clip(mean.highest.value), above, mean.highest.surprise), count, alpha)
    value = clip(mean.value)
    return Bounds(
        value=value,
        low=min(low, value),
        high=max(high, value),
        at_least=clip(mean.lowest.value),
        at_most=clip(mean.highest.value),
        label_share=_label_share([mean], [(below, mean.lowest.surprise), (above, mean.highest.surprise)]),
    )


def difference_bounds(first: Mean, second: Mean, alpha: float) -> Bounds:
    """Return the first mean minus the second. What the rows of one cluster have in common cancels."""
    _, in_first, in_second = np.intersect1d(first.clusters, second.clusters, assume_unique=True, return_indices=True)
    degrees_of_freedom = max(min(len(first.lowest.deviations), len(second.lowest.deviations)) - 1, 1)
    # The lower end of a difference is the upper end of its opposite.
    down, up = (
        _lead(second.highest, first.lowest, in_second, in_first),
        _lead(first.highest, second.lowest, in_first, in_second),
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


def _lead(ahead: Extreme, behind: Extreme, shared_ahead: Ints, shared_behind: Ints) -> _Lead:
    """Return one extreme minus another. The last two arguments are the places of their shared clusters in each."""
    covariance = float(ahead.deviations[shared_ahead] @ behind.deviations[shared_behind])
    deviations = np.concatenate([ahead.deviations, -behind.deviations])
    deviations[shared_ahead] -= behind.deviations[shared_behind]
    deviations[len(ahead.deviations) + shared_behind] = 0
    return _Lead(
        value=clip(ahead.value) - clip(behind.value),
        variance=max(0.0, _variance(ahead) + _variance(behind) - 2 * covariance),
        third_moment=float((deviations * deviations) @ deviations),
        surprise=max(ahead.surprise, behind.surprise),
    )


def _upper_end(lead: _Lead, t: float) -> float:
    centre, spread, bend = _end_as_a_quadratic(lead)
    return centre + spread * t + bend * t**2


def _t_to_reach_zero(lead: _Lead) -> float:
    """Return the t at which the upper end is zero, so that a p-value always agrees with its interval."""
    centre, spread, bend = _end_as_a_quadratic(lead)
    if centre >= 0:
        return 0.0
    return -2 * centre / (spread + math.sqrt(spread**2 - 4 * bend * centre))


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


def _with_surprise(mean: float, variance: float, surprise: float) -> _End:
    """Add a part of one surprise, which shrinks with the number of such surprises that the variance amounts to."""
    if surprise == 0:
        return _End(mean, max(variance, np.finfo(float).tiny))
    surprises_met = variance / surprise**2
    part = max(LEAST_SURPRISE, 1 / (1 + surprises_met))
    return _End(mean + part * surprise, variance + part * surprise**2)


def _beta_end(end: _End, clusters: int, alpha: float) -> float:
    """Return the upper quantile of the Beta distribution with these moments."""
    z = float(ndtri(1 - alpha / 2))
    # A variance measured on few clusters is itself uncertain, which the ratio of t to z pays for.
    variance = end.variance * (float(stdtrit(max(clusters - 1, 1), 1 - alpha / 2)) / z) ** 2
    size = end.mean * (1 - end.mean) / variance - 1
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
    """Return roughly how far one end of an interval lies from the estimate."""
    end = _with_surprise(0.0, variance, surprise)
    return end.mean + 2 * math.sqrt(end.variance)
