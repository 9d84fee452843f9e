"""Finding the human-labelled rows that a judge, or its author, has learned from. They are no test of that judge."""

import re
from functools import cache

import numpy as np

from pipeline.core.arrays import Mask
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric, load_rubric
from pipeline.core.settings import built_in, bundled
from pipeline.judges.base import Judge, Task
from pipeline.judges.lessons import requests_of

# Texts are compared by their letters and digits alone, so that quoting and wrapping make no difference.
_NOT_LETTERS = re.compile(r"\\[nrt]|[\W_]+")
WINDOW = 40
ENOUGH_WINDOWS = 3  # they overlap by half, so any part of 100 letters has this many
SHORTEST_ALONE = 15  # a shorter response may stand in a text by chance, and counts only beside its request


def rows_learned_from(judge: Judge, task: Task) -> Mask:
    """Return the human-labelled rows that share a request with one that the judge was shown or was tuned on."""
    own = task.own_labels
    labelled = own.labels.labelled
    if not labelled.any():
        return labelled
    requests = requests_of(task.corpus)
    pasted = requests[_pasted_rows(judge.own_text(task), task)]
    seen = np.isin(requests, [*judge.requests_shown(task), *pasted])
    if own.tuning is not None and judge.can_be_tuned:
        seen |= own.tuning
    return seen & labelled


def own_words(rubric: Rubric) -> str:
    """Give what a user wrote into a rubric."""
    return "\n".join(text for text in _texts_of(rubric) if text not in _built_in_texts())


def _texts_of(rubric: Rubric) -> list[str]:
    return [rubric.task, rubric.boundary or "", *rubric.classes.values()]


@cache
def _built_in_texts() -> set[str]:
    return {"", *(text for name in built_in("rubrics") for text in _texts_of(load_rubric(name, bundled("rubrics"))))}


def _pasted_rows(own_text: str, task: Task) -> list[int]:
    text = _letters(own_text)
    if not text:
        return []
    windows = {text[start : start + WINDOW] for start in range(len(text) - WINDOW + 1)}
    rows = task.corpus.rows(task.own_labels.labels.labelled)
    return [position for position, row in rows if _stands_in(row, text, windows)]


def _stands_in(row: Row, text: str, windows: set[str]) -> bool:
    for response in map(_letters, {row.whole_response, row.response or "", row.response_b or ""}):
        if response and response in text:
            request = _letters(row.prompt)
            if len(response) >= SHORTEST_ALONE or (request and request[:WINDOW] in text):
                return True
        # Long responses are often pasted in part. One stock phrase that many responses have is no such part.
        pieces = [response[start : start + WINDOW] for start in range(0, len(response) - WINDOW + 1, WINDOW // 2)]
        found = sum(piece in windows for piece in pieces)
        if found >= ENOUGH_WINDOWS or 2 * found > len(pieces):
            return True
    return False


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()
