"""`labelled.xlsx`: the user's own columns, with each judge's label beside them."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.core.hashing import file_stem
from pipeline.core.labels import Labels, LabelTable
from pipeline.core.row import Record
from pipeline.core.spelling import as_text
from pipeline.core.text import xlsx_safe

MAX_ROWS = 50_000  # beyond this a workbook is slow to write and to open
MAX_SHEET_NAME = 31
COLUMN_WIDTH = 22


class Worksheet(NamedTuple):
    columns: Mapping[str, Callable[[Record], object]]  # each title, with the way to get its cell from a record
    records: Iterable[Record]
    tables: Mapping[str, LabelTable]  # by rubric


def write_workbook(path: Path, sheets: Mapping[str, Worksheet]) -> None:
    import xlsxwriter

    # XlsxWriter spools the rows to files, which a run that is killed must not leave in the system's temporary folder.
    options = {"constant_memory": True, "use_zip64": True, "tmpdir": path.parent}
    with path.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
        bold = book.add_format({"bold": True})
        for name, sheet in sheets.items():
            _fill(book.add_worksheet(file_stem(name)[-MAX_SHEET_NAME:]), sheet, bold)


def _fill(page: Any, sheet: Worksheet, bold: Any) -> None:
    raters = {
        f"{rubric}: {title}" if len(sheet.tables) > 1 else title: cells
        for rubric, table in sheet.tables.items()
        for title, cells in _raters(table).items()
    }
    titles = [*sheet.columns, *raters]
    page.freeze_panes(1, 0)
    page.set_column(0, len(titles) - 1, COLUMN_WIDTH)
    page.autofilter(0, 0, max(map(len, raters.values())), len(titles) - 1)
    for column, title in enumerate(titles):
        page.write_string(0, column, xlsx_safe(title), bold)
    for position, record in enumerate(sheet.records):
        cells = [as_text(get(record)) for get in sheet.columns.values()]
        cells += [labels[position] for labels in raters.values()]
        for column, cell in enumerate(cells):
            if cell:
                page.write_string(position + 1, column, xlsx_safe(cell))


def _raters(table: LabelTable) -> dict[str, list[str]]:
    raters = {}
    if table.human_labels.labels.labelled.any():
        title = "human label" if table.human_labels.kind == "people" else "model-labelled reference"
        raters[title] = _cells(table.human_labels.labels, show_reasons=False)
    return raters | {f"{judge} (judge)": _cells(labels, show_reasons=True) for judge, labels in table.judges.items()}


def _cells(labels: Labels, show_reasons: bool) -> list[str]:
    """Give the score where there is one. A reason stands in brackets, so that it cannot be taken for a class."""
    codes = labels.settled().tolist()
    words = {}
    for code in set(codes):
        label, reason = labels.spell(code)
        words[code] = label or (f"({reason})" if show_reasons else "")
    scores = labels.scores.mean(axis=0).tolist()
    return [words[code] if math.isnan(score) else f"{score:g}" for code, score in zip(codes, scores, strict=True)]
