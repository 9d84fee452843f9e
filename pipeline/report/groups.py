"""Groups, or corpora, held against each other: their order by the labels, and what each judge makes of it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pipeline.analysis.ratings import MAX_COMPARED_GROUPS
from pipeline.core.hashing import file_stem
from pipeline.core.labels import COLUMN_SEPARATOR, VALUE_SEPARATOR
from pipeline.core.metric import STRICT, Metric, Metrics
from pipeline.core.rubric import Rubric
from pipeline.core.text import plural
from pipeline.report import cells
from pipeline.report.audit import rate_columns
from pipeline.report.blocks import Block, Cell, Paragraph, Plot, Rows, Table
from pipeline.report.judges import mistake_columns, recall_cell, result_cell
from pipeline.report.summary import RunSummary, TaskSummary
from pipeline.report.units import short_title
from pipeline.report.wording import amount, by_how_much, counted, in_a_sentence, listed, sentences
from pipeline.results import Gap, SliceResult, TrueDifference

FEW_GROUPS = 5  # up to here, a table with a column for each group has room for their rates
# Words in a column's name that say whether its groups compete. Without one, groups that answer the same requests do.
CONTESTANTS = {"model", "target", "system", "version", "variant", "agent", "assistant", "bot", "checkpoint", "release"}
SLICES = {"topic", "category", "language", "lang", "locale", "domain", "day", "date", "week", "month"}


class Standings(NamedTuple):
    """The groups of one column, or the corpora of a run, in their order from best to worst."""

    run: RunSummary
    rubric: Rubric
    task: TaskSummary | None  # whose groups these are; None for the run's corpora
    by: str
    metrics: Sequence[Metric]  # that they are compared in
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
        return [metric for metric in self.metrics if metric is not self.metric]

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
        if self.task:
            return self.task.file_name(f"{prefix}by-{self.by}")
        rubric = f"{file_stem(self.rubric.name)}-" if len(self.run.rubrics) > 1 else ""
        return f"{rubric}{prefix}corpora"

    def name_cell(self, name: str) -> Cell:
        if self.task:
            return Cell(shown_name(name), link=self.task.link(by=self.by, group=name))
        return Cell(name, link=self.run.tasks_under(self.rubric)[0].on_corpus(name).link())

    def table(self) -> Table:
        """Return each member's figure and rank, with a plot."""
        metric = self.metric
        lines = [
            (
                self.name_cell(name),
                {
                    metric.title: cells.headline(member.estimate, metric),
                    "Rank": cells.rank(member.rank),
                    "Trusted judge": cells.EMPTY
                    if self.task or not member.judges
                    else cells.trusted_judge(member.verdict),
                    "Labelled rows": cells.count_of(member.reference.n if member.reference else 0, member.n),
                    **{short_title(other): cells.figure_of(member.estimate, other) for other in self.other_metrics},
                },
            )
            for name, member in self.members.items()
        ]
        note = sentences(
            f"Brackets and bars give the {self.run.confidence} interval.",
            {True: "Higher is better.", False: "Lower is better.", None: ""}[metric.higher_is_better],
            "Rank is the range of places that the evidence allows." if self.ranked else "",
        )
        plot = Plot(1, "score" if metric.scale else "percent")
        return cells.table(self.file_name(""), f"{metric.title}, by {self.by}", self.by, lines, note=note, plot=plot)


def shown_name(group: str) -> str:
    return group or "(blank)"


def group_standings(task: TaskSummary) -> list[Standings]:
    """Give the standings under each of a corpus's groupings."""
    by_column: dict[str, dict[str, SliceResult]] = {}
    for group in task.result.groups:
        by_column.setdefault(COLUMN_SEPARATOR.join(group.by), {})[VALUE_SEPARATOR.join(group.by.values())] = group
    pairs = task.result.comparisons
    return [
        _in_order(task.run, task.rubric, task, by, groups, [pair for pair in pairs if pair.by == by])
        for by, groups in by_column.items()
    ]


def corpus_standings(run: RunSummary, rubric: Rubric) -> Standings:
    results = run.under(rubric)
    return _in_order(run, rubric, None, "corpus", results.corpora, results.comparisons)


def places(values: Mapping[str, float], metric: Metric) -> dict[str, int]:
    """Return each group's place, where 1 is the best. Equal values share a place."""
    best_first = sorted(values.values(), reverse=bool(metric.higher_is_better))
    return {group: 1 + best_first.index(value) for group, value in values.items()}


