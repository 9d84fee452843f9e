"""Figures as the cells of a table. Each keeps its numbers beside its text."""

import math
import re
from collections.abc import Iterable, Mapping

from pipeline.core.metric import Metric
from pipeline.core.text import NOTHING, percent
from pipeline.report.blocks import Cell, Plot, Span, Table
from pipeline.report.wording import qualified, share_range, signed, spoken, usd
from pipeline.results import Estimate, Figure, Rank, Rate, Verdict

EMPTY = Cell(NOTHING, tone="soft")
WITHHELD = {
    "unfinished": "run unfinished",
    "no_labels": "no labels",
    "borrowed": "no labels",
    "few_labels": "too few labels",
    "picked_labels": "labels not random",
    "bunched_labels": "labels not random",
    "no_judge": "no judge passed",
    "not_screened": "has not passed",
    "uninformative": "no better than a guess",
    "out_of_range": "error rates do not fit",
    "no_separate_rows": "every row is labelled",
    "no_rate": "not asked on every row",
}
Line = tuple[str | Cell, Mapping[str, Cell]]
"""A line of a table: its name, and its other cells by their column's title."""

_LOOKS_LIKE_A_NUMBER = re.compile(r"[-+<$]?[\d–][\d\s.,/%()–+-]*")


def count(number: int, link: str = "") -> Cell:
    return Cell(f"{number:,}", numbers={"": number}, link=link if number else "")


def count_if_any(number: int, link: str = "") -> Cell:
    return count(number, link) if number else EMPTY


def count_of(number: int, total: int, link: str = "", of_what: str = "") -> Cell:
    text = f"{number:,} of {total:,} {of_what}".strip()
    return Cell(text, numbers={"": number, "of": total}, link=link if number else "")


def share(value: float | None) -> Cell:
    return EMPTY if value is None else Cell(percent(value), numbers={"": value})


def decimal(value: float | None, spec: str = ".2f") -> Cell:
    return EMPTY if value is None else Cell(format(value, spec), numbers={"": value})


def dollars(amount: float | None) -> Cell:
    return Cell(usd(amount), numbers={"": amount})


def times(ratio: float | str | None) -> Cell:
    """A ratio over a count of zero is the word "unbounded"."""
    if isinstance(ratio, str):
        return Cell(ratio, numbers={"": math.inf})
    return EMPTY if ratio is None else Cell(f"{ratio:.1f}×", numbers={"": ratio})


def interval(value: float | None, low: float, high: float, mark: float | None = None, is_score: bool = False) -> Cell:
    """Return a share or a score with its interval. Without a value, return the interval alone."""
    numbers, span = {"": value, "low": low, "high": high}, Span(value, low, high, mark)
    ends = f"{low:.2f}–{high:.2f}" if is_score else share_range(low, high)
    if value is None:
        return Cell(ends, numbers=numbers, span=span)
    return Cell(f"{value:.2f}" if is_score else percent(value), ends, numbers, span=span)


def rate(figure: Rate | None, mark: float | None = None) -> Cell:
    return interval(figure.rate, figure.low, figure.high, mark) if figure else EMPTY


def headline(estimate: Estimate, metric: Metric) -> Cell:
    """Give a metric's figure, or why there is none."""
    return withheld(estimate.withheld) if estimate.withheld else figure_of(estimate, metric)


def figure_of(estimate: Estimate, metric: Metric) -> Cell:
    """Give a metric's figure, unless there is none or it is a judge's raw rate."""
    return figure_cell(estimate.figure(metric.name), is_score=metric.scale is not None)


def figure_cell(figure: Figure | None, is_score: bool) -> Cell:
    if figure is None or figure.method == "judge":
        return EMPTY
    return interval(None if figure.is_only_a_range else figure.value, figure.low, figure.high, is_score=is_score)


def withheld(code: str) -> Cell:
    return Cell(WITHHELD.get(code, spoken(code)), tone="soft")


def difference(value: float, low: float, high: float, metric: Metric, mark: float = 0) -> Cell:
    """Give a difference in a metric. For a share its text is in points, and its numbers are shares like all others."""
    numbers, ends = {"": value, "low": low, "high": high}, f"{signed(low, metric)} to {signed(high, metric)}"
    return Cell(signed(value, metric), ends, numbers, span=Span(value, low, high, mark))


def p_value(p: float) -> Cell:
    return Cell(f"{p:.3f}" if p >= 0.001 else "<0.001", numbers={"": p})


def rank(places: Rank | None) -> Cell:
    if places is None:
        return EMPTY
    text = str(places.low) if places.low == places.high else f"{places.low}–{places.high}"
    return Cell(text, numbers={"best": places.low, "worst": places.high})


def verdict_text(verdict: Verdict) -> str:
    text = f"{spoken(verdict.status)}: {verdict.judge}" if verdict.judge else spoken(verdict.status)
    return qualified(text, inherited=verdict.inherited, borrowed=verdict.borrowed_from is not None)


def trusted_judge(verdict: Verdict) -> Cell:
    if verdict.status == "selected" and verdict.judge:
        return Cell(verdict.judge)
    return Cell({"abort": "none", "low_confidence": "none yet"}.get(verdict.status, "not tested"), tone="warning")


def value_of(value: float | None, metric: Metric) -> Cell:
    return decimal(value) if metric.scale else share(value)


def table(
    name: str,
    caption: str,
    first_title: str,
    lines: Iterable[Line],
    folded: bool = False,
    note: str = "",
    plot: Plot | None = None,
) -> Table:
    """Make a table of the columns in which some line has a value."""
    lines = list(lines)
    titles = list(dict.fromkeys(title for _, columns in lines for title in columns))
    rows = [[first, *(columns.get(title, EMPTY) for title in titles)] for first, columns in lines]
    return without_empty_columns(Table(name, caption, [first_title, *titles], rows, folded, note, plot))


def without_empty_columns(table: Table) -> Table:
    """Leave out the columns that hold nothing but dashes."""
    cells = table.cells
    kept = [at for at in range(len(table.header)) if at == 0 or any(row[at].text != NOTHING for row in cells)]
    plot = table.plot
    if plot is not None:
        is_drawn = plot.column in kept and any(row[plot.column].span for row in cells)
        plot = plot._replace(column=kept.index(plot.column)) if is_drawn else None
    header, rows = [table.header[at] for at in kept], [[row[at] for at in kept] for row in cells]
    return table._replace(header=header, rows=rows, plot=plot)


def numeric_columns(table: Table) -> list[bool]:
    """Say which columns are aligned right. A study's table may give its numbers as text."""

    def is_numeric(column: list[Cell]) -> bool:
        return any(cell.numbers for cell in column) or all(_LOOKS_LIKE_A_NUMBER.fullmatch(cell.text) for cell in column)

    cells = table.cells
    return [at > 0 and is_numeric([row[at] for row in cells]) for at in range(len(table.header))]
