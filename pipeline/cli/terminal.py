"""What the terminal shows: results on stdout, and progress on stderr. Users' text is never taken as markup."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal

from pydantic import BaseModel
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from pipeline.calls.session import Probe
from pipeline.commands.run import DryRun
from pipeline.core.text import NOTHING, as_typed, plural, printable
from pipeline.report.blocks import Answer, Block, Bullets, Card, Heading, Paragraph, Table
from pipeline.report.cases import as_lines
from pipeline.report.cells import numeric_columns
from pipeline.report.outline import first_evidence
from pipeline.report.wording import usd
from pipeline.runner.directory import REPORT_PAGE
from pipeline.runner.finished import Run

MOST_LINES = 24
USUAL_WIDTH, WIDEST = 80, 110  # an answer in a pipe is laid out for the first; lines beyond the second are hard to read
PIPE_WIDTH = 200  # for the other commands' tables
MOST_ROWS, FEWEST_ROWS = 10, 3
STYLES = {"good": "green", "warning": "yellow", "bad": "red", "note": "dim", "soft": "dim"}
PROBE_CHARS = 200
MAX_REDRAWS = 500
MIN_ROWS_BETWEEN_LINES = 1000


def say(text: str, style: str = "") -> None:
    """Unwrapped, so that paths and commands can be copied."""
    Console().print(Text(printable(text), style), soft_wrap=True)


def show_json(result: BaseModel) -> None:
    print(json.dumps(result.model_dump(mode="json"), indent=1))


def show(blocks: Iterable[Block]) -> None:
    console = Console() if sys.stdout.isatty() else Console(width=PIPE_WIDTH)
    for block in blocks:
        lines = []
        if isinstance(block, Table):
            lines = [Text(), *_rendered(_grid(block, len(block.header)), console.width), Text()]
        elif isinstance(block, Answer):
            lines = _layout(block, None, console.width, 0, len(block.cautions), explained=True)
        elif isinstance(block, Heading):
            lines = [Text(printable(f"\n{block.text}"), "bold underline")]
        elif isinstance(block, Paragraph):
            lines = [Text(printable(block.text), STYLES.get(block.tone, ""))]
        elif isinstance(block, Bullets):
            lines = [Text(printable(f"- {item}")) for item in block.items]
        for line in lines:
            console.print(line, soft_wrap=not console.is_terminal)


def _grid(table: Table, columns: int) -> RichTable:
    """Return a table's first columns."""
    grid = RichTable(box=None, pad_edge=False, header_style="dim")
    for title, is_numeric in zip(table.header[:columns], numeric_columns(table), strict=False):
        grid.add_column(Text(printable(title)), justify="right" if is_numeric else "left", overflow="fold")
    for row in table.cells:
        styles = ["" if cell.span else STYLES.get(cell.tone, "") for cell in row[:columns]]
        grid.add_row(*map(Text, (" ".join(printable(str(cell)).split()) for cell in row), styles))
    return grid


def _rendered(grid: RichTable, width: int) -> Iterator[Text]:
    for segments in Console(width=width).render_lines(grid, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments), no_wrap=True)
        line.rstrip()
        yield line


def show_run(run: Run) -> None:
    ending = []
    if any(each.is_asked for judge in run.config.judges for each in judge.and_inline_members()):
        facts = run.manifest.judges.values()
        spent = None if any(one.spent_usd is None for one in facts) else sum(one.spent_usd or 0 for one in facts)
        ending.append(spend_line(sum(one.calls for one in facts), spent))
    ending.append(f"Report: {as_typed(run.directory) / REPORT_PAGE}")
    answer = run.answer
    _show_answer(answer, answer.table or first_evidence(run.summary), ending)


