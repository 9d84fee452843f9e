"""Where each sentence is a row: the whole response around it, with the failing sentences marked."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from pipeline.core.row import Row
from pipeline.corpus.index import ID_SEPARATOR
from pipeline.viewer.listing import Entry, Lines, Listing

MOST_MARKED = 100  # each takes a read of the whole record


def add_whole_response(entry: Entry, listing: Listing, position: int, row: Row, lines: Lines) -> None:
    """Give a sentence's entry its response, as consecutive pieces. Any other entry is left as it is."""
    corpus = listing.corpus
    if not (corpus.settings.unit and corpus.settings.unit.is_of_sentences and row.response):
        return
    response = corpus.reader.whole_row(row.id, row.record).response or ""
    positions = _rows_of_the_response(corpus.ids, position)
    failing = sorted((at for at in positions if listing.fails[at]), key=lambda at: abs(at - position))[:MOST_MARKED]

    pieces: list[dict[str, Any]] = []
    done = 0
    for at in sorted({position, *failing}):
        sentence = lines.row(corpus, at).response or ""
        # A sentence may stand in its response twice, so it is taken where its number suggests.
        expected = len(response) * positions.index(at) / len(positions)
        starts = [found.start() for found in re.compile(re.escape(sentence)).finditer(response, done)]
        if sentence and starts:
            start = min(starts, key=lambda start: abs(start - expected))
            pieces.append({"text": response[done:start]})
            pieces.append({"text": sentence, "fails": bool(listing.fails[at]), "own": at == position})
            done = start + len(sentence)
    entry["whole"] = [*pieces, {"text": response[done:]}]
    for part in entry["parts"]:
        if part["kind"] == "response":
            part["title"] = f"Sentence {positions.index(position) + 1} of {len(positions)}"


def _rows_of_the_response(ids: list[str], position: int) -> range:
    """A response's sentences stand together, and their ids differ only in their last part."""

    def while_same(positions: range) -> Iterator[int]:
        return takewhile(lambda at: ids[at].rpartition(ID_SEPARATOR)[0] == response_id, positions)

    response_id = ids[position].rpartition(ID_SEPARATOR)[0]
    return range(min(while_same(range(position, -1, -1))), max(while_same(range(position, len(ids)))) + 1)