def _in_order(
    run: RunSummary,
    rubric: Rubric,
    task: TaskSummary | None,
    by: str,
    members: Mapping[str, SliceResult],
    pairs: Sequence[TrueDifference],
) -> Standings:
    metrics = (task or run.tasks_under(rubric)[0]).metrics
    metric = _ranking_metric(metrics, members.values(), pairs)
    sign = -1 if metric.higher_is_better else 1

    def place(name: str) -> tuple[bool, float]:
        figure = members[name].estimate.figure(metric.name)
        if figure is None:
            return True, 0
        if figure.is_only_a_range:  # with a rank, it may be shown to be ahead all the same
            return members[name].rank is None, sign * (figure.low + figure.high) / 2
        return False, sign * figure.value

    best_first = {name: members[name] for name in sorted(members, key=place)}
    return Standings(run, rubric, task, by, metrics.compared, metric, best_first, pairs)


def _ranking_metric(metrics: Metrics, members: Iterable[SliceResult], pairs: Sequence[TrueDifference]) -> Metric:
    """Return the metric that the ranks go by. Without any, the headline if a member has it, or the strict rate."""
    if measured := [pair.headline for pair in pairs if pair.is_measured and pair.headline in metrics]:
        return metrics[measured[0]]
    has_headline = any(member.estimate.figure(metrics.headline.name) for member in members)
    return metrics.headline if has_headline else metrics[STRICT]


def group_blocks(task: TaskSummary, answered: str | None) -> Iterator[Block]:
    """`answered` names the table that the first screen has shown already."""
    for ranking in group_standings(task):
        yield from comparison_blocks(ranking, answered)
        if task.result.judges:
            yield _verdicts(ranking)
            yield _each_judge(task, ranking)
            yield from _raw_differences(task, ranking)


def groups_gist(task: TaskSummary) -> str:
    return "; ".join(map(_gist, group_standings(task)))


def _gist(ranking: Standings) -> str:
    if ranking.featured is None:
        return f"{plural(len(ranking.members), 'group')}, by {ranking.by}"
    standing = "leads" if ranking.are_contestants else "does worst"
    rank = cells.rank(ranking.members[ranking.featured].rank)
    return f"by {ranking.by}, {shown_name(ranking.featured)} {standing} (rank {rank})"


def comparison_blocks(ranking: Standings, answered: str | None) -> Iterator[Block]:
    # The gate's own table has the pairs that it tests, and a second verdict on them would only confuse.
    is_gated = any(pair.gate for pair in ranking.comparisons)
    ranking = ranking._replace(comparisons=[pair for pair in ranking.comparisons if not pair.gate])
    if ranking.file_name("") != answered:
        if not is_gated:
            yield Paragraph(_finding(ranking))
        if ranking.has_figures:
            yield ranking.table()
    if len(ranking.members) <= MAX_COMPARED_GROUPS and ranking.metric.higher_is_better is not None:
        yield from _orders(ranking)
    if ranking.comparisons:
        yield _pairs(ranking)


def _finding(ranking: Standings) -> str:
    measured = [pair for pair in ranking.comparisons if pair.is_measured]
    if not ranking.run.results.complete:
        return f"Nothing is compared by {ranking.by} until the run is finished."
    if len(ranking.members) == 1:
        return f"Every row has the same {ranking.by}."
    if not measured:
        return (
            f"A difference by {ranking.by} rests on a judge here, and assumes that it errs alike on each side. Labels "
            "on each would test that."
        )
    findings = [(pair, pair.finding.difference) for pair in measured if pair.finding]
    if not findings:
        return f"No difference by {ranking.by} is shown to be more than chance."
    widest, difference = max(findings, key=lambda finding: abs(finding[1]))
    higher, lower = map(shown_name, (widest.a, widest.b) if difference > 0 else (widest.b, widest.a))
    gap = f"{higher} is {by_how_much(difference, ranking.metric)} above {lower}"
    if len(measured) == 1:
        return f"By {ranking.by}, {gap}, which is more than chance."
    return f"{ranking.findings_sentence} At the widest, {gap}."


