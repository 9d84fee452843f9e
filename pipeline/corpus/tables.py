"""One reader for each format of table. Each yields records with their row numbers in the file.

`expected` holds the folded column names that mark the header, in the formats where titles may stand above it.
"""

import csv
import json
import warnings
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from pipeline.core.spelling import as_text, fold
from pipeline.corpus.fields import as_record
from pipeline.corpus.files import MAX_ROW_CHARS, lines, open_zip
from pipeline.corpus.grid import (
    CONVINCING_NAMES,
    HEADER_SEARCH_ROWS,
    GridRow,
    Numbered,
    count_expected,
    count_filled,
    find_header,
    records,
)
from pipeline.errors import InputError, nearest

PARQUET_BATCH_ROWS = 1000
SEPARATORS = (",", ";", "\t", "|")  # Of two that fit equally well, the earlier is taken.

Worksheet = Any  # openpyxl has no public type for a read-only worksheet.
ReadLines = Callable[[], Iterator[str]]
"""Streams the lines of a file, anew on each call."""


def delimited(path: Path, encoding: str | None, expected: Collection[str]) -> Numbered:
    """Read a CSV or TSV file, whichever separator it uses."""
    return records(path, _csv_grid(path, partial(lines, path, encoding), expected), expected)


def workbook(path: Path, sheet: str | None, expected: Collection[str]) -> Numbered:
    """Read one sheet of an xlsx workbook."""
    return records(path, _xlsx_grid(path, sheet, expected), expected)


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
            record = as_record(record)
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


# CSV and TSV


class _Fit(NamedTuple):
    """How well a separator fits the first lines of a file. Fits compare field by field, the strongest sign first.

    `csv.Sniffer` gives up on a file with a title or an uneven row, and knows no column names to go by.
    """

    splits_every_row: bool = False
    has_convincing_header: bool = False
    share_of_even_rows: float = 0
    expected_names: int = 0
    cells_in_first_row: int = 0


def _csv_grid(path: Path, read_lines: ReadLines, expected: Collection[str]) -> Iterator[GridRow]:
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


# xlsx


def _xlsx_grid(path: Path, sheet: str | None, expected: Collection[str]) -> Iterator[GridRow]:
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
