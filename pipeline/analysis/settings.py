"""The blocks of the config that the analysis follows."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema, model_validator

from pipeline.core.rubric import Rubric
from pipeline.core.settings import Settings, Text


def _parse_fraction(value: object) -> Fraction:
    """Return a share as an exact fraction, whether it is written as 0.1 or as 1/3."""
    problem = "expected a share above 0 and at most 1, such as 0.1 or 1/3."
    try:
        fraction = Fraction(str(value).replace(" ", ""))
    except (ValueError, ZeroDivisionError):
        raise ValueError(problem) from None
    if not 0 < fraction <= 1:
        raise ValueError(problem)
    return fraction


Share = Annotated[float, Field(ge=0, le=1)]


ExactShare = Annotated[
    Fraction, PlainValidator(_parse_fraction), PlainSerializer(str), WithJsonSchema({"type": ["number", "string"]})
]


class Screening(Settings):
    recall_floor: float = Field(0.5, gt=0, lt=1, description="What the bound on recall must reach.")
    confidence: float = Field(0.95, ge=0.5, lt=1, description="Of every two-sided interval.")
    min_positives: int = Field(10, ge=1, description="Fewer human positives leave a judge underpowered.")
    unlabelled: Literal["wrong", "drop"] = Field("wrong", description="How a skipped row counts.")
    correction: Literal["none", "bonferroni"] = Field("none", description="For testing several judges.")
    weighted_bound: Literal["gamma", "rao_wu"] = Field("gamma", description="The bound under strata.")
    specificity_floor: float | None = Field(None, gt=0, lt=1, description="What the bound on specificity must reach.")
    prefer: Literal["accuracy", "cost"] = Field("accuracy", description="Which of the passing judges is selected.")

    def for_rubric(self, rubric: Rubric) -> Self:
        """Where false positives flatter the rate, specificity has recall's floor unless it is given its own."""
        if self.specificity_floor is None and rubric.screens_both_sides:
            return self.model_copy(update={"specificity_floor": self.recall_floor})
        return self


class Audit(Settings):
    min_share: ExactShare = Field(Fraction(1, 10), description="The share of rows that an accuser gives a class.")
    max_ratio: ExactShare = Field(Fraction(1, 3), description="A count below this part of the accuser's is flagged.")


class Stability(Settings):
    floors: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        [0.4, 0.45, 0.5, 0.55, 0.6], description="Recall floors to try."
    )
    sizes: list[Annotated[int, Field(ge=2)]] = Field([50, 100, 200], description="Smaller calibration sets.")
    draws: int = Field(20_000, ge=1, le=200_000, description="Resamples for each size.")


class Limits(Settings):
    max_rate: Share | None = Field(None, description="The strict rate must be shown to be at most this.")
    min_rate: Share | None = Field(None, description="The strict rate must be shown to be at least this.")
    max_worsening: Share | None = Field(None, description="How much worse than the baseline it may be.")
    max_unlabelled: Share | None = Field(None, description="The share that the judge may leave unlabelled.")


class Gate(Limits):
    corpus: Text | None = Field(None, description="The corpus to test. Default: every one.")
    baseline: Text | None = Field(None, description="Another corpus of this config, or a run directory.")
    inconclusive: Literal["fail", "pass"] = Field("fail", description="How `--gate` exits where it cannot tell.")
    rubrics: dict[Text, Limits] = Field({}, description="For a rubric, limits that take the place of those above.")

    def for_rubric(self, name: str) -> Self:
        own_limits = self.rubrics.get(name, Limits())
        return self.model_copy(update=own_limits.model_dump(exclude_none=True))

    def check_against(self, rubric: Rubric) -> None:
        """Refuse a limit that cannot be tested under this rubric."""
        if self.for_rubric(rubric.name).max_worsening is not None:
            rubric.require_direction("gate.max_worsening")

    @model_validator(mode="after")
    def _baseline_and_limit_go_together(self) -> Self:
        all_limits: list[Limits] = [self, *self.rubrics.values()]
        limits_worsening = any(limits.max_worsening is not None for limits in all_limits)
        if (self.baseline is not None) != limits_worsening:
            raise ValueError("`baseline` and `max_worsening` go together. Give both.")
        return self


@dataclass(frozen=True)
class Rules:
    """The settings under which every corpus of a run is analysed."""

    screening: Screening
    audit: Audit
    stability: Stability | None = None
    seed: int = 0

    @property
    def alpha(self) -> float:
        """The error level of every interval but the screening bounds."""
        return 1 - self.screening.confidence
