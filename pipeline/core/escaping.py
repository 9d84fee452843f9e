"""Keeping users' text from being obeyed by a spreadsheet or a terminal, and out of messages that are shared."""

import re
import string

from pipeline.core.spelling import as_number

MAX_XLSX_CELL = 32_000
MAX_QUOTED_CHARS = 400

_OBEYED_BY_A_TERMINAL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_QUOTATION = re.compile("«[^»]*»?")
_CHARS_OF_A_KEY = string.ascii_letters + string.digits + "_-+/="


def spreadsheet_safe(cell: str) -> str:
    """Keep a spreadsheet from running a CSV cell as a formula."""
    risky = cell.lstrip().startswith(("=", "+", "-", "@")) and as_number(cell) is None
    return "'" + cell if risky else cell


def xlsx_safe(cell: str) -> str:
    """Fit Excel's limit on a cell, and keep XlsxWriter from taking `<r>...</r>` for its own markup."""
    if len(cell) > MAX_XLSX_CELL:
        return cell[:MAX_XLSX_CELL] + " [cut to fit this cell]"
    return cell + " " if cell.endswith("</r>") else cell


def printable(text: str) -> str:
    r"""Spell out the characters that a terminal would obey: controls, and those that reverse the text's direction.

    >>> print(printable("\x1b[2J"))
    \x1b[2J
    """
    return _OBEYED_BY_A_TERMINAL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def quoted(text: str, max_chars: int = MAX_QUOTED_CHARS) -> str:
    """Quote text that may come from a row or a reply, such as a provider's error, so that `unquoted` can find it.

    A long text is cut between words, because half of a key would not be recognised and taken out.

    >>> quoted("Refused:  «hi»"), quoted("Bad key abcdef123456", 15)
    ('«Refused: "hi"»', '«Bad key ...»')
    """
    line = " ".join(text.split()).replace("«", '"').replace("»", '"')
    if len(line) > max_chars:
        line = line[:max_chars].rstrip(_CHARS_OF_A_KEY) + "..."
    return f"«{line}»"


def unquoted(message: str) -> str:
    """Leave out of a message all that `quoted` put into it.

    >>> unquoted(f"It said {quoted('no')}.")
    'It said [text left out].'
    """
    return _QUOTATION.sub("[text left out]", message)
