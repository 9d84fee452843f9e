"""The answers of runs that estimate: one figure, a figure for each task, or a ranking."""

import math
from collections.abc import Sequence

from pipeline.core.metric import STRICT, Metric
from pipeline.core.text import percent, plural, plural_of
from pipeline.report import cells
from pipeline.report.blocks import Answer, Cell, Plot, Span, Table
from pipeline.report.breakdowns import classes_sentence, criteria_sentence
from pipeline.report.grounds import cautions_of, grounds_of, if_errors_hold, labellers_of, next_step
from pipeline.report.groups import Standings, corpus_standings, group_standings, shown_name
from pipeline.report.judges import result_cell
from pipeline.report.leaderboard import FEW_JUDGES
from pipeline.report.summary import RunSummary, TaskSummary
from pipeline.report.units import short_title
from pipeline.report.wording import (
    amount,
    by_how_much,
    capitalised,
    in_a_sentence,
    noun,
    sentences,
    signed,
    statement,
    wider_count,
    with_interval,
)
from pipeline.results import Figure, TrueDifference

SUPERLATIVES = {(True, True): "better", (True, False): "best", (False, True): "worse", (False, False): "worst"}


def rate_answer(run: RunSummary) -> Answer | None:
    """Answer for a run of one task."""
    task, *others = run.subjects
    if others:
        return None
    figure, is_an_abort = task.figure, task.result.verdict.status == "abort"
    answer = Answer(
        question=f"What is the {noun(task.metric)} in the corpus “{task.corpus}”?",
        headline="No judge passed, so no rate can be given yet" if is_an_abort else "No rate can be given yet",
        detail=_unchecked(task),
        tone="warning",
        terms=task.rubric.answer.meaning,
        cautions=cautions_of([task]),
        grounds=grounds_of([task]),
        step=next_step([task]),
    )
    if figure is None:
        return answer
    phrase = _rate_phrase(task)
    details = [_interval_sentence(task, figure), _other_figures(task), classes_sentence(task), criteria_sentence(task)]
    return answer._replace(
        headline=f"No judge passed. By the labels, {phrase}" if is_an_abort else capitalised(phrase),
        detail=sentences(*details),
        tone="warning" if is_an_abort or figure.is_only_a_range else "",
        table=_at_k_table(task) if figure.at_k else _beside_the_judges(task, figure),
    )


def _judges_alone(task: TaskSummary, metric: Metric) -> dict[str, float]:
    """Return each judge's raw figure. After an abort none is quoted."""
    if task.result.verdict.status == "abort":
        return {}
    return {
        name: judge.metrics[metric.name] for name, judge in task.result.judges.items() if metric.name in judge.metrics
    }


def _beside_the_judges(task: TaskSummary, figure: Figure) -> Table | None:
    """Set the answer above what each judge would have said alone."""
    metric, alone = task.metric, _judges_alone(task, task.metric)
    if not alone or figure.is_only_a_range:
        return None
    lines = [("The answer", {metric.title: cells.figure_of(task.result.estimate, metric)})]
    for judge, value in sorted(alone.items(), key=lambda pair: abs(pair[1] - figure.value)):
        raw = cells.value_of(value, metric)._replace(tone="soft", span=Span(value, value, value, figure.value))
        lines.append((f"{judge} alone", {metric.title: raw, "Its test": result_cell(task, task.result, judge)}))
    note = "A judge's own figure carries its errors. Its test is on the labelled rows, one by one."
    plot = Plot(1, "score" if metric.scale else "percent", mark="the answer")
    return cells.table(task.file_name("answer"), "The answer, and each judge alone", "By", lines, note=note, plot=plot)


def _at_k_table(task: TaskSummary) -> Table:
    """Give the figure for each number of attempts, beside what the judges alone say."""
    lines = []
    for metric in sorted((one for one in task.metrics.values() if one.reduce), key=lambda one: one.k or math.inf):
        alone = _judges_alone(task, metric)
        columns = {f"Share of {plural_of(task.nouns.unit)}": cells.figure_of(task.result.estimate, metric)}
        if len(alone) > FEW_JUDGES:
            columns["Judges alone"] = cells.interval(None, min(alone.values()), max(alone.values()))._replace(
                tone="soft"
            )
        else:
            columns |= {f"{judge} alone": cells.share(value)._replace(tone="soft") for judge, value in alone.items()}
        name = f"{str(metric.reduce).capitalize()} of {metric.k or 'them'}"
        lines.append((Cell(name, "" if short_title(metric) in (name, metric.title) else short_title(metric)), columns))
    note = sentences(
        f"The number says how many of one {task.nouns.unit}'s {plural_of(task.nouns.row)} count, picked at random.",
        f"Brackets and bars give the {task.run.confidence} interval.",
        "A judge's errors add up as the number grows, so its own figure is not the answer."
        if _judges_alone(task, task.metric)
        else "",
    )
    first_title = f"{capitalised(plural_of(task.nouns.row))} that {task.rubric.answer.are_counted}"
    return cells.table(task.file_name("at-k"), "By the number of attempts", first_title, lines, note=note, plot=Plot(1))


