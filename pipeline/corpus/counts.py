"""A table of class counts, for auditing judges whose labels are not at hand."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from pipeline.core.spelling import as_key, as_number, fold
from pipeline.corpus.grid import TOTALS
from pipeline.corpus.settings import FileOptions
from pipeline.corpus.source import Source
from pipeline.errors import InputError

LAYOUT = "Give a row for each judge: its name, then a column of whole numbers for each class."
HEADER_NAMES = {"judge", "class", "count"}
TOTAL_HEADINGS = {*TOTALS, "n"}
UNLABELLED = "unlabelled"
MAX_QUOTED_CHARS = 40

# A table copied from a report has these marks for a flagged count, and for a class that a judge cannot give.
FLAG_MARK = "!"
CANNOT_GIVE_MARKS = {"–", "-", "\N{EM DASH}"}

# pandas gives this name to its row and its column of sums. A class or a judge may have it too.
MARGIN = "all"
# These are the folded headings of an index that pandas wrote: none at all, `Unnamed: 0`, `index` or `level_0`.
INDEX_HEADING = re.compile(r"column_1|unnamed:_\d+(\.\d+)?|index|level_\d+")

# 1.000 is one in some countries and a thousand in others.
DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
# This is the comma, apostrophe or space in 1,200 or 1'200 or 1 200.
THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)[,'\s](?=\d{3}\b)")
# This matches 12 and also 12% or -3, which were meant as numbers although they are no counts.
STARTS_AS_NUMBER = re.compile(r"[-+.]?\d")

Counts = dict[str, dict[str, int]]
"""For each judge, its count of each class."""


class _Cell(NamedTuple):
    """What the table says for one judge under one heading."""

    row_number: int
    judge: str
    heading: str
    text: str


def read_counts(path: Path) -> Counts:
    """Return each judge's count of each class that it can give.

    The table has a row for each judge and a column for each class, or the three columns judge, class and count.
    A count that is blank or absent is zero, and a dash says that the judge cannot give the class.
    """
    cells = [cell for cell in _read_cells(path) if cell.text]
    cannot_give = {(cell.judge, cell.heading) for cell in cells if cell.text in CANNOT_GIVE_MARKS}
    written = _written_counts(path, [cell for cell in cells if cell.text not in CANNOT_GIVE_MARKS])
    written = _without_margin_column(_without_margin_row(written))

    classes = [heading for heading in _headings(written) if heading != UNLABELLED]
    if not classes:
        raise InputError(f"{path} has no counts. {LAYOUT}")
    counts = {}
    for judge, row in written.items():
        counts[judge] = {name: row.get(name, 0) for name in classes if (judge, name) not in cannot_give}
    return counts


def _read_cells(path: Path) -> Iterator[_Cell]:
    """Yield the cells of either layout, without an index or the rows of totals."""
    for _, number, record in Source(path, FileOptions(), HEADER_NAMES):
        row = {fold(name): as_key(value) for name, value in record.items()}
        judge_heading = _judge_heading(row)
        if judge_heading is None or not row[judge_heading]:
            raise InputError(f"{path}, row {number} names no judge. {LAYOUT}")
        judge = row[judge_heading]
        if fold(judge) in TOTALS:
            continue
        if "class" in row and "count" in row:
            yield _Cell(number, judge, fold(row["class"]), row["count"])
            continue
        for heading, text in row.items():
            if heading != judge_heading and not INDEX_HEADING.fullmatch(heading):
                yield _Cell(number, judge, heading, text)


def _judge_heading(row: dict[str, str]) -> str | None:
    """Find the judge's name: under `judge`, or else in an index or the first other column, if that is no number."""
    if "judge" in row:
        return "judge"
    indexes = [heading for heading in row if INDEX_HEADING.fullmatch(heading)]
    others = [heading for heading in row if heading not in indexes]
    for heading in indexes + others[:1]:
        if _as_count(row[heading]) is None:
            return heading
    return None


def _written_counts(path: Path, cells: list[_Cell]) -> Counts:
    # A column in which no cell starts as a number holds remarks.
    counted_headings = {cell.heading for cell in cells if STARTS_AS_NUMBER.match(cell.text)} - TOTAL_HEADINGS
    counts: Counts = {}
    for cell in cells:
        if cell.heading not in counted_headings:
            continue
        where = f"{path}, row {cell.row_number}"
        count = _as_count(cell.text)
        if count is None:
            quoted = cell.text[:MAX_QUOTED_CHARS]
            raise InputError(f"{where}: '{quoted}' under '{cell.heading}' is no count. Write it as digits alone.")
        judge_counts = counts.setdefault(cell.judge, {})
        if cell.heading in judge_counts:
            raise InputError(f"{where} gives '{cell.judge}' a second count for '{cell.heading}'. {LAYOUT}")
        judge_counts[cell.heading] = count
    return counts


def _without_margin_row(counts: Counts) -> Counts:
    """Leave out the row `All` if it holds the sums of the other rows."""
    others = {judge: row for judge, row in counts.items() if fold(judge) != MARGIN}
    margins = [row for judge, row in counts.items() if fold(judge) == MARGIN]
    for margin in margins:
        for heading, count in margin.items():
            if count != sum(row.get(heading, 0) for row in others.values()):
                return counts
    return others


def _without_margin_column(counts: Counts) -> Counts:
    """Leave out the column `All` if it holds the sums of the other columns."""
    without = {}
    for judge, row in counts.items():
        others = {heading: count for heading, count in row.items() if heading != MARGIN}
        if row.get(MARGIN) != sum(others.values()):
            return counts
        without[judge] = others
    return without


def _headings(counts: Counts) -> list[str]:
    """List the headings in the order in which they first appear."""
    return list(dict.fromkeys(chain.from_iterable(counts.values())))


def _as_count(text: str) -> int | None:
    """Return the whole number that a cell holds, or None where it holds none or could mean two."""
    unmarked = text.removesuffix(FLAG_MARK).strip()
    if DOTTED_THOUSANDS.fullmatch(unmarked):
        return None
    digits = THOUSANDS_SEPARATOR.sub("", unmarked)
    number = as_number(fold(digits))
    if number is None or number < 0 or not number.is_integer():
        return None
    return int(number)
