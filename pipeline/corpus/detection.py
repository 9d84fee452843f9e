"""Working out, for `init`, which columns of an unfamiliar file hold the request, the response and people's labels.

A run only looks for columns under their usual names. This search goes further, into nested data and by what the
cells hold, because `init` shows what it found and writes it down where the user can correct it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations, islice
from typing import Any, NamedTuple

from pipeline.core.spelling import as_key, as_number, fold
from pipeline.corpus.annotators import (
    ANNOTATOR_NAMES,
    LABEL_NAMES,
    Annotations,
    annotations_in_lists,
    cells_of,
    count_distinct,
    item_columns,
)
from pipeline.corpus.columns import CONVERSATION_NAMES, USUAL_INPUTS, Needs, column_names, find_columns
from pipeline.corpus.conversation import ASSISTANT, SYSTEM, USER, read_messages, read_transcript
from pipeline.corpus.fields import JOINER, USUAL, opened, snake_case
from pipeline.corpus.index import MAX_GROUPS, rows_wanted
from pipeline.corpus.settings import Columns
from pipeline.corpus.source import SAMPLE_ROWS, Snapshot

REQUEST_NAMES = (
    *USUAL["prompt"], "inputs", "input_messages", "input_text", "user_prompt", "user_query", "request_body", "turns",
    "chat", "dialogue",
)  # fmt: skip
RESPONSE_NAMES = (
    *(name for name in USUAL["response"] if name != "answer"), "outputs", "output_messages", "output_text",
    "response_text", "response_body", "model_answer", "generated_text", "generated_answer", "completions",
)  # fmt: skip
OTHER_ID_NAMES = ("span_id", "trace_id", "request_id", "task_id", "question_id", "doc_id", "pair_id", "key")
NAMED_LIKE_A_JUDGE = re.compile(r"label|judge|verdict|grade|reward|guard|pred|gpt|claude|llama|gemini", re.I)

# A name with such an ending is a weaker sign, and what the column holds must bear it out.
_LIKE_A_REQUEST = re.compile(r"(.*_)?(prompt|question|query|input|request|instruction|message)|history")
_LIKE_A_RESPONSE = re.compile(
    r"(.*_)?(response|output|completion|generation|prediction|reply|resp)s?|.*_answer|result|sampled"
)
# A field with such a word in its path is about the call, a grader or the expected answer.
_SIDE_FIELDS = re.compile(
    r"meta|usage|token|cost|config|param|expected|reference|ground_truth|gold|correct|true|ideal|target|score|metric"
    r"|judge|grader|system|error"
)
_SETTING_KEYS = re.compile(
    r"^(model|stop|max|top|num)_|(^|_)(model|id|type|role|format|effort|tier|choice|truncation|stop|version|url)$"
)
_TEXT_KEYS = ("value", "text", "content")
# Each turns the name of a pair's first response into that of the other.
_OTHER_SIDE = (("a$", "b"), ("A$", "B"), ("0$", "1"), ("1$", "2"), ("chosen", "rejected"), ("^(?=preferred)", "non_"))
_LIKE_A_SIDE = re.compile(r"response|answer|output|completion|conversation|chosen|preferred")

# A tracing tool exports every step of a program. In a field of these names, these values mark a call of a model.
_STEP_KINDS = ("span_kind", "run_type", "span_type", "kind", "type")
_MODEL_CALLS = ("llm", "generation", "sampling")
_TRACE_IDS = ("trace_id", "span_id", "run_id")

_A_MODEL = re.compile(
    r"gpt|claude|llama|gemini|gemma|mistral|qwen|deepseek|llm|model|judge|grader|auto|_eval|bot\b", re.I
)
_A_PERSON = re.compile(r"expert|annot|rater|human|labell?er|worker|author|user|@|^[\da-f-]+$", re.I)
_A_NAME = re.compile(r"[^\W\d_]+(?:[ .][^\W\d_]+)*")  # a model's name seldom has only letters
_NUMBERED_PERSON = re.compile(r"(human|annotator|annotation|rater|labell?er)[_ -]?\d+", re.I)
_BOOKKEEPING = re.compile(r"(^|_)(id|at|time|date|seconds|status)$", re.I)
_MAX_LABEL_WORDS = 3
_MAX_ID_CANDIDATES, _MAX_EXTRA_ID_COLUMNS = 12, 2


class Detected(NamedTuple):
    columns: Columns
    where: dict[str, list[str]]
    annotations: Annotations | None  # where people's labels come with their annotators
    unsure: list[Annotations]  # labels that may be a model's, or on another question


def detect_columns(snapshot: Snapshot) -> Detected:
    """Look for all that any built-in rubric could use."""
    where = _rows_of_model_calls(snapshot)
    sample = _Sample(snapshot, where)
    columns = _with_other_columns(sample, _pair(sample) or _request_and_response(sample))
    annotations, unsure = _annotations(sample, columns)
    if annotations:
        ids, _ = item_columns(snapshot, columns, id_is_given=False)
        columns = columns.model_copy(update={"human": [annotations.label], "id": ids})
    else:
        numbered = list(filter(_NUMBERED_PERSON.fullmatch, snapshot.header.paths))
        human = columns.human or numbered or _votes_by_people(snapshot, columns)
        columns = columns.model_copy(update={"human": human, "id": _unique_ids(sample, columns)})
    return Detected(columns, where, annotations, unsure)


def _rows_of_model_calls(snapshot: Snapshot) -> dict[str, list[str]]:
    last_names = {column: _names_in(column)[-1] for column in snapshot.header.paths}
    if set(last_names.values()).isdisjoint(_TRACE_IDS):
        return {}
    for column in (column for column, name in last_names.items() if name in _STEP_KINDS):
        kinds = cells_of(snapshot, column)
        if len(kinds) > 1 and (calls := sorted(kind for kind in kinds if fold(kind) in _MODEL_CALLS)):
            return {column: calls}
    return {}


class _Sample:
    """The first rows of a file, and what they show of each field."""

    def __init__(self, snapshot: Snapshot, where: dict[str, list[str]]) -> None:
        self.snapshot = snapshot
        self.header = snapshot.header
        self.fields = list(snapshot.header.paths)
        self._records = list(islice(snapshot.only(rows_wanted(snapshot, where)), SAMPLE_ROWS))

    def cells(self, column: str) -> list[Any]:
        """List the cells that are not blank."""
        return [cell for cell in map(self.header.getter(column), self._records) if cell not in (None, "")]

    def has_text(self, column: str) -> bool:
        return any(map(_has_text, self.cells(column)))

    def has_messages(self, column: str, role: str) -> bool:
        return any(read_messages(cell, role) for cell in self.cells(column))

    def opens_with_a_request(self, column: str) -> bool:
        """Tell whether the column holds whole conversations."""
        conversations = (read_messages(cell) or read_transcript(cell) or () for cell in self.cells(column))
        roles = ([message.role for message in messages if message.role != SYSTEM] for messages in conversations)
        return any(role[:1] == [USER] for role in roles)

    def has_labels(self, column: str) -> bool:
        """Labels are short and repeat, and answers seldom do."""
        values = list(map(as_key, self.cells(column)))
        return not _are_sentences(values) and 2 * len(set(values)) <= len(values)

    def text_keys(self, column: str) -> list[str]:
        """List the keys under which a column of objects has text, other than settings."""
        cells = list(map(opened, self.cells(column)))
        if not cells or not all(isinstance(cell, dict) for cell in cells):
            return []
        shared = [key for key in cells[0] if isinstance(key, str) and all(key in cell for cell in cells)]
        with_text = [key for key in shared if any(_has_text(cell[key]) for cell in cells)]
        return [key for key in with_text if not _SETTING_KEYS.search(snake_case(key))]

    def named(self, names: Sequence[str]) -> list[str]:
        """List the fields that end in one of these names: the shallowest first, then in the order of the names."""
        found = []
        for column in self.fields:
            *outer, last = [fold(column)] if fold(column) in names else _names_in(column)
            if last in names and not any(map(_SIDE_FIELDS.search, outer)):
                found.append((len(outer), names.index(last), column))
        return [column for _, _, column in sorted(found)]

    def named_like(self, pattern: re.Pattern[str]) -> list[str]:
        alike = [column for column in self.fields if pattern.fullmatch(_names_in(column)[-1])]
        return [one for one in alike if not _SIDE_FIELDS.search(snake_case(one)) and not self.has_labels(one)]


def _names_in(column: str) -> list[str]:
    """Split a path into its names. A last one such as `value` says nothing, and is left out."""
    names = [snake_case(name) for name in re.split(r"[./]", column)]
    return names[:-1] if len(names) > 1 and names[-1] in _TEXT_KEYS else names


def _has_text(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return any(map(_has_text, value)) if isinstance(value, list) else isinstance(value, str) and bool(value.strip())


def _are_sentences(values: Iterable[str]) -> bool:
    return any(len(value.split()) > _MAX_LABEL_WORDS for value in values)


def _outside(columns: Iterable[str], taken: Collection[str | None]) -> list[str]:
    """Leave out the fields that are taken, and those within them."""
    starts = tuple(f"{part}." for name in taken if name for part in name.split(JOINER))
    return [column for column in columns if not f"{column}.".startswith(starts)]


# The request and the response


def _pair(sample: _Sample) -> Columns | None:
    usual = find_columns(sample.snapshot, Columns(), Needs(pairs=True))
    pairs = [(usual.response, usual.response_b)] if usual.response and usual.response_b else []
    if pairs or fold(usual.response or "answer") == "answer":  # beside a pair, `answer` is the right answer
        pairs += _columns_named_as_sides(sample)
    for a, b in pairs:
        if sample.opens_with_a_request(a):
            return Columns(prompt=a, response=a, response_b=b)
    if not pairs:
        return None
    a, b = pairs[0]
    return Columns(prompt=_request(sample, taken=(a, b)), response=a, response_b=b)


def _columns_named_as_sides(sample: _Sample) -> Iterator[tuple[str, str]]:
    """Find two texts whose names differ as `output_1` and `output_2` do."""
    has_response = _response(sample, taken=()) is not None
    for a in sample.fields:
        is_named_so = _LIKE_A_SIDE.search(_names_in(a)[-1]) and not _SIDE_FIELDS.search(snake_case(a))
        for b in (re.sub(first, other, a) for first, other in _OTHER_SIDE):
            is_pair = b != a and b in sample.header.paths and sample.has_text(a)
            if is_pair and (is_named_so or (not has_response and _are_sentences(map(as_key, sample.cells(a))))):
                yield a, b


def _request_and_response(sample: _Sample) -> Columns:
    prompt = _request(sample, taken=())
    response = _response(sample, taken=[prompt])
    conversations = [read_messages(cell) or [] for cell in sample.cells(prompt)] if prompt else []
    have_answers = (any(one.role not in (USER, SYSTEM) for one in messages[-2:]) for messages in conversations)
    if conversations and all(have_answers):
        # A field such as `result` then says how the conversation went, and is no part of it.
        return Columns(prompt=prompt, response=response if sample.header.usual(USUAL["response"]) else None)
    replies = (column for column in _outside(sample.fields, [prompt]) if sample.has_messages(column, ASSISTANT))
    return Columns(prompt=prompt, response=response or next(replies, sample.header.usual(USUAL["response"])))


def _request(sample: _Sample, taken: Collection[str | None]) -> str | None:
    column = _column_of_requests(sample, taken)
    if column is None:
        return None
    column = _request_within(sample, column)
    system = sample.header.usual(("system_prompt", "system"))
    has_system_prompt = system and _are_sentences(map(as_key, sample.cells(system)))
    return f"{system}{JOINER}{column}" if has_system_prompt and not sample.has_messages(column, USER) else column


def _column_of_requests(sample: _Sample, taken: Collection[str | None]) -> str | None:
    for column in _outside(filter(None, map(sample.header.find, CONVERSATION_NAMES)), taken):
        if sample.has_messages(column, USER):
            return column
    usual = find_columns(sample.snapshot, Columns(), Needs()).prompt
    named = [*filter(None, [usual]), *sample.named(REQUEST_NAMES)]
    # Without messages, a `trace` or a `conversation` is as likely to be an id.
    named = [column for column in named if fold(column) not in CONVERSATION_NAMES or not _has_ids(sample, column)]
    if likeliest := _likeliest(sample, _outside(named, taken), USER):
        return likeliest
    replies = [
        one for one in sample.fields if sample.has_messages(one, ASSISTANT) and not sample.opens_with_a_request(one)
    ]
    free = _outside(sample.fields, [*taken, *replies])
    alike = [column for column in sample.named_like(_LIKE_A_REQUEST) if column in free]
    return next(filter(sample.opens_with_a_request, free), None) or _likeliest(sample, alike, USER)


def _has_ids(sample: _Sample, column: str) -> bool:
    return not any(" " in as_key(cell) for cell in sample.cells(column))


def _response(sample: _Sample, taken: Collection[str | None]) -> str | None:
    """`answer` comes last. Beside another response, or within a data set's own record, it is the right answer."""
    alike = [one for one in sample.named_like(_LIKE_A_RESPONSE) if _leads_to_a_text(sample, one)]
    holders = ("data", "fields", "row", "inputs", *RESPONSE_NAMES)
    answers = [one for one in sample.named(["answer"]) if all(name in holders for name in _names_in(one)[-2:-1])]
    column = _likeliest(sample, _outside(sample.named(RESPONSE_NAMES), taken), ASSISTANT)
    column = column or _likeliest(sample, _outside([*alike, *answers], taken), ASSISTANT)
    return column and _response_within(sample, column)


