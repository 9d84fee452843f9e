"""A run's human labels: those in a corpus's columns joined with those in the record, and an account of any unused."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pipeline.core.arrays import Mask
from pipeline.core.labels import HumanLabels, Labels, Outcome, Reason, Unused
from pipeline.core.row import Row
from pipeline.core.rubric import Rubric, RubricLike
from pipeline.core.text import plural
from pipeline.corpus.corpus import Corpus
from pipeline.human.columns import corpus_spellings, read_label_columns
from pipeline.human.draw import is_biased_by_edits, strata_of_labels
from pipeline.human.ledger import WHOLE_RESPONSE, AnnotationsByRow, Ledger, finished
from pipeline.human.periods import LogLedger, over_time
from pipeline.human.record import Annotation, Draw, Labeller, Record
from pipeline.human.row_keys import keys_of
from pipeline.human.sheets import import_sheets_filled_in_place

IDS_IN_A_NOTICE = 5

WHY_UNUSED = {
    "row_changed": "their rows have been edited, removed or left out since. They count again if the text comes back",
    "shown_in_part": (
        "their rows were shown without the tool calls, inputs or other parts that judges now see. Draw and label again"
    ),
    "other_scale": "they are scores on another scale than the rubric has now. Label their rows again",
    "by_a_model": "a model gave them, and people's labels replace a model's",
    "overruled": "they are in the corpus's column, and the same rows were labelled otherwise through `label`",
    "unit_not_drawn": (
        "they are on single rows, and `any` and `all` need whole units. They count once `label` draws their units"
    ),
    "row_came_labelled": "the corpus's column has a label for their rows, and they do not overrule it",
}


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
    """Read the human labels of every corpus under every rubric, after importing any sheets that were filled in.

    Args:
        record: The project's record.
        corpora: The frozen corpora, by name.
        rubrics: The run's rubrics.
        named_sheet: A sheet not to import, because the command that names it may also name its labeller.
        is_limited: Whether `limit` has left rows out, so that a missing row is no cause for a notice.
        is_of_a_run: Whether the config is a finished run's, which the user cannot edit.
    """
    ledgers, notices = [], []
    for corpus in corpora.values():
        where = f"labels of corpus '{corpus.name}'"
        spellings = {one.name: one.spellings(corpus_spellings(corpus, one, rubrics), where) for one in rubrics}
        in_columns, column_notices = read_label_columns(corpus, rubrics, spellings, is_of_a_run)
        notices += column_notices
        for rubric in rubrics:
            name = rubric.name
            make_ledger = partial(LogLedger, log=corpus.log) if corpus.log else Ledger
            ledgers.append(
                make_ledger(
                    record,
                    corpus.name,
                    corpus.ids,
                    read_keys=cache(partial(keys_of, corpus, rubric)),
                    rubric=rubric,
                    spellings=spellings[name],
                    in_columns=in_columns[name],
                    read_rows=partial(rows_to_show, corpus.with_inputs(rubric.inputs, name)),
                    units=corpus.units,
                )
            )
    import_sheets_filled_in_place(ledgers, except_for=named_sheet)

    unmatched = list(_unmatched_labels(ledgers))
    gathered = {}
    for ledger in ledgers:
        rubric, corpus = ledger.rubric, corpora[ledger.corpus]
        subject = f"'{corpus.name}'" + (f" under '{rubric.name}'" if len(rubrics) > 1 else "")
        # A corpus that is a subset of another shares that corpus's draws, and lacks some of the drawn rows.
        is_subset = any(draw.corpus != corpus.name and draw.corpus in corpora for draw in ledger.draws)
        labels = combined_labels(ledger)
        unused = _unused_labels(ledger, labels, expects_every_row=not (is_limited or is_subset or labels.archived))
        notices += [*(_unused_notice(lot, subject) for lot in unused), *_caveats(ledger, labels, subject)]
        if rubric is rubrics[0]:  # labels under no rubric of this run are listed once for each corpus
            unused += [lot for name, lot in unmatched if name == corpus.name]
        gathered[corpus.name, rubric.name] = CorpusHumanLabels(
            replace(labels, unused=tuple(unused)),
            ledger,
            corpus_spellings(corpus, rubric, rubrics),
            record.tuning_salt(rubric.name),
        )
    return Gathered(record, gathered, [*notices, *(_unused_notice(lot, f"'{name}'") for name, lot in unmatched)])


def rows_to_show(corpus: Corpus, wanted: Mask) -> Iterator[tuple[int, Row]]:
    """Read rows for labellers, who see a sentence beside the response that it is from."""
    unit = corpus.settings.unit
    for position, row in corpus.rows(wanted):
        if unit and unit.is_of_sentences:
            whole = corpus.reader.whole_row(row.id, row.record).response or ""
            yield position, row._replace(inputs={**row.inputs, WHOLE_RESPONSE: [whole]})
        else:
            yield position, row


def is_unnamed(written: RubricLike) -> bool:
    """Tell whether a rubric is written in the config with no name, and has a wording of its own."""
    if isinstance(written, str):
        return False
    keys = written.model_fields_set if isinstance(written, Rubric) else set(written)
    return "name" not in keys and not keys.isdisjoint(["task", "classes", "boundary"])


# The labels that count


def combined_labels(ledger: Ledger) -> HumanLabels:
    """Join the record's labels to those in the corpus's columns, with the strata that weight them."""
    columns, kind = ledger.in_columns, _kind_in_use(ledger)
    in_columns = ledger.came_labelled & (columns.kind == kind)
    by_row: AnnotationsByRow = {}
    for position, annotations in ledger.annotations().items():
        of_kind = [annotation for annotation in annotations if annotation.who.kind == kind]
        if of_kind and (not in_columns[position] or _overrule_the_column(of_kind)):
            by_row[position] = of_kind
    annotations = list(chain(*by_row.values()))
    if not finished(annotations):
        return over_time(ledger, columns, [], in_columns) if isinstance(ledger, LogLedger) else columns

    # A row of a sample that came as "unsure" still counts either way, until someone answers for it.
    is_in_a_sample = ledger.is_drawn | (columns.design != "unknown")
    came_undecided = (columns.labels.settled() == Reason.UNDECIDED.code) & (columns.kind == kind)
    in_columns |= came_undecided & is_in_a_sample & ~ledger.mask(by_row)

    recorded = ledger.as_column({position: ledger.resolve(own) for position, own in by_row.items()})
    labels = columns.labels.where(in_columns & ~ledger.mask(by_row), recorded)
    is_answered = in_columns | ledger.mask(position for position, own in by_row.items() if finished(own))
    outside_draws, those_are_a_sample = in_columns, columns.design != "unknown"
    if ledger.needs_whole_units:
        labels, outside_draws, only_whole_units = _without_single_rows(ledger, labels, is_answered)
        those_are_a_sample &= only_whole_units
    labels = _with_unread_rows(ledger, labels, is_answered)

    started = [draw for draw in ledger.draws if not by_row.keys().isdisjoint(ledger.rows_of(draw))]
    is_done = ledger.done_for(Labeller(by="", kind=kind))
    names = _labeller_names(annotations)
    labellers = _column_per_labeller(ledger, by_row, names)
    credits, knew_goal = list(names.values()), {annotation.who.knew_goal for annotation in annotations}
    if in_columns.any():
        credits = [columns.by, *credits] if columns.by else credits
        knew_goal.add(columns.knew_goal)
    adjudicated = frozenset(ledger.ids[position] for position, own in by_row.items() if ledger.is_adjudicated(own))
    columns_are_a_round = bool((in_columns & ~ledger.is_drawn).any())
    combined = replace(
        columns,
        labels=labels,
        design="stratified",
        kind=kind,
        by=", ".join(credits),
        knew_goal=_anyone_knew(knew_goal),
        labellers=columns.labellers | labellers if in_columns.any() else labellers,
        adjudicated=adjudicated if len(labellers) > 1 or adjudicated else None,
        round=max(1, len({draw.round for draw in started}) + columns_are_a_round),
        unfinished=any(not is_done[position] for draw in started for position in ledger.rows_of(draw)),
    )
    if isinstance(ledger, LogLedger):
        return over_time(ledger, combined, started, in_columns)
    return replace(combined, strata=strata_of_labels(ledger, started, outside_draws, those_are_a_sample))


def _anyone_knew(answers: set[bool | None]) -> bool | None:
    """None stands for a labeller of whom it is not known."""
    if True in answers:
        return True
    return None if None in answers else False


def _without_single_rows(ledger: Ledger, labels: Labels, is_answered: Mask) -> tuple[Labels, Mask, bool]:
    """For `any` and `all`, blank the labels that leave an undrawn unit unsettled, so that it can still be drawn.

    Also return the rows of the undrawn units that keep their labels, and whether those all came in the columns as
    whole units, which alone can be a sample.
    """
    begun_undrawn = ledger.any_in_unit(labels.settled() != Reason.BLANK.code) & ~ledger.is_drawn
    is_complete = ledger.all_in_unit(is_answered) | (ledger.in_settled_unit(labels) & ledger.stops_early)
    kept = labels.where(~begun_undrawn | is_complete, Labels.blank(labels.names, len(begun_undrawn)))
    came_whole = is_complete & ledger.any_in_unit(ledger.came_labelled)
    return kept, begun_undrawn & is_complete, bool(came_whole[begun_undrawn].all())


def _with_unread_rows(ledger: Ledger, labels: Labels, is_answered: Mask) -> Labels:
    """Give a reason to each unread row of a unit that people have begun, so that it counts as sampled and unknown.

    They read a unit in the judges' order and stop by what they find, so the rows that they read are no fair sample.
    """
    begun = {row.item for position, row in ledger.drawn.items() if row.item and is_answered[position]}
    is_unread = ledger.mask(position for position, row in ledger.drawn.items() if row.item in begun)
    is_settled = ledger.in_settled_unit(labels)
    reasons = Labels.of_codes(labels.names, np.where(is_settled, Reason.SKIPPED.code, Reason.UNDECIDED.code))
    return labels.where(is_answered | ~(is_unread | is_settled), reasons)


def _kind_in_use(ledger: Ledger) -> Literal["people", "model"]:
    """Use a model's labels only where there are none by people. The two are never mixed."""
    kinds = {one.who.kind for one in chain(*ledger.annotations().values()) if one.state == "labelled"}
    if ledger.in_columns.labels.labelled.any():
        kinds.add(ledger.in_columns.kind)
    return "model" if kinds == {"model"} else "people"


