"""Figures and codes as readers see them."""

from collections.abc import Sequence

from pipeline.core.metric import STRICT, Metric
from pipeline.core.rubric import Rubric
from pipeline.core.text import NOTHING, percent, points
from pipeline.results import Corrected, Figure, Rate


def share_range(low: float | None, high: float | None) -> str:
    """Write two shares as a range, or as one share where they read the same.

    >>> share_range(0.1, 0.25), share_range(0.4581, 0.4584)
    ('10.0–25.0%', '45.8%')
    """
    if percent(low) == percent(high):
        return percent(high)
    return f"{percent(low).removesuffix('%')}–{percent(high)}"


def with_interval(rate: Rate | Figure | Corrected | None) -> str:
    if rate is None or rate.rate is None:
        return NOTHING
    return f"{percent(rate.rate)} ({share_range(rate.low, rate.high)})"


def amount(value: float, metric: Metric) -> str:
    """Write a metric's value: a share as a percentage, and a score as it is."""
    return f"{value:.2f}" if metric.scale else percent(value)


def signed(difference: float, metric: Metric) -> str:
    """Write a difference in a metric, in percentage points for a share."""
    return f"{difference:+.2f}" if metric.scale else points(difference)


def as_set(limit: float, metric: Metric | None = None) -> str:
    """Write a share or a score that the user chose, with the digits that they gave it.

    >>> as_set(0.15), as_set(0.2355)
    ('15%', '23.55%')
    """
    return f"{limit:g}" if metric and metric.scale else f"{100 * limit:g}%"


def by_how_much(distance: float, metric: Metric | None = None) -> str:
    """Write a distance between two shares or scores, with enough digits that it never reads as none.

    >>> by_how_much(0.046), by_how_much(0.0004)
    ('4.6 points', '0.04 points')
    """
    if metric and metric.scale:
        return f"{abs(distance):.2f}" if abs(distance) >= 0.01 else f"{abs(distance):.1g}"
    size = 100 * abs(distance)
    return f"{size:.1f} points" if size >= 0.1 else f"{size:.1g} points"


def in_a_sentence(metric: Metric) -> str:
    """Name a metric after "the"."""
    return metric.title[0].lower() + metric.title[1:]


def noun(metric: Metric) -> str:
    """Name a metric in as few words as can be."""
    return "rate" if metric.name == STRICT else in_a_sentence(metric)


def statement(value: str, metric: Metric) -> str:
    """Say that a metric has this value."""
    before, after = metric.phrase or (f"the {in_a_sentence(metric)} is ", "")
    return before + value + after


def wider_count(rubric: Rubric) -> str:
    """Say what the lenient rate counts."""
    if rubric.lenient is None and rubric.lenient_except == ["refuse"]:
        return "did not refuse"
    return " or ".join(rubric.answer.lenient)


def capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} “{name}”" for name, count in counts.items()) or NOTHING


def listed(names: Sequence[str], most: int = 4, total: int = 0) -> str:
    """Join names as a sentence would. `total` is how many there are, where only the first are given.

    >>> listed(["a", "b", "c"]), listed(["a", "b", "c", "d"], most=3)
    ('a, b and c', 'a, b and 2 more')
    """
    if len(names) > most:
        names = [*names[: most - 1], f"{(total or len(names)) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def spoken(code: str) -> str:
    return code.replace("_", " ")


def usd(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.{4 if 0 < amount < 1 else 2}f}"


def qualified(text: str, **qualifiers: bool) -> str:
    """Add the name of each qualifier that holds.

    >>> qualified("3%", clipped=True, borrowed=False)
    '3%, clipped'
    """
    return ", ".join([text, *(name for name, holds in qualifiers.items() if holds)])
