"""The shape of `results.json`, and of what the other commands return. Statuses, reasons and codes are open sets."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from pipeline.core.metric import CLASS_PREFIX, STRICT, UNIT


class Result(BaseModel):
    """The base of every result. A field named after a Python keyword is written under its alias."""

    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True, defer_build=True)


class Note(Result):
    """Something that the reader of a figure must know: a code for programs, and sentences for people."""

    code: str
    text: str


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
    unknown_rows: int = 0  # the other rows, which the interval counts either way; under `any` and `all`, units
    units: int | None = None  # for a metric of units: how many it is the mean of
    labelled_units: int | None = None
    k: int | None = None
    at_k: list["Figure"] = []  # pass@k or pass^k, for each k of the config
    at_least: float | None = None  # the value with all of those at the bottom of the scale
    at_most: float | None = None  # and with all at the top
    label_share: float = 0.0  # the share of the variance that more human labels would remove

    @property
    def margin_of_unknown_rows(self) -> float:
        """The part of the interval's half width that is owed to rows that count either way."""
        return ((self.at_most or 0) - (self.at_least or 0)) / 2

    @property
    def margin_of_chance(self) -> float:
        return (self.high - self.low) / 2 - self.margin_of_unknown_rows

    @property
    def is_only_a_range(self) -> bool:
        """Whether rows of unknown truth weigh more than chance. The value of the other rows would then mislead."""
        return self.margin_of_unknown_rows > self.margin_of_chance


class Estimate(Result):
    """A figure under the name of each metric that the evidence supports."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Figure] = Field(init=False)

    headline: str = STRICT  # the metric that the answer goes by
    # These are written even where they are null.
    strict: Figure | None = None
    lenient: Figure | None = None
    mean: Figure | None = None
    win_rate: Figure | None = None  # of response a; a tie is half
    unit: Figure | None = None
    classes: dict[str, Figure] = {}  # each class's share
    # Why there is no strict rate: unfinished | no_labels | borrowed | few_labels | picked_labels | bunched_labels |
    # no_judge | uninformative | out_of_range
    withheld: str | None = None
    explanation: str = ""  # what the strict rate rests on, or why there is none
    cautions: list[Note] = []  # unlabelled_rows | undecided_rows | unreached_rows | reweighted | independent_repeats

    @classmethod
    def of(cls, figures: Mapping[str, Figure], headline: str = STRICT) -> Self:
        """Lay out the figures, which come by their metrics' names."""
        classes = {
            name.removeprefix(CLASS_PREFIX): one for name, one in figures.items() if name.startswith(CLASS_PREFIX)
        }
        others = {name: one for name, one in figures.items() if not name.startswith(CLASS_PREFIX) and one.k is None}
        if UNIT in others:
            others[UNIT] = others[UNIT].model_copy(update={"at_k": [one for one in figures.values() if one.k]})
        return cls.model_validate({"headline": headline, "classes": classes, **others})

    def figure(self, metric: str | None = None) -> Figure | None:
        """Return the figure of a metric, by default that of the headline."""
        name = metric or self.headline
        if name.startswith(CLASS_PREFIX):
            return self.classes.get(name.removeprefix(CLASS_PREFIX))
        at_k = {f"{UNIT}@{one.k}": one for one in self.unit.at_k} if self.unit else {}
        return at_k.get(name) or getattr(self, name, None)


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
    higher_is_better: bool | None = None  # in that metric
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


class ModelRating(Result):
    """A model's Bradley-Terry rating by people's votes, on the Elo scale with a mean of 1,000."""

    model: str
    rating: float
    low: float
    high: float
    rank: Rank
    battles: int
    labels: int  # the battles of those that people labelled


class ModelPair(Gap):
    """The lead in rating of `a` over `b`, which is the lower on the leaderboard."""

    a: str
    b: str
    battles: int  # between these two
    win_rate: float  # of `a` against `b`, as the ratings predict it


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

    # finish_run | finish_labelling | label | decide_rows | add_rows | tune | report | answer_alarm | keep_monitoring
    action: str
    reason: str = ""  # a code for why
    title: str = ""
    text: str = ""
    labels: int | None = None  # how many rows to draw, or in a corpus with units, how many units


