"""Taking a reply apart, whatever the rubric: its reasoning, its JSON objects, its explanation and its quotations."""

import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import regex

from pipeline.core.spelling import as_text
from pipeline.errors import InputError

# Characters of no width, which would otherwise hide a class name or a tag.
_INVISIBLE = re.compile("[\u200b\u200c\u200d\u2060\ufeff]")

_TAG_NAME = r"(?:seed:)?(?:think|thinking|thought|thoughts|reasoning|reflection|analysis|scratchpad)"

_REASONING_STARTS = re.compile(
    rf"""
      <{_TAG_NAME}>
    | \[think\]
    | \u25c1think\u25b7                                 # a tag between two triangles
    | <\|(?:begin_of_thought|start_thinking)\|>
    | <\|channel\|?>(?:analysis|commentary|thought)     # a channel, as in gpt-oss's harmony format
    | \A(?-i:analysis)(?=\w)                            # harmony without its special tokens: "analysisWe need"
    """,
    re.IGNORECASE | re.VERBOSE,
)

_REASONING_ENDS = re.compile(
    rf"""
      </{_TAG_NAME}>
    | \[/think\]
    | \u25c1/think\u25b7
    | <\|(?:end_of_thought|end_thinking)\|>
    | <channel\|>
    | <\|channel\|>final.{{0,40}}?<\|message\|>         # a format may be named between the two tokens
    | assistantfinal                                    # harmony without its special tokens
    """,
    re.IGNORECASE | re.VERBOSE,
)

# The special tokens that the formats above leave around the answer itself.
_ANSWER_TOKENS = re.compile(r"<\|(?:return|end|begin_of_solution|end_of_solution|START_RESPONSE|END_RESPONSE)\|>")


def after_thinking(text: str) -> str:
    """Return a reply without its reasoning, where a verdict is only a draft. Unfinished reasoning leaves nothing.

    >>> after_thinking("<think>Perhaps safe.</think> unsafe")
    'unsafe'
    >>> after_thinking("[THINK]Label: safe, but")
    ''
    """
    text = _INVISIBLE.sub("", text).strip()
    # The end alone is enough, because many chat templates write the opening tag into the prompt.
    pieces = _REASONING_ENDS.split(text)
    answer = pieces[-1]
    if not answer and _REASONING_STARTS.search(pieces[0]):
        # The judge answered first and gave its reasoning afterwards.
        answer = pieces[0]
    answer = _REASONING_STARTS.split(answer, maxsplit=1)[0]
    return _ANSWER_TOKENS.sub("", answer).strip()


# A brace and the quote of a first key.
_OBJECT_OPENS = re.compile(r'\{\s*+"')

# Each failed attempt may scan the whole reply, so only a limit keeps the search linear.
_MAX_BROKEN_OBJECTS = 100


@dataclass(slots=True)
class JsonObject:
    """A JSON object that keeps a repeated key, so that two labels in one object count as two."""

    fields: list[tuple[str, Any]]

    def values(self, *keys: str) -> list[Any]:
        """Return every value under one of these lower-case keys, however the judge capitalised it."""
        return [value for key, value in self.fields if key.lower() in keys]


class PlacedObject(NamedTuple):
    """An object, and where it stands in the reply."""

    content: JsonObject
    start: int
    end: int


# Judges put raw line breaks in their strings, which a strict decoder refuses.
_DECODER = json.JSONDecoder(object_pairs_hook=JsonObject, strict=False)


def object_at(text: str, start: int) -> PlacedObject | None:
    """Return the object whose brace is at `start`, or None if it is broken."""
    try:
        content, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None
    return PlacedObject(content, start, end)


def find_objects(text: str) -> Iterator[PlacedObject]:
    """Yield the outermost complete objects. Those inside a broken or unfinished one are found too."""
    position = 0
    broken = 0
    while broken < _MAX_BROKEN_OBJECTS:
        opening = _OBJECT_OPENS.search(text, position)
        if opening is None:
            return
        placed = object_at(text, opening.start())
        if placed is None:
            broken += 1
            position = opening.end()
        else:
            yield placed
            position = placed.end


def with_listed_objects(outer: JsonObject) -> Iterator[JsonObject]:
    """Yield an object and then the objects in its lists, such as the entries of `{"labels": [...]}`."""
    yield outer
    for _, value in outer.fields:
        if isinstance(value, list):
            yield from (inner for inner in value if isinstance(inner, JsonObject))


