"""Joining the record's labels to those that a corpus came with, into the labels that judges are screened against."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Literal

import numpy as np

from pipeline.core.arrays import Mask
from pipeline.core.labels import HumanLabels, Labels, LabelsBuilder, Outcome, Reason
from pipeline.labelling.entries import Answer, Draw
from pipeline.labelling.ledger import AnswersByRow, Ledger
from pipeline.labelling.resolution import decided, is_adjudicated, resolve
from pipeline.labelling.strata import looked_at, strata_of_labels


def kind_in_use(ledger: Ledger) -> Literal["people", "model"]:
    """People's labels replace a model's rather than mix with them."""
    columns = ledger.in_columns
    kinds = {answer.who.kind for answer in chain(*ledger.answers().values()) if answer.state == "labelled"}
    if columns.labels.labelled.any():
        kinds.add(columns.kind)
    return "model" if kinds == {"model"} else "people"


def with_recorded_labels(ledger: Ledger) -> HumanLabels:
    columns, kind = ledger.in_columns, kind_in_use(ledger)
    in_columns = looked_at(columns) & (columns.kind == kind)
    by_row = _answers_that_count(ledger, kind, in_columns)
    answers = list(chain(*by_row.values()))
    if not any(answer.is_decided for answer in answers):
        return columns

    recorded = _as_column(ledger, {position: resolve(own, ledger) for position, own in by_row.items()})
    from_columns = in_columns & ~np.isin(np.arange(len(in_columns)), list(by_row))
    started = _started_draws(ledger, by_row)
    names = _names(answers)
    labellers = _each_labellers_column(ledger, by_row, names)
    credits, knew_goal = list(names.values()), {answer.who.knew_goal for answer in answers}
    if in_columns.any():
        credits = [columns.by, *credits] if columns.by else credits
        knew_goal.add(columns.knew_goal)
    adjudicated = frozenset(ledger.ids[position] for position, own in by_row.items() if is_adjudicated(own, ledger))
    came_with_a_round = bool((in_columns & ~ledger.is_drawn).any())
    return replace(
        columns,
        labels=columns.labels.where(from_columns, recorded),
        design="stratified",
        kind=kind,
        by=", ".join(credits),
        knew_goal=_anyone_knew(knew_goal),
        labellers=columns.labellers | labellers if in_columns.any() else labellers,
        strata=strata_of_labels(ledger, started, in_columns),
        adjudicated=adjudicated if len(labellers) > 1 or adjudicated else None,
        round=len({draw.round for draw in started}) + came_with_a_round,
        unfinished=any(
            not (in_columns[position] or decided(by_row.get(position, ()), "label", "adjudicate"))
            for draw in started
            for position in _positions(ledger, draw)
        ),
    )


def _answers_that_count(ledger: Ledger, kind: str, in_columns: Mask) -> AnswersByRow:
    by_row = {}
    for position, answers in ledger.answers().items():
        own = [answer for answer in answers if answer.who.kind == kind]
        # The corpus's own label gives way to a first labeller or an adjudicator who decided, and to no one else.
        if own and (not in_columns[position] or any(one.label for one in decided(own, "label", "adjudicate"))):
            by_row[position] = own
    return by_row


def _started_draws(ledger: Ledger, by_row: AnswersByRow) -> list[Draw]:
    return [draw for draw in ledger.draws if not by_row.keys().isdisjoint(_positions(ledger, draw))]


def _positions(ledger: Ledger, draw: Draw) -> list[int]:
    return [ledger.positions[row.row] for row in draw.drawn if row.row in ledger.positions]


def _names(answers: Sequence[Answer]) -> dict[str, str]:
    """Return one spelling of each person's name, first labellers first."""
    names: dict[str, str] = {}
    for who in sorted({answer.who for answer in answers}, key=lambda who: (who.task != "label", who.person, who.by)):
        names.setdefault(who.person, who.by)
    return names


def _each_labellers_column(ledger: Ledger, by_row: AnswersByRow, names: Mapping[str, str]) -> dict[str, Labels]:
    outcomes: dict[str, dict[int, Outcome]] = defaultdict(dict)
    for position, answers in by_row.items():
        for answer in decided(answers, "label", "second"):
            outcomes[answer.who.person][position] = ledger.outcome(answer)
    return {name: _as_column(ledger, outcomes[person]) for person, name in names.items() if person in outcomes}


def _as_column(ledger: Ledger, outcomes: Mapping[int, Outcome]) -> Labels:
    builder = LabelsBuilder(ledger.rubric.vocabulary, len(ledger.ids), Reason.BLANK)
    for position, outcome in outcomes.items():
        builder.set(position, outcome)
    return builder.build()


def _anyone_knew(answers: Iterable[bool | None]) -> bool | None:
    if True in answers:
        return True
    return None if None in answers else False
