"""Charts of figures with their intervals: the axis of a table's plot, that plot as SVG, and a figure over time."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

from pipeline.report.blocks import Cell, Plot, Span, Table

COLOURS = {
    "ink": "#1c1e21", "soft": "#5a5e66", "rule": "#d8d8d2", "accent": "#1f5fa8",
    "good": "#17693f", "warning": "#8a5700", "bad": "#b3321e",
}  # fmt: skip
TICK_STEPS = sorted([0.25, 25, *(round(digit * 10.0**power, 4) for digit in (1, 2, 5) for power in range(-4, 5))])
MOST_STEPS = 4
PLOT_WIDTH, GAP, LINE, ROW_PADDING, LABEL_CHARS = 260, 16, 15, 7, 36
LETTER, CAPITAL, WIDE_LETTER = 7.2, 9.4, 12.5  # generous widths at the charts' size of type
THICK = 'stroke-width="2.5" stroke-linecap="round"'
TREND_LEFT, TREND_HEIGHT = 11, 252  # the first is a percentage
TREND_TOP, TREND_BOTTOM = 12, 190  # the edges of the plot
MEDIUM, DASHED = 'stroke-width="2"', 'stroke-dasharray="3 2.5"'

Place = float | str
"""A coordinate, or a percentage of the chart's width."""


class Axis(NamedTuple):
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        """Give a value's place along the axis, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


def axis_of(table: Table, plot: Plot) -> Axis:
    return _axis([row[plot.column] for row in table.cells], plot.unit)


def _axis(cells: Sequence[Cell], unit: str) -> Axis:
    """Find round ends that hold every cell's span. The axis starts at zero unless that would waste half of it."""
    values = [value for cell in cells for value in cell.span or () if value is not None] or [0]
    lowest, highest = min(values), max(values)
    if 0 < lowest < highest / 2:
        lowest = 0
    for step in TICK_STEPS:
        first = math.floor(round(lowest / step, 6))
        last = max(math.ceil(round(highest / step, 6)), first + 1)
        if last - first <= MOST_STEPS:
            break
    factor, sign = {"percent": (100, "%"), "points": (100, ""), "score": (1, "")}[unit]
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
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return _svg(table.caption, width, top + 3 * LINE, [background, *grid, *shapes])


class TrendPoint(NamedTuple):
    period: str
    rate: Span | None
    judges_rate: float | None
    has_alarm: bool


