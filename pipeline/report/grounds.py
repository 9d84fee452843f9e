"""What stands beside an answer: what it rests on, which judge can be trusted, the one next step, and cautions."""

from collections.abc import Iterator, Sequence

from pipeline.core.text import percent, plural
from pipeline.report.audit import corrected_cell, row_problems
from pipeline.report.blocks import Card
from pipeline.report.judges import WEIGHTED_BOUNDS
from pipeline.report.summary import TaskSummary
from pipeline.report.wording import as_set, listed, sentences, share_range
from pipeline.results import Screened

RESTS_ON, WHICH_JUDGE = "What does it rest on?", "Which judge can be trusted?"
METHODS = {
    "human": "every row is labelled",
    "reference": "every row is labelled",
    "panel": "a labelled sample is combined with the judges' votes on every row",
    "corrected": "one judge's labels are corrected for its measured errors",
}
WHAT_NEXT = "What next?"
URGENCY = {"finish_labelling": 0, "label": 1, "decide_rows": 2, "tune": 3}
# A setting can put these right, so they are told on the first screen once they touch this share of the rows.
CURABLE = ("truncated", "empty", "too_long", "unmapped", "probably_cut", "unparsed")
NOTICEABLE_SHARE = 0.02
WORTH_TELLING = 1.1  # what a label must be worth, in random ones, for the saving to be told


def grounds_of(tasks: Sequence[TaskSummary]) -> list[Card]:
    basis = _basis(tasks[0]) if len(tasks) == 1 else _joint_basis(tasks)
    judged = [task for task in tasks if task.result.judges]
    if not judged:
        return [basis]
    return [basis, _judge(judged[0]) if len(tasks) == 1 else _judges(judged)]


def _label_count(task: TaskSummary) -> int:
    return task.result.reference.n if task.result.reference else 0


def _basis(task: TaskSummary) -> Card:
    estimate, labels = task.result.estimate, task.result.reference
    notes = [estimate.explanation, _labeller_agreement([task])]
    if task.result.next_step and task.result.next_step.action == "report":  # or it would read as a second step
        notes.append(design_hint(task))
    figure, judges = estimate.figure(), plural(len(task.result.judges), "judge")
    if figure is None:
        untested = "An untested judge" if len(task.result.judges) == 1 else "Untested judges"
        title = plural(labels.n, task.labels_name.removesuffix("s")) if labels else untested
        return Card(RESTS_ON, title, sentences(*notes), "warning")
    if figure.method == "corrected":
        return Card(RESTS_ON, "One judge, corrected", sentences(*notes))
    if figure.method != "panel" or not task.result.judges:
        return Card(RESTS_ON, "The labels alone", sentences(*notes))
    title = f"{plural(_label_count(task), 'label')} and {judges}"
    if task.has_battles:  # the figure's precision is that of the win rate, and not of the ratings
        notes[0] = f"The {task.labels_name} correct the votes on all {plural(task.result.n, 'battle')}."
    elif figure.worth and figure.worth >= WORTH_TELLING * figure.labels:
        title += f": about {figure.worth - figure.labels:,.0f} labels saved"
    return Card(RESTS_ON, title, sentences(*notes))


def design_hint(task: TaskSummary) -> str:
    labels = task.result.reference
    if labels and labels.could_be_random and task.result.estimate.withheld != "bunched_labels":  # which says so itself
        return "If the labelled rows were drawn at random, `design: random` gets more out of them."
    return ""


def labellers_of(task: TaskSummary) -> str:
    """Name whose judgment the labels are. A figure estimates that judgment, which is not the same as the truth."""
    labels = task.calibration.result.reference
    if labels and labels.kind == "model":
        return "the model that wrote the labels"
    return labels.by if labels and labels.by else "the people who gave the labels"


def _labeller_agreement(tasks: Sequence[TaskSummary]) -> str:
    """Say how far the labellers agree with each other, where there is a figure that rests on their labels."""
    tasks = [task for task in tasks if task.result.estimate.strict]
    shares = [pair.agreement for task in tasks for pair in task.result.labeller_agreement]
    if shares:
        return f"Two labellers agree on {share_range(min(shares), max(shares))} of the rows that both labelled."
    return "Agreement between labellers is not measured." if tasks else ""


def _joint_basis(tasks: Sequence[TaskSummary]) -> Card:
    by_rubric: dict[str, dict[str, int]] = {}
    by_method: dict[str, list[str]] = {}
    for task in tasks:
        by_rubric.setdefault(task.rubric.name, {})[task.corpus] = _label_count(task)
        if figure := task.result.estimate.strict:
            by_method.setdefault(METHODS[figure.method], []).append(task.title)
    totals = sorted({sum(by_corpus.values()) for by_corpus in by_rubric.values()})
    if totals == [0]:
        return Card(RESTS_ON, "Untested judges", tasks[0].result.estimate.explanation, "warning")

    amount = f"{totals[0]:,}" if len(totals) == 1 else f"{totals[0]:,} to {totals[-1]:,}"
    kinds = " and ".join(dict.fromkeys(task.labels_name for task in tasks if _label_count(task)))
    if totals == [1]:
        kinds = kinds.removesuffix("s")
    detail = [
        f"For {'each figure' if len(titles) == len(tasks) else listed(titles, 3)}, {method}."
        for method, titles in by_method.items()
    ]
    answer = f"{amount} {kinds}" + (" a rubric" if len(by_rubric) > 1 else "")
    return Card(
        RESTS_ON, answer, sentences(*detail, _labeller_agreement(tasks)) or tasks[0].result.estimate.explanation
    )


