"""Reading the human labels in a corpus's columns under a rubric, with the design that sampled them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pipeline.core.arrays import Floats
from pipeline.core.labels import Factor, HumanLabels, Label, Labels, Reason, Strata
from pipeline.core.rubric import Rubric, by_majority
from pipeline.core.spelling import as_number, column_for, fold, plain_scores
from pipeline.corpus.corpus import Corpus
from pipeline.errors import InputError

MAX_SPELLINGS_LISTED = 6


class LabelColumn(NamedTuple):
    """One labeller's cells, in the order of the corpus's rows."""

    name: str
    cells: list[str]
    where: Callable[[int], str]  # names a row as the user would look it up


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


def fits(corpus: Corpus, rubric: Rubric, spellings: Mapping[str, str]) -> bool:
    """Tell whether every human label in the corpus's columns is a class of this rubric."""
    columns = label_columns(corpus, corpus.settings.columns.human or (), rubric.name)
    folded = rubric.spellings(spellings, f"labels of corpus '{corpus.name}'")
    return all(all(_meanings(set(column.cells), rubric, folded).values()) for column in columns)


def read_reference(
    corpus: Corpus, rubric: Rubric, spellings: Mapping[str, str], use_columns: bool = True
) -> HumanLabels:
    """Without `use_columns`, the columns are about another rubric, and only the design is read."""
    about = corpus.settings.human_labels
    folded = rubric.spellings(spellings, f"labels of corpus '{corpus.name}'")

    def read(patterns: Iterable[str]) -> dict[str, Labels]:
        columns = label_columns(corpus, patterns, rubric.name) if use_columns else []
        return {column.name: _read_column(column, rubric, folded) for column in columns}

    final = read([about.final_column] if about.final_column else [])
    labellers = {
        name: labels for name, labels in read(corpus.settings.columns.human or ()).items() if name not in final
    }
    return HumanLabels(
        _settle(corpus, rubric, list(labellers.values()), list(final.values())),
        design=about.design,
        kind=about.kind,
        by=about.by,
        knew_goal=about.knew_goal,
        labellers=labellers if len(labellers) > 1 else {},
        strata=_read_strata(corpus) if about.design == "stratified" else None,
    )


def _settle(corpus: Corpus, rubric: Rubric, columns: Sequence[Labels], final: Sequence[Labels]) -> Labels:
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
    if rule == "majority" or rubric.scale:
        return by_majority(columns, rubric)
    raise InputError(
        f"Corpus '{corpus.name}' has several human labels for a row. Say how they are settled: "
        "`human_labels: {resolve: majority}`, `either`, `both`, or the column that holds the final label."
    )


def _meanings(values: Collection[str], rubric: Rubric, spellings: Mapping[str, str]) -> dict[str, Label | None]:
    plain = plain_scores(values, rubric.scale) if rubric.scale else {}
    return {value: rubric.label(value, spellings) or rubric.label(plain.get(value, value)) for value in values if value}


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