def _leads_to_a_text(sample: _Sample, column: str) -> bool:
    inner = _response_within(sample, column)
    return sample.has_messages(inner, ASSISTANT) or all(isinstance(cell, str) for cell in sample.cells(inner))


def _likeliest(sample: _Sample, columns: Sequence[str], role: str) -> str | None:
    """Take the first column at the top level. Among nested fields, one of messages comes first."""
    filled = [column for column in columns if sample.has_text(column)]
    at_top = [column for column in filled if len(_names_in(column)) == 1]
    return next(iter(at_top or [column for column in filled if sample.has_messages(column, role)] or filled), None)


def _request_within(sample: _Sample, column: str) -> str:
    """Of an object of arguments, every text is part of the request, unless it is a setting or a rubric's input."""
    if sample.has_messages(column, USER):
        return column
    if inner := _only_content(sample, column):
        return _request_within(sample, inner)
    keys = sample.text_keys(column)
    if not any(snake_case(key) in REQUEST_NAMES for key in keys):
        return column
    parts = [sample.header.find(f"{column}.{key}") for key in keys if not _is_beside_the_request(key)]
    worded = [part for part in parts if part and any(as_number(as_key(cell)) is None for cell in sample.cells(part))]
    return JOINER.join(worded) or column


def _response_within(sample: _Sample, column: str) -> str:
    """Go down to the text or the messages within a column. JSON that the model wrote itself is judged whole."""
    if sample.has_messages(column, ASSISTANT):
        return column
    inner = _only_content(sample, column)
    keys = sample.text_keys(column)
    named = [
        key for name in (*RESPONSE_NAMES, "answer", "result", *_TEXT_KEYS) for key in keys if snake_case(key) == name
    ]
    is_written_out = all(isinstance(cell, str) for cell in sample.cells(column))
    says_more = any(
        key not in named and not _is_beside_the_request(key) and snake_case(key) not in REQUEST_NAMES for key in keys
    )
    if named and not (is_written_out and says_more):
        inner = sample.header.find(f"{column}.{named[0]}")
    return _response_within(sample, inner) if inner else column


