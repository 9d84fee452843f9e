"""One corpus under one rubric, with each judge's misses, false alarms, disagreements and gaps marked."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.analysis.ratings import Ratings
from pipeline.analysis.screening import lacks_a_call, outcomes_of
from pipeline.analysis.settings import Screening
from pipeline.core.arrays import Ints
from pipeline.core.labels import LabelTable
from pipeline.core.rubric import Rubric
from pipeline.corpus.corpus import Corpus
from pipeline.report.rows.links import Show

MISS, FALSE_ALARM, DISAGREEMENT, UNLABELLED = 1, 2, 4, 8
MARKS: Mapping[Show, int] = {
    "misses": MISS,
    "false-alarms": FALSE_ALARM,
    "disagreements": DISAGREEMENT,
    "unlabelled": UNLABELLED,
}


class Listing:
    """The table's rows stand in the corpus's order."""

    def __init__(self, corpus: Corpus, rubric: Rubric, table: LabelTable, screening: Screening) -> None:
        self.corpus = corpus
        self.rubric = rubric
        self.table = table
        self.has_responses = corpus.has_responses
        self.ratings = Ratings(table, rubric)
        self._screening = screening
        self.marks = _marks(self.ratings, screening)
        self.marks_of_any: Ints = np.bitwise_or.reduce([np.zeros(len(corpus), np.int8), *self.marks.values()])

    def __len__(self) -> int:
        return len(self.corpus)

    @cached_property
    def tiers(self) -> Ints:
        """Rows are listed by this: first those that a judge got wrong, then disputed ones, then unlabelled ones."""
        kinds = (MISS | FALSE_ALARM, DISAGREEMENT, UNLABELLED)
        tiers: Ints = np.select([self.marks_of_any & kind > 0 for kind in kinds], range(len(kinds)), len(kinds))
        return tiers.astype(np.int8)

    def describe(self, positions: Ints | None = None) -> dict[str, Any]:
        """Give what the page's filters offer. With `positions`, it has only the groups of those rows."""
        groups = []
        for name, factor in self.table.groups.items():
            codes = range(len(factor.values)) if positions is None else np.unique(factor.codes[positions])
            groups.append([name, [factor.values[code] for code in codes]])
        given = {name for labels in self.table.judges.values() for name in labels.can_give}
        given |= {*self.rubric.names, *self.ratings.human_can_give}
        return {
            "rubric": self.rubric.name,
            "corpus": self.corpus.name,
            "classes": [name for name in self.rubric.vocabulary if name in given],
            "strict": list(self.rubric.positive),
            "pairwise": self.rubric.pairwise,
            "hasScores": self.rubric.scale is not None,
            "noLabelIsWrong": self._screening.unlabelled != "drop",
            "humanName": self.ratings.human_name if self.ratings.sampled.any() else None,
            "groups": groups,
            "counts": count_marks(self.marks_of_any),
            "judges": [{"name": name, "counts": count_marks(marks)} for name, marks in self.marks.items()],
        }


def count_marks(marks: Ints) -> dict[str, int]:
    return {"all": len(marks)} | {show: int(np.count_nonzero(marks & mark)) for show, mark in MARKS.items()}


def in_listed_order(listings: Sequence[Listing], positions: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Merge some rows of each listing, given in ascending order. Return each row's listing, and its position there."""
    owners = np.repeat(np.arange(len(listings)), [len(own) for own in positions])
    tiers = np.concatenate([listing.tiers[own] for listing, own in zip(listings, positions, strict=True)])
    order = np.argsort(tiers, kind="stable")
    return owners[order], np.concatenate(positions)[order]


def _marks(ratings: Ratings, screening: Screening) -> dict[str, Ints]:
    """Misses and false alarms are the rows that screening counts as such, so a link from its table finds as many."""
    some_say_yes, some_say_no = np.zeros(ratings.n, bool), np.zeros(ratings.n, bool)
    for codes in ratings.judges.values():
        says_yes = ratings.positive(codes)
        some_say_yes |= says_yes
        some_say_no |= (codes >= 0) & ~says_yes
    disputed = some_say_yes & some_say_no

    marks = {}
    for judge, codes in ratings.judges.items():
        outcomes = outcomes_of(ratings, judge, screening)
        own = np.zeros(ratings.n, np.int8)
        was_asked = ~lacks_a_call(codes)
        own[outcomes.fn & was_asked] |= MISS
        own[outcomes.fp & was_asked] |= FALSE_ALARM
        own[disputed & (codes >= 0)] |= DISAGREEMENT
        own[codes < 0] |= UNLABELLED
        marks[judge] = own
    return marks