def _overrule_the_column(annotations: Sequence[Annotation]) -> bool:
    """Only a first labeller's or an adjudicator's label replaces the label that a row came with."""
    return any(annotation.label for annotation in finished(annotations, "label", "adjudicate"))


def _labeller_names(annotations: Sequence[Annotation]) -> dict[str, str]:
    """Choose one spelling of each person's name. First labellers are listed first."""
    names: dict[str, str] = {}
    for who in sorted({one.who for one in annotations}, key=lambda who: (who.role != "label", who.person, who.by)):
        names.setdefault(who.person, who.by)
    return names


def _column_per_labeller(ledger: Ledger, by_row: AnnotationsByRow, names: Mapping[str, str]) -> dict[str, Labels]:
    outcomes: dict[str, dict[int, Outcome]] = defaultdict(dict)
    for position, annotations in by_row.items():
        for annotation in finished(annotations, "label", "second"):
            outcomes[annotation.who.person][position] = ledger.outcome(annotation)
    return {name: ledger.as_column(outcomes[person]) for person, name in names.items() if person in outcomes}


def _caveats(ledger: Ledger, used: HumanLabels, subject: str) -> Iterator[str]:
    """Yield the notices about labels that count."""
    by_row, wording = ledger.annotations(), ledger.question.wording
    if reworded := [one for one in chain(*by_row.values()) if one.label and one.question.wording != wording]:
        yield (
            f"The rubric '{ledger.rubric.name}' has been reworded since {plural(len(reworded), 'label')} of "
            f"'{ledger.corpus}' came in. The labels still count. If it asks something else, give it a new `name:`."
        )
    is_skipped = used.labels.settled() == Reason.SKIPPED.code
    if put_off := sum(not (finished(annotations) or is_skipped[position]) for position, annotations in by_row.items()):
        yield f"Put off for later: {plural(put_off, 'row')} of {subject}. Each widens the interval until it is done."
    for draw in ledger.draws:
        if not isinstance(ledger, LogLedger) and is_biased_by_edits(ledger, draw):
            yield (
                f"The labelled rows of round {draw.round} of {subject} have changed or gone more than chance explains, "
                "as when only the faults that labellers found are mended. The round's other labels now count only for "
                "their own rows. Draw a new round with `label`."
            )


