"""Looking at a user's file: what its columns seem to be, and which rubric its labels fit."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations, islice
from pathlib import Path
from typing import NamedTuple

from pipeline.core.row import TOOL_CALL, Record
from pipeline.core.rubric import Rubric
from pipeline.core.spelling import as_key, as_number, fold
from pipeline.corpus.columns import (
    CONVERSATION_NAMES,
    USUAL_INPUTS,
    Needs,
    RowReader,
    column_names,
    find_columns,
    holds_answers,
)
from pipeline.corpus.conversation import read_messages
from pipeline.corpus.corpus import snapshot_of, verdict_columns
from pipeline.corpus.index import MAX_GROUPS
from pipeline.corpus.settings import Columns, CorpusSettings
from pipeline.corpus.source import Snapshot

SAMPLE_ROWS = 20_000
MAX_VALUES = 25  # a column with more holds neither labels nor groups
MAX_LABEL_CHARS = 60
MAX_ID_CANDIDATES, MAX_EXTRA_ID_COLUMNS = 12, 2
MOSTLY = 0.9
YES_IS_GOOD = ("correct", "grounded", "task-done")  # their names are the question that a yes answers
STEM_CHARS = 5  # "refusal" and "refuse" start alike

_A_FIRST = re.compile(r"(?P<judge>(.*[_ -])?)a(?P<first>[_ -]first)")
_A_PERSON = re.compile(r"expert|annot|rater|human|labell?er|reviewer|agree", re.I)
_A_JUDGE = re.compile(r"label|judge|verdict|grade|guard|pred|gpt|claude|llama|gemini", re.I)


class LabelColumn(NamedTuple):
    name: str
    meanings: dict[str, str | None]  # each spelling that is no class, with the class that it seems to mean

    @property
    def understood(self) -> bool:
        return None not in self.meanings.values()


@dataclass(frozen=True)
class Survey:
    rows: int
    columns: Columns
    values: dict[str, Counter[str]]  # of each column, in the first rows
    imported: list[str]  # the columns of another tool's verdicts
    holds_conversations: bool
    has_tool_calls: bool

    @property
    def shape(self) -> str | None:
        """Name the built-in rubric that rows of this shape call for, if any."""
        if self.columns.response_b or self.both_orders:
            return "preference"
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
    def human_values(self) -> list[str]:
        return [value for column in self.columns.human or () for value in self.values[column] if value][:MAX_VALUES]

    @cached_property
    def categorical(self) -> dict[str, list[str]]:
        """The values of each column that has few and short ones, and no other use."""
        in_use = {*column_names(self.columns), *chain(*self.both_orders.values())}
        found = {}
        for column, counts in self.values.items():
            values = [value for value in counts if value]
            if (
                column not in in_use
                and values
                and len(counts) <= MAX_VALUES
                and max(map(len, values)) < MAX_LABEL_CHARS
            ):
                found[column] = values
        return found

    @property
    def group_columns(self) -> list[str]:
        return [
            column
            for column, values in self.categorical.items()
            if len(values) > 1
            and not _A_JUDGE.search(column)
            and not _A_PERSON.search(column)
            and not set(values) <= set(self.human_values)
        ]

    @property
    def scale(self) -> tuple[int, int] | None:
        """The range of the human labels, where they are scores and not just a yes or a no."""
        scores = [score for value in self.human_values if (score := as_number(value)) is not None]
        if len(scores) < max(3, len(self.human_values)):
            return None
        return math.floor(min(scores)), math.ceil(max(scores))

    @property
    def has_text(self) -> bool:
        return bool(self.columns.response) or self.holds_conversations

    def can_answer(self, rubric: Rubric) -> bool:
        """Tell whether the file has what judges would need. One with recorded labels alone needs nothing."""
        has_inputs = set(rubric.inputs) <= self.columns.inputs.keys()
        return not self.has_text or (has_inputs and (not rubric.pairwise or self.columns.response_b is not None))

    def best_fit(self, rubrics: Mapping[str, Rubric]) -> str:
        """Name the rubric whose classes the file's labels spell most. Of equals, the first wins."""
        labels = self.human_values or [
            value for column, values in self.categorical.items() if _A_JUDGE.search(column) for value in values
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
            if name in self.imported or _A_PERSON.search(name):
                continue
            # A judge may stray from people's words now and then, as with a score outside the scale.
            rows_as_people_spell = sum(self.values[name][value] for value in set(self.human_values))
            spelled_as_people_do = rows_as_people_spell > MOSTLY * sum(self.values[name][value] for value in values)
            column = LabelColumn(name, {} if spelled_as_people_do else meanings_of(values, rubric))
            named_like_a_judge = bool(_A_JUDGE.search(name))
            may_be_by_people = fold(name) in ("label", "reference")
            if column.understood and not may_be_by_people and (named_like_a_judge or not column.meanings):
                sure.append(column)
            elif named_like_a_judge:
                possible.append(column)
        return sure, possible


def survey_file(settings: CorpusSettings, folder: Path) -> Survey:
    snapshot = snapshot_of(settings, folder / "corpus.jsonl", Needs())
    records = list(islice(snapshot, SAMPLE_ROWS))
    columns = _columns(snapshot, settings.columns, records[0])
    columns = columns.model_copy(update={"id": _unique_ids(snapshot, columns)})
    header = snapshot.header
    reader = RowReader(header, columns, hidden_columns=())
    rows = [reader.read("", record) for record in records]
    return Survey(
        rows=len(snapshot),
        columns=columns,
        values={column: Counter(map(as_key, map(header.getter(column), records))) for column in header.paths},
        imported=verdict_columns(snapshot),
        holds_conversations=bool(columns.prompt and read_messages(header.getter(columns.prompt)(records[0]))),
        has_tool_calls=any(turn["role"] == TOOL_CALL for row in rows for turn in (*row.history, *row.steps)),
    )


def _columns(snapshot: Snapshot, given: Columns, first: Record) -> Columns:
    """Look for all that any built-in rubric could use. A whole conversation is preferred to a bare request."""
    header = snapshot.header
    conversation = header.usual(CONVERSATION_NAMES)
    if conversation and read_messages(header.getter(conversation)(first)):
        given = given.model_copy(update={"prompt": conversation})
    columns = find_columns(snapshot, given, Needs(inputs=list(USUAL_INPUTS), pairs=True))
    inputs = dict(columns.inputs)
    # A column named `reference` or `ground_truth` may as well hold labels.
    if (
        "reference" in inputs
        and not holds_answers(snapshot, inputs["reference"])
        and _holds_labels(snapshot, inputs["reference"])
    ):
        columns = find_columns(snapshot, given, Needs(inputs=["context"], pairs=True))
    elif "context" in inputs and (retrieved := header.find("retrieval_context")):
        columns = columns.model_copy(update={"inputs": inputs | {"context": retrieved}})
    return columns


def _holds_labels(snapshot: Snapshot, column: str) -> bool:
    """Labels repeat, and answers seldom do."""
    values = [as_key(snapshot.header.getter(column)(record)) for record in islice(snapshot, SAMPLE_ROWS)]
    return 2 * len(set(values)) <= len(values)


def _unique_ids(snapshot: Snapshot, columns: Columns) -> list[str] | None:
    """Return the id column, with the fewest others that make it unique, or None if the row number must serve."""
    if not columns.id:
        return None
    texts = {columns.prompt, columns.response, columns.response_b, *columns.inputs.values(), *(columns.human or ())}
    others = [
        name
        for name in snapshot.header.paths
        if name not in texts and name not in columns.id and not _A_JUDGE.search(name)
    ]
    getters = [snapshot.header.getter(name) for name in (*columns.id, *others[:MAX_ID_CANDIDATES])]
    ids, *candidates = zip(*([as_key(get(record)) for get in getters] for record in snapshot), strict=True)
    # A column with few values, such as the model's name, is likelier to be part of an id than a time or a length is.
    usable = sorted(
        (pair for pair in zip(others, candidates, strict=False) if all(pair[1])), key=lambda pair: len(set(pair[1]))
    )
    for count in range(MAX_EXTRA_ID_COLUMNS + 1):
        for chosen in combinations(usable, count):
            if len(set(zip(ids, *(cells for _, cells in chosen), strict=True))) == len(ids) and all(
                len(set(cells)) <= MAX_GROUPS for _, cells in chosen
            ):
                return [*columns.id, *(name for name, _ in chosen)]
    return None


def meanings_of(values: Iterable[str], rubric: Rubric) -> dict[str, str | None]:
    return {value: _guess_class(value, rubric) for value in sorted(values) if not rubric.label(value)}


def _guess_class(value: str, rubric: Rubric) -> str | None:
    """In a spelling such as `3_partial_refusal`, the first word that fits a class decides."""
    if label := rubric.label(value):
        return label.name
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
