"""A corpus or a group as the analysis sees it: one settled code per rater and row, with design weights."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Ints, Mask, distinct, ones, weights_at
from pipeline.core.labels import OTHER, LabelTable, Reason, Strata
from pipeline.core.metric import Metrics
from pipeline.core.rubric import Rubric
from pipeline.stats.proportions import Proportion, proportion, sum_by

MAX_LISTED_IDS = 1000

MAX_COMPARED_GROUPS = 20
"""Up to this many groups, every pair is compared."""

MIN_GROUP_LABELS = 10
"""The fewest sampled human labels from which a group gets a figure."""

COMMON_PROMPT = 10
"""A request that repeats this many times as often as the others is a common prompt, whose rows are independent."""

MIN_EQUAL_REQUESTS = 10
"""With fewer requests than this, their having the same number of rows may be chance."""


class UnitIndex(NamedTuple):
    """The units that some rows make up, numbered from 0."""

    of_row: Ints
    first_rows: Ints
    sizes: Ints  # in rows

    @classmethod
    def of(cls, codes: Ints) -> UnitIndex:
        _, first_rows, of_row, sizes = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
        return cls(of_row, first_rows, sizes)

    def total(self, values: Floats | Mask) -> Floats:
        """Return each unit's sum of its rows' values."""
        return sum_by(self.of_row, values)


@dataclass(frozen=True)
class Ratings:
    """Every rater's labels on the same rows, under one rubric.

    A rater's labels are an array of codes. A code of 0 or more is a class, as its position in the rubric's
    vocabulary. A negative code is the reason why the row has no label.
    """

    table: LabelTable
    rubric: Rubric
    row_weights: Floats | None = None  # how many rows each row stands for, if the corpus is a stratified sample
    label_weights: Floats | None = None  # how many rows each human label stands for, if they were drawn by stratum
    heaviest: float = 1.0  # the largest label weight of any stratum
    picked_by: tuple[str, ...] = ()  # judges whose votes show that labels of unknown design were not drawn at random
    unweighable: bool = False  # whether those labels leave out too much for weights to make up for it
    bunched: bool = False  # whether labels of unknown design sit together, and so stand for no other rows
    positions: Ints | None = None  # each row's place in its file
    repeats: str | None = None  # how rows that repeat a request are taken: as `clusters`, or as `independent` draws

    @classmethod
    def of(cls, table: LabelTable, rubric: Rubric) -> Ratings:
        """Return the ratings of a whole corpus, sorted by id and weighted by its sampling design."""
        positions = table.by_id()
        table = table.take(positions)
        requests, repeats = table.requests, None
        if table.units:  # a unit's rows are one cluster, and it is units that may repeat a request
            units = UnitIndex.of(table.units.of_row.codes)
            requests = independent_draws(requests[units.first_rows])[0][units.of_row]
        elif not table.clustered:
            requests, repeats = independent_draws(requests)
        human_labels = table.human_labels
        ratings = cls(
            replace(table, requests=requests),
            rubric,
            row_weights=human_labels.row_weights,
            positions=positions,
            repeats=repeats,
        )
        return ratings.weighted(human_labels.strata)

    def weighted(self, strata: Strata | None) -> Ratings:
        """Return these ratings with the weights that a sample by these strata has."""
        if strata is None:
            return self
        rows_in_stratum = np.bincount(strata.codes, minlength=len(strata.sizes))
        row_weights = None
        if (strata.sizes != rows_in_stratum).any():
            weight_of_row = strata.sizes / np.maximum(rows_in_stratum, 1)
            row_weights = weight_of_row[strata.codes]

        labels_in_stratum = np.bincount(strata.codes[self.has_human_label], minlength=len(strata.sizes))
        weight_of_label = strata.sizes / np.maximum(labels_in_stratum, 1)
        return replace(
            self,
            table=replace(self.table, human_labels=replace(self.table.human_labels, strata=strata)),
            row_weights=row_weights,
            label_weights=weight_of_label[strata.codes],
            heaviest=float(weight_of_label.max()),
        )

    def take(self, rows: Ints) -> Ratings:
        """Return the ratings of some rows, which keep the weights that they have in the whole corpus."""
        return replace(
            self,
            table=self.table.take(rows),
            row_weights=weights_at(self.row_weights, rows),
            label_weights=weights_at(self.label_weights, rows),
            positions=None if self.positions is None else self.positions[rows],
        )

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self.table.ids)

    @cached_property
    def metrics(self) -> Metrics:
        return self.rubric.metrics_for(self.table.units.reduction if self.table.units else None)

    @cached_property
    def units(self) -> UnitIndex:
        """The units of these rows. Where the corpus has none, each row is its own."""
        return UnitIndex.of(self.table.units.of_row.codes if self.table.units else np.arange(self.n))

    @property
    def row_sizes(self) -> Floats:
        """How many rows of the population each row stands for."""
        return ones(self.n) if self.row_weights is None else self.row_weights

    @cached_property
    def human(self) -> Ints:
        """The codes of the human labels."""
        return self.table.human_labels.labels.settled()

    @cached_property
    def has_human_label(self) -> Mask:
        """Which rows have a human label."""
        return self.human >= 0

    @cached_property
    def undecided(self) -> Mask:
        """Which sampled rows have no label, as people could not settle on one or had no need to."""
        return np.isin(self.human, [Reason.TIE.code, Reason.UNDECIDED.code]) | self.skipped

    @cached_property
    def skipped(self) -> Mask:
        """Which rows have no label because their unit was settled without them."""
        return np.isin(self.human, [Reason.SKIPPED.code, Reason.UNIT_LABELLED.code])

    @cached_property
    def labelled_units(self) -> int:
        """The number of units in which people labelled some row, or which they settled."""
        return int((self.units.total(self.has_human_label | self.skipped) > 0).sum())

    @cached_property
    def sampled(self) -> Mask:
        """Which rows people looked at."""
        return self.has_human_label | self.undecided

    @cached_property
    def independent_requests(self) -> int:
        """The number of clusters. Rows that all answer one request can speak of no other, and each counts."""
        requests = len(distinct(self.table.requests))
        return requests if requests > 1 else self.n

    def seen_by(self, judge: str) -> Mask:
        """Return which human-labelled rows a judge, or its author, has learned from. They are no test of it."""
        return self.table.judges[judge].seen & self.has_human_label

    @property
    def human_name(self) -> str:
        """What the results call the human labels. Those that a model wrote are never called human."""
        return "human" if self.table.human_labels.kind == "people" else "reference"

    @cached_property
    def fully_labelled(self) -> bool:
        """Whether people looked at every row, and decided some."""
        return bool(self.sampled.all() and self.has_human_label.any())

    @property
    def has_known_design(self) -> bool:
        """Whether each row's chance of a human label is known, as declared, drawn or worked out from the votes."""
        human_labels = self.table.human_labels
        return human_labels.design != "unknown" or (human_labels.strata is not None and not self.bunched)

    @property
    def could_be_random(self) -> bool:
        """Whether the labels are a sample of unknown design, and nothing shows that it is not a random one."""
        is_a_sample = self.has_human_label.any() and not self.fully_labelled
        return bool(is_a_sample and not (self.has_known_design or self.picked_by or self.bunched))

    @cached_property
    def human_can_give(self) -> tuple[str, ...]:
        """The classes that the human labels tell apart. Yes-or-no labels have only the strict ones and `other`."""
        if self.within(self.human, [OTHER]).any():
            return (*self.rubric.positive, OTHER)
        return self.rubric.names

    @cached_property
    def judges(self) -> dict[str, Ints]:
        """Each judge's codes, with its repeats settled by majority."""
        return {name: labels.settled() for name, labels in self.table.judges.items()}

    @property
    def can_give(self) -> dict[str, tuple[str, ...]]:
        """The classes that each judge is able to give."""
        return {name: labels.can_give for name, labels in self.table.judges.items()}

    @cached_property
    def asked_throughout(self) -> dict[str, Ints]:
        """The codes of those judges that were asked about every row."""
        return {name: codes for name, codes in self.judges.items() if Reason.NOT_ASKED.code not in codes}

    def is_audited(self, class_name: str) -> bool:
        """Return whether counts of a class say anything of a judge. A tie is mostly two orders that disagreed."""
        return class_name not in (OTHER, *self.rubric.answer.ties)

    def within(self, codes: Ints, classes: Iterable[str]) -> Mask:
        """Return which of the codes are one of these classes."""
        found = np.zeros(codes.shape, bool)
        for name in classes:
            found |= codes == self.rubric.vocabulary.index(name)
        return found

    def positive(self, codes: Ints) -> Mask:
        """Return which of the codes are a strict class."""
        return self.within(codes, self.rubric.positive)

    def yes_or_no(self, codes: Ints) -> Ints:
        """Return 1 for a strict class, 0 for any other class, and -1 where there is no label."""
        return np.where(codes >= 0, self.positive(codes), -1)

    def count(self, codes: Ints, classes: Sequence[str]) -> dict[str, int]:
        """Return how often each of these classes occurs among the codes, in the rubric's order."""
        vocabulary = self.rubric.vocabulary
        counts = np.bincount(codes[codes >= 0], minlength=len(vocabulary))
        return {name: int(counts[code]) for code, name in enumerate(vocabulary) if name in classes}

    def share(self, hit: Mask, among: Mask, weights: Floats | None, alpha: float) -> Proportion:
        """Return the share of hits among some rows, at an effective size that allows for weights and clusters."""
        clusters = self.table.requests[among] if self.table.clustered else None
        return proportion(hit[among], weights_at(weights, among), clusters, alpha)

    def share_by_request(self, hit: Mask, among: Mask, weights: Floats | None, alpha: float) -> Proportion:
        """Return the same, with the rows that repeat a request as one cluster."""
        requests = self.table.requests[among]
        # Rows that all answer one request can speak of no other, and are independent draws for that one.
        has_clusters = 1 < len(distinct(requests)) < len(requests)
        return proportion(hit[among], weights_at(weights, among), requests if has_clusters else None, alpha)

    def cluster_effect(self, hit: Mask, among: Mask, weights: Floats | None, alpha: float) -> float:
        """Return the factor by which clusters raise the variance of a share, beyond what the weights do."""
        if not self.table.clustered:
            return 1.0
        unclustered = proportion(hit[among], weights_at(weights, among), clusters=None, alpha=alpha)
        clustered = self.share(hit, among, weights, alpha)
        return max(1.0, unclustered.size / clustered.size)

    def ids(self, where: Mask) -> list[str]:
        """Return the ids of these rows, up to as many as the results list."""
        return list(self.table.ids[where][:MAX_LISTED_IDS])


