"""The form in which a search and the text are compared. `text.js` has the same for `report.html`."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import accumulate, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json
from scipy.sparse import csr_array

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

# Accents, the vowel marks of Hebrew and Arabic, and characters that cannot be seen.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u065f\u0670\xad\u200b-\u200f\ufe0f]"
)
_PLAINER = {"ß": "ss", "ς": "\u03c3", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe"}
_PLAINER |= {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
_TERM = re.compile(r'"([^"]*)"|([^ "]+)')


def fold(text: str) -> str:
    """Drop case, accents and differences of spacing.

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


# MERGED: Finding a piece of text among millions, from Arrow files in a scratch folder.
# MERGED:
# MERGED: A term without a space lies within one word. So it is looked for among the distinct words, which are few, and each word
# MERGED: lists the texts that have it. In a script without spaces the "words" are whole sentences, and this becomes a plain scan.


CHUNK_TEXTS = 2**16  # so that 16 bits can number them
CHUNK_CHARS = 16_000_000
MANY_WORDS = 10_000
MOST = 0.7  # above this share of the texts, scanning them all is quicker than copying out the wanted ones


class TextIndex:
    """Each text belongs to a row, which may have several. Call `finish` after the last `add`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._chunks: list[_Chunk] = []
        self._rows: list[int] = []
        self._texts: list[str] = []
        self._chars = 0

    def add(self, row: int, texts: Iterable[str]) -> None:
        text = "\n".join(map(fold, texts))
        if text:
            self._rows.append(row)
            self._texts.append(text)
            self._chars += len(text)
        if len(self._texts) == CHUNK_TEXTS or self._chars >= CHUNK_CHARS:
            self.finish()

    def finish(self) -> None:
        if self._texts:
            self._chunks.append(_Chunk(self._folder / str(len(self._chunks)), np.array(self._rows), self._texts))
        self._rows, self._texts, self._chars = [], [], 0

    def rows_with(self, term: str, among: Mask) -> Mask:
        """Return which of these rows have a term of `search_terms`."""
        found = np.zeros(len(among), bool)
        with ThreadPoolExecutor(pa.cpu_count()) as threads:
            for rows in threads.map(_Chunk.rows_with, self._chunks, repeat(term), repeat(among)):
                found[rows] = True
        return found


class _Chunk:
    def __init__(self, path: Path, rows: Ints, texts: list[str]) -> None:
        self._rows = rows
        array = pa.array(texts, pa.large_string())
        by_word = _on_disk(_texts_by_word(array), path.with_suffix(".words"))
        self._words, self._users = by_word["word"].chunk(0), by_word["texts"].chunk(0)
        self._texts = _on_disk(pa.table({"text": array}), path.with_suffix(".texts"))["text"]

    def rows_with(self, term: str, among: Mask) -> Ints:
        wanted = among[self._rows]
        for word in sorted(term.split(" "), key=len, reverse=True):
            if len(word.encode()) == 1 and word.isalpha():
                break  # a scan meets a single letter at once
            if wanted.mean() * self._texts.nbytes < self._words.nbytes:
                break  # the texts that are left are quicker to scan than the words
            having = _words_with(self._words, word.encode())
            if len(having) > MANY_WORDS:
                break  # it is in so many words that a scan will meet it early in each text
            has_word = np.zeros(len(wanted), bool)
            has_word[self._users.take(having).flatten().to_numpy()] = True
            wanted &= has_word
            if word == term:
                return np.asarray(self._rows[wanted])
        if wanted.mean() > MOST:
            return np.asarray(self._rows[wanted & _contain(self._texts, term).to_numpy()])
        return np.asarray(self._rows[wanted][_contain(self._texts.filter(wanted), term).to_numpy()])


def _texts_by_word(texts: Any) -> Any:
    """Make a table of the distinct words, each with the numbers of the texts that have it."""
    split = pc.ascii_split_whitespace(texts)
    words = split.flatten().dictionary_encode()
    uses = csr_array((np.ones(len(words), bool), words.indices.to_numpy(), split.offsets.to_numpy())).tocsc()
    uses.sum_duplicates()
    lists = pa.ListArray.from_arrays(uses.indptr.astype(np.int32), uses.indices.astype(np.uint16))
    return pa.table({"word": words.dictionary, "texts": lists})


def _words_with(words: Any, piece: bytes) -> Ints:
    """Give the numbers of the words that have this piece. A search in each is ten times slower."""
    _, offsets_buffer, letters_buffer = words.buffers()
    offsets = np.frombuffer(offsets_buffer, np.int64, len(words) + 1)
    letters = np.frombuffer(letters_buffer, np.uint8, offsets[-1])
    last = len(piece) - 1
    starts = np.flatnonzero((letters[: max(0, len(letters) - last)] == piece[0]) & (letters[last:] == piece[last]))
    for at in range(1, last):
        starts = starts[letters[starts + at] == piece[at]]
    numbers = np.searchsorted(offsets, starts, side="right") - 1
    return np.asarray(numbers[starts + last < offsets[numbers + 1]])


def _contain(texts: Any, term: str) -> Any:
    """Arrow's regular expressions are several times faster than its plain search."""
    return pc.match_substring_regex(texts, "".join(f"\\x{{{ord(character):x}}}" for character in term))


def _on_disk(table: Any, path: Path) -> Any:
    """Return the same table mapped from a file, so that the system can drop it from memory."""
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write(table)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


