"""Splitting a response into sentences, in scripts with and without spaces. Only white space is dropped."""
# ruff: noqa: RUF001, RUF002

from itertools import pairwise

import regex

ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Mt", "Nr", "Fig", "Vol", "vs", "cf", "ca", "approx", "al")

# Quotes, brackets and citations such as [2] belong to the sentence that they follow.
_TRAILING = r"""[\p{Close_Punctuation}\p{Final_Punctuation}"'*_]*+(?: ?\[[\d, ]{1,20}\])*+"""
_BEFORE_A_NEW_START = r"(?=[ \t\xa0]++\P{Lowercase_Letter})"
_LIST_NUMBER, _INITIAL, _DOTTED = r"^\W{0,8}\d{1,3}", r"\b\p{Uppercase_Letter}", r"\p{L}\.\p{L}"
_NO_END = "|".join([_LIST_NUMBER, _INITIAL, _DOTTED, *(rf"\b{word}" for word in ABBREVIATIONS)])

_ENDS = [
    r"```.*?(?:```|\Z)",  # a block of code stays whole
    r"\n",
    rf"(?<![。！？｡])[。！？｡]++(?![」』]){_TRAILING}",  # no space follows these
    rf"\.(?<!(?:{_NO_END})\.){_TRAILING}{_BEFORE_A_NEW_START}",
    rf"(?!\.)[\p{{Sentence_Terminal}}…]{_TRAILING}{_BEFORE_A_NEW_START}",
    r" (?<=\p{Thai}{8} )(?=\p{Thai}{8})",  # Thai ends a sentence with a space alone
]
_END = regex.compile("|".join(_ENDS), regex.DOTALL | regex.MULTILINE)
_HAS_A_WORD = regex.compile(r"[\p{L}\p{N}]")


def sentences(text: str) -> list[str]:
    """Return the sentences of a text. A line break ends one too, so that each item of a list stands alone.

    >>> sentences("Dr. Wu paid $3.50. Was that fair? 不贵。很便宜！")
    ['Dr. Wu paid $3.50.', 'Was that fair?', '不贵。', '很便宜！']
    """
    cuts = [0, *(match.end() for match in _END.finditer(text)), len(text)]
    # A piece without a word, such as a rule under a heading, states nothing and joins its neighbour.
    starts = [start for start, end in pairwise(cuts) if _HAS_A_WORD.search(text, start, end)]
    return [text[start:end].strip() for start, end in pairwise([0, *starts[1:], len(text)])]