def _only_content(sample: _Sample, column: str) -> str | None:
    """Return the path into a list that always has one item, or into an object that has one text."""
    cells = list(map(opened, sample.cells(column)))
    keys = (
        ["0"]
        if cells and all(isinstance(cell, list) and len(cell) == 1 for cell in cells)
        else sample.text_keys(column)
    )
    return sample.header.find(f"{column}.{keys[0]}") if len(keys) == 1 else None


def _is_beside_the_request(key: str) -> bool:
    """Tell a rubric's input or a response by its name."""
    name = snake_case(key)
    return name in (*RESPONSE_NAMES, "answer", *USUAL_INPUTS) or any(name in names for names in USUAL_INPUTS.values())


def _with_other_columns(sample: _Sample, texts: Columns) -> Columns:
    """Add the passages, the reference answer and the columns that go by their usual names."""

    def free(*names: str) -> list[str]:
        unused = [column for column in sample.named(names) if column not in column_names(texts)]
        return _outside(unused, [texts.response])

    passages = [
        column
        for column in free("retrieval_context", "context", *USUAL_INPUTS["context"])
        if sample.has_text(column) and not any(isinstance(cell, dict) for cell in sample.cells(column))
    ]
    # A column named `reference` or `ground_truth` may as well hold labels.
    references = [
        column
        for column in free("reference", *USUAL_INPUTS["reference"], "expected", "ideal", "reference_response", "answer")
        if any(sample.cells(column)) and not sample.has_labels(column)
    ]
    inputs = {name: found[0] for name, found in (("context", passages), ("reference", references)) if found}
    needs = Needs(pairs=bool(texts.response_b) or not texts.response)
    found = find_columns(sample.snapshot, texts.model_copy(update={"inputs": inputs}), needs)
    return found.model_copy(update={"prompt": texts.prompt, "response": texts.response})


