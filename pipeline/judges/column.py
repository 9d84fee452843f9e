"""`column:` takes labels that were recorded earlier: in the corpus, in their own file, or in another tool's log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator

from pipeline.core.hashing import file_stem
from pipeline.core.labels import OTHER, Factor, Label, Labels, Outcome, Reason
from pipeline.core.manifest import JudgeDescription
from pipeline.core.rubric import Rubric
from pipeline.core.settings import File, Text
from pipeline.core.spelling import PLACEHOLDER, as_text, column_for, common_start, plain_numbers, plain_scores
from pipeline.core.text import quoted
from pipeline.corpus.corpus import Corpus, verdict_columns
from pipeline.corpus.fields import Header
from pipeline.corpus.importers import VERDICT_PREFIX
from pipeline.corpus.joined import JoinedFile
from pipeline.corpus.settings import FileOptions
from pipeline.errors import InputError
from pipeline.judges.base import InstantJudge, Judge, Judgement, JudgeOutput, JudgeTask, Params, Transcript
from pipeline.judges.guards import guard_named
from pipeline.judges.interpreter import Extract, Interpreter
from pipeline.judges.thresholds import FIT, Thresholded

MAX_VALUES_LISTED = 5
SEPARATORS = "_-. "


class ColumnJudge(FileOptions, Thresholded, InstantJudge):
    KEY = "column"
    reads_responses = False

    column: Text | tuple[Text, Text] = Field(
        description="A column of labels recorded earlier. For pairs: the columns with a, and with b, shown first."
    )
    path: File | None = Field(None, description="Another file, or a glob, that has this column, joined on id.")
    prompt: str | None = Field(None, description="A guard format, where the column holds a guard's raw replies.")
    extract: Extract = None
    params: Params = Field({}, description="How it was called. The checklist shows its `temperature`.")

    _file: JoinedFile | None = PrivateAttr(None)

    @field_validator("column", mode="before")
    @classmethod
    def _one_or_two(cls, column: object) -> object:
        if column == "" or (isinstance(column, list | tuple) and len(column) != 2):
            raise ValueError("name one column, or two for pairs that were judged in both orders.")
        return column

    @classmethod
    def default_name(cls, value: Any) -> str:
        if isinstance(value, list | tuple):
            first = as_text(value[0]) if value else ""
            value = common_start(map(as_text, value)).rstrip(SEPARATORS) or first
        name = as_text(value)
        if PLACEHOLDER not in name:
            return name
        return name.replace(PLACEHOLDER, "").strip(SEPARATORS) or "recorded"

    def describe(self, sent: Sequence[Mapping[str, Any]]) -> JudgeDescription:
        return JudgeDescription("recorded labels", self.size, temperature=self.params.get("temperature"))

    def label_columns(self, rubric_name: str) -> list[str]:
        return [] if self.path else self._columns(rubric_name)

    def freeze(self, folder: Path) -> Self:
        if self.path is None:
            return self
        frozen_path = folder / f"{file_stem(self.name)}.judge.jsonl"
        frozen = self.frozen_at(frozen_path)
        frozen._file = JoinedFile(self.path, self, self._columns(PLACEHOLDER), frozen_path)
        return frozen

    def can_label(self, corpus: Corpus, rubric: Rubric) -> bool:
        has_columns = all(map(self._header(corpus).find, self._columns(rubric.name)))
        return has_columns and (self._file is None or corpus.join(self._file).matches_any)

    @property
    def can_be_tuned(self) -> bool:
        return self.threshold not in (None, FIT)

    def check_corpora(self, corpora: Sequence[Corpus], rubrics: Sequence[Rubric]) -> list[str]:
        # With several corpora, ids that one of them lacks are to be expected.
        notices = corpora[0].join(self._file).check_ids() if self._file and len(corpora) == 1 else []
        lacking = [(corpus, rubric) for corpus in corpora for rubric in rubrics if not self.can_label(corpus, rubric)]
        if len(lacking) == len(corpora) * len(rubrics):
            self._found_columns(corpora[0], rubrics[0])
            raise InputError(f"Judge '{self.name}': its file has no label for any id of the corpora. Check the ids.")
        return notices + [
            f"Corpus '{corpus.name}' has no column '{self._columns(rubric.name)[0]}', so judge '{self.name}' skips it."
            for corpus, rubric in lacking
            if self.is_listed_for(corpus)
        ]

    def label(self, task: JudgeTask) -> Judgement:
        judgements = [self._read(column, task) for column in self._found_columns(task.corpus, task.rubric)]
        if len(judgements) == 2 and not task.compares_responses:
            raise InputError(
                f"Judge '{self.name}': two columns are for a pairwise rubric. Name one, or list its `rubrics:`."
            )
        if len(judgements) == 2:
            return Judgement.of_both_orders(*judgements)
        if task.compares_responses:
            caution = f"Judge '{self.name}' is recorded in one order only, so its wins may be due to position."
            return judgements[0].with_notices(caution)
        return judgements[0]

    def _read(self, column: str, task: JudgeTask) -> Judgement:
        rubric, cells = task.rubric, self._cells(task.corpus, column)
        interpreter = Interpreter(
            self,
            rubric,
            guard=guard_named(self.prompt),
            file_labels=task.file_labels,
            extract=self.extract,
            gives_numbers=self.threshold is not None,
        )
        distinct = Factor.of(cells)
        plain = self._plain_numbers(column, distinct.values, rubric)
        outcomes: dict[str, Outcome] = {}
        for value, rows in zip(distinct.values, np.bincount(distinct.codes).tolist(), strict=True):
            text = plain.get(value, value)
            outcomes[value] = interpreter.outcome(text) if value else Reason.BLANK
            interpreter.scale_check.note(text, outcomes[value], rows=rows)
        if error := interpreter.extract_error():
            raise error
        if mismatch := interpreter.scale_check.mismatch():
            raise InputError(mismatch)
        notices = self._check_unread(column, outcomes, rubric)
        labels = Labels.of_outcomes(rubric.vocabulary, list(outcomes.values())).take(distinct.codes)
        given = [outcome.name for outcome in outcomes.values() if isinstance(outcome, Label)]
        can_give = _classes_it_can_give(interpreter.can_give, given, rubric)
        return Judgement(replace(labels, can_give=can_give), _RecordedTranscript(cells), notices=notices)

    def _plain_numbers(self, column: str, values: Sequence[str], rubric: Rubric) -> dict[str, str]:
        """Respell the numbers that a spreadsheet has formatted. Refuse any that could mean two things."""
        if self.extract:
            return {}
        if self.threshold is None:
            scale = rubric.answer.score_range
            return plain_scores(values, self.scale or scale) if scale else {}
        try:
            plain = plain_numbers(values)
        except ValueError as unclear:
            raise InputError(
                f"Judge '{self.name}': in column '{column}', '{unclear}' may have a decimal mark or a mark for "
                "thousands. Save the column with decimal points and without marks for thousands."
            ) from None
        cut = self.stated_cut(rubric)
        percentage = next((value for value in plain if value.endswith("%")), None)
        if percentage and cut and np.any(cut.value > 1):
            raise InputError(
                f"Judge '{self.name}': '{percentage}' in column '{column}' counts as {plain[percentage]}. "
                "Give `threshold` as a number from 0 to 1 too."
            )
        return plain

    def _columns(self, rubric_name: str) -> list[str]:
        patterns = [self.column] if isinstance(self.column, str) else self.column
        return [column_for(pattern, rubric_name) for pattern in patterns]

    def _header(self, corpus: Corpus) -> Header:
        return self._file.header if self._file else corpus.header

    def _found_columns(self, corpus: Corpus, rubric: Rubric) -> list[str]:
        return [
            self._header(corpus).require(name, f"column of judge '{self.name}'") for name in self._columns(rubric.name)
        ]

    def _cells(self, corpus: Corpus, column: str) -> list[str]:
        if self._file is None:
            return corpus.cells(column)
        join = corpus.join(self._file)
        if len(join.parts) > 1:
            raise InputError(
                f"Judge '{self.name}': {' and '.join(join.parts[:2])} label the same ids. Make each file a judge "
                "of its own, or give the corpus ids that tell its files apart, as in `columns: {id: [file, id]}`."
            )
        return join.cells(column, join.parts[0])

    def _check_unread(self, column: str, outcomes: Mapping[str, Outcome], rubric: Rubric) -> list[str]:
        """Return a notice if some of the column's values cannot be read. Raise an error if none can."""
        unread = [quoted(value[:30]) for value, outcome in outcomes.items() if outcome is Reason.UNPARSED]
        if not unread:
            return []
        if self.threshold is not None:
            problem = f"Judge '{self.name}': {unread[0]} in column '{column}' is no number to hold against `threshold`."
            if len(unread) == len([value for value in outcomes if value]):
                raise InputError(f"{problem} Name a column of numbers, or remove the threshold.")
            return [f"{problem} Such rows are unlabelled."]
        problem = (
            f"Judge '{self.name}': {', '.join(unread[:MAX_VALUES_LISTED])} in column '{column}' is no class of "
            f"the rubric ({', '.join(rubric.choices)}). Map it with `labels: {{VALUE: CLASS}}`."
        )
        if not any(isinstance(outcome, Label) for outcome in outcomes.values()):
            raise InputError(
                f"{problem} If the column holds whole replies, say where the verdict stands with `extract`. If it is "
                f"not about '{rubric.name}', list the judge's `rubrics:`. For probabilities, add `threshold: 0.5`."
            )
        return [f"{problem} Until then those rows are unlabelled."]


