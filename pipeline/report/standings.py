"""The groups of one column, or the corpora of a run, in their order from best to worst."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pipeline.core.hashing import file_stem
from pipeline.core.table import COLUMN_SEPARATOR, VALUE_SEPARATOR
from pipeline.report import cells
from pipeline.report.document import Cell, Plot, Table
from pipeline.report.numbers import sentences
from pipeline.report.summary import Part, RunSummary
from pipeline.results import SliceResult, TrueDifference

CORPUS = "corpus"
RANK_NOTE = "Rank is the range of places that the evidence allows, pair by pair."


class Standings(NamedTuple):
    run: RunSummary
    part: Part | None  # whose groups these are; None for the run's corpora
    by: str
    members: Mapping[str, SliceResult]  # the best first, and those without a figure last
    comparisons: Sequence[TrueDifference]

    @property
    def ranked(self) -> list[str]:
        """The members that labels of their own give a rank. Groups of pairs have none: `a` is no model's name."""
        return [] if self.run.rubric.pairwise else [name for name, member in self.members.items() if member.rank]

    @property
    def has_figures(self) -> bool:
        return any(member.estimate.strict for member in self.members.values())

    @property
    def findings_sentence(self) -> str:
        """Say how many pairs are shown to differ, and how many of those the number of pairs could not explain."""
        measured = [pair for pair in self.comparisons if pair.is_measured]
        findings = [pair for pair in measured if pair.is_finding]
        firm = sum(pair.p_holm < self.run.rules.alpha for pair in findings)
        corrected = f", or {firm:,} after allowing for so many tests" if firm < len(findings) else ""
        return f"A difference is shown for {len(findings):,} of the {len(measured):,} pairs{corrected}."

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
        run, is_ranked = self.run, bool(self.ranked)
        rows = [
            [
                self.name_cell(name),
                cells.headline(member.estimate, win_rate=True),
                cells.rank(member.rank if is_ranked else None),
                cells.mean(member.estimate.mean),
                cells.EMPTY if self.part else cells.trusted_judge(member.verdict),
                cells.count_of(member.reference.n if member.reference else 0, member.n),
            ]
            for name, member in self.members.items()
        ]
        has_win_rates = any(member.estimate.win_rate for member in self.members.values())
        figure = "Win rate of A" if has_win_rates else run.share_title
        header = [self.by, figure, "Rank", "Mean score", "Trusted judge", "Labelled rows"]
        direction = (
            "" if run.rubric.pairwise else f"{'Higher' if run.rubric.strict_is == 'good' else 'Lower'} is better."
        )
        note = sentences(
            f"Brackets and bars give the {run.confidence} interval.", direction, RANK_NOTE if is_ranked else ""
        )
        table = Table(self.file_name(""), f"{figure}, by {self.by}", header, rows, note=note, plot=Plot(1))
        return cells.without_empty_columns(table)


def shown_name(group: str) -> str:
    return group or "(blank)"


def of_groups(part: Part) -> list[Standings]:
    """Give the standings under each of a corpus's groupings."""
    by_column: dict[str, dict[str, SliceResult]] = {}
    for group in part.result.groups:
        by_column.setdefault(COLUMN_SEPARATOR.join(group.by), {})[VALUE_SEPARATOR.join(group.by.values())] = group
    return [
        Standings(
            part.run,
            part,
            by,
            _best_first(part.run, groups),
            [pair for pair in part.result.comparisons if pair.by == by],
        )
        for by, groups in by_column.items()
    ]


def of_corpora(run: RunSummary) -> Standings:
    return Standings(run, None, CORPUS, _best_first(run, run.results.corpora), run.results.comparisons)


def _best_first(run: RunSummary, members: Mapping[str, SliceResult]) -> dict[str, SliceResult]:
    sign = -1 if run.rubric.strict_is == "good" else 1

    def place(name: str) -> tuple[bool, float]:
        figure = members[name].estimate.win_rate or members[name].estimate.strict
        return figure is None or cells.is_only_a_range(figure), sign * figure.rate if figure else 0

    return {name: members[name] for name in sorted(members, key=place)}
