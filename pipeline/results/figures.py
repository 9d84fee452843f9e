"""The figures about the truth, and what more labels would do for them."""

from pydantic import ConfigDict, Field

from pipeline.core.metric import STRICT
from pipeline.results.base import Note, Result


class Figure(Result):
    """A metric's estimate on its own scale, with its interval and the method behind it."""

    value: float
    rate: float | None = None  # the value again, where the metric is a share
    low: float
    high: float
    method: str  # human | reference | panel | corrected | judge
    judge: str | None = None
    borrowed: bool = False  # true only where `history` shows a run that corrected by another corpus's error rates
    labels: int = 0  # the human labels that it rests on
    worth: float | None = None  # random human labels that alone would give as narrow an interval
    label_worth: float | None = None  # the same for each of its labels
    rows: int | None = None  # the rows that the evidence covers
    unknown_rows: int = 0  # the other rows, which the interval counts either way
    at_least: float | None = None  # the value with all of those at the bottom of the scale
    at_most: float | None = None  # and with all at the top
    label_share: float = 0.0  # the share of the variance that more human labels would remove


class Estimate(Result):
    """A figure under the name of each metric that the evidence supports."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Figure] = Field(init=False)

    headline: str = STRICT  # the metric that the answer goes by
    # These four are written even where they are null.
    strict: Figure | None = None
    lenient: Figure | None = None
    mean: Figure | None = None
    win_rate: Figure | None = None  # of response a; a tie is half
    # Why there is no strict rate: unfinished | no_labels | borrowed | few_labels | picked_labels | bunched_labels |
    # no_judge | uninformative | out_of_range
    withheld: str | None = None
    explanation: str = ""  # what the strict rate rests on, or why there is none
    cautions: list[Note] = []  # unlabelled_rows | undecided_rows | unreached_rows | reweighted | independent_repeats

    def figure(self, metric: str | None = None) -> Figure | None:
        """Return the figure of a metric, by default that of the headline."""
        found: Figure | None = getattr(self, metric or self.headline, None)
        return found


class Gap(Result):
    """One figure minus another on the metric's own scale, with its interval."""

    difference: float
    low: float
    high: float
    p_holm: float
    is_finding: bool = False  # whether labels on both sides show it, allowing for the number of pairs


class TrueDifference(Gap):
    """The strict rate of `a` minus that of `b`, with a `Gap` under the name of each other metric."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Gap] = Field(init=False)

    by: str  # the column that the groups come from, or `corpus`, or `run`
    a: str
    b: str
    method: str  # human | reference | panel | corrected | uncorrected
    is_measured: bool  # whether people labelled rows of both sides, so that it assumes nothing of a judge
    judge: str | None = None  # whose labels a corrected or uncorrected difference rests on
    shared_requests: int = 0  # the requests that both sides answer, on which they are paired
    headline: str = STRICT  # the metric that the ranks go by
    gate: str | None = None  # the gate's answer, where it holds `a` against the baseline `b`
    # These two are written even where they are null.
    mean: Gap | None = None
    win_rate: Gap | None = None
    explanation: str = ""

    def gap(self, metric: str | None = None) -> Gap | None:
        """Return the difference in a metric, by default in that of the headline."""
        metric = metric or self.headline
        return self if metric == STRICT else getattr(self, metric, None)

    @property
    def finding(self) -> Gap | None:
        """The difference in the headline's metric, where that is a finding."""
        gap = self.gap()
        return gap if gap and gap.is_finding else None


class Rank(Result):
    """The places that a group may hold, where 1 is the best."""

    low: int
    high: int


class Unchecked(Result):
    """What can be said without an estimate: the judges' range, and what labels would buy."""

    low: float
    high: float
    labels: int
    margin: float


class Outlook(Result):
    """Half the width that the headline's interval would have after more labels on this corpus."""

    more_labels: int
    margin: float


class Advice(Result):
    """Whether more human labels would settle a verdict that is not `selected`."""

    action: str  # label_more | will_not_help | finish_run | label_both_classes
    judge: str | None = None
    positives: int | None = None  # needed in all
    more_rows: int | None = None


class NextStep(Result):
    """The one thing to do after a run."""

    # finish_run | finish_labelling | label | decide_rows | add_rows | tune | report
    action: str
    title: str
    text: str
    labels: int | None = None  # how many rows to draw


class LabelPlan(Result):
    """What more labels would buy on one corpus, and what a wanted margin would take."""

    rubric: str
    corpus: str
    rows: int
    labels: int
    margin: float | None  # half the width of the headline's interval, if there is one
    outlook: list[Outlook]
    more_labels: int | None = None  # with `more_rows`, what the wanted margin takes; None where nothing would do
    more_rows: int | None = None
    explanation: str
