"""Raters held against each other: the audit, the spread, and agreement."""

from pydantic import Field

from pipeline.results.base import Result
from pipeline.results.judges import ScoreAgreement


class Flag(Result):
    """A class that `judge` hardly gives and `against` gives often, on the rows that both labelled."""

    judge: str
    class_: str = Field(alias="class")
    against: str
    count: int
    against_count: int
    shared: int
    moved_to: dict[str, int] = {}
    ids: list[str] = []  # of the moved rows, the first 1,000
    reference_support: dict[str, int] | None = None  # moved rows on which people side with "judge" or "against"


class NotApplicable(Result):
    """A class on which the audit could not have flagged anyone."""

    class_: str = Field(alias="class")
    reason: str  # one_judge | rare_class


class Overcall(Result):
    """A class that a judge is shown to give over 1.5 times as often as people, by weighted counts of labelled rows."""

    judge: str
    class_: str = Field(alias="class")
    count: int
    reference_count: int
    false_share: float  # of the rows that the judge put in the class, those that people did not


class AuditResult(Result):
    flags: list[Flag]
    not_applicable: list[NotApplicable]
    overcalls: list[Overcall] = []


class Spread(Result):
    """Judges compared on the rows that all of them labelled. A ratio over a zero count is "unbounded"."""

    shared: int
    counts: dict[str, int]
    strict: float | str | None
    strict_unflagged: float | str | None
    lenient_points: float | None
    within_noise: bool | None  # the gap is under a judge's disagreement with itself
    reference_rows: int
    reference_count: int | None
    underestimation: float | str | None


class ReferenceSummary(Result):
    """The labels that the judges are screened against."""

    n: int
    kind: str  # people | model
    design: str
    by: str | None
    knew_goal: bool | None
    round: int
    counts: dict[str, int]
    positives: int
    mean_score: float | None
    undecided: int = 0  # rows beyond `n` on which labellers tied or could not decide
    cannot_decide: int = 0  # those of them that were no tie: the labeller could not decide, or put the row off
    adjudicated: int = 0  # rows on which an adjudicator had the last word
    unreached: int = 0  # rows that no draw could have sampled, such as those added after it
    picked_by: list[str] = []  # judges whose votes differ between the labelled rows and the rest
    reweighted: bool = False  # whether the labels are weighted by those judges' votes to make up for it
    could_be_random: bool = False  # whether declaring `design: random`, if it is true, would unlock the panel


class UnusedLabels(Result):
    """Human labels that exist and do not count."""

    # row_changed | shown_in_part | other_scale | by_a_model | overruled | row_came_labelled | other_rubric |
    # other_wording
    reason: str
    why: str  # the end of a sentence, after "because"
    count: int
    ids: list[str]  # of their rows, the first 1,000


class Agreement(Result):
    """Where both raters gave scores, `agreement` is the share of equal ones and `kappa` has quadratic weights."""

    raters: tuple[str, str]
    shared: int
    agreement: float
    kappa: float | None
    to_adjudicate: list[str] = []  # ids on which two labellers differ, the first 1,000
    scores: ScoreAgreement | None = None


class Difference(Result):
    """A group's strict rate minus the reference group's, as one rater sees it. It is not corrected."""

    by: dict[str, str]
    reference: str
    judge: str
    difference: float
    low: float
    high: float
    p: float
    p_holm: float
    shared_requests: int
    within_noise: bool | None
