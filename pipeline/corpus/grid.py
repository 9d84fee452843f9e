"""Turning a grid of cells, from a CSV file or a worksheet, into records under the names in its header.

Titles and notes may stand above the header. `expected` holds the folded column names that mark it.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from pipeline.core.row import Record
from pipeline.core.spelling import as_key, as_number, fold
from pipeline.errors import InputError

GridRow = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

Numbered = Iterator[tuple[int, Record]]
"""Records, each after its row number in the file."""

TOTALS = {"total", "totals", "grand_total", "sum"}
BYTE_ORDER_MARK = "\ufeff"
HEADER_SEARCH_ROWS = 30

# A longer cell is no column name, and folding it would only cost time.
MAX_NAME_CHARS = 200

# One expected name, such as "Human" or "user", may well be a value. Two in a row seldom are.
CONVINCING_NAMES = 2


def records(path: Path, grid: Iterable[GridRow], expected: Collection[str]) -> Numbered:
    """Yield a record for each row under the header. Empty rows, and titles above the header, are left out.

    Where files were joined, each one's header names the columns of the rows that follow it.
    """
    rows = ((number, cells) for number, cells in grid if any(map(str.strip, cells)))
    top = list(islice(rows, HEADER_SEARCH_ROWS))
    if not top:
        return
    position = find_header([cells for _, cells in top], expected)
    table = _Table(path, top[position])
    for number, cells in chain(top[position + 1 :], rows):
        if table.is_header(cells):
            table.check_last_row()
            table = _Table(path, (number, cells))
        else:
            yield number, table.read_row(number, cells)
    table.check_last_row()


class _Table:
    """One header and the rows under it, which are read one at a time."""

    def __init__(self, path: Path, header: GridRow) -> None:
        self._path = path
        self._header_number, cells = header
        self._names = _column_names(cells)
        self._width = len(self._names)
        self._spellings = {_spelling(cell) for cell in cells} - {""}
        self._named_positions = [position for position, name in enumerate(self._names) if name]
        self._unnamed_positions = [position for position, name in enumerate(self._names) if not name]
        if not self._named_positions:
            raise InputError(f"{path} has no column names in row {self._header_number}. Add a header.")
        self._last_row: GridRow | None = None
        self._short_rows = 0

    def is_header(self, cells: list[str]) -> bool:
        """Tell whether a row is this header again, perhaps in another order or with more or fewer columns."""
        # One cell rules out nearly every row, which keeps reading fast.
        position = self._named_positions[0]
        if position >= len(cells) or _spelling(cells[position]) not in self._spellings:
            return False
        spellings = {_spelling(cell) for cell in cells}
        has_every_name = spellings >= self._spellings
        has_only_names = len(spellings) > 1 and spellings <= self._spellings
        return has_every_name or has_only_names

    def read_row(self, number: int, cells: list[str]) -> Record:
        """Put a row's cells under their names. A column without a name is called `column N` where it is filled."""
        self._last_row = (number, cells)
        if len(cells) != self._width:
            self._check_width(number, cells)
            if self._is_short(cells):
                self._short_rows += 1
        record = dict(zip(self._names, cells, strict=False))
        if self._unnamed_positions:
            record.pop("", None)
            for position in self._unnamed_positions:
                if position < len(cells) and cells[position].strip():
                    record[f"column {position + 1}"] = cells[position]
        return record

    def check_last_row(self) -> None:
        """Refuse a table that ends in a row of totals, or in the middle of a row."""
        if self._last_row is None:
            return
        number, cells = self._last_row
        filled = [cell for cell in cells if cell.strip()]
        if fold(filled[0]) in TOTALS and len(filled) < len(self._named_positions):
            raise InputError(f"{self._path}, row {number} looks like a row of totals, not a response. Remove it.")
        # Some programs leave out the blank cells at the end of rows, so a short row is suspect only if it is alone.
        if self._is_short(cells) and self._short_rows == 1:
            raise InputError(
                f"{self._path}, row {number} looks cut short: it has {len(cells)} cells, and the header has "
                f"{self._width}. Export the file again, or complete or remove that row."
            )

    def _is_short(self, cells: list[str]) -> bool:
        last_named_position = self._named_positions[-1]
        return len(cells) <= last_named_position

    def _check_width(self, number: int, cells: list[str]) -> None:
        surplus = cells[self._width :]
        if any(cell.strip() for cell in surplus):
            raise InputError(
                f"{self._path}, row {number} has {len(cells)} cells, but the header in row {self._header_number} "
                f"has {self._width}. Put quotes around text that holds the separator."
            )
        if len(cells) == 1:
            raise InputError(
                f"{self._path}, row {number} has one cell, but the header has {self._width}. Remove a stray line, a "
                "code fence or a row that was cut short, and put quotes around text that holds a line break."
            )


