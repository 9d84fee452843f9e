"""The reader of one judge's replies under one rubric."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from pipeline.core.labels import Label
from pipeline.core.rubric import Rubric
from pipeline.judges.replies.numbered import read_numbered
from pipeline.judges.replies.reasoning import after_thinking
from pipeline.judges.replies.verdict import sole_verdict, verdict_in_prose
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
        extract: re.Pattern[str] | None = None,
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
            return self._extracted(self._extract, after_thinking(text), cut_off)
        label = self._concluded(text, graded, cut_off)
        if cut_off and label and self._may_have_lost_a_digit(label, text):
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

    def _extracted(self, extract: re.Pattern[str], answer: str, cut_off: bool) -> Label | None:
        matches = list(extract.finditer(answer))
        if not matches:
            return None
        last = matches[-1]
        if cut_off and last.end() < len(answer):
            return None
        verdict = last[1] if extract.groups else last[0]
        # A group that took no part in the match is None.
        return self.word(verdict) if verdict else None

    def _may_have_lost_a_digit(self, label: Label, text: str) -> bool:
        """On a scale up to 10, a reply that was cut off at "1" may have been about to say "10"."""
        return label.score is not None and text[-1].isdigit() and self._vocabulary.could_be_longer(label.score)

    def _numbered(self, text: str) -> tuple[dict[int, Label | None], bool]:
        return read_numbered(after_thinking(text), self._vocabulary)


def _without_fence(text: str) -> str:
    if "```" not in text:
        return text
    return _CODE_FENCE.sub("", text).strip()
