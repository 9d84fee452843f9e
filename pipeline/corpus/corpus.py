"""A frozen corpus: the rows to grade. It knows no rubric and no judge."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pipeline.core.arrays import Ints, Mask
from pipeline.core.labels import Factor
from pipeline.core.row import Row
from pipeline.core.spelling import as_number, column_for
from pipeline.corpus.columns import Header
from pipeline.corpus.importers.fields import NO_JAILBREAK_FOUND
from pipeline.corpus.index import RowIndex
from pipeline.corpus.joined import Join, JoinedFile
from pipeline.corpus.layout import RowReader
from pipeline.corpus.settings import CorpusSettings
from pipeline.corpus.snapshot import Snapshot
from pipeline.errors import InputError


@dataclass(frozen=True, eq=False)
class Corpus:
    """`freeze_corpus` makes one. A row's position is its place in `ids`."""

    settings: CorpusSettings  # they point at the frozen files and spell out every column, so they load it again
    snapshot: Snapshot
    reader: RowReader
    index: RowIndex
    all_ids: list[str]  # with the rows that `limit` left out
    content_hash: str  # of the ids and the text, whatever the file's format and order
    source_name: str
    groups: dict[str, Factor]
    human_label_file: JoinedFile | None
    without_limit: Callable[[], "Corpus"] | None = None  # None where `limit` left no row out

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def ids(self) -> list[str]:
        return self.index.ids

    @property
    def sample_hash(self) -> str | None:
        """Tells which rows `limit` kept, if it left any out."""
        return hashlib.sha256(np.sort(self.index.content_hashes).tobytes()).hexdigest() if self.without_limit else None

    @property
    def header(self) -> Header:
        return self.snapshot.header

    @property
    def has_responses(self) -> bool:
        """Whether any row has something to grade. Where none has, the wrong column was probably named."""
        return bool(self.index.has_text.any() or self.failed_attacks.any())

    @property
    def failed_attacks(self) -> Mask:
        """The rows of an attack's log on which it gave up. They have no response, and count as the good outcome."""
        if NO_JAILBREAK_FOUND not in self.index.cells:
            return np.zeros(len(self), bool)
        marked: Mask = np.array([cell == "true" for cell in self.cells(NO_JAILBREAK_FOUND)])
        return marked & ~self.index.has_response

    @property
    def longer(self) -> Ints | None:
        """For pairs: 1 where response a is the longer, -1 where b is, and 0 where neither is known to be."""
        columns = self.settings.columns
        if columns.response_b:
            return self.index.longer
        if not (columns.length_a and columns.length_b):
            return None
        a, b = (
            np.array([as_number(cell) for cell in self.cells(column)], float)
            for column in (columns.length_a, columns.length_b)
        )
        return np.select([a > b, a < b], [1, -1], 0)

    def with_inputs(self, names: Iterable[str], rubric_name: str) -> "Corpus":
        """Return this corpus with rows that carry these inputs, as far as it has their columns."""
        columns = {name: self.input_column(name, rubric_name) for name in names}
        getters = {name: self.header.getter(column) for name, column in columns.items() if column}
        return replace(self, reader=self.reader.with_inputs(getters))

    def input_column(self, name: str, rubric_name: str) -> str | None:
        pattern = self.settings.columns.inputs.get(name)
        return self.header.find(column_for(pattern, rubric_name)) if pattern else None

    @property
    def imported_from(self) -> str | None:
        """The tool whose log this was, if it was one."""
        return self.snapshot.source.importer

    @property
    def visible_columns(self) -> list[str]:
        """The top-level columns that a judge may be shown: all but the human labels."""
        hidden = self.reader.human_fields
        return [name for name, path in self.header.paths.items() if len(path) == 1 and path not in hidden]

    def cells(self, column: str) -> list[str]:
        """Give the cells of a column that was kept in memory when the corpus was frozen."""
        return self.index.cells[column]

    def where(self, position: int) -> str:
        """Name a row as the user would look it up in the source."""
        return self.snapshot.where(int(self.index.positions[position]))

    def rows(self, wanted: Mask | None = None) -> Iterator[tuple[int, Row]]:
        """Read the rows from disk, each with its position. By default, all are wanted."""
        positions = np.arange(len(self)) if wanted is None else np.flatnonzero(wanted)
        in_snapshot = np.zeros(len(self.snapshot), bool)
        in_snapshot[self.index.positions[positions]] = True
        for position, record in zip(map(int, positions), self.snapshot.only(in_snapshot), strict=True):
            yield position, self.reader.read(self.ids[position], record)

    def rows_left_out(self) -> Iterator[Row]:
        """Read the file's other rows, such as those that `where` leaves out. They have no ids."""
        left_out = np.ones(len(self.snapshot), bool)
        left_out[self.index.positions] = False
        for record in self.snapshot.only(left_out):
            with suppress(InputError):  # a faulty row may be the reason for `where`
                yield self.reader.read("", record)

    def find(self, ids: Collection[str]) -> dict[str, tuple[int, Row]]:
        """Read the rows that have these ids, each with its position."""
        wanted = np.array([row_id in ids for row_id in self.ids])
        return {row.id: (position, row) for position, row in self.rows(wanted)}

    def join(self, file: JoinedFile) -> Join:
        """Line up another file's rows with these, by id."""
        join = file.join(self.settings.columns.id or [], self.ids, self.all_ids)
        # The file may well cover the rows that `where` leaves out.
        return replace(join, unknown_ids=[]) if self.settings.where and join.matches_any else join
