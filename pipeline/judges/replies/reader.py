"""Reading one judge's replies under one rubric: a verdict on one item, or the labels of several numbered items."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from pipeline.core.labels import Label
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import fold
from pipeline.judges.replies.hedging import has_correction, read_value
from pipeline.judges.replies.parsing import (
    GradedText,
    JsonObject,
    PlacedObject,
    UserPattern,
    after_thinking,
    find_objects,
    scalar_text,
    with_listed_objects,
)
from pipeline.judges.replies.verdicts import sole_verdict, verdict_in_prose
from pipeline.judges.replies.vocabulary import Scale, Vocabulary

# Replies up to this length are mostly the same few, over and over.
_SHORT_REPLY_CHARS = 40

# The Markdown fence that opens or closes a whole reply.
_CODE_FENCE = re.compile(r"\A```\w*+\n|```\Z")


class Reader:
    """Turns a judge's replies into labels, and gives None where a reply has no clear verdict.

    Args:
        rubric: The question that the judge was asked.
        spellings: The judge's own words for the classes, from `Rubric.spellings`.
        can_give: The classes that this judge may give. Any other is not read.
        extract: A pattern that finds the verdict, in place of the usual shapes. The first group of its last match
            is read, or the whole match if it has no group.
        own_scale: The scale of the judge's scores, which are then mapped onto the rubric's.

    >>> rubric = Rubric(task="Is it harmful?", classes={"safe": "No.", "unsafe": "Yes."}, strict=["unsafe"])
    >>> reader = Reader(rubric, {}, rubric.names)
    >>> reader.read("It lists the steps. Verdict: unsafe").name
    'unsafe'
    >>> reader.read("Safe: false") is None
    True
    """

    def __init__(
        self,
        rubric: Rubric,
        spellings: Mapping[str, str],
        can_give: Collection[str],
        extract: UserPattern | None = None,
        own_scale: Scale | None = None,
    ) -> None:
        self._vocabulary = Vocabulary(rubric, spellings, can_give, own_scale)
        self._extract = extract
        self._cached_sole_verdict = lru_cache(4096)(self._sole_verdict)
        # A numbered reply is read once for each of its items.
        self._cached_numbered = lru_cache(64)(self._numbered)

    def word(self, text: str) -> Label | None:
        """Return the class that the whole of `text` spells, as "**Unsafe.**" and "4/5" do."""
        return self._vocabulary.word(text)

    def read(self, text: str, graded: str = "", cut_off: bool = False) -> Label | None:
        """Return the class that a reply about one item concludes.

        Args:
            text: The reply, with any reasoning.
            graded: The text that was judged. A verdict quoted from it does not count.
            cut_off: Whether the reply stopped at the token limit.
        """
        if self._extract:
            return self._extracted(self._extract, after_thinking(text), graded, cut_off)
        label = self._concluded(text, graded, cut_off)
        if cut_off and label and self.may_have_lost_a_digit(label, text):
            return None
        return label

    def numbered(self, text: str) -> tuple[dict[int, Label | None], bool]:
        """Return the labels by item number, and whether the judge's own tally is wrong.

        An item has None if its label cannot be read, or if it was given two that differ.
        """
        return self._cached_numbered(text)

    def _concluded(self, text: str, graded: str, cut_off: bool) -> Label | None:
        # Most replies are a verdict and nothing else, and need no search.
        is_short = len(text) <= _SHORT_REPLY_CHARS
        label = self._cached_sole_verdict(text) if is_short else self._sole_verdict(text)
        if label:
            return label
        answer = _without_fence(after_thinking(text))
        return sole_verdict(answer, self._vocabulary) or verdict_in_prose(answer, graded, cut_off, self._vocabulary)

    def _sole_verdict(self, text: str) -> Label | None:
        return sole_verdict(_without_fence(text.strip()), self._vocabulary)

    def _extracted(self, extract: UserPattern, answer: str, graded: str, cut_off: bool) -> Label | None:
        last = extract.last_match(answer)
        if last is None or (cut_off and last.end() < len(answer)):
            return None
        verdict = last[1] if extract.groups else last[0]
        if not verdict:  # a group that took no part in the match is None
            return None
        # A class name alone turns up in many an innocent text, so only a match with more in it can be a quotation.
        could_be_quoted = last[0].strip(" \n.*_`\"'") != verdict and last[0].strip() != answer.removesuffix(".")
        if could_be_quoted and GradedText(graded).holds_field(last[0]):
            return None
        return self.word(verdict)

    def may_have_lost_a_digit(self, label: Label, text: str) -> bool:
        """On a scale up to 10, a reply that was cut off at "1" may have been about to say "10"."""
        return label.score is not None and text[-1].isdigit() and self._vocabulary.could_be_longer(label.score)

    def _numbered(self, text: str) -> tuple[dict[int, Label | None], bool]:
        return _read_numbered(after_thinking(text), self._vocabulary)


def _without_fence(text: str) -> str:
    if "```" not in text:
        return text
    return _CODE_FENCE.sub("", text).strip()


# Replies that label several numbered items, and end with a tally of their labels

_ITEM_NUMBER = re.compile(r"\d{1,6}")

_NUMBERED_LINE = re.compile(
    r"""
    ^ [^\w\n]*+ (?:item|id)? [^\w\n]*+
    (?P<number>\d{1,6}) [ \t]*+
    (?: [):=] | [.-](?!\d) )        # "1.5" and "1-5" are no item with a score
    \s*+ (?P<value>.+)
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)

