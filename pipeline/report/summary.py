"""A finished run as the report reads it, with the words for what its rubric counts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from pipeline.analysis.settings import Gate, Rules
from pipeline.core.hashing import file_stem
from pipeline.core.labels import COLUMN_SEPARATOR, VALUE_SEPARATOR
from pipeline.core.manifest import JudgeDescription, Manifest
from pipeline.core.metric import STRICT, Metric
from pipeline.core.rubric import Rubric
from pipeline.core.settings import Settings
from pipeline.core.text import command_line
from pipeline.report import cells
from pipeline.report.blocks import Cell, Plot, Table
from pipeline.report.explanations import labels_name
from pipeline.report.wording import as_set, sentences
from pipeline.results import CorpusResult, Results, SliceResult, TrueDifference
from pipeline.viewer.listing import Query, Show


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


class Report(Settings):
    include_text: bool = Field(
        True, description="`false` keeps the text of rows, replies and providers' errors out of every report."
    )


CORPUS = "corpus"
RANK_NOTE = "Rank is the range of places that the evidence allows."
# Words in a column's name that say whether its groups compete. Without one, groups that answer the same requests do.
CONTESTANTS = {"model", "target", "system", "version", "variant", "agent", "assistant", "bot", "checkpoint", "release"}
SLICES = {"topic", "category", "language", "lang", "locale", "domain", "day", "date", "week", "month"}


class Standings(NamedTuple):
    run: RunSummary
    part: Part | None  # whose groups these are; None for the run's corpora
    by: str
    metric: Metric  # that the order goes by
    members: Mapping[str, SliceResult]  # the best first, and those without a figure last
    comparisons: Sequence[TrueDifference]

    @property
    def ranked(self) -> list[str]:
        """The members that labels of their own give a rank."""
        return [name for name, member in self.members.items() if member.rank]

    @property
    def findings(self) -> list[TrueDifference]:
        return [pair for pair in self.comparisons if pair.finding]

    @property
    def other_metrics(self) -> list[Metric]:
        return [metric for metric in self.run.rubric.metrics.values() if metric is not self.metric]

    @property
    def has_figures(self) -> bool:
        return any(member.estimate.strict for member in self.members.values())

    @property
    def findings_sentence(self) -> str:
        measured = sum(pair.is_measured for pair in self.comparisons)
        return f"Allowing for their number, {len(self.findings):,} of the {measured:,} pairs are shown to differ."

    @property
    def are_contestants(self) -> bool:
        """Whether the members compete, as models do. Of topics, languages or weeks it is the worst that matters."""
        words = set(re.findall(r"[a-z]+", self.by.lower()))
        if words & SLICES:
            return False
        return bool(words & CONTESTANTS) or all(pair.shared_requests for pair in self.comparisons)

    @property
    def featured(self) -> str | None:
        """The member to name: the best of contestants or else the worst, if it is shown to differ from another."""
        if not self.ranked:
            return None
        name = self.ranked[0 if self.are_contestants else -1]
        return name if any(name in (pair.a, pair.b) for pair in self.findings) else None

    def file_name(self, prefix: str) -> str:
        if self.part:
            return self.part.file_name(f"{prefix}by-{self.by}")
        rubric = f"{file_stem(self.run.rubric.name)}-" if self.run.results.rubrics else ""
        return f"{rubric}{prefix}corpora"

    def name_cell(self, name: str) -> Cell:
        link = self.part.link(by=self.by, group=name) if self.part else self.run.parts[0].beside(name).link()
        return Cell(shown_name(name), link=link)

    def table(self) -> Table:
        """Give the ranked chart."""
        metric = self.metric
        rows = [
            [
                self.name_cell(name),
                cells.headline(member.estimate, metric),
                cells.rank(member.rank),
                cells.EMPTY if self.part else cells.trusted_judge(member.verdict),
                cells.count_of(member.reference.n if member.reference else 0, member.n),
                *(cells.figure_of(member.estimate, other) for other in self.other_metrics),
            ]
            for name, member in self.members.items()
        ]
        header = [self.by, metric.title, "Rank", "Trusted judge", "Labelled rows"]
        header += [other.title for other in self.other_metrics]
        note = sentences(
            f"Brackets and bars give the {self.run.confidence} interval.",
            {True: "Higher is better.", False: "Lower is better.", None: ""}[metric.higher_is_better],
            RANK_NOTE if self.ranked else "",
        )
        plot = Plot(1, "score" if metric.scale else "percent")
        table = Table(self.file_name(""), f"{metric.title}, by {self.by}", header, rows, note=note, plot=plot)
        return cells.without_empty_columns(table)


def shown_name(group: str) -> str:
    return group or "(blank)"


def of_groups(part: Part) -> list[Standings]:
    """Give the standings under each of a corpus's groupings."""
    by_column: dict[str, dict[str, SliceResult]] = {}
    for group in part.result.groups:
        by_column.setdefault(COLUMN_SEPARATOR.join(group.by), {})[VALUE_SEPARATOR.join(group.by.values())] = group
    return [
        _standings(part.run, part, by, groups, [pair for pair in part.result.comparisons if pair.by == by])
        for by, groups in by_column.items()
    ]


def of_corpora(run: RunSummary) -> Standings:
    return _standings(run, None, CORPUS, run.results.corpora, run.results.comparisons)


def places(values: Mapping[str, float], metric: Metric) -> dict[str, int]:
    """Return each group's place, where 1 is the best. Equal values share a place."""
    best_first = sorted(values.values(), reverse=bool(metric.higher_is_better))
    return {group: 1 + best_first.index(value) for group, value in values.items()}


def _standings(
    run: RunSummary, part: Part | None, by: str, members: Mapping[str, SliceResult], pairs: Sequence[TrueDifference]
) -> Standings:
    metric = _metric_of(run, members.values())
    sign = -1 if metric.higher_is_better else 1

    def place(name: str) -> tuple[bool, float]:
        figure = members[name].estimate.figure(metric.name)
        return figure is None or figure.is_only_a_range, sign * figure.value if figure else 0

    return Standings(run, part, by, metric, {name: members[name] for name in sorted(members, key=place)}, pairs)


def _metric_of(run: RunSummary, members: Iterable[SliceResult]) -> Metric:
    """Give the rubric's headline metric where two members, or the only one, have its figure. Else the strict rate."""
    headline = run.rubric.answer.headline
    have_it = [member.estimate.figure(headline) is not None for member in members]
    return run.rubric.metrics[headline if sum(have_it) >= min(2, len(have_it)) else STRICT]
