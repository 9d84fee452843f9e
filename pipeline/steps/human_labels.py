"""Gathering a corpus's human labels: those in its columns, and those given through `label`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from pipeline.core.labels import HumanLabels
from pipeline.core.rubric import Rubric, RubricLike, spellings_under
from pipeline.core.spelling import PLACEHOLDER
from pipeline.corpus.corpus import Corpus
from pipeline.corpus.reference import fits, read_reference
from pipeline.errors import InputError
from pipeline.labelling.entries import Question
from pipeline.labelling.ledger import Ledger
from pipeline.labelling.record import Record
from pipeline.labelling.reference import with_recorded_labels
from pipeline.labelling.row_keys import keys_of
from pipeline.labelling.sheet_reading import take_in_sheets_filled_in_place
from pipeline.labelling.unused import doubts, labels_of_other_work, notice_of, unused_labels
from pipeline.steps.old_labels import open_record
from pipeline.steps.project import Project
from pipeline.steps.rubrics import others_than


class HumanLabelling(NamedTuple):
    """A corpus's human labels under one rubric."""

    reference: HumanLabels
    ledger: Ledger
    spellings: dict[str, str]  # the corpus's own words for the rubric's classes
    tuning_salt: str | None  # None until tuning has begun for the rubric


class Gathered(NamedTuple):
    record: Record
    labels: dict[tuple[str, str], HumanLabelling]  # by corpus and rubric
    notices: list[str]


def gather_human_labels(
    project: Project,
    corpora: Mapping[str, Corpus],
    rubrics: Sequence[Rubric],
    may_write: bool,
    named_sheet: Path | None,
) -> Gathered:
    """With `may_write`, filled sheets and migrated labels go into the project's record for good.

    `named_sheet` is left for the command that names it, which may say whose it is.
    """
    # A run directory's copy is never added to.
    writable = may_write and project.label_places[0] == project.home
    record, notices = open_record(project.label_places, writable, corpora.values(), rubrics)
    for written, rubric in zip(project.config.rubric_entries, rubrics, strict=True):
        if _is_unnamed(written):
            record.mark_unnamed(Question.of(rubric))
    ledgers = []
    for corpus in corpora.values():
        own_ledgers, own_notices = _ledgers(record, corpus, rubrics, is_of_a_run=project.folder != project.home)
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
        expects_every_row = not project.config.limit and not shares_draws
        reference = with_recorded_labels(ledger)
        unused = unused_labels(ledger, reference, expects_every_row)
        notices += [*(notice_of(lot, about) for lot in unused), *doubts(ledger, about)]
        if rubric is rubrics[0]:
            unused += [lot for name, lot in of_other_work if name == corpus.name]
        labels[corpus.name, rubric.name] = HumanLabelling(
            reference=replace(reference, unused=tuple(unused)),
            ledger=ledger,
            spellings=_spellings(corpus, rubric, rubrics),
            tuning_salt=record.tuning_salt(rubric.name),
        )
    return Gathered(record, labels, [*notices, *(notice_of(lot, f"'{name}'") for name, lot in of_other_work)])


def _is_unnamed(written: RubricLike) -> bool:
    """Tell whether a rubric is written in place with no name, and with words of its own rather than its parent's."""
    if isinstance(written, str):
        return False
    keys = written.model_fields_set if isinstance(written, Rubric) else set(written)
    return "name" not in keys and not keys.isdisjoint(["task", "classes", "boundary"])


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
    return spellings_under(corpus.settings.labels, rubric, others_than(rubric, rubrics))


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
