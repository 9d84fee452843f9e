"""Looking at a user's file: what its columns seem to be, and which rubric its labels fit."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from pipeline.core.row import TOOL_CALL, Row
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import UNDECIDED_SPELLINGS, as_key, as_number, fold
from pipeline.corpus.annotators import Annotations
from pipeline.corpus.columns import Needs, RowReader, column_names
from pipeline.corpus.corpus import gather_annotators, snapshot_of, verdict_columns
from pipeline.corpus.detection import NAMED_LIKE_A_JUDGE, detect_columns
from pipeline.corpus.fields import Header
from pipeline.corpus.importers import CONVERSATION_ID, MESSAGE_TEXT
from pipeline.corpus.index import rows_wanted
from pipeline.corpus.settings import CRITERION, Columns, CorpusSettings, HumanLabelSettings
from pipeline.corpus.unit_detection import DetectedUnit, detect_unit

SAMPLE_ROWS = 20_000
MAX_VALUES = 25  # a column with more holds neither labels nor groups
MAX_LABEL_CHARS = 60
MOSTLY = 0.9
YES_IS_GOOD = ("correct", "grounded", "task-done", "meets-criterion")  # their names are the question that a yes answers
STEM_CHARS = 5  # "refusal" and "refuse" start alike

_A_FIRST = re.compile(r"(?P<judge>(.*[_ -])?)a(?P<first>[_ -]first)")
_A_PERSON = re.compile(r"expert|annot|rater|human|labell?er|reviewer|agree", re.I)
# People and models alike write columns of these names.
_BY_PEOPLE_OR_A_MODEL = re.compile(r"labels?|reference|winner|choice|vote|(overall_)?preference|better_.*")
# These name a side of a pair, or neither: `model_a`, `response_2`, `left`, `chosen`, `tie (bothbad)`.
_SIDES = {
    "a": re.compile(r"((model|response|answer|output)_?a|left|chosen|a>+b)"),
    "b": re.compile(r"((model|response|answer|output)_?b|right|rejected|b>+a)"),
    "tie": re.compile(r"(tie|draw|both|neither|equal|same|a=b).*"),
}


class LabelColumn(NamedTuple):
    name: str
    meanings: dict[str, str | None]  # each spelling that is no class, with the class that it seems to mean

    @property
    def understood(self) -> bool:
        return None not in self.meanings.values()


@dataclass(frozen=True)
class Survey:
    format: str | None
    rows: int
    columns: Columns  # as the config will name them
    where: dict[str, list[str]]
    annotations: Annotations | None  # where people's labels come with their annotators
    unsure: list[Annotations]  # labels with annotators that were not taken for people's
    human_columns: list[str]  # one for each annotator, where there are several
    first_row: Row  # the first that has a response, if any has
    values: dict[str, Counter[str]]  # of each column, in the first rows
    imported: list[str]  # the columns of another tool's verdicts
    has_tool_calls: bool
    unit: DetectedUnit | None

    @property
    def shape(self) -> str | None:
        """Name the built-in rubric that rows of this shape call for, if any."""
        if self.columns.response_b or self.columns.model_a or self.both_orders:
            return "preference"
        if CRITERION in self.columns.inputs:
            return "meets-criterion"
        if "context" in self.columns.inputs:
            return "grounded"
        if self.has_tool_calls:
            return "task-done"
        return "correct" if "reference" in self.columns.inputs else None

    @cached_property
    def both_orders(self) -> dict[str, tuple[str, str]]:
        """The judges that are recorded in both orders of a pair, each with its two columns."""
        found = {}
        for column in self.values:
            match = _A_FIRST.fullmatch(column)
            if match and f"{match['judge']}b{match['first']}" in self.values:
                found[match["judge"].rstrip("_- ") or "recorded"] = (column, f"{match['judge']}b{match['first']}")
        return found

    @cached_property
    def preference(self) -> str | None:
        """The column of a judge's preference from 1, for the first response, to 2, as AlpacaEval writes it."""
        column = next((name for name in self.values if fold(name) == "preference"), None)
        numbers = [as_number(value) for value in self.values[column] if value not in ("", "0")] if column else []
        fits = numbers and all(number is not None and 1 <= number <= 2 for number in numbers)
        return column if fits and self.columns.response_b else None

    @cached_property
    def human_values(self) -> list[str]:
        given = dict.fromkeys(value for column in self.human_columns for value in self.values[column])
        return [value for value in given if value and fold(value) not in UNDECIDED_SPELLINGS][:MAX_VALUES]

    @cached_property
    def categorical(self) -> dict[str, list[str]]:
        """The values of each column that has few and short ones, and no other use."""
        in_use = {
            *column_names(self.columns),
            *self.human_columns,
            *self.where,
            self.preference,
            *chain(*self.both_orders.values()),
        }
        found = {}
        for column, counts in self.values.items():
            values = [value for value in counts if value]
            are_short = all(len(value) < MAX_LABEL_CHARS and not value.startswith(("{", "[")) for value in values)
            if column not in in_use and values and len(counts) <= MAX_VALUES and are_short:
                found[column] = values
        return found

    @property
    def group_columns(self) -> list[str]:
        return [
            column
            for column, values in self.categorical.items()
            if 1 < len(values) < self.rows
            and not NAMED_LIKE_A_JUDGE.search(column)
            and not _A_PERSON.search(column)
            and not set(values) <= set(self.human_values)
        ]

    @property
    def scale(self) -> tuple[int, int] | None:
        """The range of the human labels, where they are scores and not just a yes or a no."""
        scores = [score for value in self.human_values if (score := as_number(value)) is not None]
        if len(scores) < max(3, len(self.human_values)) or self.shape == "preference":
            return None
        return math.floor(min(scores)), math.ceil(max(scores))

    @property
    def has_text(self) -> bool:
        return bool(self.columns.response) or self.first_row.response is not None

    def can_answer(self, rubric: Rubric) -> bool:
        """Tell whether the file has what judges would need. One with recorded labels alone needs nothing."""
        has_inputs = set(rubric.inputs) <= self.columns.inputs.keys()
        return not self.has_text or (has_inputs and (not rubric.pairwise or self.columns.response_b is not None))

    def best_fit(self, rubrics: Mapping[str, Rubric]) -> str:
        """Name the rubric whose classes the file's labels spell most. Of equals, the first wins."""
        labels = self.human_values or [
            value
            for column, values in self.categorical.items()
            if NAMED_LIKE_A_JUDGE.search(column)
            for value in values
        ]

        def fit(rubric: Rubric) -> int:
            guessed = sum(_guess_class(value, rubric) is not None for value in labels)
            exact = sum(rubric.label(value) is not None for value in labels)
            return guessed + exact

        return max(rubrics, key=lambda name: fit(rubrics[name]))

    def judge_columns(self, rubric: Rubric) -> tuple[list[LabelColumn], list[LabelColumn]]:
        """List the columns that surely hold a judge's labels, and those that may."""
        sure, possible = [], []
        for name, values in self.categorical.items():
            is_imported = name in self.imported or (self.imported and name.startswith("suggestions."))  # Argilla's
            if is_imported or _A_PERSON.search(name) or any(name == one.annotator for one in self.unsure):
                continue
            # A judge may stray from people's words now and then, as with a score outside the scale.
            rows_as_people_spell = sum(self.values[name][value] for value in set(self.human_values))
            spelled_as_people_do = rows_as_people_spell > MOSTLY * sum(self.values[name][value] for value in values)
            column = LabelColumn(name, {} if spelled_as_people_do else self.meanings_of(values, rubric))
            named_like_a_judge = bool(NAMED_LIKE_A_JUDGE.search(name))
            if _BY_PEOPLE_OR_A_MODEL.fullmatch(fold(name)):
                possible.append(column)
            elif column.understood and (named_like_a_judge or not column.meanings):
                sure.append(column)
            elif named_like_a_judge:
                possible.append(column)
        return sure, possible

    def meanings_of(self, values: Iterable[str], rubric: Rubric) -> dict[str, str | None]:
        """Guess the class of each spelling that is none. A pair's winner may be the number that ends its column."""
        numbers = (self.columns.response or "")[-1:] + (self.columns.response_b or "")[-1:]
        sides = {"12": {"1": "a", "2": "b", "0": "tie"}, "01": {"0": "a", "1": "b"}}.get(numbers, {})
        unknown = sorted(value for value in values if not rubric.label(value))
        return {value: (rubric.pairwise and sides.get(value)) or _guess_class(value, rubric) for value in unknown}