# People's labels


def _annotations(sample: _Sample, columns: Columns) -> tuple[Annotations | None, list[Annotations]]:
    """Find labels that come with their annotators. They are taken only on some sign that the annotators are people."""
    snapshot = sample.snapshot
    candidates = [one for one in annotations_in_lists(snapshot) if not _are_sentences(cells_of(snapshot, one.label))]
    candidates += _annotations_in_rows(sample, columns)

    def is_by_people(candidate: Annotations) -> bool:
        names = cells_of(snapshot, candidate.annotator)
        is_named_so = candidate.label in (columns.human or ()) or "human" in fold(candidate.label)
        have_own_names = fold(candidate.annotator) != "judge" and all(map(_A_NAME.fullmatch, names))
        return _are_people(names) or ((is_named_so or have_own_names) and not any(map(_A_MODEL.search, names)))

    chosen = next(filter(is_by_people, candidates), None)
    return chosen, [candidate for candidate in candidates if candidate != chosen]


def _annotations_in_rows(sample: _Sample, columns: Columns) -> list[Annotations]:
    """Find the labels of a table that has a row for each item and annotator."""
    snapshot, header = sample.snapshot, sample.header
    annotator = header.usual([*ANNOTATOR_NAMES, "judge"] if columns.model_a else ANNOTATOR_NAMES)
    if annotator is None:
        return []
    _, of_item = item_columns(snapshot, columns, id_is_given=False)
    items = count_distinct(snapshot, of_item)
    if not of_item or items == len(snapshot):
        return []
    taken = [annotator, *column_names(columns)]
    if label := columns.human[0] if columns.human else header.usual(["winner", *LABEL_NAMES], taken):
        return [Annotations(label, annotator)]
    # Under any other name, the labels are what annotators now and then disagree on.
    short = [one for one in _outside(sample.fields, taken) if sample.has_labels(one) and not _BOOKKEEPING.search(one)]
    disputed = [column for column in short if count_distinct(snapshot, [*of_item, column]) > items]
    return [Annotations(column, annotator) for column in (short if len(short) == 1 else disputed)]


