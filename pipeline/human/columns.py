"""Reading the human labels in a corpus's columns under a rubric, with the design that sampled them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.labels import Factor, HumanLabels, Labels, Outcome, Reason, Strata
from pipeline.core.rubric import Rubric, by_majority, spellings_under
from pipeline.core.spelling import PLACEHOLDER, UNDECIDED_SPELLINGS, as_number, column_for, fold, plain_scores
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError

MAX_SPELLINGS_LISTED = 6


class LabelColumn(NamedTuple):
    """One labeller's cells, in the order of the corpus's rows."""

    name: str
    cells: list[str]
    where: Callable[[int], str]  # names a row as the user would look it up


def corpus_spellings(corpus: Corpus, rubric: Rubric, rubrics: Sequence[Rubric]) -> dict[str, str]:
    """Return the entries of a corpus's `labels:` that apply to one of the run's rubrics."""
    return spellings_under(corpus.settings.labels, rubric, [other for other in rubrics if other is not rubric])


def read_label_columns(
    corpus: Corpus, rubrics: Sequence[Rubric], spellings: Mapping[str, Mapping[str, str]], is_of_a_run: bool
) -> tuple[dict[str, HumanLabels], list[str]]:
    """Return the labels in a corpus's columns under each rubric, and any notices. `spellings` is by rubric."""
    answered, notices = _rubrics_answered(corpus, rubrics, spellings, is_of_a_run)
    labels = {one.name: _read_labels(corpus, one, spellings[one.name], one.name in answered) for one in rubrics}
    notices += [
        f"The human label columns of corpus '{corpus.name}' have no label for '{name}'."
        for name, read in labels.items()
        if name in answered and corpus.settings.columns.human and not read.labels.labelled.any()
    ]
    return labels, notices


def _rubrics_answered(
    corpus: Corpus, rubrics: Sequence[Rubric], spellings: Mapping[str, Mapping[str, str]], is_of_a_run: bool
) -> tuple[list[str], list[str]]:
    """Name the rubrics that the label columns answer, with a notice if that had to be assumed.

    Labels for one rubric must never be taken for another's, as two scales from 1 to 5 easily would be.
    """
    columns, stated = corpus.settings.columns.human or [], corpus.settings.human_labels.rubrics
    if stated is not None:
        return stated, []
    if len(rubrics) == 1 or all(PLACEHOLDER in column for column in columns):
        return [rubric.name for rubric in rubrics], []
    fitting: list[str] = []
    has_labels = False
    for rubric in rubrics:
        cells = {cell for column in label_columns(corpus, columns, rubric.name) for cell in column.cells}
        meanings = _meanings(cells, rubric, spellings[rubric.name])
        if all(meanings.values()):
            has_labels |= not fitting and bool(meanings)
            fitting.append(rubric.name)
    if not fitting:
        return [rubrics[0].name], []  # reading the labels under any rubric will name the label at fault
    if len(fitting) == 1 or not has_labels:  # a blank column fits every rubric
        return fitting[:1], []
    if not is_of_a_run:
        raise InputError(
            f"The human labels in '{columns[0]}' would fit each of the rubrics {', '.join(fitting)}. Say which they "
            f"answer, under corpus '{corpus.name}': `human_labels: {{rubrics: [{fitting[0]}]}}`."
        )
    # The user cannot edit a run's config. The run's own rubric is listed before any that `rescore` adds.
    notice = (
        f"The human labels in '{columns[0]}' are taken to be about '{fitting[0]}' alone, though they would fit "
        f"{', '.join(fitting[1:])} too. If that is wrong, list the rubrics under `human_labels.rubrics`."
    )
    return fitting[:1], [notice]


def label_columns(corpus: Corpus, patterns: Iterable[str], rubric_name: str) -> list[LabelColumn]:
    """Find the columns that these names give for a rubric, in the corpus or in its file of human labels."""
    file = corpus.human_label_file
    header = file.header if file else corpus.header
    names = [found for pattern in patterns if (found := header.find(column_for(pattern, rubric_name)))]
    if file is None:
        return [LabelColumn(name, corpus.cells(name), corpus.where) for name in names]
    join = corpus.join(file)
    return [
        LabelColumn(f"{part}: {name}" if part else name, join.cells(name, part), partial(join.where, part=part))
        for part in join.parts
        for name in names
    ]


def _read_labels(corpus: Corpus, rubric: Rubric, spellings: Mapping[str, str], use_columns: bool) -> HumanLabels:
    """Without `use_columns`, the columns are about another rubric, and only the sampling design is read."""
    about = corpus.settings.human_labels

    def read(patterns: Iterable[str]) -> dict[str, Labels]:
        columns = label_columns(corpus, patterns, rubric.name) if use_columns else []
        return {column.name: _read_column(column, rubric, spellings) for column in columns}

    final = read([about.final_column] if about.final_column else [])
    labellers = {
        name: labels for name, labels in read(corpus.settings.columns.human or ()).items() if name not in final
    }
    resolved = _resolve(corpus, rubric, list(labellers.values()), list(final.values()))
    for labels in (*final.values(), *labellers.values()):  # a row is not blank if someone could not decide on it
        resolved = labels.where(
            (labels.codes == Reason.UNDECIDED.code) & (resolved.codes == Reason.BLANK.code), resolved
        )
    return HumanLabels(
        resolved,
        design=about.design,
        kind=about.kind,
        by=about.by,
        knew_goal=about.knew_goal,
        labellers=labellers if len(labellers) > 1 else {},
        strata=_read_strata(corpus) if about.design == "stratified" else None,
    )