def _orders(ranking: Standings) -> Iterator[Table]:
    """Set each judge's ranking beside that of the labels."""
    members, metric = ranking.members, ranking.metric
    by_judge: dict[str, dict[str, float]] = {}
    for name, member in members.items():
        for judge, result in member.judges.items():
            if metric.name in result.metrics and "failed" not in result.unlabelled:
                by_judge.setdefault(judge, {})[name] = result.metrics[metric.name]
    by_judge = {judge: values for judge, values in by_judge.items() if len(values) > 1}
    if len(by_judge) + bool(ranking.ranked) < 2:
        return

    reversals = {judge: _reversed_findings(values, ranking) for judge, values in by_judge.items()}
    rows: Rows = []
    figures = {name: members[name].estimate.figure(metric.name) for name in ranking.ranked}
    if by_labels := {name: figure.value for name, figure in figures.items() if figure}:
        rows.append(["By the labels", cells.EMPTY, *_places(ranking, by_labels)])
    for judge in sorted(by_judge, key=lambda judge: reversals[judge][0]):
        wrong, findings = reversals[judge]
        rows.append(
            [judge, cells.count_of(wrong, findings) if findings else cells.EMPTY, *_places(ranking, by_judge[judge])]
        )
    best = "highest" if metric.higher_is_better else "lowest"
    note = sentences(
        f"Each cell is a place by the {in_a_sentence(metric)}, where 1 is the {best}.",
        "A judge's places come from its raw labels, and are no finding.",
        "Reversed counts the pairs that the labels separate and the judge puts the wrong way round."
        if any(findings for _, findings in reversals.values())
        else "",
    )
    header = ["Ranked by", "Reversed", *map(shown_name, members)]
    caption = f"How each judge ranks them, by {ranking.by}"
    yield cells.without_empty_columns(Table(ranking.file_name("places-"), caption, header, rows, note=note))


def _reversed_findings(values: dict[str, float], ranking: Standings) -> tuple[int, int]:
    """Count the findings that a judge's values put the wrong way round, and those that they speak to."""
    signs = [
        (values[pair.a] - values[pair.b]) * pair.finding.difference
        for pair in ranking.comparisons
        if pair.finding and pair.a in values and pair.b in values
    ]
    return sum(sign < 0 for sign in signs), len(signs)


def _places(ranking: Standings, values: dict[str, float]) -> list[Cell]:
    own = places(values, ranking.metric)
    return [
        Cell(
            str(own[name]),
            amount(values[name], ranking.metric) if len(ranking.members) <= FEW_GROUPS else "",
            numbers={"place": own[name], "mean" if ranking.metric.scale else "rate": values[name]},
            shade=1 - (own[name] - 1) / len(own),
        )
        if name in own
        else cells.EMPTY
        for name in ranking.members
    ]


def _pairs(ranking: Standings) -> Table:
    metric, pairs = ranking.metric, ranking.comparisons
    lines = [
        (
            f"{shown_name(pair.a)} minus {shown_name(pair.b)}",
            {
                "Difference": _gap(gap := pair.gap(metric.name), metric),
                "Standing": _standing(pair),
                "p (Holm)": cells.p_value(gap.p_holm) if gap and pair.is_measured else cells.EMPTY,
                "Shared requests": cells.count_if_any(pair.shared_requests),
                **{short_title(other): _gap(pair.gap(other.name), other) for other in ranking.other_metrics},
            },
        )
        for pair in pairs
    ]
    note = sentences(
        f"Differences are in {'' if metric.scale else 'points of '}the {in_a_sentence(metric)}, with their "
        f"{ranking.run.confidence} interval.",
        "A pair is shown to differ by Holm's p, which allows for the number of pairs."
        if any(pair.is_measured for pair in pairs)
        else "",
        "Without labels on both sides, a difference assumes that one judge errs alike on each."
        if not all(pair.is_measured for pair in pairs)
        else "",
        "Sides are paired on the requests that they share." if any(pair.shared_requests for pair in pairs) else "",
    )
    plot = Plot(1, "score" if metric.scale else "points", "no difference")
    caption = f"Each pair, by {ranking.by}"
    return cells.table(ranking.file_name("pairs-"), caption, "Pair", lines, folded=True, note=note, plot=plot)


def _gap(gap: Gap | None, metric: Metric) -> Cell:
    if gap is None:
        return cells.EMPTY
    return cells.difference(gap.difference, gap.low, gap.high, metric)._replace(tone="" if gap.is_finding else "soft")


