"""The files that people take elsewhere: each table as CSV and LaTeX, and each chart as SVG."""

import csv
import io
import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from pipeline.core.text import NOTHING, spreadsheet_safe
from pipeline.report.blocks import Block, Cell, Chart, Table, tables_and_charts
from pipeline.report.cells import numeric_columns
from pipeline.report.charts import interval_chart

BYTE_ORDER_MARK = "\ufeff"  # by which Excel knows UTF-8
DECIMALS = 6  # as in results.json

# What an article's line holds at the least, from 10 to 12 pt, in ems of each size of type.
LINE_WIDTHS = {"footnotesize": 36.0, "scriptsize": 42.0}
COLUMN_GAP, WIDEST_COLUMN = 1.0, 17.5
# The most ems for the column of names, and for each other column: in a roomy layout, and in a tight one.
COLUMN_WIDTHS = ((WIDEST_COLUMN, WIDEST_COLUMN), (11.0, 7.5))
MOST_TITLE_LINES = 2.5  # roughly, as words stay whole
MOST_LINES = 36  # of one tabular, which no page break can split

_MARKS = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "&%$#_{}"},
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
        ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "–": "--", "×": r"$\times$",
        "“": "``", "”": "''", "`": r"\textasciigrave{}", '"': "''",
    }
)  # fmt: skip
# Upper bounds on the widths of Computer Modern's letters, in ems.
_WIDTHS = {
    **dict.fromkeys(" '[]ijl-|", 0.34),
    **dict.fromkeys(",", 0.28),
    **dict.fromkeys(".:;!()frst", 0.42),
    **dict.fromkeys("0123456789–/$aceogz", 0.5),
    **dict.fromkeys("_bdhknpquvxy", 0.56),
    **dict.fromkeys("MW", 1.04),
}
_OTHER_ASCII, _WIDEST = 0.84, 1.04


def table_and_chart_files(blocks: Sequence[Block]) -> Iterator[tuple[str, str]]:
    """Yield each file's path in the run directory, and its text."""
    for block in tables_and_charts(blocks):
        if isinstance(block, Chart):
            yield f"charts/{block.name}.svg", block.svg
            continue
        yield f"tables/{block.name}.csv", BYTE_ORDER_MARK + as_csv(block)
        main_columns, other_columns = latex(block)
        yield f"tables/{block.name}.tex", main_columns
        if other_columns:
            yield f"tables/{block.name}.more.tex", other_columns
        if block.plot:
            yield f"charts/{block.name}.svg", interval_chart(block, block.plot)


def as_csv(table: Table) -> str:
    """Shares run from 0 to 1, and a figure that is withheld leaves its cell blank."""
    rows = table.cells
    columns = [
        column for at, title in enumerate(table.header) for column in _csv_columns(title, [row[at] for row in rows])
    ]
    text = io.StringIO()
    csv.writer(text).writerows(zip(*columns, strict=True))
    return text.getvalue()


def _csv_columns(title: str, cells: list[Cell]) -> list[list[str]]:
    """Give the columns that one of the table's makes, each with its title first."""
    endings = dict.fromkeys(ending for cell in cells for ending in cell.numbers)
    columns = [
        [spreadsheet_safe(f"{title} {ending}".strip()), *(_number(cell.numbers.get(ending)) for cell in cells)]
        for ending in endings
    ]
    words = ["" if cell.numbers or cell.text == NOTHING else spreadsheet_safe(str(cell)) for cell in cells]
    if any(words) or not endings:
        columns.append([spreadsheet_safe(f"{title} note" if endings else title), *words])
    return columns


def _number(value: float | None) -> str:
    return "" if value is None else repr(round(value, DECIMALS))


class _Column(NamedTuple):
    lines: list[list[str]]  # of the title, and then of each cell
    side: str

    @property
    def width(self) -> float:
        return max(_width(line) for cell in self.lines for line in cell)