def _show_answer(answer: Answer, table: Table | None, ending: Sequence[str]) -> None:
    """Print the fullest layout that fits one screen. `ending` has lines that must stay whole, such as paths."""
    console = Console()
    width = min(console.width, WIDEST) if console.is_terminal else USUAL_WIDTH
    room = MOST_LINES - sum(-(-cell_len(line) // width) for line in ending)
    for lines in _layouts(answer, table, width):
        if sum(_height(console, line, width) for line in lines) <= room:
            break
    for line in [*lines, *(Text(printable(text), no_wrap=True) for text in ending)]:
        console.print(line, width=width, soft_wrap=line.no_wrap or not console.is_terminal)


def _height(console: Console, line: Text, width: int) -> int:
    return max(1, -(-line.cell_len // width)) if line.no_wrap else len(line.wrap(console, width))


def _layouts(answer: Answer, table: Table | None, width: int) -> Iterator[list[Text]]:
    """Give ever shorter layouts. Rows of the table give way first, then explanations, and cautions last."""
    cautions = len(answer.cautions)
    for rows in range(MOST_ROWS, FEWEST_ROWS - 1, -1):
        yield _layout(answer, table, width, rows, min(cautions, 3), explained=True)
    if answer.table is None:
        table = None  # it was only evidence
        yield _layout(answer, table, width, 0, min(cautions, 3), explained=True)
    for shown in range(min(cautions, 2), 0, -1):
        yield _layout(answer, table, width, FEWEST_ROWS, shown, explained=True)
    for shown in range(min(cautions, 3), -1, -1):
        yield _layout(answer, table, width, FEWEST_ROWS, shown, explained=False)


def _layout(answer: Answer, table: Table | None, width: int, rows: int, cautions: int, explained: bool) -> list[Text]:
    lines = [Text(printable(answer.headline), f"bold {STYLES.get(answer.tone, '')}")]
    if answer.detail:
        lines.append(Text(printable(answer.detail)))
    if answer.worse:  # a case takes three lines, and so gives way as three rows of a table do
        lines += [Text(), *(Text(printable(line)) for line in as_lines(answer.worse, max(rows // 3, 1), width))]
    if table:
        lines += [Text(), *_table_lines(table, width, rows)]
    lines.append(Text())
    lines += [Text.assemble(("! ", "bold yellow"), printable(caution)) for caution in answer.cautions[:cautions]]
    if more := len(answer.cautions) - cautions:
        lines.append(Text.assemble(("! ", "bold yellow"), f"The report has {more} more to keep in mind."))
    lines += [_card(card, explained) for card in answer.grounds]
    if answer.step:
        lines.append(_card(answer.step, explained=True))
        if answer.step.command:
            lines.append(Text(f"  {printable(answer.step.command)}", "cyan", no_wrap=True))
    return lines


def _card(card: Card, explained: bool) -> Text:
    answer = (f"{printable(card.answer)}.", f"bold {STYLES.get(card.tone, '')}")
    return Text.assemble(f"{card.question} ", answer, f" {printable(card.detail)}" if explained else "")


def _table_lines(table: Table, width: int, most_rows: int) -> Iterator[Text]:
    """Lay out a table's first rows, with as many of its columns as fit."""
    left_out = len(table.rows) - most_rows
    if left_out > 1:  # one more row takes no more room than the line that would announce it
        table = table._replace(rows=table.rows[:most_rows])
    columns, essential = len(table.header), table.plot.column + 1 if table.plot else 2
    while columns > essential and Console(width=10 * width).measure(_grid(table, columns)).maximum > width:
        columns -= 1
    yield from _rendered(_grid(table, columns), width)
    if left_out > 1:
        yield Text(f"and {left_out:,} more", "dim")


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
    show(_probe_blocks(dry.probes))
    if dry.probes:
        say(spend_line(dry.calls, dry.spent_usd))


def _probe_blocks(probes: Sequence[Probe]) -> Iterator[Block]:
    if not probes:
        return
    yield Heading("One call for each judge")
    header = ["Judge", "Model served", "Read as", "Log probabilities", "Seconds", "Price"]
    yield Table("", "", header, [_probe_row(probe) for probe in probes])
    for probe in probes:
        name = f"Judge '{probe.judge}'"
        if probe.problem:
            yield Paragraph(probe.problem if probe.problem.startswith(name) else f"{name}: {probe.problem}", "bad")
        elif not probe.ok:
            said = f"It said: {probe.reply[:PROBE_CHARS]!r}" if probe.reply else "It has no text."
            yield Paragraph(f"{name}: its reply gives no label ({probe.reason}). {said}", "bad")


def _probe_row(probe: Probe) -> list[str]:
    if probe.problem:
        return [probe.judge, NOTHING, "no reply", NOTHING, NOTHING, NOTHING]
    return [
        probe.judge,
        probe.served or NOTHING,
        probe.label or f"no label ({probe.reason})",
        "yes" if probe.logprobs else "no",
        f"{probe.seconds:.2f}",
        "unknown" if probe.usd is None else f"${probe.usd:.6f}",
    ]


def spend_line(calls: int, spent: float | None) -> str:
    return f"{plural(calls, 'new call')}. Spent: {usd(spent)}."


class Bars:
    """A progress bar for each judge. Where stderr is no terminal, a line for each tenth of a long job.

    It ends with the spend, on the stream that `spend` names. "on error" is for a command whose result has that line.
    """

    def __init__(self, spend: Literal["stdout", "stderr", "on error"] = "stdout") -> None:
        self._spend = spend
        self._spend_line: str | None = None
        self._live: Any = None
        self._tasks: dict[str, Any] = {}

    def __enter__(self) -> "Bars":
        if sys.stderr.isatty():
            from rich import progress

            name = progress.TextColumn("{task.description}", markup=False)
            columns = (name, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
            # Redirected output would pass through rich, which obeys the escape codes in it.
            self._live = progress.Progress(
                *columns,
                console=Console(stderr=True),
                refresh_per_second=4,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._live:
            self._live.stop()
        if self._spend_line and (error_type or self._spend != "on error"):
            print(self._spend_line, file=sys.stderr if self._spend == "stderr" else sys.stdout, flush=True)

    def note_spend(self, calls: int, usd: float | None) -> None:
        self._spend_line = spend_line(calls, usd)

    def start(self, name: str, total: int) -> Callable[[], None]:
        if self._live:
            if name in self._tasks:
                self._live.remove_task(self._tasks[name])
            self._tasks[name] = self._live.add_task(printable(name), total=total)
        step = max(1, total // MAX_REDRAWS) if self._live else max(MIN_ROWS_BETWEEN_LINES, total // 10)
        done = 0

        def advance() -> None:
            nonlocal done
            done += 1
            if done % step and done < total:
                return
            if self._live:
                self._live.update(self._tasks[name], completed=done)
            else:
                self.say(f"{name}: {done:,}/{total:,}")

        return advance

    def say(self, message: str) -> None:
        if self._live:
            self._live.console.print(Text(printable(message), "yellow"))
        else:
            print(printable(message), file=sys.stderr, flush=True)
