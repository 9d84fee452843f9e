"""Where records come from (a file, a glob or a DataFrame), and their frozen copy."""

import glob
import json
import math
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import PydanticSerializationError, from_json, to_json

from pipeline.core.arrays import Mask
from pipeline.core.row import FieldPath, Record
from pipeline.core.spelling import as_text, fold
from pipeline.corpus import tables
from pipeline.corpus.fields import Header
from pipeline.corpus.files import MAX_DEPTH, MAX_ROW_CHARS, ending, reading, too_deep, whole_text
from pipeline.corpus.grid import Numbered
from pipeline.corpus.importers import IMPORTERS, inspect_archive
from pipeline.corpus.settings import FileOptions
from pipeline.errors import InputError, nearest

FILE_COLUMN = "file"  # a glob adds it

_BY_ENDING = {
    "csv": "csv", "tsv": "csv", "tab": "csv", "txt": "csv", "jsonl": "jsonl", "ndjson": "jsonl", "json": "json",
    "parquet": "parquet", "pq": "parquet", "xlsx": "xlsx", "xlsm": "xlsx", "eval": "inspect",
}  # fmt: skip


class Source:
    """The files that a path or a glob names. `expected` holds the folded column names that mark a header row."""

    def __init__(self, path: Path, options: FileOptions, expected: Collection[str]) -> None:
        self.path, self.options, self.expected = path, options, expected
        self.is_glob = not path.is_file()
        self.files = _matches(path) if self.is_glob else [path]
        self.title = str(path)
        self.importer: str | None = None  # the tool whose log this is, known once it has been read

    def where(self, file: int, number: int) -> str:
        return f"{self.files[file]}, row {number}"

    def __iter__(self) -> Iterator[tuple[int, int, Record]]:
        """Yield each record with the place of its file in `files`, and its row number in that file."""
        for index, path in enumerate(self.files):
            name = path.relative_to(_fixed_part(self.path)).as_posix()
            with reading(path, self.options.encoding):
                for number, record in self._rows(path):
                    if self.is_glob:
                        record = record | {FILE_COLUMN: name}
                    yield index, number, record

    def _rows(self, path: Path) -> Numbered:
        encoding, kind = self.options.encoding, self.options.format or _BY_ENDING.get(ending(path))
        if kind is None:
            raise InputError(
                f"Cannot tell the format of {path} from its ending. Save it as CSV, JSONL, JSON, Parquet or "
                "xlsx, or add `format:`."
            )
        if kind in ("csv", "tsv"):
            return tables.delimited(path, encoding, self.expected)
        if kind == "xlsx":
            return tables.workbook(path, self.options.sheet, self.expected)
        if kind == "parquet":
            return tables.parquet(path)
        if kind in ("jsonl", "garak", "openai-chat"):
            return self._from_lines(path)
        if ending(path) == "eval":
            return self._imported(path, "inspect", None)
        return self._from_document(path)

    def _from_lines(self, path: Path) -> Numbered:
        rest = tables.json_lines(path, self.options.encoding)
        first = next(rest, None)
        if first is None:
            return rest
        numbered = chain([first], rest)
        _, first_record = first
        if importer := self._importer_for(first_record, line_by_line=True):
            return self._imported(path, importer, (record for _, record in numbered))
        return numbered

    def _from_document(self, path: Path) -> Numbered:
        try:
            document = json.loads(whole_text(path, self.options.encoding))
        except json.JSONDecodeError as error:
            if error.msg == "Extra data":
                return self._from_lines(path)
            raise InputError(
                f"{path}, line {error.lineno} is not valid JSON ({error.msg}). Check that the file is not empty, "
                "and remove any code fence, comment or trailing comma."
            ) from None
        if importer := self._importer_for(document, line_by_line=False):
            return self._imported(path, importer, document)
        if isinstance(document, dict):
            document = _only_list_of_records(document)
        if not isinstance(document, list) or not all(isinstance(row, dict) for row in document):
            raise InputError(
                f"{path} is neither a JSON array of objects nor a log of {', '.join(IMPORTERS)}. "
                "Save one object for each response."
            )
        return enumerate(document, 1)

    def _importer_for(self, first: Any, line_by_line: bool) -> str | None:
        if self.options.format:
            return self.options.format if self.options.format in IMPORTERS else None
        for name, importer in IMPORTERS.items():
            if importer.line_by_line == line_by_line and isinstance(first, dict) and importer.recognises(first):
                return name
        return None

    def _imported(self, path: Path, name: str, log: Any) -> Numbered:
        self.importer = name
        try:
            yield from enumerate(IMPORTERS[name].rows(inspect_archive(path) if log is None else log), 1)
        except (KeyError, TypeError, AttributeError, IndexError, json.JSONDecodeError) as error:
            raise InputError(
                f"{path} does not have the shape of a whole {name} log ({type(error).__name__}: {error}). "
                "Export it again, or set `format:` to what it is."
            ) from None