def _judge(task: TaskSummary) -> Card:
    verdict, tested = task.result.verdict, task.calibration.result
    if verdict.status == "unscreened":
        return Card(WHICH_JUDGE, "Not known", "A judge is tested against labelled rows, and there are none.", "warning")
    screenings = {name: judge.screening for name, judge in tested.judges.items() if judge.screening}
    where = f" (in {verdict.borrowed_from})" if verdict.borrowed_from else ""

    if verdict.status == "selected" and verdict.judge and verdict.borrowed_from:
        detail = f"It {_performance(task, screenings[verdict.judge])}{where}. It has not been tested on these rows."
        return Card(WHICH_JUDGE, f"Perhaps {verdict.judge}", detail, "warning")
    if verdict.status == "selected" and verdict.judge:
        others = f"{len(verdict.passing)} of {verdict.tried} judges passed." if verdict.tried > 1 else ""
        cheapest = "It is the cheapest of them." if others and task.run.rules.screening.prefer == "cost" else ""
        detail = sentences(f"It {_performance(task, screenings[verdict.judge])}.", others, cheapest)
        still_off = _still_off(task, verdict.judge)
        tone = "warning" if verdict.cautions or still_off else "good"
        return Card(WHICH_JUDGE, verdict.judge, sentences(detail, still_off), tone)
    if verdict.status == "abort":
        best = max(screenings, key=lambda name: screenings[name].balanced_accuracy or 0)
        who = f"The best of {len(screenings)}, {best}," if len(screenings) > 1 else best
        detail = f"{who} {_performance(task, screenings[best])}. {_shortfall(task, screenings[best])}"
        return Card(WHICH_JUDGE, "None", detail, "bad")
    if verdict.judge is None:
        are_counted = task.rubric.answer.are_counted
        detail = f"A test needs rows that {are_counted} and rows that do not, and the labels{where} lack some."
        return Card(WHICH_JUDGE, "None yet", detail, "warning")
    screened = screenings[verdict.judge]
    detail = f"The likeliest, {verdict.judge}, {_performance(task, screened)}. {_shortfall(task, screened)}"
    return Card(WHICH_JUDGE, "None yet", detail, "warning")


def _still_off(task: TaskSummary, judge: str) -> str:
    """Warn that a judge which passed its test would still mislead, if it were quoted alone."""
    figure, result = task.figure, task.result.judges[judge]
    if task.has_battles:
        ratings, pairs = result.ratings, task.result.model_pairs
        is_wrong = ratings and any(pair.is_finding and ratings[pair.a] < ratings[pair.b] for pair in pairs)
        return "Even so, its own order of the models is wrong." if is_wrong else ""
    alone = result.metrics.get(task.metric.name)
    if figure is None or alone is None or figure.low <= alone <= figure.high:
        return ""
    return f"Even so, its own figure is too {'high' if alone > figure.high else 'low'}."


def _performance(task: TaskSummary, screened: Screened) -> str:
    """Say what a judge found, with its false alarms and its skipped rows beside that."""
    terms = task.rubric.answer.terms
    weighted = f" (weighted: {percent(screened.recall)})" if screened.bound in WEIGHTED_BOUNDS else ""
    found = (
        f"found {screened.tp:,} of the {screened.positives:,} labelled {task.positives}{weighted}, and was wrong on "
        f"{screened.fp - screened.skipped_negatives:,} of the {screened.negatives:,} {terms.others}"
    )
    skipped = screened.skipped_positives + screened.skipped_negatives
    return f"{found}. It skipped {plural(skipped, 'row')}" if skipped else found


def _shortfall(task: TaskSummary, screened: Screened) -> str:
    """Name the requirement that a judge fell short of, with the bound that did."""
    settings, terms = task.run.rules.screening.for_rubric(task.rubric), task.rubric.answer.terms
    if screened.status == "underpowered":
        return f"A pass takes at least {settings.min_positives} {terms.positives}."
    bounds = [
        (terms.recall, screened.recall_low, settings.recall_floor),
        (terms.specificity, screened.specificity_low, settings.specificity_floor),
    ]
    for name, low, floor in bounds:
        if floor and low is not None and low < floor:
            return f"Allowing for chance, its {name} may be as low as {percent(low)}, and a pass takes {as_set(floor)}."
    return "Calls are missing." if screened.status == "incomplete" else "That is not shown to be better than a guess."


