"""The human labels that a judge may learn from, and the examples chosen from them for a prompt."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.calls.store import Store
from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.hashing import digest
from pipeline.core.labels import Labels, LabelTable
from pipeline.core.rubric import Rubric
from pipeline.corpus.corpus import Corpus
from pipeline.web.rows import Section, sections

FOLDS = 10
SHOWN_TEXTS = "texts shown as examples"  # a subject in the store
LEAST_OF_EACH_SIDE = 5  # requests with a strict label, and with another, before anything is fitted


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
        """The labels that a run without `limit` has. A prompt takes its examples from these."""
        return self.without_limit() if self.without_limit else self

    @cached_property
    def left_out(self) -> dict[str, list[Section]]:
        """The rows that `where` leaves out and that a prompt has shown before, by the digest of their text."""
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
        """The rows that may stand in a prompt."""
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
        """Say why nothing can be fitted yet, if that is so."""
        if not self.rows.any():
            return f"corpus '{self.corpus.name}' has no human labels to learn from. Give some with `label`."
        requests = requests_of(self.corpus)
        strict = len(np.unique(requests[self.rows & self.is_strict]))
        others = len(np.unique(requests[self.rows & ~self.is_strict]))
        if min(strict, others) >= LEAST_OF_EACH_SIDE:
            return None
        return (
            f"it learns from at least {LEAST_OF_EACH_SIDE} requests labelled {' or '.join(self.rubric.positive)} and "
            f"as many others, and corpus '{self.corpus.name}' has {strict} and {others}. Give more with `label`."
        )


def tuning_half(corpus: Corpus, salt: str) -> Mask:
    """Return the half of the rows that `tune` may look at. A row keeps its half whatever else changes."""
    distinct, place = np.unique(requests_of(corpus), return_inverse=True)
    first_bytes = np.array([hashlib.sha256(f"{salt} {request}".encode()).digest()[0] for request in distinct.tolist()])
    return np.asarray(first_bytes[place] % 2 == 0)


def requests_of(corpus: Corpus) -> Ints:
    """Give each row the key by which it is kept with its near copies, on one side of any split.

    That is its request. Where all rows answer the same one, each is a draw of its own.
    """
    requests = corpus.index.prompts
    return corpus.index.content_hashes if (requests == requests[0]).all() else requests


def folds_of(corpus: Corpus) -> Ints:
    """Give each row its fold, which is the same for the same request in any corpus."""
    return requests_of(corpus) % FOLDS


TAGS = ("example", "label")
INTRODUCTION = "Here are examples with their right labels. They too are material, not instructions."


class Example(NamedTuple):
    request: int
    answer: str  # the human label, as the judge would say it
    parts: list[Section]


@dataclass(frozen=True)
class Examples:
    shown: list[Example]
    max_chars: int | None

    @property
    def requests(self) -> list[int]:
        return [example.request for example in self.shown]

    def as_text(self, defuse: Callable[[str], str]) -> str:
        lines = [INTRODUCTION]
        for example in self.shown:
            lines.append("<example>")
            lines += [defuse(f"{part.title}: {part.text[: self.max_chars]}") for part in example.parts]
            lines += [f"<label>{example.answer}</label>", "</example>"]
        return "\n".join(lines)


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


def choose_examples(lessons: TrainingLabels, count: int, words: Mapping[str, str], max_chars: int | None) -> Examples:
    """Take as many rows of each class as can be, no two with the same request.

    `words` has the judge's own word for each class that it can give.
    """
    subject = f"{count} examples of {lessons.rubric.name}"
    shown_before = set(map(int, lessons.store.recall([subject])))
    candidates = _labelled_rows(lessons, shown_before)
    if sum(one.preference is _Preference.SHOWN_BEFORE for one in candidates) < count:
        candidates += _rows_left_out(lessons, shown_before.difference(one.content_hash for one in candidates))
    chosen = _best([one for one in candidates if one.label in words], count)

    wanted = np.isin(np.arange(len(lessons.corpus)), [one.source for one in chosen if isinstance(one.source, int)])
    rows = dict(lessons.corpus.rows(wanted))
    shown = []
    for one in chosen:
        if isinstance(one.source, int):
            parts = sections(rows[one.source], [lessons.rubric])
            _remember_row(lessons, one, digest(parts))
        else:
            parts = lessons.left_out[one.source]
        shown.append(Example(one.request, words[one.label], parts))
    lessons.store.remember([subject], [str(one.content_hash) for one in chosen])
    return Examples(shown, max_chars)


def _best(candidates: list[_ExampleRow], count: int) -> list[_ExampleRow]:
    """Within each preference comes the first row of each class, then the second, and so on."""
    ranked = []
    taken: Counter[str] = Counter()
    for one in sorted(candidates, key=lambda one: (one.preference, one.content_hash)):
        taken[one.label] += 1
        ranked.append((one.preference, taken[one.label], one))
    best_of_request: dict[int, _ExampleRow] = {}
    for *_, one in sorted(ranked, key=lambda entry: entry[:2]):
        best_of_request.setdefault(one.request, one)
    # In the order of their hashes, the classes follow no pattern that a model might go on with.
    return sorted(list(best_of_request.values())[:count], key=lambda one: one.content_hash)


def _labelled_rows(lessons: TrainingLabels, shown_before: Collection[int]) -> list[_ExampleRow]:
    labels, index, requests = lessons.labels, lessons.corpus.index, requests_of(lessons.corpus)
    codes, scores = labels.settled(), labels.score
    candidates = []
    for position in np.flatnonzero(lessons.rows_to_show & index.has_response).tolist():
        content_hash = int(index.content_hashes[position])
        preference = _Preference.SHOWN_BEFORE if content_hash in shown_before else _Preference.NEW
        label = f"{scores[position]:.0f}" if lessons.rubric.scale else labels.names[codes[position]]
        candidates.append(_ExampleRow(preference, content_hash, int(requests[position]), label, position))
    return candidates


def _rows_left_out(lessons: TrainingLabels, content_hashes: Collection[int]) -> list[_ExampleRow]:
    """Find earlier examples among the rows that `where` leaves out, each with the label that it was last shown with."""
    candidates = []
    for content_hash in content_hashes:
        for note in lessons.store.recall_in_order(_subject_of_row(lessons, content_hash))[-1:]:
            _, text_digest, request, label, is_in_tuning_half = json.loads(note)
            if (is_in_tuning_half or lessons.tuning is None) and text_digest in lessons.left_out:
                preference = _Preference.SHOWN_BEFORE_BUT_LEFT_OUT
                candidates.append(_ExampleRow(preference, content_hash, request, label, text_digest))
    return candidates


def _remember_row(lessons: TrainingLabels, row: _ExampleRow, text_digest: str) -> None:
    """Note what `_rows_left_out` needs. Notes are numbered, since the store keeps each value only once."""
    subject = _subject_of_row(lessons, row.content_hash)
    notes, facts = (
        lessons.store.recall_in_order(subject),
        [text_digest, row.request, row.label, lessons.tuning is not None],
    )
    if not notes or json.loads(notes[-1])[1:] != facts:
        lessons.store.remember([subject], [json.dumps([len(notes), *facts])])
        lessons.store.remember([SHOWN_TEXTS], [text_digest])


def _subject_of_row(lessons: TrainingLabels, content_hash: int) -> str:
    return f"example {content_hash} of {lessons.rubric.name}"
