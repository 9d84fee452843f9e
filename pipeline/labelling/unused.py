"""Finding the labels that exist and are not used, and saying which they are and why."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from pipeline.core.labels import HumanLabels, Unused
from pipeline.core.spelling import fold
from pipeline.core.text import plural
from pipeline.labelling.entries import Answer, Draw
from pipeline.labelling.ledger import Ledger
from pipeline.labelling.record import Record
from pipeline.labelling.resolution import decided
from pipeline.labelling.strata import is_spoiled

IDS_IN_A_NOTICE = 5

WHY = {
    "row_changed": "their rows have been edited, removed or left out since. They count again if the text comes back",
    "shown_in_part": (
        "their rows were shown without the tool calls, inputs or other parts that judges now see. Draw and label again"
    ),
    "other_scale": "they are scores on another scale than the rubric has now. Label their rows again",
    "by_a_model": "a model gave them, and people's labels replace a model's",
    "overruled": "they are in the corpus's column, and the same rows were labelled otherwise through `label`",
    "row_came_labelled": "the corpus's column has a label for their rows, and they do not overrule it",
}


def unused_labels(ledger: Ledger, reference: HumanLabels, expects_every_row: bool) -> list[Unused]:
    """List them by reason. `expects_every_row` is false where drawn rows may be absent and nothing is wrong."""
    ids = defaultdict(list)
    for reason, row_id in chain(_unused_answers(ledger, reference), _unused_in_columns(ledger, reference)):
        if expects_every_row or reason not in ("row_changed", "shown_in_part"):
            ids[reason].append(row_id)
    unused = [Unused(reason, WHY[reason], sorted(ids[reason])) for reason in WHY if reason in ids]
    for wording, answers in ledger.under_other_wordings().items():
        why = (
            "they were given under another wording, and without a `name:` a rubric's labels belong to its wording. "
            f"If the question is the same, keep them with `label CONFIG --same-question {wording}`"
        )
        if given := _decided(answers):
            unused.append(Unused("other_wording", why, sorted(answer.on.id for answer in given)))
    return unused


def labels_of_other_work(record: Record, ledgers: Collection[Ledger]) -> Iterator[tuple[str, Unused]]:
    """Yield the labels that are about no corpus and rubric of this run, each lot with the name of its corpus."""
    in_use = {
        answer.slot
        for ledger in ledgers
        for answer in chain(ledger.recorded(), *ledger.under_other_wordings().values())
    }
    corpus_of = {draw.name: draw.corpus for draw in record.all(Draw)}
    ids = defaultdict(list)
    for answer in record.standing():
        if answer.is_decided and answer.slot not in in_use:
            ids[corpus_of.get(answer.on.draw), answer.question.rubric].append(answer.on.id)
    rubrics = {fold(ledger.rubric.name) for ledger in ledgers}
    for corpus, rubric in sorted(ids, key=str):
        if corpus is None:
            reason, why = "draw_missing", "the record lacks their draw. Restore draws.jsonl"
        elif fold(rubric) in rubrics:
            reason, why = "other_corpus", f"they were drawn from '{corpus}', whose rows this run does not have"
        else:
            reason = "other_rubric"
            why = f"they answer the rubric '{rubric}'. If it was only renamed, give it `name: {rubric}` again"
        yield corpus or "", Unused(reason, why, sorted(ids[corpus, rubric]))


def notice_of(unused: Unused, about: str) -> str:
    distinct = list(dict.fromkeys(unused.ids))
    listed = ", ".join(distinct[:IDS_IN_A_NOTICE]) + (", ..." if len(distinct) > IDS_IN_A_NOTICE else "")
    return f"Kept, but not used: {plural(len(unused.ids), 'label')} of {about} (ids {listed}), because {unused.why}."


def doubts(ledger: Ledger, about: str) -> Iterator[str]:
    """Yield what a reader should know of the labels that are used."""
    by_row = ledger.answers()
    if reworded := [one for one in chain(*by_row.values()) if one.label and one.question.wording != ledger.wording]:
        yield (
            f"The rubric '{ledger.rubric.name}' has been reworded since {plural(len(reworded), 'label')} of "
            f"'{ledger.corpus}' came in. The labels still count. If it asks something else, give it a new `name:`."
        )
    if put_off := [answers for answers in by_row.values() if not any(answer.is_decided for answer in answers)]:
        yield f"Put off for later: {plural(len(put_off), 'row')} of {about}. Each widens the interval until it is done."
    for draw in ledger.draws:
        if is_spoiled(ledger, draw):
            yield (
                f"The labelled rows of round {draw.round} of {about} have changed or gone more than chance explains, "
                "as when only the faults that labellers found are mended. The round's other labels now speak only for "
                "their own rows. Draw again with `label --n`."
            )


def _unused_answers(ledger: Ledger, reference: HumanLabels) -> Iterator[tuple[str, str]]:
    by_row, in_columns = ledger.answers(), ledger.in_columns
    column_counts = in_columns.labels.labelled & (in_columns.kind == reference.kind)
    for answer in _decided(ledger.recorded()):
        position = ledger.positions.get(answer.on.row)
        if position is None:
            yield "shown_in_part" if answer.shown_in_part else "row_changed", answer.on.id
        elif answer.question.scale != ledger.rubric.scale:
            yield "other_scale", ledger.ids[position]
        elif answer.who.kind == "model" and reference.kind == "people":
            yield "by_a_model", ledger.ids[position]
        elif column_counts[position] and not any(one.label for one in decided(by_row[position], "label", "adjudicate")):
            yield "row_came_labelled", ledger.ids[position]


def _unused_in_columns(ledger: Ledger, reference: HumanLabels) -> Iterator[tuple[str, str]]:
    given = ledger.in_columns.labels
    if ledger.in_columns.kind != reference.kind:
        reason, rows = "by_a_model", given.labelled
    else:
        other_score = np.abs(given.scores[0] - reference.labels.scores[0]) > 0  # false where either is NaN
        reason, rows = "overruled", given.labelled & ((given.settled() != reference.labels.settled()) | other_score)
    return ((reason, ledger.ids[position]) for position in np.flatnonzero(rows).tolist())


def _decided(answers: Iterable[Answer]) -> Sequence[Answer]:
    return [answer for answer in answers if answer.is_decided]
