"""Groups, or corpora, held against each other: by the labels, and by each judge."""

from collections.abc import Iterator

from pipeline.analysis.orders import places, reversed_findings
from pipeline.analysis.ratings import MAX_COMPARED_GROUPS
from pipeline.core.phrases import percent, plural
from pipeline.report import cells, standings
from pipeline.report.document import Block, Cell, Paragraph, Plot, Rows, Table
from pipeline.report.evidence.judges import mistake_titles, mistakes, recall_cell, result_cell
from pipeline.report.evidence.rates import finished_rate, rate_cells, rate_titles
from pipeline.report.numbers import counted, listed, sentences
from pipeline.report.standings import Standings, shown_name
from pipeline.report.summary import Part
from pipeline.results import TrueDifference

FEW_GROUPS = 5  # up to here, a table with a column for each has room for their rates


def groups(part: Part, answered: str | None) -> Iterator[Block]:
    """`answered` names the table that the first screen has shown already."""
    for ranking in standings.of_groups(part):
        yield from compared(ranking, answered)
        yield _verdicts(part, ranking)
        yield _each_judge(part, ranking)
        yield from _raw_differences(part, ranking)


def gist(part: Part) -> str:
    return "; ".join(
        f"by {one.by}, {shown_name(one.ranked[0])} leads (rank {cells.rank(one.members[one.ranked[0]].rank)})"
        if one.ranked
        else f"{plural(len(one.members), 'group')}, by {one.by}"
        for one in standings.of_groups(part)
    )


def compared(ranking: Standings, answered: str | None) -> Iterator[Block]:
    if ranking.file_name("") != answered:
        yield Paragraph(_finding(ranking))
        if ranking.has_figures:
            yield ranking.table()
    if len(ranking.members) <= MAX_COMPARED_GROUPS and not ranking.run.rubric.pairwise:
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
    findings = sorted((pair for pair in measured if pair.is_finding), key=lambda pair: -abs(pair.difference))
    if not findings:
        return f"No difference by {ranking.by} is shown to be more than chance."
    widest = findings[0]
    higher, lower = map(shown_name, (widest.a, widest.b) if widest.difference > 0 else (widest.b, widest.a))
    gap = f"{higher} is {100 * abs(widest.difference):.1f} points above {lower}"
    if len(measured) == 1:
        return f"By {ranking.by}, {gap}, which is more than chance."
    return f"{ranking.findings_sentence} At the widest, {gap}."


def _orders(ranking: Standings) -> Iterator[Table]:
    """Set each judge's ranking beside that of the labels."""
    members = ranking.members
    judges = dict.fromkeys(judge for member in members.values() for judge in member.judges)
    by_judge = {
        judge: {
            name: rate.rate
            for name, member in members.items()
            if judge in member.judges and (rate := finished_rate(member.judges[judge]))
        }
        for judge in judges
    }
    by_judge = {judge: rates for judge, rates in by_judge.items() if len(rates) > 1}
    if len(by_judge) + bool(ranking.ranked) < 2:
        return

    reversals = {judge: reversed_findings(rates, ranking.comparisons) for judge, rates in by_judge.items()}
    rows: Rows = []
    by_labels = {name: figure.rate for name, one in members.items() if one.rank and (figure := one.estimate.strict)}
    if by_labels:
        rows.append(["By the labels", cells.EMPTY, *_places(ranking, by_labels)])
    for judge in sorted(by_judge, key=lambda judge: reversals[judge][0]):
        wrong, findings = reversals[judge]
        rows.append(
            [judge, cells.count_of(wrong, findings) if findings else cells.EMPTY, *_places(ranking, by_judge[judge])]
        )
    best = "highest" if ranking.run.rubric.strict_is == "good" else "lowest"
    note = sentences(
        f"Each cell is a place by the share {ranking.run.strict}, where 1 is the {best}.",
        "A judge's places come from its raw rates, and are no finding.",
        "Reversed counts the pairs that the labels separate and the judge puts the wrong way round."
        if any(findings for _, findings in reversals.values())
        else "",
    )
    header = ["Ranked by", "Reversed", *map(shown_name, members)]
    caption = f"How each judge ranks them, by {ranking.by}"
    yield cells.without_empty_columns(Table(ranking.file_name("places-"), caption, header, rows, note=note))


def _places(ranking: Standings, rates: dict[str, float]) -> list[Cell]:
    own = places(rates, ranking.run.rubric)
    return [
        Cell(
            str(own[name]),
            percent(rates[name]) if len(ranking.members) <= FEW_GROUPS else "",
            numbers={"place": own[name], "rate": rates[name]},
            shade=1 - (own[name] - 1) / len(own),
        )
        if name in own
        else cells.EMPTY
        for name in ranking.members
    ]


def _pairs(ranking: Standings) -> Table:
    rows: Rows = [
        [
            f"{shown_name(pair.a)} minus {shown_name(pair.b)}",
            cells.difference(pair.difference, pair.low, pair.high)._replace(tone="" if pair.is_finding else "soft"),
            _standing(pair),
            cells.score_gap(pair.mean),
            cells.difference(pair.win_rate.difference, pair.win_rate.low, pair.win_rate.high)
            if pair.win_rate
            else cells.EMPTY,
            cells.p_value(pair.p_holm) if pair.is_measured else cells.EMPTY,
            cells.count(pair.shared_requests) if pair.shared_requests else cells.EMPTY,
        ]
        for pair in ranking.comparisons
    ]
    note = sentences(
        f"Differences are in points of the share {ranking.run.strict}, with their {ranking.run.confidence} interval.",
        "Holm's p allows for the number of pairs." if any(pair.is_measured for pair in ranking.comparisons) else "",
        "Without labels on both sides, a difference assumes that one judge errs alike on each."
        if not all(pair.is_measured for pair in ranking.comparisons)
        else "",
        "Sides are paired on the requests that they share."
        if any(pair.shared_requests for pair in ranking.comparisons)
        else "",
    )
    header = ["Pair", "Difference", "Standing", "In mean score", "In win rate", "p (Holm)", "Shared requests"]
    caption = f"Each pair, by {ranking.by}"
    table = Table(
        ranking.file_name("pairs-"),
        caption,
        header,
        rows,
        folded=True,
        note=note,
        plot=Plot(1, "points", "no difference"),
    )
    return cells.without_empty_columns(table)


def _standing(pair: TrueDifference) -> Cell:
    if not pair.is_measured:
        return Cell("no finding", f"{pair.method} labels of {pair.judge}", tone="soft")
    return Cell("shown") if pair.is_finding else Cell("may be chance", tone="soft")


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
            cells.difference(one.difference, one.low, one.high),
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
