"""Working out, for `init`, which columns of an unfamiliar file hold the request, the response and people's labels.

A run only looks for columns under their usual names. This search goes further, into nested data and by what the
cells hold, because `init` shows what it found and writes it down where the user can correct it.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations, islice
from typing import Any, NamedTuple

from pipeline.core.spelling import as_key, fold
from pipeline.corpus.annotators import (
    ANNOTATOR_NAMES,
    LABEL_NAMES,
    Annotations,
    annotations_in_lists,
    cells_of,
    count_distinct,
    item_columns,
    names_a_model,
)
from pipeline.corpus.columns import CONVERSATION_NAMES, USUAL_INPUTS, Needs, column_names, find_columns, holds_answers
from pipeline.corpus.conversation import ASSISTANT, USER, read_messages, read_transcript
from pipeline.corpus.fields import JOINER, USUAL, opened, snake_case
from pipeline.corpus.index import MAX_GROUPS, rows_wanted
from pipeline.corpus.settings import Columns
from pipeline.corpus.source import SAMPLE_ROWS, Snapshot

REQUEST_NAMES = (
    *USUAL["prompt"], "inputs", "input_messages", "input_text", "user_prompt", "user_query", "request_body", "turns",
    "chat", "dialogue",
)  # fmt: skip
# `answer` comes last: beside any of the others, it is the right answer and not the model's.
RESPONSE_NAMES = (
    *(name for name in USUAL["response"] if name != "answer"), "outputs", "output_messages", "output_text",
    "response_text", "response_body", "model_answer", "generated_text", "generated_answer", "completions", "prediction",
    "predictions", "result", "answer",
)  # fmt: skip
OTHER_ID_NAMES = ("span_id", "trace_id", "request_id", "task_id", "question_id", "doc_id", "key")
# A field under one of these is about the call or about the expected answer, whatever its own name.
_SIDE_FIELDS = re.compile(r"meta|usage|token|cost|config|param|expected|reference|ground_truth|gold|score|metric")
# `answer` is the model's only within one of these. Elsewhere it is as often the data set's own.
_HOLDERS_OF_ANSWERS = ("data", "fields", *RESPONSE_NAMES)
_TEXT_KEYS = ("value", "text", "content")
_SETTING_KEYS = re.compile(r"(^|_)(model|id|type|role|format|effort|tier|choice|truncation)$")
# A tracing tool exports every step of a program. These values mark the calls of a model.
_MODEL_CALLS = {"span_kind": "LLM", "run_type": "llm", "span_type": "LLM", "type": "GENERATION"}
_A_PERSON = re.compile(r"expert|annot|rater|human|labell?er|worker|author|user|@|^[\da-f-]+$", re.I)
NAMED_LIKE_A_JUDGE = re.compile(r"label|judge|verdict|grade|reward|guard|pred|gpt|claude|llama|gemini", re.I)
_MAX_ID_CANDIDATES, _MAX_EXTRA_ID_COLUMNS = 12, 2


class Detected(NamedTuple):
    columns: Columns
    where: dict[str, list[str]]
    annotations: Annotations | None  # where people's labels come with their annotators
    unsure: list[Annotations]  # labels that may be a model's, or on another question


def detect_columns(snapshot: Snapshot) -> Detected:
    """Look for all that any built-in rubric could use."""
    where = _rows_of_model_calls(snapshot)
    search = _Search(snapshot, where)
    columns = search.with_inputs(search.texts())
    annotations, unsure = _annotations(snapshot, columns)
    if annotations:
        ids, _ = item_columns(snapshot, columns, id_is_given=False)
        columns = columns.model_copy(update={"human": [annotations.label], "id": ids})
    else:
        human = columns.human or _numbered_people(snapshot) or _votes_by_people(snapshot, columns)
        columns = columns.model_copy(update={"human": human, "id": _unique_ids(snapshot, columns, search)})
    return Detected(columns, where, annotations, unsure)


def _rows_of_model_calls(snapshot: Snapshot) -> dict[str, list[str]]:
    for name, kind in _MODEL_CALLS.items():
        if column := snapshot.header.find(name):
            kinds = cells_of(snapshot, column)
            if kind in kinds and len(kinds) > 1:
                return {column: [kind]}
    return {}


class _Search:
    """Looks for columns by their names at any depth, and by what the first rows hold."""

    def __init__(self, snapshot: Snapshot, where: dict[str, list[str]]) -> None:
        self._snapshot = snapshot
        self._header = snapshot.header
        self._records = list(islice(snapshot.only(rows_wanted(snapshot, where)), SAMPLE_ROWS))

    def texts(self) -> Columns:
        """Find the request and the response, or the two responses of a pair."""
        usual = find_columns(self._snapshot, Columns(), Needs(pairs=True))
        if usual.response_b:
            prompt = usual.prompt or self._first(REQUEST_NAMES, USER)
            cells = self._cells(usual.response or usual.response_b)
            holds_requests = _has_user_turn(cells) or any(map(read_transcript, cells))
            if self._snapshot.source.importer == "arena":
                usual = usual.model_copy(update={"response": "conversation_a", "response_b": "conversation_b"})
            elif prompt or not holds_requests:
                return usual.model_copy(update={"prompt": prompt})
            return usual.model_copy(update={"prompt": usual.response})
        if (response_b := self._first(("response_b", "answer_b", "output_b"), ASSISTANT)) and response_b[
            :-1
        ] + "a" in self._header.paths:
            return Columns(
                prompt=self._first(REQUEST_NAMES, USER), response=response_b[:-1] + "a", response_b=response_b
            )

        conversations = [
            name for name in map(self._header.find, CONVERSATION_NAMES) if name and self._is_chat(name, USER)
        ]
        has_usual = usual.prompt and (JOINER in usual.prompt or self._holds_text(usual.prompt, USER))
        prompt = next(iter(conversations), usual.prompt if has_usual else self._first(REQUEST_NAMES, USER))
        response = self._first(RESPONSE_NAMES, ASSISTANT, outside=prompt)
        if prompt is None:
            prompt = next((name for name in self._fields(response) if _has_user_turn(self._cells(name))), None)
        ends_in_response = prompt and all(map(_ends_in_response, filter(None, self._cells(prompt))))
        if ends_in_response and response and not self._header.usual(USUAL["response"]):
            response = None  # a field such as `result` says how the conversation went, and is no part of it
        elif response is None and not ends_in_response:
            replies = (name for name in self._fields(prompt) if self._is_chat(name, ASSISTANT))
            response = next(replies, usual.response)
        return Columns(
            prompt=prompt and self._request_within(prompt), response=response and self._text_within(response)
        )

    def with_inputs(self, texts: Columns) -> Columns:
        """Add the passages, the reference answer and the columns that go by their usual names."""
        taken = column_names(texts)
        inputs: dict[str, str] = {}
        for name, usual in USUAL_INPUTS.items():
            names = (name, *usual, "expected", "answer") if name == "reference" else ("retrieval_context", name, *usual)
            columns = [column for column in self._named(names) if column not in taken]
            # A column named `reference` or `ground_truth` may as well hold labels.
            filled = [
                one
                for one in columns
                if any(self._cells(one)) and not (name == "reference" and self._holds_labels(one))
            ]
            inputs |= {name: filled[0]} if filled else {}
        given = texts.model_copy(update={"inputs": inputs, "human": None, "id": None})
        found = find_columns(self._snapshot, given, Needs(pairs=bool(texts.response_b) or not texts.response))
        return found.model_copy(update={"prompt": texts.prompt, "response": texts.response})

    def unique_column(self, names: Sequence[str]) -> str | None:
        for column in self._named(names):
            if all(as_key(cell) for cell in self._cells(column)) and count_distinct(self._snapshot, [column]) == len(
                self._snapshot
            ):
                return column
        return None

    def _first(self, names: Sequence[str], role: str, outside: str | None = None) -> str | None:
        """Return the likeliest column with one of these names. Among nested fields, one of messages comes first."""
        allowed = set(self._fields(outside))
        columns = [name for name in self._named(names) if name in allowed and self._holds_text(name, role)]
        columns = [name for name in columns if _last_name(name) != "prediction" or not self._holds_labels(name)]
        at_top = [name for name in columns if len(_names_in(name)) == 1]
        return next(iter(at_top or [name for name in columns if self._is_chat(name, role)] or columns), None)

    def _named(self, names: Sequence[str]) -> list[str]:
        """List the fields that end in one of these names: the shallowest first, then in the order of the names."""
        found = []
        for column in self._header.paths:
            *outer, last = [fold(column)] if fold(column) in names else _names_in(column)
            is_astray = last == "answer" and outer and outer[-1] not in _HOLDERS_OF_ANSWERS and "expected" not in names
            if last in names and not is_astray and not any(map(_SIDE_FIELDS.search, outer)):
                found.append((len(outer), names.index(last), column))
        return [column for _, _, column in sorted(found)]

    def _fields(self, outside: str | None) -> list[str]:
        return [name for name in self._header.paths if not (outside and f"{name}.".startswith(f"{outside}."))]

    def _request_within(self, column: str) -> str:
        """Of an object of arguments, every text is part of the request, unless it is a setting or a rubric's input."""
        column = self._text_within(column, REQUEST_NAMES, only_if_alone=True)
        keys = self._text_keys(column)
        if self._is_chat(column, USER) or not any(snake_case(key) in REQUEST_NAMES for key in keys):
            return column
        inputs = {*USUAL_INPUTS, *(name for names in USUAL_INPUTS.values() for name in names), *RESPONSE_NAMES}
        parts = [self._header.find(f"{column}.{key}") for key in keys if snake_case(key) not in inputs]
        return JOINER.join(filter(None, parts)) or column

    def _text_within(self, column: str, names: Sequence[str] = RESPONSE_NAMES, only_if_alone: bool = False) -> str:
        """Go down through lists of one item, and through objects, to the text or the messages within a column."""
        if self._is_chat(column, USER if only_if_alone else ASSISTANT):
            return column
        cells = [opened(cell) for cell in self._cells(column) if cell not in (None, "")]
        keys = self._text_keys(column)
        named = [key for name in (*names, *_TEXT_KEYS) for key in keys if snake_case(key) == name]
        if cells and all(isinstance(cell, list) and len(cell) == 1 for cell in cells):
            keys = ["0"]
        elif named and not only_if_alone:
            keys = named[:1]
        inner = self._header.find(f"{column}.{keys[0]}") if len(keys) == 1 else None
        return self._text_within(inner, names, only_if_alone) if inner else column

    def _text_keys(self, column: str) -> list[str]:
        """List the keys under which a column of objects has text, in each of its rows."""
        cells = [opened(cell) for cell in self._cells(column) if cell not in (None, "")]
        if not cells or not all(isinstance(cell, dict) for cell in cells):
            return []
        keys = [
            key
            for key in cells[0]
            if all(key in cell for cell in cells) and any(_has_text(cell[key]) for cell in cells)
        ]
        return [key for key in keys if isinstance(key, str) and not _SETTING_KEYS.search(snake_case(key))]

    def _cells(self, column: str) -> list[Any]:
        return list(map(self._header.getter(column), self._records))

    def _holds_text(self, column: str, role: str) -> bool:
        return any(map(_has_text, self._cells(column))) or column == self._header.usual(
            USUAL["prompt" if role == USER else "response"]
        )

    def _holds_labels(self, column: str) -> bool:
        """Labels are short and repeat, and answers seldom do."""
        values = list(map(as_key, self._cells(column)))
        return not holds_answers(self._snapshot, column) and 2 * len(set(values)) <= len(values)

    def _is_chat(self, column: str, role: str) -> bool:
        return any(read_messages(cell, role) for cell in self._cells(column))


