"""Runs over time: a chart and a table for each corpus and rubric."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

from pipeline.core.text import NOTHING, percent, printable
from pipeline.report.blocks import Block, Chart, Heading, Paragraph, Table
from pipeline.report.charts import COLOURS
from pipeline.report.wording import spoken, with_interval
from pipeline.results import History, PastRun, Series

WIDTH, HEIGHT = 560, 220
LEFT, RIGHT, TOP, BOTTOM = 44, 550, 12, 190  # of the plot
AXIS_ENDS = (0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
GRID_LINES, MOST_DATES = 4, 6
GATE_TONES = {"fail": "bad", "inconclusive": "warning"}


def history_blocks(history: History) -> Iterator[Block]:
    for series in history.series:
        title = f"{series.rubric}, on {series.corpus}"
        yield Heading(title)
        yield from (Paragraph(note.text, "warning") for note in series.cautions)
        caption = "The headline of each run with its interval. A cross marks a failed gate."
        yield Chart("history", caption, _chart(title, series))
        yield Table.of("history", "Oldest first", [_cells(run) for run in series.runs])


def _cells(run: PastRun) -> dict[str, str]:
    figure = run.estimate.strict
    return {
        "Run": Path(run.run).name,
        "Time (UTC)": run.created[:16].replace("T", " "),
        "Rows": f"{run.rows:,}",
        "Rate": with_interval(figure),
        "Method": figure.method if figure else f"withheld: {spoken(run.estimate.withheld or 'no figure')}",
        "Judge": run.verdict.judge if run.verdict.judge and run.verdict.status == "selected" else NOTHING,
        "Gate": run.gate or NOTHING,
    }


def _chart(title: str, series: Series) -> str:
    """Draw the runs evenly spaced. No line joins them, as it would suggest a trend that the intervals may not show."""
    highest = max((run.estimate.strict.high for run in series.runs if run.estimate.strict), default=1.0)
    axis_end = next(end for end in AXIS_ENDS if highest <= end)
    step = (RIGHT - LEFT) / len(series.runs)
    dated_every = -(-len(series.runs) // MOST_DATES)

    parts = []
    for line in range(GRID_LINES + 1):
        share = axis_end * line / GRID_LINES
        y = _height_of(share, axis_end)
        parts.append(f'<path d="M{LEFT} {y:.1f}H{RIGHT}" class="s-rule" stroke="{COLOURS["rule"]}"/>')
        parts.append(_label(LEFT - 6, y + 4, f"{100 * share:g}%", "end"))
    for place, run in enumerate(series.runs):
        x = LEFT + step * (place + 0.5)
        parts.append(_mark(run, x, axis_end))
        if place % dated_every == 0:
            parts.append(_label(x, BOTTOM + 18, run.created[:10], "middle"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{1.25 * WIDTH:.0f}" role="img" '
        f'font-family="system-ui, sans-serif" font-size="11"><title>{escape(printable(title))}</title>'
        f"{''.join(parts)}</svg>"
    )


def _mark(run: PastRun, x: float, axis_end: float) -> str:
    figure = run.estimate.strict
    if figure is None:
        return _label(x, BOTTOM - 6, NOTHING, "middle")
    tone = GATE_TONES.get(run.gate or "", "accent")
    y, low, high = (_height_of(share, axis_end) for share in (figure.value, figure.low, figure.high))
    point = f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" class="f-{tone}" fill="{COLOURS[tone]}"/>'
    if run.gate == "fail":
        point = f'<path d="M{x - 5:.1f} {y - 5:.1f}l10 10m0 -10l-10 10"/>'
    return (
        f'<g class="s-{tone}" stroke="{COLOURS[tone]}" stroke-width="2">'
        f"<title>{escape(printable(Path(run.run).name))}: {percent(figure.value)}</title>"
        f'<path d="M{x:.1f} {low:.1f}V{high:.1f}"/>{point}</g>'
    )


def _height_of(share: float, axis_end: float) -> float:
    return BOTTOM - (BOTTOM - TOP) * share / axis_end


def _label(x: float, y: float, text: str, anchor: str) -> str:
    style = f'class="f-soft" fill="{COLOURS["soft"]}" text-anchor="{anchor}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(text)}</text>'
