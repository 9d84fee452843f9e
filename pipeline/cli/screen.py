"""A run's answer, laid out to fit one screen of a terminal. Users' text is never taken as markup."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from pipeline.core.text import printable
from pipeline.report.cells import numeric_columns
from pipeline.report.document import Answer, Card, Cell, Table

MOST_LINES = 24
USUAL_WIDTH, WIDEST = 80, 110  # a pipe is laid out for the first, and long lines are hard to read beyond the second
MOST_ROWS, FEWEST_ROWS = 10, 3
COLUMN_GAP = "  "
STYLES = {"good": "green", "warning": "yellow", "bad": "red", "note": "dim", "soft": "dim"}


def show_answer(answer: Answer, table: Table | None, ending: Sequence[str]) -> None:
    """Print the fullest layout that fits. `ending` has lines that must stay whole, such as paths."""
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
    if table:
        lines += [Text(), *_table(table, width, rows)]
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


def _table(table: Table, width: int, most_rows: int) -> Iterator[Text]:
    """Give a line to each row, with as many of the columns as fit."""
    # One more row takes no more room than the line that would announce it.
    rows = table.cells if len(table.rows) <= most_rows + 1 else table.cells[:most_rows]
    grid = [[Cell(title, tone="note") for title in table.header], *rows]
    texts = [[" ".join(printable(str(cell)).split()) for cell in row] for row in grid]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    essential = table.plot.column + 1 if table.plot else 2
    columns = len(widths)
    while columns > essential and sum(widths[:columns]) + len(COLUMN_GAP) * (columns - 1) > width:
        columns -= 1

    numeric = numeric_columns(table)
    for row, words in zip(grid, texts, strict=True):
        cells = []
        for at in range(columns):
            cell = Text(words[at], "" if row[at].span else STYLES.get(row[at].tone, ""))
            cell.align("right" if numeric[at] else "left", widths[at])
            cells.append(cell)
        line = Text(COLUMN_GAP, no_wrap=True).join(cells)
        line.rstrip()
        yield line
    if len(rows) < len(table.rows):
        yield Text(f"and {len(table.rows) - len(rows):,} more", "dim")
