"""Runs held against each other: what `history` and `compare` show."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.core.spelling import as_text
from pipeline.core.text import NOTHING, as_typed, command_line, percent, points
from pipeline.report import cells
from pipeline.report.blocks import Answer, Block, Bullets, Card, Cell, Chart, Heading, Paragraph, Table
from pipeline.report.charts import TrendPoint, trend_chart
from pipeline.report.grounds import WHAT_NEXT
from pipeline.report.wording import sentences
from pipeline.results import Comparison, History, JudgeChange, PastRun, Series

GATE_TONES = {"fail": "bad", "inconclusive": "warning"}
GATE_OUTCOMES = {"pass": "passed", "fail": "failed", "inconclusive": "was inconclusive"}
MAX_FLIPS, MAX_SETTING_CHARS = 15, 200


def history_blocks(history: History) -> Iterator[Block]:
    """Yield what the latest run said, and a chart and a table for each corpus and rubric."""
    yield _latest(history)
    for series in history.series:
        yield Heading(f"{series.rubric}, on {series.corpus}")
        yield from (Paragraph(note.text, "warning") for note in series.cautions)
        if len(history.series) > 1:
            yield _chart(series)
        yield cells.table(
            "history", "Oldest first", "Run", [(Path(run.run).name, _columns(run)) for run in series.runs]
        )


def _chart(series: Series) -> Chart:
    """Draw one line, with a gap for a run that gave no figure or whose headline was another metric."""
    latest = series.runs[-1]
    points = [
        TrendPoint(
            run.created[:10], _headline(run).span if run.metric == latest.metric else None, None, run.gate == "fail"
        )
        for run in series.runs
    ]
    caption, unit = f"{latest.metric} in each run", "score" if latest.is_score else "percent"
    return Chart("history", caption, trend_chart(caption, points, unit=unit, alarm="Failed gate"))


def _latest(history: History) -> Answer:
    series = max(history.series, key=lambda series: series.runs[-1].created)
    *earlier, run = series.runs
    figure, where = _headline(run), f" on {series.corpus}" if len(history.series) > 1 else ""
    said = f"gave {figure}" if figure.numbers else f"gave no figure ({figure})"
    gate = f"Its gate {GATE_OUTCOMES[run.gate]}." if run.gate else ""
    comparable = [one for one in earlier if one.metric == run.metric and _headline(one).numbers]
    before = f"Before it, {Path(comparable[-1].run).name} gave {_headline(comparable[-1])}." if comparable else ""
    step = None
    if comparable and figure.numbers:
        command = command_line("compare", as_typed(Path(comparable[-1].run)), as_typed(Path(run.run)))
        step = Card(
            WHAT_NEXT, "Compare the last two", "That tests whether the change is more than chance.", "", command
        )
    return Answer(
        question=f"{run.metric}{where}, from run to run",
        headline=f"The latest run, {Path(run.run).name}, {said}",
        detail=sentences(gate, before),
        tone=GATE_TONES.get(run.gate or "", ""),
        step=step,
        chart=_chart(series) if len(history.series) == 1 else None,
    )


def _headline(run: PastRun) -> Cell:
    if run.estimate.withheld:
        return cells.withheld(run.estimate.withheld)
    return cells.figure_cell(run.estimate.figure(), run.is_score)


def _columns(run: PastRun) -> dict[str, Cell]:
    figure = run.estimate.figure()
    return {
        run.metric: _headline(run),
        "The run's gate": Cell(run.gate, tone=GATE_TONES.get(run.gate, "good")) if run.gate else cells.EMPTY,
        "Time (UTC)": Cell(run.created[:16].replace("T", " ")),
        "Rows": cells.count(run.rows),
        "Labels": cells.count_if_any(figure.labels if figure else 0),
        "Trusted judge": cells.trusted_judge(run.verdict),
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