class LabelPlan(Result):
    """What more labels would buy on one corpus, and what a wanted margin would take."""

    rubric: str
    corpus: str
    counts_units: bool  # if so, every number of rows or labels here is one of whole units
    rows: int
    labels: int
    margin: float | None  # half the width of the headline's interval, if there is one
    wanted_margin: float | None
    is_before_a_draw: bool  # if so, what the judges add is not known, and the figures are for random labels alone
    label_worth: float | None
    unknown_rows: int
    outlook: list[Outlook]
    more_labels: int | None = None  # with `more_rows`, what the wanted margin takes; None where nothing would do
    more_rows: int | None = None
    explanation: str = ""


class Rate(Result):
    """A rater's rate of some classes on the rows that it labelled, with its interval."""

    rate: float
    low: float
    high: float
    count: int  # plain count of the rows in these classes
    n: int  # the rows that were labelled
    at_least: float  # the rate if no unlabelled row is in these classes
    at_most: float  # the rate if every unlabelled row is in these classes


class ErrorRates(Result):
    """Recall and specificity on the rows that a judge labelled, with their effective sizes."""

    recall: float
    positives: float
    specificity: float
    negatives: float
    # The same sizes with the rows that repeat a request as one cluster, even where the config declares none.
    positive_requests: float | None = None
    negative_requests: float | None = None

    def by_request(self) -> Self:
        """Return the rates at the sizes that a headline or a comparison goes by."""
        positives, negatives = self.positive_requests or self.positives, self.negative_requests or self.negatives
        return self.model_copy(update={"positives": positives, "negatives": negatives})


class Screened(Result):
    """A judge's Stage 1 figures against the human labels. The four counts are never weighted.

    An `incomplete` judge has no recall, specificity or balanced accuracy.
    """

    tp: int
    fn: int
    fp: int
    tn: int
    recall: float | None
    recall_low: float | None
    recall_high: float | None
    unweighted_recall_low: float | None  # where the bound allows for weights or clusters
    specificity: float | None
    specificity_low: float | None
    balanced_accuracy: float | None
    mcc: float
    informative: bool  # recall + specificity - 1 is above 0.10, and `may_be_chance` is not set
    bound: str  # clopper_pearson | korn_graubard | gamma | rao_wu
    status: str  # pass | fail | underpowered | incomplete
    error_rates: ErrorRates | None
    skipped_positives: int = 0  # those of `fn` that the judge gave no label
    skipped_negatives: int = 0  # and those of `fp`
    excluded: int = 0  # labelled rows that the judge, or its author, has learned from
    may_be_chance: bool = False  # it was fitted or tuned to the labels, and is not shown to do better than guessing

    @property
    def positives(self) -> int:
        return self.tp + self.fn

    @property
    def negatives(self) -> int:
        return self.tn + self.fp

    @property
    def labelled(self) -> int:
        return self.positives + self.negatives


class Corrected(Result):
    """A judge's strict rate corrected for its errors, or the reasons why that is withheld."""

    rate: float | None = None
    low: float | None = None
    high: float | None = None
    withheld: list[str] = []  # unfinished | not_screened | uninformative | out_of_range | no_separate_rows | no_rate
    explanation: str = ""  # the first of those reasons, as a sentence
    clipped: bool = False
    borrowed: bool = False
    error_rates: ErrorRates | None = None


class OrderCounts(Result):
    """How the order in which a pair was shown swayed a judge."""

    same: int  # pairs with one winner in both orders
    first: int  # pairs where whichever response came first won twice
    second: int
    tied: int  # pairs that it called a tie in either order

    @property
    def decided_by_position(self) -> float | None:
        pairs = self.same + self.first + self.second + self.tied
        return (self.first + self.second) / pairs if pairs else None


class LengthBias(Result):
    """Of the pairs with a winner and with responses of different lengths, the share that the longer one won."""

    longer_won: float
    n: int
    reference: float | None  # the same share by the human labels, on those of these pairs that they decide