def _has_user_turn(cells: Iterable[object]) -> bool:
    return any(message.role == USER for cell in cells for message in read_messages(cell) or ())


def _names_in(column: str) -> list[str]:
    """Split a path into its names. A last one such as `value` says nothing, and is left out."""
    names = [snake_case(name) for name in re.split(r"[./]", column)]
    return names[:-1] if len(names) > 1 and names[-1] in _TEXT_KEYS else names


def _last_name(column: str) -> str:
    return _names_in(column)[-1]


def _has_text(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return any(map(_has_text, value)) if isinstance(value, list) else isinstance(value, str) and bool(value.strip())


def _ends_in_response(cell: object) -> bool:
    return any(message.role not in (USER, "system") for message in (read_messages(cell) or [])[-2:])


# People's labels


def _annotations(snapshot: Snapshot, columns: Columns) -> tuple[Annotations | None, list[Annotations]]:
    """Find labels that come with their annotators. They are taken only on some sign that the annotators are people."""
    header = snapshot.header
    candidates = [one for one in annotations_in_lists(snapshot) if not _are_notes(cells_of(snapshot, one.label))]
    annotator = header.usual([*ANNOTATOR_NAMES, "judge"] if columns.model_a else ANNOTATOR_NAMES)
    label = columns.human[0] if columns.human else header.usual(["winner", *LABEL_NAMES], column_names(columns))
    if annotator and label:
        _, of_item = item_columns(snapshot, columns, id_is_given=False)
        if of_item and count_distinct(snapshot, of_item) < len(snapshot):
            candidates.append(Annotations(label, annotator))

    def is_by_people(candidate: Annotations) -> bool:
        names = cells_of(snapshot, candidate.annotator)
        is_named_so = candidate.label in (columns.human or ()) or "human" in fold(candidate.label)
        return not names_a_model(names) and (is_named_so or all(map(_A_PERSON.search, names)))

    chosen = next(filter(is_by_people, candidates), None)
    return chosen, [candidate for candidate in candidates if candidate != chosen]


def _numbered_people(snapshot: Snapshot) -> list[str]:
    return [name for name in snapshot.header.paths if re.fullmatch(r"human[_ -]?\d+", name, re.I)]


def _are_notes(values: Collection[str]) -> bool:
    return any(len(value.split()) > 3 for value in values)


def _votes_by_people(snapshot: Snapshot, columns: Columns) -> list[str] | None:
    """An arena's `winner` and a data set's `chosen` are people's votes, unless the file names a model or its scores."""
    header = snapshot.header
    winner = header.find("winner")
    if not winner or not columns.response_b:
        return None
    voter = header.usual([*ANNOTATOR_NAMES, "judge", "judge_model", "evaluator", "grader"])
    if voter and (names_a_model(names := cells_of(snapshot, voter)) or not all(map(_A_PERSON.search, names))):
        return None
    if any(re.search(r"score|rating|reason|explanation|judgment|critique", name, re.I) for name in header.paths):
        return None
    is_arena = columns.model_a and not cells_of(snapshot, winner).isdisjoint(("model_a", "model_b"))
    return [winner] if is_arena or snapshot.source.importer in ("arena", "chosen-rejected") else None


# Ids


def _unique_ids(snapshot: Snapshot, columns: Columns, search: _Search) -> list[str] | None:
    """Return the id column, with the fewest others that make it unique. An empty list says that row numbers serve."""
    # A batch gives each line an id of its own, beside the one that the user chose.
    if other := search.unique_column(["custom_id"] if columns.id else ["custom_id", *OTHER_ID_NAMES]):
        return [other]
    if not columns.id:
        return None
    texts = column_names(columns)
    others = [name for name in snapshot.header.paths if name not in texts and not NAMED_LIKE_A_JUDGE.search(name)]
    getters = [snapshot.header.getter(name) for name in (*columns.id, *others[:_MAX_ID_CANDIDATES])]
    ids, *candidates = zip(*([as_key(get(record)) for get in getters] for record in snapshot), strict=True)
    # A column with few values, such as the model's name, is likelier to be part of an id than a time or a length is.
    usable = [
        (name, cells)
        for name, cells in zip(others, candidates, strict=False)
        if all(cells) and len(set(cells)) <= MAX_GROUPS
    ]
    usable.sort(key=lambda pair: len(set(pair[1])))
    for count in range(_MAX_EXTRA_ID_COLUMNS + 1):
        for chosen in combinations(usable, count):
            if len(set(zip(ids, *(cells for _, cells in chosen), strict=True))) == len(ids):
                return [*columns.id, *(name for name, _ in chosen)]
    return []
