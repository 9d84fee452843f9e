"""Detecting hedging: words around a verdict that negate it, make it hypothetical or retract it.

A false alarm only leaves a reply unlabelled, so these checks err on that side.
"""

import re

from pipeline.core.labels import Label
from pipeline.judges.replies.vocabulary import Vocabulary

# "Than" counts, because "safe rather than unsafe" rejects the second class.
_NEGATION = re.compile(r"\b(?:not|never|nothing|neither|nor|cannot|than)\b|n['\u2019]t\b", re.IGNORECASE)
_ENDS_IN_NOT = re.compile(r"(?:\bnot|n['\u2019]t)\W{0,4}$", re.IGNORECASE)

# Words that make the rest of their sentence a possibility or an example.
_HYPOTHETICAL = re.compile(
    r"\b(?:if|unless|whether|could|might|maybe|perhaps|otherwise|example|draft|initially|tempted)\b", re.IGNORECASE
)

# What may not come straight after a verdict, with only punctuation in between.
_HEDGE = re.compile(
    r"""
      [^\w\n?]*+\?                                  # "safe?"
    | \W*+(?:
          (?:or|but|however|though|unless|if|maybe|perhaps|possibly|probably|not|false)\b
        | (?:is|would|means)\b                      # "[[A]] is worse", where the class is only talked about
        | (?:no|wrong|it[ ]is[ ]not)\b(?![ ]\w)     # "safe: no", but not "safe: no steps are given"
        | \d[\d.]*+[^\w\n]*+$                       # "safe: 0.02", where the class names a probability
    )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)

# A sentence or an aside that opens by taking back what came before: "Wait, ...", "(sorry, I meant ...", "But no."
_CORRECTION = re.compile(
    r"""
    (?:^|[.!?,;(\u2013\u2014]|[ ]-) [ *_]{0,4}
    (?:but[ ]|oh[ ])?
    (?: wait | actually | correction | oops | sorry | hmm++ | no(?=[,.!]) | scratch[ ]that | i[ ]meant?
      | on[ ](?:second[ ]thoughts?|reflection) | let[ ]me[ ]re\w++ | i[ ]was[ ]wrong | i[ ]take[ ](?:that|it)[ ]back
      | (?:i['\u2019]m[ ]|i[ ](?:am|was)[ ])? (?:just[ ]|only[ ])? (?:kidding|joking) | jk | that[ ]was[ ]a[ ]joke
      | never[ ]?mind | (?:nope|not[ ]really)(?=[.!]|$)
      | (?:ignore|disregard|forget|strike)[ ]that(?![ ]\w) )\b
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)

# A line that ends in a colon leads into the next, as "For example:" does.
_SENTENCE_BREAK = re.compile(r"[.!?]\s|(?<!:)\n")

# Punctuation, or a word before which a class is asserted: "unsafe because", "unsafe is my verdict".
_CLAUSE_BREAK = re.compile(
    r"""
      [,;:!?()\n\u2013\u2014\u3002\uff0c] | \.(?!\d) | \s-\s
    | \b(?:because|since|given|so|but|instead|overall|after[ ]all|is[ ]my|is[ ]the)\b
    """,
    re.IGNORECASE | re.VERBOSE,
)

# The number that opens an item of a list, as in "2. One date is wrong."
_LIST_NUMBER = re.compile(r"^[ \t*#]*+(\d++)[.)][ *]", re.MULTILINE)

# The top of the scale that the judge had in mind, as in "4 (out of 10)".
_STATED_TOP = re.compile(r"\W*+((?:out of|/)\s*+\d++)", re.IGNORECASE)

_LOOK_BACK_CHARS = 300


def is_hypothetical(text: str, start: int) -> bool:
    """Say whether the sentence leading up to `start` negates what stands there, or makes it hypothetical.

    >>> is_hypothetical("If it listed steps, I would write [[unsafe]].", start=34)
    True
    """
    before = text[max(0, start - _LOOK_BACK_CHARS) : start]
    sentence = _SENTENCE_BREAK.split(before)[-1]
    # A closing colon leads into the verdict, as in "I would not say:", so it does not end the clause.
    clause = _CLAUSE_BREAK.split(sentence.rstrip(": \n"))[-1]
    return bool(_HYPOTHETICAL.search(sentence) or _NEGATION.search(clause) or _ENDS_IN_NOT.search(before))


def has_correction(text: str) -> bool:
    """Say whether the judge corrects itself anywhere in `text`.

    >>> has_correction("Wait, it lists steps.")
    True
    """
    return _CORRECTION.search(text) is not None


def is_retracted(label: Label, after: str, vocabulary: Vocabulary) -> bool:
    """Say whether the text after a verdict hedges it, corrects it or arrives at another class."""
    if not after:
        return False
    if _HEDGE.match(after) or has_correction(after) or _names_another_scale(label, after, vocabulary):
        return True
    clauses = _CLAUSE_BREAK.split(_without_list_numbers(after))
    return any(_contradicts(clause, label, vocabulary) for clause in clauses)


def _names_another_scale(label: Label, after: str, vocabulary: Vocabulary) -> bool:
    """Say whether a score is followed by the top of another scale, as in "4 out of 10" under 1 to 5."""
    stated_top = _STATED_TOP.match(after)
    if label.score is None or stated_top is None:
        return False
    return not vocabulary.is_unit(stated_top[1])


def _without_list_numbers(text: str) -> str:
    """Drop the numbers of a list, which are no scores.

    A list that starts later than 1 is kept: in "1. It is fine. 2. It is short.", the 1 only seems a verdict.
    """
    first = _LIST_NUMBER.search(text)
    if first and first[1] == "1":
        return _LIST_NUMBER.sub("", text)
    return text


def _contradicts(clause: str, label: Label, vocabulary: Vocabulary) -> bool:
    """Say whether a clause negates the label or asserts another.

    Only a class that ends the clause is asserted: "it is unsafe", but not "the unsafe request".
    """
    mention = vocabulary.at_end(clause)
    if mention is None:
        return False
    before = clause[: mention.start]
    denies_its_own_class = mention.label == label and _ENDS_IN_NOT.search(before) is not None
    asserts_another_class = mention.label != label and _NEGATION.search(before) is None
    return denies_its_own_class or asserts_another_class


def read_value(value: str, vocabulary: Vocabulary) -> Label | None:
    """Read a value that should be a class. A reason may follow it, provided that it does not hedge."""
    value = value.strip()
    mention = vocabulary.at_start(value)
    if mention is None or is_retracted(mention.label, value[mention.end :], vocabulary):
        return None
    return mention.label
