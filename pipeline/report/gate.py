"""The words of the release gate: what failed and by how much, or what would decide it. Also its JUnit XML."""

from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

from pipeline.analysis.gate import WORST_FIRST
from pipeline.core.metric import STRICT, Metric, Metrics
from pipeline.core.text import command_line, percent, plural, printable
from pipeline.report import cells
from pipeline.report.blocks import Answer, Card, Cell, Plot, Span, Table
from pipeline.report.cases import as_lines, basis_card, cautions_on_cases, rows_to_label, what_changed, worse_cases
from pipeline.report.grounds import WHAT_NEXT, cautions_of, grounds_of, if_errors_hold, task_step
from pipeline.report.summary import RunSummary, TaskSummary
from pipeline.report.wording import amount, as_set, by_how_much, capitalised, in_a_sentence, noun, sentences, statement
from pipeline.results import GateCheck, GateResult

TONES = {"pass": "good", "fail": "bad", "inconclusive": "warning"}
STATES = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive"}
REASONS = {
    "near_limit": "The estimate is so near the limit that no practical sample would decide it.",
    "unknown_rows": "Rows of unknown truth could put it on either side, so they need labels.",
    "few_rows": "So few rows cannot speak for others like them. If they are all there is, as in a test suite, set "
    "`finite: true` on the corpus.",
    "other_rows": "The release has rows that the baseline lacks, so the comparison needs labels on the rest too. "
    "A new baseline that has those rows would also decide it.",
}
MONITOR_STATES = {
    "ok": "No alarm stands.",
    "alarm": "An alarm stands.",
    "unchecked": "The last period is unchecked, which blocks nothing.",
}
PLACES = {"corpus": "", "baseline": " in the baseline", "both": " on each side", "changes": " that changed"}


def explained_gate(gate: GateResult, by_task: Mapping[tuple[str, str], Metrics]) -> GateResult:
    """Return the gate with a sentence on each check, and on itself. `by_task` goes by rubric and corpus."""
    checks = [
        check.model_copy(
            update={"explanation": _explanation(check, by_task.get((check.rubric or "", check.corpus or "")))}
        )
        for check in gate.checks
    ]
    deciding = min(checks, key=_precedence)
    opening = {"pass": "The gate passed", "fail": "The gate failed", "inconclusive": "The gate is inconclusive"}
    rubrics = {rubric for rubric, _ in by_task}
    where = f" on {deciding.corpus}" + (f", under {deciding.rubric}" if len(rubrics) > 1 else "")
    explanation = f"{opening[gate.status]}{where if deciding.corpus and not gate.passed else ''}."
    explanation = explanation if gate.passed else f"{explanation} {deciding.explanation}"
    return gate.model_copy(update={"checks": checks, "explanation": explanation})


def gate_answer(run: RunSummary) -> Answer | None:
    gate = run.results.gate
    if gate is None:
        return None
    tasks = [task for task in run.tasks if any(check.corpus == task.corpus for check in gate.checks)]
    by_place = {(task.rubric.name, task.corpus): task for task in tasks}
    in_order = sorted(gate.checks, key=_precedence)
    checks = [(check, by_place[check.rubric, check.corpus]) for check in in_order if check.rubric and check.corpus]
    deciding, task = checks[0]

    where = f" for {task.title}" if len(tasks) > 1 and not gate.passed else ""
    rests_on_cases = _rests_on_cases(gate, deciding)
    finding = "every limit holds" if gate.passed and deciding.limit is not None else _finding(deciding, task.metrics)
    return Answer(
        question=f"Release gate on {task.corpus}" if len({one.corpus for one in tasks}) == 1 else "Release gate",
        headline=f"Gate {STATES[gate.status]}{where}: {finding}",
        detail=sentences(*_consequence(gate, deciding, task), what_changed(gate)),
        tone=TONES[gate.status],
        table=_table(checks, names_the_task=len(tasks) > 1),
        terms=task.rubric.answer.meaning if len({one.rubric.name for one in tasks}) == 1 else "",
        cautions=[*cautions_on_cases(gate), *([] if rests_on_cases else cautions_of(tasks))],
        grounds=[basis_card(gate)] if rests_on_cases else grounds_of(tasks),
        step=_step(deciding, task),
        worse=worse_cases(gate, run.excerpts.worse_cases),
    )


