"""Finding rows for `view`: by their labels and groups, and by any piece of their text or of a judge's reply."""

import re
import sqlite3
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic_core import from_json

from pipeline.core.arrays import Ints, Mask
from pipeline.viewer.listing import (
    BUFFER_BYTES,
    MARKS,
    Entry,
    Lines,
    Listing,
    Query,
    count_marks,
    in_listed_order,
    make_entry,
    replies_in,
    shown_sections,
)
from pipeline.viewer.sentences import add_whole_response

# Accents, the vowel marks of Hebrew and Arabic, and characters that cannot be seen.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u065f\u0670\xad\u200b-\u200f\ufe0f]"
)
_PLAINER = {"ß": "ss", "ς": "\u03c3", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe"}
_PLAINER |= {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
_TERM = re.compile(r'"([^"]*)"|([^ "]+)')
QUERIES_KEPT = 4  # so that turning a page, or changing the kind of row, does not search again


def fold(text: str) -> str:
    """Drop case, accents and differences of spacing. `text.js` does the same for `report.html`.

    >>> fold("Crème  BRÛLÉE, Straße")
    'creme brulee, strasse'
    """
    if not text.isascii():
        # JavaScript has no casefold. The way through capitals does its work in both languages.
        text = _IGNORED.sub("", unicodedata.normalize("NFKD", text)).upper().lower()
        for letter, plainer in _PLAINER.items():
            text = text.replace(letter, plainer)
        text = unicodedata.normalize("NFC", text)
    return " ".join(text.lower().split())


def search_terms(search: str) -> list[str]:
    """List what a row must hold, each anywhere and also inside a word.

    >>> search_terms('Refund "within 30  days"')
    ['refund', 'within 30 days']
    """
    return list(filter(None, (fold(phrase or word) for phrase, word in _TERM.findall(fold(search)))))


class TextIndex:
    """Finds any piece of a text, so it needs no spaces between words. Call `finish` after the last `add`.

    Indexing the trigrams takes longer than all the rest of opening a large run, so it goes on in the background.
    Until it is done, and for a term of under three characters, the texts are scanned.
    """

    def __init__(self, folder: Path) -> None:
        self._texts, self._trigrams = folder / "texts.sqlite", folder / "trigrams.sqlite"
        self._reader, self._indexer = _connect(self._texts), _connect(self._trigrams)
        self._reader.execute("CREATE TABLE texts (row INTEGER, text TEXT)")
        self._indexing = threading.Thread(target=self._index_trigrams, daemon=True)
        self._is_closed = False
        self.has_trigrams = threading.Event()

    def add(self, row: int, texts: Iterable[str]) -> None:
        """A row may be added several times."""
        self._reader.execute("INSERT INTO texts VALUES (?, ?)", (row, _without_nul("\n".join(map(fold, texts)))))

    def finish(self) -> None:
        self._reader.commit()
        self._reader.execute("ATTACH ? AS indexed", (str(self._trigrams),))
        self._indexing.start()

    def rows_with(self, term: str) -> Ints:
        """Return the rows that have one of the `search_terms`."""
        term = _without_nul(term)
        query = "SELECT row FROM texts WHERE instr(text, :term)"
        trigrams = [f'"{term[at : at + 3]}"' for at in range(len(term) - 2)]  # a term has no double quote
        if trigrams and self.has_trigrams.is_set():
            query += " AND rowid IN (SELECT rowid FROM trigrams WHERE trigrams MATCH :trigrams)"
        found = self._reader.execute(query, {"term": term, "trigrams": " AND ".join(trigrams)})
        return np.fromiter((row for (row,) in found), np.int64)

    def close(self) -> None:
        self._is_closed = True
        if self._indexing.is_alive():
            self._indexing.join()
        self._indexer.close()
        self._reader.close()

    def _index_trigrams(self) -> None:
        self._indexer.set_progress_handler(lambda: self._is_closed, 100_000)
        with suppress(sqlite3.OperationalError):  # it was closed, or the disk is full, and scanning still works
            self._indexer.execute("ATTACH ? AS plain", (str(self._texts),))
            self._indexer.execute(
                "CREATE VIRTUAL TABLE trigrams USING fts5"
                "(text, tokenize='trigram case_sensitive 1', content='', detail=none, columnsize=0)"
            )
            self._indexer.execute("INSERT INTO trigrams (rowid, text) SELECT rowid, text FROM texts")
            self._indexer.commit()
            self.has_trigrams.set()


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")  # the file is scratch
    return database


def _without_nul(text: str) -> str:
    """SQLite's tokenizer takes that character for the end of the text."""
    return text.replace("\0", "\N{SYMBOL FOR NULL}")


class StoredText:
    """`labels_file` is the run's `labels.jsonl`. Without `with_text`, only ids and groups are searched and shown."""

    def __init__(self, listings: Sequence[Listing], labels_file: Path, index: TextIndex, with_text: bool) -> None:
        self._listings = listings
        self._index = index
        self.with_text = with_text

        # The index numbers the rows of all listings through. Rubrics that show the same parts share those texts.
        self._starts = [0, *accumulate(map(len, listings))]
        first_to_show: dict[object, int] = {}
        self._text_owners = [first_to_show.setdefault(_shown_parts(one), at) for at, one in enumerate(listings)]
        for number in first_to_show.values():
            self._index_rows(number)
        self._line_numbers: dict[tuple[int, str], Ints] = {}  # by listing and judge, shaped (repeats, rows)
        if with_text:
            self._snapshots = {path: Lines(path) for path in {listing.corpus.snapshot.path for listing in listings}}
            self._label_lines = Lines(labels_file, self._index_replies(labels_file))
        index.finish()

    def rows_with(self, term: str) -> list[Mask]:
        """Return which rows of each listing have the term, in their text or in a reply."""
        found = np.zeros(2 * self._starts[-1], bool)
        found[self._index.rows_with(term)] = True
        in_text, in_replies = (np.split(half, self._starts[1:-1]) for half in np.split(found, 2))
        return [in_text[owner] | in_replies[number] for number, owner in enumerate(self._text_owners)]

    def entry(self, number: int, position: int) -> Entry:
        listing = self._listings[number]
        if not self.with_text:
            return make_entry(listing, position, None, {})
        snapshot = self._snapshots[listing.corpus.snapshot.path]
        row = snapshot.row(listing.corpus, position)
        said = {
            judge: [self._label_lines.read(line) if line >= 0 else {} for line in lines[:, position].tolist()]
            for judge in listing.marks
            if (lines := self._line_numbers.get((number, judge))) is not None
        }
        entry = make_entry(listing, position, row, said)
        add_whole_response(entry, listing, position, row, snapshot)
        return entry

    def _index_rows(self, number: int) -> None:
        listing = self._listings[number]
        groups = [np.array(factor.values, object)[factor.codes] for factor in listing.table.groups.values()]
        for position, row in listing.corpus.rows():
            texts = [part.text for part in shown_sections(listing, row)] if self.with_text else []
            self._index.add(self._starts[number] + position, [row.id, *(values[position] for values in groups), *texts])

    def _index_replies(self, labels_file: Path) -> Iterator[int]:
        """Index each line that has a reply, after all rows' texts, and note where it is. Yield every line's length."""
        numbers = {(listing.rubric.name, listing.corpus.name): at for at, listing in enumerate(self._listings)}
        corpora = {listing.corpus.name: listing.corpus for listing in self._listings}
        positions = {name: {row_id: at for at, row_id in enumerate(corpus.ids)} for name, corpus in corpora.items()}
        with labels_file.open("rb", buffering=BUFFER_BYTES) as file:
            for line_number, written in enumerate(file):
                yield len(written)
                line = from_json(written)
                if replies := [text for _, text in replies_in(line, line["label"])]:
                    number, position = numbers[line["rubric"], line["corpus"]], positions[line["corpus"]][line["id"]]
                    self._lines_of(number, line["judge"])[line["repeat"], position] = line_number
                    self._index.add(self._starts[-1] + self._starts[number] + position, replies)

    def _lines_of(self, number: int, judge: str) -> Ints:
        if (number, judge) not in self._line_numbers:
            shape = self._listings[number].table.judges[judge].codes.shape
            self._line_numbers[number, judge] = np.full(shape, -1, np.int32)
        return self._line_numbers[number, judge]


def _shown_parts(listing: Listing) -> object:
    corpus, rubric = listing.corpus, listing.rubric
    inputs = tuple(corpus.input_column(name, rubric.name) for name in rubric.inputs)
    return corpus.name, rubric.answer.responses, inputs


class Found(NamedTuple):
    counts: dict[str, int]  # of each kind of row, under the query's other filters
    entries: list[Entry]


class RowFinder:
    def __init__(self, listings: Sequence[Listing], text: StoredText) -> None:
        self.listings = listings
        self.text = text
        self._matches = lru_cache(QUERIES_KEPT)(self._find_matches)

    def find(self, query: Query, start: int, count: int) -> Found:
        numbers, positions, marks = self._matches(query._replace(show=None))
        listed = np.flatnonzero(marks & MARKS[query.show]) if query.show else np.arange(len(marks))
        entries = [self.text.entry(int(numbers[at]), int(positions[at])) for at in listed[start : start + count]]
        return Found(count_marks(marks), entries)

    def _find_matches(self, query: Query) -> tuple[Ints, Ints, Ints]:
        """Return each matching row's listing, position and marks, in the order in which they are listed."""
        if query.rubric is None:
            query = query._replace(rubric=self.listings[0].rubric.name)
        wanted = [_filtered(listing, query) for listing in self.listings]
        for term in set(search_terms(query.search or "")):
            wanted = [mask & has_term for mask, has_term in zip(wanted, self.text.rows_with(term), strict=True)]

        numbers, positions = in_listed_order(self.listings, [np.flatnonzero(mask) for mask in wanted])
        marks = np.zeros(len(numbers), np.int8)
        for number, listing in enumerate(self.listings):
            if wanted[number].any():
                own = listing.marks_of_any if query.judge is None else listing.marks[query.judge]
                marks[numbers == number] = own[positions[numbers == number]]
        return numbers, positions, marks


def _filtered(listing: Listing, query: Query) -> Mask:
    """Return which rows pass all but the search and the kind."""
    if query.rubric != listing.rubric.name or query.corpus not in (None, listing.corpus.name):
        return np.zeros(len(listing), bool)
    ratings, vocabulary = listing.ratings, listing.rubric.vocabulary
    judges = [codes for name, codes in ratings.judges.items() if query.judge in (None, name)]
    wanted = np.full(len(listing), bool(judges) or query.judge is None)
    if query.row is not None:
        wanted &= np.fromiter(map(query.row.__eq__, listing.corpus.ids), bool)
    if query.label is not None:
        wanted &= _any_is([(codes, vocabulary) for codes in judges], query.label, len(listing))
    if query.human is not None:
        wanted &= _any_is([(ratings.human, vocabulary)], query.human, len(listing))
    if query.group is not None:
        factors = [factor for name, factor in listing.table.groups.items() if query.by in (None, name)]
        wanted &= _any_is([(factor.codes, factor.values) for factor in factors], query.group, len(listing))
    return wanted


def _any_is(columns: Sequence[tuple[Ints, Sequence[str]]], value: str, rows: int) -> Mask:
    """Return on which rows one of the columns has this value. Each is its codes, and the values that they stand for."""
    found = np.zeros(rows, bool)
    for codes, values in columns:
        if value in values:
            found |= codes == values.index(value)
    return found
