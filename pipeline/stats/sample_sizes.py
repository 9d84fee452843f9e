"""How many labels a test or an interval needs, and how to spread them over strata.

>>> [positives_needed(recall, 0.5, 0.05) for recall in (0.6, 0.65, 0.7, 0.8)]
[210, 97, 54, 23]
>>> shares = stratum_shares(np.array([3000.0, 1000.0]), expected=np.array([0.1, 0.5]))
>>> allocate(560, shares, have=np.array([0, 0]), room=np.array([3000, 1000])).tolist()
[390, 170]
"""

import bisect
import heapq

import numpy as np
from scipy.special import bdtrc, ndtri

from pipeline.core.arrays import Floats, Ints
from pipeline.stats.proportions import clopper_pearson

MAX_POSITIVES = 20_000
MAX_LABELS = 10**9


def hits_to_pass(n: Ints, floor: float, alpha: float) -> Ints:
    """Return, for each n, the fewest hits whose Clopper-Pearson lower bound reaches `floor`, or n + 1 if none does."""
    # This is a binary search for every n at once.
    too_few = np.zeros_like(n)
    enough = n + 1
    while (enough - too_few > 1).any():
        middle = (too_few + enough) // 2
        # The bound reaches the floor exactly when a rate at the floor would rarely give so many hits.
        passes = _chance_of_at_least(middle, n, floor) <= alpha / 2
        too_few = np.where(passes, too_few, middle)
        enough = np.where(passes, middle, enough)
    return enough


def positives_needed(recall: float, floor: float, alpha: float, power: float = 0.8) -> int | None:
    """Return the number of positives from which a judge of this true `recall` passes with this power.

    Power is a sawtooth in the sample size, so the first size that reaches it is not enough: every larger
    size must reach it too. The answer is None where no practical number of positives would do.
    """
    if recall <= floor:
        return None
    approximate = _normal_approximation(recall, floor, alpha, power)
    if approximate > MAX_POSITIVES:
        return None
    # The search runs well past the approximation, so that it takes in the last dip of the sawtooth.
    search_limit = int(1.5 * approximate + 10 / (recall - floor)) + 50
    sizes = np.arange(1, search_limit)
    has_power = _chance_of_at_least(hits_to_pass(sizes, floor, alpha), sizes, recall) >= power
    largest_without_power = int(sizes[~has_power].max(initial=0))
    return largest_without_power + 1


def margin_at(n: float, rate: float, alpha: float) -> float:
    """Return half the width of the interval that n random labels give around `rate`."""
    low, high = clopper_pearson(rate * n, n, alpha)
    return (high - low) / 2


def margin_without_judges(labels: int, rows: int, requests: int, rate: float, alpha: float) -> float:
    """Return the margin from random labels alone, if the rows that repeat a request all go the same way."""
    effective_size = 1 / (1 / requests + 1 / labels - 1 / rows)
    return margin_at(effective_size, rate, alpha)


def labels_for_margin(margin: float, rate: float, alpha: float) -> int:
    """Return the fewest random labels that give `rate` to within `margin` either way."""

    def is_enough(n: int) -> bool:
        return margin_at(n, rate, alpha) <= margin

    # The margin shrinks as n grows, so a binary search finds the first n that is enough.
    return bisect.bisect_left(range(MAX_LABELS), True, lo=1, key=is_enough)


def _chance_of_at_least(hits: Ints, n: Ints, rate: float) -> Floats:
    """Return the binomial probability of `hits` or more in `n` trials."""
    return np.asarray(bdtrc(hits - 1, n, rate))


def _normal_approximation(recall: float, floor: float, alpha: float, power: float) -> float:
    """Return the textbook sample size for a test of one proportion."""
    noise_at_floor = ndtri(1 - alpha / 2) * np.sqrt(floor * (1 - floor))
    noise_at_recall = ndtri(power) * np.sqrt(recall * (1 - recall))
    return float((noise_at_floor + noise_at_recall) / (recall - floor)) ** 2


FIRST_LABELS = 2
"""Every stratum gets this many labels before any gets more."""

MIN_VARIANCE = 0.02
"""The least variance that an allocation assumes, since a stratum expected to be all of one class may not be."""


def stratum_shares(sizes: Floats, expected: Floats) -> Floats:
    """Return each stratum's share of the labels: half by Neyman's rule on the `expected` rates, half by size.

    The half by size keeps the weight of the all-negative stratum small, which a bound on recall needs.
    """
    spread = sizes * np.sqrt(np.maximum(expected * (1 - expected), MIN_VARIANCE))
    by_neyman = spread / spread.sum()
    by_size = sizes / sizes.sum()
    return np.asarray((by_neyman + by_size) / 2)


def allocate(n: int, shares: Floats, have: Ints, room: Ints) -> Ints:
    """Return how many of `n` new labels each stratum gets, beside those that it has and within its `room`.

    Labels are handed out one at a time, each to the stratum that is furthest behind its share. This is the
    Sainte-Laguë rule for sharing out seats.
    """
    given = [0] * len(shares)
    # Plain numbers are several times as quick as numpy's, one at a time.
    share_of, had, room_in = shares.tolist(), have.tolist(), room.tolist()

    def place_in_queue(stratum: int) -> tuple[int, float, int]:
        labels = had[stratum] + given[stratum]
        claim = share_of[stratum] / (labels + 0.5)
        return min(labels, FIRST_LABELS), -claim, stratum

    queue = sorted(place_in_queue(stratum) for stratum in range(len(shares)) if room[stratum] > 0)
    for _ in range(min(n, int(room.sum()))):
        *_, stratum = heapq.heappop(queue)
        given[stratum] += 1
        if given[stratum] < room_in[stratum]:
            heapq.heappush(queue, place_in_queue(stratum))
    return np.array(given)
