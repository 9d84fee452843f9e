"""`labelled.xlsx`: the user's own columns, with each judge's label beside them.

Every cell is text, so the XML is written here. Through XlsxWriter it took a fifth of a rerun's time.
"""

import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import NamedTuple

from pipeline.core.hashing import digest, file_stem
from pipeline.core.labels import Labels, LabelTable
from pipeline.core.row import Record
from pipeline.core.spelling import as_text
from pipeline.core.text import MAX_XLSX_CELL

MAX_ROWS = 50_000  # beyond this a workbook is slow to open
MAX_SHEET_NAME = 31
COLUMN_WIDTH = 22

SCHEMAS = "http://schemas.openxmlformats.org"
MAIN = f"{SCHEMAS}/spreadsheetml/2006/main"
RELATIONSHIPS = f"{SCHEMAS}/officeDocument/2006/relationships"
PLAIN, BOLD = 0, 1  # the places of the two cell formats in STYLES
STYLES = (
    f'<styleSheet xmlns="{MAIN}">'
    '<fonts><font><sz val="11"/><name val="Calibri"/></font>'
    '<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>'
    "<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs>"
    '<cellXfs><xf xfId="0"/><xf xfId="0" fontId="1" applyFont="1"/></cellXfs>'
    '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)

# Excel writes a character that XML cannot hold as `_x001B_`, so text that looks like that needs escaping too.
_CONTROLS = bytes(code for code in range(32) if chr(code) not in "\t\n")
_ESCAPES = {code: f"_x{code:04X}_" for code in (*_CONTROLS, 0xFFFE, 0xFFFF)}
_LOOKS_ESCAPED = re.compile(r"_(?=x[0-9a-fA-F]{4}_)")


class Worksheet(NamedTuple):
    columns: Mapping[str, Callable[[Record], object]]  # each title, with the way to get its cell from a record
    records: Iterable[Record]
    tables: Mapping[str, LabelTable]  # by rubric


class _Grid(NamedTuple):
    name: str
    titles: list[str]
    rows: Iterable[list[str]]
    area: str  # as in A1:C9


def _grid(name: str, sheet: Worksheet) -> _Grid:
    raters = {
        f"{rubric}: {title}" if len(sheet.tables) > 1 else title: cells
        for rubric, table in sheet.tables.items()
        for title, cells in _raters(table).items()
    }
    titles = [*sheet.columns, *raters]
    rows = (
        [as_text(get(record)) for get in sheet.columns.values()] + labels
        for record, *labels in zip(sheet.records, *raters.values(), strict=True)
    )
    height = 1 + max(len(table.ids) for table in sheet.tables.values())
    return _Grid(_sheet_name(name), titles, rows, f"A1:{_column_letters(len(titles) - 1)}{height}")


def _sheet_name(corpus: str) -> str:
    """Excel cannot open a workbook in which two names were cut to the same text."""
    stem = file_stem(corpus)
    return stem if len(stem) <= MAX_SHEET_NAME else f"{stem[: MAX_SHEET_NAME - 7]}-{digest(corpus)[:6]}"


def _raters(table: LabelTable) -> dict[str, list[str]]:
    raters = {}
    if table.human_labels.labels.labelled.any():
        title = "human label" if table.human_labels.kind == "people" else "model-labelled reference"
        raters[title] = _label_cells(table.human_labels.labels, show_reasons=False)
    return raters | {
        f"{judge} (judge)": _label_cells(labels, show_reasons=True) for judge, labels in table.judges.items()
    }


def _label_cells(labels: Labels, show_reasons: bool) -> list[str]:
    """Give the score where there is one. A reason stands in brackets, so that it cannot be taken for a class."""
    codes = labels.settled().tolist()
    words = {}
    for code in set(codes):
        label, reason = labels.spell(code)
        words[code] = label or (f"({reason})" if show_reasons else "")
    scores = labels.scores.mean(axis=0).tolist()
    return [words[code] if math.isnan(score) else f"{score:g}" for code, score in zip(codes, scores, strict=True)]


def write_workbook(path: Path, sheets: Mapping[str, Worksheet]) -> None:
    grids = {f"worksheets/sheet{number}.xml": _grid(*sheet) for number, sheet in enumerate(sheets.items(), 1)}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for name, xml in _parts_beside_the_sheets(grids).items():
            book.writestr(name, xml)
        # A sheet goes through a file, since zipfile must know beforehand whether it is over 2 GB.
        spool = path.with_suffix(".xml")
        for file, grid in grids.items():
            with spool.open("w", encoding="utf-8", errors="replace", newline="") as text:
                text.writelines(_sheet_xml(grid))
            book.write(spool, f"xl/{file}")
            spool.unlink()


def _parts_beside_the_sheets(grids: Mapping[str, _Grid]) -> dict[str, str]:
    """Return the XML files that make a zip file a workbook, by their paths in it."""
    kinds = dict.fromkeys(grids, "worksheet") | {"styles.xml": "styles"}
    content_types = "".join(
        f'<Override PartName="/xl/{file}" '
        f'ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.{kind}+xml"/>'
        for file, kind in (kinds | {"workbook.xml": "sheet.main"}).items()
    )
    tabs, filters = "", ""
    for place, grid in enumerate(grids.values()):
        tabs += f'<sheet name="{grid.name}" sheetId="{place + 1}" r:id="rId{place + 1}"/>'
        area = f"'{grid.name}'!" + re.sub(r"([A-Z]+)(\d+)", r"$\1$\2", grid.area)
        filters += f'<definedName name="_xlnm._FilterDatabase" localSheetId="{place}" hidden="1">{area}</definedName>'
    return {
        "[Content_Types].xml": (
            f'<Types xmlns="{SCHEMAS}/package/2006/content-types">'
            '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            f"{content_types}</Types>"
        ),
        "_rels/.rels": _relationships({"xl/workbook.xml": "officeDocument"}),
        "xl/_rels/workbook.xml.rels": _relationships(kinds),
        "xl/workbook.xml": (
            f'<workbook xmlns="{MAIN}" xmlns:r="{RELATIONSHIPS}"><bookViews><workbookView/></bookViews>'
            f"<sheets>{tabs}</sheets><definedNames>{filters}</definedNames></workbook>"
        ),
        "xl/styles.xml": STYLES,
    }


def _relationships(kinds: Mapping[str, str]) -> str:
    entries = "".join(
        f'<Relationship Id="rId{number}" Type="{RELATIONSHIPS}/{kind}" Target="{file}"/>'
        for number, (file, kind) in enumerate(kinds.items(), 1)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{entries}</Relationships>'


def _sheet_xml(grid: _Grid) -> Iterator[str]:
    """Yield a sheet in pieces. Its titles stay in view, and each has a filter."""
    letters = [_column_letters(column) for column in range(len(grid.titles))]
    yield (
        f'<worksheet xmlns="{MAIN}"><dimension ref="{grid.area}"/><sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
        f'<cols><col min="1" max="{len(letters)}" width="{COLUMN_WIDTH}" customWidth="1"/></cols><sheetData>'
    )
    yield _row_xml(1, letters, grid.titles, BOLD)
    for number, cells in enumerate(grid.rows, 2):
        yield _row_xml(number, letters, cells, PLAIN)
    yield f'</sheetData><autoFilter ref="{grid.area}"/></worksheet>'


def _column_letters(column: int) -> str:
    """Name a column as a spreadsheet does.

    >>> [_column_letters(column) for column in (0, 25, 26, 702)]
    ['A', 'Z', 'AA', 'AAA']
    """
    before, last = divmod(column, 26)
    return (_column_letters(before - 1) if before else "") + chr(ord("A") + last)


def _row_xml(number: int, letters: Sequence[str], cells: Sequence[str], style: int) -> str:
    xml = "".join(
        f'<c r="{letter}{number}" s="{style}" t="inlineStr"><is><t xml:space="preserve">{_as_xml(cell)}</t></is></c>'
        for letter, cell in zip(letters, cells, strict=True)
        if cell
    )
    return f'<row r="{number}">{xml}</row>'


@lru_cache(maxsize=256)  # most cells are the same few labels
def _as_xml(cell: str) -> str:
    if 2 * len(cell) > MAX_XLSX_CELL:  # Excel counts an emoji as two characters
        units = cell.encode("utf-16-le", "replace")
        if len(units) > 2 * MAX_XLSX_CELL:
            cell = units[: 2 * MAX_XLSX_CELL].decode("utf-16-le", "ignore") + " [cut to fit this cell]"
    cell = _LOOKS_ESCAPED.sub("_x005F_", escape(cell, quote=False))
    # Translating text is slow, and translating its bytes shows quickly that there is no need.
    encoded = cell.encode(errors="replace")
    is_plain = encoded.translate(None, _CONTROLS) == encoded and "\ufffe" not in cell and "\uffff" not in cell
    return cell if is_plain else cell.translate(_ESCAPES)
