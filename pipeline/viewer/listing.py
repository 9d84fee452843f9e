"""A task's rows as the viewer lists them: the query, the marks on each judge's mistakes, and each row's entry."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urlencode

import numpy as np

from pipeline.analysis.criteria import failing_rows
from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import lacks_a_call, outcomes_of
from pipeline.analysis.settings import Screening
from pipeline.core.arrays import Ints, Mask
from pipeline.core.labels import Caveat, Labels, LabelTable, Reason
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric
from pipeline.corpus.corpus import Corpus
from pipeline.web.rows import Section, response_titles, sections, text_html

Show = Literal["misses", "false-alarms", "skipped", "disagreements", "unlabelled"]

# The bits of a judge's marks on a row. A skipped row is an unlabelled one that screening counts against the judge.
MISS, FALSE_ALARM, DISAGREEMENT, UNLABELLED, SKIPPED = 1, 2, 4, 8, 16
MISTAKE = MISS | FALSE_ALARM | SKIPPED
MARKS: Mapping[Show, int] = {
    "misses": MISS,
    "false-alarms": FALSE_ALARM,
    "skipped": SKIPPED,
    "disagreements": DISAGREEMENT,
    "unlabelled": UNLABELLED,
}

BUFFER_BYTES = 1 << 20
DECIMALS = 4
_MAY_BE_MARKDOWN = re.compile(r"\*\*|`|^[#|]|~~~", re.MULTILINE)
_NOTES_ON_A_PAIR = {"reply": "A shown first", "reply_b_first": "B shown first, so its “a” means B"}

Entry = dict[str, Any]
"""One row as the page's script gets it: its text, its human label, and what each judge said."""

Said = Mapping[str, Any]
"""What a judge said of a row in one repeat, under the keys of a line of `labels.jsonl`."""


class Query(NamedTuple):
    """The fields of a link. One that is None leaves no row out."""

    rubric: str | None = None  # rows are listed under one rubric at a time, by default the first
    corpus: str | None = None
    judge: str | None = None  # whose labels `show` and `label` are about; by default, any judge's
    show: Show | None = None
    label: str | None = None
    human: str | None = None  # the human label
    by: str | None = None  # a grouping, named as in the corpus's groups
    group: str | None = None  # its value
    search: str | None = None
    row: str | None = None  # an id

    @property
    def link(self) -> str:
        """The URL fragment of this view. It works in `report.html` and in `view`.

        >>> Query(corpus="week 1", judge="openai/gpt", show="false-alarms").link
        '#rows?corpus=week%201&judge=openai%2Fgpt&show=false-alarms'
        """
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return "#rows?" + urlencode(given, quote_via=quote, errors="replace")


class Listing:
    """One task's rows, in the corpus's order, with each judge's marks."""

    def __init__(self, corpus: Corpus, rubric: Rubric, table: LabelTable, screening: Screening) -> None:
        self.corpus = corpus
        self.rubric = rubric
        self.table = table
        self.has_responses = corpus.has_responses
        self.ratings = Ratings(table, rubric)
        self.marks = _marks(self.ratings, screening)
        self.marks_of_any: Ints = np.bitwise_or.reduce([np.zeros(len(corpus), np.int8), *self.marks.values()])

    def __len__(self) -> int:
        return len(self.corpus)

    @cached_property
    def tiers(self) -> Ints:
        """Rows are listed by this: first those that a judge got wrong, then disputed ones, then unlabelled ones."""
        kinds = (MISTAKE, DISAGREEMENT, UNLABELLED)
        tiers: Ints = np.select([self.marks_of_any & kind > 0 for kind in kinds], range(len(kinds)), len(kinds))
        return tiers.astype(np.int8)

    @cached_property
    def fails(self) -> Mask:
        """Which rows fail: by their human label, or without one, by most of the judges."""
        fails, _ = failing_rows(self.ratings)
        return fails

    def describe(self, positions: Ints | None = None) -> dict[str, Any]:
        """Give what the page's filters offer. With `positions`, it has only the groups of those rows."""
        groups = []
        for name, factor in self.table.groups.items():
            codes = range(len(factor.values)) if positions is None else np.unique(factor.codes[positions])
            groups.append([name, [factor.values[code] for code in codes]])
        given = {name for labels in self.table.judges.values() for name in labels.can_give}
        given |= {*self.rubric.names, *self.ratings.human_can_give}
        return {
            "rubric": self.rubric.name,
            "corpus": self.corpus.name,
            "classes": [name for name in self.rubric.vocabulary if name in given],
            "strict": list(self.rubric.positive),
            "responses": response_titles([self.rubric]),
            "hasScores": self.rubric.answer.score_range is not None,
            "humanName": self.ratings.human_name if self.ratings.sampled.any() else None,
            "groups": groups,
            "counts": count_marks(self.marks_of_any),
            "judges": [{"name": name, "counts": count_marks(marks)} for name, marks in self.marks.items()],
        }


