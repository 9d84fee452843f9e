"""Runs held against each other: what `history` and `compare` show."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.core.spelling import as_text
from pipeline.core.text import NOTHING, percent, points
from pipeline.report import cells
from pipeline.report.blocks import Block, Bullets, Cell, Chart, Heading, Paragraph, Table
from pipeline.report.charts import time_chart
from pipeline.results import Comparison, History, JudgeChange, PastRun

GATE_TONES = {"fail": "bad", "inconclusive": "warning"}
MAX_FLIPS, MAX_SETTING_CHARS = 15, 200


def history_blocks(history: History) -> Iterator[Block]:
    """Yield a chart and a table for each corpus and rubric."""
    for series in history.series:
        title, latest = f"{series.rubric}, on {series.corpus}", series.runs[-1]
        yield Heading(title)
        yield from (Paragraph(note.text, "warning") for note in series.cautions)
        # The chart has one axis, so it leaves out a run whose headline was another metric.
        figures = [
            (run.created[:10], _headline(run) if run.metric == latest.metric else cells.EMPTY) for run in series.runs
        ]
        caption = f"{latest.metric} in each run, with its interval. A cross marks a failed gate."
        yield Chart("history", caption, time_chart(title, figures, "score" if latest.is_score else "percent"))
        yield cells.table(
            "history", "Oldest first", "Run", [(Path(run.run).name, _columns(run)) for run in series.runs]
        )


def _headline(run: PastRun) -> Cell:
    if run.estimate.withheld:
        return cells.withheld(run.estimate.withheld)
    return cells.figure_cell(run.estimate.figure(), run.is_score)._replace(tone=GATE_TONES.get(run.gate or "", ""))


def _columns(run: PastRun) -> dict[str, Cell]:
    figure = run.estimate.figure()
    return {
        "Time (UTC)": Cell(run.created[:16].replace("T", " ")),
        "Rows": cells.count(run.rows),
        run.metric: _headline(run)._replace(tone="soft" if run.estimate.withheld else ""),
        "Method": Cell(figure.method) if figure else cells.EMPTY,
        "Trusted judge": cells.trusted_judge(run.verdict),
        "The run's gate": Cell(run.gate, tone=GATE_TONES.get(run.gate, "good")) if run.gate else cells.EMPTY,
    }


def comparison_blocks(comparison: Comparison) -> Iterator[Block]:
    settings = [
        [key, *(as_text(value)[:MAX_SETTING_CHARS] or NOTHING for value in values)]
        for key, *values in comparison.settings
    ]
    yield Heading("Settings")
    yield Table("", "", ["Key", "A", "B"], settings) if settings else Paragraph("No setting differs.")
    for rubric, by_corpus in comparison.verdicts_by_rubric.items():
        for corpus, verdicts in by_corpus.items():
            yield Heading(f"{rubric}, on {corpus}" if len(comparison.verdicts_by_rubric) > 1 else corpus)
            yield Paragraph("Verdict: " + " -> ".join(map(cells.verdict_text, verdicts)))
            for difference in comparison.comparisons:
                if (difference.rubric, difference.corpus) == (rubric, corpus):
                    yield Paragraph(difference.explanation)
            changes = [change for change in comparison.judges if (change.rubric, change.corpus) == (rubric, corpus)]
            rows = [_change_columns(change) for change in changes]
            yield Table.of("", "", rows) if rows else Paragraph("No judge has a rate in both runs.")
            yield Bullets([_flipped_rows(change) for change in changes if change.flipped])


def _change_columns(change: JudgeChange) -> dict[str, str]:
    return {
        "Judge": change.judge,
        "Rate A": percent(change.rate_a),
        "Rate B": percent(change.rate_b),
        "Points": points(change.difference),
        "Interval": f"{points(change.low)} to {points(change.high)}",
        "Paired requests": f"{change.shared_requests:,}",
        "Flipped rows": f"{len(change.flipped):,}/{change.shared_rows:,}",
    }


def _flipped_rows(change: JudgeChange) -> str:
    listed = "; ".join(f"{row_id} {was} -> {now}" for row_id, was, now in change.flipped[:MAX_FLIPS])
    return f"{change.judge}: {listed}" + (" (--json lists all)" if len(change.flipped) > MAX_FLIPS else "")