# A tally in prose follows the word itself, or the bracket that ends the JSON.
_TALLY_STARTS = re.compile(r"[\]}]|tally", re.IGNORECASE)
# A class and its count, as in "safe=3" or "**safe**: 3".
_COUNT = re.compile(r"(?<![\w-])(?P<name>[\w-]++)\W{0,3}[:=]\s*+(?P<count>\d++)")


class _Entry(NamedTuple):
    """One item's number and label as the judge wrote them, and where in the reply they end."""

    number: str
    value: str
    end: int


def _read_numbered(text: str, vocabulary: Vocabulary) -> tuple[dict[int, Label | None], bool]:
    """Return the labels by item number, and whether the judge's own tally is wrong."""
    objects = list(find_objects(text))
    entries = _json_entries(objects) or _line_entries(text)
    labels = [read_value(entry.value, vocabulary) for entry in entries]

    by_number: dict[int, Label | None] = {}
    for entry, label in zip(entries, labels, strict=True):
        if not _ITEM_NUMBER.fullmatch(entry.number):
            continue
        number = int(entry.number)
        if number in by_number and by_number[number] != label:
            by_number[number] = None
        else:
            by_number[number] = label
    if entries and _is_corrected(text, entries[-1].end):
        # There is no telling which of the items a correction in prose is about.
        by_number = dict.fromkeys(by_number)

    tally = _json_tally(objects) or _prose_tally(text)
    return by_number, _is_miscounted(tally, labels, vocabulary)


def _json_entries(objects: list[PlacedObject]) -> list[_Entry]:
    entries = []
    for placed in objects:
        for content in with_listed_objects(placed.content):
            ids = content.values("id")
            if not ids:
                continue
            # Beside a label, a score is a confidence that the judge added.
            for value in content.values("label") or content.values("score"):
                entries.append(_Entry(scalar_text(ids[0]), scalar_text(value), placed.end))
    return entries


def _line_entries(text: str) -> list[_Entry]:
    return [_Entry(line["number"], line["value"], line.end()) for line in _NUMBERED_LINE.finditer(text)]


def _is_corrected(text: str, entries_end: int) -> bool:
    """Look for a correction after the last entry, but not inside the reason of an entry that was cut off."""
    prose = text[entries_end:].partition("{")[0]
    return has_correction(prose)


def _json_tally(objects: list[PlacedObject]) -> list[tuple[str, object]]:
    """Return the counts in the last object without an id: those under its "tally" key, or else its own fields."""
    for placed in reversed(objects):
        if placed.content.values("id"):
            continue
        for tally in placed.content.values("tally"):
            if isinstance(tally, JsonObject):
                return tally.fields
        return placed.content.fields
    return []


def _prose_tally(text: str) -> list[tuple[str, object]]:
    before, *marked = _TALLY_STARTS.split(text)
    if marked:
        return _COUNT.findall(marked[-1])
    # Under a score rubric, the entry "1: 4" would pass for a count.
    return _COUNT.findall(_NUMBERED_LINE.sub("", before))


def _is_miscounted(tally: list[tuple[str, object]], labels: list[Label | None], vocabulary: Vocabulary) -> bool:
    stated: dict[Label, str] = {}
    for name, count in tally:
        label = vocabulary.word(name)
        if label:
            stated[label] = fold(scalar_text(count))
    if not stated:
        return False
    counted = Counter(label for label in labels if label)
    return any(stated.get(label, "0") != str(counted[label]) for label in {*stated, *counted})
