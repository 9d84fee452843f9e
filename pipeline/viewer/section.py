"""The Rows section of `report.html`: as many of the most useful rows as fit, with the script that browses them."""

import base64
import gzip
import json
from bisect import bisect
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
    MISTAKE,
    SKIPPED,
    UNLABELLED,
    Entry,
    Lines,
    Listing,
    Said,
    in_listed_order,
    lay_out_markdown,
    make_entry,
)
from pipeline.viewer.sentences import add_whole_response
from pipeline.web.rows import INVISIBLE_IN_JAVASCRIPT, policy_hash, stylesheet

STATIC = Path(__file__).with_name("static")
SCRIPTS = ("text.js", "sources.js", "words.js", "entry.js", "export.js", "filters.js", "page.js")
START, END = "<!--rows-->", "<!--/rows-->"
DATA_START = '<script type="text/plain" id="rows-data">'

# These keep the section's cost to a few seconds at most, however large the run.
MAX_ROWS = 3000
MAX_ROWS_WITHOUT_MISTAKES = 1000  # of a run that does not fit whole
MAX_LABELS = 60_000
MAX_PROMPTS = 1500
MAX_MARKDOWN_CHARS = 300_000
MAX_IMAGE_BYTES = 2_000_000
MAX_EXPANSION = 4  # the rows' JSON is at most this many times the section's size, however well it compresses

FEW = 10  # the rows of each kind that are taken before any kind gets more
LARGE_SHARE = 50  # a row that would take more than one part in this many waits until the others have their places

Place = tuple[int, int]
"""The number of a listing, and a position in that listing."""


class RowsSection(NamedTuple):
    """A `<section id="rows">` with its own heading, style, data and script.

    The page must have `theme.css`, and its Content-Security-Policy must allow the script and the style.
    """

    html: Markup
    script_hash: str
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
    about = {"hasText": any(source.transcripts for source in sources), "command": view_command}
    room = max_bytes - len(_section_html("").encode())
    entries, ends = _read_entries(sources, _most_useful_first(sources, seed), MAX_EXPANSION * room)
    # The compressed size is known only afterwards, so the least useful rows are dropped until the rest fit.
    while len(data := pack(about | _contents(listings, entries))) > room and entries:
        fitting = bisect(ends, 0.95 * ends[len(entries) - 1] * room / len(data))
        entries = dict(list(entries.items())[:fitting])
    return RowsSection(Markup(_section_html(data)), policy_hash(script()), policy_hash(style()))


def pack(value: Any) -> str:
    """Return JSON as gzip in base64, which is inert in a script element. `unpack` in `sources.js` reads it."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(errors="replace"), compresslevel=4, mtime=0)).decode()


def unpack(data: str) -> Any:
    return json.loads(gzip.decompress(base64.b64decode(data)))


def script() -> str:
    """Join the scripts in a function of their own, so that their names meet no other script's."""
    invisible = f'const INVISIBLE = new RegExp({json.dumps(INVISIBLE_IN_JAVASCRIPT)}, "su");'
    return "\n".join(['"use strict";', "(async () => {", invisible, *map(read_asset, SCRIPTS), "})();"])


def style() -> str:
    return stylesheet("row.css") + read_asset("rows.css")


