"""The config file, composed of the stages' own settings. It is read once and never changed.

The JSON Schema and the config reference are generated from these models.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from pipeline.analysis.settings import Audit, Gate, Rules, Screening, Stability
from pipeline.core.rubric import Rubric, RubricLike
from pipeline.core.settings import Origin, Settings, Text, read_yaml, validate
from pipeline.corpus.settings import CorpusSettings
from pipeline.errors import nearest
from pipeline.judges.base import Judge
from pipeline.judges.kinds import AnyJudge
from pipeline.report.summary import Report

SCHEMA_FILE = Path(__file__).parents[1] / "config.schema.json"

JudgeLike = str | Mapping[str, Any] | Callable[..., Any] | Judge
JudgesLike = str | os.PathLike[str] | Sequence[JudgeLike]


def _path_alone(given: object) -> object:
    return {"path": given} if isinstance(given, str | Path) else given


def _rubrics(given: object) -> RubricLike | list[RubricLike]:
    if not isinstance(given, list | tuple):
        return _rubric(given)
    if not given:
        raise ValueError("name at least one rubric.")
    return [_rubric(entry) for entry in given]


def _rubric(given: object) -> RubricLike:
    if isinstance(given, Path):
        return str(given)
    if not isinstance(given, str | Mapping | Rubric):
        raise ValueError("expected a built-in rubric's name, a path, or a block of the rubric's keys.")
    return given


CorpusEntry = Annotated[CorpusSettings, BeforeValidator(_path_alone, json_schema_input_type=CorpusSettings | str)]
RubricEntry = Annotated[
    Any, PlainValidator(_rubrics, json_schema_input_type=str | dict[str, Any] | list[str | dict[str, Any]])
]


class Config(Settings):
    name: Text = Field("run", description="The report's title and the start of the run directory's name.")
    rubric: RubricEntry = Field(
        description="A built-in rubric's name, a path, or a rubric written in place. Or a list of those."
    )
    corpora: list[CorpusEntry] = Field(min_length=1, description="The responses to grade.")
    judges: list[AnyJudge] = Field(
        [], description="At least one, unless there are human labels or a log's own verdicts."
    )
    screening: Screening = Field(Screening(), description="The test that a judge must pass.")
    audit: Audit = Field(Audit(), description="The class-count rule.")
    stability: Stability | None = Field(None, description="`{}` adds the stability analysis.")
    gate: Gate | None = Field(None, description="Limits that `--gate` enforces.")
    report: Report = Field(Report(), description="What the report holds.")
    screen_first: bool = Field(False, description="Only the two best passing judges label all the rows.")
    budget_usd: float | None = Field(None, ge=0, description="The most that one run may spend.")
    engine: Literal["local", "ray"] = Field("local", description="Where calls and local models run.")
    address: str | None = Field(None, description="A Ray cluster's address. Default: a local one.")
    limit: int | None = Field(None, ge=1, description="As `--limit`.")
    seed: int = Field(0, ge=0, description="Of every random draw.")

    @property
    def rubric_entries(self) -> list[RubricLike]:
        return self.rubric if isinstance(self.rubric, list) else [self.rubric]

    @property
    def rules(self) -> Rules:
        return Rules(self.screening, self.audit, self.stability, self.seed)

    @property
    def gated_corpora(self) -> list[str]:
        """The corpora that the gate tests. Its limits go to a monitored one only if there is no other."""
        if self.gate is None:
            return []
        if self.gate.corpus:
            return [self.gate.corpus]
        corpora = [corpus for corpus in self.corpora if corpus.name != self.gate.baseline]
        unmonitored = [corpus for corpus in corpora if not corpus.monitoring]
        has_limits = self.gate.model_dump(exclude_defaults=True, exclude={"inconclusive"})
        return [corpus.name for corpus in (corpora if has_limits and not unmonitored else unmonitored)]

    def rubric_mentions(self) -> Iterator[tuple[str, str]]:
        """Yield each place in the config that names a rubric, with that name."""
        for judge in self.judges:
            for name in judge.rubrics or ():
                yield f"rubrics of judge '{judge.name}'", name
        for corpus in self.corpora:
            for name in corpus.human_labels.rubrics or ():
                yield f"human_labels.rubrics of corpus '{corpus.name}'", name
        for name in self.gate.rubrics if self.gate else ():
            yield "gate.rubrics", name

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        corpora = {corpus.name: corpus for corpus in self.corpora}
        _check_distinct("corpora", [corpus.name for corpus in self.corpora])
        _check_distinct("judges", [judge.name for judge in self.judges])
        calibrations = [corpus.calibration for corpus in self.corpora if corpus.calibration]
        for name in (*calibrations, *self.gated_corpora):
            if name not in corpora:
                raise ValueError(f"no corpus is named '{name}'. {nearest(name, corpora)}")
        for name in calibrations:
            if corpora[name].calibration:
                raise ValueError(f"calibration: corpus '{name}' borrows labels itself. Name one that has its own.")
        baseline = corpora.get(self.gate.baseline or "") if self.gate else None
        for name in self.gated_corpora:
            if baseline and corpora[name].reduction != baseline.reduction:
                raise ValueError(f"gate.baseline: '{baseline.name}' has another `unit:` than '{name}'. Give both one.")
        return self


def _check_distinct(what: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"two {what} are named '{name}'. Give each its own `name:`.")


class JudgesFile(Settings):
    """A file of judges to add to a run, or of targets to collect responses from."""

    judges: list[AnyJudge] = Field(min_length=1)

    @model_validator(mode="wrap")
    @classmethod
    def _or_targets(cls, given: Any, check: Callable[[Any], Self]) -> Self:
        if isinstance(given, dict) and "targets" in given:
            given = {"judges": given["targets"]}
        return check(given)


def load_judges(judges: JudgesLike) -> list[Judge]:
    """Read a YAML file with a `judges:` list, or take model names, mappings and callables."""
    if isinstance(judges, str | os.PathLike):
        return validate(JudgesFile, read_yaml(Path(judges)), judges, Origin(Path(judges).absolute().parent)).judges
    if not judges:
        return []
    return validate(JudgesFile, {"judges": list(judges)}, "judges", Origin(Path.cwd())).judges
