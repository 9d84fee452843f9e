"""The human labels that a judge may learn from, and the split by request that keeps its test apart from them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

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
class Lessons:
    """The human labels of one corpus under one rubric."""

    corpus: Corpus
    rubric: Rubric
    table: LabelTable  # with the human labels and no judge's
    store: Store
    tuning: Mask | None = None  # the tuning half, once `tune` has split the rows
    tuning_only: bool = False  # whether the test half is out of bounds even for a cross-fitted judge
    without_limit: Callable[[], "Lessons"] | None = None  # None where `limit` left no row out

    @cached_property
    def of_all_rows(self) -> "Lessons":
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