def _column_names(cells: list[str]) -> list[str]:
    """Return a header's names. A repeated one gets its column's number, as in `response#3`.

    That keeps both columns, and makes any use of the bare name ambiguous.
    """
    written = [as_key(_without_byte_order_mark(cell)) for cell in cells]
    names = []
    for column_number, name in enumerate(written, 1):
        is_repeated = name != "" and written.count(name) > 1
        names.append(f"{name}#{column_number}" if is_repeated else name)
    return names


def _spelling(cell: str) -> str:
    return _without_byte_order_mark(cell).strip().casefold()


def _without_byte_order_mark(cell: str) -> str:
    """Remove the mark that a joined file brings along, and the quotes that it hid from the CSV reader."""
    if cell.startswith(BYTE_ORDER_MARK):
        return cell.removeprefix(BYTE_ORDER_MARK).strip('"')
    return cell


# Finding the header


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """Return the position of the header among `rows`, none of which is empty."""
    name_counts = [count_expected(cells, expected) for cells in rows]
    if not any(name_counts):
        return _first_wide_row(rows)
    for position, cells in enumerate(rows):
        if name_counts[position] >= CONVINCING_NAMES and not _looks_like_data(cells, rows):
            return position
    likeliest = name_counts.index(max(name_counts))
    return _header_above(rows, likeliest)


def count_expected(cells: Sequence[str], expected: Collection[str]) -> int:
    """Count the `expected` column names that a row holds, however it spells them."""
    names = {fold(cell) for cell in cells if len(cell) < MAX_NAME_CHARS}
    return len(names.intersection(expected))


def count_filled(cells: Sequence[str]) -> int:
    """Count the cells of a row that are not blank."""
    return sum(1 for cell in cells if cell.strip())


def _first_wide_row(rows: Sequence[Sequence[str]]) -> int:
    """Pass over titles, which are at most half as wide as the widest row."""
    widths = [count_filled(cells) for cells in rows]
    return next(position for position, width in enumerate(widths) if width > max(widths) / 2)


def _looks_like_data(cells: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Tell whether a row holds a number, or a value that a different row has in the same column."""
    if any(as_number(cell.strip()) is not None for cell in cells):
        return True
    for other in rows:
        shares_a_value = any(mine.strip() and mine == theirs for mine, theirs in zip(cells, other, strict=False))
        if shares_a_value and other != cells:
            return True
    return False


def _header_above(rows: Sequence[Sequence[str]], likeliest: int) -> int:
    """Return an earlier row that names every column of the likeliest one, or else the likeliest itself."""
    width = len(rows[likeliest])
    # The first column needs no name, because pandas writes none for its index.
    needing_a_name = _filled_columns(rows[likeliest]) - {0}
    for position, earlier in enumerate(rows[:likeliest]):
        named = _filled_columns(earlier)
        is_title = len(named) == 1
        if len(earlier) == width and named >= needing_a_name and not is_title:
            return position
    return likeliest


def _filled_columns(cells: Sequence[str]) -> set[int]:
    return {column for column, cell in enumerate(cells) if cell.strip()}