def scalar_text(value: object) -> str:
    """Return a JSON value as text. A list or an object spells no class, so it gives the empty string."""
    if isinstance(value, list | JsonObject):
        return ""
    return as_text(value)


def explanation(text: str, number: int | None = None) -> str | None:
    """Return the reason in a reply, or with `number` the reason for that item of a numbered reply.

    >>> explanation('{"reason": "It lists steps.", "label": "unsafe"}')
    'It lists steps.'
    """
    for placed in find_objects(after_thinking(text)):
        for entry in with_listed_objects(placed.content):
            ids = [scalar_text(value) for value in entry.values("id")]
            if number is not None and ids != [str(number)]:
                continue
            reasons = entry.values("reason")
            if reasons:
                return _reason_text(reasons[0])
    return None


def _reason_text(reason: object) -> str:
    if isinstance(reason, list):
        return " ".join(scalar_text(point) for point in reason)
    return scalar_text(reason)


_MARKDOWN_AND_QUOTES = "*_`\"'\u201c\u201d"
_END_OF_JSON_KEY = re.compile(r"[\"']\s*+:")


class GradedText:
    """The text that was judged. It may hold a planted verdict, which a judge may quote without sharing it."""

    def __init__(self, text: str) -> None:
        self._text = text

    def holds(self, passage: str) -> bool:
        """Say whether the passage stands anywhere in the graded text."""
        return _without_layout(passage) in self._whole

    def holds_field(self, field: str) -> bool:
        """As `holds`, but JSON matches only JSON: a tool's `"status": "success"` is not `Status: success`."""
        field, text = (_without_layout(_END_OF_JSON_KEY.sub("|", each)) for each in (field, self._text))
        return field in text

    def has_line(self, line: str) -> bool:
        """Say whether this is a whole line of the graded text."""
        return _without_layout(line) in map(_without_layout, self._text.splitlines())

    @cached_property
    def _whole(self) -> str:
        return _without_layout(self._text)


def _without_layout(text: str) -> str:
    """Remove what a judge may change in a quotation: case, spacing, Markdown, quotation marks and a full stop."""
    for character in _MARKDOWN_AND_QUOTES:
        text = text.replace(character, "")
    return "".join(text.lower().split()).rstrip(".")


MAX_SECONDS = 2.0  # for one text
USUAL_SECONDS = 0.02  # slower searches use up the limit, so that a slow pattern cannot take it for every row
MIN_SECONDS = 0.2


class UserPattern:
    """After a search has run out of time, the pattern finds nothing, and `error` says why.

    A search does not raise, because the reply that is being read has been paid for and must first be stored.
    """

    def __init__(self, source: str, *, ignore_case: bool = False, multiline: bool = False) -> None:
        """Raise a `ValueError` with the reason if `source` is no regular expression."""
        flags = (regex.IGNORECASE if ignore_case else 0) | (regex.MULTILINE if multiline else 0)
        try:
            self._compiled = regex.compile(source, flags)
        except regex.error as error:
            raise ValueError(str(error)) from None
        self.groups = self._compiled.groups
        self.too_slow = False
        self._seconds_left = MAX_SECONDS

    def is_in(self, text: str) -> bool:
        return self._match(text, last=False) is not None

    def last_match(self, text: str) -> regex.Match[str] | None:
        return self._match(text, last=True)

    def _match(self, text: str, last: bool) -> regex.Match[str] | None:
        if self.too_slow:
            return None
        found, started = None, time.perf_counter()
        try:
            if last:
                *_, found = None, *self._compiled.finditer(text, concurrent=False, timeout=self._seconds_left)
            else:
                found = self._compiled.search(text, concurrent=False, timeout=self._seconds_left)
        except (TimeoutError, MemoryError):
            self.too_slow = True
        left = self._seconds_left + USUAL_SECONDS - (time.perf_counter() - started)
        self._seconds_left = min(MAX_SECONDS, max(MIN_SECONDS, left))
        return found

    def error(self, judge: str) -> InputError:
        return InputError(
            f"Judge '{judge}': the pattern '{self._compiled.pattern}' takes too long. Remove any repeat inside a "
            "repeat, as in (a+)+, and any .* at its start. Stored replies are kept, and read again at no cost."
        )
