"""Text that users read: numbers in sentences, commands and paths, and users' own text made safe to show."""

import os
import re
import shlex
import shutil
import string
import subprocess
import sys
from pathlib import Path

from pipeline.core.spelling import as_number

NOTHING = "–"
_PLURALS = {"criterion$": "criteria", "(?<=[^aeiou])y$": "ies", "(ss|sh|ch|x)$": r"\1es", "s$": "s"}


def plural(count: int, noun: str) -> str:
    """Write a count with its noun.

    >>> plural(1, "row"), plural(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"1 {noun}" if count == 1 else f"{count:,} {plural_of(noun)}"


def plural_of(noun: str) -> str:
    """Write the plural of a noun, which may be the name of a user's column.

    >>> [plural_of(noun) for noun in ("task", "query", "day", "batch", "tasks", "criterion")]
    ['tasks', 'queries', 'days', 'batches', 'tasks', 'criteria']
    """
    for ending, replacement in _PLURALS.items():
        if re.search(ending, noun):
            return re.sub(ending, replacement, noun)
    return f"{noun}s"


def percent(share: float | None) -> str:
    """Write a share, with a second decimal where one would round it to none or all.

    >>> percent(0.25), percent(0.0004)
    ('25.0%', '0.04%')
    """
    if share is None:
        return NOTHING
    return f"{100 * share:.{2 if 0 < share < 0.001 or 0.999 < share < 1 else 1}f}%"


def points(difference: float) -> str:
    """Write a difference of two shares in percentage points, with its sign."""
    return f"{100 * difference:+.1f}"


def points_apart(distance: float) -> str:
    """Write a distance between two shares.

    >>> points_apart(0.032)
    '3.2 points'
    """
    return f"{100 * distance:.1f} points"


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


SCRIPT = "judge-pipeline"


def command_line(*arguments: object) -> str:
    """Join the program and its arguments, with the quotes that the user's shell needs."""
    words = [*_program(), *map(str, arguments)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _program() -> list[str]:
    started_as = Path(sys.argv[0]) if sys.argv else Path()
    if started_as.stem == SCRIPT:
        # A shell gives a script that it found on the PATH its full path, which the user did not type.
        on_path = shutil.which(SCRIPT)
        return [SCRIPT if on_path and Path(on_path).parent == started_as.parent else str(started_as)]
    if started_as.parts[-2:] == ("pipeline", "__main__.py"):
        return [sys.orig_argv[0], "-m", "pipeline"]
    return ["python", "-m", "pipeline"]  # called from the user's own program


def relative_if_possible(path: Path, start: Path) -> str:
    """Write a path relative to a folder, so that the two can move together."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:  # they are on different drives, on Windows
        return str(path.absolute())


def as_typed(path: Path) -> Path:
    """Shorten a path as a user would type it: relative to the working directory, where it lies inside."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
