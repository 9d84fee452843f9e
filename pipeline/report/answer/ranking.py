"""The answer of a run that asks which group, or which corpus, does best."""

from collections.abc import Sequence

from pipeline.core.text import plural
from pipeline.report.answer.grounds import grounds_of
from pipeline.report.answer.rates import rate_phrase
from pipeline.report.answer.steps import next_step
from pipeline.report.document import Answer
from pipeline.report.numbers import amount, by_how_much, sentences, signed
from pipeline.report.standings import Standings, shown_name
from pipeline.report.summary import Part
from pipeline.results import TrueDifference

SUPERLATIVES = {(True, True): "better", (True, False): "best", (False, True): "worse", (False, False): "worst"}


def ranking_answer(ranking: Standings, parts: Sequence[Part]) -> Answer:
    """Only a comparison that rests on labels of both sides gives a rank, so only such a one is called shown."""
    is_a_pair = len(ranking.members) == 2
    headline, detail = _of_two(ranking, ranking.comparisons[0]) if is_a_pair else _of_many(ranking)
    overall = ""
    if ranking.part and ranking.part.result.estimate.strict:
        overall = f"Overall, {rate_phrase(ranking.part, with_its_interval=True)}."
    return Answer(
        question=f"Which {ranking.by} does {SUPERLATIVES[ranking.are_contestants, is_a_pair]}?",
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
    distance = by_how_much(gap.difference, metric)
    if not gap.is_finding:
        detail = f"The gap is {distance}, but allowing for chance it is {span}."
        return f"No difference is shown between {first} and {second}", detail
    headline = f"{first} does better than {second}" if ranking.are_contestants else f"{second} does worse than {first}"
    return f"{headline}, by {distance}", f"Allowing for chance, the gap is {span}."


def _of_many(ranking: Standings) -> tuple[str, str]:
    if not ranking.findings:
        return f"No difference is shown between any two of the {len(ranking.ranked)} with labels", ""
    name, others = ranking.featured, len(ranking.members) - 1
    if name is None:
        end = "best" if ranking.are_contestants else "worst"
        return f"Some differ, but no {ranking.by} stands out as the {end}", ranking.findings_sentence

    figure = ranking.members[name].estimate.figure(ranking.metric.name)
    at = f" at {amount(figure.value, ranking.metric)}" if figure and not figure.is_only_a_range else ""
    shown = sum(name in (pair.a, pair.b) for pair in ranking.findings)
    how_many = f"all {others} others" if shown == others else f"{shown} of the other {others}"
    if not ranking.are_contestants:
        standing = f"does worst{at}, and is shown to be behind"
    else:
        standing = f"{'does best' if shown == others else 'leads'}{at}, and is shown to beat"
    return f"{shown_name(name)} {standing} {how_many}", ranking.findings_sentence
