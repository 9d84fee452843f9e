"""Where records come from (a file, a glob or a DataFrame), and their frozen copy."""

import json
import math
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import PydanticSerializationError, from_json, to_json

from pipeline.core.arrays import Mask
from pipeline.core.images import Image, media_type_of
from pipeline.core.row import FieldPath, Record
from pipeline.core.spelling import as_text, fold
from pipeline.corpus import files, tables
from pipeline.corpus.fields import Header, as_record, find_records, opened, records_at, records_of_row, split_path
from pipeline.corpus.files import MAX_DEPTH, MAX_ROW_CHARS
from pipeline.corpus.grid import Numbered
from pipeline.corpus.importers import IMPORTERS, VERDICT_PREFIX, inspect_archive
from pipeline.corpus.settings import FileOptions
from pipeline.errors import InputError

FILE_COLUMN = "file"  # a glob adds it
SAMPLE_ROWS = 200  # the first rows, which stand for a file where its shape is in question
SAMPLE_BYTES = 50 * 10**6
MAX_FIELDS = 5000
BUFFER_BYTES = 2**18
_NESTING = (dict, list)
_PLAIN_VALUES = {str, int, float, bool, type(None)}

_decode = partial(from_json, cache_strings="keys")  # several times as fast as the standard library's


PlacedRecord = tuple[int, int, Record]
"""A record, after the place of its file among the source's files and its row number in that file."""


class Source:
    """The records of the files that a path names. `expected` holds the folded column names that mark a header row.

    Attributes:
        importer: The tool whose export this is, if any. It is known once the records have been read.
        verdict_columns: The columns into which the importer put that tool's verdicts.
    """

    def __init__(
        self, path: Path | None, options: FileOptions, expected: Collection[str], is_a_log: bool = False
    ) -> None:
        self.files = files.find_files(path, is_a_log) if path else files.Files([], None)
        self.title = files.as_written(path) if path else ""
        self.importer: str | None = None
        self.verdict_columns: dict[str, None] = {}
        self._options = options
        self._expected = expected

    def where(self, file: int, number: int) -> str:
        return f"{self.files.paths[file]}, row {number}"

    def __iter__(self) -> Iterator[PlacedRecord]:
        folder = self.files.glob_folder
        for index, path in enumerate(self.files.paths):
            name = path.relative_to(folder).as_posix() if folder else None
            with files.reading(path, self._options.encoding):
                for number, record in self._read(path):
                    yield index, number, record if name is None else record | {FILE_COLUMN: name}

    def _read(self, path: Path) -> Numbered:
        encoding, stated = self._options.encoding, self._options.format
        reader = files.READER_BY_ENDING.get(files.ending(path))
        if stated in IMPORTERS or stated == "openai-chat":
            reader = "json" if reader is None or files.ending(path) == "txt" else reader
        elif stated:
            reader = files.READER_BY_ENDING[stated]
        match reader:
            case "csv":
                return self._records(tables.delimited(path, encoding, self._expected), path)
            case "xlsx":
                return self._records(tables.workbook(path, self._options.sheet, self._expected), path)
            case "parquet":
                return self._records(tables.parquet(path), path)
            case "jsonl":
                return self._records(tables.json_lines(path, encoding), path)
            case "json":
                return self._read_json(path)
            case "eval":
                return self._imported(_inspect_log(path), "inspect", path)
        raise InputError(
            f"Cannot tell the format of {path} from its ending. Save it as CSV, JSONL, JSON, Parquet or xlsx, or add "
            "`format:`."
        )

    def _read_json(self, path: Path) -> Numbered:
        try:
            document = json.loads(files.whole_text(path, self._options.encoding))
        except json.JSONDecodeError as error:
            if error.msg == "Extra data":
                return self._records(tables.json_lines(path, self._options.encoding), path)
            raise InputError(
                f"{path}, line {error.lineno} is not valid JSON ({error.msg}). Check that the file is not empty, "
                "and remove any code fence, comment or trailing comma."
            ) from None
        document = list(map(as_record, document)) if isinstance(document, list) else document
        if isinstance(document, list) and all(isinstance(row, dict) for row in document):
            return self._records(enumerate(document, 1), path)
        if isinstance(document, dict) and (importer := self._importer_for(document)):
            return self._imported(enumerate([document], 1), importer, path)
        if self._options.records:
            return self._nested(records_at(document, split_path(self._options.records)), path)
        if isinstance(document, dict):
            return self._records(enumerate(find_records(document, path), 1), path)
        raise InputError(f"{path} is no JSON array of objects. Save one object for each response.")

    def _records(self, rows: Numbered, file: object) -> Numbered:
        """Give a table's rows as they are, or the records that an importer or `records:` finds within them."""
        first = next(rows, None)
        if first is None:
            return rows
        rows = chain([first], rows)
        if importer := self._importer_for(first[1]):
            return self._imported(rows, importer, file)
        if not self._options.records:
            return rows
        keys = split_path(self._options.records)
        return self._nested((record for _, row in rows for record in records_of_row(row, keys)), file)

    def _nested(self, records: Iterator[Record], file: object) -> Numbered:
        first = next(records, None)
        if first is None:
            raise InputError(
                f"records: {file} has no objects at '{self._options.records}'. Give the keys that lead to them, "
                "joined by dots, with * for every item of a list."
            )
        return enumerate(chain([first], records), 1)

    def _importer_for(self, first: Record) -> str | None:
        if self._options.format or self._options.records:
            return self._options.format if self._options.format in IMPORTERS else None
        return next((name for name, importer in IMPORTERS.items() if importer.recognises(first)), None)

    def _imported(self, lines: Numbered, name: str, file: object) -> Numbered:
        self.importer, importer = name, IMPORTERS[name]
        try:
            records = enumerate(importer.find_records(line for _, line in lines), 1) if importer.records else lines
            for number, record in records:
                verdicts = {VERDICT_PREFIX + grader: verdict for grader, verdict in importer.verdicts(record).items()}
                self.verdict_columns |= dict.fromkeys(verdicts)
                yield number, importer.row(record) | verdicts
        except (LookupError, TypeError, AttributeError, json.JSONDecodeError) as error:
            raise InputError(
                f"{file} does not have the shape of a whole {name} log ({type(error).__name__}: {error}). "
                "Export it again, or set `format:` to what it is."
            ) from None