def _judges(tasks: Sequence[TaskSummary]) -> Card:
    verdicts = [task.result.verdict for task in tasks]
    if all(verdict.status == "unscreened" for verdict in verdicts):
        return _judge(tasks[0])
    chosen = list(dict.fromkeys(one.judge for one in verdicts if one.status == "selected" and one.judge))
    without = [task.title for task in tasks if task.result.verdict.status != "selected"]
    test = f"A judge passes where it is shown to find at least {tasks[0].run.floor} of the rows that the rate counts."
    if not chosen:
        is_settled = all(verdict.status == "abort" for verdict in verdicts)
        return Card(WHICH_JUDGE, "None" if is_settled else "None yet", test, "bad" if is_settled else "warning")
    if without:
        answer = f"A judge passed for {len(tasks) - len(without)} of {len(tasks)}"
        return Card(WHICH_JUDGE, answer, f"None did for {listed(without, 3)}. {test}", "warning")
    return Card(WHICH_JUDGE, listed(chosen, 3), test, "good")


def if_errors_hold(task: TaskSummary) -> str:
    """Quote the rate that borrowed error rates would give, as the condition that it is."""
    verdict = task.result.verdict
    if task.result.estimate.withheld != "borrowed" or verdict.judge is None:
        return ""
    rate = corrected_cell(task.result.judges[verdict.judge])
    if not rate.numbers:
        return ""
    condition = f"If {verdict.judge} errs here as it did on {verdict.borrowed_from}"
    return f"{condition}, {rate.text} {task.rubric.answer.are_counted}."


def next_step(tasks: Sequence[TaskSummary], to_report: str = "") -> Card:
    """Give the most pressing of the tasks' steps. `to_report` names the answer, where that is not one rate."""
    pending = [(step.action, task) for task in tasks if (step := task.result.next_step) and step.action != "report"]
    if pending:
        _, task = min(pending, key=lambda pair: URGENCY.get(pair[0], len(URGENCY)))
        card = task_step(task)
        is_for_all = all(other.result.next_step == task.result.next_step for other in tasks)
        return card if is_for_all else card._replace(answer=f"{card.answer} for {task.title}")
    if to_report:
        return Card(WHAT_NEXT, f"Report {to_report}", "Always quote the figures with their intervals.")
    return task_step(tasks[0])


def task_step(task: TaskSummary) -> Card:
    step = task.result.next_step
    assert step is not None
    commands = {
        "label": task.command("label", *(["--n", step.labels] if step.labels else [])),
        "finish_labelling": task.command("label"),
        "decide_rows": task.command("label", "--adjudicate"),
        "tune": task.command("tune"),
    }
    return Card(WHAT_NEXT, step.title, step.text, command=commands.get(step.action, ""))


def cautions_of(tasks: Sequence[TaskSummary]) -> list[str]:
    """Give each caution once. One that holds for only some of the tasks names them."""
    found: dict[str, list[str]] = {}
    for of_one_kind in (_on_the_rubric, _on_the_figure, _on_the_labels, _on_the_verdict, _on_the_replies):
        for task in tasks:
            for text in of_one_kind(task):
                found.setdefault(text, []).append(task.title)
    return [text if len(titles) == len(tasks) else f"{listed(titles, 3)}: {text}" for text, titles in found.items()]


def _on_the_rubric(task: TaskSummary) -> Iterator[str]:
    is_compared = task.result.comparisons or task.run.under(task.rubric).comparisons
    if is_compared and task.rubric.strict_is is None:
        yield "Nothing is ranked, as the rubric does not say which way is better. Set `strict_is: good` or `bad`."


def _on_the_figure(task: TaskSummary) -> Iterator[str]:
    yield from (note.text for note in task.result.estimate.cautions)


def _on_the_labels(task: TaskSummary) -> Iterator[str]:
    tested = task.calibration
    if tested.result.reference and tested.result.reference.kind == "model":
        yield "A model wrote the reference labels, and no person has checked them."
    if unused := sum(lot.count for lot in task.result.unused_labels):
        yield f"The figures leave out {plural(unused, 'label')}. The report's notices say which, and why."
    facts = task.run.manifest.corpora[tested.corpus]
    # Once `tune` has split the labels, only what meets the test half can flatter a judge.
    if facts.versions_tested is None and (facts.rubrics_seen or 0) > 1:
        yield (
            f"{facts.rubrics_seen} rubrics have been tried on the labelled rows of {tested.corpus}. Rewording until a "
            "judge passes overstates it, so confirm on new labels."
        )
    elif (facts.versions_tested or 0) > 1:
        yield (
            f"{facts.versions_tested} versions of the rubric and prompts have met the test half of {tested.corpus}. "
            "The best of many tries looks better than it is, so confirm on new labels."
        )


def _on_the_verdict(task: TaskSummary) -> Iterator[str]:
    yield from (note.text for note in task.result.verdict.cautions)


def _on_the_replies(task: TaskSummary) -> Iterator[str]:
    for problem in row_problems(task):
        if problem.code in CURABLE and problem.rows >= NOTICEABLE_SHARE * task.result.n:
            yield f"{problem.judge}, on {plural(problem.rows, 'row')}: {problem.remedy}."