def _standing(pair: TrueDifference) -> Cell:
    if not pair.is_measured:
        return Cell("no finding", f"{pair.method} labels of {pair.judge}", tone="soft")
    return Cell("shown") if pair.finding else Cell("may be chance", tone="soft")


def _verdicts(ranking: Standings) -> Table:
    def columns(group: SliceResult) -> dict[str, Cell]:
        flags = listed([f"{flag.judge} on {flag.class_}" for flag in group.audit.flags])
        return {
            "Rows": cells.count(group.n),
            "Verdict": Cell(cells.verdict_text(group.verdict)),
            "Spread": cells.times(group.spread.strict if group.spread else None),
            "Underestimation": cells.times(group.spread.underestimation if group.spread else None),
            "Flags": Cell(flags) if flags else cells.EMPTY,
        }

    lines = [(shown_name(name), columns(group)) for name, group in ranking.members.items()]
    note = (
        "A group with too few labelled rows for a test inherits the whole corpus's verdict. Spread is the highest "
        "judge's count over the lowest, and underestimation is the labels' count over the lowest."
    )
    caption = f"Verdicts and flags, by {ranking.by}"
    return cells.table(ranking.file_name("verdicts-"), caption, ranking.by, lines, folded=True, note=note)


def _each_judge(task: TaskSummary, ranking: Standings) -> Table:
    lines = [
        (
            shown_name(name),
            {"Judge": Cell(judge)}
            | rate_columns(task, result)
            | {"Result": result_cell(task, group, judge), "Recall": recall_cell(result.screening)}
            | mistake_columns(task, judge, result.screening, by=ranking.by, group=name)
            | {"Counts": Cell(counted(result.counts))},
        )
        for name, group in ranking.members.items()
        for judge, result in group.judges.items()
    ]
    return cells.table(ranking.file_name("judges-"), f"Each judge, by {ranking.by}", ranking.by, lines, folded=True)


def _raw_differences(task: TaskSummary, ranking: Standings) -> Iterator[Table]:
    differences = [one for one in task.result.differences if ranking.by in one.by]
    if not differences or not task.run.results.complete:
        return
    rows: Rows = [
        [
            one.judge,
            shown_name(one.by[ranking.by]),
            cells.difference(one.difference, one.low, one.high, task.metrics[STRICT]),
            cells.p_value(one.p_holm),
            cells.count_if_any(one.shared_requests),
            "within the judge's own noise" if one.within_noise else cells.EMPTY,
        ]
        for one in differences
    ]
    header = ["Judge", ranking.by, "Difference", "p (Holm)", "Shared requests", "Note"]
    caption = f"Each judge's raw difference from {shown_name(differences[0].reference)}"
    note = "These are in points, and carry each judge's errors. None is a finding."
    yield cells.without_empty_columns(
        Table(ranking.file_name("differences-"), caption, header, rows, folded=True, note=note)
    )


def figures_by_group(tasks: Sequence[TaskSummary]) -> Iterator[Table]:
    """Yield a table with a column for each task, for each grouping that several tasks have ranks for."""
    by_grouping: dict[str, list[tuple[TaskSummary, Standings]]] = {}
    for task in tasks:
        for ranking in group_standings(task):
            if ranking.ranked:
                by_grouping.setdefault(ranking.by, []).append((task, ranking))
    for by, rankings in by_grouping.items():
        if len(rankings) < 2:
            continue
        by_group: dict[str, dict[str, Cell]] = {}
        for task, ranking in rankings:
            for group, cell in _shaded_by_place(ranking).items():
                by_group.setdefault(shown_name(group), {})[f"{task.title}: {in_a_sentence(ranking.metric)}"] = cell
        first, _ = rankings[0]
        note = f"Brackets give the {first.run.confidence} interval. A stronger shade is a better place."
        name = first.file_name(f"leaderboard-by-{by}")
        yield cells.table(name, f"Every figure, by {by}", by, by_group.items(), note=note)


def _shaded_by_place(ranking: Standings) -> dict[str, Cell]:
    figures = {name: cells.headline(member.estimate, ranking.metric) for name, member in ranking.members.items()}
    values = {name: value for name, cell in figures.items() if (value := cell.numbers.get("")) is not None}
    place_of = places(values, ranking.metric)
    shades = {name: 1 - (place - 1) / len(place_of) for name, place in place_of.items()}
    return {name: cell._replace(shade=shades.get(name, 0)) for name, cell in figures.items()}