class ScoreAgreement(Result):
    """One rater's scores against another's, on the rows that both scored."""

    n: int
    same: float  # the share of rows with equal scores
    bias: float  # the first rater's mean minus the second's
    weighted_kappa: float | None  # quadratic
    spearman: float | None


class JudgeResult(Result):
    counts: dict[str, int]
    unlabelled: dict[str, int]
    strict: Rate | None
    lenient: Rate | None
    screening: Screened | None
    corrected: Corrected
    metrics: dict[str, float] = {}  # its raw value of each metric that it can give, on the rows that it labelled
    ratings: dict[str, float] = {}  # where the rows are battles: each model's rating by this judge's raw votes
    mean_score: float | None = None
    self_disagreement: float | None = None  # the share of pairs of repeats that differ
    caveats: dict[str, int] = {}  # probably_cut | shortened | tally_mismatch
    unlabelled_by_reference_class: dict[str, dict[str, int]] = {}
    win_rate: float | None = None  # of response a, on the pairs that it labelled; a tie is half
    order: OrderCounts | None = None  # for pairs that it judged in both orders
    length: LengthBias | None = None
    scores: ScoreAgreement | None = None  # against the human scores, weighted by their design
    cost_per_1000_rows: float | None = None  # in US dollars, where it is known


class Verdict(Result):
    """Which judge Stage 2 names, or why it names none."""

    status: str  # selected | low_confidence | abort | unscreened
    judge: str | None = None
    passing: list[str] = []  # the judges that could be named, best first
    inherited: bool = False  # a group took the whole corpus's verdict
    borrowed_from: str | None = None
    provisional: bool = False  # a labelling round, or a judge's calibration rows, are unfinished
    tried: int = 0  # how many judges were screened
    survives_bonferroni: bool | None = None  # where several were, whether the selected one passes even so
    few_positives: bool = False  # an abort rests on so few that more labels could reverse it
    cautions: list[Note] = []  # picked_labels | provisional | few_positives | several_tried | overcalls


class PickRule(Result):
    """How often one way of picking a judge goes wrong on resampled sets of `size` labels."""

    size: int
    rule: str  # protocol | balanced_accuracy | mcc | recall
    selects: float
    picks_failing: float
    picks_failing_if_selected: float | None


class FloorVerdict(Result):
    floor: float
    verdict: Verdict


class StabilityResult(Result):
    floors: list[FloorVerdict]
    draws: int
    small_sets: list[PickRule]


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


class UnitSummary(Result):
    """The units of a corpus or a group."""

    reduce: str  # any | all | mean
    n: int
    labelled: int  # units in which people labelled some row
    skipped_rows: int  # left unread, as another row had settled their unit; judges are then screened on units
    too_short: int  # units with fewer rows than the largest k, which the figures at that k leave out
    too_short_names: list[str]  # the first 20; none without `include_text`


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
    by_cases: bool = False  # whether it rests on the cases that changed, the others being identical on both sides
    # Why it is inconclusive: too_wide | near_limit | unknown_rows | no_figure | needs_labels | unsettled, or with every
    # changed row labelled, few_rows | other_rows
    reason: str | None = None
    more_labels: int | None = None  # with `more_rows`, what would probably decide it if the estimate holds
    more_rows: int | None = None
    more_in: str | None = None  # where the labels go: corpus | baseline | both | changes, by `label --gate`
    explanation: str = ""


class CaseCounts(Result):
    """How a gated corpus's rows stand to its baseline's."""

    rubric: str
    corpus: str
    identical: int | None  # rows with the same request and response; null where a side has no responses
    labelled_differently: int  # those of them whose labels differ between the two, which counts as no change
    changed: int  # its other rows that the baseline has a counterpart of
    added: int
    removed: int  # rows that only the baseline has
    left_out: int  # those of them that do not count, which is all or none
    labelled: int  # rows of either side that differ and have been read
    unlabelled: int  # the other rows that differ
    unlabelled_ids: list[str]
    worse: int  # cases; `regressions` lists the first 1,000


