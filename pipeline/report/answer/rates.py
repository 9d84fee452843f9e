"""The answer of a run that asks for a rate, or for one under each rubric and corpus."""

from collections.abc import Sequence

from pipeline.core.metric import STRICT, Metric
from pipeline.core.text import percent, plural
from pipeline.report import cells, standings
from pipeline.report.answer.grounds import grounds_of
from pipeline.report.answer.steps import next_step
from pipeline.report.document import Answer, Cell, Plot, Table
from pipeline.report.evidence.rates import corrected_cell
from pipeline.report.numbers import amount, capitalised, in_a_sentence, noun, sentences, statement, with_interval
from pipeline.report.summary import Part
from pipeline.results import Figure


def rate_answer(part: Part) -> Answer:
    run, estimate = part.run, part.result.estimate
    figure = estimate.figure()
    if figure is None:
        headline, detail = "No rate can be given yet", _unchecked(part)
    else:
        headline, detail = capitalised(rate_phrase(part)), sentences(_interval(part, figure), _other_figures(part))
    no_judge_passed = part.result.verdict.status in ("abort", "low_confidence")
    if no_judge_passed and figure is not None:
        headline = f"No judge passed. By the labels, {rate_phrase(part)}"
    return Answer(
        question=f"What is the {noun(part.metric)} in the corpus “{part.name}”?",
        headline=headline,
        detail=detail,
        tone="warning" if figure is None or no_judge_passed or figure.is_only_a_range else "",
        terms=run.meaning,
        grounds=grounds_of([part]),
        step=next_step([part]),
    )


def rate_phrase(part: Part, metric: Metric | None = None, with_its_interval: bool = False) -> str:
    """Say a part's figure, which it must have. By default it is that of the headline."""
    metric = metric or part.metric
    figure = part.result.estimate.figure(metric.name)
    assert figure is not None
    value = str(cells.figure_of(part.result.estimate, metric)) if with_its_interval else amount(figure.value, metric)
    if figure.is_only_a_range:
        value = f"{amount(figure.low, metric)} to {amount(figure.high, metric)}"
    return statement(value, metric, part.run.rubric)


def if_errors_hold(part: Part) -> str:
    """Quote the rate that borrowed error rates would give, as the condition that it is."""
    verdict = part.result.verdict
    if part.result.estimate.withheld != "borrowed" or verdict.judge is None:
        return ""
    rate = corrected_cell(part.result.judges[verdict.judge])
    if not rate.numbers:
        return ""
    return f"If {verdict.judge} errs here as it did on {verdict.borrowed_from}, {rate.text} {part.run.are_strict}."


def _interval(part: Part, figure: Figure) -> str:
    if figure.is_only_a_range:
        return f"That is the {part.run.confidence} interval. Too many rows lack a label for one figure to stand."
    low, high = amount(figure.low, part.metric), amount(figure.high, part.metric)
    what = "mean" if part.metric.scale else "share"
    return f"Allowing for chance, the true {what} lies between {low} and {high} ({part.run.confidence} interval)."


def _other_figures(part: Part) -> str:
    estimate = part.result.estimate
    found = []
    if wins := estimate.win_rate:
        winner = "A" if wins.low > 0.5 else "B" if wins.high < 0.5 else "neither"
        found.append(f"So {winner} is shown to win more often.")
    for metric in part.run.rubric.metrics.values():
        figure = estimate.figure(metric.name)
        if figure is None or metric is part.metric:
            continue
        if metric.name == "lenient":
            caution = ", uncorrected" if figure.method == "judge" else ""
            found.append(f"By the wider count ({part.run.lenient}) it is {with_interval(figure)}{caution}.")
        else:
            found.append(f"{capitalised(rate_phrase(part, metric, with_its_interval=True))}.")
    return sentences(*found)


def _unchecked(part: Part) -> str:
    unchecked = part.result.unchecked
    if unchecked is None:
        return ""
    if condition := if_errors_hold(part):
        return f"{condition} Label {plural(unchecked.labels, 'row')} to check."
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
    comparable = [part for part in parts if not part.run.rubric.pairwise]
    if missing:
        headline = (
            "No rate can be given yet"
            if missing == len(parts)
            else f"{missing} of {len(parts)} rates cannot be given yet"
        )
    elif comparable and all(part.run.rubric.strict_is for part in parts):
        weakest = max(comparable, key=_bad_share)
        headline = f"The weakest figure is for {weakest.title}: {rate_phrase(weakest)}"
    else:
        headline = f"Each {kind} has its figure"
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
    """Give the strict rate or its complement, whichever is the bad one, as that compares across rubrics."""
    assert part.result.estimate.strict is not None
    rate = part.result.estimate.strict.value
    return 1 - rate if part.run.rubric.answer.strict_is_good else rate


def rates_table(parts: Sequence[Part], kind: str) -> Table:
    """Give a line for each part. Shares stand in one column, so that they can be drawn on one axis."""
    shares = [part.run.rubric.metrics[STRICT] if part.metric.scale else part.metric for part in parts]
    is_alike = len({metric.title for metric in shares}) == 1
    first = next((one for part in parts for one in standings.of_groups(part)[:1] if one.ranked), None)
    grouping = first.by if first else ""
    rows = [
        [
            Cell(part.title, "" if is_alike else in_a_sentence(share), link=part.link()),
            cells.headline(part.result.estimate, share),
            cells.figure_of(part.result.estimate, part.metric) if part.metric.scale else cells.EMPTY,
            _featured(part, grouping),
            cells.trusted_judge(part.result.verdict),
        ]
        for part, share in zip(parts, shares, strict=True)
    ]
    header = [
        kind.capitalize(),
        shares[0].title if is_alike else "Share",
        "Mean score",
        f"{'Leading' if first and first.are_contestants else 'Worst'} {grouping}",
        "Trusted judge",
    ]
    note = f"Brackets and bars give the {parts[0].run.confidence} interval, in which the true figure is likely to lie."
    name = "corpus-rates" if kind == "corpus" else "rubrics"
    return cells.without_empty_columns(Table(name, f"The rate for each {kind}", header, rows, note=note, plot=Plot(1)))


def _featured(part: Part, grouping: str) -> Cell:
    ranking = next((one for one in standings.of_groups(part) if one.by == grouping and one.ranked), None)
    if ranking is None:
        return cells.EMPTY
    if ranking.featured is None:
        return Cell("none shown", tone="soft")
    return Cell(standings.shown_name(ranking.featured), f"rank {cells.rank(ranking.members[ranking.featured].rank)}")
