"""The script, the style and the markup that `report.html` and `view` share."""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from markupsafe import Markup

from pipeline.core.arrays import Mask
from pipeline.core.row import Row
from pipeline.viewer.listing import (
    DISAGREEMENT,
    FALSE_ALARM,
    MISS,
    UNLABELLED,
    Entry,
    Lines,
    Listing,
    Said,
    in_listed_order,
    lay_out_markdown,
    make_entry,
)
from pipeline.web.rows import stylesheet

STATIC = Path(__file__).with_name("static")
SCRIPTS = ("text.js", "sources.js", "words.js", "entry.js", "export.js", "filters.js", "page.js")


def script() -> str:
    """Join the scripts in a block of their own, so that their names meet no other script's."""
    return '"use strict";\n{\n' + "\n".join(map(read_asset, SCRIPTS)) + "}\n"


def style() -> str:
    return stylesheet("row.css") + read_asset("rows.css")


def markup() -> Markup:
    return Markup(read_asset("rows.html"))


def read_asset(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


FEW = 10

Place = tuple[int, int]
"""The number of a listing, and a position in it."""


def most_useful_first(
    listings: Sequence[Listing], named_judges: Sequence[str | None], count: int, seed: int
) -> list[Place]:
    """Choose `count` rows. `named_judges` has the judge that each listing's verdict names.

    A few rows of every kind come first, so that no filter is left empty. Then come the named judges' errors, the other
    judges' errors, disagreements, unlabelled rows and the rest. Within a step, corpora and judges take turns.
    """
    rng = np.random.default_rng(seed)

    def sample(number: int, among: Mask) -> list[Place]:
        positions = np.flatnonzero(among)
        drawn = rng.choice(positions, min(count, len(positions)), replace=False)
        return [(number, position) for position in drawn.tolist()]

    named_errors, errors, disputed, unlabelled, rest = [], [], [], [], []
    for number, (listing, named) in enumerate(zip(listings, named_judges, strict=True)):
        for judge, marks in listing.marks.items():
            samples = [sample(number, marks & mark > 0) for mark in (MISS, FALSE_ALARM)]
            if judge == named:
                named_errors += samples
            else:
                errors += samples
            unlabelled.append(sample(number, marks & UNLABELLED > 0))
        disputed.append(sample(number, listing.marks_of_any & DISAGREEMENT > 0))
        rest.append(sample(number, listing.marks_of_any == 0))

    steps = [named_errors, errors, disputed, unlabelled, rest]
    few_of_each = [places[:FEW] for places in chain(named_errors, disputed, rest, errors, unlabelled)]
    chosen: dict[Place, None] = {}
    for place in chain.from_iterable(map(_in_turn, [few_of_each, *steps])):
        if len(chosen) == count:
            break
        chosen[place] = None
    return list(chosen)


def _in_turn(samples: Iterable[list[Place]]) -> Iterator[Place]:
    return filter(None, chain.from_iterable(zip_longest(*samples)))


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Pool:
    """A list of values. In it, a list or a mapping holds the places of earlier values instead of the values.

    >>> pool = Pool()
    >>> pool.add({"first": "<b>", "all": ["<b>", 1]})
    3
    >>> print(pool.as_json())
    ["\\u003cb>",1,[0,1],{"first":0,"all":2}]
    """

    def __init__(self) -> None:
        self._places: dict[tuple[Any, ...], int] = {}
        self._written: list[str] = []
        self.size = 0  # in bytes

    def add(self, value: Any) -> int:
        """Return the value's place."""
        if isinstance(value, dict):
            value = {name: self.add(inner) for name, inner in value.items()}
            key: tuple[Any, ...] = (dict, *value.items())
        elif isinstance(value, list):
            value = [self.add(inner) for inner in value]
            key = (list, *value)
        else:
            key = (type(value), value)  # True and 1 are equal, and must stay apart
        if key not in self._places:
            self._places[key] = len(self._written)
            self._written.append(_encode(value).replace("<", "\\u003c"))
            self.size += _bytes_of(self._written[-1])
        return self._places[key]

    def add_within(self, value: Any, most_bytes: int) -> int | None:
        """Add the value only if the pool grows by no more than this."""
        values_before, size_before = len(self._written), self.size
        place = self.add(value)
        if self.size - size_before <= most_bytes:
            return place
        while len(self._written) > values_before:
            self._places.popitem()
            self._written.pop()
        self.size = size_before
        return None

    def as_json(self) -> str:
        return f"[{','.join(self._written)}]"


def unpack(values: Sequence[Any]) -> Any:
    """Return the value that was added last."""
    whole: list[Any] = []
    for value in values:
        if isinstance(value, dict):
            whole.append({name: whole[place] for name, place in value.items()})
        else:
            whole.append([whole[place] for place in value] if isinstance(value, list) else value)
    return whole[-1]


def _bytes_of(written: str) -> int:
    return len(written.encode(errors="replace")) + len(",")


# These keep the section's cost to a few seconds at most, however large the run.
MAX_ROWS = 3000
MAX_ROWS_WITHOUT_MISTAKES = 1000  # of a run that does not fit whole
MAX_LABELS = 60_000
MAX_PROMPTS = 1500
MAX_MARKDOWN_CHARS = 300_000

LARGE_SHARE = 50  # a row that would take more than one part in this many waits until the others have their places
BYTES_TO_LIST = 16  # for each row, in the lists of entries and of groups

START, END = "<!--rows-->", "<!--/rows-->"
DATA_START = '<script type="application/json" id="rows-data">'


class RowsSection(NamedTuple):
    """A `<section id="rows">` with its own heading, style, data and script.

    The page must have `theme.css`, and its Content-Security-Policy must allow the script and the style.
    """

    html: Markup
    script_hash: str  # as a policy lists it: 'sha256-...', with the quotes
    style_hash: str


class Transcripts(Protocol):
    """What the judges of one listing were sent, and what they said."""

    def said(self, position: int) -> Mapping[str, Sequence[Said]]: ...

    def prompt(self, judge: str, row: Row) -> str | None: ...


class Source(NamedTuple):
    listing: Listing
    named_judge: str | None  # by its verdict
    transcripts: Transcripts | None  # None keeps all text out


def make_section(sources: Sequence[Source], view_command: str, seed: int, max_bytes: int) -> RowsSection:
    listings = [source.listing for source in sources]
    places = most_useful_first(listings, [source.named_judge for source in sources], _rows_wanted(listings), seed)

    pool = Pool()
    about = {"hasText": any(source.transcripts for source in sources), "command": view_command}
    pool.add(about | {"listings": [listing.describe(np.array([], int)) for listing in listings]})
    # The listings are added again below, with their groups, which at most doubles their size.
    room = max_bytes - len(_section_html("").encode()) - pool.size
    held = _fill(pool, _EntryReader(sources), places, room)

    positions = [np.array(sorted(own), int) for own in held]
    entries = [held[number][position] for number, position in zip(*in_listed_order(listings, positions), strict=True)]
    described = [listing.describe(own) for listing, own in zip(listings, positions, strict=True)]
    pool.add(about | {"listings": described, "entries": entries})
    return RowsSection(Markup(_section_html(pool.as_json())), _hash(script()), _hash(style()))


def _rows_wanted(listings: Sequence[Listing]) -> int:
    most = min(MAX_ROWS, MAX_LABELS // max(1, *(len(listing.marks) for listing in listings)))
    if sum(map(len, listings)) <= most:
        return most
    mistakes = sum(int(np.count_nonzero(listing.marks_of_any & (MISS | FALSE_ALARM))) for listing in listings)
    return min(most, mistakes + MAX_ROWS_WITHOUT_MISTAKES)


class _EntryReader:
    """The rows that are read first get their prompts, and have their Markdown laid out."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        paths = {source.listing.corpus.snapshot.path for source in sources if source.transcripts}
        self._lines = {path: Lines(path) for path in paths}
        self._prompts_left = MAX_PROMPTS
        self._markdown_left = MAX_MARKDOWN_CHARS

    def stored_size(self, number: int, position: int) -> int:
        corpus = self.sources[number].listing.corpus
        lines = self._lines.get(corpus.snapshot.path)
        return lines.size(corpus.index.positions[position]) if lines else 0

    def read(self, number: int, position: int) -> Entry:
        listing, _, transcripts = self.sources[number]
        if transcripts is None:
            return make_entry(listing, position, None, {})
        row = self._lines[listing.corpus.snapshot.path].row(listing.corpus, position)
        said = transcripts.said(position)
        entry = make_entry(listing, position, row, said)
        self._markdown_left -= lay_out_markdown(entry, self._markdown_left)
        if self._prompts_left > 0:
            for judge in entry["judges"]:
                was_asked = any(repeat["reply"] is not None for repeat in said[judge["name"]])
                if was_asked and (prompt := transcripts.prompt(judge["name"], row)):
                    judge["prompt"] = _in_pieces(prompt, [part["text"] for part in entry["parts"]])
                    self._prompts_left -= 1
        return entry


def _fill(pool: Pool, reader: _EntryReader, places: Sequence[Place], room: int) -> list[dict[int, Entry]]:
    """Add whole rows until the pool has `room` bytes. Return those of each listing by their positions."""
    held: list[dict[int, Entry]] = [{} for _ in reader.sources]
    for most_for_one in (room // LARGE_SHARE, room):
        too_large = []
        for number, position in places:
            left = min(most_for_one, room - pool.size)
            entry = reader.read(number, position) if reader.stored_size(number, position) <= left else None
            to_list = BYTES_TO_LIST * (1 + len(reader.sources[number].listing.table.groups))
            if entry and pool.add_within(entry, left - to_list) is not None:
                held[number][position] = entry
                room -= to_list
            elif entry and left < most_for_one:
                return held
            else:
                too_large.append((number, position))
        places = too_large
    return held


def _in_pieces(prompt: str, texts: Sequence[str]) -> list[str]:
    """Cut a prompt into the row's own texts and the template's lines. The pool holds most of them already."""
    pieces = []
    for text in filter(None, texts):
        before, found, after = prompt.partition(text)
        if found:
            pieces += [*before.splitlines(keepends=True), text]
            prompt = after
    return pieces + prompt.splitlines(keepends=True)


def _section_html(data: str) -> str:
    return (
        f'{START}<section id="rows"><style>{style()}</style><h2>Rows</h2>{markup()}'
        f"{DATA_START}{data}</script><script>{script()}</script></section>{END}"
    )


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
