"""Comparisons of groups or corpora, and the ranks that follow from them."""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations

import numpy as np

from pipeline.analysis.explanations import difference_sentences
from pipeline.analysis.ratings import MAX_COMPARED_GROUPS
from pipeline.analysis.sides import Side, true_change
from pipeline.core.arrays import distinct
from pipeline.core.rubric import Rubric
from pipeline.results import Gap, Rank, TrueDifference
from pipeline.stats.assisted import Mean
from pipeline.stats.assisted_bounds import difference_bounds
from pipeline.stats.difference import holm


def compare_sides(
    by: str, sides: Mapping[str, Side], reference: str | None, rubric: Rubric, alpha: float
) -> list[TrueDifference]:
    """Return every pair's difference, or among very many sides each one's from the reference.

    The reference is always `b`. Without one, the first side stands in for it.
    """
    if reference is None or reference not in sides:
        reference = next(iter(sides))
    others = [name for name in sides if name != reference]
    pairs = [(name, reference) for name in others]
    if len(sides) <= MAX_COMPARED_GROUPS:
        pairs += [(later, earlier) for earlier, later in combinations(others, 2)]

    found = [(a, b, change) for a, b in pairs if (change := true_change(sides[a], sides[b], alpha))]
    adjusted_p_values = holm([change.bounds.p for _, _, change in found])
    requests = {name: distinct(side.requests) for name, side in sides.items()}
    differences = []
    for (a, b, change), p_holm in zip(found, adjusted_p_values, strict=True):
        first, second = sides[a].truth, sides[b].truth
        mean = win_rate = None
        if first and second:
            steps = rubric.scale[1] - rubric.scale[0] if rubric.scale else 1
            mean = _gap(first.score, second.score, steps, alpha)
            win_rate = _gap(first.win, second.win, 1, alpha)
        difference = TrueDifference(
            by=by,
            a=a,
            b=b,
            difference=change.bounds.value,
            low=change.bounds.low,
            high=change.bounds.high,
            p_holm=p_holm,
            method=change.method,
            judge=change.judge,
            shared_requests=len(np.intersect1d(requests[a], requests[b], assume_unique=True)),
            mean=mean,
            win_rate=win_rate,
        )
        differences.append(difference.model_copy(update={"explanation": difference_sentences(difference)}))
    return differences


def ranks(names: Collection[str], differences: Sequence[TrueDifference], rubric: Rubric) -> dict[str, Rank]:
    """Return the range of places of each side that has a measured comparison, where all pairs were compared.

    It runs from one plus the sides shown to be ahead, to the number of sides less those shown to be behind.
    """
    if len(names) > MAX_COMPARED_GROUPS:
        return {}
    measured = {name for pair in differences if pair.is_measured for name in (pair.a, pair.b)}
    winners, losers = [], []
    for pair in differences:
        if pair.is_finding:
            a_is_ahead = (pair.difference > 0) == (rubric.strict_is == "good")
            winners.append(pair.a if a_is_ahead else pair.b)
            losers.append(pair.b if a_is_ahead else pair.a)
    return {name: Rank(low=1 + losers.count(name), high=len(names) - winners.count(name)) for name in measured}


def _gap(first: Mean | None, second: Mean | None, unit: int, alpha: float) -> Gap | None:
    if first is None or second is None:
        return None
    bounds = difference_bounds(first, second, alpha)
    return Gap(difference=unit * bounds.value, low=unit * bounds.low, high=unit * bounds.high)
