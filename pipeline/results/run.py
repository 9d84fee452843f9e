"""The results of a corpus, and of a whole run."""

import json
from typing import Any

from pipeline.results.base import Result
from pipeline.results.figures import Advice, Estimate, NextStep, Outlook, Rank, TrueDifference, Unchecked
from pipeline.results.gate import GateResult
from pipeline.results.judges import JudgeResult, StabilityResult, Verdict
from pipeline.results.raters import Agreement, AuditResult, Difference, ReferenceSummary, Spread, UnusedLabels

RESULTS_FORMAT = 2


class SliceResult(Result):
    """The figures of a whole corpus, or of one group in it."""

    by: dict[str, str] = {}
    n: int
    judges: dict[str, JudgeResult]
    verdict: Verdict
    audit: AuditResult
    estimate: Estimate
    reference: ReferenceSummary | None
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
    stability: StabilityResult | None = None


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
