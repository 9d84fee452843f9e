"""Intervals for one proportion: from plain, weighted or clustered rows, and corrected for a test's known errors.

The exact interval is Clopper and Pearson's (1934), and the effective sample size Korn and Graubard's (1998). The
correction is Rogan and Gladen's (1978), with the interval of Lang and Reiczigel (2014).

>>> [round(end, 4) for end in clopper_pearson(29, 42, 0.05)]
[0.5291, 0.8238]
>>> round(gamma_bound(np.ones(29), np.ones(13), 1.0, 0.05), 4)  # with equal weights it is Clopper-Pearson
0.5291
>>> apparent, recall, specificity = Proportion(0.417, 1000), Proportion(19 / 25, 25), Proportion(56 / 75, 75)
>>> round(corrected_rate(apparent, recall, specificity), 3)
0.323
>>> [round(end, 3) for end in corrected_interval(apparent, recall, specificity, 0.05)]
[0.144, 0.521]
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from pipeline.core.arrays import Floats, Ints, Mask


def sum_by(groups: Ints, values: Floats | Mask | None) -> Floats:
    """Return the sum of the values in each group, numbered from 0. Without values, each row counts as 1."""
    return np.bincount(groups, weights=values).astype(float, copy=False)


class Interval(NamedTuple):
    """The two ends of a confidence interval."""

    low: float
    high: float


class Proportion(NamedTuple):
    """A rate, and how many independent rows it is worth."""

    rate: float
    size: float

    @property
    def hits(self) -> float:
        """The number of hits among that many independent rows, which need not be whole."""
        return self.rate * self.size

    def interval(self, alpha: float) -> Interval:
        """Return the Clopper-Pearson interval at the effective size."""
        return clopper_pearson(self.hits, self.size, alpha)


def beta_quantile(probability: float, a: float, b: float) -> float:
    """Return a quantile of the Beta(a, b) distribution."""
    return float(betaincinv(a, b, probability))


def clopper_pearson(hits: float, n: float, alpha: float) -> Interval:
    """Return the exact two-sided interval for `hits` out of `n`, at the error level `alpha`."""
    misses = n - hits
    low = beta_quantile(alpha / 2, hits, misses + 1) if hits > 0 else 0.0
    high = beta_quantile(1 - alpha / 2, hits + 1, misses) if misses > 0 else 1.0
    return Interval(low, high)


def jeffreys(hits: float, n: float, alpha: float) -> Interval:
    """Return the Jeffreys interval for `hits` out of `n`. It reaches 0 without a hit, and 1 without a miss."""
    misses = n - hits
    low = beta_quantile(alpha / 2, hits + 0.5, misses + 0.5) if hits > 0 else 0.0
    high = beta_quantile(1 - alpha / 2, hits + 0.5, misses + 0.5) if misses > 0 else 1.0
    return Interval(low, high)


def proportion(
    hit: Mask, weights: Floats | None = None, clusters: Ints | None = None, alpha: float = 0.05
) -> Proportion:
    """Return the weighted share of `hit` with its Korn-Graubard effective size, which is capped at the row count."""
    n = len(hit)
    if weights is None and clusters is None:
        return Proportion(float(hit.mean()), n)

    row_shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    cluster_of_row = _number_clusters(clusters, n)
    cluster_shares = sum_by(cluster_of_row, row_shares)
    if hit.all() or not hit.any() or len(cluster_shares) == 1:
        # There is no spread to measure, so each cluster is taken as a single observation.
        rate = float(np.average(hit, weights=weights))
        return Proportion(rate, float(1 / np.square(cluster_shares).sum()))

    rate = float(row_shares @ hit)
    cluster_residuals = sum_by(cluster_of_row, row_shares * (hit - rate))
    return Proportion(rate, _effective_size(rate, cluster_residuals, n, alpha))


def _number_clusters(clusters: Ints | None, n: int) -> Ints:
    """Return each row's cluster, numbered from 0 without gaps. Without clusters, every row is its own."""
    if clusters is None:
        return np.arange(n)
    _, cluster_of_row = np.unique(clusters, return_inverse=True)
    return cluster_of_row


def _effective_size(rate: float, cluster_residuals: Floats, n: int, alpha: float) -> float:
    """Return how many independent rows, `n` at most, would give a rate as precise as these clusters do."""
    cluster_count = len(cluster_residuals)
    variance = np.square(cluster_residuals).sum() * cluster_count / (cluster_count - 1)
    if variance == 0:
        return float(n)
    # A variance measured on few clusters is itself uncertain, which the ratio of t quantiles pays for.
    few_clusters_penalty = (stdtrit(n - 1, alpha / 2) / stdtrit(cluster_count - 1, alpha / 2)) ** 2
    size = rate * (1 - rate) / variance * few_clusters_penalty
    return float(min(n, size))


BOOTSTRAP_DRAWS = 4000


def gamma_bound(hits: Floats, misses: Floats, heaviest: float, alpha: float, inflation: float = 1) -> float:
    """Return the lower bound, given the weights of the hits and the weights of the misses.

    Each sum is taken as a gamma variable. One extra miss at the heaviest weight stands for the stratum
    in which no miss happened to be drawn, a risk that no bootstrap can see. `inflation` is the design
    effect of clusters.
    """
    if len(hits) == 0:
        return 0.0
    hit_sum = hits.sum()
    hit_variance = inflation * np.square(hits).sum()
    miss_sum = misses.sum() + heaviest
    miss_variance = inflation * (np.square(misses).sum() + heaviest**2)

    # At a common scale, one gamma variable's share of the sum of two follows a Beta of their shapes.
    hit_shape = hit_sum**2 / hit_variance
    miss_shape = miss_sum**2 / miss_variance
    quantile = beta_quantile(alpha / 2, hit_shape, miss_shape)

    # Each side then gets its own scale back, which is its variance over its mean.
    hit_part = quantile * hit_variance / hit_sum
    miss_part = (1 - quantile) * miss_variance / miss_sum
    return float(hit_part / (hit_part + miss_part))