def _rate_phrase(task: TaskSummary, metric: Metric | None = None, with_its_interval: bool = False) -> str:
    """Say a task's figure, which it must have. By default it is that of the headline."""
    metric = metric or task.metric
    figure = task.result.estimate.figure(metric.name)
    assert figure is not None
    value = str(cells.figure_of(task.result.estimate, metric)) if with_its_interval else amount(figure.value, metric)
    if figure.is_only_a_range:
        value = f"{amount(figure.low, metric)} to {amount(figure.high, metric)}"
    return statement(value, metric)


def _interval_sentence(task: TaskSummary, figure: Figure) -> str:
    if figure.is_only_a_range:
        return f"That is the {task.run.confidence} interval. Too many rows lack a label for one figure to stand."
    low, high = amount(figure.low, task.metric), amount(figure.high, task.metric)
    judged = f"That is as judged by {labellers_of(task)}."
    if low == high:  # the rows are all there is, and each has a label
        return judged
    return f"Allowing for chance, it lies between {low} and {high} ({task.run.confidence} interval). {judged}"


def _other_figures(task: TaskSummary) -> str:
    estimate = task.result.estimate
    found = []
    if (wins := estimate.win_rate) and not estimate.unit:
        winner = "A" if wins.low > 0.5 else "B" if wins.high < 0.5 else "neither"
        found.append(f"So {winner} is shown to win more often.")
    # Beside the figures at each k, one of single rows would be a second estimate of nearly the same thing.
    for metric in () if estimate.unit and estimate.unit.at_k else task.metrics.compared:
        figure = estimate.figure(metric.name)
        if figure is None or metric is task.metric or (estimate.unit and figure.is_only_a_range):
            continue
        phrase = _rate_phrase(task, metric, with_its_interval=True)
        if metric.name == "lenient":
            caution = ", uncorrected" if figure.method == "judge" else ""
            value = (
                f"{percent(figure.low)} to {percent(figure.high)}" if figure.is_only_a_range else with_interval(figure)
            )
            found.append(f"By the wider count ({wider_count(task.rubric)}) it is {value}{caution}.")
        else:
            found.append(f"Taken one by one, {phrase}." if estimate.unit else f"{capitalised(phrase)}.")
    return sentences(*found)


def _unchecked(task: TaskSummary) -> str:
    """Say what the judges make of rows that nobody has labelled. A judge that failed its test is not quoted."""
    unchecked = task.result.unchecked
    if unchecked and (condition := if_errors_hold(task)):
        return f"{condition} Label {plural(unchecked.labels, task.nouns.unit)} to check."
    if unchecked is None or task.result.verdict.status != "unscreened":
        return ""
    span = " to ".join(dict.fromkeys([percent(unchecked.low), percent(unchecked.high)]))
    who = "the judge says" if len(task.result.judges) == 1 else "the judges say"
    return (
        f"Unchecked, {who} that {statement(span, _headline_share(task))}. Labels on "
        f"{plural(unchecked.labels, task.nouns.unit)} would give the rate to within about "
        f"{100 * unchecked.margin:.0f} points."
    )


def _headline_share(task: TaskSummary) -> Metric:
    """Return the rubric's headline metric if that is a share, and else the strict rate."""
    headline = task.metrics.headline
    return task.metrics[STRICT] if headline.scale else headline


def rates_answer(run: RunSummary) -> Answer:
    """Answer with a line for each task."""
    tasks = run.subjects
    rubrics, corpora = {task.rubric.name for task in tasks}, {task.corpus for task in tasks}
    kind = "corpus" if len(rubrics) == 1 else "rubric" if len(corpora) == 1 else "rubric and corpus"
    missing = sum(task.figure is None for task in tasks)
    if missing == len(tasks):
        headline = "No rate can be given yet"
    elif missing:
        headline = f"{missing} of {len(tasks)} rates cannot be given yet"
    elif weakest := _weakest(tasks):
        task, metric = weakest
        headline = f"The weakest figure is for {task.title}: {_rate_phrase(task, metric)}"
    else:
        headline = f"Each {kind} has its figure"
    return Answer(
        question=f"What is the rate for each {kind}?",
        headline=headline,
        detail="",
        tone="warning" if missing else "",
        table=_rates_table(tasks, kind),
        terms=tasks[0].rubric.answer.meaning if len(rubrics) == 1 else "",
        cautions=cautions_of(tasks),
        grounds=grounds_of(tasks),
        step=next_step(tasks, "the rates"),
    )