def latex(table: Table) -> tuple[str, str]:
    """Return booktabs tabulars to `\\input` in a one-column article: the main columns, and any that do not fit.

    A table's columns stand in order of importance, so the main ones are as many of the first as fit on a line.
    """
    numeric = numeric_columns(table)
    layouts = []
    for name_width, width in COLUMN_WIDTHS:
        columns = [
            _column(title, [str(row[at]) for row in table.rows], numeric[at], width if at else name_width)
            for at, title in enumerate(table.header)
        ]
        layouts += [(size, list(_side_by_side(columns, line_width))) for size, line_width in LINE_WIDTHS.items()]
        if any(len(pieces) == 1 for _, pieces in layouts):
            break
    size, pieces = max(layouts, key=lambda layout: sum(map(len, layout[1][:1])))

    def source(pieces: Sequence[list[_Column]], remark: str = "") -> str:
        comments = [f"% {_one_line(text)}" for text in (table.caption, table.note, remark) if text]
        opening = f"\\begingroup\\{size}\\setlength{{\\tabcolsep}}{{{COLUMN_GAP / 2}em}}"
        tabulars = "\n\\par\\medskip\n".join(tabular for piece in pieces for tabular in _tabulars(piece))
        return "\n".join([*comments, opening, tabulars, r"\par\endgroup", ""])

    if len(pieces) < 2:
        return source(pieces), ""
    left_out = ", ".join(table.header[len(pieces[0]) :])
    return source(pieces[:1], f"{table.name}.more.tex has the columns that do not fit: {left_out}."), source(pieces[1:])


def _column(title: str, cells: Sequence[str], is_numeric: bool, widest: float) -> _Column:
    # Only a word that is wider than the widest of columns is broken, so that a figure stays whole.
    longest_word = max((_width(word) for cell in (title, *cells) for word in cell.split()), default=0)
    widest = min(max(widest, longest_word), WIDEST_COLUMN)
    body = [_wrapped(cell, widest) for cell in cells]
    # A title may wrap between its words, so that it makes the column no wider than it need be.
    needed = [*(line for cell in body for line in cell), *title.split()]
    width = min(widest, max([*map(_width, needed), _width(title) / MOST_TITLE_LINES]))
    return _Column([_wrapped(title, width), *body], "r" if is_numeric else "l")


def _wrapped(text: str, width: float) -> list[str]:
    text = _one_line(text)
    if _width(text) <= width:
        return [text]
    lines = [""]
    for word in text.split():
        pieces = [word] if _width(word) <= width else textwrap.wrap(word, int(width / _WIDEST))
        for piece in pieces:
            longer = f"{lines[-1]} {piece}".strip()
            if len(pieces) == 1 and _width(longer) <= width:
                lines[-1] = longer
            else:
                lines.append(piece)
    return list(filter(None, lines))


def _side_by_side(columns: Sequence[_Column], line_width: float) -> Iterator[list[_Column]]:
    part = list(columns[:1])
    for column in columns[1:]:
        if len(part) > 1 and sum(other.width + COLUMN_GAP for other in part) + column.width > line_width:
            yield part
            part = [columns[0]]
        part.append(column)
    if part:
        yield part


def _tabulars(columns: Sequence[_Column]) -> Iterator[str]:
    """Each line of a wrapped cell is a line of the tabular. A row is parted only if it is higher than a page."""
    titles, *rows = zip(*(column.lines for column in columns), strict=True)
    head = _tabular_lines([title[::-1] for title in titles])[::-1]  # titles stand on the rule
    room = max(1, MOST_LINES - len(head))
    pages: list[list[str]] = [[]]
    for row in map(_tabular_lines, rows):
        for start in range(0, len(row), room):
            piece = row[start : start + room]
            if len(pages[-1]) + len(piece) > room:
                pages.append([])
            pages[-1] += piece
    opening = rf"\noindent\begin{{tabular}}{{@{{}}{''.join(column.side for column in columns)}@{{}}}}"
    for page in pages:
        yield "\n".join([opening, r"\toprule", *head, r"\midrule", *page, r"\bottomrule", r"\end{tabular}"])


def _tabular_lines(cells: Sequence[Sequence[str]]) -> list[str]:
    return [" & ".join(text.translate(_MARKS) for text in line) + r" \\" for line in zip_longest(*cells, fillvalue="")]


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


@lru_cache(maxsize=2**16)  # a cell is measured for each layout that is tried
def _width(text: str) -> float:
    return sum(_WIDTHS.get(letter, _OTHER_ASCII if letter.isascii() else _WIDEST) for letter in text)