def rao_wu_interval(
    hit: Mask, miss: Mask, strata: Ints, weights: Floats, alpha: float, rng: np.random.Generator
) -> Interval:
    """Return the interval from the rescaled bootstrap of Rao and Wu (1988), with a finite-population correction.

    The arrays cover every sampled row. Those that are neither a hit nor a miss still take up draws.
    """
    hit_totals = np.zeros(BOOTSTRAP_DRAWS)
    miss_totals = np.zeros(BOOTSTRAP_DRAWS)
    for stratum in np.unique(strata):
        inside = strata == stratum
        weight = float(weights[inside][0])  # The rows of a stratum all have the same weight.
        hits, misses = _resample_stratum(hit[inside], miss[inside], weight, rng)
        hit_totals += weight * hits
        miss_totals += weight * misses
    # The least divisor makes a draw that holds neither a hit nor a miss count as a share of zero.
    shares = hit_totals / np.maximum(hit_totals + miss_totals, 1e-12)
    low, high = np.quantile(shares, [alpha / 2, 1 - alpha / 2])
    return Interval(float(low), float(high))


def _resample_stratum(hit: Mask, miss: Mask, weight: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return one stratum's rescaled count of hits, and of misses, in each bootstrap draw."""
    n = len(hit)
    hits = float(hit.sum())
    misses = float(miss.sum())
    if n == 1:
        # A draw takes n - 1 rows, so a single row cannot be resampled and stays as it is.
        return np.full(BOOTSTRAP_DRAWS, hits), np.full(BOOTSTRAP_DRAWS, misses)

    chances = np.array([hits, misses, n - hits - misses]) / n
    drawn_hits, drawn_misses, _ = rng.multinomial(n - 1, chances, BOOTSTRAP_DRAWS).T
    # The more of a stratum was sampled, the less a draw may move it. One that was sampled whole does not move.
    sampled_share = 1 / weight
    scale = np.sqrt(max(0.0, 1 - sampled_share))
    rescaled_hits = (1 - scale) * hits + scale * drawn_hits * n / (n - 1)
    rescaled_misses = (1 - scale) * misses + scale * drawn_misses * n / (n - 1)
    return rescaled_hits, rescaled_misses


def corrected_rate(apparent: Proportion, recall: Proportion, specificity: Proportion) -> float:
    """Return the true rate that would make the test show the `apparent` one.

    It is not clipped, because a value far outside 0 to 1 shows that the error rates do not fit these rows.
    """
    return (apparent.rate + specificity.rate - 1) / youden_index(recall.rate, specificity.rate)


def corrected_interval(apparent: Proportion, recall: Proportion, specificity: Proportion, alpha: float) -> Interval:
    """Return the interval of the corrected rate, which carries the noise of all three samples."""
    z = float(ndtri(1 - alpha / 2))
    apparent = _pulled_towards_half(apparent, added_rows=z**2)
    recall = _pulled_towards_half(recall, added_rows=2)
    specificity = _pulled_towards_half(specificity, added_rows=2)
    youden = youden_index(recall.rate, specificity.rate)
    if youden <= 0:
        # A test that is no better than chance says nothing about the rate.
        return Interval(0.0, 1.0)

    rate = corrected_rate(apparent, recall, specificity)
    # The corrected rate is a ratio, so its distribution is skewed and the interval is moved to match.
    shift = 2 * z**2 * (rate * _binomial_variance(recall) - (1 - rate) * _binomial_variance(specificity))
    centre = rate + shift
    variance = (
        _binomial_variance(apparent)
        + rate**2 * _binomial_variance(recall)
        + (1 - rate) ** 2 * _binomial_variance(specificity)
    )
    half_width = z * math.sqrt(variance) / youden
    return Interval(clip(centre - half_width), clip(centre + half_width))


def error_rates_share(apparent: Proportion, recall: Proportion, specificity: Proportion) -> float:
    """Return the share of the corrected rate's variance that comes from the recall and the specificity."""
    rate = clip(corrected_rate(apparent, recall, specificity))
    of_rows, of_recall, of_specificity = (
        _binomial_variance(_pulled_towards_half(sample, added_rows=2)) for sample in (apparent, recall, specificity)
    )
    of_error_rates = rate**2 * of_recall + (1 - rate) ** 2 * of_specificity
    return of_error_rates / (of_error_rates + of_rows)


def youden_index(recall: float, specificity: float) -> float:
    """Return how much a test tells: 1 if it is perfect, and 0 if it is no better than chance."""
    return recall + specificity - 1


def clip(rate: float) -> float:
    """Return the nearest value from 0 to 1."""
    return min(1.0, max(0.0, rate))


def _pulled_towards_half(sample: Proportion, added_rows: float) -> Proportion:
    """Return the sample with imagined rows added, half of them hits, so that 0% and 100% keep some variance."""
    size = sample.size + added_rows
    return Proportion((sample.hits + added_rows / 2) / size, size)


def _binomial_variance(sample: Proportion) -> float:
    return sample.rate * (1 - sample.rate) / sample.size
