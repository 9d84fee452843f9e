"""Gathering a corpus's human labels: those in its columns, and those given through `label`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pipeline.core.arrays import Mask
from pipeline.core.labels import HumanLabels, Labels, LabelsBuilder, Outcome, Reason, Unused
from pipeline.core.rubric import Rubric, RubricLike, spellings_under
from pipeline.core.spelling import PLACEHOLDER, fold
from pipeline.core.text import plural
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError
from pipeline.human.columns import fits, read_reference
from pipeline.human.draw import is_spoiled, strata_of_labels
from pipeline.human.ledger import AnswersByRow, Ledger, decided, is_adjudicated, looked_at, resolve
from pipeline.human.record import Answer, Draw, Record
from pipeline.human.row_keys import keys_of
from pipeline.human.sheets import take_in_sheets_filled_in_place


class CorpusHumanLabels(NamedTuple):
    """A corpus's human labels under one rubric."""

    reference: HumanLabels
    ledger: Ledger
    spellings: dict[str, str]  # the corpus's own words for the rubric's classes
    tuning_salt: str | None  # None until tuning has begun for the rubric


class Gathered(NamedTuple):
    record: Record
    labels: dict[tuple[str, str], CorpusHumanLabels]  # by corpus and rubric
    notices: list[str]


def gather_human_labels(
    record: Record,
    corpora: Mapping[str, Corpus],
    rubrics: Sequence[Rubric],
    named_sheet: Path | None,
    *,
    is_limited: bool,
    is_of_a_run: bool,
) -> Gathered:
    """`named_sheet` is left for the command that names it, which may say whose it is."""
    notices = []
    ledgers = []
    for corpus in corpora.values():
        own_ledgers, own_notices = _ledgers(record, corpus, rubrics, is_of_a_run)
        ledgers += own_ledgers
        notices += own_notices
    take_in_sheets_filled_in_place(record, ledgers, except_for=named_sheet)

    of_other_work = list(labels_of_other_work(record, ledgers))
    labels = {}
    for ledger in ledgers:
        rubric, corpus = ledger.rubric, corpora[ledger.corpus]
        about = f"'{corpus.name}'" + (f" under '{rubric.name}'" if len(rubrics) > 1 else "")
        # A corpus may be a part of another of the run, whose labels it then shares.
        shares_draws = any(draw.corpus != corpus.name and draw.corpus in corpora for draw in ledger.draws)
        expects_every_row = not is_limited and not shares_draws
        reference = with_recorded_labels(ledger)
        unused = unused_labels(ledger, reference, expects_every_row)
        notices += [*(notice_of(lot, about) for lot in unused), *doubts(ledger, about)]
        if rubric is rubrics[0]:
            unused += [lot for name, lot in of_other_work if name == corpus.name]
        labels[corpus.name, rubric.name] = CorpusHumanLabels(
            reference=replace(reference, unused=tuple(unused)),
            ledger=ledger,
            spellings=_spellings(corpus, rubric, rubrics),
            tuning_salt=record.tuning_salt(rubric.name),
        )
    return Gathered(record, labels, [*notices, *(notice_of(lot, f"'{name}'") for name, lot in of_other_work)])


def _ledgers(
    record: Record, corpus: Corpus, rubrics: Sequence[Rubric], is_of_a_run: bool
) -> tuple[list[Ledger], list[str]]:
    """Open a corpus's ledger under each rubric, and return any notices about the labels in its columns."""
    spellings = {rubric.name: _spellings(corpus, rubric, rubrics) for rubric in rubrics}
    owners, notices = _owners_of_the_columns(corpus, rubrics, spellings, is_of_a_run)
    ledgers = []
    for rubric in rubrics:
        in_columns = read_reference(corpus, rubric, spellings[rubric.name], use_columns=rubric.name in owners)
        if rubric.name in owners and corpus.settings.columns.human and not in_columns.labels.labelled.any():
            notices.append(f"The human label columns of corpus '{corpus.name}' have no label for '{rubric.name}'.")
        folded = rubric.spellings(spellings[rubric.name], f"labels of corpus '{corpus.name}'")
        read_keys = cache(partial(keys_of, corpus, rubric))
        ledgers.append(Ledger(record, corpus.name, corpus.ids, read_keys, rubric, folded, in_columns))
    return ledgers, notices


def _spellings(corpus: Corpus, rubric: Rubric, rubrics: Sequence[Rubric]) -> dict[str, str]:
    return spellings_under(corpus.settings.labels, rubric, [other for other in rubrics if other is not rubric])


def _owners_of_the_columns(
    corpus: Corpus, rubrics: Sequence[Rubric], spellings: Mapping[str, Mapping[str, str]], is_of_a_run: bool
) -> tuple[list[str], list[str]]:
    """Name the rubrics that the human label columns are about, and return any notice on how that was decided.

    Labels for one question must never pass for labels for another, as two scales from 1 to 5 easily would.
    """
    columns, stated = corpus.settings.columns.human or [], corpus.settings.human_labels.rubrics
    if stated is not None:
        return stated, []
    if len(rubrics) == 1 or all(PLACEHOLDER in column for column in columns):
        return [rubric.name for rubric in rubrics], []
    fitting = [rubric.name for rubric in rubrics if fits(corpus, rubric, spellings[rubric.name])]
    if len(fitting) < 2:
        return fitting or [rubrics[0].name], []  # reading them for the first rubric will name the label at fault
    first = next(rubric for rubric in rubrics if rubric.name == fitting[0])
    if not read_reference(corpus, first, spellings[first.name], use_columns=True).labels.labelled.any():
        return fitting[:1], []  # a blank column fits every rubric, and is about none
    # A run's own rubric comes before any that `rescore` adds, and a run's config is not the user's to edit.
    if not is_of_a_run:
        raise InputError(
            f"The human labels in '{columns[0]}' would fit each of the rubrics {', '.join(fitting)}. Say which they "
            f"answer, under corpus '{corpus.name}': `human_labels: {{rubrics: [{fitting[0]}]}}`."
        )
    notice = (
        f"The human labels in '{columns[0]}' are taken to be about '{fitting[0]}' alone, though they would fit "
        f"{', '.join(fitting[1:])} too. If that is wrong, list the rubrics under `human_labels.rubrics`."
    )
    return fitting[:1], [notice]


def is_unnamed(written: RubricLike) -> bool:
    """Tell whether a rubric is written in place with no name, and with words of its own rather than its parent's."""
    if isinstance(written, str):
        return False
    keys = written.model_fields_set if isinstance(written, Rubric) else set(written)
    return "name" not in keys and not keys.isdisjoint(["task", "classes", "boundary"])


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