def trend_chart(
    title: str, points: Sequence[TrendPoint], limits: Sequence[float] = (), unit: str = "percent", alarm: str = "Alarm"
) -> str:
    """Draw a figure over time. Places across are percentages, so that the chart fits any width at one size of type."""
    spans = [point.rate for point in points if point.rate]
    values = [*limits, *(point.judges_rate for point in points if point.judges_rate is not None)]
    axis = _axis([Cell("", span=span) for span in (*spans, *(Span(one, one, one) for one in values))], unit)
    step = (100 - TREND_LEFT) / len(points)

    def x_of(place: float) -> str:
        return f"{TREND_LEFT + step * place:.2f}%"

    def y_of(value: float) -> float:
        return TREND_BOTTOM - (TREND_BOTTOM - TREND_TOP) * axis.at(value)

    def column(place: int, low: float, high: float, tone: str) -> str:
        return _block(x_of(place), y_of(high), f"{step:.2f}%", y_of(low) - y_of(high), tone)

    def series(rates: Sequence[float | None], tone: str, radius: float, style: str) -> Iterator[str]:
        for place, (rate, following) in enumerate(zip(rates, [*rates[1:], None], strict=True)):
            if rate is not None:
                yield _point(x_of(place + 0.5), y_of(rate), tone, radius)
            if rate is not None and following is not None:
                yield _line(x_of(place + 0.5), y_of(rate), x_of(place + 1.5), y_of(following), tone, style)

    shapes = [column(place, axis.low, axis.high, "bad") for place, point in enumerate(points) if point.has_alarm]
    for value, label in axis.ticks:
        shapes.append(_line(x_of(0), y_of(value), "100%", y_of(value), "rule"))
        shapes.append(_text(f"{TREND_LEFT - 1}%", y_of(value) + 4, label, "soft", "end"))
    shapes += [column(place, one.rate.low, one.rate.high, "accent") for place, one in enumerate(points) if one.rate]
    shapes += [_line(x_of(0), y_of(limit), "100%", y_of(limit), "ink", DASHED) for limit in limits]
    shapes += series([point.judges_rate for point in points], "soft", 1.5, "")
    shapes += series([point.rate.point if point.rate else None for point in points], "accent", 2.5, MEDIUM)

    named = {len(points) - 1: "end", len(points) // 2: "middle", 0: "start"}
    for place, anchor in named.items():
        is_roomy = len(points) <= 4  # otherwise a name at the edge would be cut
        x = x_of(place + (0.5 if is_roomy else {"start": 0, "middle": 0.5, "end": 1}[anchor]))
        shapes.append(_text(x, TREND_BOTTOM + 17, points[place].period, "soft", "middle" if is_roomy else anchor))
    keys = {
        "Estimate, with interval": True,
        "Judges, raw": any(point.judges_rate is not None for point in points),
        "Limit": bool(limits),
        alarm: any(point.has_alarm for point in points),
    }
    return _svg(title, None, TREND_HEIGHT, [*shapes, *_trend_legend(keys)])


def _trend_legend(keys: Mapping[str, bool]) -> Iterator[str]:
    """`keys` has the names of the estimate, the judges' line, the limit and an alarm, each with whether it is drawn."""
    marks = [("accent", "accent", MEDIUM), ("", "soft", ""), ("", "ink", DASHED), ("bad", "", "")]
    drawn = [(name, *mark) for (name, is_drawn), mark in zip(keys.items(), marks, strict=True) if is_drawn]
    for place, (name, fill, stroke, style) in enumerate(drawn):
        x, y = 190 * (place % 2), TREND_BOTTOM + 36 + 18 * (place // 2)
        if fill:
            yield _block(x, y - 6, 20, 12, fill)
        if stroke:
            yield _line(x, y, x + 20, y, stroke, style)
        yield _text(x + 26, y + 4, name)


def _svg(title: str, width: float | None, height: float, shapes: Sequence[str]) -> str:
    """Without a width, the chart takes that of whatever holds it."""
    across = f'viewBox="0 0 {width:.0f} {height:.0f}" width="{width:.0f}"' if width else 'width="100%"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {across} '
        f'height="{height:.0f}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12">'
        f"<title>{escape(_one_line(title))}</title>{''.join(shapes)}</svg>"
    )


def _span(cell: Cell, left: float, axis: Axis, top: float, bottom: float) -> str:
    if cell.span is None:
        return ""
    point, low, high, mark = (None if value is None else left + PLOT_WIDTH * axis.at(value) for value in cell.span)
    tone, y = cell.tone or "accent", (top + bottom) / 2
    shapes = _line(low or 0, y, high or 0, y, tone, THICK)
    if mark is not None:
        shapes += _line(mark, top, mark, bottom, "ink", DASHED)
    if point is not None:
        shapes += _point(point, y, tone)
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


# A shape's class lets a page give it the colour of its theme.


def _text(x: Place, y: float, text: str, tone: str = "ink", anchor: str = "start") -> str:
    style = f'class="f-{tone}" fill="{COLOURS[tone]}" text-anchor="{anchor}"'
    return f"<text {_places(x=x, y=y)} {style}>{escape(text)}</text>"


def _line(x1: Place, y1: float, x2: Place, y2: float, tone: str, more: str = "") -> str:
    return f'<line {_places(x1=x1, y1=y1, x2=x2, y2=y2)} class="s-{tone}" stroke="{COLOURS[tone]}" {more}/>'


def _point(x: Place, y: float, tone: str, radius: float = 4) -> str:
    return f'<circle {_places(cx=x, cy=y)} r="{radius}" class="f-{tone}" fill="{COLOURS[tone]}"/>'


def _block(x: Place, y: float, width: Place, height: float, tone: str) -> str:
    style = f'class="f-{tone}" fill="{COLOURS[tone]}" opacity=".16" shape-rendering="crispEdges"'
    return f"<rect {_places(x=x, y=y, width=width, height=height)} {style}/>"


def _places(**places: Place) -> str:
    return " ".join(f'{name}="{at if isinstance(at, str) else round(at, 1)}"' for name, at in places.items())