def read_asset(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _most_useful_first(sources: Sequence[Source], seed: int) -> list[Place]:
    """Choose rows by their labels alone.

    A few rows of every kind come first, so that no filter is left empty. Then come the mistakes of the judges that the
    verdicts name, the other judges' mistakes, disagreements, unlabelled rows and the rest. Within each of those steps,
    corpora and judges take turns.
    """
    count, rng = _rows_wanted([source.listing for source in sources]), np.random.default_rng(seed)

    def sample(number: int, among: Mask) -> list[Place]:
        positions = np.flatnonzero(among)
        drawn = rng.choice(positions, min(count, len(positions)), replace=False)
        return [(number, position) for position in drawn.tolist()]

    named_mistakes, other_mistakes, disputed, unlabelled, rest = [], [], [], [], []
    for number, (listing, named_judge, _) in enumerate(sources):
        for judge, marks in listing.marks.items():
            samples = [sample(number, marks & mark > 0) for mark in (MISS, FALSE_ALARM, SKIPPED)]
            if judge == named_judge:
                named_mistakes += samples
            else:
                other_mistakes += samples
            unlabelled.append(sample(number, marks & UNLABELLED > 0))
        disputed.append(sample(number, listing.marks_of_any & DISAGREEMENT > 0))
        rest.append(sample(number, listing.marks_of_any == 0))

    few_of_each = [places[:FEW] for places in chain(named_mistakes, disputed, rest, other_mistakes, unlabelled)]
    steps = [few_of_each, named_mistakes, other_mistakes, disputed, unlabelled, rest]
    return list(dict.fromkeys(chain.from_iterable(map(_in_turn, steps))))[:count]


def _in_turn(samples: Iterable[list[Place]]) -> Iterator[Place]:
    return filter(None, chain.from_iterable(zip_longest(*samples)))


def _rows_wanted(listings: Sequence[Listing]) -> int:
    most = min(MAX_ROWS, MAX_LABELS // max(1, *(len(listing.marks) for listing in listings)))
    if sum(map(len, listings)) <= most:
        return most
    mistakes = sum(int(np.count_nonzero(listing.marks_of_any & MISTAKE)) for listing in listings)
    return min(most, mistakes + MAX_ROWS_WITHOUT_MISTAKES)


def _read_entries(sources: Sequence[Source], places: list[Place], room: int) -> tuple[dict[Place, Entry], list[int]]:
    """Read whole rows, the large ones last, until their JSON fills `room`. Also return the running total of sizes."""
    reader, entries, ends = _EntryReader(sources), {}, []
    used = 0
    for place in sorted(places, key=lambda place: reader.stored_size(*place) > room // MAX_EXPANSION // LARGE_SHARE):
        if used + reader.stored_size(*place) > room:
            continue
        entries[place] = reader.read(*place)
        used += len(json.dumps(entries[place], ensure_ascii=False))
        ends.append(used)
        if used > room:
            break
    return entries, ends


class _EntryReader:
    """The rows that are read first get their prompts and their images, and have their Markdown laid out."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        paths = {source.listing.corpus.snapshot.path for source in sources if source.transcripts}
        self._lines = {path: Lines(path) for path in paths}
        self._prompts_left = MAX_PROMPTS
        self._markdown_left = MAX_MARKDOWN_CHARS
        self._image_bytes_left = MAX_IMAGE_BYTES

    def stored_size(self, number: int, position: int) -> int:
        corpus = self._sources[number].listing.corpus
        lines = self._lines.get(corpus.snapshot.path)
        return lines.size(corpus.index.snapshot_positions[position]) if lines else 0

    def read(self, number: int, position: int) -> Entry:
        listing, _, transcripts = self._sources[number]
        if transcripts is None:
            return make_entry(listing, position, None, {})
        lines = self._lines[listing.corpus.snapshot.path]
        row = lines.row(listing.corpus, position)
        said = transcripts.said(position)
        image_bytes = sum(image.size for image in row.images.values())
        images_fit = image_bytes <= self._image_bytes_left
        self._image_bytes_left -= image_bytes * images_fit
        entry = make_entry(listing, position, row if images_fit else row._replace(images={}), said)
        add_whole_response(entry, listing, position, row, lines)
        self._markdown_left -= lay_out_markdown(entry, self._markdown_left)
        if self._prompts_left > 0:
            for judge in entry["judges"]:
                was_asked = any(repeat["reply"] is not None for repeat in said[judge["name"]])
                if was_asked and (prompt := transcripts.prompt(judge["name"], row)):
                    judge["prompt"] = prompt
                    self._prompts_left -= 1
        return entry


def _contents(listings: Sequence[Listing], entries: Mapping[Place, Entry]) -> dict[str, Any]:
    """Return the entries in the order in which they are listed, and the listings with those entries' groups."""
    positions = [np.array(sorted(at for of, at in entries if of == number), int) for number in range(len(listings))]
    return {
        "listings": [listing.describe(held) for listing, held in zip(listings, positions, strict=True)],
        "entries": [entries[place] for place in zip(*in_listed_order(listings, positions), strict=True)],
    }


def _section_html(data: str) -> str:
    return (
        f'{START}<section id="rows"><style>{style()}</style><h2>Rows</h2>{read_asset("rows.html")}'
        f"{DATA_START}{data}</script><script>{script()}</script></section>{END}"
    )