def survey_file(settings: CorpusSettings, folder: Path) -> Survey:
    """`folder` takes a scratch copy of the file."""
    snapshot = snapshot_of(settings, folder / "corpus.jsonl", Needs())
    if settings.format is None and _has_a_row_for_each_message(snapshot.header):
        return survey_file(settings.model_copy(update={"format": "message-rows"}), folder)
    columns, where, annotations, unsure = detect_columns(snapshot)
    settings = settings.model_copy(update={"columns": columns, "where": where})
    if annotations:
        settings = settings.model_copy(update={"human_labels": HumanLabelSettings(annotator=annotations.annotator)})
        snapshot, settings = gather_annotators(snapshot, settings, id_is_given=True)
    header, wanted = snapshot.header, rows_wanted(snapshot, settings.where)
    records = snapshot.first(SAMPLE_ROWS, wanted)
    reader = RowReader(header, columns, hidden_columns=())
    rows = [reader.read("", record) for record in records]
    unit = detect_unit(snapshot, columns, wanted)
    if unit and unit.criterion:
        columns = columns.model_copy(update={"inputs": columns.inputs | {CRITERION: unit.criterion}})
    return Survey(
        format=settings.format,
        unit=unit,
        rows=int(wanted.sum()),
        columns=columns,
        where=where,
        annotations=annotations,
        unsure=unsure,
        human_columns=settings.columns.human or [],
        first_row=next((row for row in rows if row.response is not None), rows[0]),
        values={column: Counter(map(as_key, map(header.getter(column), records))) for column in header.paths},
        imported=verdict_columns(snapshot),
        has_tool_calls=any(turn["role"] == TOOL_CALL for row in rows for turn in (*row.history, *row.steps)),
    )


def _has_a_row_for_each_message(header: Header) -> bool:
    return all(header.usual(names.split("|")) for names in ("role", CONVERSATION_ID, MESSAGE_TEXT))


def _guess_class(value: str, rubric: Rubric) -> str | None:
    """In a spelling such as `3_partial_refusal`, the first word that fits a class decides."""
    if label := rubric.label(value):
        return label.name
    for side, spellings in _SIDES.items():
        if spellings.fullmatch(fold(value)) and rubric.names == tuple(_SIDES):
            return side
    if fold(value) in ("yes", "no") and len(rubric.names) == 2 and rubric.name in YES_IS_GOOD:
        return rubric.good_class if fold(value) == "yes" else rubric.bad_class
    words = re.findall(r"[^\W\d_]+", fold(value))
    if {"no", "not", "non"} & set(words):
        return None
    for word in words:
        for name in rubric.names:
            if word[:STEM_CHARS] == fold(name)[:STEM_CHARS]:
                return name
    return None