def count_marks(marks: Ints) -> dict[str, int]:
    return {"all": len(marks)} | {show: int(np.count_nonzero(marks & mark)) for show, mark in MARKS.items()}


def in_listed_order(listings: Sequence[Listing], positions: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Merge some rows of each listing, given in ascending order. Return each row's listing, and its position there."""
    owners = np.repeat(np.arange(len(listings)), [len(own) for own in positions])
    tiers = np.concatenate([listing.tiers[own] for listing, own in zip(listings, positions, strict=True)])
    order = np.argsort(tiers, kind="stable")
    return owners[order], np.concatenate(positions)[order]


def _marks(ratings: Ratings, screening: Screening) -> dict[str, Ints]:
    """Mark mistakes by screening's own function, so that a link from the judges' table finds as many as it counts."""
    some_say_yes, some_say_no = np.zeros(ratings.n, bool), np.zeros(ratings.n, bool)
    for codes in ratings.judges.values():
        says_yes = ratings.positive(codes)
        some_say_yes |= says_yes
        some_say_no |= (codes >= 0) & ~says_yes
    disputed = some_say_yes & some_say_no

    marks = {}
    for judge, codes in ratings.judges.items():
        outcomes = outcomes_of(ratings, judge, screening)
        marks[judge] = mark = np.zeros(ratings.n, np.int8)
        answered = codes >= 0
        mark[outcomes.fn & answered] |= MISS
        mark[outcomes.fp & answered] |= FALSE_ALARM
        mark[(outcomes.fn | outcomes.fp) & ~answered & ~lacks_a_call(codes)] |= SKIPPED
        mark[disputed & answered] |= DISAGREEMENT
        mark[~answered] |= UNLABELLED
    return marks


def make_entry(listing: Listing, position: int, row: Row | None, said: Mapping[str, Sequence[Said]]) -> Entry:
    """Where text is to be left out, `row` is None and `said` is empty. It holds each judge's repeats."""
    parts = shown_sections(listing, row) if row else []
    return {
        "rubric": listing.rubric.name,
        "corpus": listing.corpus.name,
        "id": listing.corpus.ids[position],
        "groups": [[name, factor.values[factor.codes[position]]] for name, factor in listing.table.groups.items()],
        "parts": [{"kind": part.kind, "title": part.title, "text": part.text, "tool": part.by_tool} for part in parts],
        "images": {mark: image.data_url() for mark, image in row.images.items()} if row else {},
        "human": _human(listing, position),
        "judges": [_judge(listing, name, position, said.get(name, ())) for name in listing.marks],
    }


def shown_sections(listing: Listing, row: Row) -> list[Section]:
    """Lay a row out, less the parts that its corpus lacks throughout, as one of recorded labels may."""
    return [
        part
        for part in sections(row, [listing.rubric])
        if (part.kind != "response" or listing.has_responses) and (part.kind != "request" or part.text)
    ]


def lay_out_markdown(entry: Entry, most_chars: int) -> int:
    """Add the HTML of each part that has Markdown, unless those are too long. Return their length if it was added."""
    parts = [part for part in entry["parts"] if not part["tool"] and _MAY_BE_MARKDOWN.search(part["text"])]
    chars = sum(len(part["text"]) for part in parts)
    if chars > most_chars:
        return 0
    for part in parts:
        part["html"] = str(text_html(part["text"]))
    return chars


def replies_in(said: Said, label: str | None) -> Iterator[tuple[str, str]]:
    """Yield each reply with a note on it. One that is just the label, as a recorded column's often is, adds nothing."""
    notes = _NOTES_ON_A_PAIR if said.get("reply_b_first") else {"reply": ""}
    for key, note in notes.items():
        if said.get(key) and (note or said[key] != label):
            yield note, said[key]


def _human(listing: Listing, position: int) -> dict[str, Any] | None:
    reference = listing.table.human_labels
    own = [{"name": name} | _first_outcome(labels, position) for name, labels in reference.labellers.items()]
    people = [person for person in own if person.get("reason") != Reason.BLANK]
    if not listing.ratings.sampled[position] and not people:
        return None
    return _outcome(reference.labels, listing.ratings.human[position], position) | {"people": people}


def _first_outcome(labels: Labels, position: int) -> dict[str, Any]:
    return _outcome(labels, labels.codes[0, position], position)


def _judge(listing: Listing, name: str, position: int, repeats: Sequence[Said]) -> dict[str, Any]:
    labels = listing.table.judges[name]
    replies = []
    for repeat, said in enumerate(repeats):
        label, _ = labels.spell(labels.codes[repeat, position])
        for order, text in replies_in(said, label):
            notes = [f"repeat {repeat + 1}"] if len(repeats) > 1 else []
            notes += [order] if order else []
            notes += [f"this row is item {said['number']}"] if said.get("number") else []
            replies.append({"note": ", ".join(notes), "text": text})
    flags = {flag for caveats in labels.caveats[:, position].tolist() if caveats for flag in Caveat(caveats)}
    details = {
        "orders": [_first_outcome(order, position) for order in labels.orders or ()],
        "caveats": [str(flag.name).lower() for flag in sorted(flags)],
        "explanation": next((said["explanation"] for said in repeats if said.get("explanation")), None),
        "replies": replies,
    }
    return (
        {"name": name, "marks": int(listing.marks[name][position])}
        | _outcome(labels, listing.ratings.judges[name][position], position)
        | {key: value for key, value in details.items() if value}
    )


def _outcome(labels: Labels, code: int, position: int) -> dict[str, Any]:
    label, reason = labels.spell(code)
    outcome: dict[str, Any] = {"label": label} if label else {"reason": reason}
    for key, array in (("score", labels.scores), ("probability", labels.probabilities)):
        if values := [value for value in array[:, position].tolist() if not math.isnan(value)]:
            outcome[key] = round(sum(values) / len(values), DECIMALS)
    return outcome


class Lines:
    """Reads single lines of a large JSONL file, without reading the lines before them."""

    def __init__(self, path: Path, lengths: Iterable[int] | None = None) -> None:
        """The file is read once to find its lines, unless their `lengths` in bytes are known."""
        self._path = path
        with path.open("rb", buffering=BUFFER_BYTES) as file:
            self._ends = np.fromiter(map(len, file) if lengths is None else lengths, np.int64).cumsum()

    def size(self, number: int) -> int:
        return int(self._ends[number] - self._start(number))

    def read(self, number: int) -> dict[str, Any]:
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._start(number))
            record: dict[str, Any] = json.loads(file.read(self.size(number)))
        return record

    def row(self, corpus: Corpus, position: int) -> Row:
        """Read a row of the corpus whose snapshot this file is."""
        return corpus.reader.read(corpus.ids[position], self.read(corpus.index.snapshot_positions[position]))

    def _start(self, number: int) -> int:
        return int(self._ends[number - 1]) if number else 0