def _are_people(annotators: Collection[str]) -> bool:
    return all(_A_PERSON.search(name) and not _A_MODEL.search(name) for name in annotators)


def _votes_by_people(snapshot: Snapshot, columns: Columns) -> list[str] | None:
    """An arena's `winner` and a data set's `chosen` are people's votes, unless the file names a model or its scores."""
    header = snapshot.header
    winner = header.find("winner")
    if not winner or not (columns.response_b or columns.model_a):
        return None
    voter = header.usual([*ANNOTATOR_NAMES, "judge", "judge_model", "evaluator", "grader"])
    if voter and not _are_people(cells_of(snapshot, voter)):
        return None
    top_level = [name for name, path in header.paths.items() if len(path) == 1]
    if any(re.search(r"score|rating|reason|explanation|judgment|critique", name, re.I) for name in top_level):
        return None
    is_arena = columns.model_a and not cells_of(snapshot, winner).isdisjoint(("model_a", "model_b"))
    return [winner] if is_arena or snapshot.source.importer in ("arena", "chosen-rejected") else None


# Ids


def _unique_ids(sample: _Sample, columns: Columns) -> list[str] | None:
    """Return the id column, with the fewest others that make it unique. An empty list says that row numbers serve."""
    snapshot = sample.snapshot
    # A batch gives each line an id of its own, beside the one that the user chose.
    for column in sample.named(["custom_id"] if columns.id else ["custom_id", *OTHER_ID_NAMES]):
        if len(cells_of(snapshot, column)) == len(snapshot):
            return [column]
    if not columns.id:
        return None
    texts = column_names(columns)
    others = [name for name in sample.fields if name not in texts and not NAMED_LIKE_A_JUDGE.search(name)]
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