def independent_draws(requests: Ints) -> tuple[Ints, str | None]:
    """Return a key for each row that is equal where rows are not independent, and how repeats were taken.

    Repeats by design, such as five samples of each prompt, are clusters. Repeats in traffic, where many users say
    "hi", are independent draws.
    """
    _, counts = np.unique(requests, return_counts=True)
    if len(counts) in (1, len(requests)):
        return requests, None
    usual = _repeats_by_design(counts)
    largest_cluster = 1 if usual == 1 else COMMON_PROMPT * usual
    parts = np.where(counts > largest_cluster, -(-counts // usual), 1)

    # A request's rows are dealt out among its parts in turn. The first part keeps the key, and so its pairing.
    in_order = np.argsort(requests, kind="stable")
    turn = np.arange(len(requests)) - np.repeat(np.cumsum(counts) - counts, counts)
    keys = requests.astype(np.int64)
    keys[in_order] += (turn % np.repeat(parts, counts)) << 32
    return keys, "independent" if usual == 1 else "clusters"


def _repeats_by_design(counts: Ints) -> int:
    """Return how many rows a request has by design, or 1 where repeats look like traffic.

    They are by design where most requests repeat, or where most rows are in requests with one same number of rows.
    """
    sizes, requests = np.unique(counts, return_counts=True)
    rows = np.where(requests >= MIN_EQUAL_REQUESTS, sizes * requests, 0)
    if 2 * rows.max() > counts.sum() and sizes[rows.argmax()] > 1:
        return int(sizes[rows.argmax()])
    return int(np.sort(counts)[(len(counts) - 1) // 2])