# The labels that do not count


def _unused_labels(ledger: Ledger, used: HumanLabels, expects_every_row: bool) -> list[Unused]:
    """Group the unused labels of one corpus and rubric by reason."""
    ids = defaultdict(list)
    for reason, row_id in chain(_unused_in_record(ledger, used), _unused_in_columns(ledger, used)):
        if expects_every_row or reason not in ("row_changed", "shown_in_part"):
            ids[reason].append(row_id)
    unused = [Unused(reason, why, sorted(ids[reason])) for reason, why in WHY_UNUSED.items() if reason in ids]
    for wording, annotations in ledger.under_other_wordings().items():
        why = (
            "they were given under another wording, and without a `name:` a rubric's labels belong to its wording. "
            f"If the question is the same, keep them with `label CONFIG --same-question {wording}`"
        )
        if given := finished(annotations):
            unused.append(Unused("other_wording", why, sorted(annotation.on.id for annotation in given)))
    return unused


def _unused_in_record(ledger: Ledger, used: HumanLabels) -> Iterator[tuple[str, str]]:
    by_row = ledger.annotations()
    column_counts = ledger.in_columns.labels.labelled & (ledger.in_columns.kind == used.kind)
    is_blank = used.labels.settled() == Reason.BLANK.code
    for annotation in finished(ledger.recorded()):
        position = ledger.positions.get(annotation.on.row)
        if position is None:
            yield "shown_in_part" if annotation.shown_in_part else "row_changed", annotation.on.id
        elif annotation.question.scale != ledger.question.scale:
            yield "other_scale", ledger.ids[position]
        elif annotation.who.kind == "model" and used.kind == "people":
            yield "by_a_model", ledger.ids[position]
        elif column_counts[position] and not _overrule_the_column(by_row[position]):
            yield "row_came_labelled", ledger.ids[position]
        elif is_blank[position]:
            yield "unit_not_drawn", ledger.ids[position]


