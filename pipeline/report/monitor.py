"""The words of a monitored corpus: whether it is still fine, its rate over time, and the rows behind a rise."""

from collections.abc import Iterator, Mapping, Sequence

from pipeline.analysis.alarms import RECENT
from pipeline.core.metric import STRICT
from pipeline.core.text import NOTHING, command_line, percent, plural
from pipeline.report import cells
from pipeline.report.blocks import Answer, Block, Bullets, Card, Cell, Chart, Heading, Plot, Table
from pipeline.report.charts import TrendPoint, trend_chart
from pipeline.report.grounds import RESTS_ON, WHAT_NEXT, cautions_of, labellers_of, task_step
from pipeline.report.summary import RunSummary, TaskSummary
from pipeline.report.wording import as_set, listed, sentences, statement
from pipeline.results import Alarm, Estimate, MonitorResult, PeriodResult

WORST_FIRST = ("alarm", "unchecked", "ok")
TONES = {"alarm": "bad", "unchecked": "warning", "ok": "good"}
KINDS = {"rate": "rate", "judge_drift": "drift"}
UNCHECKED = {
    "no_labels": "has no labels",
    "few_labels": "has too few labels",
    "new_rows": "has grown since its labels were drawn",
    "unknown_design": "has labels that are not known to be a random sample",
    "unfinished": "is not fully judged",
}
PERIODS_DRAWN = 60
EXCERPT_CHARS = 100


def monitor_answer(run: RunSummary) -> Answer | None:
    """Answer for the monitored task that is worst off. A gate on other corpora comes first, unless an alarm stands."""
    tasks = sorted(_monitored(run), key=lambda task: WORST_FIRST.index(_monitor(task).status))
    gate = run.results.gate
    if not tasks or (gate and gate.checks[-1].name != "monitor"):
        return None
    task, monitor = tasks[0], _monitor(tasks[0])
    others = [f"{other.title}: {_headline(other)}." for other in tasks[1:] if _monitor(other).status != "ok"]
    failed = [check for check in gate.checks if check.name != "monitor" and not check.passed] if gate else []
    others += [f"The gate on {check.corpus}: {check.explanation}" for check in failed]
    return Answer(
        question=f"Is “{task.corpus}” still fine?",
        headline=_headline(task, named=len(run.tasks) > 1),
        detail=sentences(_figures(task), _worst_group(task)),
        tone=TONES[monitor.status],
        chart=_chart(task),
        table=_periods_table(task, task.result.periods[-RECENT:]) if len(tasks) == 1 else _tasks_table(tasks),
        terms=task.rubric.answer.meaning,
        cautions=[*others, *_cautions(task)],
        grounds=[_basis(task), _judges(task)],
        step=_step(task),
    )


def _monitored(run: RunSummary) -> list[TaskSummary]:
    return [task for task in run.tasks if task.result.monitor]


def _monitor(task: TaskSummary) -> MonitorResult:
    assert task.result.monitor is not None
    return task.result.monitor


def _headline(task: TaskSummary, named: bool = False) -> str:
    monitor, last = _monitor(task), task.result.periods[-1]
    where = f" for {task.title}" if named else ""
    if monitor.alarms:
        return f"Alarm{where} since {monitor.alarms[0].period}: {_finding(task, monitor.alarms[0])}"
    if monitor.jumped_from is not None:
        jump = f"from {percent(monitor.jumped_from)} to {percent(last.judges_rate)}"
        return f"Unchecked{where}: the judges' rate has jumped {jump} in {last.period}"
    if last.unchecked:
        return f"Unchecked{where}: {last.period} {UNCHECKED[last.unchecked]}"
    return f"No alarm{where} up to {last.period}"


def _finding(task: TaskSummary, alarm: Alarm) -> str:
    monitor = _monitor(task)
    if alarm.kind == "rate":
        limit = monitor.max_rate if alarm.side == "over" else monitor.min_rate
        return f"the rate is {alarm.side} the limit of {as_set(limit or 0)}"
    amount = "more" if alarm.side == "over" else "fewer"
    return f"{amount} rows {task.rubric.answer.are_counted} than the judges' votes suggest"


