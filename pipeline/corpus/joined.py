"""A file of labels that is kept apart from the corpus, frozen beside it and joined on id."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.core.row import Record
from pipeline.core.spelling import as_key, common_start
from pipeline.core.text import plural
from pipeline.corpus.annotators import by_annotator
from pipeline.corpus.fields import USUAL, Header, expected_names
from pipeline.corpus.index import ID_SEPARATOR, IdReader, check_unique
from pipeline.corpus.settings import FileOptions
from pipeline.corpus.source import FILE_COLUMN, Source, take_snapshot
from pipeline.errors import InputError

MAX_IDS_LISTED = 10


class JoinedFile:
    """`columns` are the ones that will be read, and help to find the file's header row."""

    def __init__(self, path: Path, options: FileOptions, columns: Sequence[str], frozen_path: Path) -> None:
        self.name = path.name
        self.snapshot = take_snapshot(Source(path, options, expected_names(columns, "label")), frozen_path)

    @property
    def header(self) -> Header:
        return self.snapshot.header

    def gather_annotators(self, label_columns: Sequence[str], annotator: str, id_columns: Sequence[str]) -> list[str]:
        """Give each item one record, with a column for each annotator. Return those columns' names."""
        self.snapshot, columns = by_annotator(self.snapshot, label_columns, annotator, self._id_columns(id_columns))
        return columns

    def join(self, id_columns: Sequence[str], ids: Sequence[str], all_ids: Sequence[str]) -> "Join":
        """Line the file up with a corpus that has these id columns and ids."""
        own_ids = self._ids(id_columns, all_ids)
        positions_by_part: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for position, (part, row_id) in enumerate(zip(self._parts(own_ids), own_ids, strict=True)):
            positions = positions_by_part[part]
            if row_id in positions:
                check_unique(self.snapshot, [row_id, row_id], [positions[row_id], position])
            positions[row_id] = position
        known = set(all_ids)
        return Join(
            file=self,
            positions={
                part: [positions.get(row_id) for row_id in ids] for part, positions in positions_by_part.items()
            },
            unknown_ids=[row_id for row_id in own_ids if row_id not in known],
            example_id=ids[0],
        )

    def _parts(self, own_ids: Sequence[str]) -> list[str]:
        """Where the files of a glob label the same rows, each file is a part. Otherwise all are one, without a name."""
        if FILE_COLUMN in self.header.paths and len(set(own_ids)) < len(own_ids):
            return [as_key(record.get(FILE_COLUMN)) for record in self.snapshot]
        return [""] * len(own_ids)

    def _ids(self, corpus_id_columns: Sequence[str], corpus_ids: Sequence[str]) -> list[str]:
        columns = self._id_columns(corpus_id_columns)
        reader = IdReader(self.snapshot, columns)
        records: Iterable[Record] = self.snapshot
        if FILE_COLUMN in columns:
            counterparts = self._counterparts(columns, corpus_ids)
            records = (record | {FILE_COLUMN: counterparts[record[FILE_COLUMN]]} for record in self.snapshot)
        return [reader.read(position, record) for position, record in enumerate(records)]

    def _counterparts(self, id_columns: Sequence[str], corpus_ids: Sequence[str]) -> dict[str, str]:
        """Where ids hold the name of the corpus's file, match each of this glob's files with one of the corpus's."""
        before, after = id_columns.index(FILE_COLUMN), len(id_columns) - 1 - id_columns.index(FILE_COLUMN)
        corpus_files = {
            ID_SEPARATOR.join(parts[before : len(parts) - after])
            for parts in (row_id.split(ID_SEPARATOR) for row_id in corpus_ids)
        }
        own_files = {record[FILE_COLUMN] for record in self.snapshot}
        if not own_files.isdisjoint(corpus_files):
            return {name: name for name in own_files}
        by_varying_part = {part: name for name, part in _varying_parts(corpus_files).items()}
        return {name: by_varying_part.get(part, name) for name, part in _varying_parts(own_files).items()}

    def _id_columns(self, corpus_id_columns: Sequence[str]) -> list[str]:
        """Take the corpus's own id columns where this file has them all, or else one with a usual name."""
        # Label Studio numbers its tasks itself, and keeps the imported columns under `data`.
        prefix = "data." if {"data", "responses"} <= self.header.paths.keys() else ""
        same = [found for column in corpus_id_columns if (found := self.header.find(prefix + column))]
        if same and len(same) == len(corpus_id_columns):
            return same
        if usual := self.header.usual(prefix + name for name in USUAL["id"]):
            return [usual]
        raise InputError(f"{self.header.file} has no id column to join on. Add one named 'id'.")


def _varying_parts(names: Collection[str]) -> dict[str, str]:
    """Strip what all the names start and end with, so that `gpt4_labels.csv` matches `gpt4_answers.jsonl`."""
    start = len(common_start(names))
    end = len(common_start(name[start:][::-1] for name in names))
    return {name: name[start : len(name) - end] for name in names}


@dataclass(frozen=True)
class Join:
    """A joined file's columns, in the order of a corpus's rows."""

    file: JoinedFile
    positions: dict[str, list[int | None]]  # for each part of the file and each row of the corpus
    unknown_ids: list[str]  # the file's ids that the corpus lacks
    example_id: str  # one of the corpus's, for messages

    @property
    def matches_any(self) -> bool:
        return any(position is not None for positions in self.positions.values() for position in positions)

    @property
    def parts(self) -> list[str]:
        """The names of the files that label the same rows, as several people's do. Otherwise one blank name."""
        return list(self.positions)

    def cells(self, column: str, part: str = "") -> list[str]:
        """A row whose id the file lacks gets a blank."""
        get = self.file.header.getter(column)
        in_file = [sys.intern(as_key(get(record))) for record in self.file.snapshot]
        return ["" if position is None else in_file[position] for position in self.positions[part]]

    def where(self, row: int, part: str = "") -> str:
        position = self.positions[part][row]
        return self.file.name if position is None else self.file.snapshot.where(position)

    def check_ids(self) -> list[str]:
        """Return a notice if the corpus lacks some of the file's ids. That it lacks them all is an error."""
        if not self.unknown_ids:
            return []
        if len(self.unknown_ids) == len(self.file.snapshot):
            raise InputError(
                f"No id in {self.file.header.file} is in the corpus: it has ids like '{self.unknown_ids[0]}', the "
                f"corpus like '{self.example_id}'. Make them the same, or set `columns.id`."
            )
        return [
            f"{self.file.name} has {plural(len(self.unknown_ids), 'id')} that the corpus lacks, "
            f"which are left out: {', '.join(self.unknown_ids[:MAX_IDS_LISTED])}."
        ]