def _classes_it_can_give(declared: tuple[str, ...], given: Sequence[str], rubric: Rubric) -> tuple[str, ...]:
    """A column that says `other` is a yes-or-no rater, which cannot give the rubric's finer classes."""
    if OTHER in declared or OTHER not in given:
        return declared
    kept = rubric.positive if len(rubric.names) > 2 else declared
    return tuple(dict.fromkeys([*kept, OTHER, *given]))


@dataclass(frozen=True)
class _RecordedTranscript(Transcript):
    cells: Sequence[str]

    def outputs(self, repeat: int, rows: range) -> list[JudgeOutput]:
        cells = self.cells[rows.start : rows.stop]
        outputs = {cell: JudgeOutput(cell) for cell in set(cells)}  # shared, since most cells are the same few
        return [outputs[cell] for cell in cells]


class Imported(NamedTuple):
    judges: list[Judge]
    notices: list[str]


def imported_judges(corpus: Corpus, rubric: Rubric, declared: Sequence[Judge], only_rubric: bool) -> Imported:
    """Make a judge of each verdict column that none of the `declared` judges reads.

    A log does not say what its verdicts are about, so they are taken to answer `rubric` and no other.
    """
    rubrics = None if only_rubric else [rubric.name]
    taken = {corpus.header.find(column) for judge in declared for column in judge.label_columns(rubric.name)}
    judges: list[Judge] = []
    notices = []
    for column in verdict_columns(corpus.snapshot):
        if column in taken:
            continue
        name = column.removeprefix(VERDICT_PREFIX)
        values = set(corpus.cells(column)) - {""}
        whose = f"{corpus.imported_from}'s '{name}'"
        remedy = f"add the judge {{name: {name}, column: {column}, labels: {{VALUE: CLASS, ...}}}}"
        if values & {"pass", "fail"}:
            meanings = {"pass": rubric.good_class, "fail": rubric.bad_class}
            classes = list(meanings.values())
            judges.append(ColumnJudge(name=name, column=column, rubrics=rubrics, labels={**meanings}, classes=classes))
            notices.append(
                f"{whose} is a judge here: pass is {rubric.good_class}, fail is {rubric.bad_class}. "
                f"If not so, {remedy}."
            )
        elif any(rubric.label(value) for value in values):
            judges.append(ColumnJudge(name=name, column=column, rubrics=rubrics))
        elif values:
            shown = quoted(", ".join(sorted(values)[:MAX_VALUES_LISTED]))
            notices.append(f"{whose} gives {shown}, which could mean anything. To audit it, {remedy}.")
    return Imported(judges, notices)