def _figures(task: TaskSummary) -> str:
    """Give the latest rate that labels support, with that of the periods up to it, and after it the judges' own."""
    periods, metric = task.result.periods, task.metrics[STRICT]
    said = []
    if latest := next(filter(_has_a_rate, reversed(periods)), None):
        rate, count = _rate(latest.estimate), sum(map(_has_a_rate, periods[: periods.index(latest) + 1][-RECENT:]))
        together = f", and {_rate(latest.recent)} over {count} {_monitor(task).every}s together" if count > 1 else ""
        said.append(f"In {latest.period}, {statement(str(rate), metric)}{together}.")
        said.append(_past_the_limit(latest, _monitor(task)))
    if periods[-1] is not latest and periods[-1].judges_rate is not None:
        raw = statement(percent(periods[-1].judges_rate), metric)
        said.append(f"For {periods[-1].period} the judges alone say that {raw}.")
    return sentences(*said)


def _past_the_limit(period: PeriodResult, monitor: MonitorResult) -> str:
    """Where only drift has rung, say what the rate's own alarm is still gathering evidence of."""
    figure = period.estimate.strict
    if figure is None or [alarm.kind for alarm in monitor.alarms] != ["judge_drift"]:
        return ""
    if monitor.max_rate is not None and figure.low > monitor.max_rate:
        return f"{period.period} is over the limit of {as_set(monitor.max_rate)}."
    if monitor.min_rate is not None and figure.high < monitor.min_rate:
        return f"{period.period} is under the limit of {as_set(monitor.min_rate)}."
    return ""


def _has_a_rate(period: PeriodResult) -> bool:
    return period.estimate.strict is not None


def _rate(estimate: Estimate) -> Cell:
    return cells.figure_cell(estimate.strict, is_score=False)


def _worst_group(task: TaskSummary) -> str:
    monitor = _monitor(task)
    if len(monitor.groups) < 2:
        return ""
    worst, name = monitor.groups[0], _group_name(monitor.groups[0].by)
    if worst.estimate.strict:
        count = min(RECENT, len(task.result.periods)) if monitor.jumped_from is None else 1
        span = monitor.every if count == 1 else plural(count, monitor.every)
        return f"Over the last {span}, the worst group is {name}, at {_rate(worst.estimate)}."
    if worst.judges_rate is None:
        return ""
    return f"By the judges alone, the worst group is {name}, at {percent(worst.judges_rate)}."


def _group_name(by: Mapping[str, str]) -> str:
    return listed([f"{column} “{value}”" for column, value in by.items()])


def _cautions(task: TaskSummary) -> Iterator[str]:
    monitor, periods = _monitor(task), task.result.periods
    if monitor.max_rate is None and monitor.min_rate is None:
        yield "No limit is set, so only the judges' drift can ring. Set `max_rate` or `min_rate` under `monitor`."
    if any(period.unchecked == "unknown_design" for period in periods):
        yield "If the labelled rows were drawn at random in each period, declare `human_labels: {design: random}`."
    if monitor.alarms and periods[-1].unchecked:
        yield f"{periods[-1].period} {UNCHECKED[periods[-1].unchecked]}, and an alarm clears only by labels."
    elif skipped := [period.period for period in periods[-RECENT:-1] if period.unchecked and period.rows]:
        yield f"Still unchecked: {listed(skipped)}."
    # The whole corpus's rate and its judges' test are evidence here, and no part of the answer.
    of_the_whole = {note.text for note in (*task.result.estimate.cautions, *task.result.verdict.cautions)}
    yield from (caution for caution in cautions_of([task]) if caution not in of_the_whole)


def _basis(task: TaskSummary) -> Card:
    every, periods = _monitor(task).every, [period for period in task.result.periods if period.rows]
    labelled = [period for period in periods if period.labels]
    if not labelled:
        return Card(RESTS_ON, "Untested judges", "No row has a label, so no alarm can ring.", "warning")
    labels = plural(sum(period.labels for period in labelled), task.labels_name.removesuffix("s"))
    detail = (
        f"Each {every}'s labels correct the judges' votes on its rows. The rates are as {labellers_of(task)} would "
        f"judge, with {task.run.confidence} intervals."
    )
    return Card(RESTS_ON, f"{labels} in {len(labelled)} of {plural(len(periods), every)}", detail)