def _resolve(corpus: Corpus, rubric: Rubric, columns: Sequence[Labels], final: Sequence[Labels]) -> Labels:
    """Give each row one label, from the labellers' `columns` and any column of `final` labels."""
    rule = corpus.settings.human_labels.resolve
    if not columns:
        return _first_given(final) if final else Labels.blank(rubric.vocabulary, len(corpus))
    if corpus.settings.human_labels.final_column:
        # People often fill in the final column only where they disagreed.
        return _first_given([*final, _unanimous(columns)])
    if len(columns) == 1:
        return columns[0]
    if rule in ("either", "both"):
        return _by_rule(columns, rubric, prefer_strict=rule == "either")
    if rule == "majority" or rubric.answer.score_range:
        return by_majority(columns, rubric)
    raise InputError(
        f"Corpus '{corpus.name}' has several human labels for a row. Say how they are settled: "
        "`human_labels: {resolve: majority}`, `either`, `both`, or the column that holds the final label."
    )


def _meanings(values: Collection[str], rubric: Rubric, spellings: Mapping[str, str]) -> dict[str, Outcome | None]:
    """Map each text in a column to what it says, or to None if it is no label of the rubric."""
    scores = rubric.answer.score_range
    plain = plain_scores(values, scores) if scores else {}

    def meaning(value: str) -> Outcome | None:
        label = rubric.label(value, spellings) or rubric.label(plain.get(value, value))
        return label or (Reason.UNDECIDED if fold(value) in UNDECIDED_SPELLINGS else None)

    return {value: meaning(value) for value in values if value}


def _read_column(column: LabelColumn, rubric: Rubric, spellings: Mapping[str, str]) -> Labels:
    cells = column.cells
    factor = Factor.of(cells)
    meanings = _meanings(factor.values, rubric, spellings)
    unknown = [value for value, label in meanings.items() if label is None]
    if unknown:
        row = next(row for row, cell in enumerate(cells) if cell and meanings[cell] is None)
        mapping = ", ".join(f"{value[:40]!r}: CLASS" for value in unknown[:MAX_SPELLINGS_LISTED])
        raise InputError(
            f"{column.where(row)}: the label '{cells[row][:60]}' in column '{column.name}' is none of "
            f"{', '.join(rubric.choices)}. Correct it, or map it under the corpus: `labels: {{{mapping}}}`."
        )
    outcomes = [meanings.get(value) or Reason.BLANK for value in factor.values]
    return Labels.of_outcomes(rubric.vocabulary, outcomes).take(factor.codes)


def _first_given(columns: Sequence[Labels]) -> Labels:
    """For each row, take the label of the first column that has one."""
    merged = columns[0]
    for labels in columns[1:]:
        merged = merged.where(merged.labelled, labels)
    return merged


def _unanimous(columns: Sequence[Labels]) -> Labels:
    """For each row, take the class that all who labelled it gave. Any other row is a tie."""
    first = _first_given(columns)
    agreed = np.logical_and.reduce([~labels.labelled | (labels.settled() == first.settled()) for labels in columns])
    return first.where(agreed, Labels.of_codes(first.names, np.full(len(agreed), Reason.TIE.code)))


def _by_rule(columns: Sequence[Labels], rubric: Rubric, prefer_strict: bool) -> Labels:
    """`either` takes a strict label where anyone gave one, and `both` takes any other label first."""
    strict_codes = [rubric.vocabulary.index(name) for name in rubric.positive]
    preferred = []
    for labels in columns:
        is_strict = np.isin(labels.settled(), strict_codes)
        preferred.append(labels.where(is_strict == prefer_strict, Labels.blank(labels.names, len(is_strict))))
    return _first_given([*preferred, *columns])


def _read_strata(corpus: Corpus) -> Strata:
    column = corpus.settings.columns.stratum
    if column is None:
        raise InputError(f"Corpus '{corpus.name}' has `design: stratified`. Name its strata: `columns.stratum`.")
    cells = corpus.cells(column)
    if "" in cells:
        raise InputError(f"{corpus.where(cells.index(''))} has no stratum in column '{column}'. Fill it in.")
    strata = Factor.of(cells)
    rows_present = np.bincount(strata.codes).astype(float)
    size_column = corpus.settings.columns.stratum_size
    if size_column is None:
        return Strata(strata.codes, rows_present)
    return Strata(strata.codes, _stated_sizes(corpus, size_column, strata, rows_present))


def _stated_sizes(corpus: Corpus, column: str, strata: Factor, rows_present: Floats) -> Floats:
    sizes: dict[int, float] = {}
    for row, (stratum, cell) in enumerate(zip(strata.codes.tolist(), corpus.cells(column), strict=True)):
        size = as_number(fold(cell))
        if size is None or not size.is_integer() or size < rows_present[stratum] or size != sizes.get(stratum, size):
            raise InputError(
                f"{corpus.where(row)}: '{cell}' in column '{column}' cannot be the size of stratum "
                f"'{strata.values[stratum]}'. Give one plain whole number per stratum, at least "
                f"{rows_present[stratum]:.0f}."
            )
        sizes[stratum] = size
    return np.array([sizes[stratum] for stratum in range(len(rows_present))])
