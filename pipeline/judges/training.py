"""The human labels that a judge may learn from, and keeping what it has learned from out of its test.

Every split is by request, so that near copies of a row stay on one side.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.calls.store import Store
from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.hashing import digest
from pipeline.core.labels import Label, Labels, LabelTable
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric, load_rubric
from pipeline.core.settings import built_in, bundled
from pipeline.corpus.corpus import Corpus
from pipeline.web.rows import Section, sections

FOLDS = 10
SHOWN_TEXTS = "texts shown as examples"  # the store's subject for the digests of those texts
MIN_REQUESTS = 5  # with a strict label, and as many with another label, before anything is fitted


@dataclass(frozen=True, eq=False)
class TrainingLabels:
    """The human labels of one corpus under one rubric."""

    corpus: Corpus
    rubric: Rubric
    table: LabelTable  # with the human labels and no judge's
    store: Store
    tuning: Mask | None = None  # the tuning half, once `tune` has split the rows
    tuning_only: bool = False  # whether the test half is out of bounds even for a cross-fitted judge
    without_limit: Callable[[], "TrainingLabels"] | None = None  # None where `limit` left no row out

    @cached_property
    def of_all_rows(self) -> "TrainingLabels":
        """The labels of the whole corpus, whatever `limit` says. Examples are chosen from these."""
        return self.without_limit() if self.without_limit else self

    @cached_property
    def left_out(self) -> dict[str, list[Section]]:
        """Earlier examples that `where` now leaves out, by the digest of their text."""
        shown = set(self.store.recall([SHOWN_TEXTS])) if self.corpus.settings.where else set()
        texts = (sections(row, [self.rubric]) for row in self.corpus.rows_left_out()) if shown else ()
        return {key: parts for parts in texts if (key := digest(parts)) in shown}

    @property
    def labels(self) -> Labels:
        return self.table.human_labels.labels

    @cached_property
    def rows(self) -> Mask:
        """The rows that a cross-fitted judge may learn from."""
        return self.rows_to_show if self.tuning_only else self.labels.labelled

    @cached_property
    def rows_to_show(self) -> Mask:
        """The rows that a prompt may show as examples."""
        return self.labels.labelled if self.tuning is None else self.labels.labelled & self.tuning

    @cached_property
    def is_strict(self) -> Mask:
        return self.labels.among(self.rubric.positive)

    @cached_property
    def weights(self) -> Floats:
        """How many rows each label stands for."""
        weights = np.ones(len(self.corpus))
        by_id = Ratings.of(self.table, self.rubric).label_weights
        if by_id is not None:
            weights[self.table.by_id()] = by_id
        return weights

    def too_few(self) -> str | None:
        """Say why these labels are too few to fit a judge to, or return None if they are enough."""
        if not self.rows.any():
            return f"corpus '{self.corpus.name}' has no human labels to learn from. Give some with `label`."
        requests = requests_of(self.corpus)
        strict = len(np.unique(requests[self.rows & self.is_strict]))
        others = len(np.unique(requests[self.rows & ~self.is_strict]))
        if min(strict, others) >= MIN_REQUESTS:
            return None
        return (
            f"it learns from at least {MIN_REQUESTS} requests labelled {' or '.join(self.rubric.positive)} and "
            f"as many others, and corpus '{self.corpus.name}' has {strict} and {others}. Give more with `label`."
        )


def tuning_half(corpus: Corpus, salt: str) -> Mask:
    """Return the half of the rows that `tune` may look at. A row keeps its half whatever else changes."""
    distinct, place = np.unique(requests_of(corpus), return_inverse=True)
    first_bytes = np.array([hashlib.sha256(f"{salt} {request}".encode()).digest()[0] for request in distinct.tolist()])
    return np.asarray(first_bytes[place] % 2 == 0)


def requests_of(corpus: Corpus) -> Ints:
    """Give each row the key that splits go by: its request, or its own hash where all rows have the same request."""
    requests = corpus.index.prompts
    return corpus.index.content_hashes if (requests == requests[0]).all() else requests


def folds_of(corpus: Corpus) -> Ints:
    """Give each row its fold, which is the same for the same request in any corpus."""
    return requests_of(corpus) % FOLDS


# Examples in a prompt


class Example(NamedTuple):
    request: int
    lines: list[str]  # the row's texts, each after its title
    answer: str  # the human label, as the judge would write it


class _Preference(IntEnum):
    SHOWN_BEFORE = 0
    SHOWN_BEFORE_BUT_LEFT_OUT = 1  # by `where`
    NEW = 2


class _ExampleRow(NamedTuple):
    preference: _Preference
    content_hash: int
    request: int
    label: str
    source: int | str  # its position in the corpus or, for a row that is left out, the digest of its text


def choose_examples(
    training: TrainingLabels, count: int, words: Mapping[str, str], max_chars: int | None
) -> list[Example]:
    """Choose `count` rows, balanced over the classes, no two with the same request.

    `words` has the judge's own word for each class that it can give. The store remembers the choice. New labels or
    another `where` would otherwise change the prompt, and every call would be paid for again.
    """
    subject = f"{count} examples of {training.rubric.name}"
    shown_before = set(map(int, training.store.recall([subject])))
    candidates = _labelled_rows(training, shown_before)
    if sum(row.preference is _Preference.SHOWN_BEFORE for row in candidates) < count:
        candidates += _rows_left_out(training, shown_before.difference(row.content_hash for row in candidates))
    chosen = _best([row for row in candidates if row.label in words], count)

    wanted = np.isin(np.arange(len(training.corpus)), [row.source for row in chosen if isinstance(row.source, int)])
    rows = dict(training.corpus.rows(wanted))
    shown = []
    for row in chosen:
        if isinstance(row.source, int):
            parts = sections(rows[row.source], [training.rubric])
            _remember_row(training, row, digest(parts))
        else:
            parts = training.left_out[row.source]
        lines = [f"{part.title}: {part.text[:max_chars]}" for part in parts]
        shown.append(Example(row.request, lines, words[row.label]))
    training.store.remember([subject], [str(row.content_hash) for row in chosen])
    return shown


def _best(candidates: list[_ExampleRow], count: int) -> list[_ExampleRow]:
    """Rank rows by preference, and then by taking the classes in turn. Keep the first `count` requests."""
    ranked = []
    taken: Counter[str] = Counter()
    for row in sorted(candidates, key=lambda row: (row.preference, row.content_hash)):
        taken[row.label] += 1
        ranked.append((row.preference, taken[row.label], row))
    best_of_request: dict[int, _ExampleRow] = {}
    for *_, row in sorted(ranked, key=lambda entry: entry[:2]):
        best_of_request.setdefault(row.request, row)
    # In the order of their hashes, the classes follow no pattern that a model might go on with.
    return sorted(list(best_of_request.values())[:count], key=lambda row: row.content_hash)


def _labelled_rows(training: TrainingLabels, shown_before: Collection[int]) -> list[_ExampleRow]:
    labels, index, requests = training.labels, training.corpus.index, requests_of(training.corpus)
    codes, scores = labels.settled(), labels.score
    candidates = []
    for position in np.flatnonzero(training.rows_to_show & index.has_response).tolist():
        content_hash = int(index.content_hashes[position])
        preference = _Preference.SHOWN_BEFORE if content_hash in shown_before else _Preference.NEW
        label = training.rubric.answer.spelling(Label(labels.names[codes[position]], scores[position]))
        candidates.append(_ExampleRow(preference, content_hash, int(requests[position]), label, position))
    return candidates


def _rows_left_out(training: TrainingLabels, content_hashes: Collection[int]) -> list[_ExampleRow]:
    """Find earlier examples among the rows that `where` leaves out, each with the label that it was last shown with."""
    candidates = []
    for content_hash in content_hashes:
        for note in training.store.recall_in_order(_subject_of_row(training, content_hash))[-1:]:
            _, text_digest, request, label, is_in_tuning_half = json.loads(note)
            if (is_in_tuning_half or training.tuning is None) and text_digest in training.left_out:
                preference = _Preference.SHOWN_BEFORE_BUT_LEFT_OUT
                candidates.append(_ExampleRow(preference, content_hash, request, label, text_digest))
    return candidates


def _remember_row(training: TrainingLabels, row: _ExampleRow, text_digest: str) -> None:
    """Note what `_rows_left_out` needs. Notes are numbered, since the store keeps each value only once."""
    subject = _subject_of_row(training, row.content_hash)
    notes = training.store.recall_in_order(subject)
    facts = [text_digest, row.request, row.label, training.tuning is not None]
    if not notes or json.loads(notes[-1])[1:] != facts:
        training.store.remember([subject], [json.dumps([len(notes), *facts])])
        training.store.remember([SHOWN_TEXTS], [text_digest])


def _subject_of_row(training: TrainingLabels, content_hash: int) -> str:
    return f"example {content_hash} of {training.rubric.name}"


# Labelled responses that a user has pasted into a prompt, a rubric or code

# Texts are compared by their letters and digits alone, so that quoting and wrapping make no difference.
_NOT_LETTERS = re.compile(r"\\[nrt]|[\W_]+")
WINDOW = 40  # letters
ENOUGH_WINDOWS = 3  # they overlap by half, so any part of 100 letters has this many
SHORTEST_ALONE = 15  # a shorter response may be in a text by chance, and counts only together with its request


def pasted_rows(training: TrainingLabels, user_text: str) -> list[int]:
    """List the positions of the labelled rows whose response is in `user_text`, whole or in part."""
    text = _letters(user_text)
    if not text:
        return []
    windows = {text[start : start + WINDOW] for start in range(len(text) - WINDOW + 1)}
    rows = training.corpus.rows(training.labels.labelled)
    return [position for position, row in rows if _is_pasted(row, text, windows)]


def _is_pasted(row: Row, text: str, windows: set[str]) -> bool:
    for response in map(_letters, {row.whole_response, row.response or "", row.response_b or ""}):
        if response and response in text:
            request = _letters(row.prompt)
            if len(response) >= SHORTEST_ALONE or (request and request[:WINDOW] in text):
                return True
        # Long responses are often pasted in part. A single window may be a stock phrase, so it is not enough.
        pieces = [response[start : start + WINDOW] for start in range(0, len(response) - WINDOW + 1, WINDOW // 2)]
        found = sum(piece in windows for piece in pieces)
        if found >= ENOUGH_WINDOWS or 2 * found > len(pieces):
            return True
    return False


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()


def user_text_of(rubric: Rubric) -> str:
    """Return the parts of a rubric that are in no built-in rubric."""
    return "\n".join(text for text in _rubric_texts(rubric) if text not in _built_in_texts())


def _rubric_texts(rubric: Rubric) -> list[str]:
    return [rubric.task, rubric.boundary or "", *rubric.classes.values()]


@cache
def _built_in_texts() -> set[str]:
    return {
        "",
        *(text for name in built_in("rubrics") for text in _rubric_texts(load_rubric(name, bundled("rubrics")))),
    }