def _rests_on_cases(gate: GateResult, deciding: GateCheck) -> bool:
    """Tell whether the changed cases gave every figure. The corpus's own labels and judges then play no part."""
    measured = [check for check in gate.checks if check.metric]
    return bool(deciding.metric) and all(check.by_cases for check in measured)


def _precedence(check: GateCheck) -> tuple[int, bool, bool]:
    """The worst check decides. Among equals, a limit comes before a verdict and the headline before the strict rate."""
    return WORST_FIRST.index(check.status), check.name == "verdict", check.metric in (STRICT, None)


def _metric(check: GateCheck, metrics: Metrics) -> Metric:
    return metrics[check.metric or STRICT]


def _explanation(check: GateCheck, metrics: Metrics | None) -> str:
    if metrics is None:
        return "The run is complete." if check.passed else "The run is unfinished."
    if check.name == "monitor":
        return MONITOR_STATES[str(check.value)]
    measured = f"Measured: {_measured(check, metrics)}." if check.low is not None else ""
    wanted = f"{_wanted(check)}. {_promise(check)}" if check.more_labels or check.more_rows else ""
    return sentences(f"{capitalised(_finding(check, metrics))}.", measured, REASONS.get(check.reason or ""), wanted)


def _finding(check: GateCheck, metrics: Metrics) -> str:
    if check.name == "verdict":
        if check.value == "provisional":
            return "the judges' test is not final"
        if check.reason == "needs_labels":
            return "no judge has been tested on these rows"
        return "a judge has passed its test" if check.passed else "no judge has passed its test"

    metric, limit, is_a_change = _metric(check, metrics), check.limit or 0, check.name == "worsening"
    subject = f"change in the {noun(metric)}" if is_a_change else noun(metric)
    allowed = f"the limit of {as_set(limit, metric)}"
    if is_a_change:
        allowed = allowed.replace("%", " points")
    if check.name == "unlabelled":
        excess = "within" if check.passed else f"{by_how_much((check.estimate or 0) - limit)} over"
        return f"{percent(check.estimate)} of the rows have no label, {excess} {allowed}"
    if check.estimate is None:
        return f"nothing supports a {subject} to test"
    if check.passed:
        return f"the {subject} keeps to {allowed}"
    if check.more_in == "changes":
        return f"only labels can tell whether the responses that changed keep to {allowed}"
    if check.reason == "needs_labels":
        return f"{_source(check)}, the {subject} is not shown to break {allowed}"
    if check.status == "inconclusive":
        return f"the {subject} may be on either side of {allowed}"

    if check.is_only_a_range:  # the estimate would be that of the labelled rows alone
        broken = f"the {subject} breaks {allowed}, whatever the rows without a label turn out to be"
    elif is_a_change:
        broken = f"the {noun(metric)} is {by_how_much(check.estimate, metric)} worse than the baseline, over {allowed}"
    else:
        excess = f"{by_how_much(check.estimate - limit, metric)} {'over' if check.side == 'upper' else 'under'}"
        broken = f"{statement(amount(check.estimate, metric), metric)}, {excess} {allowed}"
    return ", ".join(filter(None, [_source(check), broken]))


def _source(check: GateCheck) -> str:
    """Name the evidence, where it is of a kind that can fail a check but not pass it."""
    sources = {"judge": f"by {check.judge or 'the judges'} alone", "sample": "by the labelled rows"}
    return sources.get(check.method or "", "")


def _consequence(gate: GateResult, deciding: GateCheck, task: TaskSummary) -> list[str]:
    said = []
    if gate.status == "inconclusive":
        said += ["That blocks the release, as a failure would." if gate.blocks else "The config lets it through."]
    if deciding.method == "judge" and deciding.status == "fail":
        said += ["A judge's raw figure can fail a release. If it is wrong, human labels overrule it."]
    elif deciding.method == "judge":
        said += ["Faults that the judges cannot see have not been checked.", if_errors_hold(task)]
    elif deciding.method == "sample":
        said += ["That takes the labelled rows for a random sample. If they are one, declare `design: random`."]
    return said


