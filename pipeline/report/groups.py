"""Groups, or corpora, held against each other: by the labels, and by each judge."""

from collections.abc import Iterator, Sequence

from pipeline.analysis.ratings import MAX_COMPARED_GROUPS
from pipeline.core.metric import STRICT, Metric
from pipeline.core.text import plural
from pipeline.report import cells
from pipeline.report import summary as standings
from pipeline.report.audit import rate_cells, rate_titles
from pipeline.report.blocks import Block, Cell, Paragraph, Plot, Rows, Table
from pipeline.report.judges import mistake_titles, mistakes, recall_cell, result_cell
from pipeline.report.summary import Part, Standings, places, shown_name
from pipeline.report.wording import amount, by_how_much, counted, in_a_sentence, listed, sentences
from pipeline.results import Gap, TrueDifference

FEW_GROUPS = 5  # up to here, a table with a column for each has room for their rates


def groups(part: Part, answered: str | None) -> Iterator[Block]:
    """`answered` names the table that the first screen has shown already."""
    for ranking in standings.of_groups(part):
        yield from compared(ranking, answered)
        yield _verdicts(part, ranking)
        yield _each_judge(part, ranking)
        yield from _raw_differences(part, ranking)


def gist(part: Part) -> str:
    return "; ".join(map(_gist, standings.of_groups(part)))


def _gist(ranking: Standings) -> str:
    if ranking.featured is None:
        return f"{plural(len(ranking.members), 'group')}, by {ranking.by}"
    standing = "leads" if ranking.are_contestants else "does worst"
    rank = cells.rank(ranking.members[ranking.featured].rank)
    return f"by {ranking.by}, {shown_name(ranking.featured)} {standing} (rank {rank})"


def compared(ranking: Standings, answered: str | None) -> Iterator[Block]:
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
    rows: Rows = [
        [
            f"{shown_name(pair.a)} minus {shown_name(pair.b)}",
            _gap(gap := pair.gap(metric.name), metric),
            _standing(pair),
            cells.p_value(gap.p_holm) if gap and pair.is_measured else cells.EMPTY,
            cells.count(pair.shared_requests) if pair.shared_requests else cells.EMPTY,
            *(_gap(pair.gap(other.name), other) for other in ranking.other_metrics),
        ]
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
    header = ["Pair", "Difference", "Standing", "p (Holm)", "Shared requests"]
    header += [f"In {in_a_sentence(other)}" for other in ranking.other_metrics]
    plot = Plot(1, "score" if metric.scale else "points", "no difference")
    caption = f"Each pair, by {ranking.by}"
    return cells.without_empty_columns(
        Table(ranking.file_name("pairs-"), caption, header, rows, folded=True, note=note, plot=plot)
    )


def _gap(gap: Gap | None, metric: Metric) -> Cell:
    if gap is None:
        return cells.EMPTY
    return cells.difference(gap.difference, gap.low, gap.high, metric)._replace(tone="" if gap.is_finding else "soft")


def _standing(pair: TrueDifference) -> Cell:
    if not pair.is_measured:
        return Cell("no finding", f"{pair.method} labels of {pair.judge}", tone="soft")
    return Cell("shown") if pair.finding else Cell("may be chance", tone="soft")


def _verdicts(part: Part, ranking: Standings) -> Table:
    rows: Rows = [
        [
            shown_name(name),
            cells.count(group.n),
            cells.verdict_text(group.verdict),
            cells.times(group.spread.strict if group.spread else None),
            cells.times(group.spread.underestimation if group.spread else None),
            listed([f"{flag.judge} on {flag.class_}" for flag in group.audit.flags]) or cells.EMPTY,
        ]
        for name, group in ranking.members.items()
    ]
    header = [ranking.by, "Rows", "Verdict", "Spread", "Underestimation", "Flags"]
    note = (
        "A group with too few labelled rows for a test inherits the whole corpus's verdict. Spread is the highest "
        "judge's count over the lowest, and underestimation is the labels' count over the lowest."
    )
    caption = f"Verdicts and flags, by {ranking.by}"
    return cells.without_empty_columns(
        Table(ranking.file_name("verdicts-"), caption, header, rows, folded=True, note=note)
    )


def _each_judge(part: Part, ranking: Standings) -> Table:
    rows: Rows = [
        [
            shown_name(name),
            judge,
            *rate_cells(result),
            result_cell(part, group, judge),
            recall_cell(result.screening),
            *mistakes(part, judge, result.screening, ranking.by, name),
            counted(result.counts),
        ]
        for name, group in ranking.members.items()
        for judge, result in group.judges.items()
    ]
    header = [ranking.by, "Judge", *rate_titles(part), "Result", "Recall", *mistake_titles(part), "Counts"]
    return cells.without_empty_columns(
        Table(ranking.file_name("judges-"), f"Each judge, by {ranking.by}", header, rows, folded=True)
    )


def _raw_differences(part: Part, ranking: Standings) -> Iterator[Table]:
    differences = [one for one in part.result.differences if ranking.by in one.by]
    if not differences or not part.run.results.complete:
        return
    rows: Rows = [
        [
            one.judge,
            shown_name(one.by[ranking.by]),
            cells.difference(one.difference, one.low, one.high, part.run.rubric.metrics[STRICT]),
            cells.p_value(one.p_holm),
            cells.count(one.shared_requests) if one.shared_requests else cells.EMPTY,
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


def leaderboards(parts: Sequence[Part]) -> Iterator[Table]:
    """Give a leaderboard with a column for each part, for each grouping that several of them have figures for."""
    by_grouping: dict[str, list[tuple[Part, Standings]]] = {}
    for part in parts:
        for ranking in standings.of_groups(part):
            if ranking.ranked:
                by_grouping.setdefault(ranking.by, []).append((part, ranking))
    for by, rankings in by_grouping.items():
        if len(rankings) > 1:
            columns = {f"{part.title}: {in_a_sentence(one.metric)}": _shaded_by_place(one) for part, one in rankings}
            yield _leaderboard(rankings[0][0], by, columns)


def _shaded_by_place(ranking: Standings) -> dict[str, Cell]:
    figures = {name: cells.headline(member.estimate, ranking.metric) for name, member in ranking.members.items()}
    values = {name: value for name, cell in figures.items() if (value := cell.numbers.get("")) is not None}
    own = places(values, ranking.metric)
    return figures | {name: figures[name]._replace(shade=1 - (place - 1) / len(own)) for name, place in own.items()}


def _leaderboard(part: Part, by: str, columns: dict[str, dict[str, Cell]]) -> Table:
    groups = dict.fromkeys(group for column in columns.values() for group in column)
    rows: Rows = [
        [shown_name(group), *(column.get(group, cells.EMPTY) for column in columns.values())] for group in groups
    ]
    note = f"Brackets give the {part.run.confidence} interval. A stronger shade is a better place."
    return Table(part.file_name(f"leaderboard-by-{by}"), f"Every figure, by {by}", [by, *columns], rows, note=note)
