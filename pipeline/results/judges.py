"""What is known of each judge: its rates, its screening, and the verdict among them."""

from typing import Self

from pipeline.results.base import Note, Result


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
    excluded: int = 0  # labelled rows that the judge, or its author, has learned from
    may_be_chance: bool = False  # it was fitted or tuned to the labels, and is not shown to do better than guessing


class Corrected(Result):
    """A judge's strict rate corrected for its errors, or the reasons why that is withheld."""

    rate: float | None = None
    low: float | None = None
    high: float | None = None
    withheld: list[str] = []  # not_screened | uninformative | out_of_range | no_separate_rows | no_rate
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
