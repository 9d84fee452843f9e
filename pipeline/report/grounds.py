"""What an answer rests on: the labels, and the judge that can be trusted."""

from collections.abc import Sequence

from pipeline.core.text import percent, plural
from pipeline.report.audit import corrected_cell
from pipeline.report.blocks import Card
from pipeline.report.summary import Part
from pipeline.report.wording import listed, sentences
from pipeline.results import Screened

RESTS_ON, WHICH_JUDGE = "What does it rest on?", "Which judge can be trusted?"
METHODS = {
    "human": "every row is labelled",
    "reference": "every row is labelled",
    "panel": "a labelled sample is combined with the judges' votes on every row",
    "corrected": "one judge's labels are corrected for its measured errors",
    "judge": "one judge's labels stand uncorrected",
}


def grounds_of(parts: Sequence[Part]) -> list[Card]:
    if len(parts) == 1:
        return [_basis(parts[0]), _judge(parts[0])]
    return [_joint_basis(parts), _judges(parts)]


def _label_count(part: Part) -> int:
    return part.result.reference.n if part.result.reference else 0


def _basis(part: Part) -> Card:
    estimate = part.result.estimate
    if estimate.strict is None:
        answer = (
            plural(_label_count(part), part.labels_name.removesuffix("s")) if _label_count(part) else "Untested judges"
        )
        return Card(RESTS_ON, answer, estimate.explanation, "warning")
    titles = {
        "panel": "Labels and judges together",
        "corrected": "One judge, corrected",
        "judge": "One judge, uncorrected",
    }
    return Card(RESTS_ON, titles.get(estimate.strict.method, "The labels alone"), estimate.explanation)


def _joint_basis(parts: Sequence[Part]) -> Card:
    by_rubric: dict[str, dict[str, int]] = {}
    by_method: dict[str, list[str]] = {}
    for part in parts:
        by_rubric.setdefault(part.run.rubric.name, {})[part.name] = _label_count(part)
        if figure := part.result.estimate.strict:
            by_method.setdefault(METHODS[figure.method], []).append(part.title)
    totals = sorted({sum(own.values()) for own in by_rubric.values()})
    if totals == [0]:
        return Card(RESTS_ON, "Untested judges", parts[0].result.estimate.explanation, "warning")

    amount = f"{totals[0]:,}" if len(totals) == 1 else f"{totals[0]:,} to {totals[-1]:,}"
    kinds = " and ".join(dict.fromkeys(part.labels_name for part in parts if _label_count(part)))
    if totals == [1]:
        kinds = kinds.removesuffix("s")
    detail = [
        f"For {'each figure' if len(titles) == len(parts) else listed(titles, 3)}, {method}."
        for method, titles in by_method.items()
    ]
    answer = f"{amount} {kinds}" + (" a rubric" if len(by_rubric) > 1 else "")
    return Card(RESTS_ON, answer, sentences(*detail) or parts[0].result.estimate.explanation)


def _judge(part: Part) -> Card:
    verdict, tested = part.result.verdict, part.calibration.result
    if verdict.status == "unscreened":
        return Card(WHICH_JUDGE, "Not known", "A judge is tested against labelled rows, and there are none.", "warning")
    screenings = {name: judge.screening for name, judge in tested.judges.items() if judge.screening}
    where = f" (in {verdict.borrowed_from})" if verdict.borrowed_from else ""

    if verdict.status == "selected" and verdict.judge and verdict.borrowed_from:
        detail = f"It {_record(part, screenings[verdict.judge])}{where}, but has not been tested on these rows."
        return Card(WHICH_JUDGE, f"Perhaps {verdict.judge}", detail, "warning")
    if verdict.status == "selected" and verdict.judge:
        others = f"{len(verdict.passing)} of {verdict.tried} judges passed." if verdict.tried > 1 else ""
        cheapest = "It is the cheapest of them." if others and part.run.rules.screening.prefer == "cost" else ""
        detail = sentences(f"It {_record(part, screenings[verdict.judge])}.", others, cheapest)
        return Card(WHICH_JUDGE, verdict.judge, detail, "warning" if verdict.cautions else "good")
    if verdict.status == "abort":
        best = max(screenings, key=lambda name: screenings[name].balanced_accuracy or 0)
        who = f"The best of {len(screenings)}, {best}," if len(screenings) > 1 else best
        detail = f"{who} {_record(part, screenings[best])}. {_shortfall(part, screenings[best])}"
        return Card(WHICH_JUDGE, "None", detail, "bad")
    if verdict.judge is None:
        detail = f"A test needs rows that {part.run.are_strict} and rows that do not, and the labels{where} lack some."
        return Card(WHICH_JUDGE, "None yet", detail, "warning")
    screened = screenings[verdict.judge]
    detail = f"The likeliest, {verdict.judge}, {_record(part, screened)}. {_shortfall(part, screened)}"
    return Card(WHICH_JUDGE, "None yet", detail, "warning")


