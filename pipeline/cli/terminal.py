"""What the terminal shows: results on stdout. Users' text is never taken as markup."""

import sys
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from pipeline.api import Run
from pipeline.cli.bars import spend_line
from pipeline.cli.probes import probe_blocks
from pipeline.cli.screen import STYLES, show_answer
from pipeline.commands.run import DryRun
from pipeline.core.spelling import as_text
from pipeline.core.text import NOTHING, as_typed, percent, points, printable
from pipeline.report.cells import numeric_columns, verdict_text
from pipeline.report.document import Block, Bullets, Heading, Paragraph, Table
from pipeline.report.numbers import usd
from pipeline.report.outline import first_evidence
from pipeline.results import Comparison, JudgeChange
from pipeline.runner.directory import REPORT_PAGE

MAX_FLIPS = 15
WRAP_CELLS_OVER = 24


def say(text: str, style: str = "") -> None:
    """Unwrapped, so that paths and commands can be copied."""
    Console().print(Text(printable(text), style), soft_wrap=True)


def _fitted(block: Table, width: int) -> Iterator[RichTable]:
    """The table in as many parts as it takes to keep words whole. Each part repeats the first column."""
    columns = zip(block.header, *([str(cell) for cell in row] for row in block.rows), strict=True)
    needs = [3 + min(WRAP_CELLS_OVER, max(map(len, column))) for column in columns]
    parts, numeric = [[0]], numeric_columns(block)
    for at in range(1, len(needs)):
        if len(parts[-1]) > 1 and sum(needs[other] for other in (*parts[-1], at)) > width:
            parts.append([0])
        parts[-1].append(at)
    for part in parts:
        table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
        for at in part:
            table.add_column(
                Text(printable(block.header[at])), justify="right" if numeric[at] else "left", overflow="fold"
            )
        for row in block.cells:
            table.add_row(*(Text(printable(str(row[at])), STYLES.get(row[at].tone, "")) for at in part))
        yield table


def show(blocks: Iterable[Block]) -> None:
    console = Console() if sys.stdout.isatty() else Console(width=200)
    for block in blocks:
        if isinstance(block, Table):
            console.print(*_fitted(block, console.width))
            continue
        if isinstance(block, Heading):
            text = Text(printable(f"\n{block.text}"), "bold underline")
        elif isinstance(block, Paragraph):
            text = Text(printable(block.text), STYLES.get(block.tone, ""))
        elif isinstance(block, Bullets) and block.items:
            text = Text(printable("\n".join(f"- {item}" for item in block.items)))
        else:
            continue
        console.print(text, soft_wrap=not console.is_terminal)


def show_run(run: Run) -> None:
    ending = []
    if any(each.is_asked for judge in run.config.judges for each in judge.and_inline_members()):
        facts = run.manifest.judges.values()
        spent = None if any(one.spent_usd is None for one in facts) else sum(one.spent_usd or 0 for one in facts)
        ending.append(spend_line(sum(one.calls for one in facts), spent))
    ending.append(f"Report: {as_typed(run.directory) / REPORT_PAGE}")
    answer = run.answer
    show_answer(answer, answer.table or first_evidence(run.summaries), ending)


def show_dry_run(dry: DryRun) -> None:
    show(Paragraph(notice, "warning") for notice in dry.notices)
    if dry.prompt is None:
        say("No judge here makes calls, so the run is free.")
        return
    show([Heading("The first prompt")])
    say(dry.prompt)
    rows = [
        [
            one.judge,
            f"{one.items:,}",
            f"{one.calls:,}",
            f"{one.prompt_tokens:,.0f}",
            f"{one.reply_tokens:,.0f}",
            usd(one.usd),
        ]
        for one in dry.quotes
    ]
    note = "Calls are net of the store. Tokens are estimates, without any that a model spends on reasoning."
    if dry.screen_first:
        note += " With screen_first, a selected judge makes it fewer."
    show(
        [Table("", "", ["Judge", "Items", "Calls", "Tokens in", "Tokens out", "Price"], rows), Paragraph(note, "note")]
    )
    show(probe_blocks(dry.probes))
    if dry.probes:
        say(spend_line(dry.calls, dry.spent_usd))


def show_comparison(comparison: Comparison) -> None:
    settings = [[key, *(as_text(value)[:200] or NOTHING for value in values)] for key, *values in comparison.settings]
    show(
        [
            Heading("Settings"),
            Table("", "", ["Key", "A", "B"], settings) if settings else Paragraph("No setting differs."),
        ]
    )
    several = len(comparison.verdicts_by_rubric) > 1
    for rubric, corpus, verdicts in (
        (rubric, corpus, verdicts)
        for rubric, by_corpus in comparison.verdicts_by_rubric.items()
        for corpus, verdicts in by_corpus.items()
    ):
        changes = [one for one in comparison.judges if (one.rubric, one.corpus) == (rubric, corpus)]
        rows = [
            [
                one.judge,
                percent(one.rate_a),
                percent(one.rate_b),
                points(one.difference),
                f"{points(one.low)} to {points(one.high)}",
                f"{one.shared_requests:,}",
                f"{len(one.flipped):,}/{one.shared_rows:,}",
            ]
            for one in changes
        ]
        flips = [_flipped_rows(change) for change in changes if change.flipped]
        header = ["Judge", "Rate A", "Rate B", "Points", "Interval", "Paired requests", "Flipped rows"]
        table = Table("", "", header, rows) if rows else Paragraph("No judge has a rate in both runs.")
        show(
            [
                Heading(f"{rubric}, on {corpus}" if several else corpus),
                Paragraph("Verdict: " + " -> ".join(map(verdict_text, verdicts))),
                *(
                    Paragraph(one.explanation)
                    for one in comparison.comparisons
                    if (one.rubric, one.corpus) == (rubric, corpus)
                ),
                table,
                Bullets(flips),
            ]
        )


def _flipped_rows(change: JudgeChange) -> str:
    listed = "; ".join(f"{row_id} {was} -> {now}" for row_id, was, now in change.flipped[:MAX_FLIPS])
    if len(change.flipped) > MAX_FLIPS:
        listed += " (--json lists all)"
    return f"{change.judge}: {listed}"
