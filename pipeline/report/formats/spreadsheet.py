"""A table as CSV, with each number in a column of its own."""

import csv
import io

from pipeline.core.text import NOTHING, spreadsheet_safe
from pipeline.report.document import Cell, Table

DECIMALS = 6  # as in results.json


def as_csv(table: Table) -> str:
    """Shares run from 0 to 1, and a figure that is withheld leaves its cell blank."""
    rows = table.cells
    columns = [column for at, title in enumerate(table.header) for column in _columns(title, [row[at] for row in rows])]
    text = io.StringIO()
    csv.writer(text).writerows(zip(*columns, strict=True))
    return text.getvalue()


def _columns(title: str, cells: list[Cell]) -> list[list[str]]:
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
