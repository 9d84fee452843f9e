"""The one next step, with the command that takes it."""

from collections.abc import Sequence

from pipeline.report.document import Card
from pipeline.report.numbers import sentences
from pipeline.report.summary import Part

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