def _judges(task: TaskSummary) -> Card:
    question = "Have the judges drifted?"
    drift = next((alarm for alarm in _monitor(task).alarms if alarm.kind == "judge_drift"), None)
    if drift:
        amount, are_counted = "more" if drift.side == "over" else "fewer", task.rubric.answer.are_counted
        detail = (
            f"For the same votes, the labellers now find {amount} rows that {are_counted} than before. The labels "
            "still correct the rate, but the judges' own line misleads."
        )
        return Card(question, f"Yes, since {drift.period}", detail, "bad")
    periods = task.result.periods
    if periods[-1].unchecked or sum(not period.unchecked for period in periods) < 2:
        return Card(question, "Not known", "That takes labels in the last period, and in earlier ones.", "warning")
    return Card(question, "No sign of it", "Their misses and false flags are not shown to have changed.", "good")


def _step(task: TaskSummary) -> Card:
    step, monitor, last = task.result.next_step, _monitor(task), task.result.periods[-1]
    assert step is not None
    if step.action == "keep_monitoring":
        return Card(WHAT_NEXT, step.title, step.text, command=task.command("label", "--n", step.labels))
    if step.action != "answer_alarm":
        return task_step(task)
    first_rows = listed([row.id for row in monitor.rows_behind], total=len(monitor.rows_behind))
    detail = sentences(
        f"Read the rows behind the alarm: {first_rows}." if first_rows else "",
        step.text,
        f"To start afresh now, add `cleared: {last.period}` under `monitor`.",
    )
    # Where the judges missed faults, the faults come before the judges.
    are_only_false_flags = not any(_is_towards_harm(task, alarm) or alarm.kind == "rate" for alarm in monitor.alarms)
    command = task.command("tune") if are_only_false_flags else command_line("view", task.run.directory)
    return Card(WHAT_NEXT, step.title, detail, command=command)


def _is_towards_harm(task: TaskSummary, alarm: Alarm) -> bool:
    return alarm.side == ("under" if task.metrics[STRICT].higher_is_better else "over")


# Tables and the chart


def _standing_in(period: PeriodResult, monitor: MonitorResult) -> list[Alarm]:
    alarms = (*monitor.alarms, *monitor.cleared_alarms)
    return [
        alarm
        for alarm in alarms
        if alarm.period == period.period or alarm.period < period.period < (alarm.cleared or "never")
    ]


def _status(period: PeriodResult, monitor: MonitorResult) -> Cell:
    if alarms := _standing_in(period, monitor):
        return Cell("alarm", ", ".join(KINDS[alarm.kind] for alarm in alarms), tone="bad")
    if not period.rows:
        return Cell("no rows", tone="soft")
    return Cell("unchecked", tone="warning") if period.unchecked else Cell("ok", tone="good")


def _columns(period: PeriodResult, monitor: MonitorResult) -> dict[str, Cell]:
    return {
        "Status": _status(period, monitor),
        "Rate": _rate(period.estimate),
        "Judges, raw": cells.share(period.judges_rate),
        "Labels": cells.count(period.labels),
        "Rows": cells.count(period.rows),
    }


def _periods_table(task: TaskSummary, periods: Sequence[PeriodResult]) -> Table:
    monitor = _monitor(task)
    lines = [(period.period, _columns(period, monitor)) for period in reversed(periods)]
    return cells.table("latest-periods", f"The latest {monitor.every}s", monitor.every.capitalize(), lines)


def _tasks_table(tasks: Sequence[TaskSummary]) -> Table:
    lines = [
        (Cell(task.title, task.result.periods[-1].period), _columns(task.result.periods[-1], _monitor(task)))
        for task in tasks
    ]
    return cells.table("monitors", "The last period of each", "Monitored", lines)