def _inspect_log(path: Path) -> Numbered:
    yield 1, inspect_archive(path)


class MemorySource(Source):
    """The rows that a Python program hands over, as a DataFrame or as mappings."""

    def __init__(self, data: Any, options: FileOptions, corpus_name: str) -> None:
        super().__init__(None, options, ())
        self.title = f"the data of corpus '{corpus_name}'"
        self._data = data

    def where(self, file: int, number: int) -> str:
        return f"{self.title}, row {number}"

    def __iter__(self) -> Iterator[PlacedRecord]:
        return ((0, number, record) for number, record in self._records(self._rows(), self.title))

    def _rows(self) -> Numbered:
        for number, row in enumerate(self._mappings(), 1):
            if not isinstance(row, Mapping):
                raise InputError(f"{self.where(0, number)} is not a dict. Give a pandas DataFrame or a list of dicts.")
            yield number, {as_text(column): _plain(cell) for column, cell in row.items()}

    def _mappings(self) -> Iterable[Any]:
        import pandas as pd

        if not isinstance(self._data, pd.DataFrame):
            return self._data if isinstance(self._data, Iterable) else [self._data]
        frame = self._data
        if frame.columns.has_duplicates:
            repeated = frame.columns[frame.columns.duplicated()][0]
            raise InputError(f"{self.title} has several columns named '{repeated}'. Rename all but one.")
        named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        if named_levels:
            frame = frame.reset_index(named_levels)
        cells = frame.astype(object).where(frame.notna(), None)
        return (dict(zip(frame.columns, row, strict=True)) for row in cells.itertuples(index=False, name=None))


def _plain(cell: object) -> object:
    """Turn numpy's arrays and numbers into Python's, as JSON knows no others."""
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    if isinstance(cell, list | tuple):
        return [_plain(inner) for inner in cell]
    if isinstance(cell, Mapping):
        return {as_text(key): _plain(inner) for key, inner in cell.items()}
    return None if isinstance(cell, float) and math.isnan(cell) else cell


@dataclass(frozen=True)
class Snapshot:
    """A source frozen as JSONL. Everything later reads the snapshot, so the source may change or go."""

    path: Path
    source: Source
    header: Header
    files: "array[int]"  # for each record, the source file that it came from
    numbers: "array[int]"  # and its row number there

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Record]:
        with self.path.open("rb", BUFFER_BYTES) as file:
            yield from map(_decode, file)

    def sample(self, column: str) -> list[Any]:
        """Return a column's values in the first rows."""
        return list(map(self.header.getter(column), self.first(SAMPLE_ROWS)))

    def first(self, count: int, wanted: Mask | None = None) -> list[Record]:
        """Return the first records. Where they are large, as with images, fewer are taken."""
        records: list[Record] = []
        size = 0
        with self.path.open("rb", BUFFER_BYTES) as file:
            for line in islice(file if wanted is None else compress(file, wanted.tobytes()), count):
                records.append(_decode(line))
                size += len(line)
                if size > SAMPLE_BYTES:
                    break
        return records

    def only(self, wanted: Mask) -> Iterator[Record]:
        """Yield the wanted records, without parsing the others."""
        with self.path.open("rb", BUFFER_BYTES) as file:
            yield from map(_decode, compress(file, wanted.tobytes()))

    def moved_to(self, path: Path) -> "Snapshot":
        return replace(self, path=self.path.replace(path))

    def where(self, position: int) -> str:
        """Name a record as the user would look it up in the source."""
        return self.source.where(self.files[position], self.numbers[position])


