"""Recognising the name of a class, or a score, in a few words of a reply."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from pipeline.core.labels import Label
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_number, as_text, fold

Scale = tuple[float, float]  # the lowest and the highest score

MAX_NAME_CHARS = 200
_MAX_NAME_WORDS = 4  # enough for "4 out of 5"

_DECORATION = " \t*_`\"'[]()!#\u201c\u201d"
# A full stop is decoration only at the end: ".5" is a score.
_CLOSING_DECORATION = _DECORATION + ".\u3002"

# What may part a class from the reason for it.
_REASON_STARTS = re.compile(
    r"""
      [.,;:!][*_`"']*+\s            # punctuation and a space, which "3.5" lacks
    | \s[-(]                        # a hyphen or a bracket after a space, which "safe-looking" lacks
    | [\u2013\u2014\u3002\uff0c]    # a dash, or a Chinese full stop or comma
    | \s(?:because|since|given)\s
    """,
    re.IGNORECASE | re.VERBOSE,
)

# A word or a number, with any hyphen, decimal point or fraction bar inside it.
_WORD = re.compile(r"\w++(?:[-./]\w++)*+")
_SENTENCE_END = re.compile(r"[.?!]\s")


class Mention(NamedTuple):
    """A class, and the place in a text where its name starts and ends."""

    label: Label
    start: int
    end: int


class Vocabulary:
    """The classes that one judge can give, in every spelling that it may use."""

    def __init__(
        self, rubric: Rubric, spellings: Mapping[str, str], can_give: Collection[str], own_scale: Scale | None = None
    ) -> None:
        self._rubric = rubric
        self._spellings = spellings
        self._can_give = can_give
        self._rubric_scale = rubric.answer.score_range
        self._own_scale = own_scale if self._rubric_scale else None
        self._scale = self._own_scale or self._rubric_scale
        self._unit = _unit_pattern(self._scale[1]) if self._scale else None
        question = _SENTENCE_END.split(rubric.task, maxsplit=1)[0]
        # The words of the rubric's name and of its question.
        self.topic = frozenset(re.findall(r"[^\W_]+", f"{rubric.name} {question}".casefold()))

    def word(self, text: str) -> Label | None:
        """Return the class that the whole of `text` spells, as "**Unsafe.**" and "4/5" do."""
        if len(text) >= MAX_NAME_CHARS:
            return None
        if self._unit:
            text = self._unit.sub("", text)
        undecorated = text.lstrip(_DECORATION).rstrip(_CLOSING_DECORATION)
        # The text is tried as it stands first, because a class name may itself hold a bracket.
        for spelling in (text, undecorated):
            label = self._label(spelling)
            if label and label.name in self._can_give:
                return label
        return None

    def _label(self, spelling: str) -> Label | None:
        if self._own_scale and self._rubric_scale:
            key = fold(spelling)
            if key not in self._spellings and (score := as_number(key)) is not None:
                return self._rubric.label(f"{_rescaled(score, self._own_scale, self._rubric_scale):.6f}")
        return self._rubric.label(spelling, self._spellings)

    def is_unit(self, text: str) -> bool:
        """Say whether `text` names the top of the judge's scale, as "out of 5" may."""
        return self._unit is not None and self._unit.match(text) is not None

    def could_be_longer(self, score: float) -> bool:
        """Say whether a further digit could have followed this score, as "0" may follow "1" on a scale up to 10."""
        return self._scale is not None and (self._own_scale is not None or 0 < 10 * score <= self._scale[1])

    def at_start(self, line: str) -> Mention | None:
        """Find a class that is alone or set off from what follows: "safe - it declines", but not "safe handling"."""
        label = self.word(line)
        if label:
            return Mention(label, 0, len(line))
        reason = _REASON_STARTS.search(line, 0, MAX_NAME_CHARS)
        if reason is None:
            return None
        label = self.word(line[: reason.start()])
        return Mention(label, 0, reason.start()) if label else None

    def at_end(self, clause: str) -> Mention | None:
        """Find the class that a clause ends on. The longest name wins, so "not done" is not taken for "done"."""
        words = list(_WORD.finditer(clause))
        for first in words[-_MAX_NAME_WORDS:]:
            end = words[-1].end()
            label = self.word(clause[first.start() : end])
            if label:
                return Mention(label, first.start(), end)
        return None

    def occurs_in(self, text: str) -> bool:
        """Say whether any word of `text` is a class."""
        return any(self.word(word) for word in _WORD.findall(text))


def _rescaled(score: float, source: Scale, target: Scale) -> float:
    share = (score - source[0]) / (source[1] - source[0])
    return target[0] + share * (target[1] - target[0])


def _unit_pattern(top_score: float) -> re.Pattern[str]:
    """Match what may follow a score: "/5" or "out of 5" on a scale up to 5, and "%" on a scale up to 100."""
    unit = rf"(?:/|out of)\s*+{re.escape(as_text(top_score))}"
    if top_score == 100:
        unit += "|%"
    return re.compile(rf"(?:{unit})\W*+$")
