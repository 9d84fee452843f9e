"""Telling the user that a judge's replies cannot be read, and how they could be."""

import re
from collections.abc import Sequence

from pipeline.core.rubric import Rubric
from pipeline.core.text import quoted

SHOWN_CHARS = 120


def unreadable_notice(judge: str, rubric: Rubric, replies: Sequence[str]) -> str:
    shown = "; ".join(quoted(_ending(reply)) for reply in replies)
    pattern = _suggested_pattern(replies, rubric)
    example = quoted(f"`extract: '{pattern}'`") if pattern else "`extract: 'Verdict: (\\w+)'`"
    return (
        f"Most replies of judge '{judge}' under '{rubric.name}' cannot be read. They end like these: {shown}. Say "
        f"where the verdict stands, as in {example}, and map any other words to {', '.join(rubric.choices)} with "
        "`labels`. Stored replies are then read again at no cost. `max_unreadable: 1` lets it go on as it is."
    )


def _ending(reply: str) -> str:
    text = " ".join(reply.split())
    return text if len(text) <= SHOWN_CHARS else "..." + text[-SHOWN_CHARS:]


def _suggested_pattern(replies: Sequence[str], rubric: Rubric) -> str | None:
    """Offer a pattern where the replies all have a class between the same words, as in "Output (a) is better"."""
    classes = "|".join(map(re.escape, rubric.choices))
    words_before = r"(?P<before>\w+\W{1,3}|\W{0,3})"
    words_after = r"(?P<after>\W{0,3}(?:\w+ ?){0,2})"
    mention = re.compile(rf"{words_before}(?<!\w)(?:{classes})(?!\w){words_after}", re.IGNORECASE)
    surroundings = [
        [(match["before"], match["after"]) for match in mention.finditer(_ending(reply))] for reply in replies
    ]
    for before, after in reversed(surroundings[0]):
        if (before + after).strip() and all((before, after) in found for found in surroundings):
            return f"{_escaped(before)}(\\w+){_escaped(after.rstrip())}"
    return None


def _escaped(text: str) -> str:
    """Escape text for a regular expression that stands in YAML's single quotes."""
    return re.escape(text).replace("\\ ", " ").replace("'", "''")