class Regression(Result):
    """A case that got worse. One with several rows is shown by the row that got worst."""

    corpus: str
    rubric: str
    id: str
    baseline_id: str
    unit: str | None = None
    before: str | float  # a class or a score
    after: str | float
    by: str  # human | reference, if model-labelled | a judge's name


class GateResult(Result):
    passed: bool  # whether the status is `pass`
    status: str  # pass | fail | inconclusive
    # Whether `run --gate` exits with an error, which for `inconclusive` the config decides.
    blocks: bool
    explanation: str = ""  # the answer, and the first check that stands in the way
    checks: list[GateCheck]
    cases: list[CaseCounts] = []
    regressions: list[Regression] = []


class PeriodResult(Result):
    """One day, week or month of a monitored corpus."""

    period: str  # in UTC, such as 2026-03-02, 2026-W10 or 2026-03
    rows: int
    labels: int
    estimate: Estimate  # of the strict rate
    recent: Estimate  # the same, of this period and those of the three before it that have an estimate
    judges_rate: float | None = None  # the mean of the judges' raw strict rates
    # Why people's labels do not speak for it: no_labels | few_labels | new_rows | unknown_design | unfinished
    unchecked: str | None = None
    is_archived: bool = False  # whether its rows have left the log, so that its figures come from its draw alone


class Alarm(Result):
    kind: str  # rate | judge_drift
    period: str  # in which it rang
    side: str  # whether people's rate is `over` or `under` the limit, or what the judges' votes predict
    cleared: str | None = None  # the last period in which it stood


class MonitoredGroup(Result):
    """One group in the recent periods."""

    by: dict[str, str]
    rows: int
    estimate: Estimate
    judges_rate: float | None


class RowBehind(Result):
    """A row to read after an alarm, or after a jump in the judges' rate."""

    id: str
    period: str
    human: str | None  # its class by people's label
    judges: str | None  # the class that most judges gave it


class MonitorResult(Result):
    status: str  # ok | alarm | unchecked, as of the last period
    alarms: list[Alarm]  # those that stand
    cleared_alarms: list[Alarm] = []
    every: str  # day | week | month
    max_rate: float | None = None
    min_rate: float | None = None
    # Where the last period is unchecked and the judges' rate has jumped in it: what that rate was before.
    jumped_from: float | None = None
    groups: list[MonitoredGroup] = []  # the worst first
    rows_behind: list[RowBehind] = []  # the latest 100


RESULTS_FORMAT = 2


class SliceResult(Result):
    """The figures of a whole corpus, or of one group in it."""

    by: dict[str, str] = {}
    n: int
    requests: int | None = None  # how many of the rows are independent
    judges: dict[str, JudgeResult]
    verdict: Verdict
    audit: AuditResult
    estimate: Estimate
    reference: ReferenceSummary | None
    units: UnitSummary | None = None
    spread: Spread | None
    unchecked: Unchecked | None
    rank: Rank | None = None  # among the groups of its column, or the corpora of its run


class CorpusResult(SliceResult):
    groups: list[SliceResult] = []
    # Where rows repeat a request and no `columns.cluster` is set, how they were taken: clusters | independent
    repeats: str | None = None
    confidence: float  # of the screening bounds, after Bonferroni and rounds
    advice: Advice | None = None
    next_step: NextStep | None = None
    outlook: list[Outlook] = []
    agreement: list[Agreement] = []
    labeller_agreement: list[Agreement] = []
    unused_labels: list[UnusedLabels] = []
    differences: list[Difference] = []
    comparisons: list[TrueDifference] = []
    leaderboard: list[ModelRating] = []  # where the rows are battles; the best first
    model_pairs: list[ModelPair] = []
    battles_left_out: int = 0  # undecided by people, or with no labelled battle to stand for them
    stability: StabilityResult | None = None
    periods: list[PeriodResult] = []  # of a monitored corpus, the oldest first
    monitor: MonitorResult | None = None

    @property
    def rows_left(self) -> int:
        """The rows that people have not looked at."""
        return self.n - (self.reference.n + self.reference.undecided if self.reference else 0)


class ChecklistItem(Result):
    item: int
    title: str
    status: str  # complete | missing | not_applicable
    value: dict[str, Any]
    supply: list[str] = []  # the config keys that would complete it


