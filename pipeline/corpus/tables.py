"""Reading CSV, TSV, xlsx, JSONL and Parquet files as records, each with its row number in the file."""

import csv
import json
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from pipeline.core.row import Record
from pipeline.core.spelling import as_key, as_number, as_text, fold
from pipeline.corpus.files import MAX_ROW_CHARS, lines, open_zip
from pipeline.errors import InputError, nearest

HEADER_SEARCH_ROWS = 30

# A longer cell is no column name, and folding it would only cost time.
MAX_NAME_CHARS = 200

# One expected name, such as "Human" or "user", may well be a value. Two in a row seldom are.
CONVINCING_NAMES = 2


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """Return the position of the header among `rows`, none of which is empty.

    Args:
        rows: The first rows of the table.
        expected: The folded column names that are looked for.
    """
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


GridRow = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

Numbered = Iterator[tuple[int, Record]]
"""Records, each after its row number in the file."""

TOTALS = {"total", "totals", "grand_total", "sum"}
BYTE_ORDER_MARK = "\ufeff"


def records(path: Path, grid: Iterable[GridRow], expected: Collection[str]) -> Numbered:
    """Yield a record for each row under the header. Empty rows, and titles above the header, are left out.

    Where files were joined, each one's header names the columns of the rows that follow it.

    Args:
        path: The file, to name in messages.
        grid: The rows of the file, with their numbers.
        expected: The folded column names that mark the header.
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


ReadLines = Callable[[], Iterator[str]]
"""Streams the lines of a file, anew on each call."""

SEPARATORS = (",", ";", "\t", "|")  # Of two that fit equally well, the earlier is taken.


class _Fit(NamedTuple):
    """How well a separator fits the first lines of a file. Fits compare field by field, the strongest sign first."""

    splits_every_row: bool = False
    has_convincing_header: bool = False
    share_of_even_rows: float = 0
    expected_names: int = 0
    cells_in_first_row: int = 0


def csv_grid(path: Path, read_lines: ReadLines, expected: Collection[str]) -> Iterator[GridRow]:
    """Yield the rows of a file, split at the separator that fits its first lines best."""
    csv.field_size_limit(MAX_ROW_CHARS)
    top = list(islice(read_lines(), HEADER_SEARCH_ROWS))
    fits = {candidate: _fit(_sample(top, candidate), expected) for candidate in SEPARATORS}
    separator = max(SEPARATORS, key=lambda candidate: fits[candidate])
    header = _header(_sample(top, separator), expected)
    # In a file typed as `id, response`, the space after a separator is no part of the cell.
    is_spaced = any(name.startswith(" ") for name in header[1:])
    quotes_are_text = separator == "\t" and _is_unquoted_tsv(read_lines, len(header))
    reader = csv.reader(
        read_lines(),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if quotes_are_text else csv.QUOTE_MINIMAL,
        skipinitialspace=is_spaced,
        strict=True,
    )
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise _invalid_row(f"{path}, row {number + 1}", error) from None


def _invalid_row(where: str, error: csv.Error) -> InputError:
    """Put the CSV reader's error into words. It has one class for all causes, so only its text tells them apart."""
    if "field limit" in str(error):
        return InputError(
            f"{where} is over the limit of {MAX_ROW_CHARS:,} characters. Shorten it, or close a quote that it opens."
        )
    if "unexpected end of data" in str(error):
        return InputError(
            f"{where} is not valid CSV: the file ends inside its quotes. If the file was cut short, export it "
            'again. Otherwise close the quote, and write a quote inside quotes as "".'
        )
    return InputError(f'{where} is not valid CSV ({error}). Close every quote, and write a quote inside quotes as "".')


def _sample(top: list[str], separator: str) -> list[list[str]]:
    """Split the first lines into rows, leaving out the empty ones. The last may be only the start of a row."""
    rows = []
    # An error is reported, with its row, when the file is read in earnest.
    with suppress(csv.Error):
        for cells in csv.reader(top, delimiter=separator):
            if count_filled(cells):
                rows.append(cells)
    return rows