def _table(checks: Sequence[tuple[GateCheck, TaskSummary]], names_the_task: bool) -> Table:
    rows = []
    for check, task in checks:
        metrics, tone = task.metrics, TONES[check.status]
        measured = cells.trusted_judge(task.result.verdict) if check.name == "verdict" else _measured(check, metrics)
        name = Cell(_name(check, metrics), task.title if names_the_task else "")
        rows.append([name, Cell(STATES[check.status], tone=tone), measured._replace(tone=tone), _limit(check, metrics)])
    note = (
        f"Brackets and bars give the {checks[0][1].run.confidence} interval. A limit passes where labels show that all "
        "of the interval keeps to it, fails where none of it does, and is inconclusive otherwise."
    )
    has_limits = any(check.limit is not None for check, _ in checks)
    header = ["Check", "Result", "Measured", "Limit"]
    table = Table(
        "gate", "The gate's checks", header, rows, note=note if has_limits else "", plot=Plot(2, mark="the limit")
    )
    return cells.without_empty_columns(table)


def _name(check: GateCheck, metrics: Metrics) -> str:
    metric = _metric(check, metrics)
    names = {
        "verdict": "A trusted judge",
        "rate": metric.title,
        "unlabelled": "Rows without a label",
        "worsening": "Worsening, in points" if metric.name == STRICT else f"Worsening of the {in_a_sentence(metric)}",
    }
    return names[check.name] + (", raw" if check.method == "judge" else "")


def _measured(check: GateCheck, metrics: Metrics) -> Cell:
    value, low, high, metric = check.estimate, check.low, check.high, _metric(check, metrics)
    if value is None:
        return Cell("no figure")
    if low is None or high is None:
        return cells.share(value)._replace(span=Span(value, value, value, check.limit))
    if check.name == "worsening":
        cell = cells.difference(value, low, high, metric, check.limit or 0)
    else:
        cell = cells.interval(value, low, high, check.limit, is_score=metric.scale is not None)
    if low == high:
        cell = cell._replace(detail="exact")
    if check.is_only_a_range:
        cell = Cell(cell.detail, numbers={**cell.numbers, "": None}, span=Span(None, low, high, check.limit))
    return cell._replace(span=None) if metric.scale else cell  # the bars share one axis, of percentages


def _limit(check: GateCheck, metrics: Metrics) -> Cell:
    if check.limit is None:
        return cells.EMPTY
    limit = as_set(check.limit, _metric(check, metrics))
    if check.name == "worsening":
        limit = f"+{limit.removesuffix('%')}"
    return Cell(f"{'at least' if check.side == 'lower' else 'at most'} {limit}", numbers={"": check.limit})


def _step(check: GateCheck, task: TaskSummary) -> Card:
    if check.passed:
        return Card(WHAT_NEXT, "Release", "Keep the baseline as it is, so that small losses cannot add up.")
    if check.name == "verdict":
        return task_step(task)
    if check.status == "inconclusive":
        return _to_decide(check, task)

    gate = task.run.results.gate
    if check.name == "worsening" and gate and gate.regressions:
        return _hold_for_cases(check, task)
    judge = task.result.verdict.judge if task.result.verdict.status == "selected" else None
    if check.name == "unlabelled":
        detail = "The rows without a label may be the worst. Read why they have none, and put that right."
        link = task.link(judge, "unlabelled")
    else:
        too_many = _class_in_excess(check, task)
        detail = f"To find the cause, read the rows that {f'{judge} marked' if judge else 'are marked'} {too_many}."
        link = task.link(judge, label=too_many)
    return Card(WHAT_NEXT, "Hold the release", detail, command=command_line("view", task.run.directory), link=link)


def _hold_for_cases(check: GateCheck, task: TaskSummary) -> Card:
    if check.method != "judge":
        return Card(WHAT_NEXT, "Hold the release", "Mend the cases that got worse. Their labels are kept.")
    detail = "Mend the cases that got worse or, if the judge is wrong about them, label the rows that changed."
    return Card(WHAT_NEXT, "Hold the release", detail, command=_label_changes(task))


def _label_changes(task: TaskSummary, *options: object) -> str:
    gate = task.run.results.gate
    which = ["--corpus", task.corpus] if gate and len({counts.corpus for counts in gate.cases}) > 1 else []
    return command_line("label", task.run.config_file, "--gate", *which, *options)


