"""The kinds of answer that a rubric can ask for. Each knows its labels, its metrics and how judges vote on it."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from pipeline.core.arrays import Floats, Ints, Mask
from pipeline.core.labels import OTHER, Label, Labels, Reason
from pipeline.core.metric import STRICT, Metric, class_share, class_values, mean_class_values, unless_yes_or_no
from pipeline.core.spelling import as_number, fold

OTHER_DEFINITION = "None of the others."
PAIR_CLASSES = ("a", "b", "tie")
WIN = {"a": 1.0, "tie": 0.5, "b": 0.0}

SPLIT = re.compile(r"(?P<sign>>=|<=|>|<)\s*(?P<threshold>-?\d+(?:\.\d+)?)")
_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_OPPOSITES = {">=": "<", ">": "<=", "<=": ">", "<": ">="}
_SPLIT_IN_WORDS = {">=": "{} or more", ">": "over {}", "<=": "{} or less", "<": "under {}"}


class Terms(NamedTuple):
    """What the parts of a judge's test are called."""

    positives: str = "positives"
    negatives: str = "negatives"
    recall: str = "recall"
    specificity: str = "specificity"
    misses: str = "misses"
    false_alarms: str = "false alarms"
    others: str = "others"  # the negatives, in a sentence that has just named the positives