def _unused_in_columns(ledger: Ledger, used: HumanLabels) -> Iterator[tuple[str, str]]:
    given, codes = ledger.in_columns.labels, used.labels.settled()
    other_score = np.abs(given.scores[0] - used.labels.scores[0]) > 0  # false where either is NaN
    is_used = (given.settled() == codes) & ~other_score & (ledger.in_columns.kind == used.kind)
    for position in np.flatnonzero(given.labelled & ~is_used).tolist():
        if ledger.in_columns.kind != used.kind:
            yield "by_a_model", ledger.ids[position]
        else:
            yield "unit_not_drawn" if codes[position] == Reason.BLANK.code else "overruled", ledger.ids[position]


def _unmatched_labels(ledgers: Sequence[Ledger]) -> Iterator[tuple[str, Unused]]:
    """Yield the recorded labels that match no corpus and rubric of this run, with the name of their corpus."""
    record = ledgers[0].record
    matched = {
        annotation.slot
        for ledger in ledgers
        for annotation in chain(ledger.recorded(), *ledger.under_other_wordings().values())
    }
    corpus_of = {draw.name: draw.corpus for draw in record.all(Draw)}
    for_a_gate = {draw.name for draw in record.all(Draw) if draw.cases}  # their responses come and go with each release
    ids = defaultdict(list)
    for annotation in finished(record.current()):
        if annotation.slot not in matched and annotation.on.draw not in for_a_gate:
            ids[corpus_of.get(annotation.on.draw), annotation.question.rubric].append(annotation.on.id)
    for corpus, rubric in sorted(ids, key=str):
        if corpus is None:
            reason, why = "draw_missing", "the record lacks their draw. Restore draws.jsonl"
        elif any(ledger.has_rubric(rubric) for ledger in ledgers):
            reason, why = "other_corpus", f"they were drawn from '{corpus}', whose rows this run does not have"
        else:
            reason = "other_rubric"
            why = f"they answer the rubric '{rubric}'. If it was only renamed, give it `name: {rubric}` again"
        yield corpus or "", Unused(reason, why, sorted(ids[corpus, rubric]))


def _unused_notice(unused: Unused, subject: str) -> str:
    distinct = list(dict.fromkeys(unused.ids))
    listed = ", ".join(distinct[:IDS_IN_A_NOTICE]) + (", ..." if len(distinct) > IDS_IN_A_NOTICE else "")
    return f"Kept, but not used: {plural(len(unused.ids), 'label')} of {subject} (ids {listed}), because {unused.why}."