def _fit(sample: list[list[str]], expected: Collection[str]) -> _Fit:
    if not sample:
        return _Fit()
    header = _header(sample, expected)
    expected_names = count_expected(header, expected)
    even_rows = [cells for cells in sample if len(cells) == len(header)]
    share = len(even_rows) / len(sample)
    splits_the_header = len(header) > 1  # a character that is not in the file leaves every row even, at one cell
    splits_most_rows = splits_the_header and share > 0.5  # one that is only in the text splits a few by chance
    return _Fit(
        splits_every_row=splits_most_rows and share == 1,
        has_convincing_header=expected_names >= CONVINCING_NAMES,
        share_of_even_rows=share if splits_most_rows else 0,
        expected_names=expected_names,
        cells_in_first_row=count_filled(sample[0]),  # the last resort, where no header could be recognised
    )


def _header(sample: list[list[str]], expected: Collection[str]) -> list[str]:
    if not sample:
        return []
    return sample[find_header(sample, expected)]


def _is_unquoted_tsv(read_lines: ReadLines, width: int) -> bool:
    """Tell a TSV in which a quote is ordinary text from one that quotes its cells as CSV does.

    Both kinds are common. In the first, every line is a whole row, and obeying the quotes would fail or would
    join rows. A file that reads as either kind is taken to quote its cells.
    """
    reader = csv.reader(read_lines(), delimiter="\t", strict=True)
    rows_read = 0
    try:
        for _ in reader:
            rows_read += 1
            has_joined_lines = reader.line_num > rows_read
            if has_joined_lines:
                return _each_line_is_a_row(read_lines(), width)
    except csv.Error:
        return _each_line_is_a_row(read_lines(), width) and not _was_cut_inside_quotes(read_lines())
    return False


def _each_line_is_a_row(lines: Iterator[str], width: int) -> bool:
    """Tell whether every line from the header on has `width` cells. Titles above it may have any number."""
    widths = (line.count("\t") + 1 for line in lines if not line.isspace())
    from_header_on = dropwhile(lambda cell_count: cell_count != width, widths)
    return all(cell_count == width for cell_count in from_header_on)


def _was_cut_inside_quotes(lines: Iterator[str]) -> bool:
    """Tell whether the file stops, without a line break, in a cell whose opening quote is not closed."""
    last_line = deque(lines, maxlen=1).pop()
    _, _, last_cell = last_line.rpartition("\t")
    is_open = last_cell.startswith('"') and last_cell.count('"') % 2 == 1
    return is_open and not last_line.endswith("\n")


Worksheet = Any  # openpyxl has no public type for a read-only worksheet.


def xlsx_grid(path: Path, sheet: str | None, expected: Collection[str]) -> Iterator[GridRow]:
    """Yield the rows of the named sheet, or else of the one that holds the most `expected` column names."""
    import openpyxl  # It is slow to import, and most runs do not need it.

    open_zip(path).close()  # Opening checks the size limits, which openpyxl does not.
    # openpyxl warns of styles and extensions that it skips, none of which changes a value.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            worksheets: list[Worksheet] = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for worksheet in worksheets:
                worksheet.reset_dimensions()  # Some writers state a wrong size, which would cut the table.
            if sheet is None:
                chosen = _likeliest_sheet(path, worksheets, expected)
            else:
                chosen = _named_sheet(path, worksheets, sheet)
            yield from _padded(_rows(chosen))
        except (KeyError, ValueError, SyntaxError) as error:
            raise InputError(f"{path} is not a readable xlsx workbook ({error}). Save it again.") from None


def _named_sheet(path: Path, worksheets: list[Worksheet], wanted: str) -> Worksheet:
    for worksheet in worksheets:
        if fold(worksheet.title) == fold(wanted):
            return worksheet
    titles = [worksheet.title for worksheet in worksheets]
    raise InputError(f"{path} has no sheet '{wanted}'. {nearest(wanted, titles)}")


