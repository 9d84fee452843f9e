"""The answer of a run that asks which group, or which corpus, does best."""

from collections.abc import Sequence

from pipeline.core.phrases import plural
from pipeline.report import cells
from pipeline.report.answer.grounds import grounds_of
from pipeline.report.answer.rates import rate_phrase
from pipeline.report.answer.steps import next_step
from pipeline.report.document import Answer
from pipeline.report.numbers import amount, by_how_much, sentences, signed
from pipeline.report.standings import Standings, shown_name
from pipeline.report.summary import Part
from pipeline.results import TrueDifference


def ranking_answer(ranking: Standings, parts: Sequence[Part]) -> Answer:
    """Only a comparison that rests on labels of both sides gives a rank, so only such a one is called shown."""
    is_a_pair = len(ranking.members) == 2
    headline, detail = _of_two(ranking, ranking.comparisons[0]) if is_a_pair else _of_many(ranking)
    overall = ""
    if ranking.part and ranking.part.result.estimate.strict:
        overall = f"Overall, {rate_phrase(ranking.part, with_its_interval=True)}."
    return Answer(
        question=f"Which {ranking.by} does {'better' if is_a_pair else 'best'}?",
        headline=headline,
        detail=sentences(detail, overall),
        table=ranking.table(),
        terms=ranking.run.meaning,
        grounds=grounds_of(parts),
        step=next_step(parts, "the comparison" if is_a_pair else "the ranking"),
    )


def _of_two(ranking: Standings, pair: TrueDifference) -> tuple[str, str]:
    first, second = map(shown_name, ranking.ranked)
    metric, gap = ranking.metric, pair.gap()
    assert gap is not None, "both sides have a rank"
    ends = (gap.low, gap.high) if gap.difference >= 0 else (-gap.high, -gap.low)
    low, high = (signed(end, metric).removeprefix("+") for end in ends)
    paired = f", on {plural(pair.shared_requests, 'shared request')}" if pair.shared_requests else ""
    span = f"{low} to {high}{'' if metric.scale else ' points'} ({ranking.run.confidence} interval{paired})"
    if gap.is_finding:
        headline = f"{first} does better than {second}, by {by_how_much(gap.difference, metric)}"
        return headline, f"Allowing for chance, its lead is {span}."
    return (
        f"No difference is shown between {first} and {second}",
        f"{first} is ahead by {by_how_much(gap.difference, metric)}, but allowing for chance its lead is {span}."
        if gap.difference
        else f"They are level, and allowing for chance the gap is {span}.",
    )


def _of_many(ranking: Standings) -> tuple[str, str]:
    leader, others = ranking.ranked[0], len(ranking.members) - 1
    rank, figure = ranking.members[leader].rank, ranking.members[leader].estimate.figure(ranking.metric.name)
    assert rank is not None
    beaten = len(ranking.members) - rank.high
    at = f" at {amount(figure.value, ranking.metric)}" if figure and not cells.is_only_a_range(figure) else ""
    if not ranking.findings:
        return f"No difference is shown between any two of the {len(ranking.ranked)} with labels", ""
    detail = ranking.findings_sentence
    if beaten == others:
        return f"{shown_name(leader)} does best{at}, and is shown to beat all {others} others", detail
    if beaten == 0:
        return f"{shown_name(leader)} is ahead{at}, but is not shown to beat any other", detail
    return f"{shown_name(leader)} leads{at}, and is shown to beat {beaten} of the other {others}", detail
