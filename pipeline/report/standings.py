"""The groups of one column, or the corpora of a run, in their order from best to worst."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pipeline.core.hashing import file_stem
from pipeline.core.labels import COLUMN_SEPARATOR, VALUE_SEPARATOR
from pipeline.core.metric import STRICT, Metric
from pipeline.report import cells
from pipeline.report.document import Cell, Plot, Table
from pipeline.report.numbers import sentences
from pipeline.report.summary import Part, RunSummary
from pipeline.results import SliceResult, TrueDifference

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
