"""Turning cells into text and numbers, and comparing names and labels however they are spelled."""

import json
import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

# What people write, folded, where they could not decide. A rubric's own class of such a name comes first.
UNDECIDED_SPELLINGS = frozenset({
    "?", "??", "???", "unsure", "not_sure", "unclear", "uncertain", "undecided", "cannot_decide", "can't_decide",
    "cannot_tell", "can't_tell", "don't_know", "do_not_know",
})  # fmt: skip

_NUMBER = re.compile(r"[-+]?(\d{1,15}\.?\d*|\.\d+)(e\+?\d{1,2}|e-\d{1,3})?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
# In "1,250" and "1.250", the mark may set off either decimals or thousands.
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
# A number whose thousands are set off, for each decimal mark.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'\s]\d{3})+(\.\d+)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'\s]\d{3})+(,\d+)?"),
}


def as_text(value: object) -> str:
    """A cell as text, so that 7, 7.0 and "7" from different file formats agree."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # only NaN differs from itself
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def as_key(value: object) -> str:
    """An id or a group value: exact, but for outer spaces and how accents are encoded."""
    text = value if isinstance(value, str) else as_text(value)
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).strip()


def as_number(text: str) -> float | None:
    """Read a number that can mean only one thing.

    >>> [as_number(text) for text in ("4.1E-06", "0,25", "1,250")]
    [4.1e-06, 0.25, None]
    """
    text = text.replace("\N{MINUS SIGN}", "-")
    if "," in text and _DECIMAL_COMMA.fullmatch(text) and not _EITHER_MARK.fullmatch(text):
        text = text.replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None


def plain_scores(cells: Iterable[str], scale: tuple[float, float]) -> dict[str, str]:
    """Respell the cells that only their scale makes clear: "4,333" up to 5, and "85%" up to 100 or up to 1.

    >>> plain_scores(["4,333", "85%", "7"], (0, 100))
    {'4,333': '4.333', '85%': '85'}
    """
    plain = {}
    for cell in cells:
        if "," in cell and scale[1] < 1000 and _EITHER_MARK.fullmatch(cell):
            plain[cell] = cell.replace(",", ".")
        elif scale[1] in (1, 100) and (percent := _percent(cell)) is not None:
            plain[cell] = as_text(percent if scale[1] == 100 else percent / 100)
    return plain


def plain_numbers(cells: Collection[str]) -> dict[str, str]:
    """Respell what a spreadsheet has formatted in a column without a scale: percentages, thousands and negatives.

    The other cells say which mark "1,250" has. Where they do not, this raises a `ValueError` that holds the cell.

    >>> plain_numbers(["1,250", "(0.5)", "85%", "n/a"])
    {'1,250': '1250', '(0.5)': '-0.5', '85%': '0.85'}
    """
    texts = {cell: _with_leading_sign(cell) for cell in cells}
    decimal_marks = {mark for text in texts.values() for mark in ".," if _has_decimal_mark(text, mark)}
    plain = {}
    for cell, text in texts.items():
        if _EITHER_MARK.fullmatch(text):
            if "," in text and len(decimal_marks) == 1:
                text = _without_groups(text, *decimal_marks)
            elif "," in text or "," in decimal_marks:
                raise ValueError(cell)
        elif (percent := _percent(text)) is not None:
            text = as_text(percent / 100)
        elif marks := [mark for mark, grouped in _GROUPED.items() if grouped.fullmatch(text)]:
            text = _without_groups(text, marks[0])
        if text != cell and as_number(text) is not None:
            plain[cell] = text
    return plain


def _with_leading_sign(cell: str) -> str:
    """Accountants write -5 as "(5)" or "5-"."""
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    if text.startswith("(") and text.endswith(")"):
        return f"-{text[1:-1]}"
    return f"-{text[:-1]}" if text.endswith("-") else text


def _has_decimal_mark(text: str, mark: str) -> bool:
    if mark not in text or _EITHER_MARK.fullmatch(text):
        return False
    return as_number(text) is not None or _GROUPED[mark].fullmatch(text) is not None


def _percent(cell: str) -> float | None:
    return as_number(cell[:-1].rstrip()) if cell.endswith("%") else None


def _without_groups(number: str, decimal_mark: str) -> str:
    return re.sub(rf"[^-\d{decimal_mark}]", "", number).replace(",", ".")


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    """The form in which column names and labels are compared: no case, spacing or number style."""
    plain = unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")
    number = as_number(plain)
    return re.sub(r"[\s_-]+", "_", plain) if number is None else as_text(number)


def common_start(texts: Iterable[str]) -> str:
    return os.path.commonprefix(list(texts))  # noqa: RUF071 - these are no paths


PLACEHOLDER = "{rubric}"


def column_for(pattern: str, rubric_name: str) -> str:
    return pattern.replace(PLACEHOLDER, rubric_name)


def fits_pattern(column: str, pattern: str) -> bool:
    """Tell whether a column is what the pattern gives for some rubric, in this run or not."""
    fixed_parts = [re.escape(re.sub(r"[\s_-]+", "_", part.casefold())) for part in pattern.split(PLACEHOLDER)]
    return re.fullmatch(".+".join(fixed_parts), fold(column)) is not None