def _class_in_excess(check: GateCheck, task: TaskSummary) -> str:
    rubric = task.rubric
    if check.name == "worsening":
        return rubric.bad_class
    metric = _metric(check, task.metrics)
    rises_with_the_strict_rate = rubric.counts_high_scores or not metric.scale
    return rubric.positive[0] if (check.side == "upper") == rises_with_the_strict_rate else rubric.negative


def _wanted(check: GateCheck) -> str:
    """Say what would decide a check, which must ask for labels or for rows."""
    place = PLACES[check.more_in or "corpus"]
    if not check.more_rows:
        return f"Label about {plural(check.more_labels or 0, 'more row')}{place}"
    sides = PLACES["both"] if check.name == "worsening" else ""
    rows = f"Add about {plural(check.more_rows, 'row')}{sides}"
    if check.more_labels == check.more_rows and place == sides:
        return f"{rows}, and label them all"
    return f"{rows}, and {plural(check.more_labels, 'label')}{place}" if check.more_labels else rows


def _promise(check: GateCheck) -> str:
    return "If the estimate holds, that would probably decide it." if check.reason == "too_wide" else "Then run again."


def _to_decide(check: GateCheck, task: TaskSummary) -> Card:
    why, gate = REASONS.get(check.reason or ""), task.run.results.gate
    if check.more_in == "changes" and gate:
        return rows_to_label(check, gate)._replace(command=_label_changes(task, "--n", check.more_labels))
    if not check.more_labels and not check.more_rows:
        return task_step(task) if check.reason == "unknown_rows" else Card(WHAT_NEXT, "Decide by hand", why or "")
    baseline = task.run.gate.baseline if task.run.gate else None
    where = task.on_corpus(baseline) if check.more_in == "baseline" else task
    # A baseline that is an earlier run has a config of its own, which this run does not know.
    is_elsewhere = check.more_in == "baseline" and where.corpus != baseline
    command = "" if is_elsewhere or check.more_rows else where.command("label", "--n", check.more_labels)
    return Card(WHAT_NEXT, _wanted(check), sentences(why, _promise(check)), command=command)


def as_plain_text(answer: Answer) -> str:
    """Write a gate's answer for the output of a failed test."""
    lines = [answer.headline, answer.detail, *(as_lines(answer.worse) if answer.worse else ())]
    lines += ["  ".join(map(str, row)) for row in (answer.table.rows if answer.table else ())]
    lines += [f"! {caution}" for caution in answer.cautions]
    lines += [sentences(card.question, f"{card.answer}.", card.detail, card.command) for card in answer.cards]
    return printable("\n".join(filter(None, lines)))


def junit_xml(name: str, run: RunSummary) -> str:
    """Return a test for each check. An inconclusive one is a failure where it blocks a release, and else skipped."""
    gate = run.results.gate
    assert gate and run.gate
    outcomes = {
        "pass": "system-out",
        "fail": "failure",
        "inconclusive": "failure" if run.gate.inconclusive == "fail" else "skipped",
    }
    tags = ["skipped" if check.value == "unchecked" else outcomes[check.status] for check in gate.checks]
    totals = {"tests": len(tags), "failures": tags.count("failure"), "errors": 0, "skipped": tags.count("skipped")}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {key: str(n) for key, n in totals.items()}, name=printable(name))
    for check, tag in zip(gate.checks, tags, strict=True):
        case = ElementTree.SubElement(suite, "testcase", classname=_subject(check, name), name=_title(check))
        outcome = ElementTree.SubElement(case, tag)
        worse = worse_cases(gate, run.excerpts.worse_cases, check) if check.name == "worsening" else None
        outcome.text = printable("\n".join([*(as_lines(worse) if worse else ()), check.explanation]))
        if not check.passed:
            outcome.set("message", printable(f"{check.status}: {check.explanation}"))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=False) + "\n"


def _subject(check: GateCheck, run_name: str) -> str:
    return printable(f"{check.rubric}.{check.corpus}" if check.corpus else run_name)


def _title(check: GateCheck) -> str:
    """A rate can have two limits, and CI services tell tests apart by name."""
    name = check.name if check.metric in (None, STRICT) else f"{check.name} of {check.metric}"
    return f"{name} ({check.side} limit)" if check.side else name