def _weakest(tasks: Sequence[TaskSummary]) -> tuple[TaskSummary, Metric] | None:
    """Find the worst figure, if one metric with a known direction can be compared across all the tasks."""
    # A win rate says which response is better, and not how good either is.
    if any(task.rubric.pairwise or not task.rubric.strict_is for task in tasks):
        return None
    names = {task.metric.name for task in tasks}
    if len(names) > 1 and any(task.result.units for task in tasks):
        return None
    name = names.pop() if len(names) == 1 else STRICT

    def badness(task: TaskSummary) -> float:
        metric, figure = task.metrics[name], task.result.estimate.figure(name)
        assert figure is not None
        share = (figure.value - metric.on_scale(0)) / metric.span
        return 1 - share if metric.higher_is_better else share

    weakest = max(tasks, key=badness)
    return weakest, weakest.metrics[name]


def _rates_table(tasks: Sequence[TaskSummary], kind: str) -> Table:
    """Return a line for each task. One share of each stands in the same column, to be drawn on one axis."""
    shares = [task.metrics[STRICT] if task.metric.scale else task.metric for task in tasks]
    is_alike = len({metric.title for metric in shares}) == 1
    ranking = next(filter(None, map(_first_ranking, tasks)), None)
    scores = dict.fromkeys((task.metric.title for task in tasks if task.metric.scale), cells.EMPTY)
    lines = []
    for task, share in zip(tasks, shares, strict=True):
        estimate = task.result.estimate
        columns = {share.title if is_alike else "Share": cells.headline(estimate, share)} | scores
        if ranking:
            columns[f"{'Leading' if ranking.are_contestants else 'Worst'} {ranking.by}"] = _featured(task, ranking.by)
        if board := task.result.leaderboard:
            columns["Leading model"] = Cell(board[0].model, f"rank {cells.rank(board[0].rank)}")
        columns["Trusted judge"] = cells.trusted_judge(task.result.verdict) if task.result.judges else cells.EMPTY
        others = [metric for metric in task.metrics.compared if metric is not share]
        columns |= {short_title(metric): cells.figure_of(estimate, metric) for metric in others}
        lines.append((Cell(task.title, "" if is_alike else in_a_sentence(share), link=task.link()), columns))
    note = f"Brackets and bars give the {tasks[0].run.confidence} interval of each figure, as the labellers judge."
    name = "corpus-rates" if kind == "corpus" else "rubrics"
    return cells.table(name, f"The rate for each {kind}", kind.capitalize(), lines, note=note, plot=Plot(1))


def _featured(task: TaskSummary, grouping: str) -> Cell:
    ranking = next((one for one in group_standings(task) if one.by == grouping and one.ranked), None)
    if ranking is None:
        return cells.EMPTY
    if ranking.featured is None:
        return Cell("none shown", tone="soft")
    return Cell(shown_name(ranking.featured), f"rank {cells.rank(ranking.members[ranking.featured].rank)}")


def ranking_answer(run: RunSummary) -> Answer | None:
    """Answer where labels rank the groups of the run's one task, or its corpora under its one rubric."""
    tasks, ranking = run.subjects, None
    if len(tasks) == 1:
        ranking = _first_ranking(tasks[0])
    elif len(run.rubrics) == 1 and len(tasks) == len(run.tasks):
        ranking = corpus_standings(run, run.rubrics[0])
    if ranking is None or not ranking.ranked:
        return None
    is_a_pair = len(ranking.members) == 2
    headline, detail = _of_two(ranking, ranking.comparisons[0]) if is_a_pair else _of_many(ranking)
    overall = ""
    if ranking.task and ranking.task.figure:
        overall = f"Overall, {_rate_phrase(ranking.task, with_its_interval=True)}."
    return Answer(
        question=f"Which {ranking.by} does {SUPERLATIVES[ranking.are_contestants, is_a_pair]}?",
        headline=headline,
        detail=sentences(detail, overall),
        table=ranking.table(),
        terms=ranking.rubric.answer.meaning,
        cautions=cautions_of(tasks),
        grounds=grounds_of(tasks),
        step=next_step(tasks, "the comparison" if is_a_pair else "the ranking"),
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
    how_many = f"{shown} of the other {others}"
    if shown == others:
        how_many = "both others" if others == 2 else f"all {others} others"
    if not ranking.are_contestants:
        standing = f"does worst{at}, and is shown to be behind"
    else:
        standing = f"{'does best' if shown == others else 'leads'}{at}, and is shown to beat"
    return f"{shown_name(name)} {standing} {how_many}", ranking.findings_sentence


def _first_ranking(task: TaskSummary) -> Standings | None:
    """Return the standings under the task's first grouping, if labels rank its groups."""
    return next((standings for standings in group_standings(task)[:1] if standings.ranked), None)
