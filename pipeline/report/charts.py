"""The axis of a table's plot, and that plot as an SVG file of its own, for papers."""

import math
import re
import textwrap
import unicodedata
from html import escape
from typing import NamedTuple

from pipeline.report.blocks import Cell, Plot, Table

COLOURS = {
    "ink": "#1c1e21", "soft": "#5a5e66", "rule": "#d8d8d2", "accent": "#1f5fa8",
    "good": "#17693f", "warning": "#8a5700", "bad": "#b3321e",
}  # fmt: skip
TICK_STEPS = (0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1, 2, 5, 10, 25, 50)
MOST_STEPS = 4
PLOT_WIDTH, GAP, LINE, ROW_PADDING, LABEL_CHARS = 260, 16, 15, 7, 36
LETTER, CAPITAL, WIDE_LETTER = 7.2, 9.4, 12.5  # generous widths at the charts' size of type


class Axis(NamedTuple):
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        """Give a value's place along the axis, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


def axis_of(table: Table, plot: Plot) -> Axis:
    """Find round ends that hold every span of the plot. The axis starts at zero unless that would waste half of it."""
    spans = [span for row in table.cells if (span := row[plot.column].span)]
    values = [value for span in spans for value in span if value is not None] or [0]
    lowest, highest = min(values), max(values)
    if 0 < lowest < highest / 2:
        lowest = 0
    for step in TICK_STEPS:
        first = math.floor(round(lowest / step, 6))
        last = max(math.ceil(round(highest / step, 6)), first + 1)
        if last - first <= MOST_STEPS:
            break
    factor, sign = {"percent": (100, "%"), "points": (100, ""), "score": (1, "")}[plot.unit]
    ticks = [(n * step, f"{factor * n * step:g}{sign}") for n in range(first, last + 1)]
    return Axis(first * step, last * step, ticks)


def interval_chart(table: Table, plot: Plot) -> str:
    """Draw each row's point and interval between its name and its figures. A long name wraps, and is never cut."""
    axis, rows = axis_of(table, plot), table.cells
    names = [textwrap.wrap(_one_line(str(row[0])), LABEL_CHARS) or [""] for row in rows]
    # The columns between the name and the plot say in words what the colour says.
    figures = ["  ".join(_one_line(str(row[at])) for at in (plot.column, *range(1, plot.column))) for row in rows]
    left = GAP + max((_width(line) for lines in names for line in lines), default=0)
    right = left + PLOT_WIDTH

    def x_of(value: float) -> float:
        return left + PLOT_WIDTH * axis.at(value)

    shapes, top = [], 4.0
    for row, lines, figure in zip(rows, names, figures, strict=True):
        bottom = top + LINE * len(lines) + ROW_PADDING
        middle = (top + bottom) / 2
        shapes += [_text(left - GAP, top + LINE * (n + 1), line, anchor="end") for n, line in enumerate(lines)]
        shapes += [_span(row[plot.column], left, axis, top, bottom), _text(right + GAP, middle + 4, figure)]
        top = bottom
    grid = [_line(x_of(value), 4, x_of(value), top, "rule") for value, _ in axis.ticks]
    grid += [_text(x_of(value), top + LINE, label, "soft", "middle") for value, label in axis.ticks]
    legend = _one_line(table.header[plot.column] + (f" (dashed line: {plot.mark})" if plot.mark else ""))
    grid.append(_text(left, top + 2 * LINE + 4, legend, "soft"))

    width = max(right + GAP + max(map(_width, figures), default=0), left + _width(legend))
    height = top + 3 * LINE
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height:.0f}" width="{width:.0f}" '
        f'height="{height:.0f}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12">'
        f'<title>{escape(_one_line(table.caption))}</title><rect width="100%" height="100%" fill="#fff"/>'
        f"{''.join(grid + shapes)}</svg>"
    )


def _span(cell: Cell, left: float, axis: Axis, top: float, bottom: float) -> str:
    if cell.span is None:
        return ""
    point, low, high, mark = (None if value is None else left + PLOT_WIDTH * axis.at(value) for value in cell.span)
    tone, y = cell.tone or "accent", (top + bottom) / 2
    shapes = _line(low or 0, y, high or 0, y, tone, 'stroke-width="2.5" stroke-linecap="round"')
    if mark is not None:
        shapes += _line(mark, top, mark, bottom, "ink", 'stroke-dasharray="3 2.5"')
    if point is not None:
        shapes += f'<circle cx="{point:.1f}" cy="{y:.1f}" r="4" fill="{COLOURS[tone]}"/>'
    return shapes


def _one_line(text: str) -> str:
    """Take out what XML cannot hold."""
    return re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text)


def _width(text: str) -> float:
    def of_letter(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%":
            return WIDE_LETTER
        return CAPITAL if letter.isupper() else LETTER

    return sum(map(of_letter, text))


def _text(x: float, y: float, text: str, tone: str = "ink", anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{COLOURS[tone]}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, tone: str, more: str = "") -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{COLOURS[tone]}" {more}/>'