def take_snapshot(source: Source, path: Path, records: Iterable[PlacedRecord] | None = None) -> Snapshot:
    """Write a source's records to `path`, or `records` that were made of them."""
    fields = _Fields()
    file_places, numbers = array("i"), array("I")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb", BUFFER_BYTES) as frozen:
        for file, number, record in source if records is None else records:
            is_flat = _PLAIN_VALUES.issuperset(map(type, record.values()))
            try:
                line = _as_line(fields.admit(record, is_flat, open_cells=len(numbers) < SAMPLE_ROWS), is_flat)
            except _TooDeep:
                raise files.too_deep(source.where(file, number)) from None
            if len(line) >= MAX_ROW_CHARS and len(line.decode()) >= MAX_ROW_CHARS:
                raise InputError(
                    f"{source.where(file, number)} is over the limit of {MAX_ROW_CHARS:,} characters. Shorten it."
                )
            frozen.write(line + b"\n")
            file_places.append(file)
            numbers.append(number)
    if not numbers:
        raise InputError(f"{source.title} has no rows of data. Check that the export finished.")
    return Snapshot(path, source, Header(fields.paths, source.title), file_places, numbers)


def _as_line(record: Record, is_flat: bool) -> bytes:
    """pydantic's encoder is several times as fast, but has its own ideas about dates and fails on a lone surrogate."""
    if is_flat:
        try:
            return to_json(record)
        except PydanticSerializationError:
            pass
    return _encode(record).encode(errors="replace")  # a lone surrogate becomes "?"


def _as_json_text(value: object) -> str:
    """Write what JSON has no type for. An image in a Parquet file becomes a data URL."""
    if isinstance(value, bytes) and (media_type := media_type_of(value)):
        return Image(media_type, value).data_url()
    return str(value)


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_as_json_text).encode


class _TooDeep(Exception):
    pass


class _Fields:
    """The fields that the records have had so far, in the order in which they first came."""

    def __init__(self) -> None:
        self.paths: dict[FieldPath, None] = {}
        self._columns: set[str] = set()
        self._first_spellings: dict[str, str] = {}

    def admit(self, record: Record, is_flat: bool, open_cells: bool) -> Record:
        """Note a record's fields, and return it with its columns spelled as they were first.

        With `open_cells`, the fields of JSON within a text are noted too, which is too slow to do for every row.
        """
        if not self._columns.issuperset(record):
            record = self._respelled(record)
            self._columns.update(record)
            self.paths.update(dict.fromkeys((column,) for column in record))
        for column, value in () if is_flat else record.items():
            if isinstance(value, _NESTING):
                self._note_nested(value, (column,), depth=1)
        if open_cells:
            self._note_cells(record, ())
        return record

    def _note_cells(self, fields: Record, path: FieldPath) -> None:
        for key, value in fields.items():
            inner = opened(value) if isinstance(value, str) and value.startswith("{") else value
            if isinstance(inner, dict) and len(path) < MAX_DEPTH and len(self.paths) < MAX_FIELDS:
                self.paths.update(dict.fromkeys((*path, key, name) for name in inner if isinstance(name, str)))
                self._note_cells({name: cell for name, cell in inner.items() if isinstance(name, str)}, (*path, key))

    def _respelled(self, record: Record) -> Record:
        """This makes `Prompt` in one file the same column as `prompt` in the next."""
        respelled = {}
        for column, value in record.items():
            first = self._first_spellings.setdefault(fold(column), column.encode(errors="replace").decode())
            # A record that has both spellings keeps both columns.
            respelled[column if first in record else first] = value
        return respelled

    def _note_nested(self, value: object, path: FieldPath | None, depth: int) -> None:
        """`path` is None inside a list, whose fields have no names of their own."""
        if depth > MAX_DEPTH:
            raise _TooDeep
        if isinstance(value, list):
            for inner in value:
                self._note_nested(inner, None, depth + 1)
        elif isinstance(value, dict):
            for key, inner in value.items():
                inner_path = (*path, key) if path else None
                if inner_path and len(self.paths) < MAX_FIELDS:
                    self.paths[inner_path] = None
                self._note_nested(inner, inner_path, depth + 1)