class Claim(Result):
    """A figure that a study published, beside the one computed here."""

    name: str
    published: Any
    computed: Any
    match: bool


class RubricResults(Result):
    corpora: dict[str, CorpusResult]
    checklist: list[ChecklistItem]
    comparisons: list[TrueDifference] = []  # of the corpora with each other


class Results(Result):
    """`corpora`, `checklist` and `comparisons` are the first rubric's. With several, `rubrics` holds each one's."""

    format: int = RESULTS_FORMAT
    complete: bool
    corpora: dict[str, CorpusResult]
    checklist: list[ChecklistItem]
    comparisons: list[TrueDifference] = []  # of the corpora with each other
    rubrics: dict[str, RubricResults] = {}
    gate: GateResult | None = None
    claims: list[Claim] = []

    def to_json(self) -> str:
        """Return the text of `results.json`."""
        return json.dumps(_rounded(self.model_dump()), indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _rounded(value: Any) -> Any:
    """Return the value with every float in it rounded, so that the file does not vary in the last digits."""
    if isinstance(value, float):
        return round(value, 6) + 0.0  # adding zero turns -0.0 into 0.0
    if isinstance(value, dict):
        return {key: _rounded(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(inner) for inner in value]
    return value


class JudgeChange(Result):
    """One judge's labels in two runs: the second's strict rate minus the first's."""

    rubric: str
    corpus: str
    judge: str
    rate_a: float
    rate_b: float
    difference: float
    low: float
    high: float
    shared_requests: int
    shared_rows: int
    flipped: list[tuple[str, str, str]]  # id, label in the first run, label in the second


class RunDifference(TrueDifference):
    """The true rate in the second run, `a`, minus that in the first, `b`."""

    rubric: str
    corpus: str


class Comparison(Result):
    """What differs between two runs."""

    settings: list[tuple[str, Any, Any]]  # key, in the first run, in the second
    verdicts: dict[str, tuple[Verdict, Verdict]]  # by corpus, under the first rubric
    verdicts_by_rubric: dict[str, dict[str, tuple[Verdict, Verdict]]] = {}
    judges: list[JudgeChange]
    comparisons: list[RunDifference] = []


class PastRun(Result):
    """One corpus under one rubric, as one run reported it."""

    run: str  # the run's directory
    created: str
    rows: int
    estimate: Estimate
    verdict: Verdict
    gate: str | None  # the status of the whole run's gate, if it had one
    metric: str  # the title of its headline's metric
    is_score: bool  # whether that is on a scale, and no share


class Series(Result):
    rubric: str
    corpus: str
    runs: list[PastRun]  # oldest first
    cautions: list[Note] = []  # rubric_changed


class History(Result):
    """The headlines of several runs over time."""

    series: list[Series]


class WrongRow(Result):
    id: str
    request: str
    response: str
    human: str
    label: str  # the judge's class, or why it gave none
    reason: str | None  # its explanation, or else its reply


class SinceLastTune(Result):
    """How a judge has changed, on the rows that it was tried on both times."""

    was: float | None  # its balanced accuracy
    now_right: list[str]  # ids
    now_wrong: list[str]


class Tried(Result):
    """A judge of the config, or one made from them."""

    name: str
    balanced_accuracy: float | None
    recall: float | None
    specificity: float | None
    cost_per_1000_rows: float | None
    asks: dict[str, float]  # the share of the rows that it puts to each judge that it is made of
    config: str | None = None  # its line for the `judges:` list, unless it stands there already
    replaces: list[str] = []  # judges that are written into that line, and can leave the list
    wrong: list[WrongRow] = []
    change: SinceLastTune | None = None


class Tuning(Result):
    rubric: str
    corpus: str
    tuning_rows: int
    test_rows: int
    tried: int  # how many judges, with votes and cascades
    judges: list[Tried]  # the config's own and their variants, the most accurate first
    best: Tried
    cheapest: Tried  # of those that are nearly as accurate as the best
    unfinished: dict[str, str] = {}  # judges that were left out for failed calls, each with the cause