def _likeliest_sheet(path: Path, worksheets: list[Worksheet], expected: Collection[str]) -> Worksheet:
    visible = [worksheet for worksheet in worksheets if worksheet.sheet_state == "visible"]
    scores = [_header_score(worksheet, expected) for worksheet in visible]
    likeliest = [worksheet for worksheet, score in zip(visible, scores, strict=True) if score == max(scores)]
    if len(likeliest) > 1:
        titles = ", ".join(worksheet.title for worksheet in likeliest)
        raise InputError(f"{path} has several sheets that could be meant: {titles}. Add `sheet: NAME`.")
    return likeliest[0]


def _header_score(worksheet: Worksheet, expected: Collection[str]) -> int:
    """Return the most `expected` names in any of the first rows. An empty sheet scores below all others."""
    top = islice(_rows(worksheet), HEADER_SEARCH_ROWS)
    return max((count_expected(cells, expected) for _, cells in top), default=-1)


def _rows(worksheet: Worksheet) -> Iterator[GridRow]:
    from openpyxl.utils.escape import unescape

    for number, values in enumerate(worksheet.iter_rows(values_only=True), 1):
        # Excel stores a carriage return as the escape `_x000D_`.
        yield number, [unescape(as_text(value)).replace("\r\n", "\n") for value in values]


def _padded(rows: Iterator[GridRow]) -> Iterator[GridRow]:
    """Give back the blank cells at the end of each row, which a workbook does not store."""
    top = list(islice(rows, HEADER_SEARCH_ROWS))
    width = max((len(cells) for _, cells in top), default=0)
    for number, cells in chain(top, rows):
        blanks = [""] * (width - len(cells))
        yield number, cells + blanks


# MERGED: One reader for each format of table. Each yields records with their row numbers in the file.
# MERGED:
# MERGED: `expected` holds the folded column names that mark the header, in the formats where titles may stand above it.


PARQUET_BATCH_ROWS = 1000


def delimited(path: Path, encoding: str | None, expected: Collection[str]) -> Numbered:
    """Read a CSV or TSV file, whichever separator it uses."""
    grid = csv_grid(path, lambda: lines(path, encoding), expected)
    return records(path, grid, expected)


def workbook(path: Path, sheet: str | None, expected: Collection[str]) -> Numbered:
    """Read one sheet of an xlsx workbook."""
    return records(path, xlsx_grid(path, sheet, expected), expected)


def json_lines(path: Path, encoding: str | None) -> Numbered:
    """Read a file with one JSON object a line."""
    for number, line in enumerate(lines(path, encoding), 1):
        if line.isspace():
            continue
        try:
            record = _parsed(line)
        except json.JSONDecodeError as error:
            raise _not_an_object(path, number, error.msg) from None
        except ValueError:  # Python refuses a number with thousands of digits.
            raise _not_an_object(path, number) from None
        if not isinstance(record, dict):
            raise _not_an_object(path, number)
        yield number, record


def _parsed(line: str) -> object:
    """pydantic's parser is several times as fast. The standard one takes a lone surrogate, and words the errors."""
    try:
        return from_json(line, cache_strings="keys")
    except (ValueError, TypeError):
        return json.loads(line)


def parquet(path: Path) -> Numbered:
    """Read a Parquet file, a batch of rows at a time."""
    import pyarrow.parquet  # It is slow to import, and most runs do not need it.

    try:
        with path.open("rb") as file:
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(batch_size=PARQUET_BATCH_ROWS)
            rows = chain.from_iterable(batch.to_pylist() for batch in batches)
            yield from enumerate(rows, 1)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}). Write it again.") from None


def _not_an_object(path: Path, number: int, cause: str | None = None) -> InputError:
    detail = f" ({cause})" if cause else ""
    return InputError(
        f"{path}, line {number} is not one JSON object{detail}. JSONL has one whole object a line, "
        "without comments or code fences. For a file that is one JSON array, add `format: json`."
    )