def _chart(task: TaskSummary) -> Chart:
    monitor = _monitor(task)
    points = [
        TrendPoint(period.period, _rate(period.estimate).span, period.judges_rate, bool(_standing_in(period, monitor)))
        for period in task.result.periods[-PERIODS_DRAWN:]
    ]
    limits = [limit for limit in (monitor.min_rate, monitor.max_rate) if limit is not None]
    caption = f"{task.metrics[STRICT].title} in each {monitor.every}"
    return Chart(task.file_name("over-time"), caption, trend_chart(caption, points, limits))


def monitor_blocks(run: RunSummary, answer: Answer) -> Iterator[Block]:
    """Yield the evidence on each monitored task: the rows to read, the groups, and every period."""
    for task in _monitored(run):
        monitor, chart = _monitor(task), _chart(task)
        if len(run.tasks) > 1:
            yield Heading(_headline(task, named=True), 3)
        if chart != answer.chart:
            yield chart
        if monitor.rows_behind:
            yield _rows_table(task)
        if len(monitor.groups) > 1:
            yield _groups_table(task)
        if cleared := monitor.cleared_alarms:
            yield Bullets(
                [f"The {KINDS[one.kind]} alarm of {one.period} was cleared in {one.cleared}." for one in cleared]
            )
        yield _all_periods_table(task)


def _rows_table(task: TaskSummary) -> Table:
    monitor, lines = _monitor(task), []
    for behind in monitor.rows_behind:
        row = task.run.excerpts.behind_alarms.get((task.corpus, behind.id))
        is_wrong = behind.human is not None and behind.judges not in (None, behind.human)
        columns = {  # on a phone, the first two are in sight
            "Response": _excerpt(row and row.response),
            "Label": Cell(behind.human or NOTHING),
            "Judges": Cell(behind.judges or NOTHING, tone="bad" if is_wrong else ""),
            "Request": _excerpt(row and row.prompt),
        }
        lines.append((Cell(behind.id, behind.period, link=task.link(row=behind.id)), columns))
    caption = "The rows behind the alarm" if monitor.alarms else "The rows behind the jump, by the judges alone"
    return cells.table(task.file_name("rows-behind"), caption, "Row", lines)


def _excerpt(text: str | None) -> Cell:
    words = " ".join((text or "")[: 2 * EXCERPT_CHARS].split())
    return Cell(words if len(words) <= EXCERPT_CHARS else words[:EXCERPT_CHARS] + "…") if words else cells.EMPTY


def _groups_table(task: TaskSummary) -> Table:
    monitor, lines = _monitor(task), []
    limit = monitor.min_rate if monitor.max_rate is None else monitor.max_rate
    for group in monitor.groups:
        rate = cells.headline(group.estimate, task.metrics[STRICT])
        rate = rate._replace(span=rate.span and rate.span._replace(mark=limit))
        columns = {"Rate": rate, "Judges, raw": cells.share(group.judges_rate), "Rows": cells.count(group.rows)}
        lines.append((_group_name(group.by), columns))
    caption = f"The groups in the latest {monitor.every}s, the worst first"
    note = "The order is by the estimates. Where intervals overlap, it may be chance."
    plot = Plot(1, mark="" if limit is None else "the limit")
    return cells.table(task.file_name("recent-groups"), caption, "Group", lines, note=note, plot=plot)


def _all_periods_table(task: TaskSummary) -> Table:
    monitor, periods = _monitor(task), task.result.periods
    lines = [
        (
            Cell(period.period, "archived" if period.is_archived else ""),
            _columns(period, monitor) | {"Up to four together": _rate(period.recent)},
        )
        for period in reversed(periods)
    ]
    note = "Periods are in UTC. “ok” means that labels were checked and no alarm stood, not that the limit is proved."
    if any(period.is_archived for period in periods):
        note += " An archived period's rows have left the log, and its figures come from its draw."
    caption = f"Every {monitor.every}"
    return cells.table(task.file_name("periods"), caption, monitor.every.capitalize(), lines, note=note)
