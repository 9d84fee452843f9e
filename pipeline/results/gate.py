"""The release check."""

from pipeline.results.base import Result


class GateCheck(Result):
    rubric: str | None = None
    corpus: str | None
    name: str  # complete | verdict | rate | unlabelled | worsening
    metric: str | None = None  # of a `rate` or a `worsening`, whose figures are on that metric's own scale
    passed: bool
    status: str  # pass | fail | inconclusive
    value: float | str | None = None  # of a figure, the end of its interval that must keep to the limit
    limit: float | None = None
    side: str | None = None  # whether that is an `upper` or a `lower` limit
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    is_only_a_range: bool = False  # whether rows of unknown truth weigh more than chance, so that `estimate` misleads
    # As a figure's method. Or one that can fail a check but never pass it: `judge` for the judges' raw labels, and
    # `sample` for labels of unknown design that are taken for a random sample.
    method: str | None = None
    judge: str | None = None  # whose raw labels those are; null for the judges' mean
    # Why it is inconclusive: too_wide | near_limit | unknown_rows | no_figure | needs_labels | unsettled
    reason: str | None = None
    more_labels: int | None = None  # with `more_rows`, what would probably decide it if the estimate holds
    more_rows: int | None = None
    more_in: str | None = None  # where the labels go: corpus | baseline | both
    explanation: str = ""


class GateResult(Result):
    passed: bool  # whether the status is `pass`
    status: str  # pass | fail | inconclusive
    # Whether `run --gate` exits with an error, which for `inconclusive` the config decides.
    blocks: bool
    explanation: str = ""  # the answer, and the first check that stands in the way
    checks: list[GateCheck]