class StoredText:
    """`labels_file` is the run's `labels.jsonl`. Without `with_text`, only ids and groups are searched and shown."""

    def __init__(self, listings: Sequence[Listing], labels_file: Path, scratch: Path, with_text: bool) -> None:
        self._listings = listings
        self.with_text = with_text

        # Rubrics that show the same parts of a corpus share its index.
        indexes: dict[object, TextIndex] = {}
        for listing in listings:
            if _shown_parts(listing) not in indexes:
                indexes[_shown_parts(listing)] = self._index_rows(listing, scratch / f"rows-{len(indexes)}")
        self._row_indexes = [indexes[_shown_parts(listing)] for listing in listings]

        # One index has all replies. There the listings' rows are numbered through, each from its start.
        self._starts = [0, *accumulate(map(len, listings))]
        self._reply_index = TextIndex(scratch / "replies")
        self._line_numbers: dict[tuple[int, str], Ints] = {}  # by listing and judge, shaped (repeats, rows)
        if with_text:
            self._snapshots = {path: Lines(path) for path in {listing.corpus.snapshot.path for listing in listings}}
            self._label_lines = Lines(labels_file, self._index_replies(labels_file))

    def rows_with(self, term: str, number: int, among: Mask) -> Mask:
        """Return which of these rows of a listing have the term, in their text or in a reply."""
        found = self._row_indexes[number].rows_with(term, among)
        own = slice(self._starts[number], self._starts[number + 1])
        not_yet_found = np.zeros(self._starts[-1], bool)
        not_yet_found[own] = among & ~found
        return found | self._reply_index.rows_with(term, not_yet_found)[own]

    def entry(self, number: int, position: int) -> Entry:
        listing = self._listings[number]
        if not self.with_text:
            return make_entry(listing, position, None, {})
        row = self._snapshots[listing.corpus.snapshot.path].row(listing.corpus, position)
        said = {
            judge: [self._label_lines.read(line) if line >= 0 else {} for line in lines[:, position].tolist()]
            for judge in listing.marks
            if (lines := self._line_numbers.get((number, judge))) is not None
        }
        return make_entry(listing, position, row, said)

    def _index_rows(self, listing: Listing, folder: Path) -> TextIndex:
        index = TextIndex(folder)
        groups = [np.array(factor.values, object)[factor.codes] for factor in listing.table.groups.values()]
        for position, row in listing.corpus.rows():
            texts = [part.text for part in shown_sections(listing, row)] if self.with_text else []
            index.add(position, [row.id, *(values[position] for values in groups), *texts])
        index.finish()
        return index

    def _index_replies(self, labels_file: Path) -> Iterator[int]:
        """Index each line that has a reply, and note where it is. Yield the length of every line."""
        numbers = {(listing.rubric.name, listing.corpus.name): at for at, listing in enumerate(self._listings)}
        corpora = {listing.corpus.name: listing.corpus for listing in self._listings}
        positions = {name: {row_id: at for at, row_id in enumerate(corpus.ids)} for name, corpus in corpora.items()}
        only_rubric = self._listings[0].rubric.name  # of a run whose lines name none
        with labels_file.open("rb", buffering=BUFFER_BYTES) as file:
            for line_number, written in enumerate(file):
                yield len(written)
                line = from_json(written)
                if replies := [text for _, text in replies_in(line, line["label"])]:
                    number = numbers[line.get("rubric", only_rubric), line["corpus"]]
                    position = positions[line["corpus"]][line["id"]]
                    self._lines_of(number, line["judge"])[line["repeat"], position] = line_number
                    self._reply_index.add(self._starts[number] + position, replies)
        self._reply_index.finish()

    def _lines_of(self, number: int, judge: str) -> Ints:
        if (number, judge) not in self._line_numbers:
            shape = self._listings[number].table.judges[judge].codes.shape
            self._line_numbers[number, judge] = np.full(shape, -1, np.int32)
        return self._line_numbers[number, judge]


def _shown_parts(listing: Listing) -> object:
    corpus, rubric = listing.corpus, listing.rubric
    return corpus.name, rubric.pairwise, tuple(corpus.input_column(name, rubric.name) for name in rubric.inputs)


QUERIES_KEPT = 4  # so that turning a page, or changing the kind of row, does not search again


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
        rubric = self.listings[0].rubric.name if query.rubric is None else query.rubric
        terms = sorted(set(search_terms(query.search or "")), key=len, reverse=True)  # a long one leaves few rows
        matches = []
        for number, listing in enumerate(self.listings):
            is_asked_for = listing.rubric.name == rubric and query.corpus in (None, listing.corpus.name)
            wanted = _filtered(listing, query) if is_asked_for else np.zeros(0, bool)
            for term in terms:
                if wanted.any():
                    wanted = self.text.rows_with(term, number, wanted)
            matches.append(np.flatnonzero(wanted))

        numbers, positions = in_listed_order(self.listings, matches)
        marks = np.zeros(len(numbers), np.int8)
        for number, listing in enumerate(self.listings):
            if len(matches[number]):
                own = listing.marks_of_any if query.judge is None else listing.marks[query.judge]
                marks[numbers == number] = own[positions[numbers == number]]
        return numbers, positions, marks


def _filtered(listing: Listing, query: Query) -> Mask:
    """Return which rows pass all but the search and the kind."""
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