def _only_list_of_records(document: dict[str, Any]) -> list[Any] | None:
    """Find the rows in a document such as `{"version": 2, "rows": [...]}`."""
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    return lists[0] if len(lists) == 1 else None


def _fixed_part(pattern: Path) -> Path:
    """Find the deepest folder of a glob that has no wildcard in it."""
    return next(folder for folder in pattern.parents if folder.is_dir())


def _matches(pattern: Path) -> list[Path]:
    folder = _fixed_part(pattern)
    found = glob.glob(str(pattern.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
    # Excel keeps a "~$" lock file beside an open workbook.
    files = [
        folder / name for name in sorted(found) if (folder / name).is_file() and not Path(name).name.startswith("~$")
    ]
    if files:
        return files
    if pattern.is_dir():
        raise InputError(f"{pattern} is a folder. Name a file, or a glob such as {pattern.name}/*.jsonl.")
    siblings = sorted(path.name for path in folder.iterdir() if ending(path) in _BY_ENDING)
    hint = f" {nearest(pattern.name, siblings)}" if siblings else ""
    raise InputError(f"There is no file {pattern}. Paths in a config are relative to the config file.{hint}")


class MemorySource:
    """Stands in for a `Source` where there is no file."""

    importer = None

    def __init__(self, data: Any, corpus_name: str) -> None:
        self.title = f"the data of corpus '{corpus_name}'"
        self._data = data

    def where(self, file: int, number: int) -> str:
        return f"{self.title}, row {number}"

    def __iter__(self) -> Iterator[tuple[int, int, Record]]:
        for number, record in enumerate(self._records(), 1):
            if not isinstance(record, Mapping):
                raise InputError(f"{self.where(0, number)} is not a dict. Give a pandas DataFrame or a list of dicts.")
            yield 0, number, {as_text(column): _plain(cell) for column, cell in record.items()}

    def _records(self) -> Iterable[Any]:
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


MAX_FIELDS = 5000
BUFFER_BYTES = 2**18
_NESTING = (dict, list)
_PLAIN_VALUES = {str, int, float, bool, type(None)}
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode
_decode = partial(from_json, cache_strings="keys")  # several times as fast as the standard library's


@dataclass(frozen=True)
class Snapshot:
    path: Path
    source: Source | MemorySource
    header: Header
    files: "array[int]"  # for each record, the source file that it came from
    numbers: "array[int]"  # and its row number there

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Record]:
        with self.path.open("rb", BUFFER_BYTES) as file:
            yield from map(_decode, file)

    def only(self, wanted: Mask) -> Iterator[Record]:
        """Yield the wanted records, without parsing the others."""
        with self.path.open("rb", BUFFER_BYTES) as file:
            yield from map(_decode, compress(file, wanted.tobytes()))

    def where(self, position: int) -> str:
        """Name a record as the user would look it up in the source."""
        return self.source.where(self.files[position], self.numbers[position])


def take_snapshot(source: Source | MemorySource, path: Path) -> Snapshot:
    fields = _Fields()
    files, numbers = array("i"), array("q")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb", BUFFER_BYTES) as frozen:
        for file, number, record in source:
            try:
                line = _as_line(fields.admit(record))
            except _TooDeep:
                raise too_deep(source.where(file, number)) from None
            if len(line) >= MAX_ROW_CHARS and len(line.decode()) >= MAX_ROW_CHARS:
                raise InputError(
                    f"{source.where(file, number)} is over the limit of {MAX_ROW_CHARS:,} characters. Shorten it."
                )
            frozen.write(line + b"\n")
            files.append(file)
            numbers.append(number)
    if not numbers:
        raise InputError(f"{source.title} has no rows of data. Check that the export finished.")
    return Snapshot(path, source, Header(fields.paths, source.title), files, numbers)


def _as_line(record: Record) -> bytes:
    """pydantic's encoder is several times as fast, but has its own ideas about dates and fails on a lone surrogate."""
    if _PLAIN_VALUES.issuperset(map(type, record.values())):
        try:
            return to_json(record)
        except PydanticSerializationError:
            pass
    return _encode(record).encode(errors="replace")  # a lone surrogate becomes "?"


class _TooDeep(Exception):
    pass


class _Fields:
    """The fields that the records have had so far, in the order in which they first came."""

    def __init__(self) -> None:
        self.paths: dict[FieldPath, None] = {}
        self._columns: set[str] = set()
        self._first_spellings: dict[str, str] = {}

    def admit(self, record: Record) -> Record:
        """Note a record's fields, and return it with its columns spelled as they were first."""
        if not self._columns.issuperset(record):
            record = self._respelled(record)
            self._columns.update(record)
            self.paths.update(dict.fromkeys((column,) for column in record))
        for column, value in record.items():
            if isinstance(value, _NESTING):
                self._note_nested(value, (column,), depth=1)
        return record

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
