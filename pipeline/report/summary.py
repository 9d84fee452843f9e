"""A finished run as the report reads it: the run, and each of its tasks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from pipeline.analysis.criteria import CriterionFailures
from pipeline.analysis.settings import Gate, Rules
from pipeline.core.hashing import file_stem
from pipeline.core.manifest import JudgeDescription, Manifest
from pipeline.core.metric import Metric, Metrics
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric
from pipeline.core.settings import Settings
from pipeline.core.text import command_line, plural_of
from pipeline.corpus.settings import CorpusSettings
from pipeline.report.blocks import Block
from pipeline.report.explanations import labels_name
from pipeline.report.units import BATTLES, Nouns, nouns_of, worded_metrics
from pipeline.report.wording import as_set
from pipeline.results import CorpusResult, Figure, Results, RubricResults
from pipeline.viewer.listing import Query, Show


class Report(Settings):
    include_text: bool = Field(
        True, description="`false` keeps the text of rows, replies and providers' errors out of every report."
    )


class FailingCriterion(NamedTuple):
    row_id: str  # of one row that has it
    text: str | None  # None where the report leaves text out
    counts: CriterionFailures


class CaseRows(NamedTuple):
    before: Row
    after: Row


class Excerpts(NamedTuple):
    """What a report quotes of the rows. It has none of their text where `include_text` is off."""

    criteria: Mapping[tuple[str, str], Sequence[FailingCriterion]] = {}  # by rubric and corpus
    worse_cases: Sequence[CaseRows] = ()  # of the gate's first regressions
    behind_alarms: Mapping[tuple[str, str], Row] = {}  # by corpus and id


@dataclass(frozen=True)
class RunSummary:
    """All that a report is made from, other than the rows."""

    results: Results
    rubrics: Sequence[Rubric]
    corpora: Mapping[str, CorpusSettings]
    manifest: Manifest
    rules: Rules
    gate: Gate | None
    limit: int | None
    judges: Mapping[str, JudgeDescription]
    config_file: Path  # this and `directory` are for the commands that the report suggests
    directory: Path
    excerpts: Excerpts
    preface: Sequence[Block] = ()  # the blocks that a study adds

    @cached_property
    def tasks(self) -> list[TaskSummary]:
        return [
            TaskSummary(self, rubric, name, result)
            for rubric in self.rubrics
            for name, result in self.under(rubric).corpora.items()
        ]

    @property
    def subjects(self) -> list[TaskSummary]:
        """The tasks that the run asks about. A corpus that lends its labels to another is only evidence."""
        lenders = {task.result.verdict.borrowed_from for task in self.tasks}
        return [task for task in self.tasks if task.corpus not in lenders]

    def tasks_under(self, rubric: Rubric) -> list[TaskSummary]:
        return [task for task in self.tasks if task.rubric is rubric]

    def under(self, rubric: Rubric) -> Results | RubricResults:
        return self.results.rubrics.get(rubric.name) or self.results

    @property
    def confidence(self) -> str:
        return as_set(self.rules.screening.confidence)

    @property
    def floor(self) -> str:
        return as_set(self.rules.screening.recall_floor)


@dataclass(frozen=True)
class TaskSummary:
    """The results of one corpus under one rubric."""

    run: RunSummary
    rubric: Rubric
    corpus: str
    result: CorpusResult

    @property
    def title(self) -> str:
        """The shortest name that tells this task from the run's other tasks."""
        return ", on ".join(self._distinguishing.values()) or self.corpus

    @property
    def settings(self) -> CorpusSettings:
        return self.run.corpora[self.corpus]

    @property
    def has_battles(self) -> bool:
        return self.nouns == BATTLES

    @property
    def criteria(self) -> Sequence[FailingCriterion]:
        """The criteria that fail most, the worst first."""
        return self.run.excerpts.criteria.get((self.rubric.name, self.corpus), ())

    @cached_property
    def metrics(self) -> Metrics:
        return worded_metrics(self.rubric, self.settings)

    @property
    def metric(self) -> Metric:
        """The metric of the headline's figure, or where there is none, the one that it would have."""
        estimate = self.result.estimate
        return self.metrics[estimate.headline] if estimate.figure() and not self.result.units else self.metrics.headline

    @property
    def figure(self) -> Figure | None:
        return self.result.estimate.figure(self.metric.name)

    @property
    def nouns(self) -> Nouns:
        return nouns_of(self.rubric, self.settings)

    @property
    def positives(self) -> str:
        """What a judge must find. Where people skipped the rest of a settled unit, judges are tested on units."""
        units = self.result.units
        if units and units.skipped_rows:
            return self.metrics.headline.title.removeprefix("Share of ")
        return f"{plural_of(self.nouns.row)} that {self.rubric.answer.are_counted}"

    @property
    def calibration(self) -> TaskSummary:
        """The task on whose labels the judges were screened. That is this task, unless it borrows a verdict."""
        return self.on_corpus(self.result.verdict.borrowed_from)

    @property
    def labels_name(self) -> str:
        return labels_name(self.calibration.result.reference)

    def on_corpus(self, name: str | None) -> TaskSummary:
        """Return the task of another corpus under the same rubric, or this task if the run has no such corpus."""
        return next((task for task in self.run.tasks_under(self.rubric) if task.corpus == name), self)

    def file_name(self, table: str) -> str:
        rubric = [self.rubric.name] if len(self.run.rubrics) > 1 else []
        return "-".join(map(file_stem, [*rubric, self.corpus, table]))

    def link(self, judge: str | None = None, show: Show | None = None, **filters: str | None) -> str:
        """Return the link to some of this task's rows. `filters` are further fields of `Query`."""
        return Query(judge=judge, show=show, **self._distinguishing, **filters).link

    def command(self, name: str, *options: object) -> str:
        """Write a command that takes the config, for this task."""
        selection = [word for key, value in sorted(self._distinguishing.items()) for word in (f"--{key}", value)]
        return command_line(name, self.run.config_file, *selection, *options)

    @property
    def _distinguishing(self) -> dict[str, str]:
        """The names of the rubric and the corpus, each only if the run has several."""
        names = {"rubric": self.rubric.name} if len(self.run.rubrics) > 1 else {}
        return names | ({"corpus": self.corpus} if len(self.run.under(self.rubric).corpora) > 1 else {})
