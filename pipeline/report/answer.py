"""The message of a run. `answer_of` decides it once, and every format shows what it gives."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pipeline.core.metric import STRICT, Metric
from pipeline.core.text import command_line, percent, plural
from pipeline.report import cells
from pipeline.report import summary as standings
from pipeline.report.audit import doubts
from pipeline.report.blocks import Answer, Block, Card, Cell, Plot, Table
from pipeline.report.gate import gate_answer
from pipeline.report.grounds import grounds_of, if_errors_hold, next_step
from pipeline.report.summary import Part, RunSummary, Standings, shown_name
from pipeline.report.wording import (
    amount,
    by_how_much,
    capitalised,
    in_a_sentence,
    listed,
    noun,
    sentences,
    signed,
    statement,
    with_interval,
)
from pipeline.results import Claim, Figure, TrueDifference


def answer_of(runs: Sequence[RunSummary], preface: Sequence[Block] = ()) -> Answer:
    """Answer the question that a run asks.

    `runs` has the run under each of its rubrics. A study asks its own question, and gives the answer in its preface.
    """
    given = next((block for block in preface if isinstance(block, Answer)), None)
    mismatch = unmatched_claims(runs[0].results.claims)
    if given is not None:
        given = given._replace(cautions=[*missing_calls(runs), *given.cautions])
        return given._replace(headline=mismatch, detail="", tone="bad", table=None) if mismatch else given
    answer, parts = _own_answer(runs)
    cautions = [*([f"{mismatch}."] if mismatch else []), *answer.cautions, *cautions_of(parts)]
    if (notices := runs[0].manifest.notices) and not any(part.result.unused_labels for part in parts):
        cautions.append(f"The report has {plural(len(notices), 'notice')} about this run's inputs.")
    return answer._replace(cautions=cautions)


def _own_answer(runs: Sequence[RunSummary]) -> tuple[Answer, list[Part]]:
    """Give the first answer that applies, with the parts that it is about."""
    results = runs[0].results
    parts = [part for run in runs for part in run.parts]
    if not results.complete:
        return unfinished_answer(runs), []
    if results.gate is not None:
        gated = [part for part in parts if any(check.corpus == part.name for check in results.gate.checks)]
        return gate_answer(results.gate, gated), gated

    # A corpus that only lends its labels to another is evidence, and not what the run asks about.
    lenders = {part.result.verdict.borrowed_from for part in parts}
    parts = [part for part in parts if part.name not in lenders]
    if len(parts) == 1:
        ranking = next((one for one in standings.of_groups(parts[0])[:1] if one.ranked), None)
        return ranking_answer(ranking, parts) if ranking else rate_answer(parts[0]), parts
    if len(runs) == 1 and not any(lenders) and (corpora := standings.of_corpora(runs[0])).ranked:
        return ranking_answer(corpora, parts), parts
    return rates_answer(parts), parts


def unfinished_answer(runs: Sequence[RunSummary]) -> Answer:
    run = runs[0]
    if run.limit:
        state = f"this was a trial on at most {plural(run.limit, 'row')} a corpus"
        step = Card("What next?", "Run it in full", "Run it without a limit. The trial's replies are kept.")
    else:
        state = "the run is unfinished"
        step = Card("What next?", "Finish the run", "Put right what stopped it. Only the missing calls are made again.")
    return Answer(
        question="Release gate" if run.results.gate else "Partial run",
        headline=f"Gate failed: {state}" if run.results.gate else f"No result yet: {state}",
        detail="The rows that are judged so far may not be like the rest, so no rate is given.",
        tone="bad" if run.results.gate else "warning",
        cautions=missing_calls(runs),
        step=step._replace(command=command_line("run", run.config_file)),
    )


def missing_calls(runs: Sequence[RunSummary]) -> list[str]:
    """Say which judges lack replies, and why. Those that lack as many for one cause share a sentence."""
    missing: Counter[str] = Counter()
    for part in (part for run in runs for part in run.parts):
        missing.update({name: judge.unlabelled.get("failed", 0) for name, judge in part.result.judges.items()})
    alike: dict[tuple[int, str | None], list[str]] = {}
    for name, count in (+missing).items():
        alike.setdefault((count, runs[0].manifest.judges[name].problem), []).append(name)
    return [
        sentences(
            f"{listed(names)} {'has' if len(names) == 1 else 'have'} no reply for {plural(count, 'row')}.", problem
        )
        for (count, problem), names in alike.items()
    ]


def rate_answer(part: Part) -> Answer:
    run, estimate = part.run, part.result.estimate
    figure = estimate.figure()
    if figure is None:
        headline, detail = "No rate can be given yet", _unchecked(part)
    else:
        headline, detail = (
            capitalised(rate_phrase(part)),
            sentences(_interval_sentence(part, figure), _other_figures(part)),
        )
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


def _interval_sentence(part: Part, figure: Figure) -> str:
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


# A setting can put these right, so they are told on the first screen once they touch this share of the rows.
CURABLE = ("truncated", "empty", "too_long", "unmapped", "probably_cut", "unparsed")
NOTICEABLE_SHARE = 0.02


def cautions_of(parts: Sequence[Part]) -> list[str]:
    """Give each caution once. One that holds for only some of the parts names them."""
    found: dict[str, list[str]] = {}
    for of_one_kind in (_on_the_rubric, _on_the_figure, _on_the_labels, _on_the_verdict, _on_the_replies):
        for part in parts:
            for text in of_one_kind(part):
                found.setdefault(text, []).append(part.title)
    return [text if len(titles) == len(parts) else f"{listed(titles, 3)}: {text}" for text, titles in found.items()]


def unmatched_claims(claims: Sequence[Claim]) -> str:
    missed = sum(not claim.match for claim in claims)
    return f"The rows fail to give {plural(missed, 'published figure')}, of {len(claims)}" if missed else ""


def _on_the_rubric(part: Part) -> Iterator[str]:
    is_compared = part.result.comparisons or part.run.results.comparisons
    if is_compared and part.run.rubric.strict_is is None:
        yield "Nothing is ranked, as the rubric does not say which way is better. Set `strict_is: good` or `bad`."


def _on_the_figure(part: Part) -> Iterator[str]:
    yield from (note.text for note in part.result.estimate.cautions)


def _on_the_labels(part: Part) -> Iterator[str]:
    tested = part.calibration
    if tested.result.reference and tested.result.reference.kind == "model":
        yield "A model wrote the reference labels, and no person has checked them."
    if unused := sum(lot.count for lot in part.result.unused_labels):
        yield f"The figures leave out {plural(unused, 'label')}. The report's notices say which, and why."
    facts = part.run.manifest.corpora[tested.name]
    # Once `tune` has split the labels, only what meets the test half can flatter a judge.
    if facts.versions_tested is None and (facts.rubrics_seen or 0) > 1:
        yield (
            f"{facts.rubrics_seen} rubrics have been tried on the labelled rows of {tested.name}. Rewording until a "
            "judge passes overstates it, so confirm on new labels."
        )
    elif (facts.versions_tested or 0) > 1:
        yield (
            f"{facts.versions_tested} versions of the rubric and prompts have met the test half of {tested.name}. "
            "The best of many tries looks better than it is, so confirm on new labels."
        )


def _on_the_verdict(part: Part) -> Iterator[str]:
    yield from (note.text for note in part.result.verdict.cautions)


def _on_the_replies(part: Part) -> Iterator[str]:
    for doubt in doubts(part):
        if doubt.code in CURABLE and doubt.rows >= NOTICEABLE_SHARE * part.result.n:
            yield f"{doubt.judge}, on {plural(doubt.rows, 'row')}: {doubt.remedy}."
