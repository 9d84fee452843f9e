"""The answer of a run that asks for a rate, or for one under each rubric and corpus."""

from collections.abc import Sequence

from pipeline.core.phrases import percent
from pipeline.report import cells, standings
from pipeline.report.answer.grounds import grounds_of
from pipeline.report.answer.steps import next_step
from pipeline.report.document import Answer, Cell, Plot, Table
from pipeline.report.numbers import sentences, with_interval
from pipeline.report.summary import Part
from pipeline.results import Figure


def rate_answer(part: Part) -> Answer:
    run, estimate = part.run, part.result.estimate
    figure = estimate.win_rate or estimate.strict
    if figure is None:
        headline, detail = "No rate can be given yet", _unchecked(part)
    else:
        headline, detail = rate_phrase(part, opening=True), sentences(_interval(part, figure), _other_figures(part))
    no_judge_passed = part.result.verdict.status in ("abort", "low_confidence")
    if no_judge_passed and figure is not None:
        headline = f"No judge passed. By the labels, {rate_phrase(part)}"
    return Answer(
        question=f"What is the {'win rate' if run.rubric.pairwise else 'rate'} in the corpus “{part.name}”?",
        headline=headline,
        detail=detail,
        tone="warning" if figure is None or no_judge_passed or cells.is_only_a_range(figure) else "",
        terms=run.meaning,
        grounds=grounds_of([part]),
        step=next_step([part]),
    )


def rate_phrase(part: Part, opening: bool = False) -> str:
    """Say a part's figure, which it must have."""
    estimate = part.result.estimate
    figure = estimate.win_rate or estimate.strict
    assert figure is not None
    amount = percent(figure.rate)
    if cells.is_only_a_range(figure):
        amount = f"{percent(figure.low)} to {percent(figure.high)}"
    if estimate.win_rate:
        return f"{'Response' if opening else 'response'} A wins {amount} of the pairs"
    return f"{amount} of the rows {part.run.are_strict}"


def _interval(part: Part, figure: Figure) -> str:
    if cells.is_only_a_range(figure):
        return f"That is the {part.run.confidence} interval. Too many rows lack a label for one figure to stand."
    return (
        f"Allowing for chance, the true share lies between {percent(figure.low)} and {percent(figure.high)} "
        f"({part.run.confidence} interval)."
    )


def _other_figures(part: Part) -> str:
    mean, lenient = part.result.estimate.mean, part.result.estimate.lenient
    found = []
    if wins := part.result.estimate.win_rate:
        better = "A" if wins.low > 0.5 else "B" if wins.high < 0.5 else None
        found.append(f"So {better} is shown to be better." if better else "So neither is shown to be better.")
    if mean:
        found.append(f"The mean score is {cells.mean(mean)}.")
    if lenient:
        caution = ", uncorrected" if lenient.method == "judge" else ""
        found.append(f"By the wider count ({part.run.lenient}) it is {with_interval(lenient)}{caution}.")
    return sentences(*found)


def _unchecked(part: Part) -> str:
    unchecked = part.result.unchecked
    if unchecked is None:
        return ""
    span = " to ".join(dict.fromkeys([percent(unchecked.low), percent(unchecked.high)]))
    what = f"that response A wins {span} of the pairs" if part.run.rubric.pairwise else span
    return (
        f"Unchecked, the judges say {what}. Labelling {unchecked.labels} rows would give the rate to within about "
        f"{100 * unchecked.margin:.0f} points."
    )


def rates_answer(parts: Sequence[Part]) -> Answer:
    rubrics, corpora = {part.run.rubric.name for part in parts}, {part.name for part in parts}
    kind = "corpus" if len(rubrics) == 1 else "rubric" if len(corpora) == 1 else "rubric and corpus"
    missing = sum(part.result.estimate.strict is None for part in parts)
    comparable = [part for part in parts if part.result.estimate.strict and not part.run.rubric.pairwise]
    if missing:
        headline = (
            "No rate can be given yet"
            if missing == len(parts)
            else f"{missing} of {len(parts)} rates cannot be given yet"
        )
    elif comparable:
        weakest = max(comparable, key=_bad_share)
        headline = f"The weakest figure is for {weakest.title}: {rate_phrase(weakest)}"
    else:
        headline = f"Each {kind} has a win rate"
    return Answer(
        question=f"What is the rate for each {kind}?",
        headline=headline,
        detail="",
        tone="warning" if missing else "",
        table=rates_table(parts, kind),
        terms=parts[0].run.meaning if len(rubrics) == 1 else "",
        grounds=grounds_of(parts),
        step=next_step(parts, "the rates"),
    )


def _bad_share(part: Part) -> float:
    assert part.result.estimate.strict is not None
    rate = part.result.estimate.strict.rate
    return rate if part.run.rubric.strict_is == "bad" else 1 - rate


def rates_table(parts: Sequence[Part], kind: str) -> Table:
    """Give a line for each part."""
    counted = [_counted(part) for part in parts]
    is_alike = len(set(counted)) == 1
    grouping = next((one.by for part in parts for one in standings.of_groups(part)[:1] if one.ranked), "")
    rows = [
        [
            Cell(part.title, "" if is_alike else what, link=part.link()),
            cells.headline(part.result.estimate, win_rate=True),
            cells.mean(part.result.estimate.mean),
            _leader(part, grouping),
            cells.trusted_judge(part.result.verdict),
        ]
        for part, what in zip(parts, counted, strict=True)
    ]
    header = [
        kind.capitalize(),
        counted[0][0].upper() + counted[0][1:] if is_alike else "Share",
        "Mean score",
        f"Leading {grouping}",
        "Trusted judge",
    ]
    note = f"Brackets and bars give the {parts[0].run.confidence} interval, in which the true figure is likely to lie."
    name = "corpus-rates" if kind == "corpus" else "rubrics"
    return cells.without_empty_columns(Table(name, f"The rate for each {kind}", header, rows, note=note, plot=Plot(1)))


def _counted(part: Part) -> str:
    return "win rate of A" if part.result.estimate.win_rate else f"share {part.run.strict}"


def _leader(part: Part, grouping: str) -> Cell:
    ranking = next((one for one in standings.of_groups(part) if one.by == grouping and one.ranked), None)
    if ranking is None:
        return cells.EMPTY
    leader = ranking.ranked[0]
    return Cell(standings.shown_name(leader), f"rank {cells.rank(ranking.members[leader].rank)}")