@dataclass(frozen=True)
class Classes:
    """One class out of several. The other kinds of answer extend this one."""

    definitions: dict[str, str]  # of what a judge or a person picks from, in order
    strict: tuple[str, ...]  # the classes that the strict rate counts
    strict_is_good: bool | None  # None where the rubric does not say
    lenient: tuple[str, ...] = ()  # the classes of a second, wider rate

    responses: ClassVar[int] = 1  # that one label is about. Two are judged in both orders.
    ties: ClassVar[tuple[str, ...]] = ()  # classes that take neither side, and so test no judge
    template: ClassVar[str] = "single"  # the default prompt of a model that writes its reply
    likelihood_template: ClassVar[str] = "likelihood"  # and of a local model that scores each choice
    terms: ClassVar[Terms] = Terms()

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
        strict = replace(strict, phrase=("", f" of the rows {self.are_counted}"))
        return {metric.name: metric for metric in (strict, *self.further_metrics())}

    def further_metrics(self) -> list[Metric]:
        """Return the metrics beside the strict rate."""
        if not self.lenient:
            return []
        title = f"Share {' or '.join(self.lenient)}"
        return [unless_yes_or_no(class_share("lenient", title, self.lenient, self.strict_is_good))]

    def label(self, spelling: str) -> Label | None:
        """Return the label that a folded spelling names, if any."""
        return self._by_spelling.get(spelling)

    def spelling(self, label: Label) -> str:
        """Return a label as a judge would write it."""
        return label.name

    def choices_among(self, classes: Sequence[str]) -> dict[str, str]:
        """Return the choices, with definitions, to offer a judge that can give only these classes."""
        definitions = self.definitions | {OTHER: OTHER_DEFINITION}
        return {name: definitions[name] for name in classes}

    @property
    def score_range(self) -> tuple[int, int] | None:
        """The lowest and the highest score, or None if labels have no scores."""
        return None

    @property
    def strict_sign(self) -> str:
        """The side of a threshold that is strict, where the threshold has no sign of its own."""
        return ">="

    def swapped(self, labels: Labels) -> Labels:
        """Return what these labels become when the responses change places."""
        return labels

    def swapped_class(self, name: str) -> str:
        """Return what one class becomes when the responses change places."""
        return name

    def count_votes(self, ballots: Sequence[Labels], needed: int) -> Labels:
        """Combine several judges' labels. A row is unlabelled if the missing votes could have changed its label."""
        names = ballots[0].names
        codes = np.array([labels.settled() for labels in ballots])
        tally = np.array([(codes == code).sum(axis=0) for code in range(len(names))])
        winners, is_decided = self._winners(names, tally, (codes < 0).sum(axis=0), needed)
        # An undecided row takes the reason of its first missing vote. A failed call outranks any other reason.
        reasons = codes[np.argmax(codes < 0, axis=0), np.arange(codes.shape[1])]
        reasons = np.where((codes == Reason.FAILED.code).any(axis=0), Reason.FAILED.code, reasons)
        return Labels.of_codes(names, np.where(is_decided, winners, reasons))

    def open_to_votes(self, ballots: Sequence[Labels], voters: int, needed: int) -> Mask:
        """Return the rows on which the judges that have not voted yet could change the label."""
        for_strict = np.sum([labels.among(self.strict) for labels in ballots], axis=0)
        against = np.sum([labels.labelled for labels in ballots], axis=0) - for_strict
        return np.asarray((for_strict < needed) & (voters - against >= needed))

    def _winners(self, names: Sequence[str], tally: Ints, missing: Ints, needed: int) -> tuple[Ints, Mask]:
        """The votes decide whether a row is strict, and the commonest class on that side is its label."""
        class_is_strict = np.isin(names, self.strict)
        for_strict = tally[class_is_strict].sum(axis=0)
        is_strict = for_strict >= needed
        on_winning_side = class_is_strict[:, np.newaxis] == is_strict
        return np.argmax(np.where(on_winning_side, tally, -1), axis=0), is_strict | (for_strict + missing < needed)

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

    def spelling(self, label: Label) -> str:
        return f"{label.score:.0f}"

    def choices_among(self, classes: Sequence[str]) -> dict[str, str]:
        return self.definitions

    @property
    def score_range(self) -> tuple[int, int]:
        return self.low, self.high

    @property
    def strict_sign(self) -> str:
        return self.sign

    def count_votes(self, ballots: Sequence[Labels], needed: int) -> Labels:
        """A row gets the score of the judge whose vote decides, which for a majority is the median."""
        labels = super().count_votes(ballots, needed)
        rising = np.sort([ballot.score for ballot in ballots], axis=0)
        deciding = rising[-needed] if self.counts_high_scores else rising[needed - 1]
        has_every_score = labels.labelled & ~np.isnan(rising).any(axis=0)
        return replace(labels, scores=np.array([np.where(has_every_score, deciding, np.nan)], np.float32))

    def open_to_votes(self, ballots: Sequence[Labels], voters: int, needed: int) -> Mask:
        return np.ones_like(ballots[0].labelled)  # any vote may move a score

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

    responses = 2
    ties = ("tie", OTHER)
    template = "pair"
    likelihood_template = "likelihood-pair"
    terms = Terms("wins of A", "wins of B", "recall of A", "recall of B", "missed A", "missed B", "won by B")

    @property
    def headline(self) -> str:
        return "win_rate"

    def further_metrics(self) -> list[Metric]:
        def values(labels: Labels) -> Floats:
            return class_values(labels, WIN)

        win_rate = Metric("win_rate", "Win rate of A", values, self.strict_is_good, predictor=self._vote)
        return [replace(win_rate, phrase=("response A wins ", " of the pairs")), *super().further_metrics()]

    def swapped_class(self, name: str) -> str:
        return {"a": "b", "b": "a"}.get(name, name)

    def swapped(self, labels: Labels) -> Labels:
        a, b = labels.names.index("a"), labels.names.index("b")
        codes = np.select([labels.codes == a, labels.codes == b], [b, a], labels.codes)
        # The probability is that of "a". The rest is b's or a tie's, which cannot be told apart.
        return replace(labels, codes=codes.astype(labels.codes.dtype), probabilities=1 - labels.probabilities)

    def open_to_votes(self, ballots: Sequence[Labels], voters: int, needed: int) -> Mask:
        return np.ones_like(ballots[0].labelled)  # any vote may break a tie

    def _winners(self, names: Sequence[str], tally: Ints, missing: Ints, needed: int) -> tuple[Ints, Mask]:
        """A response wins with the votes needed, and more than the other. Anything else is a tie."""
        a, b, tie = (names.index(name) for name in PAIR_CLASSES)

        def winners(for_a: Ints, for_b: Ints) -> Ints:
            return np.select([(for_a >= needed) & (for_a > for_b), (for_b >= needed) & (for_b > for_a)], [a, b], tie)

        best_for_a, best_for_b = winners(tally[a] + missing, tally[b]), winners(tally[a], tally[b] + missing)
        return best_for_a, best_for_a == best_for_b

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
