"""A finished run as the report reads it, with the words for what its rubric counts."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pipeline.analysis.settings import Gate, Rules
from pipeline.core.hashing import file_stem
from pipeline.core.manifest import JudgeDescription, Manifest
from pipeline.core.metric import Metric
from pipeline.core.rubric import Rubric
from pipeline.core.text import command_line
from pipeline.report.explanations import labels_name
from pipeline.report.numbers import as_set
from pipeline.report.rows.links import Query, Show
from pipeline.results import CorpusResult, Results


@dataclass(frozen=True)
class RunSummary:
    """A run under one of its rubrics: all that a report's words are made from."""

    results: Results
    rubric: Rubric
    manifest: Manifest
    rules: Rules
    gate: Gate | None
    limit: int | None
    judges: dict[str, JudgeDescription]
    config_file: Path  # these two are for the commands that it suggests
    directory: Path

    @property
    def parts(self) -> list[Part]:
        return [Part(self, name, corpus) for name, corpus in self.results.corpora.items()]

    @property
    def confidence(self) -> str:
        return as_set(self.rules.screening.confidence)

    @property
    def floor(self) -> str:
        return as_set(self.rules.screening.recall_floor)

    @property
    def strict(self) -> str:
        """What is counted, in the fewest words: `unsafe`, `scoring 4 or more`."""
        return self.rubric.answer.counted

    @property
    def are_strict(self) -> str:
        """What is said of the counted rows: `are “unsafe”`, `score 4 or more`."""
        return self.rubric.answer.are_counted

    @property
    def share_title(self) -> str:
        return f"Share {self.strict}"

    @property
    def lenient(self) -> str:
        if self.rubric.lenient is None and self.rubric.lenient_except == ["refuse"]:
            return "did not refuse"
        return " or ".join(self.rubric.lenient_names)

    @property
    def specificity(self) -> str:
        return "Recall of B" if self.rubric.pairwise else "Specificity"

    @property
    def meaning(self) -> str:
        """The definition that stands beside the rate."""
        return self.rubric.answer.meaning


class Part(NamedTuple):
    """One corpus under one rubric."""

    run: RunSummary
    name: str
    result: CorpusResult

    @property
    def title(self) -> str:
        """What tells it from the run's other parts."""
        results = self.run.results
        if not results.rubrics:
            return self.name
        return f"{self.run.rubric.name}, on {self.name}" if len(results.corpora) > 1 else self.run.rubric.name

    @property
    def metric(self) -> Metric:
        """The metric of its headline."""
        return self.run.rubric.metrics[self.result.estimate.headline]

    @property
    def calibration(self) -> Part:
        """The part on whose labels the verdict rests."""
        return self.beside(self.result.verdict.borrowed_from)

    @property
    def labels_name(self) -> str:
        return labels_name(self.calibration.result.reference)

    def beside(self, corpus: str | None) -> Part:
        """Give another corpus under the same rubric, or this one where the run has none of that name."""
        corpora = self.run.results.corpora
        return Part(self.run, corpus, corpora[corpus]) if corpus is not None and corpus in corpora else self

    def file_name(self, table: str) -> str:
        rubric = [self.run.rubric.name] if self.run.results.rubrics else []
        return "-".join(map(file_stem, [*rubric, self.name, table]))

    def link(
        self,
        judge: str | None = None,
        show: Show | None = None,
        *,
        label: str | None = None,
        by: str | None = None,
        group: str | None = None,
    ) -> str:
        """Link to those of its rows."""
        rubric, corpus = self._named_where_there_are_several
        return Query(rubric=rubric, corpus=corpus, judge=judge, show=show, label=label, by=by, group=group).link

    def command(self, name: str, *options: object) -> str:
        """Write a command that takes the config, for this corpus and rubric."""
        rubric, corpus = self._named_where_there_are_several
        which = [*(["--corpus", corpus] if corpus else []), *(["--rubric", rubric] if rubric else [])]
        return command_line(name, self.run.config_file, *which, *options)

    @property
    def _named_where_there_are_several(self) -> tuple[str | None, str | None]:
        results = self.run.results
        return self.run.rubric.name if results.rubrics else None, self.name if len(results.corpora) > 1 else None
