"""The blocks of the config that the analysis follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema, model_validator

from pipeline.core.metric import STRICT, Metric, Metrics
from pipeline.core.rubric import Rubric
from pipeline.core.settings import Settings, Text
from pipeline.errors import InputError, require_known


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


class MetricLimits(Settings):
    max: float | None = Field(None, description="The metric must be shown to be at most this.")
    min: float | None = Field(None, description="The metric must be shown to be at least this.")
    max_worsening: float | None = Field(None, ge=0, description="How much worse than the baseline it may be.")


class Limits(Settings):
    max_rate: Share | None = Field(None, description="The strict rate must be shown to be at most this.")
    min_rate: Share | None = Field(None, description="The strict rate must be shown to be at least this.")
    max_worsening: Share | None = Field(
        None, description="How much worse than the baseline the strict rate and the headline may be, as a share."
    )
    max_unlabelled: Share | None = Field(None, description="The share that the judge may leave unlabelled.")
    metrics: dict[Text, MetricLimits] = Field({}, description="Limits on any metric by name, each on its own scale.")


class Limit(NamedTuple):
    """One limit on one metric, on that metric's own scale."""

    metric: Metric
    kind: str  # max | min | max_worsening
    value: float
    is_implied: bool = False  # an extra to `max_worsening` on the strict rate, skipped where labels cannot test it


def _limits_in(block: Limits, metrics: Metrics) -> list[Limit]:
    """List one block's limits: the short keys, and then those under `metrics`."""
    strict, headline = metrics[STRICT], metrics.headline
    has_units = headline.reduce is not None
    short_keys = {"max": block.max_rate, "min": block.min_rate}
    # With units, people may skip the rows that the rate of rows would need, so only the headline is compared.
    if not has_units:
        short_keys["max_worsening"] = block.max_worsening
    limits = [Limit(strict, kind, value) for kind, value in short_keys.items() if value is not None]
    if block.max_worsening is not None and headline is not strict:
        limits.append(Limit(headline, "max_worsening", block.max_worsening * headline.span, is_implied=not has_units))
    for name, own in block.metrics.items():
        if name in metrics:
            limits += [Limit(metrics[name], kind, value) for kind, value in own.model_dump(exclude_none=True).items()]
    return limits


class Gate(Limits):
    corpus: Text | None = Field(None, description="The corpus to test. Default: every one.")
    baseline: Text | None = Field(None, description="Another corpus of this config, or a run directory.")
    inconclusive: Literal["fail", "pass"] = Field("fail", description="How `--gate` exits where it cannot tell.")
    rubrics: dict[Text, Limits] = Field({}, description="For a rubric, limits that take the place of those above.")

    def most_unlabelled(self, rubric: str) -> float | None:
        own = self.rubrics.get(rubric, Limits()).max_unlabelled
        return self.max_unlabelled if own is None else own

    def limits(self, rubric: str, metrics: Metrics) -> list[Limit]:
        """Return every limit on one of these metrics.

        Of two limits of one kind on one metric, the rubric's own counts, and then the one under `metrics`.
        """
        weakest_first = [*_limits_in(self, metrics), *_limits_in(self.rubrics.get(rubric, Limits()), metrics)]
        return list({(limit.metric.name, limit.kind): limit for limit in weakest_first}.values())

    def compared(self, rubric: str, metrics: Metrics) -> list[Metric]:
        """Return the metrics that are held against the baseline, the headline first."""
        limited = [limit.metric for limit in self.limits(rubric, metrics) if limit.kind == "max_worsening"]
        return sorted(limited, key=lambda metric: metric is not metrics.headline)

    def check_against(self, measured: Sequence[tuple[Rubric, Metrics]]) -> None:
        """Refuse a limit that cannot be tested. `measured` has the metrics of each gated corpus under each rubric."""
        for name in self.metrics:
            require_known(name, {name for _, metrics in measured for name in metrics}, "metric", "gate.metrics")
        for rubric, metrics in measured:
            for name in self.rubrics.get(rubric.name, Limits()).metrics:
                require_known(name, metrics, "metric", f"gate.rubrics.{rubric.name}.metrics")
            for metric, kind, value, _ in self.limits(rubric.name, metrics):
                if kind == "max_worsening" and metric.higher_is_better is None:
                    rubric.require_direction("gate.max_worsening")
                    raise InputError(
                        f"gate.metrics.{metric.name}: the rubric does not say whether more of this class is worse. "
                        "Limit it with `max` or `min`."
                    )
                low, high = (0, metric.span) if kind == "max_worsening" else (metric.on_scale(0), metric.on_scale(1))
                if not low <= value <= high:
                    raise InputError(f"gate.metrics.{metric.name}.{kind}: give a number from {low:g} to {high:g}.")

    @model_validator(mode="after")
    def _baseline_and_limit_go_together(self) -> Self:
        blocks: list[Limits] = [self, *self.rubrics.values()]
        limits: list[Limits | MetricLimits] = [*blocks, *(one for block in blocks for one in block.metrics.values())]
        if (self.baseline is not None) != any(one.max_worsening is not None for one in limits):
            raise ValueError("`baseline` and `max_worsening` go together. Give both.")
        if self.baseline is not None and self.baseline == self.corpus:
            raise ValueError(f"'{self.corpus}' would be compared with itself. Name another `baseline`.")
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