def _record(part: Part, screened: Screened) -> str:
    """Say what a judge found, with its false alarms beside it."""
    positives = screened.tp + screened.fn
    if part.run.rubric.pairwise:
        pairs = positives + screened.tn + screened.fp
        return f"named the winner of {screened.tp + screened.tn:,} of {plural(pairs, 'labelled pair')}"
    weighted = f" (weighted: {percent(screened.recall)})" if screened.bound in ("gamma", "rao_wu") else ""
    return (
        f"found {screened.tp:,} of the {positives:,} labelled rows that {part.run.are_strict}{weighted}, with "
        f"{plural(screened.fp, 'false alarm')}"
    )


def _shortfall(part: Part, screened: Screened) -> str:
    settings = part.run.rules.screening
    if screened.status == "underpowered":
        return f"A pass takes at least {settings.min_positives} such rows."
    if not screened.informative:
        return "That is not shown to be better than a guess."
    if (screened.recall_low or 0) >= settings.recall_floor:
        return "It is not shown to get enough of the other rows right."
    return f"To pass, it must be shown to find at least {part.run.floor}."


def _judges(parts: Sequence[Part]) -> Card:
    verdicts = [part.result.verdict for part in parts]
    if all(verdict.status == "unscreened" for verdict in verdicts):
        return _judge(parts[0])
    chosen = list(dict.fromkeys(one.judge for one in verdicts if one.status == "selected" and one.judge))
    without = [part.title for part in parts if part.result.verdict.status != "selected"]
    test = f"A judge passes where it is shown to find at least {parts[0].run.floor} of the rows that the rate counts."
    if not chosen:
        is_settled = all(verdict.status == "abort" for verdict in verdicts)
        return Card(WHICH_JUDGE, "None" if is_settled else "None yet", test, "bad" if is_settled else "warning")
    if without:
        answer = f"A judge passed for {len(parts) - len(without)} of {len(parts)}"
        return Card(WHICH_JUDGE, answer, f"None did for {listed(without, 3)}. {test}", "warning")
    return Card(WHICH_JUDGE, listed(chosen, 3), test, "good")


def if_errors_hold(part: Part) -> str:
    """Quote the rate that borrowed error rates would give, as the condition that it is."""
    verdict = part.result.verdict
    if part.result.estimate.withheld != "borrowed" or verdict.judge is None:
        return ""
    rate = corrected_cell(part.result.judges[verdict.judge])
    if not rate.numbers:
        return ""
    return f"If {verdict.judge} errs here as it did on {verdict.borrowed_from}, {rate.text} {part.run.are_strict}."


WHAT_NEXT = "What next?"
URGENCY = {"finish_labelling": 0, "label": 1, "decide_rows": 2, "tune": 3}


def next_step(parts: Sequence[Part], to_report: str = "") -> Card:
    """Give the most pressing of the parts' steps. `to_report` names the answer, where that is not one rate."""
    pending = [(step.action, part) for part in parts if (step := part.result.next_step) and step.action != "report"]
    if pending:
        _, part = min(pending, key=lambda pair: URGENCY.get(pair[0], len(URGENCY)))
        card = own_step(part)
        is_for_all = all(other.result.next_step == part.result.next_step for other in parts)
        return card if is_for_all else card._replace(answer=f"{card.answer} for {part.title}")
    if to_report:
        return Card(WHAT_NEXT, f"Report {to_report}", "Give the intervals and the checklist too.")
    return own_step(parts[0])


def own_step(part: Part) -> Card:
    step = part.result.next_step
    assert step is not None
    commands = {
        "label": part.command("label", *(["--n", step.labels] if step.labels else [])),
        "finish_labelling": part.command("label"),
        "decide_rows": part.command("label", "--adjudicate"),
        "tune": part.command("tune"),
    }
    declare = ""
    if part.result.reference and part.result.reference.could_be_random:
        declare = "If the labelled rows were drawn at random, declare `design: random` to get more out of them."
    return Card(WHAT_NEXT, step.title, sentences(step.text, declare), command=commands.get(step.action, ""))
