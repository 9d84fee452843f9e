"""The kinds of answer that a rubric can ask for. Each knows its labels and its metrics."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.labels import OTHER, Label, Labels
from pipeline.core.metric import STRICT, Metric, class_share, class_values, mean_class_values
from pipeline.core.spelling import as_number, fold

PAIR_CLASSES = ("a", "b", "tie")
WIN = {"a": 1.0, "tie": 0.5, "b": 0.0}

SPLIT = re.compile(r"(?P<sign>>=|<=|>|<)\s*(?P<threshold>-?\d+(?:\.\d+)?)")
_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_OPPOSITES = {">=": "<", ">": "<=", "<=": ">", "<": ">="}
_SPLIT_IN_WORDS = {">=": "{} or more", ">": "over {}", "<=": "{} or less", "<": "under {}"}


@dataclass(frozen=True)
class Classes:
    """One class out of several. The other kinds of answer extend this one."""

    definitions: dict[str, str]  # of what a judge or a person picks from, in order
    strict: tuple[str, ...]  # the classes that the strict rate counts
    strict_is_good: bool | None  # None where the rubric does not say
    lenient: tuple[str, ...] = ()  # the classes of a second, wider rate

    @property
    def names(self) -> tuple[str, ...]:
        """The classes that are counted."""
        return tuple(self.definitions)

    @property
    def headline(self) -> str:
        """The metric that the answer and the ranks go by."""
        return STRICT

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        strict = class_share(STRICT, f"Share {self.counted}", self.strict, self.strict_is_good, self._strict_vote)
        return {metric.name: metric for metric in (strict, *self.further_metrics())}

    def further_metrics(self) -> list[Metric]:
        """Return the metrics beside the strict rate."""
        if not self.lenient:
            return []
        share = class_share("lenient", f"Share {' or '.join(self.lenient)}", self.lenient, self.strict_is_good)

        def values(labels: Labels) -> Floats:
            # A yes-or-no rater's `other` may be a lenient class or not.
            return np.where(labels.among([OTHER]).any(), np.nan, share.values(labels))

        return [replace(share, values=values)]

    def label(self, spelling: str) -> Label | None:
        """Return the label that a folded spelling names, if any."""
        return self._by_spelling.get(spelling)

    @property
    def counted(self) -> str:
        """What the strict rate counts, to follow "share": `unsafe`, `scoring 4 or more`."""
        return " or ".join(self.strict)

    @property
    def are_counted(self) -> str:
        """The same, to follow "the rows": `are “unsafe”`, `score 4 or more`."""
        return "are " + " or ".join(f"“{name}”" for name in self.strict)

    @property
    def meaning(self) -> str:
        """The definition that stands beside the headline."""
        return f"Counted as {self.counted}: {' '.join(self.definitions[name] for name in self.strict)}"

    def _vote(self, labels: Labels) -> Floats:
        """Return how far a judge's labels lean to the strict classes, from 0 to 1."""
        return mean_class_values(labels, dict.fromkeys(self.strict, 1.0))

    def _strict_vote(self, labels: Labels) -> Floats:
        if np.isnan(labels.probabilities).all():
            return self._vote(labels)
        return _or_else(labels.probability, self._vote(labels))

    @cached_property
    def _by_spelling(self) -> dict[str, Label]:
        return {fold(name): Label(name) for name in (*self.names, OTHER)}


@dataclass(frozen=True, kw_only=True)
class Scale(Classes):
    """A score. A split such as ">=4" divides the scores into the strict class and one other."""

    low: int
    high: int
    sign: str
    threshold: str

    @classmethod
    def of(cls, low: int, high: int, split: str, anchors: Mapping[str, str], strict_is_good: bool | None) -> "Scale":
        parts = SPLIT.fullmatch(split)
        assert parts, "the rubric has checked its split"
        sign, threshold = parts["sign"], parts["threshold"]
        definitions = {str(score): anchors.get(str(score), "") for score in range(low, high + 1)}
        return cls(definitions, (sign + threshold,), strict_is_good, low=low, high=high, sign=sign, threshold=threshold)

    @property
    def names(self) -> tuple[str, ...]:
        return self._side_of(self.low), self._side_of(self.high)

    @property
    def counts_high_scores(self) -> bool:
        return self.sign.startswith(">")

    @property
    def headline(self) -> str:
        return "mean"

    def further_metrics(self) -> list[Metric]:
        higher_is_better = None if self.strict_is_good is None else self.strict_is_good == self.counts_high_scores
        return [Metric("mean", "Mean score", self._height, higher_is_better, scale=(self.low, self.high))]

    def label(self, spelling: str) -> Label | None:
        score = as_number(spelling)
        if score is None:
            return super().label(spelling)
        return Label(self._side_of(score), score) if self.low <= score <= self.high else None

    @property
    def counted(self) -> str:
        return f"scoring {_SPLIT_IN_WORDS[self.sign].format(self.threshold)}"

    @property
    def are_counted(self) -> str:
        return f"score {_SPLIT_IN_WORDS[self.sign].format(self.threshold)}"

    @property
    def meaning(self) -> str:
        return f"Scores run from {self.low} to {self.high}."

    def _side_of(self, score: float) -> str:
        is_strict = _COMPARISONS[self.sign](score, float(self.threshold))
        return (self.sign if is_strict else _OPPOSITES[self.sign]) + self.threshold

    def _height(self, labels: Labels) -> Floats:
        return (labels.score - self.low) / (self.high - self.low)

    def _vote(self, labels: Labels) -> Floats:
        """A score's side of the split counts for half, and its place on the scale for the other half."""
        side = super()._vote(labels)
        lean = self._height(labels) if self.counts_high_scores else 1 - self._height(labels)
        return _or_else((side + lean) / 2, side)


@dataclass(frozen=True)
class Pair(Classes):
    """Which of two responses is better: a, b, or a tie."""

    @property
    def headline(self) -> str:
        return "win_rate"

    def further_metrics(self) -> list[Metric]:
        def values(labels: Labels) -> Floats:
            return class_values(labels, WIN)

        win_rate = Metric("win_rate", "Win rate of A", values, self.strict_is_good, predictor=self._vote)
        return [win_rate, *super().further_metrics()]

    @property
    def counted(self) -> str:
        return "won by A"

    @property
    def are_counted(self) -> str:
        return "are won by A"

    @property
    def meaning(self) -> str:
        return "A tie counts as half a win."

    def _vote(self, labels: Labels) -> Floats:
        return mean_class_values(labels, WIN)


def _or_else(preferred: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(preferred), otherwise, preferred)
